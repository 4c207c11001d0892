"""fn.class_ids, which turns the names of classes into numbers."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, NoReturn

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
    """An edge of class ids, which also has the classes' names."""

    @property
    def class_names(self) -> list[str]:
        """The classes, in order of id."""
        _ = self.node.action  # This verifies the node, which finds the classes.
        return list(self.node.class_names)


def class_ids(
    classes: Edge, *, class_names: Sequence[str] | None = None, name: str | None = None
) -> ClassEdge:
    """Turns a column or another field of class names into int64 class ids.

    The ids count from 0, in the sorted order of all the names in the data set, including those that
    `subset` and `where` leave out. The result's `class_names` lists the names in that order. A
    validation table gets the ids of the training table beside it, and a Hugging Face ClassLabel
    keeps its own ids.

    Pass `class_names` to set the order yourself. A sample of any other class is then a bad sample.
    If each sample has a list of names, it gets a list of ids.
    """
    if column_ids := getattr(classes, "_class_ids", None):  # A table's column has a quicker way.
        return column_ids(class_names, name)
    return ClassEdge(_class_ids(classes, class_names, name=name).node)


def class_name(value: Any) -> str:
    """Spells a class in one way: 1.0 becomes "1", and accents are joined to their letters."""
    text = str(int(value) if isinstance(value, float) and value.is_integer() else value)
    return unicodedata.normalize("NFC", text)


def sorted_names(values: Iterable[Any]) -> list[str]:
    """The distinct names of some classes. Numbers are sorted by value, and text by character."""
    usual = (class_name(each) if isinstance(each, str) else each for each in values)
    return list(dict.fromkeys(map(class_name, sorted(usual))))


def check_distinct(names: Sequence[str], where: str) -> None:
    """Refuses names that differ only in case, spacing or a full stop, such as "cat" and "Cat ".

    Such a typing mistake would become a class of its own, and shift the ids of the others.
    """
    seen: dict[str, str] = {}
    for name in names:
        bare = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).removesuffix(".")
        if seen.setdefault(bare, name) != name:
            raise DataError(
                f"{where} has the classes {seen[bare]!r} and {name!r}, which look like one. Spell "
                "them alike, or if they do differ, list all classes in class_names"
            )


def checked_names(class_names: object) -> list[str] | None:
    """Checks fn.class_ids' `class_names`, and spells each name as `class_name` does."""
    if class_names is None:
        return None
    if not isinstance(listed := plain(class_names), list) or not listed:
        raise ArgumentError(f"class_names must be a list of names, not {class_names!r}")
    names = list(map(class_name, listed))
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise ArgumentError(f"class_names has {repeated!r} twice")
    return names


def ids_among(names: Sequence[str], wanted: Sequence[str]) -> Array:
    """The position in `names` of each wanted name, or -1 if it is not there."""
    ids = {name: id for id, name in enumerate(names)}
    return np.array([ids.get(name, -1) for name in wanted], np.int64)


def _flat(values: Array | Ragged) -> Array:
    return values.flat if isinstance(values, Ragged) else values.reshape(-1)


def _refuse_classes(rows: Rows, given: Array | Ragged, unknown: Array) -> NoReturn:
    """`unknown` has the positions, among all the batch's names, of those that have no id."""
    counts = given.counts if isinstance(given, Ragged) else np.full(len(given), given[0].size)
    row_of, names = owners(counts), _flat(given)
    causes = {int(row_of[at]): f"it has the class {names[at].item()!r:.80}" for at in unknown}
    rows.refuse(causes, "Add it to class_names")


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
        present_ids = [ids.get(class_name(each), -1) for each in present.tolist()]
        found = np.array(present_ids, np.int64)[places]
        if len(unknown := np.flatnonzero(found < 0)):
            _refuse_classes(rows, given, unknown)
        if isinstance(given, Ragged):
            return replace(given, flat=found)
        return found.reshape(given.shape)

    return Compute(TensorInfo.numbers(DType.INT64, classes.info.sides).as_list(), evaluate)
