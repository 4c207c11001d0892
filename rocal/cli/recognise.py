"""Works out what DATA is, or says why it is no data set."""

import argparse
import json
import os
import re
from collections import Counter
from typing import Any

from rocal.cli.data import OWN_PIPELINE, Data, hiding_nodes
from rocal.cli.formats import FORMATS
from rocal.cli.formats.folders import FileFolder, Images
from rocal.cli.formats.lists import why_no_list
from rocal.cli.location import Location, open_location
from rocal.errors import ArgumentError
from rocal.loaders.formats.files.listing import is_audio, is_picture
from rocal.loaders.stores.urls import is_url, shown

# The options that describe DATA, with their help. Each format names those that apply to it.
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
# What to say about DATA that is not recognised, by the name of a file that it is or holds.
_ADVICE = {
    r"^(data_batch_\d|test_batch)$": "Of CIFAR-10, rocal reads the binary version",
    r"\.(h5|hdf5|npz)$": f"Give such data to fn.external_source, {OWN_PIPELINE}",
    r"\.mdb$": "Name the very folder that holds the database",
    r"\.(7z|rar)$": "Unpack it first: only zip and tar files are read as they are",
    r"\.(xlsx?|ods)$": "Save a spreadsheet as CSV",
    r"\.zip$": "Name one zip file",
    r"\.(tar|tgz|tar\.gz|tfrecords?|rec|parquet|arrow)$|-\d+-of-\d+$": (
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
    """The data set that a command's options name. Raises ArgumentError if they do not suit it."""
    path = os.path.expanduser(given.data)
    remote = any(map(is_url, (path, given.root, given.masks)))
    with hiding_nodes(), open_location(path, given.storage_options) as location:
        if not location.exists:
            raise ArgumentError(f"there is no file or folder {path}")
        if not (kind := FORMATS.get(given.format) or _guess(location, given)):
            why = _why_unrecognised(location)
            raise ArgumentError(f"{shown(path)} is no data set that rocal recognises. {why}")
        if wrong := _inapplicable_options(kind, given):
            raise ArgumentError(f"{flag_of(wrong[0])} does not apply to the format {kind.format}")
        if given.storage_options is not None and not (remote or kind.may_name_urls):
            raise ArgumentError("--storage-options is only for URLs")
        if remote and not kind.at_urls:
            raise ArgumentError(f"the format {kind.format} cannot be read from URLs")
        if location.in_zip and not kind.in_zips:
            raise ArgumentError(f"the format {kind.format} cannot be read from a zip: unpack it")
        for folder in filter(None, (given.root, given.masks)):
            _check_is_folder(folder)
        return kind.at(location, given)


def _check_is_folder(path: str) -> None:
    if not is_url(path):
        with open_location(path) as location:
            if not location.is_folder:
                raise ArgumentError(f"there is no folder {path}")


def _inapplicable_options(kind: type[Data], given: argparse.Namespace) -> list[str]:
    return [key for key in _OPTIONS if getattr(given, key) is not None and key not in kind.options]


def _guess(location: Location, given: argparse.Namespace) -> type[Data] | None:
    """The first format that recognises DATA and takes all the given options.

    Failing that, it is the first that recognises DATA, or else the one that takes most of its
    files.
    """
    first = None
    for kind in FORMATS.values():
        if kind.recognises(location, given):
            if not _inapplicable_options(kind, given):
                return kind
            first = first or kind
    return first or _of_most_files(location)


def _of_most_files(location: Location) -> type[Data] | None:
    votes = Counter(
        next((kind for kind in FORMATS.values() if kind.takes(*file)), None)
        for file in location.files()
    )
    del votes[None]
    # Few folders are listed at a URL, so its images may lie deeper.
    default = Images if is_url(location.path) and location.is_folder else None
    kind = max(votes, key=votes.__getitem__, default=default)
    needs_folder = kind is not None and issubclass(kind, FileFolder)
    return None if needs_folder and not location.is_folder else kind


def _why_unrecognised(location: Location) -> str:
    path, names = location.path, [os.path.basename(file).lower() for file, _ in location.files()]
    if not names:
        return "No file is in it"
    if os.path.isfile(path) and not os.path.getsize(path):
        return "It is empty"
    if is_picture(names[0]):
        return "For images, name their folder"
    if is_audio(names[0]):
        return "For audio files, name their folder"
    if why := why_no_list(location):
        return f"It is no list of paths and labels: {why}"
    for pattern, advice in _ADVICE.items():
        if any(re.search(pattern, name) for name in names):
            return advice
    return f"--format says which of these it is: {', '.join(sorted(FORMATS))}"
