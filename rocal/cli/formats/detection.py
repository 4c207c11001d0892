"""Data sets in the forms of YOLO and PASCAL VOC."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from rocal import fn
from rocal.cli.data import Data, Edges
from rocal.cli.formats.coco import outlines_of
from rocal.cli.place import Place
from rocal.graph.walk import table_of
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.formats.files.splits import split_of

_YAML = (".yaml", ".yml")
_GLANCE_BYTES = 1 << 16
_MASKS = "SegmentationClass"


class Yolo(Data):
    """For fn.readers.yolo."""

    format, noun, options = "yolo", "YOLO labels", ("split",)

    @classmethod
    def recognises(cls, place: Place, given: Namespace) -> bool:
        """A folder may hold other YAML files, such as a training run's settings."""
        if place.name.endswith(_YAML):
            return True
        names = [name for name in place.entries()[1] if name.lower().endswith(_YAML)]
        texts = (b"\n" + place.read(place.join(name), _GLANCE_BYTES) for name in names)
        return "data.yaml" in names or any(b"\nnames:" in t and b"train:" in t for t in texts)

    @classmethod
    def at(cls, place: Place, given: Namespace) -> Self:
        return replace(super().at(place, given), split=given.split or "train")

    def declare(self, **options: Any) -> Edges:
        assert self.split
        files, boxes, labels = fn.readers.yolo(
            self.path, self.split, storage_options=self.storage_options, **options
        )
        # Keypoints can be mirrored only if data.yaml says which swap places.
        keypoints = [files.keypoints] if getattr(table_of(files), "flip_order", ()) else []
        return Edges(files, labels, files.class_names, [boxes, *outlines_of(files), *keypoints])


@dataclass(frozen=True)
class Voc(Data):
    """For fn.readers.voc."""

    format, noun, options = "voc", "VOC annotations", ("split",)
    lists = "ImageSets/Main"

    unread_masks: str = ""  # Their folder, if it has one.

    @classmethod
    def recognises(cls, place: Place, given: Namespace) -> bool:
        """Its XML files may also lie beside their images."""
        names = place.glance("Annotations") or place.glance()
        xml = [name for name in names if name.lower().endswith(".xml")]
        top = place.join("Annotations") if place.glance("Annotations") else place.top if xml else ""
        is_common = 4 * len(xml) >= sum(map(is_picture, names))
        return is_common and any(
            b"<annotation" in place.read(f"{top}/{name}", _GLANCE_BYTES) for name in xml[:8]
        )

    @classmethod
    def at(cls, place: Place, given: Namespace) -> Self:
        folders = place.entries()[0]
        has_train = "train.txt" in place.entries(cls.lists)[1] or "train" in map(split_of, folders)
        return replace(
            super().at(place, given),
            split=given.split or ("train" if has_train else None),
            unread_masks=place.join(_MASKS) if _MASKS in folders and cls is Voc else "",
        )

    def declare(self, **options: Any) -> Edges:
        files, boxes, labels = self._read(options)
        return Edges(files, labels, files.class_names, [boxes])

    def passed_over(self, taken: Iterable[str]) -> Iterator[tuple[str, str]]:
        if self.unread_masks:
            yield self.unread_masks, f"it holds masks, which --format {VocMasks.format} checks"

    def _read(self, options: dict[str, Any]) -> Any:
        return fn.readers.voc(
            self.path, self.split, storage_options=self.storage_options, **options
        )


class VocMasks(Voc):
    """For fn.readers.voc with `masks`. Its images need no XML files."""

    format, noun, lists = "voc-masks", "VOC masks", "ImageSets/Segmentation"

    @classmethod
    def recognises(cls, place: Place, given: Namespace) -> bool:
        return {_MASKS, "JPEGImages", "ImageSets"} <= set(place.entries()[0])

    def declare(self, **options: Any) -> Edges:
        files, _, _ = self._read(options | {"masks": True})
        return Edges(files, mask=fn.decoders.mask(files.masks))
