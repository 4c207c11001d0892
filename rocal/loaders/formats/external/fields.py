"""Infers what each field of a Python source holds, and checks every sample against that."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from rocal import limits
from rocal._dtypes import FLOAT_DTYPES, NUMBER_DTYPES, PIXEL_DTYPES, STORAGE, Array
from rocal.errors import ArgumentError
from rocal.loaders.formats.external.samples import BadValue, describe, is_pil_image
from rocal.loaders.formats.field_types import MAX_ITEM_WIDTH, WIDENED_DTYPES
from rocal.types import DType, _Choice

_CHANNELS = (1, 3)
_PALETTE_MODES = ("P", "PA")
_DARKEST_WHITE = 32  # Floats that reach this run from 0 to 255. Normalised ones stay far below.


class Kind(_Choice):
    """What a field holds, as `kinds` names it."""

    FILE = "file"
    IMAGE = "image"
    RGB_IMAGE = "rgb_image"  # For PIL images whose first few are all grey.
    PLANAR_IMAGE = "planar_image"
    MASK = "mask"  # Class ids, as a RAW decode gives: a palette picture's are its indices.
    ARRAY = "array"
    LIST = "list"
    TEXT = "text"


IMAGE_KINDS = (Kind.IMAGE, Kind.PLANAR_IMAGE, Kind.MASK)


@dataclass(frozen=True)
class Field:
    """What one field of every sample holds."""

    kind: Kind
    dtype: DType = DType.UINT8
    rank: int = 0  # Of numbers or text.
    item_shape: tuple[int, ...] | None = None  # Of a list.
    channels: int | None = None
    bgr: bool = False
    largest: tuple[int, int] | None = None  # The height and width that no image may exceed.
    converts: bool = False  # Whether the user chose the dtype, so that floats may be rounded.
    paths: bool = False  # Whether its first files were all given by path.
    # Whether it holds palette pictures alone, and the user has not said that they are no masks.
    may_be_masks: bool = False
    white: float | None = None  # The level of white, for floats that plainly do not end at 1.

    @property
    def may_be_paths(self) -> bool:
        return self.paths or (self.kind, self.rank) == (Kind.TEXT, 0)

    def conform(self, value: Any) -> Any:
        """The value as bytes, a path or an array that fits the field.

        Raises BadValue if it cannot.
        """
        if isinstance(value, BadValue):
            raise value
        if self.kind == Kind.FILE:
            return _file(value)
        if self.kind == Kind.TEXT:
            return self._text(value)
        if is_pil_image(value):
            value = _pixels(value, self.channels, self.kind)
        array = np.asarray(value)
        if array.dtype.kind not in "biuf":
            raise BadValue(f"it is {describe(value)}, and the field holds numbers")
        array = self._image(array) if self.channels else self._numbers(array)
        return array if array.dtype == STORAGE[self.dtype] else self._convert(array)

    def _text(self, value: Any) -> Array:
        array = np.asarray(os.fspath(value) if isinstance(value, Path) else value)
        if array.ndim != self.rank or (array.size and array.dtype.kind != "U"):
            raise BadValue(
                f"it is {describe(value)}, and the field holds {'lists of ' * self.rank}text"
            )
        return array.astype(str)

    def _image(self, array: Array) -> Array:
        axis = 0 if self.kind == Kind.PLANAR_IMAGE else 2
        image = np.expand_dims(array, axis) if array.ndim == 2 else array
        if image.ndim != 3 or image.shape[axis] != self.channels:
            wanted = f"[H, W, {self.channels}]" if axis else f"[{self.channels}, H, W]"
            raise BadValue(f"it is {describe(array)}, and the field holds images of {wanted}")
        height, width = image.shape[:2] if axis else image.shape[1:]
        if self.largest and (height > self.largest[0] or width > self.largest[1]):
            raise BadValue(f"at {width}x{height} it is past max_width or max_height")
        return image

    def _numbers(self, array: Array) -> Array:
        if self.rank and array.shape == (0,):  # An empty list says nothing of its items.
            return array.reshape(0, *(self.item_shape or (0,) * (self.rank - 1)))
        if array.ndim != self.rank:
            raise BadValue(
                f"it is {describe(array)}, and the field's samples have {self.rank} axes"
            )
        if self.item_shape and array.shape[1:] != self.item_shape:
            raise BadValue(
                f"it is {describe(array)}, and the field holds lists of {list(self.item_shape)}; "
                'the kind "array" allows any shape'
            )
        return array

    def _convert(self, array: Array) -> Array:
        with np.errstate(all="ignore"):
            converted = array.astype(self.dtype)
        rounds = self.converts and converted.dtype.kind == "f"
        # Levels are not the same in another dtype, even where the numbers are.
        same_scale = self.converts or not self.channels or array.dtype.name in (self.dtype, "bool")
        if rounds or (same_scale and np.array_equal(converted, array, equal_nan=True)):
            return converted
        raise BadValue(
            f"it is {describe(array)}, which does not fit the field's {self.dtype}; `dtypes` can "
            "name another"
        )


def is_informative(value: object) -> bool:
    """Whether a value shows its field's type, as an empty list or a bad value does not."""
    return not isinstance(value, BadValue) and not (
        isinstance(value, np.ndarray) and not value.size
    )


def infer_field(values: Sequence[Any], kind: Kind | None, dtype: DType | None) -> Field:
    """Infers a field from its first values.

    `kind` and `dtype` are what the user said, if anything.
    """
    shaped = [value for value in values if not isinstance(value, BadValue)]
    values = [value for value in shaped if is_informative(value)] or shaped
    if not values:  # That is an error only if the field is used.
        return Field(kind if kind in (Kind.FILE, Kind.TEXT) else Kind.ARRAY, dtype or DType.INT64)
    first = values[0]
    if kind == Kind.FILE or (not kind and isinstance(first, bytes | Path)):
        paths = all(isinstance(value, str | Path) for value in values)
        return _unconverted(Field(Kind.FILE, paths=paths), dtype)
    if kind == Kind.TEXT or (not kind and np.asarray(first).dtype.kind == "U"):
        return _unconverted(Field(Kind.TEXT, DType.STR, np.ndim(first)), dtype)
    may_be_masks = False
    if is_pil_image(first):
        pictures = [value for value in values if is_pil_image(value)]
        modes = {picture.mode for picture in pictures}
        may_be_masks = not kind and "P" in modes and modes <= {"P", "L", "1"}
        colored = kind == Kind.RGB_IMAGE or (kind != Kind.MASK and any(map(_is_colored, pictures)))
        kind = kind or Kind.IMAGE
        values = [_pixels(first, 3 if colored else 1, kind)]
    kind = Kind.IMAGE if kind == Kind.RGB_IMAGE else kind
    field = _infer_from_arrays([np.asarray(value) for value in values], kind, dtype)
    return replace(field, may_be_masks=may_be_masks)


def _unconverted(field: Field, dtype: DType | None) -> Field:
    if dtype:
        raise ArgumentError(f"dtypes applies to numbers and images, not to a {field.kind} field")
    return field


def _infer_from_arrays(arrays: list[Array], kind: Kind | None, given: DType | None) -> Field:
    first = arrays[0]
    if first.dtype.kind not in "biuf":
        raise ArgumentError(f'the kind "{kind}" needs numbers, not {first.dtype}')
    # Python writes whole numbers as ints, even among floats.
    mixed = first.dtype == np.int64 and any(array.dtype == np.float64 for array in arrays)
    name = "float64" if mixed else WIDENED_DTYPES.get(first.dtype.name, first.dtype.name)
    dtype = given or DType._parse(name, "the dtype", NUMBER_DTYPES)
    kind = kind or _likely_kind([array for array in arrays if array.ndim == first.ndim], dtype)
    if kind in IMAGE_KINDS:
        channels = first.shape[0 if kind == Kind.PLANAR_IMAGE else 2] if first.ndim == 3 else 1
        if first.ndim not in (2, 3) or channels not in _CHANNELS:
            raise ArgumentError(f"an image has 1 or 3 channels, and this is {describe(first)}")
        if dtype not in PIXEL_DTYPES:
            raise ArgumentError(f'an image cannot be {dtype}: convert it with dtypes, to "float32"')
        white = _white(arrays) if dtype in FLOAT_DTYPES else None
        return Field(kind, dtype, channels=channels, converts=bool(given), white=white)
    item_shape = first.shape[1:] if kind == Kind.LIST and first.ndim else None
    return Field(kind, dtype, first.ndim, item_shape, converts=bool(given))


def _likely_kind(arrays: list[Array], dtype: DType) -> Kind:
    first = arrays[0]
    if first.ndim == 3 and first.size and dtype in PIXEL_DTYPES and first.dtype != bool:
        for kind, axis in ((Kind.IMAGE, 2), (Kind.PLANAR_IMAGE, 0)):
            fitting = [array.shape[axis] in _CHANNELS for array in arrays]
            if fitting[0] and 2 * sum(fitting) > len(arrays):
                return kind
    alike = all(array.shape[1:] == first.shape[1:] for array in arrays)
    narrow = first.ndim == 1 or (first.ndim in (2, 3) and first.shape[-1] <= MAX_ITEM_WIDTH)
    return Kind.LIST if alike and narrow else Kind.ARRAY


def _is_colored(image: Any) -> bool:
    return len(image.getbands()) >= 3 or image.mode in _PALETTE_MODES


def _pixels(image: Any, channels: int | None, kind: Kind) -> Array:
    """A PIL image as an array, without alpha.

    A palette picture gives its colours, unless it is a mask.
    """
    if channels == 3:
        image = image if image.mode == "RGB" else image.convert("RGB")
    elif image.mode in _PALETTE_MODES and kind in (Kind.IMAGE, Kind.PLANAR_IMAGE):
        raise BadValue(
            'it is a palette picture in a field of grey ones. The kind "rgb_image" gives colours '
            'for all, and "mask" gives indices'
        )
    elif image.mode in ("1", "LA"):
        image = image.convert("L")
    pixels = np.asarray(image)
    return pixels.transpose(2, 0, 1) if kind == Kind.PLANAR_IMAGE and pixels.ndim == 3 else pixels


def _white(images: list[Array]) -> float | None:
    """255 for floats that plainly hold the levels of bytes."""
    least, largest = min(i.min(initial=0) for i in images), max(i.max(initial=0) for i in images)
    return 255.0 if least >= 0 and _DARKEST_WHITE <= largest <= 255 else None


def _file(value: Any) -> bytes | str:
    if isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 1:
        value = value.tobytes()
    if isinstance(value, str | Path) and "\0" not in str(value):
        return str(value)
    if not isinstance(value, bytes):
        raise BadValue(f"it is {describe(value)}, not a file's bytes or path")
    if len(value) > (allowed := limits.current()).file_bytes:
        raise BadValue(f"at {len(value)} bytes it is past {allowed._describe('file_bytes')}")
    return value
