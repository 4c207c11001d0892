"""TFRecord and tar files, and guessing which of their fields hold the images and the labels."""

import re
from abc import abstractmethod
from argparse import Namespace
from dataclasses import replace
from typing import Any, ClassVar, Self

from rocal import fn
from rocal.cli.data import Edges, only_image_key
from rocal.cli.formats.shards import Fields, Shards, holds_image
from rocal.cli.location import Location
from rocal.errors import ArgumentError
from rocal.loaders.formats.files.listing import EXTENSIONS
from rocal.loaders.formats.records import tfrecord, webdataset
from rocal.loaders.formats.records.specs import listed
from rocal.loaders.formats.records.table import Outline, ValueKind

_IMAGE_KEYS = ("image/encoded", "image", "image_raw", "img")
_OBJECT_LABEL = "image/object/class/label"  # As TensorFlow's Object Detection API names it.
_WHOLE_NUMBER = re.compile(rb"\s*[+-]?\d+\s*")


class KeyedShards(Shards):
    """Shards whose records have fields with any names, so that the keys must be guessed."""

    options = ("image_key", "label_key")
    label_keys: ClassVar[tuple[str, ...]]  # The usual ones, best first.

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        data, image, label = super().at(location, given), given.image_key, given.label_key
        fields = data._fields()
        for key in filter(None, (image, label)):
            if fields and not data._has(fields, key):
                raise ArgumentError(
                    f"the records have no field {key!r}. They have {listed(fields)}"
                )
        if label in fields and not any(data._holds_label(label, each) for each in fields[label]):
            raise ArgumentError(
                f"{label!r} does not hold one whole number: give another --label-key"
            )
        return data._with_keys(fields, image, label)

    def shards_with_other_fields(self, failed: dict[str, bool]) -> dict[str, Fields]:
        """Of the shards that `failed`, those whose records can be read but do not suit the keys.

        `failed` says for each shard whether it stopped its reader.
        """
        different = {}
        for shard, stopped_reader in failed.items():
            if fields := replace(self, shards=[shard])._fields():
                lacks_labels = self.label_key and not self._is_label(fields, self.label_key)
                if lacks_labels or stopped_reader:
                    different[shard] = fields
        return different

    def only_shard(self, shard: str, fields: Fields) -> Self:
        """A data set of one shard, with keys that are guessed from its own fields."""
        image = self.image_key if self._has(fields, self.image_key or "") else None
        return replace(self, shards=[shard])._with_keys(fields, image, None)

    def _fields(self) -> Fields:
        fields: Fields = {}
        for record in self.survey()[1]:
            for key, field in record.items():
                fields.setdefault(key, []).append(field)
        return fields

    def _has(self, fields: Fields, key: str) -> bool:
        return bool(fields.keys() & self.records.stored_names(key))

    def _with_keys(self, fields: Fields, image: str | None, label: str | None) -> Self:
        """Guesses the keys that are None."""
        if label is None:
            label = next((key for key in self.label_keys if self._is_label(fields, key)), None)
        return replace(
            self,
            image_key=image or self._guess_image_key(fields),
            label_key=label or None,
            has_boxes=label == _OBJECT_LABEL and fields.keys() >= set(tfrecord.ROCAL_SIDES),
        )

    def _is_label(self, fields: Fields, key: str) -> bool:
        """A field with a class's name, or with several classes, is no damage. It is left unread."""
        held = fields.get(key, [])
        has_several = any(each.kind == ValueKind.INTEGERS and each.length > 1 for each in held)
        if has_several and key != _OBJECT_LABEL:
            return False
        return any(self._holds_label(key, field) for field in held)

    @abstractmethod
    def _holds_label(self, key: str, field: Outline) -> bool:
        """Whether one record's field is in the form that this format has for labels."""

    def _guess_image_key(self, fields: Fields) -> str:
        if not fields:
            return _IMAGE_KEYS[0]
        found = [key for key in fields if any(map(holds_image, fields[key]))]
        if not found:
            raise ArgumentError(
                f"none of {listed(fields)} seems to hold an image file, such as a JPEG. If one "
                "does, give --image-key"
            )
        return next((key for key in _IMAGE_KEYS if key in found), None) or only_image_key(found)


class TfRecords(KeyedShards):
    """TFRecord files, for fn.readers.tfrecord."""

    format, noun, records = "tfrecord", "TFRecord file", tfrecord.FORMAT
    usual_name = re.compile(r"(\.tfrec|\.(tf)?records?|-[\d*?]+-of-[\d*?]+)(\.gz|\.zlib)?$")
    label_keys = ("image/class/label", "label", "class", "target", _OBJECT_LABEL)

    def declare(self, **options: Any) -> Edges:
        image, label = self.image_key, self.label_key
        assert image
        options["storage_options"] = self.storage_options
        if not label:
            records = fn.readers.tfrecord(self.shards, features={image: bytes}, **options)
            return Edges(records[image])
        keys = {tfrecord.ROCAL_IMAGE: image, tfrecord.ROCAL_LABEL: label}
        if self.has_boxes:
            keys |= {side: side for side in tfrecord.ROCAL_SIDES}
        mapped: Any = fn.readers.tfrecord(self.shards, keys, None, int(self.has_boxes), **options)
        boxes = [mapped.boxes] if self.has_boxes else []
        return Edges(mapped[tfrecord.ROCAL_IMAGE], mapped.labels, annotations=boxes)

    def _holds_label(self, key: str, field: Outline) -> bool:
        return field.kind == ValueKind.INTEGERS and (field.length == 1 or key == _OBJECT_LABEL)


class WebDataset(KeyedShards):
    """Tar shards, for fn.readers.webdataset."""

    format, noun, records = "webdataset", "tar shard", webdataset.FORMAT
    usual_name, label_keys = re.compile(r"\.(tar|tar\.gz|tgz)$"), ("cls",)

    def declare(self, **options: Any) -> Edges:
        image, label = self.image_key, self.label_key
        assert image
        fields = {image: bytes} | ({label: int} if label else {})
        options["storage_options"] = self.storage_options
        samples = fn.readers.webdataset(self.shards, fields=fields, **options)
        return Edges(samples[image], samples[label] if label else None)

    def _holds_label(self, key: str, field: Outline) -> bool:
        return bool(_WHOLE_NUMBER.fullmatch(field.start))

    def _guess_image_key(self, fields: Fields) -> str:
        extensions = [extension[1:] for extension in EXTENSIONS]
        if fields and fields.keys().isdisjoint(extensions):
            return super()._guess_image_key(fields)
        # Later shards may have other formats than the first, so the commonest are always named.
        return ";".join(key for key in extensions if key in fields or key in ("jpg", "jpeg", "png"))
