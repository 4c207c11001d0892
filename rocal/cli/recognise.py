"""Works out what DATA is, or says why it is no data set."""

import argparse
import glob
import json
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from typing import Any

from rocal import _native
from rocal.cli.coco import coco_data, find_annotations, is_coco, start_of
from rocal.cli.data import (
    LIST_FORMATS,
    SHARD_FORMATS,
    VIDEO_FORMATS,
    Data,
    Format,
    before_any_pipeline,
)
from rocal.cli.shards import sharded_data
from rocal.errors import ArgumentError, DataError
from rocal.loaders.formats.files import listing
from rocal.loaders.formats.files.list_rows import read_rows
from rocal.loaders.formats.files.text_file import read_lines
from rocal.loaders.formats.records.index import START_BYTES
from rocal.loaders.formats.records.listing import expand_braces
from rocal.loaders.formats.video.listing import EXTENSIONS as VIDEO_EXTENSIONS
from rocal.loaders.stores.registry import open_store
from rocal.loaders.stores.store import is_hidden
from rocal.loaders.stores.urls import is_url, is_web, shown

_GLANCE = 1000  # The files and folders to look at.
_TAR_NAME = re.compile(r"\.(tar|tar\.gz|tgz)$")
_TFRECORD_NAME = re.compile(r"(\.tfrec|\.(tf)?records?|-[\d*?]+-of-[\d*?]+)(\.gz|\.zlib)?$")
_LIST_NAME = re.compile(r"\.(txt|lst|list|csv|tsv)$")
# The formats that each option is for.
_APPLIES = {
    "annotations": (Format.COCO,),
    "root": (*LIST_FORMATS, Format.COCO),
    "image_key": SHARD_FORMATS,
    "label_key": SHARD_FORMATS,
}
DATA_OPTIONS = ("format", *_APPLIES, "storage_options")
DATA_HELP = "a folder, a list file, COCO annotations, TFRecord or tar files, or a URL"
_OWN = "in a pipeline of your own, which `preview` and `bench` take as script.py:NAME"
# What to say about DATA that is not recognised, by the name of a file that it is or holds.
_ADVICE = {
    r"\.npy$": f"Read .npy files with fn.readers.numpy, {_OWN}",
    r"^(data_batch_\d|test_batch)(\.bin)?$": f"Read CIFAR-10 with fn.readers.cifar10, {_OWN}",
    r"\.(parquet|arrow|h5|hdf5|npz|mdb)$": f"Give such data to fn.external_source, {_OWN}",
    r"\.(zip|7z|rar)$": "Unpack archives first: only tar files are read as they are",
    r"\.(tar|tgz|tar\.gz|tfrecords?)$|-\d+-of-\d+$": "Name the very folder that holds the shards",
}


def add_data_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("what cannot be guessed about DATA").add_argument
    add("--format", choices=list(map(str, Format)), metavar="NAME", help=", ".join(Format))
    add("--annotations", metavar="FILE", help="COCO's JSON file")
    add("--root", metavar="FOLDER", help="where the paths in a list or in annotations start")
    add("--image-key", metavar="KEY", help="the records' field that holds the image")
    add("--label-key", metavar="KEY", help="the field that holds the label, or '' for none")
    add("--storage-options", type=_secret_json, metavar="JSON", help="fsspec's options for a URL")


def _secret_json(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError as error:  # argparse would quote the text, with its keys.
        raise argparse.ArgumentTypeError(f"it is not JSON: {error}") from None


def flag_of(option: str) -> str:
    return f"--{option.replace('_', '-')}"


def recognise(options: argparse.Namespace) -> Data:
    path, root, storage = os.path.expanduser(options.data), options.root, options.storage_options
    remote = is_url(path) or is_url(root)
    if storage is not None and not remote:
        raise ArgumentError("--storage-options is only for URLs")
    if not is_url(path) and not any(_matches(path)):
        raise ArgumentError(f"there is no file or folder {path}")
    format = Format.COCO if options.annotations else None
    format = options.format or format or (_of_url(path, storage) if is_url(path) else _of(path))
    if not format:
        raise ArgumentError(
            f"{shown(path)} is no data set that rocal recognises. {_why_unrecognised(path)}"
        )
    format = Format(format)
    for option, formats in _APPLIES.items():
        if getattr(options, option) is not None and format not in formats:
            raise ArgumentError(f"{flag_of(option)} does not apply to the format {format}")
    if remote and format in (Format.COCO, *VIDEO_FORMATS):
        raise ArgumentError(f"the format {format} cannot be read from URLs")
    if root and not is_url(root) and not os.path.isdir(root):
        raise ArgumentError(f"there is no folder {root}")
    if format == Format.COCO:
        return coco_data(path, options.annotations, root)
    if format in SHARD_FORMATS:
        return sharded_data(format, path, options.image_key, options.label_key, storage)
    if format == Format.IMAGES and not remote and not os.path.isdir(path):
        raise ArgumentError(f"the format {format} is for a folder, unlike {path}")
    if format in LIST_FORMATS and not (root or remote) and os.path.isfile(path):
        _check_files_are_beside(path)
    return Data(format, path, root or "", storage_options=storage)


def _why_unrecognised(path: str) -> str:
    names = [os.path.basename(path)]
    if os.path.isdir(path):
        found = islice(os.walk(path), _GLANCE)
        names = [name for _, _, files in found for name in files if not is_hidden(name)]
        if not names:
            return "No file is in it"
    elif os.path.isfile(path) and not os.path.getsize(path):
        return "It is empty"
    elif listing.is_picture(path):
        return "For images, name their folder"
    elif os.path.isfile(path) and _LIST_NAME.search(path.lower()):
        try:
            _first_listed(path, 1)
        except DataError as error:
            return f"It is no list of paths and labels: {error}"
    for pattern, advice in _ADVICE.items():
        if any(re.search(pattern, name.lower()) for name in names):
            return advice
    return (
        "DATA is a folder of images or videos, a list of paths and labels, COCO annotations, or "
        "TFRecord or tar files. --format says which"
    )


def _first_listed(path: str, count: int) -> list[str]:
    """The paths in the first rows of a list file."""
    rows = read_rows(path, os.path.dirname(path), most_numbers=2)
    return [row.path for row in islice(rows, count)]


def _check_files_are_beside(path: str) -> None:
    """Or else every one would be called damaged."""
    folder, names = os.path.dirname(path), []
    with suppress(DataError):  # The reader will say why.
        names = _first_listed(path, _GLANCE)
    if names and not any(is_url(n) or os.path.lexists(os.path.join(folder, n)) for n in names):
        raise ArgumentError(
            f"cannot find the files of {path}, such as {names[0]}: give their folder as --root"
        )


def _matches(path: str) -> Iterator[str]:
    """Shards may be named by a pattern."""
    if os.path.exists(path):
        return iter([path])
    return (file for each in expand_braces(path) for file in glob.iglob(each, recursive=True))


def _of(path: str) -> Format | None:
    if os.path.isdir(path):
        return _of_folder(path)
    if not os.path.exists(path):
        return _commonest(map(_of_shard, islice(_matches(path), _GLANCE)))
    if path.lower().endswith(VIDEO_EXTENSIONS):
        return Format.VIDEOS
    return _of_shard(path) or (Format.COCO if is_coco(path) else _of_list(path))


def _of_folder(folder: str) -> Format | None:
    if find_annotations(folder):
        return Format.COCO
    formats = []
    for place, folders, names in islice(os.walk(folder, followlinks=True), _GLANCE):
        folders[:] = sorted(name for name in folders if not is_hidden(name))
        for name in islice((n for n in names if not is_hidden(n)), _GLANCE):
            shard = _of_shard(os.path.join(place, name)) if place == folder else None
            formats.append(shard or _of_sample(name))
        if sum(map(bool, formats)) >= _GLANCE:
            break
    return _commonest(formats)


def _of_url(url: str, storage: Any) -> Format | None:
    name = next(expand_braces(shown(url))).lower()
    if _LIST_NAME.search(name):
        return Format.IMAGE_LIST
    if (format := _of_shard_name(name)) or is_web(url):  # A web server lists no folders.
        return format
    if glob.escape(url) != url:
        return None
    with before_any_pipeline(), closing(open_store(url, storage)) as store:
        names = store.list_folder(store.enter_folder(url))[1]
    return _commonest(map(_of_shard_name, names)) or Format.IMAGES


def _of_sample(name: str) -> Format | None:
    if listing.is_picture(name):
        return Format.IMAGES
    return Format.VIDEOS if name.lower().endswith(VIDEO_EXTENSIONS) else None


def _of_shard_name(name: str) -> Format | None:
    if _TAR_NAME.search(name.lower()):
        return Format.WEBDATASET
    return Format.TFRECORD if _TFRECORD_NAME.search(name.lower()) else None


def _of_shard(path: str) -> Format | None:
    if (format := _of_shard_name(path)) or _of_sample(path):
        return format
    start = start_of(path, START_BYTES)
    if _native.TFRECORD.recognises(start):
        return Format.TFRECORD
    return Format.WEBDATASET if _native.TAR.recognises(start) else None


def _of_list(path: str) -> Format | None:
    if b"\0\0" in (start := start_of(path, START_BYTES)) or not start:
        return None
    name = ""
    with suppress(DataError):
        name = next(filter(None, read_lines(path)), "")  # A list without labels is a damaged one.
        for name in _first_listed(path, 1):
            if not _of_sample(name) and _LIST_NAME.search(path.lower()):
                return Format.IMAGE_LIST
    if named := _of_sample(name):
        return Format.VIDEO_LIST if named == Format.VIDEOS else Format.IMAGE_LIST
    return None


def _commonest(formats: Iterable[Format | None]) -> Format | None:
    counts = Counter(filter(None, formats))
    return max(counts, key=counts.__getitem__, default=None)
