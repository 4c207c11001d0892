"""Reads WebDataset shards: tar files whose neighbouring members, with one key, make a sample."""

import os
import warnings
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from rocal import _native, types
from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError
from rocal.graph.node import Edge
from rocal.loaders.formats.declare import table_op, taking
from rocal.loaders.formats.edges import HasBuckets, contents, names, publish
from rocal.loaders.formats.files.listing import EXTENSIONS
from rocal.loaders.formats.records.fields import RecordFields, Records, field, field_name
from rocal.loaders.formats.records.index import Format, RecordIndex
from rocal.loaders.formats.records.json_fields import JsonEdge, parsed_json
from rocal.loaders.formats.records.specs import Spec, listed, parse_specs, together
from rocal.loaders.formats.records.table import RecordTable
from rocal.loaders.stores.registry import Path

__all__ = ["webdataset"]

FORMAT = Format(
    "tar",
    _native.TAR,
    lambda name: name.endswith((".tar", ".tar.gz", ".tgz")),
    record="sample",
    # Only ASCII letters lose their case, as in the scan.
    stored_names=lambda key: os.fsdecode(os.fsencode(key).lower()).split(";"),
)
_TYPES = {"cls": int, "cls2": int, "txt": str, "text": str, "transcript": str, "json": str}
_EMPTY = {int: -1, str: b"", bytes: b""}


class ImagesEdge(Edge, HasBuckets):
    """The encoded images, which the reader returns if it is given rocAL's `ext`.

    It also has the edge `names`, and `labels` if `ext` has "cls".
    """

    names: Edge
    labels: Edge


@taking()
def webdataset(
    path: Path | Sequence[Path],
    index_paths: Path | Sequence[Path] = "",
    ext: str | Collection[str | Collection[str]] | None = None,
    missing_components_behavior: types.MissingComponent | str = "error",
    *,
    fields: Mapping[str, type] | Collection[str] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """Reads samples from tar files. Returns a mapping from field, such as "jpg", to edge.

    `path` is a file, a folder, a pattern such as "shard-{000..127}.tar", or a list of them. Files
    may be compressed with gzip. `index_paths` is accepted for rocAL's scripts and ignored, because
    rocal builds its own index. For URLs and their `storage_options`, see docs/object-stores.md.

    "cls" is an int64 label, "txt" and "json" are text, and any other field is bytes, which
    `fn.decoders.image` takes, or `fn.decoders.numpy` for "npy". The fields inside JSON are edges
    too, as in `samples["json"]["width"]`. The key "jpg;png" gives the first of those that a sample
    has.

    `fields` lists the fields to use, or maps each to bytes, str or int.
    `missing_components_behavior` says what becomes of a sample that lacks one. With "error" it is a
    bad sample, with "skip" it is left out, and with "empty" it gets an empty value.

    With rocAL's `ext`, such as [{"jpg", "cls"}], the result is the edge of the encoded images. See
    docs/webdataset.md, and docs/sampling.md for the other arguments.
    """
    missing = types.MissingComponent._parse(
        missing_components_behavior, "missing_components_behavior"
    )
    if ext is not None and fields is not None:
        raise ArgumentError("give ext or fields, not both")
    specs = _field_specs(fields) if ext is None else dict.fromkeys(_keys_for_ext(ext), Spec(bytes))
    if missing == "skip" and not specs:
        raise ArgumentError('missing_components_behavior="skip" needs fields or ext')
    required = [key for key in specs if key != "__key__"] if missing == "skip" else None
    dataset = _dataset(
        path, required, missing != "error", storage_options=storage_options, **options
    )
    if ext is not None:
        return _images(dataset, list(specs), missing == "empty")
    return Records(dataset, partial(_member, specs, missing == "empty"), list(specs) or None)


@table_op("readers.webdataset", hints=("path", "lenient", "storage_options"))
def _dataset(
    path: object,
    required: list[str] | None = None,
    lenient: bool = False,
    *,
    storage_options: object = None,
) -> RecordTable:
    """With `lenient`, a sample may lack fields. It is left out if it lacks a `required` one."""
    select = partial(_kept_samples, required) if lenient else None
    return RecordTable(FORMAT, path, storage_options, select)


def _kept_samples(
    required: list[str] | None, paths: list[str], indexes: list[RecordIndex]
) -> Array:
    for path, index in zip(paths, indexes, strict=True):
        _check_members_are_together(path, index)
    layouts = b"".join(index.layouts for index in indexes)
    return _complete(required, layouts) if required else np.ones(layouts.count(0), bool)


def _check_members_are_together(path: str, index: RecordIndex) -> None:
    """Refuses an unsorted tar file, in which one sample would look like two incomplete ones."""
    keys, layouts = index.keys.split(b"\0")[:-1], index.layouts.split(b"\0")[:-1]
    if len(set(layouts)) == 1 or b"" in layouts:  # Damage can part a sample's members too.
        return
    seen: dict[bytes, bytes] = {}
    for key, layout in zip(keys, layouts, strict=True):
        if key in seen and set(seen[key].split(b"/")[:-1]).isdisjoint(layout.split(b"/")):
            raise DataError(
                f"the members of sample {os.fsdecode(key)!r} are not next to each other in {path}, "
                "so it would seem to lack fields. Make the file with tar --sort=name"
            )
        seen[key] = layout


def _complete(required: list[str], stored: bytes) -> Array:
    """Which samples have all these fields. Damaged ones, which have no layout, are kept too."""
    layouts = stored.split(b"\0")[:-1]
    held = {layout: set(os.fsdecode(layout).split("/")[:-1]) for layout in set(layouts)}
    choices = [FORMAT.stored_names(key) for key in required]
    whole = {layout for layout in held if all(map(held[layout].intersection, choices))}
    if not whole:
        found = listed(set().union(*held.values()))
        raise DataError(f"no sample has all of {listed(required)}. The fields are {found}")
    kept = np.array([layout in whole or not layout for layout in layouts])
    if not kept.all():
        example = held[layouts[int(np.argmin(kept))]]
        warnings.warn(
            f"{np.sum(~kept)} of {len(kept)} samples are left out, as they lack one of "
            f"{listed(required)}. The first of them has {listed(example)}",
            stacklevel=1,
        )
    return kept


def _usual_spec(key: str) -> Spec:
    return Spec(_TYPES.get(key.lower().split(";")[0].rpartition(".")[2], bytes))


def _field_specs(fields: object) -> dict[str, Spec]:
    if fields is None:
        return {}
    if not isinstance(fields, Mapping):
        return together({key: _usual_spec(key) for key in _strings("fields", fields)})
    specs = parse_specs("fields", fields)
    for key, spec in specs.items():
        if spec not in map(Spec, _EMPTY):
            raise ArgumentError(f"fields[{key!r}] must be bytes, str or int, not {fields[key]!r}")
    return specs


def _strings(argument: str, value: object) -> Iterator[str]:
    """Flattens nested collections of strings. A set has no order, so it is sorted."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | set | frozenset):
        for item in value if isinstance(value, Sequence) else sorted(value, key=str):
            yield from _strings(argument, item)
    else:
        raise ArgumentError(f'{argument} must hold extensions such as "jpg", not {value!r}')


def _keys_for_ext(ext: object) -> list[str]:
    """Turns rocAL's `ext` into keys. The first is for the images, such as "jpg;png"."""
    keys = list(dict.fromkeys(_strings("ext", ext)))
    images = [key for key in keys if f".{key}".lower().endswith(EXTENSIONS)]
    # Beside "jpg", "seg.png" is a further member and no alternative.
    images = [key for key in images if "." not in key] or images[:1]
    if not images:
        raise ArgumentError(f'ext must have an image\'s extension, such as "jpg", unlike {ext!r}')
    return [";".join(images), *(key for key in keys if key not in images)]


def _or_empty(spec: Spec, empty: bool) -> Spec:
    return replace(spec, default=(_EMPTY[spec.type or bytes],)) if empty else spec


def _member(specs: Mapping[str, Spec], empty: bool, records: Edge, key: str) -> Edge:
    """Declares the edge of one field. With `empty`, a sample that lacks it gets an empty value."""
    if key == "__key__":
        return names(records, name=field_name(records, key))
    spec = _or_empty(specs.get(key) or _usual_spec(key), empty)
    name = field_name(records, key)
    edge = field(records, key, spec, name=name)
    if spec.type is str and key.lower().rpartition(".")[2] == "json":
        files = field(records, key, replace(spec, type=bytes), name=f"{name}.bytes")
        return JsonEdge(edge, parsed_json(files, name=f"{name}.parsed"))
    return edge


def _images(dataset: Edge, keys: list[str], empty: bool) -> ImagesEdge:
    reader, spec = dataset.node.name, _or_empty(Spec(bytes), empty)
    records = contents(dataset)
    named = partial(field_name, records)
    others = {f"ascii.{key}": field(records, key, spec, name=named(key)) for key in keys[1:]}
    files = field(records, keys[0], spec, list(others.values()), name=named(keys[0]))
    images = ImagesEdge(files.node)
    images._dataset = dataset
    dataset.node.fields = RecordFields(records, partial(_member, {}, empty), keys)
    images.names = names(dataset, name=f"{reader}.names")
    publish(dataset, **others)
    if "cls" in map(str.lower, keys):
        images.labels = field(records, "cls", _or_empty(Spec(int), empty), name=f"{reader}.labels")
        publish(dataset, labels=images.labels)
    return images
