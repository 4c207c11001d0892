from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from rocal._dtypes import Array

LINKED: set[str]
IMAGE_FORMATS: tuple[str, ...]
COLOR_STEPS: set[str]
BARE: int
ENCRYPTED: int
MEMBER: np.dtype[np.void]
MAX_CHANNELS: int
MAX_CONVOLUTION: int
MAX_MEDIAN_SIDE: int
GPU_DECODERS: tuple[tuple[str, tuple[str, ...]], ...]  # Each one's source and its kernels.
MAX_PIXELS: int
MAX_SIDE: int
MAX_FILE_BYTES: int
TFRECORD: RecordFormat
TAR: RecordFormat
CAFFE: RecordFormat
CAFFE2: RecordFormat
RECORDIO: RecordFormat
FIELD_PLACE: np.dtype[np.void]
MAX_COORDINATE: int
POLYGON_GRID: int
ENCODED_SAMPLE: np.dtype[np.void]
DECODE_SAMPLE: np.dtype[np.void]
NPY_HEADER: np.dtype[np.void]
YUV_FRAME: np.dtype[np.void]
UNSUPPORTED_CODING: str
SHARD_CHANGED: str
COPY_DAMAGED: str
STAGE_SAMPLE: np.dtype[np.void]

# An address and False, or an offset into a thread's scratch memory and True.
_Location = tuple[int, bool]

class Color: ...
class Element: ...
class Edges: ...
class Filter: ...
class Gather: ...
class Map: ...
class Step: ...

class PixelType:
    def __init__(self, color: Color, raw: bool, wide: bool, alpha: bool, /) -> None: ...

class Job:
    def done(self) -> bool: ...
    def cancel(self) -> None: ...
    def stall(self) -> tuple[float, bytes] | None: ...
    def failures(self) -> dict[int, tuple[int, int, str]]: ...
    def thread_seconds(self) -> float: ...
    def start_timing(self) -> None: ...
    def take_spans(self) -> Array: ...  # Rows of thread, task, start and end.

class ThreadPool:
    def __init__(self, threads: int, partner: ThreadPool | None = None) -> None: ...
    def submit(self, job: Job, urgent: bool, /) -> None: ...
    def run(self, job: Job, /) -> None: ...
    def jobs_finished(self) -> int: ...
    def wait_for_progress(self, seen: int, seconds: float, /) -> None: ...
    def close(self) -> None: ...

class Arena:
    def __init__(self, address: int, capacity: int, /) -> None: ...
    def used(self) -> int: ...

class StageFormat:
    def __init__(self, element: Element, planar: bool, channels: int, /) -> None: ...

class StageGather:
    def __init__(
        self,
        kind: Gather,
        filter: Filter,
        antialias: bool,
        map: Map,
        edges: Edges,
        taps_down: int,
        taps_across: int,
        first_arg: int,
        /,
    ) -> None: ...

def destructor(
    method: Callable[..., object], interrupt_in: Callable[[BaseException], object], /
) -> Any: ...
def use_libjpeg(path: str, /) -> None: ...
def use_libwebp(path: str, /) -> None: ...
def avoid_libdeflate(avoid: bool, /) -> None: ...
def decode_window(
    file: Array,
    header: Array,
    type: PixelType,
    start: tuple[int, int],
    size: tuple[int, int],
    eighths: int,
    orientation: int,
    /,
) -> Array | str | None: ...
def unpack_lzw(file: Array, strips: Array, target: Array, /) -> bool: ...
def unpack_packbits(file: Array, strips: Array, target: Array, /) -> bool: ...

class RecordFormat:
    def recognises(self, start: bytes, /) -> bool: ...
    def scan(self, path: bytes, progress: Callable[[], None], /) -> tuple[Array, bytes, bytes]: ...
    def scan_fetched(
        self, size: int, window: Callable[[int, int], tuple[int, bytes]], /
    ) -> tuple[Array, bytes, bytes]: ...
    def outline(
        self, record: bytes, start_bytes: int, /
    ) -> dict[bytes, tuple[int, int, bytes]]: ...

class OpenFiles:
    def __init__(
        self, shards: Sequence[tuple[bytes, bytes, tuple[int, int, int, int]]], /
    ) -> None: ...
    def close(self) -> None: ...

class RecordReader:
    def __init__(self, format: RecordFormat, ranges: Array, checksums: Array, /) -> None: ...
    def want(self, names: Sequence[bytes], kind: int, encoded: int, /) -> None: ...
    def read(
        self,
        files: OpenFiles,
        indices: Array,
        rows: Array,
        arena: Arena,
        places: Array,
        encoded: Array,
        owned: object,
        /,
    ) -> Job: ...
    def copy(
        self,
        spans: Array,
        memory: object,
        rows: Array,
        arena: Arena,
        places: Array,
        encoded: Array,
        owned: object,
        /,
    ) -> Job: ...
    def values(self, arena: int, places: Array, kind: int, /) -> Any: ...

class Anchors:
    def __init__(self, corners: Array, /) -> None: ...
    def match_job(
        self, corners: Array, bounds: Array, low: float, high: float, spare: bool, address: int, /
    ) -> Job: ...
    def label_job(
        self, corners: Array, bounds: Array, criteria: float, labels: Array, address: int, /
    ) -> Job: ...
    def encode_job(
        self,
        corners: Array,
        bounds: Array,
        criteria: float,
        offset: bool,
        means: Sequence[float],
        stds: Sequence[float],
        address: int,
        /,
    ) -> Job: ...

class Sizing:
    SIDES: Sizing
    AREA: Sizing
    FIXED: Sizing

class BoxWindows:
    def __init__(
        self, sizing: Sizing, by_iou: bool, all_boxes: bool, no_crop: bool, each: int, total: int, /
    ) -> None: ...
    def draw(
        self,
        key: int,
        epoch: int,
        indices: Array,
        sizes: Array,
        rules: Array,
        thresholds: Array,
        corners: Array,
        bounds: Array,
        /,
    ) -> Array: ...

class StageStep:
    def __init__(self, step: Step, first_arg: int, when_arg: int, compiled: int, /) -> None: ...

class Stage:
    def __init__(
        self,
        source: StageFormat,
        target: StageFormat,
        other: StageFormat,
        paired: bool,
        gather: StageGather,
        measuring_arg: int,
        steps: Sequence[StageStep],
        /,
    ) -> None: ...

class ClassMap:
    def __init__(self, colors: Sequence[int], ids: Sequence[float], advice: str, /) -> None: ...

class VideoCodec:
    h264: VideoCodec
    hevc: VideoCodec
    vp9: VideoCodec
    av1: VideoCodec

class VideoCoding:
    def __init__(self, codec: VideoCodec, height: int, width: int, bits: int, /) -> None: ...

class Bitstream:
    def __init__(self, codec: VideoCodec, extradata: bytes, /) -> None: ...
    def can_skip(self, packet: bytes, /) -> bool: ...
    def convert(self, packet: bytes, /) -> bytes: ...

class VideoEngine:
    def useful_sessions(self) -> int: ...
    def job(
        self,
        coding: VideoCoding,
        extradata: bytes,
        path: bytes,
        version: Sequence[int],
        packets: Array,
        owned: object,
        /,
    ) -> Job: ...
    def decoders(self) -> tuple[int, int]: ...
    def close(self) -> None: ...

def open_nvdec(driver: GpuDriver, /) -> VideoEngine | None: ...

class Work:
    def __init__(self, rows: int, /) -> None: ...
    def reserve_scratch(self, nbytes: int, /) -> _Location: ...
    def add_decode(
        self,
        files: int,
        encoded: Array,
        samples: Array,
        type: PixelType | None,
        fallback: Callable[[int, int], str | None],
        class_map: ClassMap | None,
        target: _Location,
        /,
    ) -> None: ...
    def add_convert(
        self, table: Array, samples: Array, channels: int, element_bytes: int, target: _Location, /
    ) -> None: ...
    def add_stage(
        self,
        stage: Stage,
        samples: Array,
        args: Array,
        sources: Sequence[_Location],
        others: Sequence[_Location],
        target: _Location,
        /,
    ) -> None: ...
    def job(self, owned: object, /) -> Job: ...

class ArrayKernel: ...

NUMBER_TYPES: list[str]

def run_array_tasks(
    tasks: Sequence[tuple[ArrayKernel, Array, Sequence[bool]]],
    work_start: int,
    scratch_bytes: int,
    owned: object,
    /,
) -> Job: ...
def simplify_walks(walks: Array, /) -> None: ...
def suits_libsndfile(start: Array, /) -> bool: ...
def read_sound_headers(
    functions: Sequence[int],
    places: Sequence[tuple[bytes, int, int]],
    headers: Array,
    owned: object,
    /,
) -> Job: ...
def decode_sounds(
    functions: Sequence[int],
    places: Sequence[tuple[bytes, int, int]],
    windows: Array,
    downmix: bool,
    owned: object,
    /,
) -> Job: ...

class DecodeBatch:
    def __init__(self, buffer: int, files: Array, samples: Array, type: PixelType, /) -> None: ...
    def scratch_bytes(self) -> Array: ...

class DecodePlan:
    def __init__(self, batch: DecodeBatch, /) -> None: ...
    def offers(self) -> tuple[Array, Array, Array] | None: ...
    def share_out(self, left_to_host: Sequence[int], /) -> int: ...
    def describe(self, table: int, owned: object, /) -> Job | None: ...
    def host_rows(self) -> list[int]: ...
    def decoders_in_use(self) -> list[int]: ...
    def failed_rows(self) -> list[int]: ...

class GpuError(Exception): ...

class GpuDriver:
    def __init__(self, library: int, hip: bool, device: int, /) -> None: ...

class Streams:
    def __init__(self, driver: GpuDriver, streams: Sequence[int], /) -> None: ...

class GpuStage:
    def __init__(
        self,
        kernel: int,
        measure: int,
        summarise_channels: int,
        weigh_taps: int,
        in_tiles: bool,
        threads_per_pixel: int,
        channels: int,
        arg_count: int,
        /,
    ) -> None: ...

_Place = tuple[int, int]

class GpuWork:
    def reserve_scratch(self, nbytes: int, /) -> _Place: ...
    def add_array(self, array: Array, /) -> _Place: ...
    def add_copies(
        self, target: _Place, source: _Place, pieces: Sequence[Sequence[int]], /
    ) -> None: ...
    def add_kernel(
        self, kernel: int, blocks: int, threads: int, arguments: Sequence[_Place], /
    ) -> None: ...
    def add_decoding(
        self, plan: DecodePlan, kernels: Sequence[Sequence[int]], target: _Place, /
    ) -> None: ...
    def add_stages(
        self,
        stage: GpuStage,
        parts: Sequence[tuple[Array, Array, int, list[_Place], list[_Place], _Place]],
        /,
    ) -> None: ...
    def drop_inputs(self) -> None: ...
    def device_bytes(self) -> int: ...
    def pinned_bytes(self) -> int: ...
    def job(
        self, streams: Streams, device: int, pinned: int, with_stages: bool, owned: object, /
    ) -> Job: ...

def nanoseconds() -> int: ...
def on_worker_thread() -> bool: ...
def uniform(key: int, epoch: int, indices: Array, count: int, /) -> Array: ...
def random_windows(
    key: int,
    epoch: int,
    indices: Array,
    sizes: Array,
    area: tuple[float, float],
    ratio: tuple[float, float],
    attempts: int,
    /,
) -> Array: ...
def symmetric_beta(key: int, epoch: int, indices: Array, alpha: float | Array, /) -> Array: ...
def gather_files(
    values: tuple[bytes, ...],
    are_paths: Array,
    rows: Array,
    arena: Arena,
    samples: Array,
    owned: object,
    /,
) -> Job: ...
def read_npy_headers(root: bytes, names: Array, name_starts: Array, headers: Array, /) -> Job: ...
def read_npy_data(
    root: bytes, names: Array, name_starts: Array, headers: Array, targets: Array, owned: object, /
) -> Job: ...
def permute(key: int, size: int, positions: Array, /) -> Array: ...
def parse_npy_headers(spans: Array, headers: Array, /) -> dict[int, str]: ...
def copy_npy_data(spans: Array, headers: Array, targets: Array, owned: object, /) -> Job: ...
def read_members(
    archives: OpenFiles, members: Array, rows: Array, arena: Arena, samples: Array, owned: object, /
) -> Job: ...
def unpack_members(
    spans: Array, members: Array, rows: Array, arena: Arena, samples: Array, owned: object, /
) -> Job: ...
def map_file(descriptor: int, size: int, /) -> Array: ...
def occurrences(numbers: Array, size: int, /) -> Array: ...
def release_abandoned() -> None: ...
def set_limits(pixels: int, side: int, file_bytes: int, /) -> None: ...
def copy_files(
    spans: Array, rows: Array, arena: Arena, samples: Array, owned: object, /
) -> Job: ...
def read_files(
    root: bytes,
    names: Array,
    name_starts: Array,
    rows: Array,
    arena: Arena,
    samples: Array,
    owned: object,
    /,
) -> Job: ...
def odd_rows(places: Array, kind: int, length: int | None, /) -> list[int]: ...
def checksums(path: bytes, ranges: Array, progress: Callable[[], None], /) -> Array: ...
def crc32c(data: bytes | Array, portable: bool, /) -> int: ...
def first_tar_field(start: bytes, /) -> tuple[bytes, int, int] | None: ...
def draw_masks(
    address: int,
    masks: Array,
    vertex_starts: Array,
    vertices: Array,
    runs: Array,
    sizes: Array,
    matrices: Array,
    packed: bool,
    /,
) -> Job: ...
def move_boxes(
    corners: Array, bounds: Array, matrices: Array, sizes: Array, flags: Array, nearest: float, /
) -> tuple[Array, Array]: ...
def draw_padding(address: int, windows: Array, packed: bool, /) -> Job: ...
def split_list_lines(lines: str, separator: str, /) -> tuple[str, Array, int, bool]: ...
def unpack_runs(text: str, /) -> Array: ...
def scatter_rows(address: int, width: int, columns: Array, values: Array, /) -> Job: ...
def choose_images(
    options: Sequence[Array], first_branches: Sequence[int], choice: Array, /
) -> Array: ...
def copy_bytes(targets: Array, sources: Array, sizes: Array, owned: object, /) -> Job: ...
def lay_out(sizes: Array, column_bytes: int, planes: int, row_alignment: int, /) -> Array: ...
def stage_samples(sources: Array, column_bytes: int, targets: Array, /, *pairs: Array) -> Array: ...
def plan_taps(samples: Array, filter: Filter, antialias: bool, /) -> int: ...
def simd_levels() -> list[str]: ...
def simd_level() -> str: ...
def set_simd_level(name: str, /) -> None: ...
def export_dlpack(
    owner: object,
    address: int,
    device: tuple[int, int],
    dtype: tuple[int, int],
    shape: Sequence[int],
    versioned: bool,
    copied: bool,
    /,
) -> object: ...
def inspect_dlpack(
    capsule: Any, /
) -> tuple[int, tuple[int, int], list[int], list[int] | None, bool]: ...
