"""What to say about DATA that is no data set, or that is probably not the one that was meant."""

import os
import re
import warnings
from contextlib import suppress
from itertools import islice

from rocal.errors import DataError
from rocal.loaders.listing import EXTENSIONS, entries_of, is_hidden
from rocal.loaders.text_file import read_lines

_GLANCE = 100  # The folders to look in.
_SPLIT = re.compile(r"(.*[_-])?(train(ing)?|val(id(ation)?)?|test(ing)?)([_-]?(set|data|\d+))?")
_TABLES = (".txt", ".lst", ".list", ".csv", ".tsv")
_OWN = "in a pipeline of your own, which `preview` and `bench` take as script.py:NAME"
# By a pattern for the name of a file that DATA is, or holds.
_ADVICE = {
    r"\.npy$": f"Read .npy files with fn.readers.numpy, {_OWN}",
    r"^(data_batch_\d|test_batch)(\.bin)?$": f"Read CIFAR-10 with fn.readers.cifar10, {_OWN}",
    r"\.(parquet|arrow|h5|hdf5|npz|mdb)$": f"Give such data to fn.external_source, {_OWN}",
    r"\.(zip|7z|rar)$": "Unpack archives first: only tar files are read as they are",
    r"\.(tar|tgz|tar\.gz|tfrecords?)$|-\d+-of-\d+$": "Name the very folder that holds the shards",
}


def why_unrecognised(path: str) -> str:
    if os.path.isdir(path):
        found = islice(os.walk(path), _GLANCE)
        names = [name for _, _, files in found for name in files if not is_hidden(name)]
        if not names:
            return "No file is in it"
    else:
        names = [os.path.basename(path)]
        if os.path.isfile(path) and not os.path.getsize(path):
            return "It is empty"
        if path.lower().endswith(EXTENSIONS):
            return "For images, name their folder"
        if path.lower().endswith(_TABLES) and os.path.isfile(path):
            with suppress(DataError):
                line = next(filter(None, map(str.strip, read_lines(path))), "")[:200]
                return f"A list's lines are a path, a space and a whole number, unlike {line!r}"
    for pattern, advice in _ADVICE.items():
        if any(re.search(pattern, name.lower()) for name in names):
            return advice
    return (
        "DATA is a folder of images or videos, a list of paths and labels, COCO annotations, or "
        "TFRecord or tar files. --format says which"
    )


def warn_of_splits(folder: str) -> None:
    """One class among many may well be called "train"."""
    classes, _ = entries_of(folder, lambda name: False)
    splits = [name for name in classes if _SPLIT.fullmatch(name.lower())]
    if splits and 2 * len(splits) >= len(classes):
        warnings.warn(
            f"the classes are taken to be {', '.join(classes)}. If those are splits, name one, "
            f"such as {os.path.join(folder, splits[0])}",
            stacklevel=1,
        )
