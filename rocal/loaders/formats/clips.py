"""Which frames of which stream make up each sample, for videos and for folders of frames."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rocal import limits
from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import flag, integer
from rocal.graph.node import verifying
from rocal.types import ClipSampling


def adjust_sampling(pad_last_batch_repeated: object) -> None:
    """For the declarations of rocAL's sequence readers, whose sampling arguments differ a little.

    They have `num_shards` and no `shard_id`, and then give every process all. And they have another
    name for `pad_last_batch`.
    """
    sampling = verifying().sampling
    if "shard_id" not in sampling:
        sampling.pop("num_shards", None)
    if pad_last_batch_repeated is not None:
        repeated = flag("pad_last_batch_repeated", pad_last_batch_repeated)
        if sampling.setdefault("pad_last_batch", repeated) != repeated:
            raise ArgumentError(
                "pad_last_batch and pad_last_batch_repeated differ: give one of them"
            )


@dataclass(frozen=True)
class ClipRule:
    """How many frames a clip has, how far apart they are, and where clips start."""

    length: int
    step: int
    stride: int
    sampling: ClipSampling

    @classmethod
    def parse(cls, length: object, step: object, stride: object, sampling: object) -> Self:
        """A step or a stride of 0 is rocAL's way to say the sequence's length, and 1."""
        frames = integer("sequence_length", length, 1)
        if frames > limits.current().sequence_length:
            limit = limits.current()._describe("sequence_length")
            raise ArgumentError(f"sequence_length is {frames}, which is past {limit}")
        kind = ClipSampling._parse(sampling, "sampling")
        if step is not None and kind != ClipSampling.SLIDING:
            raise ArgumentError(f'step does not apply to sampling="{kind}": one clip a video')
        if stride is not None and kind == ClipSampling.UNIFORM:
            raise ArgumentError('stride does not apply to sampling="uniform"')
        between = integer("step", 1 if step is None else step, 0, 2**31) or frames
        within = integer("stride", 1 if stride is None else stride, 0, 2**31) or 1
        return cls(frames, between, within, kind)

    @property
    def span(self) -> int:
        """The frames that a stream needs for a clip without padding."""
        return (self.length - 1) * self.stride + 1

    def counts(self, frames: Array) -> Array:
        """The clips in streams of these lengths. One that is too short has one, padded."""
        if self.sampling != ClipSampling.SLIDING:
            return np.ones_like(frames)
        return np.maximum(frames - self.span, 0) // self.step + 1

    def positions(self, frames: Array, ordinals: Array, draws: Array) -> Array:
        """[N, length] from each clip's stream length, its number there, and a uniform draw."""
        within = np.arange(self.length)
        if self.sampling == ClipSampling.UNIFORM:  # The middle of each of `length` equal parts.
            return (2 * within + 1) * frames[:, None] // (2 * self.length)
        starts = ordinals * self.step
        if self.sampling == ClipSampling.RANDOM:
            starts = (draws * (np.maximum(frames - self.span, 0) + 1)).astype(np.int64)
        return np.minimum(starts[:, None] + within * self.stride, frames[:, None] - 1)


class Clips:
    """Numbers the clips of many streams."""

    def __init__(self, counts: Array) -> None:
        self.counts = counts
        self._ends = np.cumsum(counts)

    def __len__(self) -> int:
        return int(self._ends[-1])

    def locate(self, samples: Array | int) -> tuple[Array, Array]:
        """Each sample's stream, and its number within that stream."""
        streams = np.asarray(np.searchsorted(self._ends, samples, "right"))
        return streams, samples - (self._ends[streams] - self.counts[streams])
