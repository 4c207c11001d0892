"""Checks of an op's arguments. Each returns the value in the form that planning uses."""

import math
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Literal, cast

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Compute
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import Edge, Node, edges_in, or_default, part, settle
from rocal.graph.rows import Rows
from rocal.graph.walk import from_data
from rocal.types import DType

# A constant, or an edge with one number for each sample.
PerSample = float | Edge
PerChannel = PerSample | Sequence[PerSample]

_IN_WORDS = {
    Kind.FILE: "encoded files",
    Kind.IMAGE: "images",
    Kind.MASK: "images",
    Kind.ARRAY: "numbers",
    Kind.LIST: "numbers",
}


def kind_of(value: object) -> str:
    """What an argument is, in the words of an error message."""
    if not isinstance(value, Edge):
        return f"a {type(value).__name__}"
    return _IN_WORDS.get(value.info.kind, value.info.kind)


def is_images(value: object) -> bool:
    return isinstance(value, Edge) and value.info.is_images


def is_numbers(value: object) -> bool:
    return isinstance(value, Edge) and value.info.is_numbers


def edge_of(
    kind: Literal["encoded files", "images", "numbers"], value: object, name: str = "its input"
) -> Edge:
    """Refuses anything but an edge of that kind."""
    if not isinstance(value, Edge) or kind_of(value) != kind:
        source = f" from {value.node}" if isinstance(value, Edge) else ""
        undecoded = kind == "images" and kind_of(value) == "encoded files"
        advice = ". Decode them with fn.decoders.image" if undecoded else ""
        raise ArgumentError(f"{name} must be {kind}, not {kind_of(value)}{source}{advice}")
    return value


def _limits(low: float, high: float) -> str:
    if high < math.inf:
        return f" from {low:.12g} to {high:.12g}"
    return f" of at least {low:.12g}" if low > -math.inf else ""


def plain(value: Any) -> Any:
    """Arrays and tuples become lists, and NumPy's and torch's scalars become Python's."""
    if isinstance(value, Fraction):
        return float(value)
    value = value.tolist() if hasattr(value, "tolist") and not isinstance(value, type) else value
    return list(value) if isinstance(value, tuple) else value


def as_list(value: object) -> list[Any]:
    """One value is a list of one."""
    values = plain(value)
    return values if isinstance(values, list) else [values]


def flattened(value: object) -> list[Any]:
    """As `as_list`, but the rows of a matrix are joined into one list."""
    return [each for row in as_list(value) for each in as_list(row)]


def is_zero(value: object) -> bool:
    """Whether a value is the constant 0. Unlike `== 0`, it is safe for arrays and edges."""
    return _is_within(plain(value), 0, 0)


def _is_within(value: Any, low: float, high: float) -> bool:
    finite = isinstance(value, int | float) and abs(value) <= sys.float_info.max
    return finite and bool(low <= value <= high)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not _is_within(value := plain(value), low, high):
        raise ArgumentError(f"{name} must be a number{_limits(low, high)}, not {value!r}")
    return float(value)


def integer(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> int:
    if not (_is_within(value := plain(value), low, high) and value % 1 == 0):
        raise ArgumentError(
            f"{name} must be a whole number{_limits(low, high)}, not {value!r}", name
        )
    return int(value)


def flag(name: str, value: object) -> bool:
    if not isinstance(value := plain(value), int) or value not in (0, 1):
        raise ArgumentError(f"{name} must be True or False, not {value!r}")
    return bool(value)


def optional_flag(name: str, value: object) -> bool | None:
    return None if value is None else flag(name, value)


def cumulative_weights(weights: object, count: int, choices: str) -> Array:
    """The running totals of an op's `weights`, which has one for each of `count` `choices`."""
    if not isinstance(given := plain(weights), list) or len(given) != count:
        raise ArgumentError(f"weights must have a number for each of {count} {choices}")
    totals = np.cumsum([number("weights", weight, 0, 1e30) for weight in given])
    if not totals[-1]:
        raise ArgumentError("weights cannot all be 0")
    return totals


def either(default: object = None, **spellings: Any) -> Any:
    """The value of an argument that has two names, as in `either(4, bits=bits, num_bits=num_bits)`.

    It is `default` if both are None. A saved state knows the argument by its first name.
    """
    given = [value for value in spellings.values() if value is not None]
    if len(given) > 1:
        raise ArgumentError("give {} or {}, but not both".format(*spellings))
    first, second = spellings
    settle(second, None, None)
    return or_default(first, given[0] if given else None, default)


def items(name: str, value: Any, count: int) -> list[Any]:
    """`count` values from a sequence of that length, or from one value that stands for all."""
    values = as_list(value)
    if len(values) not in (1, count):
        expected = "1 value" if count == 1 else f"1 or {count} values"
        raise ArgumentError(f"{name} must have {expected}, not {len(values)}")
    return values * (count // len(values))


@dataclass(frozen=True)
class _Column:
    """Takes one number of each sample's vector. Two that take the same are equal."""

    vectors: Node
    place: int

    def __call__(self, rows: Rows) -> Array:
        return rows.values[self.vectors][:, self.place]


def sides_of(value: Any) -> Any:
    """An edge that has a height and a width for each sample becomes an edge for each."""
    if not (is_numbers(value) and value.info.shape == (2,) and not value.info.sequence_length):
        return value

    def side(place: int) -> Edge:
        node = value.node
        action = Compute(
            TensorInfo.numbers(value.info.dtype),
            _Column(node, place),
            same_in_batch=node.same_in_batch,
            possible=None if node.possible is None else node.possible[:, place],
        )
        return part(action)

    return [side(0), side(1)]


def side_pair(name: str, value: Any, low: int, high: int = _native.MAX_SIDE) -> Array:
    """Two whole numbers of pixels, or one for both, as a [2, 1] array that goes with sizes."""
    return np.array([[integer(name, side, low, high)] for side in items(name, value, 2)])


def interval(name: str, value: Any, low: float, high: float = math.inf) -> tuple[float, float]:
    """A [lower, upper] range within the limits. One number stands for both ends."""
    start, end = (number(name, item, low, high) for item in items(name, value, 2))
    if start > end:
        raise ArgumentError(f"{name} must be [lower, upper], not {value!r}")
    return start, end


@dataclass(frozen=True)
class Param:
    """A checked per-sample argument: a constant, an edge, or a range to draw from.

    Called with a batch's rows, it gives the constant, or an array with a number for each row.
    """

    name: str
    constant: float | None = None
    edge: Edge | None = None
    # The limits of an edge's values, or with no constant and no edge, the range to draw from.
    low: float = -math.inf
    high: float = math.inf
    given: Edge | None = None  # What the user gave: `edge`, or the vectors that it is a column of.

    def __call__(self, rows: Rows) -> float | Array:
        if self.constant is not None:
            return self.constant
        if self.edge is None:
            return self.low + (self.high - self.low) * rows.uniform(stream=self.name)[0]
        values = rows[self.edge].reshape(-1)
        # Integers become floats, so that an op's arithmetic on them cannot overflow.
        values = values.astype(np.result_type(values, np.float32), copy=False)
        if rows.frames > 1 and not self.edge.info.sequence_length:
            values = values.repeat(rows.frames)
        if (wrong := ~np.isfinite(values) | (values < self.low) | (values > self.high)).any():
            self.refuse(rows, values, wrong, f"must be a number{_limits(self.low, self.high)}")
        return values

    @property
    def same_in_batch(self) -> bool:
        """Whether all the images of any one batch get the same, even the frames of sequences."""
        if self.edge is None:
            return self.constant is not None
        return self.edge.node.same_in_batch and not self.edge.info.sequence_length

    @property
    def most(self) -> float:
        """An upper bound on its values. It is infinite for an edge whose values are not listed."""
        if self.edge is None:
            return self.high if self.constant is None else self.constant
        return math.inf if self.edge.node.possible is None else float(self.edge.node.possible.max())

    @property
    def source(self) -> Hashable:
        """For a constant or an edge. Arguments with equal sources have the same values."""
        return self.constant if self.edge is None else cast(Compute, self.edge.node.action).evaluate

    def refuse(self, rows: Rows, values: Array, wrong: Array, rule: str) -> None:
        """Raises an error for those of an edge's values that break a rule.

        If the values come from the data, their samples are bad. Otherwise it is a GraphError.
        """
        assert self.given is not None
        cause, by_data = f"{self.name} {rule}, but {self.given.node} gave ", from_data(self.given)
        rows.refuse_where(
            wrong,
            lambda row: f"{cause}{values[row]:.7g}",
            "Correct the data, or the ops that work this number out from it" if by_data else "",
            graph_at_fault=not by_data,
        )

    def tries(self, rows: Rows, count: int) -> Array:
        """Its values for `count` attempts, as [count, N]. A range is drawn afresh each time."""
        if self.constant is None and self.edge is None:
            return self.low + (self.high - self.low) * rows.uniform(count, self.name)
        return np.broadcast_to(self(rows), (count, len(rows)))

    def then(self, function: Callable[[Any], Any]) -> float | Callable[[Rows], float | Array]:
        """Applies a function to its values. For a constant that is done now, and only once."""
        if self.constant is not None:
            return float(function(self.constant))
        return lambda rows: function(self(rows))


def param_table(rows: Rows, params: Sequence[Param]) -> Array:
    """The values of several arguments for a batch, as float64 [len(params), rows]."""
    table = np.empty((len(params), len(rows)))
    for place, param in enumerate(params):
        table[place] = param(rows)
    return table


def per_sample(
    name: str,
    value: object,
    low: float = -math.inf,
    high: float = math.inf,
    *,
    drawn: tuple[float, float] | None = None,
    whole: bool = False,
) -> Param:
    """Checks a per-sample argument, whose values must lie from `low` to `high`.

    If there is a range `drawn`, None means a uniform draw from it. With `whole`, a constant must be
    an integer.
    """
    if value is None and drawn:
        return Param(name, low=drawn[0], high=drawn[1])
    if not isinstance(value, Edge):
        return Param(name, constant=float((integer if whole else number)(name, value, low, high)))
    info = edge_of("numbers", value, name).info
    if info.shape not in ((), (1,), (info.sequence_length,)):
        raise ArgumentError(f"{name} must have one number a sample, unlike {value.node}")
    # A schedule's later values are checked now, and not after hours of training.
    for each in () if value.node.possible is None else value.node.possible.flat:
        if not low <= each <= high:
            raise ArgumentError(
                f"{name} must be a number{_limits(low, high)}, but {value.node} has {each:.7g}"
            )
    return Param(name, edge=value, low=low, high=high, given=value)


def per_sample_or_range(
    name: str, value: object, low: float = -math.inf, high: float = math.inf
) -> Param:
    """As `per_sample`, but a [lower, upper] pair means a uniform draw between the two."""
    if isinstance(plain(value), list):
        return per_sample(name, None, drawn=interval(name, value, low, high))
    return per_sample(name, value, low, high)


def fixed_list(name: str, value: Any, count: int) -> list[Param]:
    """Exactly `count` numbers, each of which may be per sample. Rows of a matrix are joined.

    As in rocAL, it may instead list `count` constants for each place in the batch.
    """
    values = flattened(value)
    if len(values) == count:
        return [per_sample(name, item) for item in values]
    if not values or len(values) % count:
        raise ArgumentError(f"{name} must have {count} numbers, not {len(values)}")
    return by_place(name, np.reshape([number(name, item) for item in values], (-1, count)))


def by_place(name: str, table: Array) -> list[Param]:
    """A Param for each column of a table, which has a row for each place in the batch.

    A table with one row gives every sample the same numbers.
    """

    def check(batch_size: int) -> None:
        if batch_size != len(table):
            raise ArgumentError(
                f"{name} has the numbers for {len(table)} samples, and a batch has {batch_size}. "
                "Give those for one sample, or for each in a batch"
            )

    def column(values: Array) -> Edge:
        def evaluate(rows: Rows) -> Array:
            if (places := rows.places()).max() >= len(values):  # A sampler chooses the batches.
                check_batch_size(rows.node, places.max() + 1)
            return values[places]

        info = TensorInfo.numbers(DType.FLOAT64)
        return part(Compute(info, evaluate, possible=values, check_batch_size=check))

    columns = table.T.astype(float)
    return [per_sample(name, each[0] if len(each) == 1 else column(each)) for each in columns]


def check_batch_size(node: Node, size: int) -> None:
    """Refuses a node whose arguments are for batches of another size."""
    if isinstance(node.action, Compute) and node.action.check_batch_size:
        try:
            node.action.check_batch_size(size)
        except ArgumentError as error:
            raise GraphError(str(error)).at(node) from None


def within(name: str, given: Param, low: float, high: float, whole: bool = False) -> Param:
    """Gives limits to one of the Params that `fixed_list` has returned."""
    value = given.constant if given.edge is None else given.edge
    return per_sample(name, value, low, high, whole=whole)


def check_frames(arguments: Iterable[object], length: int | None) -> None:
    """Refuses an argument that has a number for each frame, unless it has `length` of them.

    `length` is that of the op's sequences, or None if it works on single samples.
    """
    for edge in edges_in(list(arguments)):
        if (own := edge.info.sequence_length) not in (None, length):
            wanted = f"sequences of {length}" if length else "one number a sample"
            raise ArgumentError(
                f"{edge.node} has a number for each of {own} frames, but this is for {wanted}"
            )


def per_channel(name: str, value: object, channels: int, low: float = -math.inf) -> list[Param]:
    """A Param for each channel, from a list of them or from one value for all."""
    return [per_sample(name, item, low) for item in items(name, value, channels)]
