"""The three ways in which fn.decoders.video chooses frames: by a rule, by number and by time."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.errors import ArgumentError
from rocal.graph.arguments import as_list, integer, number
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.loaders.decoders.video.rule import ClipRule, clip_length
from rocal.loaders.decoders.video.timeline import TIME_SLACK, Timeline
from rocal.nodes.support.numbers import values_of
from rocal.types import ClipSampling, DType

_LARGEST = 2**53


class Numbers(NamedTuple):
    """An argument that has `width` numbers for each sample."""

    width: int
    values: Callable[[Rows], Array]  # [samples, width].


def numbers_argument(name: str, value: object, *, whole: bool, single: bool = False) -> Numbers:
    """Checks an argument that may be a number, a list of numbers, or an edge of either.

    With `whole` they must be integers, and with `single` there must be one for each sample.
    """
    dtype = np.int64 if whole else np.float64
    if not isinstance(value, Edge):
        check = integer if whole else number
        given = np.array([check(name, item, -_LARGEST, _LARGEST) for item in as_list(value)], dtype)
        found = Numbers(len(given), lambda rows: np.tile(given, (len(rows), 1)))
    else:
        info, kind = value.info, "whole numbers" if whole else "numbers"
        has_fractions = info.dtype in (*FLOAT_DTYPES, DType.FLOAT64)
        if not info.is_numbers or info.shape is None or info.shape[1:] or (whole and has_fractions):
            raise ArgumentError(
                f"{name} must have {kind}, as many for each sample, but {value.node} gives {info}"
            )
        width = info.shape[0] if info.shape else 1
        found = Numbers(
            width, lambda rows: np.asarray(values_of(rows, value), dtype).reshape(-1, width)
        )
    if not found.width or (single and found.width > 1):
        wanted = "one number" if single else "at least one number"
        raise ArgumentError(f"{name} must have {wanted} for each sample, not {found.width}")
    return found


class Choice(ABC):
    """Picks `length` frames from each row's timeline."""

    length: int

    @abstractmethod
    def choose(self, rows: Rows, timelines: Sequence[Timeline]) -> tuple[Array, Array]:
        """The frames' numbers, and whether each is padding. Raises BadSamples."""


class ByRule(Choice):
    """Cuts a clip as a video reader does."""

    def __init__(self, rule: ClipRule, clip_index: object, pads: bool) -> None:
        self.length, self._rule, self._pads = rule.length, rule, pads
        if rule.sampling == ClipSampling.SLIDING:
            raise ArgumentError(
                'sampling="sliding" makes many samples of a video, which only fn.readers.video '
                'can. Use "spaced", or give each row its own frames'
            )
        if clip_index is None and rule.clips_per_video > 1:
            raise ArgumentError("a row has one clip, so clips_per_video needs clip_index")
        if clip_index is not None and rule.sampling != ClipSampling.SPACED:
            raise ArgumentError('clip_index goes with sampling="spaced"')
        if not isinstance(clip_index, Edge):
            clip_index = integer("clip_index", clip_index or 0, 0, rule.clips_per_video - 1)
        self._ordinals = numbers_argument("clip_index", clip_index, whole=True, single=True)

    def choose(self, rows: Rows, timelines: Sequence[Timeline]) -> tuple[Array, Array]:
        rule, ordinals = self._rule, self._ordinals.values(rows)[:, 0]
        rows.refuse_where(
            (ordinals < 0) | (ordinals >= rule.clips_per_video),
            lambda row: (
                f"its clip_index is {ordinals[row]}, and it has {rule.clips_per_video} clips"
            ),
            "Count them from 0",
        )
        lengths = np.array([len(each.numbers) for each in timelines])
        rows.refuse_where(
            (lengths < rule.span) & (not self._pads),
            lambda row: f"it has {lengths[row]} frames, and a clip spans {rule.span}",
            'Leave it out, or pass short_videos="pad"',
        )
        positions = rule.positions(lengths, ordinals, rows.uniform(max(rule.draws, 1), "start"))
        numbers = [each.numbers[own] for each, own in zip(timelines, positions, strict=True)]
        return np.array(numbers), rule.padded(lengths)


class _Listed(Choice):
    """The user names each row's frames, which must be in the video.

    With `offsets`, the user names one frame, and the frames around it may lie past an end.
    """

    argument: str
    whole: bool

    def __init__(self, given: object, offsets: object) -> None:
        self._given = numbers_argument(
            self.argument, given, whole=self.whole, single=offsets is not None
        )
        self._offsets = numbers_argument(
            "offsets", 0 if offsets is None else offsets, whole=self.whole
        )
        self.length = clip_length(self._given.width * self._offsets.width)

    def choose(self, rows: Rows, timelines: Sequence[Timeline]) -> tuple[Array, Array]:
        each_row = [
            *zip(timelines, self._given.values(rows), self._offsets.values(rows), strict=True)
        ]
        causes = {
            row: self._why_outside(own, given) for row, (own, given, _) in enumerate(each_row)
        }
        if causes := {row: cause for row, cause in causes.items() if cause}:
            rows.refuse(causes, f"Check {self.argument}. Only offsets may reach past an end")
        finite = np.array([np.isfinite(offsets).all() for _, _, offsets in each_row])
        rows.refuse_where(~finite, "its offsets are not all finite", "Check offsets")
        numbers, padded = zip(*(self._pick(*each) for each in each_row), strict=True)
        return np.array(numbers), np.array(padded)

    @abstractmethod
    def _why_outside(self, timeline: Timeline, given: Array) -> str:
        """Says which of the given frames the video lacks. It is empty if it has all."""

    @abstractmethod
    def _pick(self, timeline: Timeline, given: Array, offsets: Array) -> tuple[Array, Array]:
        """One row's frame numbers, and whether each is padding."""


class ByNumber(_Listed):
    """Frames are numbered from 0, as a plain decode gives them."""

    argument, whole = "frames", True

    def _why_outside(self, timeline: Timeline, given: Array) -> str:
        first, last = timeline.numbers[[0, -1]]
        outside = given[(given < first) | (given > last)]
        return f"it has the frames {first} to {last}, and not {outside[0]}" if len(outside) else ""

    def _pick(self, timeline: Timeline, given: Array, offsets: Array) -> tuple[Array, Array]:
        wanted = given + offsets.clip(-_LARGEST, _LARGEST)
        numbers = wanted.clip(*timeline.numbers[[0, -1]])
        return numbers, numbers != wanted


class ByTime(_Listed):
    """Each time takes the nearest frame."""

    argument, whole = "timestamps", False

    def _why_outside(self, timeline: Timeline, given: Array) -> str:
        times, (before, after) = given - timeline.start, timeline.periods_at_ends
        inside = (times >= -before / 2 - TIME_SLACK) & (
            times <= timeline.times[-1] + after + TIME_SLACK
        )
        if inside.all():
            return ""
        (first, last), outside = timeline.start + timeline.times[[0, -1]], given[~inside][0]
        return f"its frames are from {first:.3f} s to {last:.3f} s, and not at {outside:.3f} s"

    def _pick(self, timeline: Timeline, given: Array, offsets: Array) -> tuple[Array, Array]:
        wanted = timeline.times[timeline.nearest(given - timeline.start)] + offsets
        before, after = timeline.periods_at_ends
        early, late = -before / 2 - TIME_SLACK, timeline.times[-1] + after / 2 + TIME_SLACK
        return timeline.numbers[timeline.nearest(wanted)], (wanted < early) | (wanted > late)
