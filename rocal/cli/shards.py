"""Finds a data set's TFRecord or tar files, and the fields that hold its images and labels."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, cast

from rocal import Pipeline, fn
from rocal.cli.data import Data, Format
from rocal.errors import ArgumentError, DataError
from rocal.loaders.edges import source_of
from rocal.loaders.listing import EXTENSIONS
from rocal.loaders.records import tfrecord, webdataset
from rocal.loaders.records.listing import expand_braces, list_files
from rocal.loaders.records.source import Kind, Outline, RecordSource
from rocal.loaders.records.specs import GLANCE, listed
from rocal.loaders.remote.shards import RemoteShards
from rocal.loaders.remote.urls import is_url

_FORMATS = {Format.TFRECORD: tfrecord._FORMAT, Format.WEBDATASET: webdataset._FORMAT}
_IMAGE_KEYS = ("image/encoded", "image", "image_raw", "img")
_OBJECT_LABEL = "image/object/class/label"
_LABEL_KEYS = {
    Format.TFRECORD: ("image/class/label", "label", "class", "target", _OBJECT_LABEL),
    Format.WEBDATASET: ("cls",),
}
_IMAGE_START = re.compile(rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|II\*\0|MM\0\*", re.DOTALL)


def sharded_data(
    format: Format, path: str, image: str | None, label: str | None, storage: Any
) -> Data:
    shards = list(_shards(format, path, storage))
    fields = _fields(format, shards, storage)
    for key in filter(None, (image, label)):
        if fields and not fields.keys() & _FORMATS[format].stored_names(key):
            raise ArgumentError(f"the records have no field {key!r}. They have {listed(fields)}")
    if label is None:
        numbers = {
            k for k in fields if fields[k].kind == Kind.INTEGERS or format != Format.TFRECORD
        }
        label = next((key for key in _LABEL_KEYS[format] if key in numbers), None)
    has_boxes = label == _OBJECT_LABEL and fields.keys() >= set(tfrecord._SIDES)
    image = image or _image_key(format, fields)
    return Data(format, path, "", shards, image, label or None, has_boxes, storage)


def _shards(format: Format, path: str, storage: Any) -> Iterator[str]:
    """One that braces name is listed even if it is missing: that is damage."""
    if not os.path.exists(path) and (named := list(expand_braces(path))) != [path]:
        for each in named:
            is_pattern = "*" in each or os.path.isdir(each)
            yield from _shards(format, each, storage) if is_pattern else [each]
    elif is_url(path):
        yield from (file.url for file in RemoteShards(_FORMATS[format], [path], storage)._files)
    else:
        yield from list_files([path], _FORMATS[format].in_folder)[1]


def _fields(format: Format, shards: list[str], storage: Any) -> dict[str, Outline]:
    """Those of the first shard that has a readable record."""
    for shard in shards:
        with suppress(DataError):
            with Pipeline(1):
                read = getattr(fn.readers, format)(shard, storage_options=storage)._read
            records = cast(RecordSource, source_of(read)).survey(*GLANCE).values()
            fields = {k: v for record in records for k, v in (record or {}).items() if v.kind}
            if fields:
                return fields
    return {}


def _image_key(format: Format, fields: dict[str, Outline]) -> str:
    usual = [extension[1:] for extension in EXTENSIONS]
    if format == Format.WEBDATASET and (not fields or fields.keys() & usual):
        # Later shards may have formats that the first has not, but those that it has are named.
        return ";".join(key for key in usual if key in fields or key in ("jpg", "jpeg", "png"))
    named = [key for key in _IMAGE_KEYS if key in fields or not fields]
    found = named[:1] or [key for key in fields if _IMAGE_START.match(fields[key].start)]
    if len(found) != 1:
        raise ArgumentError(
            f"cannot tell which of {listed(found or fields)} holds the image: give --image-key"
        )
    return found[0]
