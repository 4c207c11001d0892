"""Imports the packages that only some features need."""

import importlib
from types import ModuleType

from rocal.errors import RocalError


def import_extra(module: str, extra: str, oldest: tuple[int, int] | None = None) -> ModuleType:
    """`oldest` is the first major and minor version that will do."""
    fix = f"pip install 'rocal[{extra}]'"
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise RocalError(f"this needs {module}: {fix}") from error
    if oldest and tuple(map(int, found.__version__.split(".")[:2])) < oldest:
        raise RocalError(
            f"this needs {module} {oldest[0]}.{oldest[1]} or later, not {found.__version__}: {fix}"
        )
    return found
