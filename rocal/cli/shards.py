"""Finds a data set's TFRecord or tar files, and the fields that hold its images and labels."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, cast

from rocal import Pipeline, fn
from rocal.cli.data import Data, Format, before_any_pipeline, warn_of_refusal
from rocal.errors import ArgumentError, DataError
from rocal.graph.walk import table_of
from rocal.loaders.formats.files.listing import EXTENSIONS
from rocal.loaders.formats.records import tfrecord, webdataset
from rocal.loaders.formats.records.layout import OnProblem, Problem
from rocal.loaders.formats.records.listing import expand_braces, find_shards
from rocal.loaders.formats.records.specs import GLANCE, listed
from rocal.loaders.formats.records.table import Outline, RecordTable, ValueKind

_FORMATS = {Format.TFRECORD: tfrecord._FORMAT, Format.WEBDATASET: webdataset._FORMAT}
_IMAGE_KEYS = ("image/encoded", "image", "image_raw", "img")
_OBJECT_LABEL = "image/object/class/label"
_LABEL_KEYS = {
    Format.TFRECORD: ("image/class/label", "label", "class", "target", _OBJECT_LABEL),
    Format.WEBDATASET: ("cls",),
}
_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|P[1-6]\s", re.DOTALL
)
_WHOLE_NUMBER = re.compile(rb"\s*[+-]?\d+\s*")

Fields = dict[str, list[Outline]]  # What some records have, under each name.


def sharded_data(
    format: Format, path: str, image: str | None, label: str | None, storage: Any
) -> Data:
    problems: list[Problem] = []
    shards = list(_shards(format, path, storage, problems.append))
    for problem in problems:
        warn_of_refusal(problem.message)
    missing = [shard for problem in problems for shard in problem.missing]
    data = Data(format, path, shards=shards, missing_shards=missing, storage_options=storage)
    fields = _fields(data)
    for key in filter(None, (image, label)):
        if fields and not _has(format, fields, key):
            raise ArgumentError(f"the records have no field {key!r}. They have {listed(fields)}")
    if label in fields and not any(_holds_label(format, label, each) for each in fields[label]):
        raise ArgumentError(f"{label!r} does not hold one whole number: give another --label-key")
    return _with_keys(data, fields, image, label)


def odd_shards(data: Data, failed: dict[str, bool]) -> dict[str, Fields]:
    """Those whose readable records do not suit `data`'s keys. `failed` is as in Findings."""
    odd = {}
    for shard, wholly in failed.items():
        if fields := _fields(replace(data, shards=[shard])):
            unlabelled = data.label_key and not _is_label(data, fields, data.label_key)
            if unlabelled or wholly:
                odd[shard] = fields
    return odd


def with_own_keys(data: Data, fields: Fields) -> Data:
    image = data.image_key if _has(data.format, fields, data.image_key or "") else None
    return _with_keys(data, fields, image, None)


def _has(format: Format, fields: Fields, key: str) -> bool:
    return bool(fields.keys() & _FORMATS[format].stored_names(key))


def _with_keys(data: Data, fields: Fields, image: str | None, label: str | None) -> Data:
    if label is None:
        label = next((k for k in _LABEL_KEYS[data.format] if _is_label(data, fields, k)), None)
    return replace(
        data,
        image_key=image or _image_key(data.format, fields),
        label_key=label or None,
        has_boxes=label == _OBJECT_LABEL and fields.keys() >= set(tfrecord._SIDES),
    )


def _is_label(data: Data, fields: Fields, key: str) -> bool:
    """Records that hold a class's name there, or several classes, are sound too."""
    held = fields.get(key, [])
    if key != _OBJECT_LABEL and any(f.kind == ValueKind.INTEGERS and f.length > 1 for f in held):
        return False
    return any(_holds_label(data.format, key, field) for field in held)


def _holds_label(format: Format, key: str, field: Outline) -> bool:
    if format == Format.WEBDATASET:
        return bool(_WHOLE_NUMBER.fullmatch(field.start))
    return field.kind == ValueKind.INTEGERS and (field.length == 1 or key == _OBJECT_LABEL)


def _shards(format: Format, path: str, storage: Any, on_problem: OnProblem) -> Iterator[str]:
    """One that braces name is listed even if it is missing: that is damage."""
    if not os.path.exists(path) and (named := list(expand_braces(path))) != [path]:
        for each in named:
            is_pattern = "*" in each or os.path.isdir(each)
            yield from _shards(format, each, storage, on_problem) if is_pattern else [each]
    else:
        with before_any_pipeline():
            store, _, files = find_shards(path, storage, _FORMATS[format].in_folder, on_problem)
        store.close()
        yield from (file.path for file in files)


def _fields(data: Data) -> Fields:
    """Those of the first shard that has a readable record."""
    fields: Fields = {}
    reader = getattr(fn.readers, data.format)
    for shard in data.shards:
        with suppress(DataError):
            with Pipeline(1):
                names = reader(shard, storage_options=data.storage_options).names
            for record in cast(RecordTable, table_of(names)).survey(*GLANCE).values():
                for key, outline in (record or {}).items():
                    if outline.kind:
                        fields.setdefault(key, []).append(outline)
        if fields:
            break
    return fields


def _image_key(format: Format, fields: Fields) -> str:
    usual = [extension[1:] for extension in EXTENSIONS]
    if format == Format.WEBDATASET and (not fields or fields.keys() & usual):
        # Later shards may have formats that the first has not, but those that it has are named.
        return ";".join(key for key in usual if key in fields or key in ("jpg", "jpeg", "png"))
    if not fields:
        return _IMAGE_KEYS[0]
    found = [key for key in fields if any(_IMAGE_START.match(each.start) for each in fields[key])]
    found = [key for key in _IMAGE_KEYS if key in found][:1] or found
    if not found:
        raise ArgumentError(
            f"none of {listed(fields)} seems to hold an image file, such as a JPEG. If one does, "
            "give --image-key"
        )
    if len(found) > 1:
        raise ArgumentError(
            f"cannot tell which of {listed(found)} holds the image: give --image-key"
        )
    return found[0]
