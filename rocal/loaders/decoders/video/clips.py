"""Decodes a batch's clips into YUV planes, once it is known which frames each sample takes.

A frame is decoded once, however many clips hold it. That goes for neighbouring batches too. If they
work their way through one video, as sliding clips do, the frames ahead of them are decoded early.
"""

from collections import defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass
from itertools import repeat
from typing import NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import BadSamples, Fault, Frames
from rocal.backends.waiting import Work
from rocal.graph.rows import Rows
from rocal.loaders.decoders.video.colors import Pixels, describe_frames
from rocal.loaders.decoders.video.library import Video
from rocal.loaders.decoders.video.runs import Dispatcher, Planes, Run, Wish
from rocal.runtime.shared_work import wait_for_all
from rocal.types import DecoderMode

_REMEMBERED_BATCHES = 2
_BYTES_AHEAD = 256 << 20  # For all the videos of a batch.

Gop = tuple[Hashable, int]  # A group of pictures (GOP), named by its video and its key frame.
Runs = dict[Gop, list[Run]]


@dataclass(frozen=True)
class Clips:
    """For each sample of a batch: its video, and which of that video's frames it takes."""

    videos: list[Video]
    numbers: Array  # [samples, frames].
    padded: Array  # In the same shape: where a frame stands in for one past an end of the video.


class _Batch(NamedTuple):
    """The frames that a batch wanted from each GOP, and the runs that decode them."""

    epoch: int
    wishes: dict[Gop, Wish]
    runs: Runs


class _Recent(deque[_Batch]):
    """The latest batches that one decoder has planned on one back end."""

    def close(self) -> None:
        self.clear()


class ClipDecoder:
    """Finds or starts the runs that a batch needs, and waits for them."""

    def __init__(self, pixels: Pixels, mode: DecoderMode) -> None:
        self._pixels, self._mode = pixels, mode

    def decode(self, backend: Backend, rows: Rows, clips: Clips) -> Work[Frames]:
        gops = [
            [*zip(repeat(video.key), video.frame_index.frames["key"][numbers].tolist())]
            for video, numbers in zip(clips.videos, clips.numbers, strict=True)
        ]
        wishes = self._wishes(clips, gops)
        runs = self._share_or_start(backend, rows, wishes)
        yield from wait_for_all([run for own in runs.values() for run in own])
        # A shared run may have failed on a frame that only another batch wants. This batch's own
        # frames are then decoded by themselves.
        unclear = {
            gop: wishes[gop]
            for gop, own in runs.items()
            if any(run.problem and run.numbers != {*wishes[gop].numbers} for run in own)
        }
        again = self._start(backend, rows, unclear)
        yield from wait_for_all(again.values())
        runs |= {gop: [run] for gop, run in again.items()}
        problems = {s: run.problem for s, own in runs.items() for run in own if run.problem}
        if bad := {
            row: Fault(str(rows.node), problems[gop])
            for row, own in enumerate(gops if problems else [])
            for gop in own
            if gop in problems
        }:
            raise BadSamples(bad)
        return self._frames(clips, gops, runs)

    def _wishes(self, clips: Clips, gops: list[list[Gop]]) -> dict[Gop, Wish]:
        """The frames that the batch wants from each GOP."""
        numbers, videos = defaultdict[Gop, set[int]](set), dict[Gop, Video]()
        for video, own, row in zip(clips.videos, gops, clips.numbers.tolist(), strict=True):
            for gop, number in zip(own, row, strict=True):
                numbers[gop].add(number)
                videos[gop] = video
        return {
            gop: Wish(v, sorted(numbers[gop]), self._pixels.are_precise(v.frame_index))
            for gop, v in videos.items()
        }

    def _share_or_start(self, backend: Backend, rows: Rows, wishes: dict[Gop, Wish]) -> Runs:
        """Reuses the runs of recent batches that have some of the frames, and starts others for the
        rest."""
        recent = backend.service(self, lambda: _Recent(maxlen=_REMEMBERED_BATCHES))
        earlier = [batch for batch in recent if batch.epoch == rows.epoch]
        first_try = rows.kept.get(key := (rows.node, "frames"))
        runs, lacking = Runs(), {}
        for gop, wish in wishes.items():
            left, runs[gop] = set(wish.numbers), []
            for batch in filter(None, [first_try, *earlier]):
                for run in batch.runs.get(gop, ()):
                    if run.can_serve and not left.isdisjoint(run.numbers):
                        left -= run.numbers
                        runs[gop].append(run)
            if left:
                lacking[gop] = wish._replace(numbers=sorted(left))
        if earlier:
            lacking |= _with_frames_ahead(lacking, wishes, earlier[-1].wishes)
        for gop, run in self._start(backend, rows, lacking).items():
            runs[gop].append(run)
        recent.append(batch := _Batch(rows.epoch, wishes, runs))
        rows.kept[key] = batch
        return runs

    def _start(self, backend: Backend, rows: Rows, wishes: dict[Gop, Wish]) -> dict[Gop, Run]:
        dispatcher = backend.service(Dispatcher, lambda: Dispatcher(backend))
        runs = dispatcher.start(backend, rows, [*wishes.values()], self._mode) if wishes else []
        return dict(zip(wishes, runs, strict=True))

    def _frames(self, clips: Clips, gops: list[list[Gop]], runs: Runs) -> Frames:
        """The table that tells the kernels where each decoded frame lies."""
        places, buffers = [], set()
        for own, numbers in zip(gops, clips.numbers.tolist(), strict=True):
            planes = None
            for gop, number in zip(own, numbers, strict=True):
                if not (planes and number in planes.offsets):
                    result = next(run for run in runs[gop] if number in run.numbers).result()
                    assert isinstance(result, Planes)
                    buffers.add((planes := result).buffer)
                places.append((planes.buffer.address + planes.offsets[number], planes.from_engine))
        videos = np.empty(len(clips.videos), _native.YUV_FRAME)
        for row, video in enumerate(clips.videos):
            videos[row] = describe_frames(video.frame_index, self._pixels)
        table = videos.repeat(clips.numbers.shape[1])
        table["address"], table["from_engine"] = np.array(places).T
        orientations = np.array([video.frame_index.orientation for video in clips.videos])
        return Frames([*buffers], table, orientations.repeat(clips.numbers.shape[1]))


def _with_frames_ahead(
    lacking: dict[Gop, Wish], wishes: dict[Gop, Wish], before: dict[Gop, Wish]
) -> dict[Gop, Wish]:
    """Adds the next frames of the GOP to those of the `lacking` wishes that continue from the batch
    `before`, as the next batch is likely to want them."""
    furthest = dict(sorted(wishes, key=lambda gop: gop[1]))  # Each video's last key frame.
    going_on = [
        gop
        for gop in lacking
        if gop in before
        and gop[1] == furthest[gop[0]]
        and wishes[gop].numbers[0] >= before[gop].numbers[0]
        and wishes[gop].numbers[-1] > before[gop].numbers[-1]
    ]
    longer = {}
    for gop in going_on:
        wish, first = lacking[gop], wishes[gop].numbers[-1] + 1
        most = _BYTES_AHEAD // len(going_on) // wish.frame_bytes
        keys = wish.video.frame_index.frames["key"][first : first + most]
        ahead = range(first, first + int(np.count_nonzero(keys == gop[1])))
        longer[gop] = wish._replace(numbers=[*wish.numbers, *ahead])
    return longer
