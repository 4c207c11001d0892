"""Lists a data set that has a folder for each class, and decides which label each folder has.

A folder's label is its rank in sorted order, so one folder too many or too few shifts the labels of
the others. To guard against that, a validation folder gets the labels of the training folder beside
it. And if the labels are probably not those that the user wants, the listing's `label_doubt` says
why.
"""

import os
from collections import Counter
from collections.abc import Collection, Mapping

from rocal.errors import ArgumentError, DataError
from rocal.loaders.formats.files.listing import Listing, Tree
from rocal.loaders.formats.files.splits import split_of, without_split
from rocal.loaders.formats.messages import a_few
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.store import Entries, Wanted, if_allowed
from rocal.loaders.stores.urls import is_url
from rocal.runtime.bars import counting

_MAX_NAMES_SHOWN = 8  # The most names that a message lists.
# A few files beside the class folders, such as a cover picture, are ignored. One always is, and up
# to this many are if the class folders hold three times as many samples.
_MAX_STRAYS = 5

# The classes' names in label order, and why the labels are probably wrong (or "").
_Classes = tuple[list[str], str]


def checked_class_names(given: object) -> list[str] | None:
    """Checks the `class_names` argument of a reader of folders."""
    if given is None:
        return None
    if not isinstance(given, list | tuple) or not all(isinstance(name, str) for name in given):
        raise ArgumentError(f"class_names must be a list of folder names, not {given!r}")
    if len(set(given)) < len(given):
        repeated = next(name for name in given if given.count(name) > 1)
        raise ArgumentError(f"class_names has {repeated!r} twice")
    return list(given)


def list_folders(
    root: str,
    is_sample: Wanted,
    entries: Entries = DISK.entries,
    *,
    class_names: list[str] | None = None,
    filters: Wanted | None = None,
) -> Listing:
    """Lists the classes and samples under `root`, in the order of torchvision's ImageFolder.

    See Tree for `is_sample` and `filters`. With `class_names=[]`, only the files in `root` itself
    are listed.
    """
    tree = Tree(root, entries, is_sample, filters)
    folders, loose = tree.entries("")
    samples, counts = list[str](), Counter[str]()
    filled: dict[str, set[str]] = {}  # Each folder that has samples, and its subfolders that do.
    for folder in counting(folders if class_names != [] else [], "Listing", "folder"):
        for path, names in sorted(tree.walk(folder)):
            if names:
                samples += [f"{path}/{name}" for name in names]
                counts[folder] += len(names)
                filled.setdefault(folder, set()).update(path.split("/")[1:2])
    if not filled:
        if loose and class_names:
            raise DataError(f"class_names is given, but no sample in {root} is in a class folder")
        return Listing(root, loose, [0] * len(loose))
    if len(loose) > max(1, min(_MAX_STRAYS, len(samples) // 3)):
        raise DataError(
            f"{root} has samples in folders ({a_few(list(filled))}), and {len(loose):,} beside "
            f"them that would be left out ({a_few(loose)}). Move those into class folders, or out "
            "of it. To read those alone, pass class_names=[]"
        )
    classes, doubt = (class_names, "") if class_names else _found_classes(tree, folders, filled)
    if unnamed := sorted(set(filled) - set(classes)):  # Empty folders need not be named.
        raise DataError(
            f"{root} has samples in {a_few(unnamed)}, which class_names lacks. Add that to "
            "class_names, or move it away"
        )
    labels = {name: label for label, name in enumerate(classes)}
    return Listing(root, samples, [labels[folder] for folder in counts.elements()], classes, doubt)


def _found_classes(tree: Tree, own: list[str], filled: Mapping[str, Collection[str]]) -> _Classes:
    """Decides the classes when the user has not named them.

    `own` are all of the root's folders. `filled` maps those that have samples to their subfolders
    that have samples.
    """
    root = tree.root
    if splits := _splits_among(filled):
        return own, (
            f"the folders in {root} look like splits, not classes: {a_few(splits)}. If those are "
            f"splits, name one, such as {os.path.join(root, splits[0])!r}. If not, pass "
            + _example_argument(own)
        )
    nonempty = [name for name in own if name in filled or tree.holds_samples(f"{root}/{name}")]
    with if_allowed():  # One may be allowed to read this folder, and not those around it.
        for train in _training_folders(tree):
            if classes := _as_in_training(tree, own, nonempty, train):
                return classes
    if empty := sorted(set(own) - set(nonempty)):
        return own, (
            f"{root} has no samples in {a_few(empty)}, which would still take a label. Move it "
            f"away, or name the classes in label order, as in {_example_argument(nonempty)}"
        )
    return own, ""


def _splits_among(filled: Mapping[str, Collection[str]]) -> list[str]:
    """The folders that look like splits, such as train and val.

    It is empty if they seem to be classes, since a class may well be called "train" or "test".
    """
    splits = sorted(filter(split_of, filled), key=lambda name: (split_of(name) != "train", name))
    most = 2 * len(splits) > len(filled)
    if len(set(map(split_of, splits))) > 1:
        share_classes = any(set(filled[splits[0]]) & set(filled[name]) for name in splits[1:])
        return splits if most or share_classes else []
    if len(splits) == len(filled) == 1:
        # A lone split has the classes inside it. But test/unknown is a usual unlabelled set.
        least_classes = 1 if split_of(splits[0]) == "train" else 2
        return splits if len(filled[splits[0]]) >= least_classes else []
    return []


def _training_folders(tree: Tree) -> list[str]:
    """For data/val, that is data/train. For val/images it is train/images, and so on."""
    place, inner = tree.root.rstrip("/") if is_url(tree.root) else os.path.abspath(tree.root), ""
    found = []
    for _ in range(2):
        above, _, name = place.rpartition("/")
        if split_of(name) in ("val", "test") and not above.endswith(":/"):
            trains = [each for each in tree.subfolders(above or "/") if split_of(each) == "train"]
            alike = [each for each in trains if without_split(each) == without_split(name)]
            for train in (alike or trains)[:1]:
                # Unpacking an archive often gives seg_test/seg_test.
                found.append(f"{above}/{train}" + (f"/{train}" if inner == f"/{name}" else inner))
        place, inner = above, f"/{name}"
    return found


def _as_in_training(tree: Tree, own: list[str], nonempty: list[str], train: str) -> _Classes | None:
    """The classes that a validation folder should have, given the training folder `train`.

    None means that it can keep its own. That is so if the two have no class in common, as with an
    unlabelled or a few-shot test set.
    """
    theirs, ours = tree.subfolders(train), set(nonempty)
    if ours.isdisjoint(theirs):
        return None
    theirs = [name for name in theirs if name in ours or tree.holds_samples(f"{train}/{name}")]
    if not (extra := sorted(set(own) - set(theirs))):
        return theirs, ""
    if own[: len(theirs)] == theirs or ours.isdisjoint(extra):
        return None  # No label shifts, or the extra folders are without samples.
    return own, (
        f"{tree.root} has {a_few(extra)}, which {train} lacks, so their labels would differ. Give "
        f"both readers the same list, as in {_example_argument([*theirs, *extra])}"
    )


def _example_argument(names: list[str]) -> str:
    more = ", ..." if len(names) > _MAX_NAMES_SHOWN else ""
    return f"class_names=[{', '.join(map(repr, names[:_MAX_NAMES_SHOWN]))}{more}]"
