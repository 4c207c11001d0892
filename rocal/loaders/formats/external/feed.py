"""Takes samples from the user's object. Its first few samples show which edges to make."""

import inspect
import itertools
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from rocal._shortage import reraise_unless_bad_sample
from rocal.errors import ArgumentError, DataError
from rocal.graph.outline import Outline
from rocal.loaders.formats.external.fields import is_informative
from rocal.loaders.formats.external.samples import BadValue, Sample, describe, outline_of, take

_EXAMPLES = 8
_MAX_EXAMPLES = 256  # While some field has shown nothing but empty lists.


class Feed:
    """Takes samples from the user's object, by index or by going through it, and copies them."""

    def __init__(self, samples: Any) -> None:
        samples = _FrameRows(samples) if _is_frame(samples) else samples
        self.samples: Any = samples
        self.outline: Outline = None
        self.indexed = _is_indexed(samples)
        self.one_shot = not self.indexed and _is_one_shot(samples)
        # The process that took an iterable's examples, and the pass that they came from.
        self._begun: tuple[int, Iterator[Any]] | None = None

    def __getstate__(self) -> dict[str, Any]:
        if self.one_shot:
            raise TypeError(
                "a pipeline over a one-shot iterator cannot be pickled: give fn.external_source a "
                "generator function, or an object that can be iterated again"
            )
        return vars(self) | {"_begun": None}

    def examples(self) -> list[Sample]:
        """Takes the first few good samples, and sets `outline` from them.

        An iterable's samples are kept, so that its first epoch still has them.
        """
        if isinstance(self.samples, str | bytes | Mapping) or not (
            self.indexed or isinstance(self.samples, Iterable) or callable(self.samples)
        ):
            raise ArgumentError(
                "samples must be a data set, an iterable or a generator function, not "
                + describe(self.samples)
            )
        values = map(self._item, range(len(self.samples))) if self.indexed else self.open(0)
        seen: list[Sample | BadValue] = []
        examples: list[Sample] = []
        for value in _guarded(itertools.islice(values, _MAX_EXAMPLES)):
            if not examples and (value is None or isinstance(value, BadValue)):
                seen.append(value or BadValue("it is None"))
                continue
            if not examples:
                self.outline = outline_of(value)
            seen.append(sample := self.take(value))
            if isinstance(sample, Sample):
                examples.append(sample)
            if len(examples) >= _EXAMPLES and all(map(_is_settled, zip(*examples, strict=True))):
                break
        if not seen:
            raise DataError("the source has no samples")
        if not examples:
            problem = seen[0]
            assert isinstance(problem, BadValue)
            raise DataError(f"cannot read sample 0: {problem}") from problem.__cause__
        if not self.indexed:
            self._begun = os.getpid(), itertools.chain(seen, values)
        return examples

    def take(self, value: object) -> Sample | BadValue:
        return value if isinstance(value, Sample | BadValue) else take(value, self.outline)

    def items(self, indices: list[int]) -> list[Sample | BadValue]:
        if _is_instance(self.samples, "datasets", "Dataset"):  # Arrow is far quicker by the batch.
            try:
                return [self.take(value) for value in self.samples.__getitems__(indices)]
            except Exception as error:  # One by one, the sample at fault shows.
                reraise_unless_bad_sample(error)
        return [self.take(self._item(index)) for index in indices]

    def open(self, epoch: int) -> Iterator[Any]:
        """Starts a pass over an iterable.

        The iterator is made only of built-ins. A generator of ours would be ended for good by
        Ctrl-C.
        """
        if self._begun and self.one_shot:  # It is kept, in case an interrupt loses the result.
            return self._begun[1]
        begun, self._begun = self._begun, None
        if begun and (epoch, begun[0]) == (0, os.getpid()):
            return begun[1]
        try:
            values = iter(_iterable_for(self.samples, epoch))
        except Exception as error:
            return iter([Failure.raised(error, "the source")])
        return map(next, itertools.repeat(values))  # A `for` would call its __iter__ again.

    def _item(self, index: int) -> Any:
        try:
            return self.samples[index]
        except Exception as error:
            return BadValue.raised(error, "the source")


class _FrameRows:
    """A DataFrame's rows, as dicts. Its own subscripts are for columns."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __len__(self) -> int:
        return len(self._frame)

    def __getitem__(self, index: int) -> Any:
        if not hasattr(self._frame, "iat"):
            return self._frame.row(index, named=True)
        # A row that is taken whole would have its integers turned into floats.
        return {name: self._frame.iat[index, n] for n, name in enumerate(self._frame.columns)}


def _is_frame(samples: object) -> bool:
    return any(_is_instance(samples, module, "DataFrame") for module in ("pandas", "polars"))


class Failure(BadValue):
    """Stands for the exception that ended an iterable."""


def _iterable_for(samples: Any, epoch: int) -> Any:
    if isinstance(samples, Iterable):
        return samples
    return samples(epoch=epoch) if "epoch" in inspect.signature(samples).parameters else samples()


def _guarded(values: Iterator[Any]) -> Iterator[Any]:
    """Yields the values. If the iterator raises an exception, the last value is a Failure."""
    try:
        yield from values
    except Exception as error:
        yield Failure.raised(error, "the source")


def _is_settled(values: tuple[Any, ...]) -> bool:
    """Whether a field's values so far are enough to infer its type."""
    return any(map(is_informative, values)) or all(isinstance(value, BadValue) for value in values)


def _is_instance(value: object, module: str, name: str) -> bool:
    """As `isinstance`, but it does not import the class's library."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_indexed(samples: object) -> bool:
    sized = hasattr(type(samples), "__getitem__") and hasattr(type(samples), "__len__")
    return sized and not _is_instance(samples, "torch.utils.data", "IterableDataset")


def _is_one_shot(samples: object) -> bool:
    """Whether it is an iterator that cannot start again.

    Many classes are their own iterator, and rewind in `__iter__`. An `__iter__` that touches no
    attribute cannot be doing that.
    """
    if not isinstance(samples, Iterator):
        return False
    code = getattr(type(samples).__iter__, "__code__", None)
    return not (code and code.co_names)
