"""Lets rocAL's scripts `import rocal_pybind`. It is empty, and gives way to AMD's own module."""

import importlib.machinery
import importlib.util
import sys
from typing import NoReturn


def __getattr__(name: str) -> NoReturn:
    raise AttributeError(
        f"rocal_pybind.{name} is missing: rocal has rocAL's Python API, and not the C bindings "
        "below it. See docs/migrating.md"
    )


def _give_way() -> None:
    """AMD's is an extension module, which this package would hide from rocAL itself."""
    extensions = (importlib.machinery.ExtensionFileLoader, importlib.machinery.EXTENSION_SUFFIXES)
    for folder in sys.path:
        spec = importlib.machinery.FileFinder(folder, extensions).find_spec(__name__)
        if spec and spec.loader:
            module = sys.modules[__name__] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
            return


_give_way()
