"""fn.class_ids."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Compute
from rocal.graph.arguments import kind_of, plain
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, verifying
from rocal.graph.ragged import Ragged, owners
from rocal.graph.rows import Rows
from rocal.graph.table import digest_of
from rocal.graph.walk import table_of
from rocal.runtime.survey import survey
from rocal.types import DType

__all__ = ["class_ids"]


class ClassEdge(Edge):
    """Class ids, which know their names."""

    @property
    def class_names(self) -> list[str]:
        """The classes, in order of id."""
        _ = self.node.action
        return list(self.node.class_names)


def class_ids(
    classes: Edge, *, class_names: Sequence[str] | None = None, name: str | None = None
) -> ClassEdge:
    """Numbers the classes that a column or another field names. The result is int64.

    The ids count from 0, in the sorted order of the names in the whole data set, before `subset`
    and `where`. The result's `class_names` lists them. A validation table gets the ids of the
    training table beside it, and a Hugging Face ClassLabel keeps its own. `class_names` states the
    order instead, and a sample of another class is then bad. A list of names gives a list of ids.
    """
    if own := getattr(classes, "_class_ids", None):  # A table has a quicker way.
        return own(class_names, name)
    return ClassEdge(_class_ids(classes, class_names, name=name).node)


def class_name(value: Any) -> str:
    """The class 1.0 is the class 1, and a letter is the same with its accent stored apart."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFC", text)


def sorted_names(values: Iterable[Any]) -> list[str]:
    """Numbers are in the order of their values, and text in that of its characters."""
    usual = (class_name(each) if isinstance(each, str) else each for each in values)
    return list(dict.fromkeys(map(class_name, sorted(usual))))


def check_distinct(names: Sequence[str], where: str) -> None:
    """A typing mistake would become a class of its own, and shift the ids of the others."""
    seen: dict[str, str] = {}
    for name in names:
        bare = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")
        if seen.setdefault(bare, name) != name:
            raise DataError(
                f"{where} has the classes {seen[bare]!r} and {name!r}, which look like one. Spell "
                "them alike, or if they do differ, list all classes in class_names"
            )


def checked_names(class_names: object) -> list[str] | None:
    if class_names is None:
        return None
    if not isinstance(listed := plain(class_names), list) or not listed:
        raise ArgumentError(f"class_names must be a list of names, not {class_names!r}")
    if len(set(names := list(map(class_name, listed)))) < len(names):
        raise ArgumentError(
            f"class_names has {next(n for n in names if names.count(n) > 1)!r} twice"
        )
    return names


def ids_among(names: Sequence[str], wanted: Sequence[str]) -> Array:
    """-1 for one that is not there."""
    ids = {name: id for id, name in enumerate(names)}
    return np.array([ids.get(name, -1) for name in wanted], np.int64)


def _flat(values: Array | Ragged) -> Array:
    return values.flat if isinstance(values, Ragged) else values.reshape(-1)


@op("class_ids", hints=("class_names",))
def _class_ids(classes: Edge, class_names: Sequence[str] | None = None) -> Compute:
    if (
        not isinstance(classes, Edge)
        or not classes.info.is_numbers_or_text
        or classes.info.rank not in (0, 1)
    ):
        raise ArgumentError(
            f"it takes a name or a list of them for each sample, not {kind_of(classes)}"
        )
    if (names := checked_names(class_names)) is None:
        surveyed = survey(classes.node, range(len(table_of(classes))))
        found = {each for _, values in surveyed for each in np.unique(_flat(values)).tolist()}
        names = sorted_names(each for each in found - {""} if each == each)  # NaN is no class.
        check_distinct(names, str(classes.node))
    node, ids = verifying(), {name: id for id, name in enumerate(names)}
    node.class_names, node.fingerprint = names, lambda: digest_of(repr(names).encode())

    def evaluate(rows: Rows) -> Array | Ragged:
        given = rows[classes]
        present, places = np.unique(_flat(given), return_inverse=True)
        found = np.array([ids.get(class_name(each), -1) for each in present.tolist()], np.int64)[
            places
        ]
        if len(lacking := np.flatnonzero(found < 0)):
            each = given.counts if isinstance(given, Ragged) else np.full(len(given), given[0].size)
            causes = {
                int(owners(each)[at]): f"it has the class {_flat(given)[at].item()!r:.80}"
                for at in lacking
            }
            rows.refuse(causes, "Add it to class_names")
        return (
            replace(given, flat=found) if isinstance(given, Ragged) else found.reshape(given.shape)
        )

    return Compute(TensorInfo.numbers(DType.INT64, classes.info.sides).as_list(), evaluate)
