"""The images and categories of an annotations file, and the ids that annotations name them by."""

import contextlib
import re
from collections.abc import Sequence
from typing import Annotated, Any
from urllib.parse import unquote, urlsplit

import msgspec
from msgspec import Meta, Raw, Struct

from rocal import _native
from rocal.loaders.formats.coco.document import MALFORMED
from rocal.loaders.formats.coco.index import Category

# Tools write ids as numbers or as text.
Id = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | Annotated[str, Meta(max_length=256)]

_WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(?:\.0*)?", re.ASCII)
_Side = Annotated[int, Meta(ge=-1, le=_native.MAX_SIDE)]  # Tools write 0 or -1 for an unknown one.
_NO_ID = -1


class _Image(Struct, gc=False):
    """An entry of `images`."""

    id: Id
    file_name: str | None = None
    height: _Side | None = None
    width: _Side | None = None


# Not strict: exporters write 640.0 or "640" for 640.
_decode_image = msgspec.json.Decoder(_Image, strict=False).decode


def field_of(text: Raw, name: str) -> Any:
    """One field of an entry whose others may be malformed. None if it cannot be had."""
    with contextlib.suppress(KeyError, *MALFORMED):
        return msgspec.json.decode(msgspec.json.decode(text, type=dict[str, Raw])[name])
    return None


def describe(kind: str, text: Raw, place: int) -> str:
    """Names an entry for a message, as in "images[3] (id 42)"."""
    id = field_of(text, "id")
    return f"{kind}[{place}]" + ("" if id is None else f" (id {id!r:.100})")


def as_id(value: Any) -> int | str | None:
    """None if the value cannot be an id."""
    try:
        id: int | str = msgspec.convert(value, Id, strict=False)
    except msgspec.ValidationError:
        return None
    return id


def as_number(id: int | str) -> int | str:
    """Gives 7 for the id "7". Other ids stay as they are."""
    return int(match[1]) if isinstance(id, str) and (match := _WHOLE_NUMBER.fullmatch(id)) else id


class IdLookup:
    """Finds an entry's place in its list by its id. The id 7 also finds "7", if no entry has 7."""

    def __init__(self) -> None:
        self.exact: dict[int | str, int] = {}
        self._by_number: dict[int | str, int | None] = {}  # None if several ids have the number.

    def add(self, id: int | str, place: int) -> None:
        self.exact[id], number = place, as_number(id)
        self._by_number[number] = None if number in self._by_number else place

    def find(self, id: int | str | None) -> int | None:
        if id is None:
            return None
        return self.exact[id] if id in self.exact else self._by_number.get(as_number(id))


class Images:
    """The file's images. One whose entry is wrong stays among them, with its problem."""

    def __init__(self, texts: Sequence[Raw]) -> None:
        self.ids: list[int | str] = []
        self.names: list[str] = []
        self.sizes: list[tuple[int, int]] = []  # Zeros where the file gives none.
        self.problems: dict[int, str] = {}
        self.places = IdLookup()
        for place, text in enumerate(texts):
            try:
                self._add(*_checked_image(text))
            except MALFORMED as error:
                label = describe("images", text, place)
                name = field_of(text, "file_name")
                name = name if name and isinstance(name, str) and "\0" not in name else label
                self.problems[len(self.ids)] = f"{label}: {error}"
                self._add(as_id(field_of(text, "id")), name, (0, 0))

    def _add(self, id: int | str | None, name: str, size: tuple[int, int]) -> None:
        new = len(self.ids)
        if id in self.places.exact:
            earlier = self.places.exact[id]
            if (self.names[earlier], self.sizes[earlier]) == (name, size):
                self.problems.pop(new, None)
                return  # Merged files repeat entries.
            self.problems[earlier] = self.problems[new] = f"two images have the id {id!r}"
        elif id is not None:
            self.places.add(id, new)
        self.ids.append(_NO_ID if id is None else id)
        self.names.append(name)
        self.sizes.append(size)


def _checked_image(text: Raw) -> tuple[int | str, str, tuple[int, int]]:
    image = _decode_image(text)
    name = image.file_name
    if not name and isinstance(url := field_of(text, "coco_url"), str):
        name = "/".join(unquote(urlsplit(url).path).split("/")[-2:]).lstrip("/")  # As in LVIS.
    if not name:
        raise ValueError("it has no file_name")
    if "\0" in name:
        raise ValueError(f"its file_name is {name!r}")
    height, width = image.height or 0, image.width or 0
    if height * width > _native.MAX_PIXELS:
        raise ValueError(f"it has over {_native.MAX_PIXELS} pixels")
    return image.id, name, (height, width) if min(height, width) > 0 else (0, 0)


class Categories:
    """The file's categories. An entry without an id is left out: no annotation can name it."""

    def __init__(self, entries: Sequence[Any]) -> None:
        self.listed: list[Category] = []
        self._places = IdLookup()
        self._ambiguous: set[int] = set()
        for entry in entries:
            if not isinstance(entry, dict) or (id := as_id(entry.get("id"))) is None:
                continue
            name, joints = entry.get("name"), entry.get("keypoints")
            category = Category(
                id,
                "" if name is None else str(name),
                list(map(str, joints)) if isinstance(joints, list) else [],
            )
            if (earlier := self._places.exact.get(id)) is None:
                self._places.add(id, len(self.listed))
                self.listed.append(category)
            elif self.listed[earlier] != category:
                self._ambiguous.add(earlier)

    def place_of(self, id: int | str | None) -> int:
        if (place := self._places.find(id)) is None:
            raise ValueError(
                "it has no category_id" if id is None else f"no category has the id {id!r}"
            )
        if place in self._ambiguous:
            raise ValueError(f"two categories have the id {id!r}")
        return place
