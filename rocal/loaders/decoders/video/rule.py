"""Which frames of a stream make up a clip, for videos and for folders of frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rocal import limits
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer
from rocal.types import ClipSampling

_MAX_CLIPS = 2**20  # That are spaced over one video.
_WHOLE_VIDEO_SAMPLINGS = (ClipSampling.UNIFORM, ClipSampling.SEGMENTS)


def clip_length(length: object) -> int:
    frames = integer("sequence_length", length, 1)
    if frames > limits.current().sequence_length:
        limit = limits.current()._describe("sequence_length")
        raise ArgumentError(f"sequence_length is {frames}, which is past {limit}")
    return frames


@dataclass(frozen=True)
class ClipRule:
    """How many frames a clip has, how far apart they are, and where clips start."""

    length: int
    step: int
    stride: int
    sampling: ClipSampling
    clips_per_video: int = 1  # Unless they slide.

    @classmethod
    def parse(
        cls,
        length: object,
        step: object,
        stride: object,
        sampling: object,
        clips_per_video: object = None,
    ) -> Self:
        """Checks the arguments. As in rocAL, a step of 0 means the sequence's length, and a stride
        of 0 means 1."""
        frames, kind = clip_length(length), ClipSampling._parse(sampling, "sampling")
        if step is not None and kind != ClipSampling.SLIDING:
            raise ArgumentError(
                f'step does not apply to sampling="{kind}", whose clips do not slide'
            )
        if stride is not None and kind in _WHOLE_VIDEO_SAMPLINGS:
            raise ArgumentError(f'stride does not apply to sampling="{kind}"')
        if clips_per_video is not None and kind != ClipSampling.SPACED:
            raise ArgumentError('clips_per_video goes with sampling="spaced"')
        between = integer("step", 1 if step is None else step, 0, 2**31) or frames
        within = integer("stride", 1 if stride is None else stride, 0, 2**31) or 1
        count = 1 if clips_per_video is None else clips_per_video
        return cls(frames, between, within, kind, integer("clips_per_video", count, 1, _MAX_CLIPS))

    @property
    def span(self) -> int:
        """The frames that a stream needs for a clip without padding."""
        return (self.length - 1) * self.stride + 1

    @property
    def covers_all(self) -> bool:
        """Whether a clip is spread over the whole stream."""
        return self.sampling in _WHOLE_VIDEO_SAMPLINGS

    @property
    def draws(self) -> int:
        """How many random numbers a clip needs."""
        return {ClipSampling.RANDOM: 1, ClipSampling.SEGMENTS: self.length}.get(self.sampling, 0)

    def counts(self, frames: Array) -> Array:
        """The number of clips in streams of these lengths. A stream that is too short gets padded
        clips."""
        if self.sampling != ClipSampling.SLIDING:
            return np.full_like(frames, self.clips_per_video)
        return np.maximum(frames - self.span, 0) // self.step + 1

    def positions(self, frames: Array, ordinals: Array, draws: Array) -> Array:
        """The [N, length] positions of N clips' frames.

        For each clip, `frames` has its stream's length, `ordinals` its number among that stream's
        clips, and `draws` its random numbers.
        """
        within, spare = np.arange(self.length), np.maximum(frames - self.span, 0)
        if self.sampling == ClipSampling.UNIFORM:  # The middle of each of `length` equal parts.
            return (2 * within + 1) * frames[:, None] // (2 * self.length)
        if self.sampling == ClipSampling.SEGMENTS:  # Any frame of each of them.
            bounds = np.arange(self.length + 1) * frames[:, None] // self.length
            return bounds[:, :-1] + (draws.T * np.diff(bounds)).astype(np.int64)
        if self.sampling == ClipSampling.RANDOM:
            starts = (draws[0] * (spare + 1)).astype(np.int64)
        elif self.sampling == ClipSampling.SLIDING:
            starts = ordinals * self.step
        elif gaps := self.clips_per_video - 1:  # From the very start to the very end.
            starts = (2 * ordinals * spare + gaps) // (2 * gaps)
        else:
            starts = spare // 2
        return np.minimum(starts[:, None] + within * self.stride, frames[:, None] - 1)

    def padded(self, frames: Array) -> Array:
        """[N, length]: which frames of a clip lie past the end of a stream that is too short."""
        reach = np.arange(self.length) * (0 if self.covers_all else self.stride)
        return reach >= frames[:, None]
