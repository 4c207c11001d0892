"""fn.readers.video and fn.readers.video_resize."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import optional_flag
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.loaders.decoders.video.edges import VideoEdge, pictures
from rocal.loaders.decoders.video.rule import ClipRule
from rocal.loaders.decoders.video.source import parse_frame_rate, parse_pixels
from rocal.loaders.formats.clips import adjust_sampling
from rocal.loaders.formats.declare import reader, taking
from rocal.loaders.formats.edges import ReaderEdge, contents, table_as
from rocal.loaders.formats.files.classes import checked_class_names
from rocal.loaders.formats.video.listing import list_videos
from rocal.loaders.formats.video.table import VideoOptions, VideoTable
from rocal.loaders.stores.registry import Path, path_argument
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

_MODES = {
    DecoderType.VIDEO_FFMPEG_SW: DecoderMode.SOFTWARE,
    DecoderType.VIDEO_ROCDECODE: DecoderMode.HARDWARE,
}
_HINTS = (
    *("file_root", "file_list", "class_names", "decoder_mode", "decoder_type", "storage_options"),
    *("enable_frame_num", "enable_timestamps", "skip_vfr_check", "pad_last_batch_repeated"),
)
_POSITIONAL = """file_list_frame_num file_root image_type num_shards random_shuffle step stride
decoder_mode"""


class ClipsEdge(ReaderEdge, VideoEdge):
    """Decoded clips, which also have the int64 edges `video_index` and `clip_index`.

    `video_index` says which of the reader's videos a clip is from, and `clip_index` which of that
    video's clips it is.
    """

    def __init__(self, result: Edge, dataset: Edge) -> None:
        super().__init__(result, dataset)
        self._add_video_edges(dataset)
        self.video_index = _video_index(dataset, name=f"{dataset.node.name}.video_index")
        self.clip_index = _clip_index(dataset, name=f"{dataset.node.name}.clip_index")


def _edges(dataset: Edge) -> ClipsEdge:
    return ClipsEdge(pictures(dataset, contents(dataset)), dataset)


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
    clips_per_video: int | None = None,
    frame_rate: float | None = None,
    short_videos: ShortVideos | str | None = None,
    independent_clips: bool | None = None,
    class_names: Sequence[str] | None = None,
    output_dtype: DType | str | None = None,
    adjust_orientation: bool | None = None,
    tone_map: bool | None = None,
    square_pixels: bool | None = None,
    storage_options: Mapping[str, Any] | None = None,
    decoder_type: DecoderType | str | None = None,
    enable_frame_num: bool | None = None,
    enable_timestamps: bool | None = None,
    skip_vfr_check: bool | None = None,
    pad_last_batch_repeated: bool | None = None,
    normalized: bool | None = None,
    file_list_include_preceding_frame: bool | None = None,
) -> VideoTable:
    """Reads and decodes clips of `sequence_length` frames, as NFHWC.

    Frame i is always the frame i that decoding the video from its start would give, upright and in
    the colours that the file is tagged with.

    `file_root` is a video, a folder of videos, a folder of class folders, or a list file. It may be
    on a disk, in a zip file, or at a URL with `storage_options`. `class_names` lists the class
    folders in label order. Each line of a `file_list` has a path and a label, and may have a start
    and an end. Those are in seconds, or in frames with `file_list_frame_num=True`.

    `sampling` says where the clips lie. With "sliding", the default, a clip starts every `step`
    frames and takes every `stride`-th frame, and both are 1 by default. "spaced" spreads
    `clips_per_video` such clips from a video's start to its end. The others give one clip for each
    video: "random" from a new start in each epoch, "uniform" with its frames spread evenly over the
    video, and "segments" with a random frame from each of the video's equal parts.

    `frame_rate` first resamples each video to that many frames a second. `short_videos` says
    whether a video that is too short for a clip is padded, as it is by default, or is left out, or
    is an error. `image_type`, `output_dtype`, `adjust_orientation`, `tone_map`, `square_pixels` and
    `decoder_mode` work as they do in `fn.decoders.video`. `decoder_type` is rocAL's way to choose
    the `decoder_mode`.

    A pipeline's later video readers take the same frames as its first one, so that colour and depth
    videos match. With `independent_clips=True` a reader chooses its own. See docs/video.md.

    `enable_frame_num`, `enable_timestamps` and `skip_vfr_check` are accepted for rocAL's scripts
    and ignored: the result always has `frame_numbers` and `timestamps`, and any frame rate is read.
    `normalized` and `file_list_include_preceding_frame` are not supported.
    """
    if normalized:
        raise ArgumentError("normalized is not supported: use fn.cast(..., rescale=True)")
    if file_list_include_preceding_frame:
        raise ArgumentError(
            "file_list_include_preceding_frame is not supported: use an earlier start"
        )
    root = path_argument("file_root", file_root, urls=True)
    list_path = path_argument("file_list", file_list, urls=True)
    if not root and not list_path:
        raise ArgumentError("give file_root, file_list or both")
    mode = DecoderMode.SOFTWARE
    if decoder_type is not None:
        mode = _MODES[DecoderType._parse(decoder_type, "decoder_type", _MODES)]
    sampling = ClipSampling.SLIDING if sampling is None else sampling
    options = VideoOptions(
        rule=ClipRule.parse(sequence_length, step, stride, sampling, clips_per_video),
        frame_rate=parse_frame_rate(frame_rate),
        ranges_in_frames=bool(optional_flag("file_list_frame_num", file_list_frame_num)),
        short_videos=ShortVideos._parse(short_videos, "short_videos", default=ShortVideos.PAD),
        pixels=parse_pixels("image_type", image_type, output_dtype, tone_map, square_pixels),
        decoder_mode=DecoderMode._parse(decoder_mode, "decoder_mode", default=mode),
        independent=bool(optional_flag("independent_clips", independent_clips)),
    )
    adjust_sampling(pad_last_batch_repeated)
    classes = checked_class_names(class_names)
    listing = list_videos(root, list_path, options.ranges_in_frames, classes, storage_options)
    return VideoTable(listing, options)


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
    """Never called. Its signature has the arguments that `video_resize` passes to `fn.resize`."""


@taking(
    video,
    _resizing,
    positional=f"""sequence_length resize_width resize_height {_POSITIONAL} scaling_mode
    interpolation_type resize_longer resize_shorter max_size""",
)
def video_resize(**options: Any) -> tuple[ClipsEdge, Edge]:
    """Reads clips and resizes them. Returns the clips and their labels.

    It takes the arguments of `fn.readers.video` and `fn.resize`. As in rocAL, `step` and `stride`
    are 3 by default if `sampling` is "sliding".
    """
    own = inspect.signature(_resizing).parameters
    resizing = {key: options.pop(key) for key in own if key in options}
    if str(options.get("sampling", ClipSampling.SLIDING)).lower() == ClipSampling.SLIDING:
        options = {"step": 3, "stride": 3} | options
    clips = video(**options)
    name = clips._dataset.node.name
    clips.node = resize(Edge(clips.node), **resizing, name=f"{name}.resize").node
    return clips, clips.labels


def _numbering(dataset: Edge, column: int) -> Compute:
    clips = table_as(VideoTable, dataset).clips
    return Compute(TensorInfo.numbers(DType.INT64), lambda rows: clips.locate(rows.samples)[column])


@op("readers.video_index")
def _video_index(dataset: Edge) -> Compute:
    return _numbering(dataset, 0)


@op("readers.clip_index")
def _clip_index(dataset: Edge) -> Compute:
    return _numbering(dataset, 1)
