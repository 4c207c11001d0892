"""Seeds the generators that the user's code draws from: Python's, NumPy's and torch's."""

import contextlib
import gc
import random
import sys
from collections import deque
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

from rocal.graph.rows import random_key

_MAX_OBJECTS = 200_000  # A search for generators stops after so many. The nearest come first.
_PLAIN = {str, bytes, int, float, bool, type(None), CodeType}  # These hold no generator.
# Their code uses no generators but the global ones, and a search through it would have no end.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "torch", "rocal"}


def seed_all(key: int) -> None:
    random.seed(key)
    np.random.seed(divmod(key, 2**32))
    if generator := _torch_generator():
        generator.manual_seed(key)


@contextlib.contextmanager
def seeded_for_now(key: int) -> Iterator[None]:
    """Seeds the generators for a block. Afterwards they go on as if it had not run."""
    generator = _torch_generator()
    python, numpy, torch = (
        random.getstate(),
        np.random.get_state(),
        generator and generator.get_state(),
    )
    try:
        seed_all(key)
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        if generator:
            generator.set_state(torch)


def generators_in(function: object) -> list[Any]:
    """The generators that a function keeps for itself, as an Albumentations transform does.

    Each worker has a copy of them, and would repeat the others' draws. The search follows
    attributes, containers, closures and the globals that code names, in any module. It stops
    at rocal's own objects, and at the code of `_LIBRARIES`.
    """
    kinds = random.Random, np.random.BitGenerator, np.random.RandomState, type(_torch_generator())
    found, seen, waiting = [], {id(function)}, deque([function])
    while waiting:
        if issubclass(type(value := waiting.popleft()), kinds):
            found.append(value)
            continue
        for each in _held_by(value):
            if id(each) not in seen and len(seen) < _MAX_OBJECTS and type(each) not in _PLAIN:
                seen.add(id(each))
                waiting.append(each)
    return found


def reseed(generators: list[Any], key: int) -> None:
    """Gives each of `generators_in`'s results a stream of its own."""
    for place, generator in enumerate(generators):
        own = random_key.__wrapped__(key, place)
        if isinstance(generator, np.random.BitGenerator):
            generator.state = type(generator)(own).state
        elif isinstance(generator, np.random.RandomState):
            generator.seed(own % 2**32)
        else:
            (generator.seed if isinstance(generator, random.Random) else generator.manual_seed)(own)


def _held_by(value: object) -> list[Any]:
    if type(value) is FunctionType:
        names = [] if _package(value) in _LIBRARIES else _names_in(value.__code__)
        return [
            *_named(value.__globals__, names),
            value.__closure__,
            value.__defaults__,
            value.__kwdefaults__,
        ]
    if type(value) is np.random.Generator:
        return [value.bit_generator]
    if issubclass(type(value), type):
        return [] if _package(value) in _LIBRARIES else gc.get_referents(value)
    ends = issubclass(type(value), ModuleType) or _package(type(value)) == "rocal"
    return [] if ends else gc.get_referents(value)


def _named(namespace: dict[str, Any], names: list[str]) -> list[Any]:
    """What some names stand for, and so on inside modules, as in `helpers.rng`."""
    found, spaces = [], [namespace]
    for space in spaces:
        for value in map(space.get, names):
            if type(value) is not ModuleType:
                found.append(value)
            elif value.__name__.partition(".")[0] in _LIBRARIES:
                continue
            elif all(vars(value) is not each for each in spaces):
                spaces.append(vars(value))
    return found


def _package(code: object) -> str:
    """The top-level package that defines a function or a class."""
    return str(getattr(code, "__module__", "")).partition(".")[0]


def _names_in(code: CodeType) -> list[str]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [*code.co_names, *(name for each in inner for name in _names_in(each))]


def _torch_generator() -> Any:
    """PyTorch's generator for the CPU, or None if the program has not imported torch."""
    return getattr(sys.modules.get("torch"), "default_generator", None)
