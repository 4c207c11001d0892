"""Which names a public module has, which it loads on first use, and which of rocAL's it lacks."""

import sys
from collections.abc import Mapping
from importlib import import_module

# By the last part of a module's name: the names that it lacks, and the feature that each is for.
_MISSING = {
    "fn": dict.fromkeys(("random_object_bbox", "roi_random_crop", "set_layout"), "ops on volumes"),
    "readers": {"hdf5": "HDF5 reader", "coco_yolo": "such name for fn.readers.yolo"},
}


def gather(module: str, *homes: str) -> None:
    """Does `import *` from each home. With a real one, some editors would offer private names."""
    for home in map(import_module, homes):
        names = getattr(home, "__all__", ())
        vars(sys.modules[module]).update({name: getattr(home, name) for name in names})


def publish(module: str, on_use: Mapping[str, str] = {}) -> None:
    """Gives a module a `__dir__` that lists only its public names, and a `__getattr__`. Type
    checkers do not see that, so they still find misspellings.

    `on_use` has each name that is loaded on first use, with the module that defines it, or the
    submodule that it is.
    """
    namespace = vars(sys.modules[module])
    missing = _MISSING.get(module.rpartition(".")[2], {})
    names = {*namespace.get("__all__", namespace), *on_use}
    public = [name for name in names if not name.startswith("_")]

    def find(name: str) -> object:
        if name in missing:
            raise AttributeError(
                f"{module}.{name} is missing: unlike rocAL, rocal has no {missing[name]}. "
                "See docs/migrating.md"
            )
        if name not in on_use:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home = import_module(on_use[name])
        namespace[name] = home if home.__name__ == f"{module}.{name}" else getattr(home, name)
        return namespace[name]

    namespace["__getattr__"] = find
    namespace["__dir__"] = lambda: [*public, *(name for name in namespace if name[:2] == "__")]
