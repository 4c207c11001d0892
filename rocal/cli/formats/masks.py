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
from rocal.cli.location import Location, open_location
from rocal.errors import ArgumentError
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.formats.paths import stem_of
from rocal.loaders.stores.urls import shown

_IMAGES = re.compile(r"(jpeg)?im(age|g)s?(_dir)?", re.IGNORECASE)
_MASKS = re.compile(
    r"(mask|label|ann(otation)?|gt|ground_?truth|seg(mentation)?(class)?)s?(_dir)?", re.IGNORECASE
)
_GLANCE_FILES, _GLANCE_BYTES = 8, 1 << 24
_MAX_COLORS = 254


@dataclass(frozen=True)
class Paired(Data):
    """Images and masks of the same names, for fn.readers.paired and fn.decoders.mask."""

    format, noun, options = "paired", "images with masks", ("masks", "mask_pattern")
    takes_any_image = True

    pattern: str | None = None
    decoding: dict[str, Any] = field(default_factory=dict)  # The mask decoder's arguments.

    @classmethod
    def recognises(cls, location: Location, given: Namespace) -> bool:
        return bool(given.masks) or all(_folders_in(location))

    @classmethod
    def at(cls, location: Location, given: Namespace) -> Self:
        images_name, masks_name = ("", "") if given.masks else _folders_in(location)
        if not (given.masks or (images_name and masks_name)):
            raise ArgumentError(
                f"{shown(location.path)} has no folders such as images and masks. Name the images' "
                "folder as DATA, and the masks' as --masks"
            )
        folder = given.masks or location.join(masks_name)
        with open_location(folder, location.storage_options) as masks:
            names = list(filter(is_picture, masks.first_files()))
            files = [masks.read(masks.join(name), _GLANCE_BYTES) for name in names[:_GLANCE_FILES]]
        return cls(
            location.join(images_name) if images_name else location.path,
            masks=folder,
            pattern=given.mask_pattern or _pattern(location.first_files(images_name), names),
            decoding=_decoding(files),
            storage_options=location.storage_options,
        )

    def declare(self, **options: Any) -> Edges:
        assert self.masks
        storage = self.storage_options
        files, _ = fn.readers.file(self.path, storage_options=storage, **options)
        masks = fn.readers.paired(files, self.masks, self.pattern, storage_options=storage)
        return Edges(files, mask=fn.decoders.mask(masks, **self.decoding))


def _folders_in(location: Location) -> tuple[str, str]:
    """The names of the subfolders with the images and with the masks. Either may be empty."""

    def first(usual: re.Pattern[str]) -> str:
        named = filter(usual.fullmatch, location.entries()[0])
        return next(
            (name for name in named if any(map(is_picture, location.first_files(name)))), ""
        )

    return first(_IMAGES), first(_MASKS)


def _pattern(images: list[str], masks: list[str]) -> str | None:
    """Guesses the pattern of masks that add an ending, such as _mask, to their images' names."""
    stems = {stem_of(name) for name in images}
    endings = Counter[str]()
    for name in map(os.path.basename, masks):
        stem = os.path.splitext(name)[0]
        if end := next((end for end in range(len(stem), 0, -1) if stem[:end] in stems), 0):
            endings[name[end:] if end < len(stem) else ""] += 1
    ending = max(endings, key=endings.__getitem__, default="")
    return "{stem}" + ending.replace("{", "{{").replace("}", "}}") if ending else None


def _decoding(files: list[bytes]) -> dict[str, Any]:
    """The mask decoder's arguments, from the contents of some masks.

    Masks hold class ids, unless most of these are JPEG files or are colour-coded.
    """
    from PIL import Image

    jpegs, colored, colors = 0, 0, {(0, 0, 0)}
    for file in files:
        with suppress(OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            mask = Image.open(io.BytesIO(file))  # A damaged one is reported later.
            if mask.format == "JPEG":
                jpegs += 1
            elif mask.mode in ("RGB", "RGBA"):
                counted: Any = mask.convert("RGB").getcolors(_MAX_COLORS) or ()
                colors |= {color for _, color in counted}
                colored += 1
    if 2 * jpegs > len(files):
        return {"threshold": 128}
    if 2 * colored > len(files):
        return {"colors": sorted(colors)[:_MAX_COLORS], "other": _MAX_COLORS + 1}
    return {}
