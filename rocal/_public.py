"""Which names a public module has and lists, and which of them it loads only on first use."""

import sys
from collections.abc import Iterable, Mapping
from importlib import import_module


def gather(module: str, *homes: str) -> None:
    """As `import *`, which some editors take to bring in every name, whatever `__all__` says."""
    for home in map(import_module, homes):
        vars(sys.modules[module]).update({name: getattr(home, name) for name in home.__all__})


def list_only(module: str, names: Iterable[str]) -> None:
    """Keeps private and other names out of `dir`, and so out of a shell's completions."""
    namespace = vars(sys.modules[module])
    public = {name for name in names if not name.startswith("_")}
    namespace["__dir__"] = lambda: [*public, *(name for name in namespace if name[:2] == "__")]


def load_on_use(module: str, homes: Mapping[str, str]) -> None:
    """`homes` has, for each name, the module that defines it or the submodule that it is."""
    namespace = vars(sys.modules[module])
    otherwise = namespace.get("__getattr__")

    def load(name: str) -> object:
        if name in homes:
            home = import_module(homes[name])
            namespace[name] = home if home.__name__ == f"{module}.{name}" else getattr(home, name)
            return namespace[name]
        if otherwise:
            return otherwise(name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    namespace["__getattr__"] = load
