"""Starts the decoding of runs, each on the host's cores or on a GPU's engines.

A run is some frames of one video that have the same key frame. It goes to whichever side is
expected to finish it sooner, given what that side has yet to do.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import frame_bytes
from rocal.backends.waiting import Work
from rocal.graph.rows import Rows
from rocal.loaders.decoders.video.asking import ask, workers_of
from rocal.loaders.decoders.video.engines import engines_of
from rocal.loaders.decoders.video.index import BadVideo, VideoIndex
from rocal.loaders.decoders.video.library import Video
from rocal.loaders.decoders.video.messages import Decoding
from rocal.runtime.shared_work import SharedWork
from rocal.types import DecoderMode

# For each side: a packet's fixed cost, counted in pixels, and a first guess at the seconds that a
# pixel takes.
_ON_A_CORE, _ON_AN_ENGINE = (35_000, 2.4e-9), (330_000, 0.75e-9)
# Frames from the cores must still be uploaded, and take cores from the threads that feed the
# engines.
_CORES_HANDICAP = 1.25
_LEARNING_RATE = 0.1
_FORGETTING_RATE = 0.002  # So that one slow spell does not rule a side out for good.


class Wish(NamedTuple):
    """The frames that a run is to decode."""

    video: Video
    numbers: list[int]
    precise: bool  # See `VideoIndex.planes`.

    @property
    def frame_bytes(self) -> int:
        return bytes_of_a_frame(self.video.frame_index, self.precise)

    @property
    def nbytes(self) -> int:
        return len(self.numbers) * self.frame_bytes

    def offsets(self, first: int) -> dict[int, int]:
        step = self.frame_bytes
        return {number: first + place * step for place, number in enumerate(self.numbers)}


def bytes_of_a_frame(index: VideoIndex, precise: bool) -> int:
    return _frame_bytes(*index.size, *index.chroma_shift, index.planes(precise)[1])


@lru_cache(maxsize=1024)
def _frame_bytes(height: int, width: int, shift_down: int, shift_across: int, bits: int) -> int:
    return int(frame_bytes(np.array([height, width]), np.array([shift_down, shift_across]), bits))


class Planes(NamedTuple):
    """Where a run has put its frames."""

    buffer: Buffer
    offsets: dict[int, int]  # By a frame's number.
    from_engine: bool


class Run(SharedWork[Planes | str]):
    """The decoding of one run, which batches may share. If the video is bad, its result is the
    reason."""

    def __init__(self, work: Work[Planes | str], numbers: Sequence[int], cost: float) -> None:
        super().__init__(work)
        self.numbers, self.cost = frozenset(numbers), cost

    @property
    def problem(self) -> str | None:
        result = self.result() if self.has_result else None
        return result if isinstance(result, str) else None

    @property
    def can_serve(self) -> bool:
        return self.is_running or (self.has_result and not self.problem)


class _Side:
    """The cores or the engines: how many runs they do at once, how fast, and which they have."""

    def __init__(self, lanes: int, overhead: int, guess: float) -> None:
        self._lanes, self._overhead = lanes, overhead
        self._guess = self._seconds_per_cost = guess
        self.runs: list[Run] = []
        self.backlog = 0.0

    def refresh(self) -> None:
        self.runs = [run for run in self.runs if run.is_running]
        self.backlog = sum(run.cost for run in self.runs)
        self._seconds_per_cost += _FORGETTING_RATE * (self._guess - self._seconds_per_cost)

    def cost(self, wish: Wish) -> int:
        index = wish.video.frame_index
        run = index.run_for(wish.numbers)
        return (run.stop - run.start) * (index.size[0] * index.size[1] + self._overhead)

    def seconds_until_done(self, wish: Wish) -> float:
        cost = self.cost(wish)
        return max(cost, (self.backlog + cost) / self._lanes + cost / 2) * self._seconds_per_cost

    def note(self, wish: Wish, seconds: float) -> None:
        # A first run also makes a decoder, which later ones need not.
        measured = min(seconds / self.cost(wish), 4 * self._seconds_per_cost)
        self._seconds_per_cost += _LEARNING_RATE * (measured - self._seconds_per_cost)


class Dispatcher:
    """Gives each run to the cores or to the engines.

    A back end has one dispatcher, because all of its video decoders share those.
    """

    def __init__(self, backend: Backend) -> None:
        self._cores = _Side(backend.thread_count, *_ON_A_CORE)
        self._engines: _Side | None = None  # Until they are first wanted.

    def start(
        self, backend: Backend, rows: Rows, wishes: Sequence[Wish], mode: DecoderMode
    ) -> list[Run]:
        """Starts a run for each wish.

        The runs of one side share a buffer, because each buffer for the workers takes two
        descriptors.
        """
        for side in filter(None, (self._cores, self._engines)):
            side.refresh()
        sides = [self._choose(backend, wish, mode) for wish in wishes]
        runs: dict[int, Run] = {}
        for side in dict.fromkeys(sides):
            own = {place: wishes[place] for place in range(len(sides)) if sides[place] is side}
            on_cores = side is self._cores
            take = workers_of(backend).memory.take if on_cores else backend.new_buffer
            buffer, offset = take(sum(wish.nbytes for wish in own.values())), 0
            for place, wish in own.items():
                planes = Planes(buffer, wish.offsets(offset), from_engine=not on_cores)
                work = self._decode(backend, rows, wish, planes)
                runs[place] = Run(work, wish.numbers, side.cost(wish))
                side.runs.append(runs[place])
                offset += wish.nbytes
        return [runs[place] for place in range(len(wishes))]

    def _choose(self, backend: Backend, wish: Wish, mode: DecoderMode) -> _Side:
        sides = [self._cores]
        if mode != DecoderMode.SOFTWARE and engines_of(backend).can_decode(wish.video.frame_index):
            self._engines = self._engines or _Side(engines_of(backend).lanes, *_ON_AN_ENGINE)
            sides = [self._engines, *sides] if mode == DecoderMode.AUTO else [self._engines]
        handicaps = {self._cores: _CORES_HANDICAP}
        side = min(sides, key=lambda each: each.seconds_until_done(wish) * handicaps.get(each, 1))
        side.backlog += side.cost(wish)
        return side

    def _decode(
        self, backend: Backend, rows: Rows, wish: Wish, planes: Planes
    ) -> Work[Planes | str]:
        counters, video = backend.counters, wish.video
        counters["video_frames"] += len(wish.numbers)
        try:
            if planes.from_engine and self._engines:
                engines = engines_of(backend)
                seconds = yield from engines.decode(backend, rows, video, *planes[:2])
                if seconds is not None:
                    counters["video_frames_from_engines"] += len(wish.numbers)
                    self._engines.note(wish, seconds)
                    return planes
                counters["video_runs_handed_back"] += 1
                planes = Planes(
                    workers_of(backend).memory.take(wish.nbytes), wish.offsets(0), False
                )
            task = Decoding(video.frame_index, planes.offsets, wish.precise)
            cost = self._cores.cost(wish)
            reply, _ = yield from ask(backend, rows, video.file, task, planes.buffer, cost)
        except BadVideo as bad:
            return str(bad)
        self._cores.note(wish, reply.seconds)
        counters["video_worker_seconds"] += reply.seconds
        counters["video_decoder_seconds"] += reply.decoder_seconds
        return planes

    def close(self) -> None:
        self._cores.runs.clear()
        self._engines = None
