"""Data sets in the forms of YOLO and PASCAL VOC."""

from argparse import Namespace
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from rocal import fn
from rocal.cli.data import Data, Edges
from rocal.cli.formats.coco import masks_if_any
from rocal.cli.location import Location
from rocal.graph.walk import table_of
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.formats.files.splits import split_of

_YAML = (".yaml", ".yml")
_GLANCE_BYTES = 1 << 16
_MASKS = "SegmentationClass"


class Yolo(Data):
    """A data.yaml or its folder, for fn.readers.yolo."""

    format, noun, options = "yolo", "YOLO labels", ("split",)

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        """Other YAML files in a folder, such as a training run's settings, do not count."""
        if location.name.endswith(_YAML):
            return True
        names = [name for name in location.entries()[1] if name.lower().endswith(_YAML)]
        texts = (b"\n" + location.read(location.join(name), _GLANCE_BYTES) for name in names)
        return "data.yaml" in names or any(b"\nnames:" in t and b"train:" in t for t in texts)

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        return replace(super().at(location, given), split=given.split or "train")

    def declare(self, **options: Any) -> Edges:
        assert self.split
        files, boxes, labels = fn.readers.yolo(
            self.path, self.split, storage_options=self.storage_options, **options
        )
        # Keypoints can be mirrored only if data.yaml says which swap places.
        keypoints = [files.keypoints] if getattr(table_of(files), "flip_order", ()) else []
        return Edges(files, labels, files.class_names, [boxes, *masks_if_any(files), *keypoints])


@dataclass(frozen=True)
class Voc(Data):
    """A PASCAL VOC folder, or images beside their XML files, for fn.readers.voc."""

    format, noun, options = "voc", "VOC annotations", ("split",)
    split_lists = "ImageSets/Main"

    unread_masks: str = ""  # The folder of its masks, if it has one. Only VocMasks reads them.

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        folder = "Annotations" if location.first_files("Annotations") else ""
        names = location.first_files(folder)
        xml = [name for name in names if name.lower().endswith(".xml")]
        if 4 * len(xml) < sum(map(is_picture, names)):  # These are strays in a folder of images.
            return False
        starts = (location.read(location.join(folder, name), _GLANCE_BYTES) for name in xml[:8])
        return any(b"<annotation" in start for start in starts)

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        folders = location.entries()[0]
        lists = location.entries(cls.split_lists)[1]
        has_train = "train.txt" in lists or "train" in map(split_of, folders)
        return replace(
            super().at(location, given),
            split=given.split or ("train" if has_train else None),
            unread_masks=location.join(_MASKS) if _MASKS in folders and cls is Voc else "",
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
    """The segmentation masks of a PASCAL VOC folder. Its images need no XML files."""

    format, noun, split_lists = "voc-masks", "VOC masks", "ImageSets/Segmentation"

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        return {_MASKS, "JPEGImages", "ImageSets"} <= set(location.entries()[0])

    def declare(self, **options: Any) -> Edges:
        files, _, _ = self._read(options | {"masks": True})
        return Edges(files, mask=fn.decoders.mask(files.masks))
