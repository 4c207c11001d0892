"""Understands the XML file in which PASCAL VOC describes one image."""

import math
from collections.abc import Sequence
from typing import NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from rocal import _native

_SIDES = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


class Annotations(NamedTuple):
    """What one XML file says."""

    objects: Sequence[tuple[str, list[float], bool]] = ()  # Name, corners and `difficult`.
    size: tuple[int, int] = (0, 0)  # Height and width, if it gives them.
    file_name: str = ""
    of_pascal: bool = False  # Whether it is one of the challenge's own.
    problem: str = ""


def parse(path: str, contents: bytes | str) -> Annotations:
    """`contents` is the file's bytes, or why it cannot be read."""
    try:
        if isinstance(contents, str):
            raise ValueError(contents)
        top = _tree(contents.lstrip())
        if top.tag != "annotation":
            raise ValueError(f"it starts with <{top.tag}>, and not <annotation>")
        height, width = (int(_number(top, f"size/{side}", 0)) for side in ("height", "width"))
        has_size = 0 < min(height, width) <= max(height, width) <= _native.MAX_SIDE
        return Annotations(
            [_object(each) for each in top.iter("object")],
            (height, width) if has_size else (0, 0),
            top.findtext("filename", "").strip(),
            "VOC20" in top.findtext("source/database", "") + top.findtext("folder", ""),
        )
    except expat.ExpatError as error:
        return Annotations(problem=f"{path}: it is not valid XML: {error}")
    except (LookupError, ValueError) as error:
        return Annotations(problem=f"{path}: {error}")


def _tree(contents: bytes) -> Element:
    """Parses XML.

    ElementTree's own parser would expand entities, which can turn a few lines into gigabytes.
    """

    def refuse_entity(name: str, *details: object) -> NoReturn:
        raise ValueError(f"it has the XML entity {name[:40]!r}, and rocal expands none")

    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.StartElementHandler = lambda tag, attributes: builder.start(tag.lower(), {})
    parser.EndElementHandler = lambda tag: builder.end(tag.lower())
    parser.CharacterDataHandler = builder.data
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse_entity
    parser.Parse(contents, True)
    return builder.close()


def _object(element: Element) -> tuple[str, list[float], bool]:
    if not (name := element.findtext("name", "").strip()):
        raise ValueError("an object has no <name>")
    if (count := len(element.findall("bndbox"))) != 1:
        raise ValueError(f"a {name} has {count} <bndbox> elements, and needs one")
    box = [_number(element, f"bndbox/{side}") for side in _SIDES]
    if box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"the box of a {name}, {box}, ends before it starts")
    if (difficult := element.findtext("difficult", "").strip().lower()) not in _FLAGS:
        raise ValueError(f"<difficult> must be 0 or 1, not {difficult[:40]!r}")
    return name, box, _FLAGS[difficult]


def _number(element: Element, path: str, default: float | None = None) -> float:
    if not (text := element.findtext(path, "").strip()) and default is not None:
        return default
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise ValueError(f"<{path}> must be a number, not {text[:40]!r}")
