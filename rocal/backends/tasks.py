"""What a back end is asked to do for one batch.

Per-sample pairs are arrays of shape [2, N]: heights, then widths.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from rocal import _native
from rocal._dtypes import STORAGE, Array
from rocal.backends.arrays import ArrayTask
from rocal.backends.memory import Buffer
from rocal.errors import RocalError
from rocal.types import DType

# Kernels find a pixel by a 32-bit offset. For pixels of up to 12 bytes, the limit on an image's
# pixels already keeps it below this.
MAX_IMAGE_BYTES = 2**31 - 1
_FEW_BRANCHES = 16  # A list of so many is not worth shortening.


class Fault(NamedTuple):
    """Why one sample cannot be made, and the node that found out."""

    node: str
    cause: str
    frame: int = 0  # If the row is a sequence.
    advised: bool = False  # Whether `cause` ends with what to do, as the file may be undamaged.


class BadSamples(Exception):
    """Some rows of a batch cannot be made."""

    def __init__(self, faults: dict[int, Fault]) -> None:
        self.faults = faults

    def by_sequence(self, frames: int) -> "BadSamples":
        """Turns faults that are listed by frame into faults that are listed by sequence."""
        if frames == 1:
            return self
        last_first = sorted(self.faults.items(), reverse=True)
        return BadSamples({row // frames: f._replace(frame=row % frames) for row, f in last_first})


@dataclass(frozen=True)
class PixelFormat:
    """How pixels are stored. A planar image has all of one channel before the next, as in NCHW."""

    dtype: DType
    planar: bool
    channels: int

    @property
    def column_bytes(self) -> int:
        return STORAGE[self.dtype].itemsize * (1 if self.planar else self.channels)


class Images:
    """Where a batch of images lies in a buffer."""

    def __init__(self, format: PixelFormat, table: Array, *, is_output: bool) -> None:
        self.format = format
        # Its rows: heights, widths, offsets, the bytes of a row, a plane and an image, and branch.
        self.table = table
        self.sizes, self.offsets = table[:2], table[2]
        self.row_bytes, self.sample_bytes = table[3], table[5]
        self.is_output = is_output
        self.buffer: Buffer | None = None  # A back end supplies it, unless it sets `address`.
        self.address = 0
        self.branches: tuple[Images, ...] = ()  # If `chosen` made these: where they really lie.
        self.batches: list[Images] = []  # See `store_apart`.

    @classmethod
    def lay_out(cls, format: PixelFormat, sizes: Array, *, is_output: bool) -> Self:
        """Outputs are packed. Rows that only kernels see are padded, so that they load as words."""
        planes = format.channels if format.planar else 1
        table = _native.lay_out(sizes, format.column_bytes, planes, 1 if is_output else 16)
        images = cls(format, table, is_output=is_output)
        wide = format.channels > 3 or format.dtype == DType.INT64
        if wide and images.sample_bytes.max() > MAX_IMAGE_BYTES:
            height, width = sizes[:, images.sample_bytes.argmax()]
            raise RocalError(
                f"a {width}x{height} image with {format.channels} channels of {format.dtype} is "
                "too large: in int64 or with more than 3 channels, an image must take less than 2 "
                "GiB"
            )
        return images

    @classmethod
    def found_in(cls, buffer: Buffer, format: PixelFormat, sizes: Array, offsets: Array) -> Self:
        """Packed images at any offsets that are multiples of an element's size."""
        images = cls.lay_out(format, sizes, is_output=True)
        images.offsets[:] = offsets
        images.store_in(buffer)
        return images

    @classmethod
    def chosen(cls, options: Sequence["Images"], choice: Array) -> Self:
        """Picks image i from `options[choice[i]]`, without copying it."""
        first, branches, counts = options[0], tuple[Images, ...](), []
        for each in options:
            counts.append(len(branches))
            branches += each.branches or (each,)
        table = _native.choose_images([each.table for each in options], counts, choice)
        if len(branches) > _FEW_BRANCHES:  # Or each choice in a chain would multiply the list.
            branches = _keep_used(branches, table[-1])
        images = cls(first.format, table, is_output=False)
        images.branches = branches
        return images

    @property
    def nbytes(self) -> int:
        return int(self.offsets[-1] + self.sample_bytes[-1] - self.offsets[0])

    @property
    def end(self) -> int:
        """The offset at which the image that lies last ends."""
        if len(self.offsets) == 1:  # NumPy takes many times as long.
            return self.offsets.item() + self.sample_bytes.item()
        return int((self.offsets + self.sample_bytes).max())

    def join_planes(self, frames: int) -> None:
        """Turns packed planar sequences from NFCHW into NCFHW. A sequence's frames have one size.

        A frame's planes then lie apart. Its `sample_bytes` reach to the next frame's offset, so
        that together they still cover the sequence.
        """
        offsets, plane_bytes, sample_bytes = (
            self.table[row].reshape(-1, frames) for row in (2, 4, 5)
        )
        ends = offsets[:, -1] + sample_bytes[:, -1]
        offsets[:] = offsets[:, :1] + np.arange(frames) * plane_bytes
        sample_bytes[:] = plane_bytes
        sample_bytes[:, -1] = ends - offsets[:, -1]
        plane_bytes *= frames

    def store_in(self, buffer: Buffer) -> None:
        self.buffer, self.address = buffer, buffer.address

    def store_apart(self, count: int, allocate: Callable[[int], Buffer]) -> None:
        """For the packed output of a group: gives each of its `count` batches a buffer of its own.

        `batches` then has each one's images, and the offsets here count from the first's buffer.
        """
        each = len(self.offsets) // count
        starts = self.offsets[::each].copy()
        buffers = [allocate(end - at) for at, end in pairwise([*starts.tolist(), self.nbytes])]
        self.offsets -= starts.repeat(each)
        tables = self.table.reshape(-1, count, each).swapaxes(0, 1).copy()
        for table, buffer in zip(tables, buffers, strict=True):
            self.batches.append(Images(self.format, table, is_output=True))
            self.batches[-1].store_in(buffer)
        self.store_in(buffers[0])
        self.offsets += np.array([buffer.address - self.address for buffer in buffers]).repeat(each)

    def select(self, rows: Array) -> Self:
        """Some of the images, which keep their offsets."""
        images = type(self)(self.format, self.table[:, rows], is_output=self.is_output)
        images.buffer, images.address, images.batches = self.buffer, self.address, self.batches
        return images


def _keep_used(branches: Sequence[Images], numbers: Array) -> tuple[Images, ...]:
    """The branches that `numbers` refer to, once each. It changes `numbers` to match."""
    kept: dict[Images, int] = {}
    renumbered = np.zeros(len(branches), numbers.dtype)
    for number in np.bincount(numbers).nonzero()[0].tolist():
        renumbered[number] = kept.setdefault(branches[number], len(kept))
    numbers[:] = renumbered[numbers]
    return tuple(kept)


@dataclass(slots=True)
class Files:
    """A batch of encoded files."""

    buffer: Buffer
    arena: _native.Arena  # How much of the buffer is used.
    samples: Array  # A table of _native.ENCODED_SAMPLE.
    indices: Array  # The sample that each row holds, or -1 until one is read.

    def __getitem__(self, row: int) -> Array:
        start = self.samples["offset"][row]
        return self.buffer.array()[start : start + self.samples["size"][row]]


@dataclass(slots=True)
class Frames:
    """A batch of decoded video frames. Clips that share a frame share its planes."""

    buffers: Sequence[Buffer]  # They hold the planes.
    samples: Array  # A table of _native.YUV_FRAME, with a row for each frame of each clip.
    orientations: Array  # As in EXIF.

    def nbytes(self) -> Array:
        return frame_bytes(*(self.samples[name] for name in ("size", "chroma_shift", "bits")))


def frame_bytes(sizes: Array, chroma_shifts: Array, bits: Array | int) -> Array:
    """Three planes, and a byte that says if they are interlaced, in a whole number of words. Pairs
    are along the last axis."""
    chroma_sizes = ((sizes - 1) >> chroma_shifts) + 1
    samples = sizes.prod(axis=-1, dtype=int) + 2 * chroma_sizes.prod(axis=-1, dtype=int)
    return (samples * np.where(bits > 8, 2, 1) // 4 + 1) * 4


class PixelType(NamedTuple):
    """What a native decoder writes for each pixel. See csrc/cpu/codecs/pixel_type.h."""

    color: str  # "rgb", "bgr" or "gray".
    raw: bool
    wide: bool
    alpha: bool = False

    def native(self) -> _native.PixelType:
        return _native.PixelType(
            getattr(_native.Color, self.color), self.raw, self.wide, self.alpha
        )


@dataclass(frozen=True)
class DecodeSpec:
    """How a decoder turns files into pixels. It is the same for every batch."""

    pixel_type: PixelType | None  # If native code may decode the files that it knows.
    # (file, its ENCODED_SAMPLE header, its DECODE_SAMPLE) -> pixels, or why there are none.
    fallback: Callable[[Array, np.void, np.void], Array | str]
    on_host: bool = False  # Even in a GPU pipeline.
    class_map: _native.ClassMap | None = None  # Turns the pixels into float32 class ids.


@dataclass(slots=True)
class DecodeTask:
    """Decodes a window of each file in a batch."""

    node: str
    spec: DecodeSpec
    files: Files
    samples: Array  # A table of _native.DECODE_SAMPLE.
    target: Images

    def select(self, rows: Array, target: Images) -> Self:
        files = replace(self.files, samples=self.files.samples.take(rows))
        return replace(self, files=files, samples=self.samples.take(rows), target=target)


@dataclass(slots=True)
class ConvertTask:
    """Converts a window of each video frame in a batch from YUV."""

    frames: Frames
    samples: Array  # A table of _native.DECODE_SAMPLE.
    target: Images

    def select(self, rows: Array, target: Images) -> Self:
        frames = replace(self.frames, samples=self.frames.samples.take(rows))
        return replace(self, frames=frames, samples=self.samples.take(rows), target=target)


NO_ARG = -1


class GatherSpec(NamedTuple):
    """How a stage reads its source. The names are those of csrc/ops/gathers.h and taps.h."""

    kind: str = "copy"
    filter: str = "nearest"
    antialias: bool = False
    map: str = "affine_map"
    edges: str = "hard"
    taps: tuple[int, int] = (1, 1)  # Of one that reads a pixel's neighbours.
    first_arg: int = 0


class StepSpec(NamedTuple):
    """One pointwise function in a stage, and where its arguments are among a sample's."""

    name: str  # A function in csrc/ops/steps, or in `code`.
    first_arg: int = 0
    when_arg: int = NO_ARG  # Samples with a 0 there pass the step over.
    code: str = ""


@dataclass(frozen=True)
class StageSpec:
    """One gather, a chain of steps, one store. A GPU compiles a kernel for each distinct spec."""

    source: PixelFormat
    target: PixelFormat
    steps: tuple[StepSpec, ...]
    arg_count: int  # A sample's arguments start with its padding value for each channel.
    gather: GatherSpec = GatherSpec()  # noqa: RUF009
    other: PixelFormat | None = None  # Of its second image.
    measuring_arg: int = NO_ARG  # Where a Measuring of csrc/ops/statistics.h starts.
    source_padded: bool = False  # Whether its rows are padded to words, as all but outputs' are.

    @property
    def paired(self) -> bool:
        """Whether its steps see a second image. That of a remap is for the gather alone."""
        return self.other is not None and self.gather.map != "table_map"


@dataclass(slots=True)
class StageTask:
    """Runs a stage on a batch: the spec, and the sizes and arguments of each sample."""

    spec: StageSpec
    samples: Array  # A table of _native.STAGE_SAMPLE, with a row for each image or for each cell.
    args: Array  # float32 [N, arg_count].
    tap_words: int  # The size of the GPU's tap tables.
    sources: tuple[Images, ...]  # Each sample says which one it lies in.
    others: tuple[Images, ...]
    target: Images
    launch: int = 0  # See StageLaunch.number.


@dataclass(slots=True)
class PlaceTask:
    """Puts numbers that planning worked out on the back end's device."""

    data: Array | Buffer  # A Buffer is in host memory.
    bounds: list[int]  # The byte at which each batch starts, and that at which the last ends.
    # If `data` has masks of a bit a pixel, each from a whole byte on: the pixels of each.
    packed_masks: Array | None = None
    placed: list[Array | Buffer] = field(default_factory=list)  # The result: each batch's numbers.


@dataclass(slots=True)
class LoadTask:
    """Puts images that lie in host memory where the back end's stages can read them."""

    images: Images


PixelTask = DecodeTask | ConvertTask | StageTask
Task = PixelTask | ArrayTask | PlaceTask | LoadTask
