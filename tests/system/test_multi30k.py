"""The Multi30k recipe, with toy files in the place of the published ones."""

import gzip
import hashlib
import importlib.util
from pathlib import Path

import pytest

from onmt_lmm.errors import InputError
from tests import toy

RECIPES = Path(__file__).parents[2] / "recipes"
SPLITS = {"train": toy.TRAIN, "dev": toy.DEV[:10], "test": toy.DEV[10:]}
FILES = {
    f"{split}.{language}": "".join(f"{line}\n" for line in lines).encode()
    for split, pairs in SPLITS.items()
    for language, lines in zip(("en", "cs"), zip(*pairs))
}


@pytest.fixture
def recipe(tmp_path):
    spec = importlib.util.spec_from_file_location("multi30k", RECIPES / "multi30k.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    published = tmp_path / "published"
    published.mkdir()
    for name, content in FILES.items():
        split, language = name.split(".")
        path = published / f"{module.PUBLISHED_AS[split]}.{language}.gz"
        path.write_bytes(gzip.compress(content))
    module.ADDRESS = published.as_uri()
    module.SHA256 = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    return module


def saved_copy(folder, save=bytes):
    folder.mkdir()
    for name, content in FILES.items():
        (folder / name).write_bytes(save(content))
    return folder


def test_what_it_fetches_suits_the_config(recipe, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe.make(Path("multi30k"), None)
    config = RECIPES / "multi30k-en-cs.yaml"
    toy.call("build_vocab", "-config", config, "-n_sample", -1)
    toy.call("train", "-config", config, "-decoder_type", "lmm", "-train_steps", 1)
    assert Path("run/model_step_1.pt").exists()
    assert {name: Path("multi30k", name).read_bytes() for name in FILES} == FILES


@pytest.mark.parametrize(
    "save",
    [
        bytes,
        lambda content: b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"),
        lambda content: content.rstrip(),
        lambda content: content + b"\n",
    ],
    ids=["clean", "windows", "no last newline", "blank last line"],
)
def test_a_copy_gives_the_published_files(recipe, tmp_path, save):
    recipe.make(out := tmp_path / "out", saved_copy(tmp_path / "my copy", save))
    assert {name: (out / name).read_bytes() for name in FILES} == FILES


@pytest.mark.parametrize(
    ("save", "message"),
    [
        (lambda content: content[:-5], "checksum differs"),
        (lambda content: content.decode().encode("utf-16"), "'utf-8' codec"),
    ],
)
def test_another_text_is_refused_and_nothing_is_written(recipe, tmp_path, save, message):
    with pytest.raises(InputError, match=message):
        recipe.make(tmp_path / "out", saved_copy(tmp_path / "copy", save))
    assert not (tmp_path / "out").exists()


def test_a_folder_of_other_text_is_left_alone(recipe, tmp_path):
    out = saved_copy(tmp_path / "out", bytes.upper)
    with pytest.raises(InputError, match="holds other text"):
        recipe.make(out, None)
    assert (out / "dev.en").read_bytes() == FILES["dev.en"].upper()
