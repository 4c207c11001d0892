"""What runs in a Ray actor, and the form in which a batch travels from it."""

import pickle
import platform
import traceback
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np
import ray

from rocal import limits
from rocal._dtypes import Array
from rocal.backends.cpu import CpuBackend
from rocal.backends.tasks import Images
from rocal.compiler.program import Program
from rocal.core.engine import compile_graph
from rocal.core.ranks import Rank
from rocal.core.settings import Settings
from rocal.errors import DataError, RocalError
from rocal.graph.graph import Graph
from rocal.graph.node import Node
from rocal.graph.rows import RowIds, Rows
from rocal.limits import Limits
from rocal.loaders.sampling.epochs import Division
from rocal.loaders.sampling.sampler import IndexSampler, Memory, resampled, sampler_for
from rocal.nodes.tensor.parameter import parameters_in
from rocal.runtime.batches import BatchMaker, MadeBatch, Position
from rocal.runtime.prefetch import Prefetcher

_STAYS = "which stays in Ray's actors: make what you need an output"


class PipelineSpec(NamedTuple):
    """All that an actor needs to build the pipeline."""

    graph: Graph
    settings: Settings
    data: list[str]  # Fingerprints, since each actor lists the data set for itself.
    limits: Limits
    rank: Rank | None  # The trainer's, as an actor is no part of its job.


class BatchRequest(NamedTuple):
    """All that decides a batch. An actor keeps no state of its own, so a restart loses nothing."""

    position: Position
    seed: int
    block_size: int | None  # The default could be another on the actor's machine.
    # A reference to the sampler's Memory, if that holds more than the block size. It is in a list,
    # because Ray would fetch a bare reference for every call.
    memory: list[Any]
    parameters: dict[str, float]


def fingerprints_of(program: Program) -> list[str]:
    return list(program.fingerprints().values())


class PackedBatch(NamedTuple):
    """A batch on its way from an actor.

    Ray lends arrays read-only, and any one of them would keep the whole batch in its object store.
    So only the outputs travel as arrays, and the rest is pickled.
    """

    blocks: list[Array]  # Each output's elements.
    rest: bytes

    @classmethod
    def of(cls, result: MadeBatch, program: Program) -> Self:
        assert result.rows is not None
        outputs = []
        for output in result.outputs:
            images = output.images
            unplaced = images and Images(images.format, images.table, is_output=True)
            outputs.append(replace(output, data=np.empty(0), images=unplaced))
        # Labels and draws, for rocAL's getters.
        numbers = {
            place: value
            for place, value in enumerate(map(result.rows.values.get, program.nodes))
            if isinstance(value, np.ndarray) and value.ndim == 1
        }
        rows = Rows(result.rows.seed, result.rows.epoch, RowIds(result.rows.samples))
        rest = pickle.dumps((replace(result, outputs=outputs, rows=rows), numbers))
        return cls([np.asarray(output.data) for output in result.outputs], rest)

    def unpack(self, program: Program) -> MadeBatch:
        """The batch. Its outputs stay in Ray's memory until the pool hands it out."""
        result, numbers = pickle.loads(self.rest)
        result.rows.values = _SentValues(
            {program.nodes[place]: each for place, each in numbers.items()}
        )
        result.rows.why_absent = _STAYS
        for output, block in zip(result.outputs, self.blocks, strict=True):
            output.data = block
        return result


class _SentValues(dict[Node, Any]):
    """The values of the nodes that came with a batch. Asking for any other raises an error."""

    def __missing__(self, node: Node) -> NoReturn:
        raise RocalError(f"this getter needs {node}, {_STAYS}")


class Actor:
    """Makes the batches that it is asked for.

    It builds the pipeline only for its first batch, so that a failure to build is raised as that
    batch's error.
    """

    _producer: "_Producer | None" = None
    _spec: Any = None

    def make(self, spec: list[Any], stride: int, request: BatchRequest) -> PackedBatch | RocalError:
        """`spec` is a list of one reference, because Ray would fetch a bare one for every call."""
        try:
            if self._producer is None or spec[0] != self._spec:
                self._producer = _Producer(pickle.loads(ray.get(spec[0])), stride)
                self._spec = spec[0]
            return self._producer.make(request)
        except RocalError as error:  # Ray would log a raised one, even if nobody takes its batch.
            error.add_note(f"In a Ray actor on {platform.node()}:\n{traceback.format_exc()}")
            return error


class _Producer:
    """An actor's own copy of the pipeline, which prefetches every `stride`th batch."""

    def __init__(self, spec: PipelineSpec, stride: int) -> None:
        limits._enforce(spec.limits)
        settings = spec.settings
        self._program, sampling = compile_graph(spec.graph, settings, spec.rank)
        found = fingerprints_of(self._program)
        for node, own, wanted in zip(self._program.fingerprints(), found, spec.data, strict=True):
            if own != wanted:
                raise DataError(
                    f"{node} finds other files or labels in a Ray actor than it found here. Every "
                    "machine must have the same data at the same absolute path"
                )
        division = Division(sampling, settings.batch_size, settings.seed)
        self._sampler = sampler_for(self._program, division, Memory())
        self._sampled_for: object = None
        backend = CpuBackend(settings.num_threads)
        maker = BatchMaker(self._program, backend, 1, settings.skip, settings.batch_size)
        self._prefetcher = Prefetcher(maker, self._sampler, settings.seed, stride)

    def make(self, request: BatchRequest) -> PackedBatch:
        if (wanted := (request.seed, request.block_size, request.memory)) != self._sampled_for:
            sampler = self._sampler
            assert isinstance(sampler, IndexSampler)
            memory = ray.get(request.memory[0]) if request.memory else Memory(request.block_size)
            sampler = resampled(sampler, sampler.division._replace(seed=request.seed), memory)
            self._prefetcher.restart(sampler, request.seed)
            self._sampled_for = wanted
        for name, parameter in parameters_in(self._program.all_declared).items():
            parameter.update(request.parameters[name])
        return PackedBatch.of(self._prefetcher.take(request.position), self._program)
