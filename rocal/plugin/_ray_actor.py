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


class Recipe(NamedTuple):
    """All that an actor needs to build the pipeline."""

    graph: Graph
    settings: Settings
    data: list[str]  # Fingerprints, since each actor lists the data set for itself.
    limits: Limits
    rank: Rank | None  # The trainer's, as an actor is no part of its job.


class Order(NamedTuple):
    """All that decides a batch, so that an actor has no state to lose."""

    position: Position
    seed: int
    block_size: int | None  # The default could be another on the actor's machine.
    # A reference to the sampler's Memory, if that has more. Ray would fetch a bare one each time.
    memory: list[Any]
    parameters: dict[str, float]


def data_of(program: Program) -> list[str]:
    return list(program.fingerprints().values())


class Parcel(NamedTuple):
    """A batch on its way from an actor. Ray lends arrays read-only, and any one of them would keep
    the whole batch in its store. So the small ones travel as bytes."""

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

    def open(self, program: Program) -> MadeBatch:
        """Its outputs are still Ray's memory, until the pool hands it out."""
        result, numbers = pickle.loads(self.rest)
        result.rows.values = _Sent({program.nodes[place]: each for place, each in numbers.items()})
        result.rows.why_absent = _STAYS
        for output, block in zip(result.outputs, self.blocks, strict=True):
            output.data = block
        return result


class _Sent(dict[Node, Any]):
    """The values of nodes that came with a batch. Most stay behind."""

    def __missing__(self, node: Node) -> NoReturn:
        raise RocalError(f"this getter needs {node}, {_STAYS}")


class Actor:
    """Makes batches to order. It builds for the first, so that a failure has a batch's turn."""

    _share: "_Share | None" = None
    _recipe: Any = None

    def make(self, recipe: list[Any], stride: int, order: Order) -> Parcel | RocalError:
        """`recipe` holds a reference, which Ray would fetch for every call if it came bare."""
        try:
            if self._share is None or recipe[0] != self._recipe:
                self._share = _Share(pickle.loads(ray.get(recipe[0])), stride)
                self._recipe = recipe[0]
            return self._share.make(order)
        except RocalError as error:  # Raised, Ray would log it even for a batch that nobody takes.
            error.add_note(f"In a Ray actor on {platform.node()}:\n{traceback.format_exc()}")
            return error


class _Share:
    """Every `stride`th batch of a pipeline."""

    def __init__(self, recipe: Recipe, stride: int) -> None:
        limits._enforce(recipe.limits)
        settings = recipe.settings
        self._program, sampling = compile_graph(recipe.graph, settings, recipe.rank)
        found = data_of(self._program)
        for node, own, wanted in zip(self._program.fingerprints(), found, recipe.data, strict=True):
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

    def make(self, order: Order) -> Parcel:
        if (wanted := (order.seed, order.block_size, order.memory)) != self._sampled_for:
            sampler = self._sampler
            assert isinstance(sampler, IndexSampler)
            memory = ray.get(order.memory[0]) if order.memory else Memory(order.block_size)
            sampler = resampled(sampler, sampler.division._replace(seed=order.seed), memory)
            self._prefetcher.restart(sampler, order.seed)
            self._sampled_for = wanted
        for name, parameter in parameters_in(self._program.all_declared).items():
            parameter.update(order.parameters[name])
        return Parcel.of(self._prefetcher.take(order.position), self._program)
