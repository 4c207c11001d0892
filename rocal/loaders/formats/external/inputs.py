"""The inputs of one call to a `rocal.transform`, as a data set of files.

Arrays and PIL images are wrapped as uncompressed files. So one graph takes any mixture of inputs,
and a decoder's arguments mean the same for all of them.
"""

import io
import os
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from rocal import _native, limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Dataset, FileField
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.graph.table import Table
from rocal.loaders.decoders.image import image
from rocal.loaders.formats.edges import contents, reads_files
from rocal.loaders.formats.external.fields import Field, Kind
from rocal.loaders.formats.external.samples import BadValue, describe, is_pil_image, take
from rocal.loaders.stores.arena import ArenaFiller, empty_files

_FILE = Field(Kind.FILE)
_COPIED_BY_CALLER = 1 << 20  # Fewer bytes are copied sooner than a thread wakes.
_ARENA_SLACK = 128  # More than the padding that a file gets.
_ORIENTATION = 0x0112  # EXIF's tag.
_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")


class Inputs:
    """What one call was given. Each of `files` is a file's bytes, its path, or a BadValue."""

    def __init__(self, given: Any) -> None:
        is_one = isinstance(given, bytes | bytearray | memoryview | str | os.PathLike | Mapping)
        is_one = is_one or (getattr(given, "ndim", 4) != 4 and not _holds_objects(given))
        if is_one or not hasattr(given, "__iter__"):
            raise ArgumentError(
                f"a transform takes a list of inputs, not {describe(given)}. Put it in a list"
            )
        self.files = [_as_file(each) for each in given]
        self.has_paths = any(isinstance(each, str) for each in self.files)


# A call is planned on its caller's thread, so this tells the graph's nodes which call it is.
current_inputs: ContextVar[Inputs] = ContextVar("current_inputs")


def input_files() -> Edge:
    """Declares the reader of a transform's graph."""
    return _InputEdge(contents(_dataset(name="inputs")).node)


class _InputEdge(Edge):
    """A transform's inputs. A decoder gets them as files, and any other op gets them decoded."""

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> Edge:
        as_files = reads_files(self, op_name, arguments) and op_name != "shapes"
        return Edge(self.node) if as_files else self._images

    @cached_property
    def _images(self) -> Edge:
        return image(Edge(self.node), name="inputs.decode")


@op("inputs")
def _dataset() -> Dataset:
    return Dataset(_InputTable())


class _InputTable(Table):
    """Sample i is the input at position i of the call that is being planned."""

    repeats = False

    def __len__(self) -> NoReturn:
        raise GraphError(
            "an op needs to look at a whole data set, and rocal.transform has none. Give that op "
            "its sizes"
        )

    def __bool__(self) -> bool:
        return True

    def name(self, index: int) -> str:
        file = current_inputs.get().files[index]
        return f"input {index}" + (f" ({file})" if isinstance(file, str) else "")

    def contents(self) -> FileField:
        return _InputFiles()


class _InputFiles(FileField):
    """The files of the call that is being planned, gathered into one buffer."""

    def __init__(self) -> None:
        self.info = TensorInfo.files()
        self._filler = ArenaFiller()

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        given = current_inputs.get()
        own: list[Any] = [given.files[index] for index in rows.samples.tolist()]
        if problems := {
            row: str(each) for row, each in enumerate(own) if isinstance(each, BadValue)
        }:
            rows.refuse(problems)
        are_paths = np.array([isinstance(each, str) for each in own])
        values = tuple(map(os.fsencode, own))

        def job_for(files: Files, missing: Array) -> _native.Job:
            return _native.gather_files(
                values, are_paths, missing, files.arena, files.samples, files.buffer
            )

        if given.has_paths or (nbytes := sum(map(len, values))) > _COPIED_BY_CALLER:
            return (yield from self._filler.fill(backend, rows, job_for))
        files = empty_files(backend, len(values), nbytes + _ARENA_SLACK * len(values))
        _native.ThreadPool(0).run(job := job_for(files, np.arange(len(values))))
        job.failures()
        return files


def _holds_objects(array: Any) -> bool:
    """A column of paths, say, rather than pixels."""
    return array.ndim == 1 and getattr(array.dtype, "kind", "u") in "OU"


def _as_file(value: Any) -> bytes | str | BadValue:
    """One input as a file's bytes or path, or else the reason why it cannot be used."""
    try:
        if is_pil_image(value):
            value = _picture_file(value)
        elif not isinstance(value, bytes | str | np.ndarray):
            taken = take(value, None)[0]  # Such as a bytearray, or a tensor of torch's.
            value = value if isinstance(taken, BadValue) else taken
        if isinstance(value, np.ndarray) and (value.ndim != 1 or value.dtype != np.uint8):
            value = _array_file(value)
        if not isinstance(value, bytes | str | Path | np.ndarray):
            raise BadValue(f"it is {describe(value)}, not a file, a path, an array or a PIL image")
        return _FILE.conform(value)
    except BadValue as problem:
        return problem.with_traceback(None)


def _check_size(height: int, width: int) -> None:
    if limit := limits.current()._passed_by(height, width):
        raise BadValue(f"it is {width}x{height}, past {limit}")
    if not height * width:
        raise BadValue(f"it is {width}x{height}; an image has 1 pixel or more")


def _picture_file(picture: Any) -> bytes:
    """Wraps a PIL image as a file.

    Its palette and orientation are kept, so it decodes as its own file would.
    """
    _check_size(picture.height, picture.width)
    try:
        picture.load()
        exif = picture.getexif()
        orientation = exif.get(_ORIENTATION, 1)
        is_plain = picture.mode in ("L", "RGB") and orientation == 1
        if is_plain or picture.mode in ("I", "F", "I;16B"):
            return _array_file(np.asarray(picture), may_be_planar=False)
        kept, file = type(exif)(), io.BytesIO()
        kept[_ORIENTATION] = orientation
        picture = picture if picture.mode in _PNG_MODES else picture.convert("RGB")
        picture.save(file, "PNG", compress_level=0, exif=kept)
        return file.getvalue()
    except BadValue:
        raise
    except Exception as error:
        raise BadValue.raised(error, "Pillow") from error


def _array_file(array: Array, may_be_planar: bool = True) -> bytes:
    """Wraps an array as an uncompressed PPM, PGM or TIFF file."""
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
        raise BadValue(f"it is {describe(array)}, and an image is numbers of [H, W] or [H, W, C]")
    pixels = array[..., None] if array.ndim == 2 else array
    if may_be_planar and array.ndim == 3 and _is_planar(array.shape):
        pixels = array.transpose(1, 2, 0)
    height, width, channels = pixels.shape
    _check_size(height, width if channels else 0)
    if pixels.dtype == np.uint8 and channels in (1, 3):
        header = f"P{6 if channels == 3 else 5}\n{width} {height}\n255\n"
        return b"".join([header.encode(), np.ascontiguousarray(pixels).data])
    import tifffile

    file, colored = io.BytesIO(), channels in (3, 4)
    tifffile.imwrite(
        file,
        (pixels[..., 0] if channels == 1 else pixels).astype(
            np.uint8 if pixels.dtype == bool else pixels.dtype.newbyteorder("="), copy=False
        ),
        photometric="rgb" if colored else "minisblack",
        planarconfig="contig" if channels > 1 else None,
    )
    return file.getvalue()


def _is_planar(shape: Sequence[int]) -> bool:
    """Whether it is plainly [C, H, W], as torchvision's images are."""
    return shape[0] in (1, 3) and shape[2] > 4
