"""The frames of a video that its clips are cut from: the listed range, at the wanted rate."""

from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array

TIME_SLACK = 1e-3  # Containers may round times to a millisecond.
_EXACT = 1e-6  # Seconds. What differs by less than this is the same but for floating point.


class Timeline(NamedTuple):
    """The frames that a clip may take, with their times. A clip is a list of positions in it."""

    numbers: Array  # Of the video's frames.
    times: Array  # In seconds from the first of them.
    start: float = 0.0  # That frame's time in the file.

    @property
    def periods_at_ends(self) -> tuple[float, float]:
        """The seconds between its first two frames, and between its last two."""
        times = self.times
        return (times[1], times[-1] - times[-2]) if len(times) > 1 else (0.0, 0.0)

    def nearest(self, times: Array) -> Array:
        """The positions that are closest to some times."""
        steps = np.diff(self.times)  # Halfway between two frames, the earlier counts as closer.
        return np.searchsorted(
            self.times[:-1] + steps / 2 + np.minimum(TIME_SLACK, steps / 4), times
        )


def timeline(
    times: Array, span: tuple[float, float], in_frames: bool, rate: float | None
) -> Timeline:
    """Cuts a video's frames to a range, and resamples them to `rate` if there is one.

    `times` has the time of every frame. `span` is a start and an end, in seconds or `in_frames`. An
    end of 0 means the end of the video.
    """
    first, times, (start, end) = times[0], times - times[0], span
    if not in_frames:
        # As in rocAL, a frame counts if the whole of its time is within the range.
        ends = np.append(times[1:], 2 * times[-1] - times[max(len(times) - 2, 0)])
        start = float(np.searchsorted(times, start - TIME_SLACK))
        if end:  # If no frame ends in time, -1 gives an empty range, where 0 would mean no end.
            end = float(np.searchsorted(ends, end + TIME_SLACK)) or -1
    numbers = np.arange(int(start), min(int(end) or len(times), len(times)))
    if not len(numbers):
        return Timeline(numbers, times[numbers])
    first += times[numbers[0]]
    if not rate:
        return Timeline(numbers, times[numbers] - times[numbers[0]], first)
    times = _unrounded(times)[numbers]
    ticks = np.arange(int((times[-1] - times[0] + TIME_SLACK) * rate) + 1) / rate
    showing = np.searchsorted(times, times[0] + ticks + TIME_SLACK) - 1
    return Timeline(numbers[showing], ticks, first)


def _unrounded(times: Array) -> Array:
    """The even times that a container has rounded to milliseconds, or else `times` themselves.

    Matroska stores 29.97 frames a second as steps of 33 and 34 ms. Ticks that drift past such
    times would repeat and skip frames by turns. Frames that a recorder dropped stay dropped.
    """
    steps = np.diff(times)
    rounded = np.allclose(steps, steps.round(3), rtol=0, atol=_EXACT)
    if not rounded or len(steps) < 2 or steps.min() < 2 * TIME_SLACK:
        return times
    period = steps[steps < 1.5 * steps.min()].mean()
    beats = np.concatenate([[0], np.rint(steps / period).cumsum()])
    beats -= beats.mean()
    even = times.mean() + beats * (beats @ times / (beats @ beats))  # The least-squares line.
    return even if _EXACT < np.abs(even - times).max() < TIME_SLACK else times
