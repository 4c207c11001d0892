"""The ids of images and categories, which tools write as numbers or as text."""

import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta

Id = Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] | Annotated[str, Meta(max_length=256)]

_WHOLE_NUMBER = re.compile(r"(-?\d{1,18})(?:\.0*)?", re.ASCII)


def as_id(value: Any) -> int | str | None:
    """None if the value cannot be an id."""
    try:
        id: int | str = msgspec.convert(value, Id, strict=False)
    except msgspec.ValidationError:
        return None
    return id


def unquoted(id: int | str) -> int | str:
    """7 for "7". Other ids stay as they are."""
    return int(match[1]) if isinstance(id, str) and (match := _WHOLE_NUMBER.fullmatch(id)) else id


class Places:
    """Finds an entry's place in its list by its id. 7 finds "7" too, unless there is a 7."""

    def __init__(self) -> None:
        self.exact: dict[int | str, int] = {}
        self._by_number: dict[int | str, int | None] = {}  # None if several ids have the number.

    def add(self, id: int | str, place: int) -> None:
        self.exact[id], number = place, unquoted(id)
        self._by_number[number] = None if number in self._by_number else place

    def find(self, id: int | str | None) -> int | None:
        if id is None:
            return None
        return self.exact[id] if id in self.exact else self._by_number.get(unquoted(id))
