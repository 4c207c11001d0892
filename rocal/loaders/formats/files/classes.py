"""Decides which label each of a data set's folders has.

A folder's label is its rank in sorted order, so one folder too many or too few shifts the labels of
the others. Here a validation folder gets the labels of the training folder beside it, and a layout
whose ranks are probably not the labels that the user wants gets a reason to refuse them.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from rocal.errors import ArgumentError, DataError
from rocal.loaders.formats.files.splits import split_of, without_split
from rocal.loaders.stores.urls import is_url

_SPELT_OUT = 8  # The most names that a message lists.


class Folders(NamedTuple):
    """Looks at folders, on a disk or in an object store."""

    inside: Callable[[str], list[str]]  # A folder's subfolders, sorted.
    hold_samples: Callable[[str], bool]  # Whether there is a sample under a folder, at any depth.


class Classes(NamedTuple):
    """The classes' names in label order, and why the labels must not be used, if there is cause."""

    names: list[str]
    doubt: str = ""


def checked_class_names(given: object) -> list[str] | None:
    """A reader's `class_names` argument."""
    if given is None:
        return None
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise ArgumentError(f"class_names must be a list of folder names, not {given!r}")
    if len(set(given)) < len(given):
        repeated = next(name for name in given if given.count(name) > 1)
        raise ArgumentError(f"class_names has {repeated!r} twice")
    return list(given)


def check_listed_labels(path: str, largest: int, names: Sequence[str]) -> None:
    """A list's labels are numbers already, so the names only say what each stands for."""
    if largest >= len(names):
        raise DataError.about(
            path, f" has the label {largest}, but class_names has only {len(names)} names"
        )


def stated_classes(root: str, filled: Collection[str], names: Sequence[str]) -> Classes:
    """`filled` are the folders that hold samples. Other folders and other names do no harm."""
    if unnamed := sorted(set(filled) - set(names)):
        raise DataError(
            f"{root} has samples in {some(unnamed)}, which class_names lacks. Add that to "
            "class_names, or move it away"
        )
    return Classes(list(names))


def found_classes(
    root: str, own: list[str], filled: Mapping[str, Collection[str]], folders: Folders
) -> Classes:
    """`own` are the root's folders. `filled` maps those with samples to their filled subfolders."""
    if splits := _splits_among(filled):
        return Classes(
            own,
            f"the folders in {root} look like splits, not classes: {some(splits)}. If those are "
            f"splits, name one, such as {os.path.join(root, splits[0])!r}. If not, pass "
            + _argument(own),
        )
    real = [name for name in own if name in filled or folders.hold_samples(f"{root}/{name}")]
    with suppress(DataError):  # One may be allowed to read this folder, and not those around it.
        for train in _training_folders(root, folders):
            if classes := _as_in_training(root, own, real, train, folders):
                return classes
    if len(real) < len(own):
        idle = sorted(set(own) - set(real))
        return Classes(
            own,
            f"{root} has no samples in {some(idle)}, which would still take a label. Move it away, "
            f"or name the classes in label order, as in {_argument(real)}",
        )
    return Classes(own)


def _splits_among(filled: Mapping[str, Collection[str]]) -> list[str]:
    """Empty if they are classes: one may well be called "train" or "test"."""
    splits = sorted(filter(split_of, filled), key=lambda name: (split_of(name) != "train", name))
    most = 2 * len(splits) > len(filled)
    if len(set(map(split_of, splits))) > 1:
        share_classes = any(set(filled[splits[0]]) & set(filled[name]) for name in splits[1:])
        return splits if most or share_classes else []
    if len(splits) == len(filled) == 1:  # It has the classes in it, unless it is test/unknown.
        return splits if len(filled[splits[0]]) > (split_of(splits[0]) != "train") else []
    return []


def _training_folders(root: str, folders: Folders) -> list[str]:
    """For data/val, that is data/train. For val/images it is train/images, and so on."""
    place, inner = root.rstrip("/") if is_url(root) else os.path.abspath(root), ""
    found = []
    for _ in range(2):
        above, _, name = place.rpartition("/")
        if split_of(name) in ("val", "test") and not above.endswith(":/"):
            trains = [each for each in folders.inside(above or "/") if split_of(each) == "train"]
            alike = [each for each in trains if without_split(each) == without_split(name)]
            for train in (alike or trains)[:1]:
                # Unpacking an archive often gives seg_test/seg_test.
                found.append(f"{above}/{train}" + (f"/{train}" if inner == f"/{name}" else inner))
        place, inner = above, f"/{name}"
    return found


def _as_in_training(
    root: str, own: list[str], real: list[str], train: str, folders: Folders
) -> Classes | None:
    """None if the two have no class in common, as in an unlabelled or a few-shot test set."""
    theirs, ours = folders.inside(train), set(real)
    if ours.isdisjoint(theirs):
        return None
    theirs = [name for name in theirs if name in ours or folders.hold_samples(f"{train}/{name}")]
    if not (extra := sorted(set(own) - set(theirs))):
        return Classes(theirs)
    if own[: len(theirs)] == theirs or ours.isdisjoint(extra):
        return None  # No label shifts, or the extra folders are without samples.
    return Classes(
        own,
        f"{root} has {some(extra)}, which {train} lacks, so their labels would differ. Give both "
        f"readers the same list, as in {_argument([*theirs, *extra])}",
    )


def _argument(names: list[str]) -> str:
    more = ", ..." if len(names) > _SPELT_OUT else ""
    return f"class_names=[{', '.join(map(repr, names[:_SPELT_OUT]))}{more}]"


def some(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + more
