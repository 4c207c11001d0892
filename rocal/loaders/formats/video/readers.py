"""The video readers."""

import inspect
from collections.abc import Sequence
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute, Decode
from rocal.graph.arguments import flag, number, optional_flag
from rocal.graph.declare import op
from rocal.graph.headers import upright_sizes
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.scale import FULL
from rocal.loaders.formats.clips import ClipRule, adjust_sampling
from rocal.loaders.formats.declare import reader, taking
from rocal.loaders.formats.edges import SequenceEdge, contents, for_each_frame, table_as
from rocal.loaders.formats.files.classes import checked_class_names
from rocal.loaders.formats.video.listing import list_videos
from rocal.loaders.formats.video.table import VideoOptions, VideoTable
from rocal.loaders.stores.registry import Path, path_argument
from rocal.loaders.stores.zip import check_unpacked
from rocal.nodes.image.resize import resize
from rocal.types import (
    ClipSampling,
    Color,
    DecoderMode,
    DecoderType,
    DType,
    Interpolation,
    ScalingMode,
    ShortVideos,
)

__all__ = ["video", "video_resize"]

_MAX_FRAME_RATE = 1000
_MODES = {
    DecoderType.VIDEO_FFMPEG_SW: DecoderMode.SOFTWARE,
    DecoderType.VIDEO_ROCDECODE: DecoderMode.HARDWARE,
}
_HINTS = (
    *("file_root", "file_list", "class_names", "decoder_mode", "decoder_type"),
    *("enable_frame_num", "enable_timestamps", "skip_vfr_check", "pad_last_batch_repeated"),
)
_POSITIONAL = """file_list_frame_num file_root image_type num_shards random_shuffle step stride
decoder_mode"""


class ClipsEdge(SequenceEdge):
    """Also has `timestamps`, an edge of float64 [F] in seconds."""

    def __init__(self, result: Edge, dataset: Edge) -> None:
        super().__init__(result, dataset)
        self.timestamps = _timestamps(dataset, name=f"{dataset.node.name}.timestamps")


def _edges(dataset: Edge) -> ClipsEdge:
    upright, name = dataset.node.arguments.get("adjust_orientation", True), dataset.node.name
    clips = _convert(contents(dataset), adjust_orientation=upright, name=f"{name}.convert")
    return ClipsEdge(clips, dataset)


@reader("readers.video", _edges, hints=_HINTS, positional=f"sequence_length {_POSITIONAL}")
def video(
    sequence_length: int,
    file_list_frame_num: bool | None = None,
    file_root: Path = "",
    image_type: Color | str | None = None,
    step: int | None = None,
    stride: int | None = None,
    decoder_mode: DecoderMode | str | None = None,
    *,
    file_list: Path = "",
    sampling: ClipSampling | str | None = None,
    frame_rate: float | None = None,
    short_videos: ShortVideos | str | None = None,
    independent_clips: bool | None = None,
    class_names: Sequence[str] | None = None,
    adjust_orientation: bool | None = None,
    decoder_type: DecoderType | str | None = None,
    enable_frame_num: bool | None = None,
    enable_timestamps: bool | None = None,
    skip_vfr_check: bool | None = None,
    pad_last_batch_repeated: bool | None = None,
    normalized: bool | None = None,
    file_list_include_preceding_frame: bool | None = None,
) -> VideoTable:
    """Reads clips of `sequence_length` frames, as uint8 NFHWC. Frame i is always frame i of a plain
    decode from the start, upright and in the colours that the file is tagged with.

    `file_root` is a video, a folder of videos, class folders, or a list file. With `sampling` as
    "sliding", the default, a clip starts every `step` frames (1) and takes every `stride`-th (1).
    "random" gives one clip a video, anew each epoch, and "uniform" one spread evenly over it.
    `frame_rate` first resamples each video to that many frames a second. `class_names` lists the
    class folders in label order.

    A pipeline's video readers take the same frames as the first of them, as for colour and depth.
    With `independent_clips=True` a reader chooses its own. See docs/video.md.

    `enable_frame_num`, `enable_timestamps` and `skip_vfr_check` are accepted for rocAL's scripts
    and ignored: the result always has `frame_numbers` and `timestamps`, and any rate is read.
    """
    if normalized:
        raise ArgumentError("normalized is not supported: use fn.cast(..., rescale=True)")
    if file_list_include_preceding_frame:
        raise ArgumentError(
            "file_list_include_preceding_frame is not supported: use an earlier start"
        )
    root = check_unpacked(path_argument("file_root", file_root))
    list_path = check_unpacked(path_argument("file_list", file_list))
    if not root and not list_path:
        raise ArgumentError("give file_root, file_list or both")
    if frame_rate is not None:
        frame_rate = number("frame_rate", frame_rate, 1e-3, _MAX_FRAME_RATE)
    mode = DecoderMode.AUTO
    if decoder_type is not None:
        mode = _MODES[DecoderType._parse(decoder_type, "decoder_type", _MODES)]
    sampling = ClipSampling.SLIDING if sampling is None else sampling
    options = VideoOptions(
        rule=ClipRule.parse(sequence_length, step, stride, sampling),
        frame_rate=frame_rate,
        ranges_in_frames=bool(optional_flag("file_list_frame_num", file_list_frame_num)),
        short_videos=ShortVideos._parse(short_videos, "short_videos", default=ShortVideos.PAD),
        color=Color._parse(image_type, "image_type", [Color.RGB, Color.BGR, Color.GRAY], Color.RGB),
        decoder_mode=DecoderMode._parse(decoder_mode, "decoder_mode", default=mode),
        independent=bool(optional_flag("independent_clips", independent_clips)),
    )
    adjust_sampling(pad_last_batch_repeated)
    classes = checked_class_names(class_names)
    return VideoTable(list_videos(root, list_path, options.ranges_in_frames, classes), options)


def _resizing(
    resize_width: int = 0,
    resize_height: int = 0,
    scaling_mode: ScalingMode | str | None = None,
    interpolation_type: Interpolation | str | None = None,
    resize_longer: int = 0,
    resize_shorter: int = 0,
    max_size: int | Sequence[int] | None = None,
    antialias: bool | None = None,
) -> None:
    """Lends `video_resize` the arguments that go to `fn.resize`."""


@taking(
    video,
    _resizing,
    positional=f"""sequence_length resize_width resize_height {_POSITIONAL} scaling_mode
    interpolation_type resize_longer resize_shorter max_size""",
)
def video_resize(**options: Any) -> tuple[ClipsEdge, Edge]:
    """`video`, then `fn.resize`. Returns the clips and their labels.

    As in rocAL, `step` and `stride` are 3 by default when clips slide.
    """
    own = inspect.signature(_resizing).parameters
    resizing = {key: options.pop(key) for key in own if key in options}
    if str(options.get("sampling", ClipSampling.SLIDING)).lower() == ClipSampling.SLIDING:
        options = {"step": 3, "stride": 3} | options
    clips = video(**options)
    name = clips.node.name.removesuffix(".convert")
    clips.node = resize(Edge(clips.node), **resizing, name=f"{name}.resize").node
    return clips, clips.labels


@op("readers.convert")
def _convert(frames: Edge, *, adjust_orientation: bool) -> Decode:
    table, turned = table_as(VideoTable, frames), flag("adjust_orientation", adjust_orientation)

    def plan(rows: Rows) -> tuple[Array, Array, int, Array | int]:
        orientations = rows[frames].orientations if turned else 1
        heights, widths = rows[frames].samples["size"].T
        sizes = upright_sizes(heights, widths, orientations)
        return np.zeros_like(sizes), sizes, FULL, orientations

    def extent(scan: bool) -> Extent:
        if not scan or not table.pictures:
            return UNBOUNDED
        heights, widths, orientations = np.array(list(table.pictures)).T
        sizes = upright_sizes(heights, widths, orientations if turned else 1)
        return Extent(sizes.astype(float), exact=True, scanned=True)

    info = TensorInfo.in_color(table.options.color, frames=table.options.rule.length)
    return Decode(info, frames, None, plan, extent)


@op("readers.timestamps")
def _timestamps(dataset: Edge) -> Compute:
    table = table_as(VideoTable, dataset)

    def evaluate(rows: Rows) -> Array:
        _, indexes, numbers = table.choose(rows).frames
        return np.array([i.frames["time"][n] for i, n in zip(indexes, numbers, strict=True)])

    return Compute(for_each_frame(dataset, DType.FLOAT64), evaluate)
