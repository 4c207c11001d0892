"""Flattens values that are nested in tuples, lists and dicts, and nests them again.

The outline of `{"image": a, "target": (b, c)}` is `{"image": None, "target": (None, None)}`. A
sample's fields and a graph's outputs both have one.
"""

from collections.abc import Iterator, Mapping
from typing import Any

Key = tuple[Any, ...]  # The subscripts that lead to one of the values.
# The same tuples, lists and dicts, with None for each value.
Outline = dict[Any, "Outline"] | tuple["Outline", ...] | list["Outline"] | None


def outline_of(nested: object) -> Outline:
    if isinstance(nested, Mapping):
        return {key: outline_of(item) for key, item in nested.items()}
    if isinstance(nested, list):
        return [outline_of(item) for item in nested]
    return tuple(map(outline_of, nested)) if isinstance(nested, tuple) else None


def without_empties(outline: Outline) -> Outline:
    """The same, with each empty tuple, list or dict taken for a value."""
    if not outline:
        return None
    if isinstance(outline, dict):
        return {key: without_empties(inner) for key, inner in outline.items()}
    return type(outline)([without_empties(inner) for inner in outline])


def keys_of(outline: Outline) -> Iterator[Key]:
    """The subscripts that lead to each value, such as `("target", 0)`."""
    if outline is None:
        yield ()
        return
    for key, inner in outline.items() if isinstance(outline, dict) else enumerate(outline):
        yield from ((key, *rest) for rest in keys_of(inner))


def leaves_of(nested: Any, outline: Outline) -> Iterator[Any]:
    """The values, in the outline's order."""
    for key in keys_of(outline):
        value = nested
        for each in key:
            value = value[each]
        yield value


def arrange(outline: Outline, values: Iterator[Any]) -> Any:
    """The reverse of `leaves_of`."""
    if isinstance(outline, dict):
        return {key: arrange(inner, values) for key, inner in outline.items()}
    if outline is None:
        return next(values)
    return type(outline)([arrange(inner, values) for inner in outline])


def is_by_sample(outline: Outline) -> bool:
    """Among a graph's outputs, a list of one dict stands for a list with a dict for each sample."""
    return isinstance(outline, list) and len(outline) == 1 and isinstance(outline[0], dict)


def arrange_batch(outline: Outline, values: Iterator[Any]) -> Any:
    """As `arrange`, for outputs that can each be indexed by row."""
    if isinstance(outline, dict):
        return {key: arrange_batch(inner, values) for key, inner in outline.items()}
    if outline is None:
        return next(values)
    if is_by_sample(outline):
        columns = [next(values) for _ in keys_of(outline)]
        rows = range(len(columns[0]) if columns else 0)
        return [arrange(outline[0], (column[row] for column in columns)) for row in rows]
    return type(outline)([arrange_batch(inner, values) for inner in outline])


def subscripts(key: Key) -> str:
    """A key as Python would write it, such as `['target'][0]`."""
    return "".join(f"[{each!r}]" for each in key)
