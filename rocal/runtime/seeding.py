"""Seeds the global generators that the user's code draws from: Python's, NumPy's and torch's."""

import contextlib
import random
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np


def seed_all(key: int) -> None:
    random.seed(key)
    np.random.seed(divmod(key, 2**32))
    if generator := _torch_generator():
        generator.manual_seed(key)


@contextlib.contextmanager
def seeded_for_now(key: int) -> Iterator[None]:
    """Afterwards the generators go on as if the block had not run."""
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


def _torch_generator() -> Any:
    """That of the CPU, if the program uses torch."""
    return getattr(sys.modules.get("torch"), "default_generator", None)
