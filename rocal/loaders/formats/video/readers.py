"""The video readers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute, Dataset, Decode
from rocal.graph.arguments import flag, number
from rocal.graph.declare import op, sharing
from rocal.graph.headers import upright_sizes
from rocal.graph.info import UNBOUNDED, Extent, TensorInfo
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.scale import FULL
from rocal.loaders.formats.clips import ClipRule, with_padding_alias
from rocal.loaders.formats.edges import (
    Path,
    SequenceEdge,
    contents,
    for_each_frame,
    path_argument,
    source_of,
    stated,
)
from rocal.loaders.formats.files.classes import checked_class_names
from rocal.loaders.formats.video.listing import list_videos
from rocal.loaders.formats.video.table import VideoOptions, VideoSource
from rocal.loaders.sampling.sampler import SAMPLING_ARGUMENTS, given_sequence_sampling
from rocal.nodes.image.resize import resize
from rocal.runtime.watch import watched
from rocal.types import (
    ClipSampling,
    Color,
    DecoderMode,
    DecoderType,
    DType,
    Interpolation,
    LastBatch,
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
    *(
        "file_root",
        "file_list",
        "class_names",
        "decoder_mode",
        "decoder_type",
        "pad_last_batch_repeated",
    ),
    *("enable_frame_num", "enable_timestamps", "skip_vfr_check", *SAMPLING_ARGUMENTS),
)


class ClipsEdge(SequenceEdge):
    """Also has `timestamps`, an edge of float64 [F] in seconds."""

    def __init__(self, result: Edge, dataset: Edge) -> None:
        super().__init__(result, dataset)
        self.timestamps = _timestamps(dataset, name=f"{dataset.node.name}.timestamps")


def video(
    sequence_length: int,
    file_list_frame_num: bool | None = None,
    file_root: Path = "",
    image_type: Color | str | None = None,
    num_shards: int | None = None,
    random_shuffle: bool | None = None,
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
    shuffle_seed: int | None = None,
    shard_id: int | None = None,
    last_batch_policy: LastBatch | str | None = None,
    pad_last_batch: bool | None = None,
    stick_to_shard: bool | None = None,
    shard_size: int | None = None,
    decoder_type: DecoderType | str | None = None,
    enable_frame_num: bool | None = None,
    enable_timestamps: bool | None = None,
    skip_vfr_check: bool | None = None,
    pad_last_batch_repeated: bool | None = None,
    normalized: bool | None = None,
    file_list_include_preceding_frame: bool | None = None,
    name: str | None = None,
) -> ClipsEdge:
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
    dataset, clips = _read(locals())
    return ClipsEdge(clips, dataset)


@sharing(video)
def video_resize(
    sequence_length: int,
    resize_width: int = 0,
    resize_height: int = 0,
    file_list_frame_num: bool | None = None,
    file_root: Path = "",
    image_type: Color | str | None = None,
    num_shards: int | None = None,
    random_shuffle: bool | None = None,
    step: int | None = None,
    stride: int | None = None,
    decoder_mode: DecoderMode | str | None = None,
    scaling_mode: ScalingMode | str | None = None,
    interpolation_type: Interpolation | str | None = None,
    resize_longer: int = 0,
    resize_shorter: int = 0,
    max_size: int | Sequence[int] | None = None,
    *,
    antialias: bool | None = None,
    **options: Any,
) -> tuple[ClipsEdge, Edge]:
    """`video`, then `fn.resize`. Returns the clips and their labels.

    As in rocAL, `step` and `stride` are 3 by default when clips slide.
    """
    given = locals() | options
    del given["options"]
    sizes = ("resize_width", "resize_height", "resize_longer", "resize_shorter", "max_size")
    resizing = {
        key: given.pop(key) for key in (*sizes, "scaling_mode", "interpolation_type", "antialias")
    }
    if str(options.get("sampling") or ClipSampling.SLIDING).lower() == ClipSampling.SLIDING:
        given |= {key: 3 for key in ("step", "stride") if given[key] is None}
    dataset, clips = _read(given)
    resized = ClipsEdge(
        resize(clips, **stated(resizing), name=f"{dataset.node.name}.resize"), dataset
    )
    return resized, resized.labels


def _read(arguments: dict[str, Any]) -> tuple[Edge, Edge]:
    """The data set's edge and the clips'."""
    given = stated(arguments)
    dataset = _video_dataset(**given | {"sequence_length": arguments["sequence_length"]})
    name = dataset.node.name
    frames = contents(dataset, name=f"{name}.read")
    upright = given.get("adjust_orientation", True)
    return dataset, _convert(frames, adjust_orientation=upright, name=f"{name}.convert")


@op("readers.video", hints=_HINTS)
@sharing(video, positional=True)
@watched
def _video_dataset(sequence_length: int, **options: Any) -> Dataset:
    given = options.get
    for argument, instead in [
        ("normalized", "fn.cast(..., rescale=True)"),
        ("file_list_include_preceding_frame", "an earlier start"),
    ]:
        if given(argument):
            raise ArgumentError(f"{argument} is not supported: use {instead}")
    root, list_path = (path_argument(key, given(key, "")) for key in ("file_root", "file_list"))
    if not root and not list_path:
        raise ArgumentError("give file_root, file_list or both")
    rate = given("frame_rate")
    mode = DecoderMode.AUTO
    if given("decoder_type") is not None:
        mode = _MODES[DecoderType._parse(given("decoder_type"), "decoder_type", _MODES)]
    chosen = VideoOptions(
        rule=ClipRule.parse(
            sequence_length, given("step"), given("stride"), given("sampling", ClipSampling.SLIDING)
        ),
        frame_rate=None if rate is None else number("frame_rate", rate, 1e-3, _MAX_FRAME_RATE),
        ranges_in_frames=flag("file_list_frame_num", given("file_list_frame_num", False)),
        short_videos=ShortVideos._parse(
            given("short_videos"), "short_videos", default=ShortVideos.PAD
        ),
        color=Color._parse(
            given("image_type"), "image_type", [Color.RGB, Color.BGR, Color.GRAY], Color.RGB
        ),
        decoder_mode=DecoderMode._parse(given("decoder_mode"), "decoder_mode", default=mode),
        independent=flag("independent_clips", given("independent_clips", False)),
    )
    sampling = given_sequence_sampling(with_padding_alias(options))
    class_names = checked_class_names(given("class_names"))
    source = VideoSource(list_videos(root, list_path, chosen.ranges_in_frames, class_names), chosen)
    return Dataset(source, sampling, chosen.rule.length)


def _video_source(edge: Edge) -> VideoSource:
    source = source_of(edge)
    assert isinstance(source, VideoSource)
    return source


@op("readers.convert")
def _convert(frames: Edge, *, adjust_orientation: bool) -> Decode:
    source, turned = _video_source(frames), flag("adjust_orientation", adjust_orientation)

    def plan(rows: Rows) -> tuple[Array, Array, int, Array | int]:
        orientations = rows[frames].orientations if turned else 1
        heights, widths = rows[frames].samples["size"].T
        sizes = upright_sizes(heights, widths, orientations)
        return np.zeros_like(sizes), sizes, FULL, orientations

    def extent(scan: bool) -> Extent:
        if not scan or not source.pictures:
            return UNBOUNDED
        heights, widths, orientations = np.array(list(source.pictures)).T
        sizes = upright_sizes(heights, widths, orientations if turned else 1)
        return Extent(sizes.astype(float), exact=True, scanned=True)

    info = TensorInfo.in_color(source.options.color, frames=source.options.rule.length)
    return Decode(info, frames, None, plan, extent, {})


@op("readers.timestamps")
def _timestamps(dataset: Edge) -> Compute:
    source = _video_source(dataset)

    def evaluate(rows: Rows) -> Array:
        _, indexes, numbers, _ = source.choose(rows)
        return np.array([i.frames["time"][n] for i, n in zip(indexes, numbers, strict=True)])

    return Compute(for_each_frame(dataset, DType.FLOAT64), evaluate)
