"""A fetcher's settings, and the table in which lists of objects are sent to it."""

import math
import os
import pickle
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np

from rocal._cache import cache_folder
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.loaders.stores.file_set import File
from rocal.loaders.stores.remote.cache import FOLDER

REQUESTS_IN_FLIGHT = 64  # For each fetcher and server.
DEFAULT_CACHE_GB = 20


@dataclass(frozen=True)
class Settings:
    """The reader's `storage_options`, and the limits that the environment sets."""

    storage_options: dict[str, Any] = field(repr=False)
    cache_folder: Path
    cache_bytes: int
    timeout_seconds: float
    retries: int

    @classmethod
    def from_environment(cls, storage_options: object) -> Self:
        if not isinstance(storage_options, Mapping | None):
            raise ArgumentError("storage_options must be a dict")
        options = dict(storage_options or {})
        try:
            pickle.dumps(options)
        except Exception:
            raise ArgumentError(
                "storage_options go to other processes, so pickle must be able to copy them"
            ) from None
        return cls(
            options,
            cache_folder() / FOLDER,
            int(_number("ROCAL_REMOTE_CACHE_GB", DEFAULT_CACHE_GB, least=0) * 1e9),
            _number("ROCAL_REMOTE_TIMEOUT", 60, least=0.001),
            int(_number("ROCAL_REMOTE_RETRIES", 8, least=0)),
        )


def _number(variable: str, default: float, least: float) -> float:
    text = os.environ.get(variable)
    try:
        value = float(text or default)
    except ValueError:
        value = math.nan
    if not least <= value < 1e9:
        raise ArgumentError(f"{variable} must be a number from {least} to 1e9, not {text!r}")
    return value


def objects_to_table(objects: Sequence[File]) -> Array:
    """Packs objects into a structured array. A batch's rows are taken from it without a loop, and
    forked processes share it."""
    urls = np.array([os.fsencode(each.path) for each in objects], bytes)
    versions = np.array([os.fsencode(each.version) for each in objects], bytes)
    table = np.empty(len(urls), [("url", urls.dtype), ("size", "i8"), ("version", versions.dtype)])
    table["url"], table["size"], table["version"] = urls, [each.size for each in objects], versions
    return table


def objects_from_table(table: Array) -> list[File]:
    return [File(os.fsdecode(url), size, os.fsdecode(tag)) for url, size, tag in table.tolist()]
