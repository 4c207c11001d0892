"""Decides which label each category of an annotations file has."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from rocal.errors import ArgumentError, DataError
from rocal.loaders.formats.coco.document import open_document
from rocal.loaders.formats.coco.entries import Categories, as_number
from rocal.loaders.formats.coco.index import Category
from rocal.loaders.formats.files.splits import training_file
from rocal.loaders.formats.messages import a_few


class Labels(NamedTuple):
    """The labels of a data set's categories."""

    of_categories: list[int]  # In the file's order.
    names: dict[int, str]  # It may have labels that none of this file's categories has.
    doubt: str = ""  # Why the labels are probably wrong, if they are.


def raw_labels(categories: Sequence[Category]) -> Labels:
    """Uses each category's id as its label."""
    labels = []
    for category in categories:
        if isinstance(label := as_number(category.id), str):
            raise ArgumentError(f"avoid_class_remapping needs numbers for ids, not {label!r}")
        labels.append(label)
    return Labels(labels, dict(sorted(zip(labels, map(_name, categories), strict=True))))


def own_or_stated_labels(path: str, categories: Sequence[Category], class_names: object) -> Labels:
    """For YOLO and VOC: the categories' ids are the labels, unless the user gives `class_names`."""
    if class_names is None:
        return raw_labels(categories)
    return stated_labels(path, categories, class_names)


def stated_labels(path: str, categories: Sequence[Category], class_names: object) -> Labels:
    """Takes the labels from `class_names`, which is a dict by label, or a list that starts at 1."""
    if isinstance(class_names, list | tuple):
        class_names = dict(enumerate(class_names, 1))
    if not isinstance(class_names, Mapping) or not all(
        isinstance(label, int) and abs(label) < 2**63 and isinstance(name, str)
        for label, name in class_names.items()
    ):
        raise ArgumentError(
            f"class_names must be a list of names or a dict of them by label, not {class_names!r}"
        )
    labels, unnamed = _by_name(categories, class_names)
    if unnamed:
        raise DataError.about(
            path, f" has the categories {a_few(unnamed)}, which class_names lacks"
        )
    return labels


def found_labels(path: str, categories: Sequence[Category]) -> Labels:
    """Labels the categories 1 to K in order of id.

    A validation file gets its training file's labels.
    """
    own, _ = _by_name(categories, _ranked_names(categories))
    train = training_file(path)
    theirs = _ranked_names(_categories_in(train)) if train else {}
    as_in_training, extra = _by_name(categories, theirs)
    if not extra:
        return as_in_training
    pairs = zip(own.of_categories, as_in_training.of_categories, strict=True)
    if all(other in (0, label) for label, other in pairs):
        return own
    return own._replace(
        doubt=f"{path} has the categories {a_few(extra)}, which {train} lacks, so their labels "
        "would differ. Give both readers the same list of names, as class_names=[...]"
    )


def _name(category: Category) -> str:
    return category.name or str(category.id)


def _by_id(categories: Sequence[Category]) -> list[int]:
    """The categories' positions, in order of id. Numbers come before text."""
    ids = [as_number(category.id) for category in categories]
    return sorted(range(len(ids)), key=lambda place: (isinstance(ids[place], str), ids[place]))


def _ranked_names(categories: Sequence[Category]) -> dict[int, str]:
    return {label: _name(categories[place]) for label, place in enumerate(_by_id(categories), 1)}


def _by_name(categories: Sequence[Category], names: Mapping[int, str]) -> tuple[Labels, list[str]]:
    """Gives each category the label that `names` has for its name.

    It also returns the categories that `names` lacks, which get the label 0. Categories that share
    a name take that name's labels in order of id.
    """
    free = defaultdict(list)
    for label, name in sorted(names.items(), reverse=True):
        free[name].append(label)
    labels, left_over = [0] * len(categories), []
    for place in _by_id(categories):
        if free[name := _name(categories[place])]:
            labels[place] = free[name].pop()
        else:
            left_over.append(name)
    return Labels(labels, dict(sorted(names.items()))), left_over


def _categories_in(path: str) -> list[Category]:
    """A training file's categories.

    It has none if it cannot be read, as no model was trained on it.
    """
    try:
        return Categories(open_document(path)[0].categories or []).listed
    except DataError:
        return []
