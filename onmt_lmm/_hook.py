"""Register the plugin when, and only if, a process imports `onmt`.

OpenNMT-py has no plugin discovery, so `onmt_lmm.pth` calls `install` at each Python start.
Until `onmt` is imported, this module loads nothing that the interpreter has not loaded already.
"""

import sys

TYPE_CHECKING = False  # importing `typing` would cost every start several milliseconds
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType


def _hide_interruption(kind: type, error: BaseException, traceback: object) -> None:
    """Keeps Ctrl-C from showing a traceback in the seconds that a command takes to import."""
    if not isinstance(error, KeyboardInterrupt):
        sys.__excepthook__(kind, error, error.__traceback__)


class _Finder:
    """Lets the other finders locate `onmt`, and registers once its `__init__` has run."""

    def find_spec(self, name: str, path: object, target: object = None) -> "ModuleSpec | None":
        if name != "onmt":
            return None
        if sys.argv and sys.argv[0].rpartition("/")[2].startswith("onmt_"):
            sys.excepthook = _hide_interruption
        others = (finder for finder in sys.meta_path if not isinstance(finder, _Finder))
        spec = next(filter(None, (finder.find_spec(name, None) for finder in others)), None)
        if spec is None or spec.loader is None:
            return spec
        execute = spec.loader.exec_module

        def execute_and_register(module: "ModuleType") -> None:
            execute(module)
            from onmt_lmm import register

            register()

        spec.loader.exec_module = execute_and_register  # type: ignore[method-assign]
        return spec


def install() -> None:
    if not any(isinstance(finder, _Finder) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Finder())
