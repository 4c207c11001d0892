"""Calls a user's function on a batch's samples, and gathers what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.backends.base import Backend
from rocal.backends.memory import Pool
from rocal.backends.tasks import BadSamples, Fault
from rocal.errors import DataError
from rocal.graph.info import Kind
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.nodes.support.python_results import Misfit, Result
from rocal.types import DType


class _Returns(NamedTuple):
    """What the function returned for a batch, and the memory to pack any images into."""

    columns: list[list[Array]]  # For each output, each sample's.
    memory: Pool


@dataclass(frozen=True)
class Caller:
    """Calls the function of one `fn.python_function` for each batch."""

    function: Callable[..., Any]
    inputs: Sequence[Edge]
    results: list[Result]
    batched: bool
    passes_rng: bool
    keeps_geometry: bool

    def __call__(self, rows: Rows, values: list[Array | Ragged], backend: Backend) -> _Returns:
        columns = [_samples(edge, value) for edge, value in zip(self.inputs, values, strict=True)]
        made = self._whole_batch(rows, columns) if self.batched else self._each(rows, columns)
        return _Returns([list(column) for column in zip(*made, strict=True)], backend.host_memory)

    def _each(self, rows: Rows, columns: list[Any]) -> list[list[Array]]:
        made, errors = [], {}
        for row, index in enumerate(rows.sample_ids):
            samples = [_own(column[row]) for column in columns]
            keywords = {"rng": _generator(rows, index)} if self.passes_rng else {}
            try:
                made.append(self._conform(self._split(self.function(*samples, **keywords))))
            except Exception as error:
                reraise_unless_bad_sample(error)
                errors[row] = error
        if errors:
            node, advice = str(rows.node), "Correct the function or the sample"
            causes = {row: f"{_cause(error)}. {advice}" for row, error in errors.items()}
            faults = {row: Fault(node, cause, advised=True) for row, cause in causes.items()}
            raise BadSamples(faults) from _original(errors[min(errors)])
        return made

    def _whole_batch(self, rows: Rows, columns: list[Any]) -> list[list[Array]]:
        batches = [
            np.array(column) if _has_one_shape(edge) else [_own(sample) for sample in column]
            for edge, column in zip(self.inputs, columns, strict=True)
        ]
        keywords = (
            {"rng": [_generator(rows, i) for i in rows.sample_ids]} if self.passes_rng else {}
        )
        made, where = [], f"the batch of samples {rows.samples.tolist()}"
        try:
            returned = self._split(self.function(*batches, **keywords))
            if any(not hasattr(each, "__len__") or len(each) != len(rows) for each in returned):
                raise Misfit(f"no array or list of {len(rows)} samples")
            for index, *values in zip(rows.samples, *returned, strict=True):
                where = f"sample {index}"
                made.append(self._conform(values))
        except Exception as error:
            reraise_unless_bad_sample(error)
            raise DataError(f"{rows.node}, at {where}: {_cause(error)}") from _original(error)
        return made

    def _split(self, returned: Any) -> Sequence[Any]:
        if (count := len(self.results)) == 1:
            return [returned]
        if not isinstance(returned, tuple | list) or len(returned) != count:
            raise Misfit(f"no tuple of {count} results")
        return returned

    def _conform(self, values: Sequence[Any]) -> list[Array]:
        arrays = []
        for place, (result, value) in enumerate(zip(self.results, values, strict=True)):
            try:
                arrays.append(result.conform(value))
            except Misfit as error:
                raise Misfit(f"{error} of output {place} (see `outputs`)") from error.__cause__
        return arrays


def _samples(edge: Edge, value: Array | Ragged) -> Any:
    if isinstance(value, Ragged) and edge.info.dtype == DType.BFLOAT16:
        value = replace(value, flat=(value.flat.astype(np.uint32) << 16).view(np.float32))
    samples = value.arrays() if isinstance(value, Ragged) else value
    return [sample.tolist() for sample in samples] if edge.info.dtype == DType.STR else samples


def _own(sample: Any) -> Any:
    return sample.copy() if isinstance(sample, np.ndarray) else sample


def _has_one_shape(edge: Edge) -> bool:
    return edge.info.shape is not None and edge.info.kind != Kind.TEXT


def _generator(rows: Rows, index: int) -> np.random.Generator:
    """Users' results depend on exactly how it is made."""
    counter = np.array([0, 0, rows.epoch, index], np.uint64)
    return np.random.Generator(np.random.Philox(counter=counter, key=rows.key()))


def _cause(error: Exception) -> str:
    if isinstance(error, Misfit):
        return f"the function returned {error}"
    return f"the function raised {type(error).__name__}: {error}"


def _original(error: Exception) -> BaseException | None:
    return error.__cause__ if isinstance(error, Misfit) else error
