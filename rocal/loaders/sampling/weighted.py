"""The samplers that decide how often each sample comes."""

import base64
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError, GraphError
from rocal.graph.arguments import flag, integer
from rocal.graph.ragged import owners, places
from rocal.graph.rows import RowIds, random_key
from rocal.loaders.sampling import drawing
from rocal.loaders.sampling.epochs import Division, Epoch
from rocal.loaders.sampling.lineup import Settled
from rocal.loaders.sampling.selection import Selection
from rocal.loaders.sampling.strategy import SamplerLineup, Strategy, class_numbers, copied, digest

MAX_ROWS = 2**31  # In an epoch that a sampler lists.


class Weighted(Strategy):
    """Draws samples with chances in proportion to their weights, as torch's WeightedRandomSampler.

    Args:
        weights: A number for each sample, or the name of a field that has them.
        num_samples: The rows in an epoch, for all ranks together. By default one for each sample,
            or without replacement for each whose weight is not 0.
        replacement: Whether a sample may come more than once in an epoch.
    """

    def __init__(
        self,
        weights: Sequence[float] | Array | str,
        num_samples: int | None = None,
        replacement: bool = True,
    ) -> None:
        self._first = weights if isinstance(weights, str) else _scaled(weights)
        self._latest: Array | None = None  # From `set_weights`.
        self._count = num_samples
        if num_samples is not None:
            self._count = integer("num_samples", num_samples, 1, MAX_ROWS)
        self._replacement = flag("replacement", replacement)

    def set_weights(self, weights: Sequence[float] | Array) -> None:
        """Replaces the weights from the next epoch on. Give every rank the same ones."""
        self._latest = _scaled(weights)

    def _bind(self, selection: Selection, shuffles: bool) -> SamplerLineup:
        return _WeightedLineup(selection, self)


def _scaled(weights: Any) -> Array:
    """Checks weights, and returns them as float32 with the largest from 0.5 up to 1.

    They are scaled by a power of two, which rounds nothing.
    """
    values = np.asarray(weights)
    if values.ndim != 1 or values.dtype.kind not in "biuf":
        raise ArgumentError(f"weights must be numbers, not {values.dtype} {list(values.shape)}")
    values = values.astype(np.float64, copy=False)
    if len(wrong := np.flatnonzero(~np.isfinite(values) | (values < 0))):
        raise ArgumentError(
            f"weights must be 0 or more, and number {wrong[0]} is {values[wrong[0]]}"
        )
    if not values.any():
        raise ArgumentError("weights cannot all be 0")
    return np.ldexp(values, -np.frexp(values.max())[1]).astype(np.float32)


class _WeightedLineup(SamplerLineup):
    """The lineup of Weighted.

    When an epoch's rows are first wanted, it settles on the weights from the latest `set_weights`,
    or on None if there was no such call.
    """

    settles_late = True

    def __init__(self, selection: Selection, sampler: Weighted) -> None:
        super().__init__(selection)
        self._sampler, self._replacement = sampler, sampler._replacement
        self._first = _scaled(selection.values("weights", sampler._first))
        usual = len(selection) if self._replacement else int(np.count_nonzero(self._first))
        self._count = sampler._count or usual
        self._check_enough(self._first)
        self.description = f"Weighted(#{digest(self._first)}, {self._count}, {self._replacement})"

    def epoch(self, number: int, division: Division, settled: Settled) -> Epoch:
        def line() -> RowIds:
            given = settled.get(self.name, self._sampler._latest)
            weights = self._first if given is None else self._checked(given)
            settled[self.name] = given
            draw = drawing.with_replacement if self._replacement else drawing.without_replacement
            return self.rows_at(draw(division.key(self.name, number), weights, self._count))

        return self.dealt(number, division, self._count, line)

    def save(self, settled: Settled) -> dict[str, dict[str, Any]]:
        latest = self._sampler._latest
        saved = {} if latest is None else {"weights": _as_text(latest)}
        if (present := settled.get(self.name, latest)) is not latest:
            saved["epoch_weights"] = _as_text(present)
        return {self.name: saved} if saved else {}

    def restore(self, saved: Mapping[str, Any], number: int, division: Division) -> Settled:
        own = saved.get(self.name, {})
        latest = self._from_text(own.get("weights"))
        if "epoch_weights" in own:
            return {self.name: self._from_text(own["epoch_weights"])}
        return {self.name: latest}

    def resume(self, saved: Mapping[str, Any]) -> None:
        self._sampler._latest = self._from_text(saved.get(self.name, {}).get("weights"))

    def _from_text(self, text: Any) -> Array | None:
        if not text:
            return None
        try:
            most = 4 * max(self.selection.total, len(self.selection))
            weights = np.frombuffer(
                zlib.decompressobj().decompress(base64.b64decode(text), most), "<f4"
            )
        except (TypeError, ValueError, zlib.error):
            raise ArgumentError("the state's weights are damaged") from None
        self._checked(weights)
        return weights

    def _checked(self, given: Array) -> Array:
        try:
            self._check_enough(weights := _scaled(self.selection.values("weights", given)))
        except ArgumentError as error:
            raise GraphError(f"after set_weights(), {error}").at(self.selection.reader) from None
        return weights

    def _check_enough(self, weights: Array) -> None:
        if not self._replacement and (count := np.count_nonzero(weights)) < self._count:
            raise ArgumentError(
                f"{self._count} samples are to be drawn without replacement, and only {count} "
                "have a weight above 0. Lower num_samples"
            )


def _as_text(weights: Array | None) -> str:
    if weights is None:
        return ""
    return base64.b64encode(zlib.compress(weights.astype("<f4").tobytes(), 1)).decode()


class Balanced(Strategy):
    """Takes each class equally often, in an epoch that has as many rows as there are samples.

    No sample comes again before all the others of its class have come.

    Args:
        classes: A number or a name for each sample, or the name of a field that has them. By
            default the reader's labels.
    """

    def __init__(self, classes: Sequence[Any] | Array | str | None = None) -> None:
        self._classes = copied(classes)

    def _bind(self, selection: Selection, shuffles: bool) -> SamplerLineup:
        return _BalancedLineup(selection, class_numbers(selection, self._classes))


class _BalancedLineup(SamplerLineup):
    """The lineup of Balanced. If the rows do not divide evenly, each epoch draws the classes that
    get one more."""

    def __init__(self, selection: Selection, classes: Array) -> None:
        super().__init__(selection)
        self._classes, self.description = classes, f"Balanced(#{digest(classes)})"

    def epoch(self, number: int, division: Division, settled: Settled) -> Epoch:
        size, key = len(self._classes), division.key(self.name, number)

        def line() -> RowIds:
            count = int(self._classes.max()) + 1
            gets_one_more = drawing.shuffled(random_key(key, "more"), count) < size % count
            shares = size // count + gets_one_more
            members = drawing.Members(random_key(key, "members"), self._classes)
            taken = members.take(owners(shares), places(shares))
            return self.rows_at(taken[drawing.shuffled(key, size)])

        return self.dealt(number, division, size, line)


class Repeated(Strategy):
    """Repeated augmentation, as timm's RepeatAugSampler: each sample that an epoch takes comes
    `times` times in the same step, with other draws. The epoch keeps its length, so it takes one
    sample in `times`. A step's rows are shuffled among its ranks.
    """

    def __init__(self, times: int) -> None:
        self._times = integer("times", times, 1, 2**16)

    def _bind(self, selection: Selection, shuffles: bool) -> SamplerLineup:
        return _RepeatedLineup(selection, self._times)


class _RepeatedLineup(SamplerLineup):
    """The lineup of Repeated. Shuffling each step keeps MixUp from blending a sample with its own
    repeat."""

    def __init__(self, selection: Selection, times: int) -> None:
        super().__init__(selection)
        self._times, self.description = times, f"Repeated({times})"

    def epoch(self, number: int, division: Division, settled: Settled) -> Epoch:
        size, key = len(self.selection), division.key(self.name, number)

        def line() -> RowIds:
            steps = np.arange(size) // (division.batch_size * division.sampling.num_shards)
            mixed = np.argsort(steps * size + drawing.shuffled(random_key(key, "steps"), size))
            return self.rows_at(drawing.shuffled(key, size)[mixed // self._times])

        return self.dealt(number, division, size, line)
