"""Imports the packages that only some features need."""

import importlib
from types import ModuleType

from rocal.errors import RocalError


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise RocalError(f"this needs {module}: pip install 'rocal[{extra}]'") from error
