"""Finds a libjpeg-turbo for a build that was not linked to one: see csrc/cpu/codecs/libjpeg.h."""

from importlib.machinery import PathFinder
from importlib.util import find_spec


def pillows_libjpeg() -> str:
    """The path of Pillow's compiled module, which links to it, or else "". Imports nothing."""
    pillow = find_spec("PIL")
    module = pillow and PathFinder.find_spec("_imaging", pillow.submodule_search_locations)
    return (module and module.origin) or ""
