"""The type of a record's field, as the user states it or as some records show it."""

import codecs
import difflib
import math
import re
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from rocal.errors import ArgumentError, DataError, printable
from rocal.graph.arguments import integer
from rocal.loaders.formats.messages import a_few
from rocal.loaders.formats.paths import common_prefix
from rocal.loaders.formats.records.table import Outline, RecordTable, ValueKind

# The most records and bytes to look at for a field: at first, and if none of those has it.
GLANCE, _SEARCH = (64, 32 << 20), (1024, 256 << 20)
_LISTED_KEYS = 40
_MISSPELT_FROM = 0.8  # difflib's ratio for five letters of which two are swapped.
# By convention these have a value for each object, though every record seen may have one object.
_PER_OBJECT = re.compile(r"(^|/)(objects?|bbox(es)?)/")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x1f]")
_KINDS = {
    int: ValueKind.INTEGERS,
    float: ValueKind.FLOATS,
    str: ValueKind.STRINGS,
    bytes: ValueKind.STRINGS,
}
_NUMBER_TYPES = {ValueKind.INTEGERS: int, ValueKind.FLOATS: float}
_TF_TYPES = {"int64": int, "float32": float, "string": None}


@dataclass(frozen=True)
class Spec:
    """The type and shape of a field, and what stands in for it where it is missing."""

    type: type | None  # int, float, str or bytes. None lets the data choose str or bytes.
    shape: tuple[int, ...] | None = ()  # None for a list of any length.
    default: tuple[Any, ...] | None = None  # The values of a record that lacks the field.
    guessed: bool = False  # Whether the shape is only what some records were seen to have.
    beside: frozenset[str] = field(default=frozenset(), compare=False)  # The reader's other keys.

    def __str__(self) -> str:
        """Saved states have a fingerprint of this, so it must not change."""
        return f"{self.type and self.type.__name__} {self.shape} {self.default}"

    @property
    def kind(self) -> ValueKind:
        return _KINDS[self.type or bytes]


def parse_specs(argument: str, given: object) -> dict[str, Spec]:
    """Parses an argument such as `features={"label": int}`."""
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise ArgumentError(f'{argument} must be a dict such as {{"label": int}}, not {given!r}')
    return together({key: _parse(f"{argument}[{key!r}]", value) for key, value in given.items()})


def together(specs: dict[str, Spec]) -> dict[str, Spec]:
    """Tells each spec the reader's other keys, so that none of those is taken for a misspelling."""
    keys = frozenset(specs)
    return {key: replace(spec, beside=keys) for key, spec in specs.items()}


def _parse(name: str, value: Any) -> Spec:
    match value:
        case type() if value in _KINDS:
            spec = Spec(value)
        case [type() as item] if item in _KINDS:
            spec = Spec(item, None)
        case (type() as item, shape) if item in _KINDS:
            spec = Spec(item, _shape(name, shape))
        case _ if type(value).__name__ in ("FixedLenFeature", "VarLenFeature"):
            spec = _parse_tf(name, value)
        case _:
            raise ArgumentError(
                f"{name} must be bytes, str, int or float, a list such as [int], a shape such as "
                f"(float, 4), a FixedLenFeature or a VarLenFeature, not {value!r}"
            )
    if spec.type is bytes and spec.shape != ():
        raise ArgumentError(f"{name}: a sample can have one bytes value in a field, but no list")
    return spec


def _shape(name: str, shape: Any) -> tuple[int, ...]:
    sizes = list(shape) if isinstance(shape, Iterable) else [shape]
    return tuple(integer(f"each size in {name}", size, 1) for size in sizes)


def _parse_tf(name: str, feature: Any) -> Spec:
    if (dtype := getattr(feature.dtype, "name", feature.dtype)) not in _TF_TYPES:
        raise ArgumentError(f"{name} must have dtype int64, float32 or string, not {dtype}")
    shape = _shape(name, feature.shape) if hasattr(feature, "shape") else None
    spec = Spec(_TF_TYPES[dtype] or (None if shape == () else str), shape)
    if shape is None or (default := getattr(feature, "default_value", None)) is None:
        return spec
    try:
        values = np.asarray(default, object if dtype == "string" else None).reshape(-1)
        if dtype == "string":
            items = [item.encode() if isinstance(item, str) else b"" + item for item in values]
        else:
            items = values.astype(dtype, casting="same_kind").tolist()
    except (TypeError, ValueError):
        items = []
    if len(items) != math.prod(shape):
        raise ArgumentError(f"{name}: {default!r} is no default for {dtype} {list(shape)}")
    return replace(spec, default=tuple(items))


def resolve_spec(table: RecordTable, key: str, spec: Spec | None) -> Spec:
    """Completes a field's spec from some of the records, and checks that they have the field."""
    names = table.format.stored_names(key)
    for effort in (GLANCE, _SEARCH):
        surveyed = table.survey(*effort)
        readable = {index: fields for index, fields in surveyed.items() if fields is not None}
        seen = [fields[name] for fields in readable.values() for name in names if name in fields]
        if seen:
            break
    else:
        if readable:
            _report_absent(table, key, spec, readable, len(surveyed))
    if spec:
        return spec if spec.type else replace(spec, type=_string_type(seen, spec.default))
    if not readable:  # Reading will tell why.
        return Spec(bytes)
    return _guess(key, seen, len(readable))


def _report_absent(
    table: RecordTable,
    key: str,
    spec: Spec | None,
    readable: Mapping[int, Mapping[str, Outline]],
    looked_at: int,
) -> None:
    """For a key that no record was seen to have: raises DataError, or warns if it may be rare."""
    index, fields = next(iter(readable.items()))
    looked = f"the {looked_at} {table.format.record}s that were looked at"
    problem = f"{key!r} is in none of {looked}. {table.path(index)} has {listed(fields)}"
    # Writers may leave out an empty list, and the records not seen may have this one.
    rare = spec and spec.shape is None and looked_at < len(table)
    if not spec or not (rare or spec.default):
        raise DataError(problem)
    stored = {name for each in readable.values() for name in each}
    known = {name for other in spec.beside for name in table.format.stored_names(other)}
    if meant := _probably_meant(key, stored - known):
        raise DataError(
            f"{problem}. Did you mean {meant!r}? If not, list both in `{table.format.field}s=`"
        )
    warnings.warn(printable(problem), stacklevel=1)


def _probably_meant(key: str, stored: set[str]) -> str | None:
    """The stored key that `key` may be a mistake for.

    It finds "label" for "lable" or "Label", and "image/class/label" for "label".
    """
    for name in sorted(stored):
        ours, theirs = (f"/{each.lower()}" for each in (key, name))
        if ours.endswith(theirs) or theirs.endswith(ours):
            return name
        # In "image/class/text" and "image/class/label", what they share says nothing.
        shared = common_prefix([ours, theirs]).rfind("/") + 1
        likeness = difflib.SequenceMatcher(None, ours[shared:], theirs[shared:200]).ratio()
        if likeness >= _MISSPELT_FROM:
            return name
    return None


def _guess(key: str, seen: list[Outline], records: int) -> Spec:
    """Infers a spec from what `records` records were `seen` to hold."""
    if not (kind := next((outline.kind for outline in seen if outline.kind), None)):
        raise DataError(f"{key!r} has no values to tell its type by. Give the type in `features`")
    item = _NUMBER_TYPES.get(kind) or _string_type(seen)
    single = [outline.length for outline in seen] == [1] * records and not _PER_OBJECT.search(key)
    return Spec(item, () if single or item is bytes else None, guessed=item is not bytes)


def _string_type(seen: list[Outline], default: tuple[Any, ...] | None = None) -> type:
    """Decides whether a field's strings are text or bytes, from how they start."""
    starts = [outline.start for outline in seen] + list(default or ())
    try:
        texts = [codecs.getincrementaldecoder("utf-8")().decode(start) for start in starts]
    except UnicodeError:
        return bytes
    return bytes if not texts or any(map(_CONTROL.search, texts)) else str


def listed(keys: Iterable[str]) -> str:
    """Fields' names, for a message."""
    return a_few([repr(key[:200]) for key in sorted(keys)], _LISTED_KEYS) or "none"
