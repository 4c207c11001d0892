"""A folder of images, and a folder of their segmentation masks."""

import io
import os
import re
from argparse import Namespace
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Self

from rocal import fn
from rocal.cli.data import Data, Edges
from rocal.cli.place import Place, visiting
from rocal.errors import ArgumentError
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.stores.urls import shown

_IMAGES = re.compile(r"(jpeg)?im(age|g)s?(_dir)?", re.IGNORECASE)
_MASKS = re.compile(
    r"(mask|label|ann(otation)?|gt|ground_?truth|seg(mentation)?(class)?)s?(_dir)?", re.IGNORECASE
)
_GLANCE_FILES, _GLANCE_BYTES = 8, 1 << 24
_MOST_COLORS = 254


@dataclass(frozen=True)
class Paired(Data):
    """For fn.readers.paired and fn.decoders.mask."""

    format, noun, options = "paired", "images with masks", ("masks", "mask_pattern")
    takes_any_image = True

    pattern: str | None = None
    decoding: dict[str, Any] = field(default_factory=dict)  # The mask decoder's arguments.

    @classmethod
    def recognises(cls, place: Place, given: Namespace) -> bool:
        return bool(given.masks) or all(_folders_in(place))

    @classmethod
    def at(cls, place: Place, given: Namespace) -> Self:
        inner = "" if given.masks else _folders_in(place)[0]
        if not (given.masks or all(_folders_in(place))):
            raise ArgumentError(
                f"{shown(place.path)} has no folders such as images and masks. Name the images' "
                "folder as DATA, and the masks' as --masks"
            )
        folder = given.masks or place.join(_folders_in(place)[1])
        with visiting(folder, place.storage_options) as masks:
            names = list(filter(is_picture, masks.glance()))
            files = [masks.read(masks.join(name), _GLANCE_BYTES) for name in names[:_GLANCE_FILES]]
        return cls(
            place.join(inner) if inner else place.path,
            masks=folder,
            pattern=given.mask_pattern or _pattern(place.glance(inner), names),
            decoding=_decoding(files),
            storage_options=place.storage_options,
        )

    def declare(self, **options: Any) -> Edges:
        assert self.masks
        storage = self.storage_options
        files, _ = fn.readers.file(self.path, storage_options=storage, **options)
        masks = fn.readers.paired(files, self.masks, self.pattern, storage_options=storage)
        return Edges(files, mask=fn.decoders.mask(masks, **self.decoding))


def _folders_in(place: Place) -> tuple[str, str]:
    """Those of the images and of the masks. Each is empty if there is none."""

    def first(usual: re.Pattern[str]) -> str:
        named = filter(usual.fullmatch, place.entries()[0])
        return next((name for name in named if any(map(is_picture, place.glance(name)))), "")

    return first(_IMAGES), first(_MASKS)


def _pattern(images: list[str], masks: list[str]) -> str | None:
    """Masks are often named as their images are, with an ending such as _mask."""
    stems = {os.path.splitext(os.path.basename(name))[0] for name in images}
    endings = Counter[str]()
    for name in map(os.path.basename, masks):
        stem = os.path.splitext(name)[0]
        if end := next((end for end in range(len(stem), 0, -1) if stem[:end] in stems), 0):
            endings[name[end:] if end < len(stem) else ""] += 1
    ending = max(endings, key=endings.__getitem__, default="")
    return "{stem}" + ending.replace("{", "{{").replace("}", "}}") if ending else None


def _decoding(files: list[bytes]) -> dict[str, Any]:
    """Class ids, unless most of these masks are JPEG files or are colour-coded."""
    from PIL import Image

    jpegs, colored, colors = 0, 0, {(0, 0, 0)}
    for file in files:
        with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            mask = Image.open(io.BytesIO(file))  # A damaged one is reported later.
            if mask.format == "JPEG":
                jpegs += 1
            elif mask.mode in ("RGB", "RGBA"):
                counted: Any = mask.convert("RGB").getcolors(_MOST_COLORS) or ()
                colors |= {color for _, color in counted}
                colored += 1
    if 2 * jpegs > len(files):
        return {"threshold": 128}
    if 2 * colored > len(files):
        return {"colors": sorted(colors)[:_MOST_COLORS], "other": _MOST_COLORS + 1}
    return {}
