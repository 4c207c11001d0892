"""fn.decoders.video, which takes a clip from each video file that a reader has found."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError
from rocal.graph.arguments import number
from rocal.graph.declare import op, standing_for
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, settle
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of
from rocal.loaders.decoders.decoder import one_file_each
from rocal.loaders.decoders.video.choosing import ByNumber, ByRule, ByTime, Choice, numbers_argument
from rocal.loaders.decoders.video.clips import Clips
from rocal.loaders.decoders.video.colors import Pixels
from rocal.loaders.decoders.video.edges import VideoEdge, pictures
from rocal.loaders.decoders.video.library import Library, Video, all_found
from rocal.loaders.decoders.video.rule import ClipRule
from rocal.loaders.decoders.video.source import (
    ClipSource,
    ReadClips,
    parse_frame_rate,
    parse_pixels,
    source_of,
)
from rocal.loaders.decoders.video.timeline import Timeline, timeline
from rocal.runtime.watch import watched
from rocal.types import ClipSampling, Color, DecoderMode, DType, ShortVideos

__all__ = ["video"]


@op("decoders.video", hints=("decoder_mode",))
@watched
def _choose(
    files: Edge,
    sequence_length: int | None = None,
    *,
    sampling: ClipSampling | str | None = None,
    stride: int | None = None,
    frame_rate: float | None = None,
    clips_per_video: int | None = None,
    clip_index: int | Edge | None = None,
    short_videos: ShortVideos | str | None = None,
    frames: int | Sequence[int] | Edge | None = None,
    timestamps: float | Sequence[float] | Edge | None = None,
    offsets: Sequence[float] | Edge | None = None,
    start: float | Edge | None = None,
    end: float | Edge | None = None,
    output_type: Color | str | None = None,
    output_dtype: DType | str | None = None,
    adjust_orientation: bool | None = None,
    tone_map: bool | None = None,
    square_pixels: bool | None = None,
    decoder_mode: DecoderMode | str | None = None,
) -> ReadClips:
    """Decodes a clip of each video file, as NFHWC. It reads only the bytes that it needs.

    Choose the frames in one of three ways: list their numbers as `frames`, list their times in
    seconds as `timestamps`, or give a `sequence_length`. A timestamp takes the nearest frame. With
    `sequence_length`, `sampling` says which frames the clip has:

    - "uniform", the default, spreads them evenly over the video.
    - "segments" cuts the video into `sequence_length` equal parts, and draws a frame from each.
    - "random" takes every `stride`-th frame from a random start.
    - "spaced" spaces `clips_per_video` clips evenly over the video, and takes clip number
      `clip_index`. It too takes every `stride`-th frame.

    `frame_rate` first resamples the video to so many frames a second. A video that is too short
    repeats its last frame, or with `short_videos="raise"` is a bad sample.

    With `offsets`, `frames` or `timestamps` names one frame for each sample, and the clip has the
    frames that are so many frames or seconds from it. `start` and `end` confine any clip to a part
    of its video, in seconds from the first frame.

    `output_type` is RGB, BGR or GRAY. `output_dtype` "uint16" (0 to 65535) and "float32" (0 to 1)
    keep all the bits of deeper video. HDR is tone-mapped, unless `tone_map` is False. Frames are
    turned upright, unless `adjust_orientation` is False. `square_pixels` stretches frames whose
    pixels are not square, as a player does. With `decoder_mode="auto"`, a GPU's video engines share
    the decoding with the CPU.

    The result has the further edges `frame_numbers`, `timestamps`, `padded` and
    `pixel_aspect_ratio`. See docs/video.md.
    """
    one_file_each(files)
    by_rule = {
        "sampling": sampling,
        "stride": stride,
        "frame_rate": frame_rate,
        "clips_per_video": clips_per_video,
        "clip_index": clip_index,
        "short_videos": short_videos,
    }
    choice: Choice
    if frames is not None or timestamps is not None:
        choice = _listed(sequence_length, frames, timestamps, offsets, by_rule)
    elif sequence_length is None:
        raise ArgumentError("give sequence_length, frames or timestamps")
    elif offsets is not None:
        raise ArgumentError("offsets goes with frames or timestamps")
    else:
        kind = ClipSampling._parse(sampling, "sampling", default=ClipSampling.UNIFORM)
        settle("sampling", kind, ClipSampling.UNIFORM)
        policies = ShortVideos.PAD, ShortVideos.RAISE
        policy = ShortVideos._parse(short_videos, "short_videos", policies, ShortVideos.PAD)
        rule = ClipRule.parse(sequence_length, None, stride, kind, clips_per_video)
        choice = ByRule(rule, clip_index, pads=policy == ShortVideos.PAD)
    pixels = parse_pixels("output_type", output_type, output_dtype, tone_map, square_pixels)
    mode = DecoderMode._parse(decoder_mode, "decoder_mode", default=DecoderMode.SOFTWARE)
    source = _FieldClips(files, choice, (start, end), parse_frame_rate(frame_rate), pixels, mode)
    return ReadClips(TensorInfo.opaque(), source.choose, source=source)


def _listed(
    length: object, frames: object, timestamps: object, offsets: object, by_rule: dict[str, Any]
) -> Choice:
    """The choice for a user who gave `frames` or `timestamps`. `by_rule` has the arguments that do
    not go with those."""
    if frames is not None and timestamps is not None:
        raise ArgumentError("give frames or timestamps, not both")
    choice = ByTime(timestamps, offsets) if frames is None else ByNumber(frames, offsets)
    if given := [name for name, value in by_rule.items() if value is not None]:
        raise ArgumentError(f"{given[0]} does not apply, as {choice.argument} names the frames")
    if length not in (None, choice.length):
        raise ArgumentError(f"sequence_length is {length}, and {choice.length} frames are named")
    return choice


@op("decoders.video_frames")
def _decode(clips: Edge) -> ReadClips:
    return source_of(clips).frames()


@standing_for(_choose)
def video(*inputs: Any, **arguments: Any) -> VideoEdge:
    source = _choose(*inputs, **arguments)
    clips = VideoEdge(pictures(source, _decode(source, name=f"{source.node.name}.read")).node)
    clips._add_video_edges(source)
    return clips


class _FieldClips(ClipSource):
    """A clip of each row's own file. A video is indexed when a batch first has it."""

    def __init__(
        self,
        files: Edge,
        choice: Choice,
        span: tuple[object, object],
        frame_rate: float | None,
        pixels: Pixels,
        mode: DecoderMode,
    ) -> None:
        super().__init__(choice.length, pixels, mode)
        self._open, self._choice, self._frame_rate = files.node.opener(), choice, frame_rate
        self._span = [
            numbers_argument(
                name,
                value if isinstance(value, Edge) else number(name, value or 0, 0),
                whole=False,
                single=True,
            )
            for name, value in zip(("start", "end"), span, strict=True)
        ]
        table = table_of(files)
        self._library = Library(files_come_back=table.repeats and not table.mutable)

    def _choose(self, backend: Backend, rows: Rows) -> Work[Clips]:
        files = yield from self._open(backend, rows)
        videos = all_found(rows, (yield from self._library.videos(backend, rows, files)))
        return Clips(videos, *self._choice.choose(rows, self._timelines(rows, videos)))

    def _timelines(self, rows: Rows, videos: list[Video]) -> list[Timeline]:
        spans = np.hstack([each.values(rows) for each in self._span])
        rows.refuse_where(
            ~(np.isfinite(spans) & (spans >= 0)).all(axis=1),
            lambda row: "its start and end are {:g} s and {:g} s".format(*spans[row]),
            "Give times of at least 0",
        )
        keys = [
            (video.key, tuple(span)) for video, span in zip(videos, spans.tolist(), strict=True)
        ]
        distinct = {
            key: timeline(video.frame_index.frames["time"], key[1], False, self._frame_rate)
            for key, video in dict(zip(keys, videos, strict=True)).items()
        }
        timelines = [distinct[key] for key in keys]
        rows.refuse_where(
            np.array([not len(each.numbers) for each in timelines]),
            lambda row: "it has no frame between a start of {:g} s and an end of {:g} s".format(
                *spans[row]
            ),
            "Check start and end",
        )
        return timelines
