"""Works out what DATA is, or says why it is no data set."""

import argparse
import json
import os
import re
from collections import Counter
from typing import Any

from rocal.cli.data import Data, hiding_nodes
from rocal.cli.formats import FORMATS
from rocal.cli.formats.folders import Images
from rocal.cli.formats.lists import why_no_list
from rocal.cli.place import Place, visiting
from rocal.errors import ArgumentError
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.stores.urls import is_url, shown

# Each format names those that apply to it.
_OPTIONS = {
    "annotations": ("FILE", "COCO's JSON file"),
    "root": ("FOLDER", "where the paths in a list, a table or annotations start"),
    "split": ("NAME", "the part to read, such as val (default: train)"),
    "image_key": ("KEY", "the field or column that holds the image, or such as '{id}.jpg'"),
    "label_key": ("KEY", "the field or column that holds the label, or '' for none"),
    "masks": ("FOLDER", "the masks that go with the images, by name"),
    "mask_pattern": ("PATTERN", "a mask's name, such as '{stem}_mask.png'"),
}
DATA_OPTIONS = ("format", *_OPTIONS, "storage_options")
DATA_HELP = "a data set's folder, zip file, table, list, annotations or shards, or a URL"
_OWN = "in a pipeline of your own, which `preview` and `bench` take as script.py:NAME"
# What to say about DATA that is not recognised, by the name of a file that it is or holds.
_ADVICE = {
    r"^(data_batch_\d|test_batch)$": "Of CIFAR-10, rocal reads the binary version",
    r"\.(h5|hdf5|npz|mdb)$": f"Give such data to fn.external_source, {_OWN}",
    r"\.(7z|rar)$": "Unpack it first: only zip and tar files are read as they are",
    r"\.(xlsx?|ods)$": "Save a spreadsheet as CSV",
    r"\.zip$": "Name one zip file",
    r"\.(tar|tgz|tar\.gz|tfrecords?|parquet|arrow)$|-\d+-of-\d+$": (
        "Name the very folder that holds the shards"
    ),
}


def add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what cannot be guessed about DATA").add_argument
    add("--format", choices=list(FORMATS), metavar="NAME", help=", ".join(sorted(FORMATS)))
    for option, (metavar, meaning) in _OPTIONS.items():
        add(flag_of(option), metavar=metavar, help=meaning)
    add("--storage-options", type=_secret_json, metavar="JSON", help="fsspec's options for a URL")


def _secret_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:  # argparse would quote the text, with its keys.
        raise argparse.ArgumentTypeError(f"it is not JSON: {error}") from None


def flag_of(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def recognise(given: argparse.Namespace) -> Data:
    path = os.path.expanduser(given.data)
    remote = any(map(is_url, (path, given.root, given.masks)))
    with hiding_nodes(), visiting(path, given.storage_options) as place:
        if not place.exists:
            raise ArgumentError(f"there is no file or folder {path}")
        if not (kind := FORMATS.get(given.format) or _guess(place, given)):
            why = _why_unrecognised(place)
            raise ArgumentError(f"{shown(path)} is no data set that rocal recognises. {why}")
        if idle := _idle_options(kind, given):
            raise ArgumentError(f"{flag_of(idle[0])} does not apply to the format {kind.format}")
        # A table's rows may be URLs.
        if given.storage_options is not None and not remote and kind.format != "table":
            raise ArgumentError("--storage-options is only for URLs")
        if remote and not kind.at_urls:
            raise ArgumentError(f"the format {kind.format} cannot be read from URLs")
        if place.in_zip and not kind.in_zips:
            raise ArgumentError(f"the format {kind.format} cannot be read from a zip: unpack it")
        for folder in filter(None, (given.root, given.masks)):
            _check_is_folder(folder)
        return kind.at(place, given)


def _check_is_folder(path: str) -> None:
    if not is_url(path):
        with visiting(path) as place:
            if not place.is_folder:
                raise ArgumentError(f"there is no folder {path}")


def _idle_options(kind: type[Data], given: argparse.Namespace) -> list[str]:
    return [key for key in _OPTIONS if getattr(given, key) is not None and key not in kind.options]


def _guess(place: Place, given: argparse.Namespace) -> type[Data] | None:
    """Of the formats that DATA may have, the first that the options are for."""
    first = None
    for kind in FORMATS.values():
        if kind.recognises(place, given):
            if not _idle_options(kind, given):
                return kind
            first = first or kind
    return first or _of_most_files(place)


def _of_most_files(place: Place) -> type[Data] | None:
    votes = Counter(
        next((kind for kind in FORMATS.values() if kind.takes(*file)), None)
        for file in place.files()
    )
    del votes[None]
    # Few folders are listed at a URL, so its images may lie deeper.
    default = Images if is_url(place.path) and place.is_folder else None
    kind = max(votes, key=votes.__getitem__, default=default)
    return None if kind is Images and not place.is_folder else kind


def _why_unrecognised(place: Place) -> str:
    path, names = place.path, [os.path.basename(file).lower() for file, _ in place.files()]
    if not names:
        return "No file is in it"
    if os.path.isfile(path) and not os.path.getsize(path):
        return "It is empty"
    if is_picture(names[0]):
        return "For images, name their folder"
    if why := why_no_list(place):
        return f"It is no list of paths and labels: {why}"
    for pattern, advice in _ADVICE.items():
        if any(re.search(pattern, name) for name in names):
            return advice
    return f"--format says which of these it is: {', '.join(sorted(FORMATS))}"
