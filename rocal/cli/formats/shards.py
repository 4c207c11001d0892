"""Finds a data set's TFRecord or tar files, and the fields that hold its images and labels."""

import os
import re
from argparse import Namespace
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, TypeVar, cast

from rocal import Pipeline, fn
from rocal.cli.data import Data, Edges, warn_of_refusal
from rocal.cli.formats.folders import left_in
from rocal.cli.output import counted
from rocal.cli.place import Place, start_of
from rocal.errors import ArgumentError, DataError
from rocal.graph.walk import table_of
from rocal.loaders.formats.files.listing import EXTENSIONS
from rocal.loaders.formats.records import tfrecord, webdataset
from rocal.loaders.formats.records.index import START_BYTES, Format
from rocal.loaders.formats.records.layout import OnProblem, Problem
from rocal.loaders.formats.records.listing import expand_braces, find_shards
from rocal.loaders.formats.records.specs import GLANCE, listed
from rocal.loaders.formats.records.table import Outline, RecordTable, ValueKind

_IMAGE_KEYS = ("image/encoded", "image", "image_raw", "img")
_OBJECT_LABEL = "image/object/class/label"
_IMAGE_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8|RIFF....WEBP|II\*\0|MM\0\*|BM....\0\0\0\0|P[1-6]\s", re.DOTALL
)
_WHOLE_NUMBER = re.compile(rb"\s*[+-]?\d+\s*")

Fields = dict[str, list[Outline]]  # What some records have, under each name.


@dataclass(frozen=True)
class Shards(Data):
    """What TFRecord and tar files have in common."""

    options, in_zips = ("image_key", "label_key"), False
    records: ClassVar[Format]
    usual_name: ClassVar[re.Pattern[str]]
    label_keys: ClassVar[tuple[str, ...]]

    shards: Sequence[str] = ()
    missing_shards: Sequence[str] = ()  # Of a numbered series.
    has_boxes: bool = False

    @classmethod
    def takes(cls, path: str, in_subfolder: bool) -> bool:
        if in_subfolder:
            return False
        is_named = bool(cls.usual_name.search(path.lower()))
        return is_named or cls.records.native.recognises(start_of(path, START_BYTES))

    @classmethod
    def at(cls, place: Place, given: Namespace) -> Self:
        problems: list[Problem] = []
        storage = place.storage_options
        shards = list(_shards(cls.records, place.path, storage, problems.append))
        for problem in problems:
            warn_of_refusal(problem.message)
        missing = [shard for problem in problems for shard in problem.missing]
        data = cls(place.path, shards=shards, missing_shards=missing, storage_options=storage)
        return _with_given_keys(data, given.image_key, given.label_key)

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        unnamed, deep = "its name is not that of a shard", "shards in subfolders are not read"
        return left_in(self.path, taken, lambda name: unnamed, deep)

    def title(self) -> str:
        return counted(len(self.shards), self.noun)


class TfRecords(Shards):
    """For fn.readers.tfrecord."""

    format, noun, records = "tfrecord", "TFRecord file", tfrecord._FORMAT
    usual_name = re.compile(r"(\.tfrec|\.(tf)?records?|-[\d*?]+-of-[\d*?]+)(\.gz|\.zlib)?$")
    label_keys = ("image/class/label", "label", "class", "target", _OBJECT_LABEL)

    def declare(self, **options: Any) -> Edges:
        image, label, boxed = self.image_key, self.label_key, self.has_boxes
        assert image
        options["storage_options"] = self.storage_options
        if not label:
            records = fn.readers.tfrecord(self.shards, features={image: bytes}, **options)
            return Edges(records[image])
        keys = {tfrecord._IMAGE: image, tfrecord._LABEL: label}
        keys |= {side: side for side in tfrecord._SIDES if boxed}
        mapped: Any = fn.readers.tfrecord(self.shards, keys, None, int(boxed), **options)
        return Edges(mapped[tfrecord._IMAGE], mapped.labels, {}, [mapped.boxes] if boxed else [])


class WebDataset(Shards):
    """For fn.readers.webdataset."""

    format, noun, records = "webdataset", "tar shard", webdataset._FORMAT
    usual_name, label_keys = re.compile(r"\.(tar|tar\.gz|tgz)$"), ("cls",)

    def declare(self, **options: Any) -> Edges:
        image, label = self.image_key, self.label_key
        assert image
        fields = {image: bytes} | ({label: int} if label else {})
        options["storage_options"] = self.storage_options
        samples = fn.readers.webdataset(self.shards, fields=fields, **options)
        return Edges(samples[image], samples[label] if label else None)


S = TypeVar("S", bound=Shards)


def _with_given_keys(data: S, image: str | None, label: str | None) -> S:
    fields = _fields(data)
    for key in filter(None, (image, label)):
        if fields and not _has(data, fields, key):
            raise ArgumentError(f"the records have no field {key!r}. They have {listed(fields)}")
    if label in fields and not any(_holds_label(data, label, each) for each in fields[label]):
        raise ArgumentError(f"{label!r} does not hold one whole number: give another --label-key")
    return _with_keys(data, fields, image, label)


def odd_shards(data: Shards, failed: dict[str, bool]) -> dict[str, Fields]:
    """Those whose readable records do not suit `data`'s keys. `failed` is as in Findings."""
    odd = {}
    for shard, wholly in failed.items():
        if fields := _fields(replace(data, shards=[shard])):
            unlabelled = data.label_key and not _is_label(data, fields, data.label_key)
            if unlabelled or wholly:
                odd[shard] = fields
    return odd


def with_own_keys(data: Shards, fields: Fields) -> Shards:
    image = data.image_key if _has(data, fields, data.image_key or "") else None
    return _with_keys(data, fields, image, None)


def _has(data: Shards, fields: Fields, key: str) -> bool:
    return bool(fields.keys() & data.records.stored_names(key))


def _with_keys(data: S, fields: Fields, image: str | None, label: str | None) -> S:
    if label is None:
        label = next((k for k in data.label_keys if _is_label(data, fields, k)), None)
    return replace(
        data,
        image_key=image or _image_key(data, fields),
        label_key=label or None,
        has_boxes=label == _OBJECT_LABEL and fields.keys() >= set(tfrecord._SIDES),
    )


def _is_label(data: Shards, fields: Fields, key: str) -> bool:
    """Records that hold a class's name there, or several classes, are sound too."""
    held = fields.get(key, [])
    if key != _OBJECT_LABEL and any(f.kind == ValueKind.INTEGERS and f.length > 1 for f in held):
        return False
    return any(_holds_label(data, key, field) for field in held)


def _holds_label(data: Shards, key: str, field: Outline) -> bool:
    if isinstance(data, WebDataset):
        return bool(_WHOLE_NUMBER.fullmatch(field.start))
    return field.kind == ValueKind.INTEGERS and (field.length == 1 or key == _OBJECT_LABEL)


def _shards(format: Format, path: str, storage: Any, on_problem: OnProblem) -> Iterator[str]:
    """One that braces name is listed even if it is missing: that is damage."""
    if not os.path.exists(path) and (named := list(expand_braces(path))) != [path]:
        for each in named:
            is_pattern = "*" in each or os.path.isdir(each)
            yield from _shards(format, each, storage, on_problem) if is_pattern else [each]
    else:
        store, _, files = find_shards(path, storage, format.in_folder, on_problem)
        store.close()
        yield from (file.path for file in files)


def _fields(data: Shards) -> Fields:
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


def _image_key(data: Shards, fields: Fields) -> str:
    usual = [extension[1:] for extension in EXTENSIONS]
    if isinstance(data, WebDataset) and (not fields or fields.keys() & usual):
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
