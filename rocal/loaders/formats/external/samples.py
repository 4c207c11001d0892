"""Splits what the user's code gives into fields, and copies them."""

import os
import pathlib
import sys
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from rocal._shortage import reraise_unless_bad_sample
from rocal.graph.outline import Outline, keys_of


class BadValue(Exception):
    """Stands for a value that cannot be used. Its `__cause__` is any error that was raised."""

    @classmethod
    def raised(cls, error: Exception, by: str) -> "BadValue":
        """Raises the error again if it is no fault of a sample's."""
        reraise_unless_bad_sample(error)
        problem = cls(f"{by} raised {type(error).__name__}: {error}".removesuffix(": "))
        problem.__cause__ = error
        return problem


_IMMUTABLE = (bytes, str, int, float, BadValue)


class Sample(list[Any]):
    """A value for each field: bytes, a Path, a str, a number, an array, a PIL image or a BadValue.

    Nothing in it is shared with the source, unless it is immutable.
    """


def outline_of(value: object, *, nested: bool = False) -> Outline:
    """How a sample nests its fields in tuples and dicts.

    A list of numbers or of texts is one field.
    """
    if isinstance(value, Mapping) and not _is_stored_file(value):
        return {key: outline_of(item, nested=True) for key, item in value.items()}
    if isinstance(value, tuple) and not (nested and _is_plain(value)):
        return tuple(outline_of(item, nested=True) for item in value)
    if isinstance(value, list) and not nested and not _is_plain(value):
        return outline_of(tuple(value))
    return None


def take(value: object, outline: Outline) -> Sample:
    """Splits a value into the fields that `outline` has, and copies each."""
    sample = Sample()
    _split(value, outline, sample)
    return sample


def is_pil_image(value: object) -> bool:
    module = sys.modules.get("PIL.Image")
    return module is not None and isinstance(value, module.Image)


def describe(value: object) -> str:
    """Says what a value is, for a message: "a dict", or "uint8 [4, 4, 3]"."""
    if isinstance(value, np.ndarray):
        return f"{value.dtype} {list(value.shape)}"
    name = type(value).__name__
    return "None" if value is None else f"{'an' if name[0] in 'aeiouAEIOU' else 'a'} {name}"


def _is_stored_file(value: Mapping[Any, Any]) -> bool:
    """Hugging Face's form of an image that it has not decoded."""
    return value.keys() == {"bytes", "path"}


def _is_plain(values: list[Any] | tuple[Any, ...]) -> bool:
    """Whether they make one array, rather than a field each."""
    return any(
        all(isinstance(value, kind) for value in values) for kind in (Number, str, list | tuple)
    )


def _split(value: Any, outline: Outline, sample: Sample) -> None:
    if outline is None:
        sample.append(_copy(value))
    elif isinstance(outline, dict) and isinstance(value, Mapping):
        for key, inner in outline.items():
            _split(
                value[key] if key in value else BadValue(f"it has no key {key!r}"), inner, sample
            )
    elif isinstance(outline, tuple) and isinstance(value, tuple | list):
        if len(value) != len(outline):
            problem = BadValue(
                f"it has {len(value)} items, and the first sample has {len(outline)}"
            )
            value = [problem] * len(outline)
        for item, inner in zip(value, outline, strict=True):
            _split(item, inner, sample)
    else:
        if not isinstance(value, BadValue):
            value = BadValue(f"it has {describe(value)} where the first has {describe(outline)}")
        sample.extend(value for _ in keys_of(outline))


def _copy(value: Any) -> Any:
    if isinstance(value, _IMMUTABLE):
        return value
    try:
        return _copy_mutable(value)
    except Exception as error:  # A PIL image is first decoded here, for one.
        return BadValue.raised(error, f"copying {describe(value)}")


def _copy_mutable(value: Any) -> Any:
    if type(value) is np.ndarray and value.dtype.kind in "biuf":  # The usual case comes first.
        return value.copy()
    if isinstance(value, bytearray | memoryview):
        return bytes(value)
    if isinstance(value, os.PathLike):
        return pathlib.Path(os.fsdecode(value))
    if isinstance(value, Mapping) and _is_stored_file(value):
        return pathlib.Path(value["path"]) if value["bytes"] is None else bytes(value["bytes"])
    if is_pil_image(value):
        return value.copy()
    if hasattr(value, "detach"):  # A torch tensor. NumPy has no bfloat16.
        value = value.detach().cpu()
        value = (value.float() if "bfloat16" in str(value.dtype) else value).numpy()
    array = np.asarray(value).copy()
    if array.dtype.kind in "biuf" or (array.dtype.kind == "U" and array.ndim < 2):
        return array
    return BadValue(f"it is {describe(value)}, which is not a file, an image, numbers or text")
