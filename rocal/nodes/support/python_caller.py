"""Calls a user's function on a batch's samples, and gathers what it returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, cast

import numpy as np

from rocal._dtypes import Array
from rocal._shortage import reraise_unless_bad_sample
from rocal.backends.base import Backend
from rocal.backends.memory import Pool
from rocal.backends.tasks import BadSamples, Fault
from rocal.backends.waiting import Work
from rocal.errors import DataError
from rocal.graph.info import Kind
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows, random_key
from rocal.nodes.support.python_results import Misfit, Result
from rocal.runtime.fork_messages import portable
from rocal.runtime.seeding import generators_in, reseed, seed_all, seeded_for_now
from rocal.runtime.workers import Workers
from rocal.types import DType


class _Returns(NamedTuple):
    """What the function returned for a batch, and the memory to pack any images into."""

    columns: list[list[Array]]  # For each output, each sample's.
    memory: Pool


class _Request(NamedTuple):
    """One call of the function, on a sample or on a whole batch. It may travel to a worker."""

    sample: int  # The index of its first sample.
    inputs: list[Any]  # Views, which the function must not be given.
    key: int
    epoch: int
    ids: list[int]  # What each of its samples draws with.


class _Failure(NamedTuple):
    """Why a call gave no results."""

    cause: str
    error: BaseException | None  # What the user's code raised.
    row: int | None  # Among the request's samples, if one of them is to blame.


_Outcome = list[list[Array]] | _Failure  # For each of a request's samples, each output.


@dataclass(frozen=True)
class Caller:
    """Calls the function of one `fn.python_function` for each batch."""

    function: Callable[..., Any]
    inputs: Sequence[Edge]
    results: list[Result]
    batched: bool
    passes_rng: bool
    keeps_geometry: bool
    workers: int | None  # None runs it in this process, as 0 does, but seeds no generator.
    _generators: dict[int, list[Any]] = field(default_factory=dict)  # Its own, in the last epoch.

    def __call__(
        self, rows: Rows, values: list[Array | Ragged], backend: Backend
    ) -> _Returns | Work[_Returns]:
        columns = [_samples(edge, value) for edge, value in zip(self.inputs, values, strict=True)]
        key, samples, ids = rows.key(), rows.samples.tolist(), rows.sample_ids.tolist()
        if self.batched:
            requests = [_Request(samples[0], columns, key, rows.epoch, ids)]
        else:
            requests = [
                _Request(sample, [column[row] for column in columns], key, rows.epoch, [ids[row]])
                for row, sample in enumerate(samples)
            ]
        if self.workers:
            return self._in_workers(rows, requests, backend)
        if self.workers is None:
            return self._gather(rows, list(map(self._attempt, requests)), backend)
        with seeded_for_now(key):  # The training loop's own draws go on undisturbed.
            return self._gather(rows, list(map(self._seeded_attempt, requests)), backend)

    def _in_workers(self, rows: Rows, requests: list[_Request], backend: Backend) -> Work[_Returns]:
        start = partial(Workers, self.workers or 0, self._serve, rows.node)
        outcomes = yield from backend.service(rows.node, start).results(rows.epoch, requests)
        return self._gather(rows, outcomes, backend)

    def _gather(self, rows: Rows, outcomes: list[_Outcome], backend: Backend) -> _Returns:
        failures = {row: each for row, each in enumerate(outcomes) if isinstance(each, _Failure)}
        if not failures:
            made = chain.from_iterable(cast(list[list[list[Array]]], outcomes))
            return _Returns(list(map(list, zip(*made, strict=True))), backend.host_memory)
        cause, error, row = failures[min(failures)]
        if self.batched:
            whole = f"the batch of samples {rows.samples.tolist()}"
            where = whole if row is None else f"sample {rows.samples[row]}"
            raise DataError(f"{rows.node}, at {where}: {cause}") from error
        node, advice = str(rows.node), "Correct the function or the sample"
        raise BadSamples(
            {row: Fault(node, f"{f.cause}. {advice}", advised=True) for row, f in failures.items()}
        ) from error

    def _serve(self, request: Any) -> _Outcome:
        """What a worker does with a request."""
        if isinstance(outcome := self._seeded_attempt(request), _Failure) and outcome.error:
            return outcome._replace(error=portable(outcome.error))
        return outcome

    def _seeded_attempt(self, request: _Request) -> _Outcome:
        if request.epoch not in self._generators:
            self._generators.clear()
            self._generators[request.epoch] = generators_in(self.function)
        key = random_key.__wrapped__(request.key, request.epoch, *request.ids)
        reseed(self._generators[request.epoch], key)
        seed_all(key)
        return self._attempt(request)

    def _attempt(self, request: _Request) -> _Outcome:
        keywords: dict[str, Any] = {}
        if self.passes_rng:
            generators = [_generator(request, id) for id in request.ids]
            keywords["rng"] = generators if self.batched else generators[0]
        pairs = zip(self.inputs, request.inputs, strict=True)
        arguments = [_own_batch(*pair) if self.batched else _own(pair[1]) for pair in pairs]
        made, row, count = list[list[Array]](), None, len(request.ids)
        try:
            returned = self._split(self.function(*arguments, **keywords))
            if not self.batched:
                return [self._conform(returned)]
            if any(not hasattr(each, "__len__") or len(each) != count for each in returned):
                raise Misfit(f"no array or list of {count} samples")
            for values in zip(*returned, strict=True):
                row = len(made)
                made.append(self._conform(values))
        except Exception as error:
            reraise_unless_bad_sample(error)
            return _Failure(_cause(error), _original(error), row)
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


def _own_batch(edge: Edge, samples: Any) -> Any:
    has_one_shape = edge.info.shape is not None and edge.info.kind != Kind.TEXT
    return np.array(samples) if has_one_shape else [_own(sample) for sample in samples]


def _generator(request: _Request, id: int) -> np.random.Generator:
    """Users' results depend on exactly how it is made."""
    counter = np.array([0, 0, request.epoch, id], np.uint64)
    return np.random.Generator(np.random.Philox(counter=counter, key=request.key))


def _cause(error: Exception) -> str:
    if isinstance(error, Misfit):
        return f"the function returned {error}"
    return f"the function raised {type(error).__name__}: {error}"


def _original(error: Exception) -> BaseException | None:
    return error.__cause__ if isinstance(error, Misfit) else error
