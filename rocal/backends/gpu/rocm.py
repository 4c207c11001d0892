"""Chooses the HIP runtime that hip-python loads.

PyTorch's wheels for ROCm bring their own, and a second runtime in the process would know nothing of
its memory and streams. Left alone, hip-python loads the system's.
"""

import os
import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from hip import hip

_RUNTIME = "amdhip64"
# PyTorch, and the package in which its newer wheels keep ROCm.
_WHEELS = ("torch", "_rocm_sdk_core")


@cache
def use_one_runtime() -> None:
    """Call this before hip-python's first call, which is when it loads a library."""
    if not (runtime := _find_runtime()):
        return
    paths = {_RUNTIME: os.fsencode(runtime)}
    if compiler := _library_in(runtime.parent, "hiprtc"):
        paths["hiprtc"] = os.fsencode(compiler)
    if hip.__name__ == "hip.hip":  # Up to ROCm 7.2.
        for name, path in paths.items():
            vars(import_module("hip.chip" if name == _RUNTIME else "hip.chiprtc"))["DLL"] = path
    else:  # Later ones have no setting that comes before their own search.
        finder = vars(import_module("rocm.bindings.util.paths"))
        search = finder["get_library_path"]
        finder["get_library_path"] = lambda name, *rest, **options: (
            paths.get(name) or search(name, *rest, **options)
        )


def runtime_in_use() -> str:
    """The path of the runtime that hip-python has loaded."""
    return str(_find_runtime() or _loaded_runtimes()[0])


@cache
def _find_runtime() -> Path | None:
    """One that is loaded, or else the one that PyTorch would load, or else the system's."""
    system = os.environ.get("ROCM_PATH") or os.environ.get("ROCM_HOME") or "/opt/rocm"
    roots = [*filter(None, map(_package_folder, _WHEELS)), system]
    installed = [path for root in roots if (path := _library_in(Path(root, "lib"), _RUNTIME))]
    loaded = _loaded_runtimes()
    both = [path for path in installed if path.resolve() in loaded]
    return next(iter(both or loaded or installed), None)


def _package_folder(name: str) -> str | None:
    """Finds a package without importing it."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    return os.path.dirname(spec.origin) if spec and spec.origin else None


def _library_in(folder: Path, name: str) -> Path | None:
    return min(folder.glob(f"lib{name}.so*"), default=None)


def _loaded_runtimes() -> list[Path]:
    lines = Path("/proc/self/maps").read_bytes().splitlines()
    paths = (Path(os.fsdecode(line.split(maxsplit=5)[-1])) for line in lines)
    return [path for path in paths if path.name.startswith(f"lib{_RUNTIME}")]
