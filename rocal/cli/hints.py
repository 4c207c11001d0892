"""What to say about DATA that is no data set."""

import os
import re
from itertools import islice

from rocal.errors import DataError
from rocal.loaders.formats.files.list_rows import read_rows
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.stores.store import is_hidden

_GLANCE = 100  # The folders to look in.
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
        if is_picture(path):
            return "For images, name their folder"
        if path.lower().endswith(_TABLES) and os.path.isfile(path):
            try:
                next(read_rows(path, os.path.dirname(path), most_numbers=2), None)
            except DataError as error:
                return f"It is no list of paths and labels: {error}"
    for pattern, advice in _ADVICE.items():
        if any(re.search(pattern, name.lower()) for name in names):
            return advice
    return (
        "DATA is a folder of images or videos, a list of paths and labels, COCO annotations, or "
        "TFRecord or tar files. --format says which"
    )
