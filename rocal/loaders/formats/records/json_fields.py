"""Edges for the fields in a WebDataset sample's JSON, such as `samples["json"]["width"]`."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

import msgspec
import numpy as np

from rocal._dtypes import NUMBER_DTYPES, Array
from rocal.backends.tasks import Files
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Compute
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.outline import Key, subscripts
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.graph.walk import table_of
from rocal.loaders.formats.field_types import BUILTIN_DTYPES, MAX_ITEM_WIDTH
from rocal.loaders.formats.records.specs import listed
from rocal.runtime.survey import survey
from rocal.types import DType

# How many samples to look at for a field's type: at first, and if none of those has the field.
_EXAMPLES = (64, 1024)
_DTYPES = {"b": DType.UINT8, "i": DType.INT64, "u": DType.INT64, "f": DType.FLOAT64, "U": DType.STR}


class JsonEdge(Edge):
    """The text of a JSON member, or one of its fields. Subscripts give the fields within."""

    def __init__(self, own: Edge | None, parsed: Edge, key: Key = ()) -> None:
        """`own` is None for a field, whose node is declared only when an op uses it.

        That is because `edge["a"]` may only be a step on the way to `edge["a"]["b"]`.
        """
        super().__init__((parsed if own is None else own).node)
        self._own, self._parsed, self._key = own, parsed, key
        self._inner: dict[Any, JsonEdge] = {}
        self._taken: dict[str, Edge] = {}

    def __getitem__(self, key: str | int) -> "JsonEdge":
        if key not in self._inner:
            self._inner[key] = JsonEdge(None, self._parsed, (*self._key, key))
        return self._inner[key]

    __iter__ = None  # Or Python would iterate by subscripts, without end.

    @property
    def info(self) -> TensorInfo:
        return self._used_by(None, {}).info

    def get(self, key: str | int, default: Any = None, dtype: DType | str | None = None) -> Edge:
        """A field, with a value for the samples that lack it, or with a dtype of your choice."""
        if default is None and dtype is None:
            return self[key]
        path = (*self._key, key)
        dtype = BUILTIN_DTYPES.get(dtype, dtype)
        if (name := f"{self._name(path)} ({default!r}, {dtype})") not in self._taken:
            self._taken[name] = _field(self._parsed, list(path), default, dtype, name=name)
        return self._taken[name]

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> Edge:
        if self._own is None:
            self._own = _field(self._parsed, list(self._key), name=self._name(self._key))
            self.node = self._own.node
        return self._own

    def _name(self, key: Key) -> str:
        return self._parsed.node.name.removesuffix(".parsed") + subscripts(key)


@op("readers.json")
def parsed_json(files: Edge) -> Compute:
    def evaluate(rows: Rows) -> Any:
        texts = _texts(rows[files])
        try:
            values = list(map(msgspec.json.decode, texts))
        except (msgspec.MsgspecError, UnicodeError, RecursionError):
            values = list(map(_leniently, texts))
        wrong = np.array([isinstance(value, Exception) for value in values])
        rows.refuse_where(wrong, lambda row: f"its JSON is malformed: {values[row]}")
        return values

    return Compute(TensorInfo.opaque(), evaluate)


def _texts(files: Files) -> list[memoryview]:
    data, samples = files.buffer.array().data, files.samples
    return [
        data[at : at + size]
        for at, size in zip(samples["offset"].tolist(), samples["size"].tolist(), strict=True)
    ]


def _leniently(text: memoryview) -> Any:
    """Parses with Python's json, which also takes NaN and a byte order mark.

    An error is returned.
    """
    try:
        return json.loads(bytes(text)) if text else None  # A missing member may be made empty.
    except (ValueError, RecursionError) as error:
        return error.with_traceback(None)


def _value_at(value: Any, path: list[Any]) -> Any:
    """Follows a path of keys and indices into parsed JSON. Returns None if it leads nowhere."""
    for key in path:
        if isinstance(value, dict):
            value = value.get(key)
        elif isinstance(value, list) and isinstance(key, str):  # A list of objects.
            value = [_value_at(item, [key]) for item in value]
        elif isinstance(value, list) and -len(value) <= key < len(value):
            value = value[key]
        else:
            return None
    return value


def _as_array(value: Any) -> Array | None:
    """A JSON value as an array, or None if it is not regular numbers or text."""
    try:
        array = np.array(value)
    except (ValueError, OverflowError):
        return None
    mixed = array.dtype.kind == "U" and array.ndim and not all(isinstance(v, str) for v in value)
    return array if array.dtype.kind in _DTYPES and not mixed else None


def _examples(parsed: Edge, path: list[Any], default: Any) -> list[Array]:
    """Some values of the field at `path`, from samples spread over the data set."""
    size, documents = len(table_of(parsed)), []
    for count in _EXAMPLES:
        samples = np.unique(np.linspace(0, size - 1, count).astype(np.int64))
        documents = [each for _, values in survey(parsed.node, samples) for each in values]
        values = [value for each in documents if (value := _value_at(each, path)) not in (None, [])]
        if values:
            break
    if not (values := values or ([] if default is None else [default])):
        keys = {key for each in documents if isinstance(each, dict) for key in each}
        raise DataError(
            f"{subscripts(tuple(path))} is in the JSON of none of the {len(samples)} samples that "
            f"were looked at. Their keys are {listed(keys)}"
        )
    if not (arrays := [each for each in map(_as_array, values) if each is not None]):
        raise ArgumentError(f"it is neither numbers nor text, but such as {values[0]!r:.80}")
    return arrays


def _info_of(examples: list[Array], dtype: DType | str | None) -> TensorInfo:
    """The type of a field that has these values. `dtype` is the user's choice, if any."""
    kinds: list[str] = [each.dtype.kind for each in examples]
    usual = max(_DTYPES, key=kinds.count)
    # JSON writes a whole number as an integer, even among floats.
    found = _DTYPES["f" if usual == "i" and "f" in kinds else usual]
    chosen = DType._parse(dtype, "dtype", (*NUMBER_DTYPES, DType.STR), default=found)
    first = examples[kinds.index(usual)]
    if not first.ndim:
        return TensorInfo.numbers(chosen)
    alike = all(each.shape[1:] == first.shape[1:] for each in examples)
    if alike and (first.ndim == 1 or first.shape[-1] <= MAX_ITEM_WIDTH):
        return TensorInfo.lists(chosen, first.shape[1:])
    return TensorInfo.numbers(chosen, (None,) * first.ndim)


def _fitted(value: Any, info: TensorInfo) -> Array | None:
    """A JSON value as an array of the edge's type, or None if it does not fit that type."""
    if (array := _as_array(value)) is None or info.sides is None:
        return None
    if array.shape == (0,) and info.rank:
        dtype = str if info.dtype == DType.STR else info.dtype
        return np.zeros([side or 0 for side in info.sides], dtype)
    sides = zip(info.sides, array.shape, strict=False)
    if array.ndim != info.rank or any(wanted not in (None, side) for wanted, side in sides):
        return None
    return _converted(array, info.dtype)


def _converted(array: Array, dtype: DType) -> Array | None:
    if dtype == DType.STR or array.dtype.kind == "U":
        return array.astype(str) if dtype == DType.STR else None
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
    return converted if converted.dtype.kind == "f" or np.array_equal(converted, array) else None


@op("readers.json_field")
def _field(
    parsed: Edge, path: list[Any], default: Any = None, dtype: DType | str | None = None
) -> Compute:
    info = _info_of(_examples(parsed, path, default), dtype)
    if dtype is None and isinstance(default, float) and info.dtype != DType.STR:
        info = replace(info, dtype=DType.FLOAT64)
    if default is not None and _fitted(default, info) is None:
        raise ArgumentError(f"the default, {default!r}, is not {info}")

    def refuse(rows: Rows, values: dict[int, Any]) -> NoReturn:
        causes, advice = {}, f"Take it with .get({path[-1]!r}, default=..., dtype=...)"
        for row, value in values.items():
            held = "nothing" if value is None else f"{value!r:.80}"
            causes[row] = f"its JSON has {held} at {subscripts(tuple(path))}, not {info}"
            # The guess at the dtype is at fault, so the sample must not be skipped.
            if dtype is None and _fitted(value, replace(info, dtype=DType.FLOAT64)) is not None:
                place = table_of(parsed).path(int(rows.indices[row]))
                raise DataError.in_file(place, f"{causes[row]}. {advice}", rows.node)
        rows.refuse(causes, advice)

    def evaluate(rows: Rows) -> Array | Ragged:
        given = (_value_at(document, path) for document in rows[parsed])
        values = [default if value is None else value for value in given]
        # The usual case takes one call. With several types, NumPy would convert some of them.
        whole = None if info.rank or len(set(map(type, values))) > 1 else _as_array(values)
        if (
            whole is not None
            and whole.ndim == 1
            and (found := _converted(whole, info.dtype)) is not None
        ):
            return found
        arrays = [_fitted(value, info) for value in values]
        if wrong := [row for row, array in enumerate(arrays) if array is None]:
            refuse(rows, {row: values[row] for row in wrong})
        fitted = [array for array in arrays if array is not None]
        return Ragged.of_arrays(fitted) if info.rank else np.array(fitted)

    return Compute(info, evaluate)
