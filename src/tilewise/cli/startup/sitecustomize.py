"""`tilewise run` puts this folder on PYTHONPATH, so that every Python that it starts runs this.

That may be an old Python, or one without tilewise. So this imports nothing that Python has not
loaded already, and only waits for NumPy. Even then it loads only the hooks: the rest of tilewise
waits for a product that they offer.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# The program may change its environment before it multiplies.
_SETTINGS = {name: value for name, value in os.environ.items() if name.startswith("TILEWISE_RUN")}
_PROMISES_BITS = _SETTINGS.get("TILEWISE_RUN_PRECISION", "") not in ("", "full", "fast")


class _Placeholder:
    """The first handler. It loads the accelerator, which takes its place and its settings."""

    environment = _SETTINGS

    def __init__(self, hooks: "ModuleType") -> None:
        self._hooks = hooks

    def __call__(self, *call: "Any") -> "Any":
        try:
            from tilewise.api.accelerate import numpy_accelerator
        except Exception:
            if _PROMISES_BITS:
                raise
            self._hooks.set_handler(None)  # The program loses nothing but speed.
            return None
        return numpy_accelerator().handle(*call)


def _hook_numpy() -> None:
    from importlib.machinery import PathFinder
    from importlib.util import find_spec, module_from_spec

    package = find_spec("tilewise")
    folders = (package and package.submodule_search_locations) or []
    spec: Any = PathFinder.find_spec(
        "tilewise.core._native_numpy", [os.path.join(folder, "core") for folder in folders]
    )
    if spec is None or sys.modules["numpy"].__version__.startswith("1."):
        return
    hooks = module_from_spec(spec)
    spec.loader.exec_module(hooks)
    if _PROMISES_BITS or _SETTINGS.get("TILEWISE_RUN_REPORT"):
        reach = hooks.ALL
    elif _SETTINGS.get("TILEWISE_RUN_DEVICE", "cpu") != "cpu":
        reach = hooks.LARGE
    else:
        reach = hooks.LARGE_WITHOUT_BLAS
    if hooks.get_handler() is None:
        hooks.set_handler(_Placeholder(hooks), reach)


class _NumPyFinder:
    """Has the other finders find NumPy, and adds a step to its loader."""

    def find_spec(self, name: str, *where: "Any") -> "ModuleSpec | None":
        if name != "numpy":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = [finder for finder in later if hasattr(finder, "find_spec")]
        spec: Any = next(filter(None, (finder.find_spec(name, *where) for finder in finders)), None)
        if spec is None or not hasattr(spec.loader, "exec_module"):
            return None
        execute = spec.loader.exec_module

        def execute_and_hook(module: "ModuleType") -> None:
            execute(module)
            if module.__name__ == "numpy" and hasattr(module, "__version__"):
                spec.loader.exec_module = execute
                # A new list, as another thread may be going through the old one.
                sys.meta_path = [finder for finder in sys.meta_path if finder is not self]
                _hook_numpy()

        spec.loader.exec_module = execute_and_hook
        return spec  # type: ignore[no-any-return]


if "TILEWISE_RUN_NUMPY" in _SETTINGS:
    if "numpy" in sys.modules:
        _hook_numpy()
    else:
        sys.meta_path.insert(0, _NumPyFinder())

# Make way for the program's own. If it has none, Python expects just this ImportError.
sys.path[:] = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
del sys.modules["sitecustomize"]
__import__("sitecustomize")
