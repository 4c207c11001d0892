"""A pipeline without rocAL's older calls: its graph, its position, and iteration."""

import os
import weakref
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

from rocal import limits
from rocal.backends import open_backend
from rocal.backends.threads import usable_cores
from rocal.compiler.program import Program
from rocal.core import state as _state
from rocal.core.ranks import Rank, count_local_ranks, count_ranks, own_gpu
from rocal.core.settings import Built, Settings
from rocal.errors import DataError, RocalError
from rocal.graph.arguments import integer
from rocal.graph.graph import Graph
from rocal.graph.node import Edge
from rocal.loaders.formats.external.stream import StreamSampler
from rocal.loaders.formats.in_step import pair_readers
from rocal.loaders.sampling.sampler import ShardSampler, check_sharded, merge_sampling
from rocal.nodes.tensor.parameter import parameters_in
from rocal.runtime.executor import Executor, Position, Result, Skipped
from rocal.tensor import Batch, Tensor
from rocal.types import Device, LastBatch

if TYPE_CHECKING:
    from rocal.views.drawing import GraphDrawing
    from rocal.views.trace import Trace


class CorePipeline:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._graph = Graph(settings.read_timeout)
        self._built: Built | None = None
        self._rank: Rank | None = None  # That which a distributed pipeline was built for.
        self._executor: Executor | None = None
        self._closed = False
        self._skipped: dict[int, Skipped] = {}
        self._epoch = 0
        self._step = 0  # Of the next batch.
        self._resume_step = 0  # Stays at a batch that raised, so that a checkpoint loses nothing.
        self._taken = False  # Whether a batch was taken since the position was last set.
        self._loop = 0  # Counts the times that it was set, which ends any loop in progress.

    def __enter__(self) -> Self:
        self._graph.enter()
        return self

    def __exit__(self, *error: object) -> None:
        self._graph.leave()

    def __getstate__(self) -> dict[str, Any]:
        """A copy has the same graph, position and limits, and is built again where it is used."""
        state = vars(self) | {"_built": None, "_executor": None, "_skipped": dict(self._skipped)}
        return state | {"limits": limits.current()._changes()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        limits.change(**state.pop("limits", {}))
        vars(self).update(state)

    def set_outputs(self, *outputs: Edge) -> None:
        self._graph.set_outputs(outputs)

    def build(self) -> Self:
        """Verifies the graph, opens the device and starts prefetching. First use does this too."""
        executor = self._open()
        if not self._verified().program.runs_user_code and not self._at_end():
            executor.start(self._position(self._fills()))
        return self

    def __len__(self) -> int:
        """The number of batches in an epoch. TypeError for an iterable of unknown length."""
        self._follow_length()
        return self._verified().sampler.steps

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Batch]:
        """One epoch: the next one, if a batch was taken since the position was last set."""
        self._open()
        if (rank := self._find_rank()) != self._rank:
            raise RocalError(
                f"the pipeline was built as {self._rank}, and this process has since become "
                f"{rank}. Call init_process_group() before the pipeline's first use"
            )
        self._check_sharded(self._verified().program)
        self._seek(*((self._epoch + 1, 0) if self._taken else (self._epoch, self._step)))
        return _Epoch(self)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop this epoch. A position just loaded within it is kept."""
        epoch = integer("epoch", epoch, 0, 2**32 - 1)
        self._seek(epoch, self._step if epoch == self._epoch and not self._taken else 0)

    def set_seed(self, seed: int = 0) -> None:
        """Replaces the pipeline's seed, from the next batch on."""
        settings = replace(self._settings, seed=integer("seed", seed))
        if (built := self._built) and not self._stream() and settings != self._settings:
            sampling = built.sampler.sampling
            if sampling.random_shuffle and self._step and not self._at_end():
                raise RocalError(
                    "a new seed within a shuffled epoch would repeat some samples and lose others: "
                    "call set_epoch() or rocal_reset_loaders() first"
                )
        self._settings = settings
        if built:
            self._rebuild(settings)

    def state_dict(self) -> dict[str, Any]:
        """A small, JSON-able record of the position, and of the values of any parameters.

        Prefetched batches do not count as taken.
        """
        self._follow_length()
        return _state.state_of(self._verified(), self._settings, self._epoch, self._resume_step)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Makes the next loop yield what was left of the saved epoch. A mismatch raises."""
        stream = self._stream()
        program, steps = self._verified().program, None if stream else len(self)
        position = _state.check_state(state, self.state_dict(), program, steps)
        if stream:
            stream.check_resumable(*position)
        parameters = parameters_in(program.declared)
        values = {each: each.checked(state["parameters"][key]) for key, each in parameters.items()}
        for parameter, value in values.items():
            parameter.update(value)
        self._seek(*position)

    @property
    def skipped(self) -> list[Skipped]:
        """The samples that on_error="skip" has replaced, once each: `path`, `reason`, `index`."""
        return list(self._skipped.values())

    def explain(self) -> str:
        """The plan after fusion, for people to read. Its wording may change in any release."""
        batches = "batches" if self._stream() else f"{len(self)} batches"
        head = f"{self._open().backend.describe()}; {batches} of {self._settings.batch_size}"
        return "\n".join([head, *self._verified().program.explain()])

    def draw(self, path: str | os.PathLike[str] | None = None) -> "GraphDrawing":
        """A picture of the graph before and after fusion, which a notebook shows. It is also saved
        to `path`, as .svg or .dot. Its looks may change in any release."""
        from rocal.views.diagram import diagrams
        from rocal.views.drawing import GraphDrawing

        drawing = GraphDrawing(diagrams(self._graph.nodes, self._verified().program))
        if path is not None:
            drawing.save(path)
        return drawing

    def trace(self, path: str | os.PathLike[str] | None = None) -> "Trace":
        """Records what each stage does within a `with` block. The result's `seconds()` has the
        sums, and `path` gets a file that Perfetto opens. See docs/inspecting.md."""
        from rocal.views.trace import Trace

        return Trace(self._verified().program, self._open().backend, path)

    def stats(self) -> dict[str, float]:
        """Counts, seconds and bytes so far. The keys may change in any release."""
        backend = self._executor.backend if self._executor else None
        measured = {**backend.counters, **backend.memory()} if backend else {}
        return {"batches": 0, "samples": 0, **measured, "skipped": len(self._skipped)}

    def close(self) -> None:
        """Stops the threads and frees the memory. Batches that were handed out stay valid."""
        self._closed = True
        if self._executor:
            self._executor.close()

    def _find_rank(self) -> Rank | None:
        """Outside any job, a copy keeps the shard of its original."""
        group = self._settings.group
        return (group.find_rank() or self._rank or Rank()) if group else None

    @property
    def _device_id(self) -> int:
        if self._settings.device_id is not None:
            return self._settings.device_id
        return own_gpu()

    def _check_sharded(self, program: Program) -> None:
        stated = self._settings.group or self._settings.unsharded
        if not stated and (ranks := count_ranks()) > 1:
            check_sharded([*program.sources, *program.nodes], ranks)

    def _follow_length(self) -> None:
        """A Python data set may have grown or shrunk by the time that an epoch begins."""
        built = self._verified()
        program, sampler = built.program, built.sampler
        if self._step or not program.runs_user_code or not isinstance(sampler, ShardSampler):
            return
        if any(len(source) != sampler.size for source in program.sources.values()):
            pair_readers(program.sources)
            self._rebuild(self._settings)

    def _rebuild(self, settings: Settings) -> None:
        """Makes a new sampler for the same graph."""
        built = self._verified()
        if not self._stream():
            self._built = Built.of(built.program, settings, built.sampler.sampling)
        if self._executor and not self._closed:
            self._open().reseed(settings.seed, self._verified().sampler)

    def _verified(self) -> Built:
        if self._built is None:
            settings, rank = self._settings, self._find_rank()
            if self._step and rank and self._rank and rank.total != self._rank.total:
                raise RocalError(
                    f"the pipeline was copied in mid-epoch from {self._rank}, and cannot go on as "
                    f"{rank}: call set_epoch() with another epoch first"
                )
            program = Program(self._graph, optimize=settings.optimize)
            pair_readers(program.sources)
            sampling = merge_sampling([*program.sources, *program.nodes], rank)
            self._check_sharded(program)
            self._built, self._graph.sealed = Built.of(program, settings, sampling), True
            self._rank = rank
            self._move_to(self._epoch, self._step)
        return self._built

    def _stream(self) -> StreamSampler | None:
        sampler = self._verified().sampler
        return sampler if isinstance(sampler, StreamSampler) else None

    def _at_end(self) -> bool:
        stream = self._stream()
        return not stream.has(self._step) if stream else self._step >= len(self)

    def _open(self) -> Executor:
        if self._closed:
            raise RocalError("the pipeline is closed")
        # A forked child has none of its parent's threads, so it starts its own.
        if self._executor is None or self._executor.process != os.getpid():
            built, settings = self._verified(), self._settings
            device_id = 0 if settings.device == Device.CPU else self._device_id
            threads = settings.num_threads or usable_cores(ranks=count_local_ranks())
            self._executor = self._new_executor(
                built.program,
                open_backend(settings.device, device_id, threads),
                built.sampler,
                settings.seed,
                settings.prefetch_queue_depth,
                settings.skip,
                settings.read_timeout,
            )
            weakref.finalize(self, self._executor.close)
        return self._executor

    def _new_executor(self, *arguments: Any, **keywords: Any) -> Executor:
        return Executor(*arguments, **keywords)

    def _seek(self, epoch: int, step: int) -> None:
        self._move_to(epoch, step)
        self._resume_step, self._taken = step, False
        self._loop += 1

    def _move_to(self, epoch: int, step: int) -> None:
        self._epoch, self._step = epoch, step
        if self._built and (stream := self._stream()):
            stream.move_to(epoch, step)

    def _fills(self) -> bool:
        return self._verified().sampler.sampling.last_batch_policy == LastBatch.FILL

    def _position(self, filled: bool) -> Position:
        """Only a last batch can be short, but the whole queue is planned one way or the other."""
        sampler = self._verified().sampler
        short = isinstance(sampler, StreamSampler) or sampler.ends_short
        return Position(self._epoch, self._step, filled and short)

    def _take(self, filled: bool) -> Result:
        executor = self._open()
        try:
            result = executor.take(self._position(filled))
            self._note_skipped(result.skipped)
        except DataError:  # A caller who catches this moves on to the next batch.
            self._pass_batch()
            raise
        self._pass_batch()
        self._resume_step = self._step
        executor.backend.counters["batches"] += 1
        executor.backend.counters["samples"] += len(result.indices)
        return result

    def _pass_batch(self) -> None:
        self._move_to(self._epoch, self._step + 1)
        self._taken = True

    def _note_skipped(self, records: list[Skipped]) -> None:
        limit = self._settings.max_skipped
        for record in records:
            self._skipped.setdefault(record.index, record)
        if records and limit is not None and len(self._skipped) > limit:
            raise DataError(
                f"{len(self._skipped)} samples are bad, and max_skipped is {limit}. "
                f"The latest is {records[-1].path}: {records[-1].reason}"
            )


class _Epoch(Iterator[Batch]):
    def __init__(self, pipeline: CorePipeline) -> None:
        self._pipeline: CorePipeline | None = pipeline
        self._loop = pipeline._loop

    def __next__(self) -> Batch:
        if (pipeline := self._pipeline) is None:
            raise StopIteration
        with pipeline._open().backend.lock:  # Threads may share a loop.
            return self._advance()

    def _advance(self) -> Batch:
        if (pipeline := self._pipeline) is None:
            raise StopIteration
        if self._loop != pipeline._loop:
            raise RocalError("this loop is over: the pipeline has since been moved to another")
        if pipeline._at_end():
            pipeline._seek(pipeline._epoch + 1, 0)
            self._pipeline = None
            raise StopIteration
        result, backend = pipeline._take(pipeline._fills()), pipeline._open().backend
        outputs = zip(result.outputs, pipeline._verified().roles, strict=True)
        tensors = [Tensor(output, backend, role) for output, role in outputs]
        return Batch(tensors, result.valid, result.indices, pipeline._epoch)
