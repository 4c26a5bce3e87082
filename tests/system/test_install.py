"""Each way of installing registers the plugin, and nothing else pays for it."""

import os
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from tests import toy

ROOT = Path(__file__).parents[2]
REGISTERED = """
from onmt.bin.train import _get_parser
import onmt_lmm
assert "-lmm_rho" in _get_parser().format_help()
print(onmt_lmm.__file__)
"""


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.fixture
def project(tmp_path):
    copy = tmp_path / "project"
    shutil.copytree(ROOT / "onmt_lmm", copy / "onmt_lmm", ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("setup.py", "pyproject.toml", "MANIFEST.in", "README.md", "onmt_lmm.pth"):
        shutil.copy(ROOT / name, copy)
    return copy


@pytest.fixture
def python(tmp_path):
    """A new environment that sees this one's packages but runs none of its `.pth` files."""
    venv.create(tmp_path / "env")
    executable = tmp_path / "env" / "bin" / "python"
    site = toy.python("import site; print(site.getsitepackages()[0])", executable=executable)
    Path(site, "outer.pth").write_text(sysconfig.get_path("purelib"))
    return executable


def install(python, *what):
    options = ("--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed")
    run(python, "-m", "pip", "install", *options, *what)


@pytest.mark.parametrize("way", ["wheel", "sdist", "git", "editable"])
def test_an_install_registers_itself(project, python, tmp_path, way):
    if way == "git":
        identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
        for arguments in (("init",), ("add", "."), (*identity, "commit", "-m", "all")):
            run("git", *arguments, cwd=project)
        install(python, f"git+{project.as_uri()}")
    elif way == "editable":
        # Uninstalling a wheel leaves this folder, with the kernels that it compiled.
        (site,) = python.parents[1].glob("lib/*/site-packages")
        (site / "onmt_lmm/search/compiled/__pycache__").mkdir(parents=True)
        install(python, "-e", project)
    else:
        run(sys.executable, "-m", "build", f"--{way}", "--no-isolation", project)
        install(python, *(project / "dist").iterdir())
    assert toy.python(REGISTERED, executable=python, cwd=tmp_path).startswith(str(tmp_path))
    if way in ("wheel", "git"):
        run(python.with_name("onmt_lmm"), "demo", "-steps", 1, cwd=tmp_path)
        assert "synthetic" in (tmp_path / "demo/report.html").read_text("utf-8")


def test_a_target_install_registers_when_asked(project, python, tmp_path):
    install(python, "--target", tmp_path / "target", project)
    options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path / "target")}}
    code = "import sys; assert 'onmt_lmm' not in sys.modules; import onmt_lmm; onmt_lmm.register()"
    assert "target" in toy.python(code + REGISTERED, executable=python, **options)


@pytest.mark.parametrize(
    "first", ["onmt_lmm.hosts.opennmt.train.assembly", "onmt_lmm.api", "onmt.opts"]
)
def test_the_order_of_imports_does_not_matter(first):
    assert toy.python(f"import {first}" + REGISTERED)


def test_a_start_that_never_imports_onmt_loads_only_the_hook():
    code = """
import os, sys
hook = open(os.path.join(sys.argv[1], "onmt_lmm.pth")).read()
before = set(sys.modules)
sys.path.insert(0, sys.argv[1])
exec(hook)
print(*sorted(set(sys.modules) - before))
"""
    done = subprocess.run([sys.executable, "-S", "-c", code, ROOT], capture_output=True, text=True)
    assert done.stdout.split() == ["onmt_lmm", "onmt_lmm._hook"]


def test_the_oldest_python_parses_every_file():
    """Neither ruff nor `ast.parse(feature_version=...)` knows all that its grammar lacks."""
    oldest, env = shutil.which("python3.9"), {**os.environ, "PYENV_VERSION": "3.9"}
    if not oldest or subprocess.run([oldest, "-V"], env=env, capture_output=True).returncode:
        pytest.skip("Python 3.9 is not installed")
    code = "import sys\nfor path in sys.argv[1:]: compile(open(path, 'rb').read(), path, 'exec')"
    folders = ("onmt_lmm", "recipes", "scripts", "tests")
    run(oldest, "-c", code, *(path for f in folders for path in (ROOT / f).rglob("*.py")), env=env)
