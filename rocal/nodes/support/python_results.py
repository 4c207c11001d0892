"""What a Python function is to return, and whether it did."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import FLOAT_DTYPES, PIXEL_DTYPES, Array
from rocal.errors import ArgumentError
from rocal.graph.annotations import AnnotationKind
from rocal.graph.arguments import integer, plain
from rocal.graph.info import IMAGE_LAYOUTS, SEQUENCE_LAYOUTS, Kind, Sides
from rocal.graph.node import Edge
from rocal.types import DType, Layout


class Misfit(Exception):
    """A function's result is not what the graph expects. The message says what it returned."""


@dataclass(frozen=True)
class Result:
    """What one output of the function must be for each sample."""

    dtype: DType
    shape: Sides | None  # None for a side that varies, or for all if their number is not known.
    layout: Layout = Layout.NONE  # Any other makes it images.

    @property
    def is_images(self) -> bool:
        return self.layout != Layout.NONE

    @property
    def sides(self) -> dict[str, int | None]:
        """Of images, by their letters."""
        return {"C": 1} | dict(zip(self.layout[1:], self.shape or (), strict=True))

    @property
    def held_as(self) -> DType:
        """The dtype of the NumPy array that holds it, as NumPy has no bfloat16."""
        return DType.FLOAT32 if self.dtype == DType.BFLOAT16 else self.dtype

    def conform(self, value: Any) -> Array:
        """Checks a returned value, and converts it to an array. Raises Misfit.

        It always copies, because the function may write to its own array again.
        """
        try:
            array = (
                np.frombuffer(value, np.uint8) if isinstance(value, bytes) else np.asarray(value)
            )
        except (ValueError, TypeError, RuntimeError) as error:
            raise Misfit(f"a {type(value).__name__} that is no array ({error})") from error
        if array.size and array.dtype.kind not in ("U" if self.dtype == DType.STR else "biuf"):
            raise Misfit(f"{type(value).__name__}, where {self.dtype} is expected")
        array = self._shaped(array)
        return array.astype(str) if self.dtype == DType.STR else self._converted(array)

    def _shaped(self, array: Array) -> Array:
        if (shape := self.shape) is None:
            return array
        if "C" in self.layout and self.sides["C"] == 1 and array.ndim == len(shape) - 1:
            array = np.expand_dims(array, self.layout.index("C") - 1)
        elif array.shape == (0,) and shape:  # An empty list says nothing of its items.
            array = array.reshape(0, *(side or 0 for side in shape[1:]))
        pairs = zip(shape, array.shape, strict=False)
        if array.ndim != len(shape) or any(wanted not in (None, side) for wanted, side in pairs):
            raise Misfit(f"the shape {list(array.shape)}, where {list(shape)} is expected")
        if self.is_images and not array.size:
            raise Misfit(f"an image of the shape {list(array.shape)}, which has no pixels")
        return array

    def _converted(self, array: Array) -> Array:
        floats, wanted = array.dtype.kind == "f", self.dtype in FLOAT_DTYPES
        # Floats and integers have different scales in an image.
        if array.size and floats != wanted and (floats or self.is_images):
            raise Misfit(f"{array.dtype}, where {self.dtype} is expected")
        with np.errstate(over="ignore"):
            result = array.astype(self.held_as, order="C")
        if not wanted and result.dtype != array.dtype and not np.array_equal(result, array):
            raise Misfit(f"{array.dtype} values that do not fit {self.dtype}")
        return result


def like(edge: Edge) -> Result:
    """What a result must be if it is like an input. Images and lists may have any size."""
    info = edge.info
    if info.is_images:
        return _images(info.dtype, info.layout, {"C": info.channels, "F": info.sequence_length})
    masks = edge.node.annotation_kind == AnnotationKind.MASKS
    if masks or info.kind == Kind.FILE or (info.shape, info.item_shape) != (None, None):
        return Result(info.dtype, info.sides)
    return Result(info.dtype, None)  # The function may change the rank of any other array.


def described(said: object, default: Result | None) -> Result:
    """The Result that one of python_function's `outputs` describes. `default` fills its gaps."""
    if not isinstance(said, Mapping) or said.keys() - {"dtype", "shape", "layout"}:
        raise ArgumentError(f"it must be a dict of dtype, shape and layout, not {said!r}")
    if default is None and "dtype" not in said:
        raise ArgumentError("no input is in its place, so `outputs` must give its dtype")
    dtype = DType._parse(said.get("dtype"), "dtype", default=default.dtype if default else None)
    layouts = (Layout.NONE, Layout.NHW, *IMAGE_LAYOUTS, *SEQUENCE_LAYOUTS, Layout.NCFHW)
    layout = Layout._parse(said.get("layout"), "layout", layouts, Layout.NONE)
    if "shape" in said or default is None:
        result = Result(dtype, _shape(said.get("shape")), layout)
    elif "layout" not in said:
        result = replace(default, dtype=dtype)
    elif layout == Layout.NONE:
        result = Result(dtype, default.shape)
    else:
        result = _images(dtype, layout, default.sides if default.is_images else {})
    if result.is_images:
        _check_images(result, default)
    elif dtype == DType.BFLOAT16:
        raise ArgumentError("only images can be bfloat16: give a dtype")
    return result


def _images(dtype: DType, layout: Layout, sides: Mapping[str, int | None]) -> Result:
    return Result(dtype, tuple(sides.get(axis) for axis in layout[1:]), layout)


def _shape(said: object) -> Sides | None:
    if said is None:
        return None
    if not isinstance(sides := plain(said), list):
        raise ArgumentError(f"shape must be a tuple of ints and None, not {said!r}")
    return tuple(n if n is None else integer("a side", n, 1, _native.MAX_PIXELS) for n in sides)


def _check_images(result: Result, default: Result | None) -> None:
    """Any count but 1, 3 and the input's is more likely a shape in the wrong order."""
    counts = (1, 3, default.sides["C"]) if default and default.is_images else (1, 3)
    DType._parse(result.dtype, "the dtype of images", (*PIXEL_DTYPES, DType.INT64))
    fits = len(result.shape or ()) == len(result.layout) - 1
    if not (fits and result.sides["C"] in counts and result.sides.get("F", 1)):
        raise ArgumentError(
            f"{result.layout} images need a shape that gives 1 or 3 channels and the number of any "
            f"frames, not {result.shape}"
        )
