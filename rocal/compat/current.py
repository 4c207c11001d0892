"""What rocAL's calls know of a pipeline: how to deliver images, and the batch that is current."""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from rocal._dtypes import Array
from rocal.backends.tasks import BadSamples
from rocal.compat.conversion import Conversion
from rocal.core.engine import Engine
from rocal.errors import DataError, GraphError, RocalError
from rocal.graph.node import Node
from rocal.graph.rows import Rows
from rocal.runtime.batches import MadeBatch
from rocal.runtime.evaluate import describe_bad
from rocal.runtime.planner import value_after

T = TypeVar("T")

# Some of rocAL's getters are class methods, and have only an edge to find a pipeline by.
_running: set["weakref.ref[RocalState]"] = set()


class RocalState:
    """rocAL's scripts call `run()`, and then ask getters about that batch. This answers them."""

    def __init__(self, engine: Engine, conversion: Conversion) -> None:
        self._engine = engine
        self.conversion = conversion
        self.latest: MadeBatch | None = None

    def advance(self, deliver: Callable[[], T]) -> T | None:
        """Makes the next batch current, and returns `deliver()`. None at the end of the epoch."""

        def make_current(batch: MadeBatch) -> T:
            self.latest = batch
            _running.add(weakref.ref(self, _running.discard))
            return deliver()

        if self._engine.at_end():
            return None
        self.latest = None
        return self._engine.take(self._engine.cursor, True, make_current)

    @classmethod
    def running_with(cls, node: Node) -> "RocalState | None":
        """The state of some pipeline that has this node and has been run, if there is one."""
        states = filter(None, [reference() for reference in list(_running)])
        return next((each for each in states if node in each._engine.graph.nodes), None)

    @property
    def batch(self) -> MadeBatch:
        if self.latest is None:
            raise RocalError("there is no current batch: call rocal_run() or run() first")
        return self.latest

    @property
    def rows(self) -> Rows:
        rows = self.batch.rows
        assert rows is not None
        return rows

    @property
    def published(self) -> dict[str, Node]:
        """The reader's edges that the getters return, by name."""
        return self._engine.program.reader.published

    def required(self, name: str) -> Node:
        """The reader's edge of this name. Raises GraphError if it has none."""
        if name not in self.published:
            raise GraphError(f"the pipeline's reader has no {name.replace('_', ' ')}")
        return self.published[name]

    def last_call(self, op_name: str) -> Node | None:
        """The graph's last node of an op, whether or not an output needs it.

        rocAL's scripts declare some ops only for the getters.
        """
        nodes = reversed(self._engine.graph.nodes)
        return next((node for node in nodes if node.op.op_name == op_name), None)

    def value(self, node: Node) -> Any:
        """A node's value for the current batch. It is worked out now if no output needed it."""
        with self.naming_bad_samples():
            return value_after(node, self.rows)

    def labels(self) -> Array:
        return self.value(self.required("labels"))

    def one_hot_labels(self) -> Array | None:
        if (node := self.last_call("one_hot")) is None:
            return None
        labels, classes = self.labels(), int(node.arguments["num_classes"])
        for row in np.flatnonzero((labels < 0) | (labels >= classes)):
            path = self._engine.program.table.path(self.rows.samples[row])
            cause = f"its label is {labels[row]}, and num_classes is {classes}"
            raise DataError.in_file(path, cause, node)
        return (labels[:, None] == np.arange(classes)).astype(np.int32)

    @contextmanager
    def naming_bad_samples(self) -> Iterator[None]:
        """Turns a bad sample that a getter meets into a DataError that names its file."""
        try:
            yield
        except BadSamples as failure:
            first = describe_bad(self._engine.program, self.rows, failure)[0]
            raise DataError.in_file(first.path, first.cause, first.node) from None


class RocalCalls:
    """The base of each family of rocAL's methods. `Pipeline` supplies these two members."""

    engine: Engine
    compat: RocalState
