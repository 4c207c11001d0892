"""Borrows Pillow's copies of the codecs that a build was not linked to.

See libjpeg.h and libwebp.h in csrc/cpu/codecs.
"""

from importlib.machinery import PathFinder
from importlib.util import find_spec

from rocal import _native

# Each library's setter, and the compiled module of Pillow's that links to it.
_LENDERS = {
    "libjpeg-turbo": (_native.use_libjpeg, "_imaging"),
    "libwebp": (_native.use_libwebp, "_webp"),
}


def pillows_module(name: str) -> str:
    """The path of one of Pillow's compiled modules, or "" if it has none. Nothing is imported."""
    pillow = find_spec("PIL")
    module = pillow and PathFinder.find_spec(name, pillow.submodule_search_locations)
    return (module and module.origin) or ""


def choose_codecs() -> None:
    for library, (use, module) in _LENDERS.items():
        use("" if library in _native.LINKED else pillows_module(module))
