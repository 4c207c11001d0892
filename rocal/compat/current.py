"""The batch that rocAL's getters tell of."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rocal.backends.tasks import BadSamples
from rocal.core.pipeline import CorePipeline
from rocal.errors import DataError, GraphError, RocalError
from rocal.graph.actions import Compute, Dataset, Pick
from rocal.graph.node import Node
from rocal.graph.walk import ancestry, with_parts
from rocal.runtime.executor import Result


class CurrentBatch(CorePipeline):
    _result: Result | None = None

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_result": None}

    def _current(self) -> Result:
        if self._result is None:
            raise RocalError("there is no current batch: call rocal_run() or run() first")
        return self._result

    def _reader(self) -> Node:
        return next(iter(self._verified().program.sources))

    def _published(self, name: str) -> Node | None:
        return self._reader().published.get(name)

    def _required(self, name: str) -> Node:
        if (node := self._published(name)) is None:
            raise GraphError(f"the pipeline's reader has no {name.replace('_', ' ')}")
        return node

    def _last_call(self, op_name: str) -> Node | None:
        """rocAL's scripts declare some ops for the getters alone, and do not output them."""
        return next((n for n in reversed(self._graph.nodes) if n.op.op_name == op_name), None)

    def _value(self, node: Node) -> Any:
        """Works out, for the current batch, numbers that need not be among its outputs."""
        rows = self._current().rows
        for each in with_parts(ancestry(node)):
            if each in rows.values or isinstance(each.action, Dataset):
                continue
            if not isinstance(each.action, Compute | Pick):
                raise GraphError(f"{node} needs {each}, which no output of the pipeline uses")
            with self._naming_bad_samples():
                rows.values[each] = each.action.evaluate(rows.seen_by(each))
        return rows.values[node]

    @contextmanager
    def _naming_bad_samples(self) -> Iterator[None]:
        try:
            yield
        except BadSamples as bad:
            row, fault = min(bad.faults.items())
            path = self._verified().program.path_of(int(self._current().indices[row]), fault)
            raise DataError(f"{fault.node} cannot read {path}: {fault.cause}") from None
