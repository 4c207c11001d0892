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
from rocal.backends.base import Backend
from rocal.backends.tasks import Images
from rocal.compiler.program import Program
from rocal.core.pipeline import CorePipeline
from rocal.core.ranks import Rank
from rocal.core.settings import Settings
from rocal.errors import DataError, RocalError
from rocal.graph.graph import Graph
from rocal.graph.node import Node
from rocal.graph.rows import Rows
from rocal.limits import Limits
from rocal.nodes.tensor.parameter import parameters_in
from rocal.runtime.executor import Executor, Position, Result
from rocal.types import DType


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
    parameters: dict[str, float]


def data_of(program: Program) -> list[str]:
    return [source.fingerprint() for source in program.sources.values()]


class Parcel(NamedTuple):
    """Ray lends its arrays read-only, and any one of them would keep the whole batch in its store.
    So the small ones travel as bytes."""

    blocks: list[Array]  # Each output's elements.
    rest: bytes

    @classmethod
    def of(cls, result: Result, program: Program) -> Self:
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
        rows = Rows(result.rows.seed, result.rows.epoch, result.indices)
        rest = pickle.dumps((replace(result, outputs=outputs, rows=rows), numbers))
        return cls([np.asarray(output.data) for output in result.outputs], rest)

    def open(self, program: Program) -> Result:
        """Its outputs are still Ray's memory, until `keep`."""
        result, numbers = pickle.loads(self.rest)
        result.rows.values = _Sent({program.nodes[place]: each for place, each in numbers.items()})
        for output, block in zip(result.outputs, self.blocks, strict=True):
            output.data = block
        return result


def keep(result: Result, backend: Backend) -> Result:
    """Copies an opened parcel's outputs to memory that the user may write to, and hold for good."""
    for output in result.outputs:
        lent = np.asarray(output.data)
        if output.info.dtype == DType.STR:
            output.data = lent.copy()
            continue
        buffer = backend.allocate(lent.nbytes)
        output.data = buffer.array().view(lent.dtype).reshape(lent.shape)
        np.copyto(output.data, lent)
        if output.images:
            output.images.store_in(buffer)
    return result


class _Sent(dict[Node, Any]):
    def __missing__(self, node: Node) -> NoReturn:
        raise RocalError(
            f"this getter needs {node}, which stays in Ray's actors: make what you need an output"
        )


class Actor:
    """It builds the pipeline for its first order, so that a failure is raised in a batch's turn."""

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


class _Share(CorePipeline):
    """Every `stride`th batch of a pipeline."""

    def __init__(self, recipe: Recipe, stride: int) -> None:
        super().__init__(replace(recipe.settings, unsharded=True))
        limits._enforce(recipe.limits)
        self._graph, self._stride, self._rank = recipe.graph, stride, recipe.rank
        program = self._verified().program
        for node, found, wanted in zip(program.sources, data_of(program), recipe.data, strict=True):
            if found != wanted:
                raise DataError(
                    f"{node} finds other files or labels in a Ray actor than it found here. Every "
                    "machine must have the same data at the same absolute path"
                )

    def make(self, order: Order) -> Parcel:
        program = self._verified().program
        if order.seed != self._settings.seed:
            self.set_seed(order.seed)
        for name, parameter in parameters_in(program.declared).items():
            parameter.update(order.parameters[name])
        return Parcel.of(self._open().take(order.position), program)

    def _find_rank(self) -> Rank | None:
        return self._rank

    def _new_executor(self, *arguments: Any, **keywords: Any) -> Executor:
        return _StridingExecutor(self._stride, *arguments, **keywords)


class _StridingExecutor(Executor):
    def __init__(self, stride: int, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self._stride = stride
