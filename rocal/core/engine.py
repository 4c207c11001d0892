"""Builds a pipeline's parts when they are first needed, and moves it from batch to batch."""

import os
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from rocal import limits
from rocal.backends.base import Backend
from rocal.compiler.program import Program
from rocal.core.devices import open_own_backend
from rocal.core.ranks import Rank, count_ranks, own_gpu
from rocal.core.settings import Settings
from rocal.errors import DataError, RocalError
from rocal.graph.arguments import check_batch_size
from rocal.graph.graph import Graph
from rocal.graph.walk import with_parts
from rocal.loaders.formats.in_step import pair_readers
from rocal.loaders.sampling.arguments import Sampling, check_sharded, merge_sampling
from rocal.loaders.sampling.epochs import Division
from rocal.loaders.sampling.sampler import IndexSampler, Memory, Sampler, resampled, sampler_for
from rocal.runtime.batches import BatchMaker, MadeBatch, Position
from rocal.runtime.evaluate import BadSample
from rocal.runtime.prefetch import Prefetcher
from rocal.types import LastBatch

T = TypeVar("T")


@dataclass(eq=False)
class Cursor:
    """Where a pipeline is. Setting its position makes a new one, which ends any running loop."""

    epoch: int = 0
    step: int = 0  # Of the next batch.
    resume_step: int = 0  # Stays at a batch that raised, so that a checkpoint loses nothing.
    taken: bool = False  # Whether a batch was taken since the position was last set.
    finished: bool = False  # Whether a loop has come to the end of its epoch.


def compile_graph(graph: Graph, settings: Settings, rank: Rank | None) -> tuple[Program, Sampling]:
    graph.verify()
    program = Program(graph.nodes, graph.outputs, optimize=settings.optimize)
    for node in with_parts(program.all_declared):
        check_batch_size(node, settings.batch_size)
    _pair_readers(program)
    in_branches = [node for each in program.with_branches[1:] for node in each.sampled_by]
    return program, merge_sampling(program.sampled_by, in_branches, rank)


def _pair_readers(program: Program) -> None:
    for each in program.with_branches:
        pair_readers(each.tables)


def local_maker(engine: "Engine", backend: Backend) -> BatchMaker:
    settings = engine.settings
    depth = settings.prefetch_queue_depth
    return BatchMaker(engine.program, backend, depth, settings.skip, settings.batch_size)


class Engine:
    """A pipeline's parts: its graph, program, sampler, back end and cursor.

    rocAL's calls, the plugins and the command line use a pipeline through this.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.graph = Graph(settings.read_timeout)
        self.cursor = Cursor()
        self.rank: Rank | None = None  # The rank that a distributed pipeline was built for.
        self.bad_samples: dict[int, BadSample] = {}  # Those that were skipped, by index.
        self.new_maker: Callable[[Engine, Backend], BatchMaker] = local_maker
        self.prefetcher: Prefetcher | None = None  # Until `open`.
        self.closed = False
        self._first_memory = Memory()  # What the sampler starts with. A copy has its original's.
        self._built: tuple[Program, Sampler] | None = None
        self._brought_limits: dict[str, int] = {}  # The limits of the process that pickled it.
        self._locks: dict[int, threading.RLock] = {}  # By process: a fork may copy a held one.

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same graph, position and limits, and is built again where it is used."""
        self.tell_sampler()
        memory = self.sampler.memory if self._built else self._first_memory
        return vars(self) | {
            "cursor": replace(self.cursor),
            "bad_samples": dict(self.bad_samples),
            "prefetcher": None,
            "_built": None,
            "_first_memory": replace(memory, settled=dict(memory.settled)),
            "_locks": {},
            "_brought_limits": limits.current()._changes() | self._brought_limits,
        }

    @property
    def program(self) -> Program:
        return (self._built or self._build())[0]

    @property
    def sampler(self) -> Sampler:
        return (self._built or self._build())[1]

    @property
    def backend(self) -> Backend:
        return self.open().backend

    @property
    def device_id(self) -> int:
        return own_gpu() if self.settings.device_id is None else self.settings.device_id

    @property
    def fills(self) -> bool:
        """Whether a loop fills up its last batch."""
        return self.sampler.sampling.last_batch_policy == LastBatch.FILL

    def open(self) -> Prefetcher:
        # A forked child has none of its parent's threads, so it starts its own.
        if not self.closed and not (self.prefetcher and self.prefetcher.process == os.getpid()):
            self._start_workers()
        if self.closed:
            self.close()  # Another thread may have closed it while it was being built.
            raise RocalError("the pipeline is closed")
        assert self.prefetcher
        return self.prefetcher

    def close(self) -> None:
        self.closed = True
        if self.prefetcher:
            self.prefetcher.close()
        self.graph.close()

    def start(self) -> None:
        """Begins to prefetch, unless that would run the user's code before its epoch begins."""
        with self._lock:
            prefetcher = self.open()
            waits = self.program.runs_user_code or self.sampler.settles_late
            if not waits and not self.at_end():
                prefetcher.start(self._position(self.cursor, self.fills))

    def begin_loop(self) -> Cursor:
        """Moves to the next epoch, if a batch was taken since the position was last set."""
        self.open()
        if (rank := self._find_rank()) != self.rank:
            raise RocalError(
                f"the pipeline was built as {self.rank}, and this process has since become "
                f"{rank}. Call init_process_group() before the pipeline's first use"
            )
        self._check_sharded(self.program, self.sampler)
        cursor = self.cursor
        self.seek(*((cursor.epoch + 1, 0) if cursor.taken else (cursor.epoch, cursor.step)))
        return self.cursor

    def end_loop(self, cursor: Cursor) -> None:
        """Moves to the next epoch. If threads share the loop, only the first call does so."""
        with self._lock:
            cursor.finished = True
            if cursor is self.cursor:
                self.seek(cursor.epoch + 1, 0)

    def seek(self, epoch: int, step: int) -> None:
        self.tell_sampler()
        self.cursor = Cursor(epoch, step, step)
        self.tell_sampler()

    def tell_sampler(self) -> None:
        """Gives the sampler the cursor's position. `take` cannot do that, because an interrupt may
        still undo its step."""
        if self._built:
            self.sampler.move_to(self.cursor.epoch, self.cursor.step)

    def at_end(self) -> bool:
        with self._lock:
            return self._is_at_end()

    def take(
        self,
        cursor: Cursor,
        filled: bool,
        deliver: Callable[[MadeBatch], T],
        with_rows: bool = True,
    ) -> T | None:
        """Makes the next batch, and returns what `deliver` makes of it. None at the epoch's end.

        The batch counts as taken only if this returns. Python runs signal handlers when it calls a
        function, and not when it returns from one. So a caller that returns the result with no
        further call can lose no batch to an interrupt.
        """
        moved = False
        try:
            with self._lock:
                if cursor.finished:
                    return None
                prefetcher = self.open()
                if cursor is not self.cursor:
                    raise RocalError(
                        "this loop is over: the pipeline has since been moved to another"
                    )
                if self._is_at_end():
                    return None
                step, taken = cursor.step, cursor.taken
                result = self._deliver(prefetcher, cursor, filled, deliver, with_rows)
                cursor.step, cursor.taken, moved = step + 1, True, True
        except BaseException:
            if moved and cursor.step == step + 1:  # Releasing the lock was a call.
                cursor.step, cursor.taken = step, taken
            raise
        if step >= cursor.resume_step:  # Another thread may be further on.
            cursor.resume_step = step + 1
        return result

    def set_seed(self, seed: int) -> None:
        reorders = self._built and (
            self.sampler.sampling.random_shuffle or self.sampler.follows_seed
        )
        if reorders and seed != self.settings.seed and self.cursor.step and not self.at_end():
            raise RocalError(
                "a new seed within a shuffled epoch would repeat some samples and lose others: "
                "call set_epoch() or rocal_reset_loaders() first"
            )
        self.settings = replace(self.settings, seed=seed)
        if self._built:
            self._resample(self.sampler.memory)

    def resume(self, epoch: int, step: int, memory: Memory) -> None:
        """Moves to a saved position, and gives the sampler the memory that it had there."""
        self.seek(epoch, step)
        if memory.stints or self.sampler.settles_late or memory != self.sampler.memory:
            self._resample(memory)

    def follow_length(self) -> None:
        """At an epoch's start, makes a new sampler if a Python data set has grown or shrunk."""
        program, sampler = self._built or self._build()
        if self.cursor.step or not program.runs_user_code or not isinstance(sampler, IndexSampler):
            return
        if sampler.lineup.selection.is_outdated():
            _pair_readers(program)
            self._use(sampler_for(program, sampler.division, sampler.memory))

    @property
    def _lock(self) -> threading.RLock:
        """Held while the pipeline is built or a batch is taken."""
        process = os.getpid()
        return self._locks.get(process) or self._locks.setdefault(process, threading.RLock())

    def _start_workers(self) -> None:
        with self._lock:
            if self.prefetcher and self.prefetcher.process == os.getpid():
                return  # Another thread was first.
            settings, sampler = self.settings, self.sampler
            backend = open_own_backend(settings.device, settings.device_id, settings.num_threads)
            maker = self.new_maker(self, backend)
            self.prefetcher = Prefetcher(maker, sampler, settings.seed)

    def _is_at_end(self) -> bool:
        self.tell_sampler()
        self.follow_length()
        return not self.sampler.has(self.cursor.step)

    def _deliver(
        self,
        prefetcher: Prefetcher,
        cursor: Cursor,
        filled: bool,
        deliver: Callable[[MadeBatch], T],
        with_rows: bool,
    ) -> T:
        started, counters = time.perf_counter(), prefetcher.backend.counters
        try:
            batch = prefetcher.take(self._position(cursor, filled), with_rows)
            if batch.bad:
                self._note_skipped(batch.bad)
            result = deliver(batch)
        except DataError as error:
            if not error.passing:  # A caller who catches this moves on to the next batch.
                cursor.step, cursor.taken = cursor.step + 1, True
            raise
        finally:
            counters["next_seconds"] += time.perf_counter() - started
        counters["batches"] += 1
        counters["samples"] += len(batch.valid)
        return result

    def _build(self) -> tuple[Program, Sampler]:
        with self._lock:
            return self._built or self._compile()  # Another thread may have been first.

    def _compile(self) -> tuple[Program, Sampler]:
        limits.change(**self._brought_limits)
        self._brought_limits, rank = {}, self._find_rank()
        if self.cursor.step and rank and self.rank and rank.total != self.rank.total:
            raise RocalError(
                f"the pipeline was copied in mid-epoch from {self.rank}, and cannot go on as "
                f"{rank}: call set_epoch() with another epoch first"
            )
        program, sampling = compile_graph(self.graph, self.settings, rank)
        division = Division(sampling, self.settings.batch_size, self.settings.seed)
        sampler = sampler_for(program, division, self._first_memory)
        self._check_sharded(program, sampler)
        sampler.move_to(self.cursor.epoch, self.cursor.step)
        self._built, self.rank, self.graph.sealed = (program, sampler), rank, True
        return self._built

    def _resample(self, memory: Memory) -> None:
        if isinstance(sampler := self.sampler, IndexSampler):
            sampler = resampled(sampler, sampler.division._replace(seed=self.settings.seed), memory)
        self._use(sampler)

    def _use(self, sampler: Sampler) -> None:
        sampler.move_to(self.cursor.epoch, self.cursor.step)
        self._built = self.program, sampler
        if self.prefetcher and not self.closed:
            self.open().restart(sampler, self.settings.seed)

    def _find_rank(self) -> Rank | None:
        """Outside any job, a copy keeps the shard of its original."""
        group = self.settings.group
        return (group.find_rank() or self.rank or Rank()) if group else None

    def _check_sharded(self, program: Program, sampler: Sampler) -> None:
        stated = self.settings.group or self.settings.unsharded or sampler.shards_itself
        stated = stated or any(table.shards_itself for table in program.tables.values())
        if not stated and (ranks := count_ranks()) > 1:
            check_sharded([n for each in program.with_branches for n in each.sampled_by], ranks)

    def _position(self, cursor: Cursor, filled: bool) -> Position:
        """`filled` is left out where no batch is short, so that a change in it does not discard
        the prefetched batches."""
        return Position(cursor.epoch, cursor.step, filled and self.sampler.ends_short)

    def _note_skipped(self, bad: list[BadSample]) -> None:
        for each in bad:
            self.bad_samples.setdefault(each.sample, each)
        if (limit := self.settings.max_skipped) is not None and len(self.bad_samples) > limit:
            raise DataError(
                f"{len(self.bad_samples)} samples are bad, and max_skipped is {limit}. "
                f"The latest is {bad[-1].path}: {bad[-1].node}: {bad[-1].cause}"
            )
