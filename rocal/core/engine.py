"""Builds a pipeline's parts when they are first needed, and moves it from batch to batch."""

import os
import weakref
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from rocal import limits
from rocal.backends import open_backend
from rocal.backends.base import Backend
from rocal.backends.threads import usable_cores
from rocal.compiler.program import Program
from rocal.core.ranks import Rank, count_local_ranks, count_ranks, own_gpu
from rocal.core.settings import Settings
from rocal.errors import DataError, RocalError
from rocal.graph.graph import Graph
from rocal.loaders.formats.in_step import pair_readers
from rocal.loaders.sampling.arguments import Sampling, check_sharded, merge_sampling
from rocal.loaders.sampling.sampler import IndexSampler, Sampler, sampler_for
from rocal.runtime.batches import BatchMaker, MadeBatch, Position
from rocal.runtime.evaluate import BadSample
from rocal.runtime.prefetch import Prefetcher
from rocal.types import Device, LastBatch


@dataclass
class Cursor:
    """Where a pipeline is."""

    epoch: int = 0
    step: int = 0  # Of the next batch.
    resume_step: int = 0  # Stays at a batch that raised, so that a checkpoint loses nothing.
    taken: bool = False  # Whether a batch was taken since the position was last set.
    loop: int = 0  # Counts the times that it was set, which ends any loop in progress.


def compile_graph(graph: Graph, settings: Settings, rank: Rank | None) -> tuple[Program, Sampling]:
    graph.verify()
    program = Program(graph.nodes, graph.outputs, optimize=settings.optimize)
    pair_readers(program.tables)
    return program, merge_sampling([*program.tables, *program.declared], rank)


def local_maker(engine: "Engine", backend: Backend) -> BatchMaker:
    settings = engine.settings
    return BatchMaker(engine.program, backend, settings.prefetch_queue_depth, settings.skip)


class Engine:
    """A pipeline's parts: its graph, program, sampler, back end and cursor.

    rocAL's calls, the plugins and the command line use a pipeline through this.
    """

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.graph = Graph(settings.read_timeout)
        self.cursor = Cursor()
        self.rank: Rank | None = None  # That which a distributed pipeline was built for.
        self.bad_samples: dict[int, BadSample] = {}  # Those that were skipped, by index.
        self.new_maker: Callable[[Engine, Backend], BatchMaker] = local_maker
        self.prefetcher: Prefetcher | None = None  # Until `open`.
        self.closed = False
        self._built: tuple[Program, Sampler] | None = None
        self._brought_limits: dict[str, int] = {}  # From the process that pickled it.

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same graph, position and limits, and is built again where it is used."""
        return vars(self) | {
            "cursor": replace(self.cursor),
            "bad_samples": dict(self.bad_samples),
            "prefetcher": None,
            "_built": None,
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
        if self.closed:
            raise RocalError("the pipeline is closed")
        # A forked child has none of its parent's threads, so it starts its own.
        if self.prefetcher is None or self.prefetcher.process != os.getpid():
            settings, sampler = self.settings, self.sampler
            device_id = 0 if settings.device == Device.CPU else self.device_id
            threads = settings.num_threads or usable_cores(ranks=count_local_ranks())
            maker = self.new_maker(self, open_backend(settings.device, device_id, threads))
            self.prefetcher = Prefetcher(maker, sampler, settings.seed)
            weakref.finalize(self, self.prefetcher.close)
        return self.prefetcher

    def close(self) -> None:
        self.closed = True
        if self.prefetcher:
            self.prefetcher.close()

    def start(self) -> None:
        """Begins to prefetch, unless that would run the user's code before its epoch begins."""
        prefetcher = self.open()
        if not self.program.runs_user_code and not self.at_end():
            prefetcher.start(self._position(self.fills))

    def begin_loop(self) -> None:
        """Moves to the next epoch, if a batch was taken since the position was last set."""
        self.open()
        if (rank := self._find_rank()) != self.rank:
            raise RocalError(
                f"the pipeline was built as {self.rank}, and this process has since become "
                f"{rank}. Call init_process_group() before the pipeline's first use"
            )
        self._check_sharded(self.program)
        cursor = self.cursor
        self.seek(*((cursor.epoch + 1, 0) if cursor.taken else (cursor.epoch, cursor.step)))

    def seek(self, epoch: int, step: int) -> None:
        self.cursor = Cursor(epoch, step, step, False, self.cursor.loop + 1)
        if self._built:
            self.sampler.move_to(epoch, step)

    def at_end(self) -> bool:
        self.follow_length()
        return not self.sampler.has(self.cursor.step)

    def take(self, filled: bool) -> MadeBatch:
        prefetcher = self.open()
        try:
            batch = prefetcher.take(self._position(filled))
            if batch.bad:
                self._note_skipped(batch.bad)
        except DataError:  # A caller who catches this moves on to the next batch.
            self._pass_batch()
            raise
        self._pass_batch()
        self.cursor.resume_step = self.cursor.step
        prefetcher.backend.counters["batches"] += 1
        prefetcher.backend.counters["samples"] += len(batch.valid)
        return batch

    def set_seed(self, seed: int) -> None:
        reorders = self._built and self.sampler.sampling.random_shuffle
        if reorders and seed != self.settings.seed and self.cursor.step and not self.at_end():
            raise RocalError(
                "a new seed within a shuffled epoch would repeat some samples and lose others: "
                "call set_epoch() or rocal_reset_loaders() first"
            )
        self.settings = replace(self.settings, seed=seed)
        if self._built:
            self._resample()

    def follow_length(self) -> None:
        """A Python data set may have grown or shrunk by the time that an epoch begins."""
        program, sampler = self._built or self._build()
        if self.cursor.step or not program.runs_user_code or not isinstance(sampler, IndexSampler):
            return
        if any(len(table) != sampler.samples for table in program.tables.values()):
            pair_readers(program.tables)
            self._resample()

    def _build(self) -> tuple[Program, Sampler]:
        limits.change(**self._brought_limits)
        self._brought_limits, rank = {}, self._find_rank()
        if self.cursor.step and rank and self.rank and rank.total != self.rank.total:
            raise RocalError(
                f"the pipeline was copied in mid-epoch from {self.rank}, and cannot go on as "
                f"{rank}: call set_epoch() with another epoch first"
            )
        program, sampling = compile_graph(self.graph, self.settings, rank)
        self._check_sharded(program)
        self._built = program, self._new_sampler(program, sampling)
        self.rank, self.graph.sealed = rank, True
        return self._built

    def _new_sampler(self, program: Program, sampling: Sampling) -> Sampler:
        tables, settings = list(program.tables.values()), self.settings
        sampler = sampler_for(tables, sampling, settings.batch_size, settings.seed)
        sampler.move_to(self.cursor.epoch, self.cursor.step)
        return sampler

    def _resample(self) -> None:
        self._built = self.program, self._new_sampler(self.program, self.sampler.sampling)
        if self.prefetcher and not self.closed:
            self.open().restart(self.sampler, self.settings.seed)

    def _find_rank(self) -> Rank | None:
        """Outside any job, a copy keeps the shard of its original."""
        group = self.settings.group
        return (group.find_rank() or self.rank or Rank()) if group else None

    def _check_sharded(self, program: Program) -> None:
        stated = self.settings.group or self.settings.unsharded
        stated = stated or any(table.shards_itself for table in program.tables.values())
        if not stated and (ranks := count_ranks()) > 1:
            check_sharded([*program.tables, *program.declared], ranks)

    def _position(self, filled: bool) -> Position:
        """Only a last batch can be short, but the whole queue is planned one way or the other."""
        return Position(self.cursor.epoch, self.cursor.step, filled and self.sampler.ends_short)

    def _pass_batch(self) -> None:
        cursor = self.cursor
        cursor.step, cursor.taken = cursor.step + 1, True
        self.sampler.move_to(cursor.epoch, cursor.step)

    def _note_skipped(self, bad: list[BadSample]) -> None:
        for each in bad:
            self.bad_samples.setdefault(each.sample, each)
        if (limit := self.settings.max_skipped) is not None and len(self.bad_samples) > limit:
            raise DataError(
                f"{len(self.bad_samples)} samples are bad, and max_skipped is {limit}. "
                f"The latest is {bad[-1].path}: {bad[-1].node}: {bad[-1].cause}"
            )
