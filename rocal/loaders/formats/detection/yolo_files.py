"""Understands a YOLO data set's data.yaml and its label files."""

import math
import os
import posixpath
import re
from dataclasses import dataclass
from typing import Any

from rocal._extras import import_extra
from rocal.errors import DataError
from rocal.loaders.formats.coco.keypoints import MAX_JOINTS
from rocal.loaders.formats.detection.folder import Folder, find_split
from rocal.loaders.formats.detection.objects import Object
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.formats.files.splits import split_of
from rocal.loaders.formats.messages import a_few
from rocal.loaders.stores.urls import is_url

_NOTHING: tuple[object, ...] = (None, "", "null", "~", [], {})
_MAX_CLASSES = 2**20
# Tools write coordinates a little outside the image, but not this far. Some mark a keypoint that
# is unlabelled with -1.
_BOX_RANGE, _KEYPOINT_RANGE = (-0.5, 1.5), (-1.0, 2.0)


@dataclass(frozen=True)
class Description:
    """What a data.yaml says."""

    path: str  # Of the YAML file, for messages.
    entries: dict[str, Any]
    names: dict[int, str]
    joints: int
    joint_numbers: int  # Two, or three with the visibility.
    mirrored_order: tuple[int, ...]


def describe(folder: Folder, name: str) -> Description:
    """Reads and checks the YAML file of this name."""
    yaml, path = import_extra("yaml", "yolo"), folder.shown(name)
    try:
        text = folder.text(name)
        if re.search("[\udc80-\udcff]", text):
            raise ValueError("it is not in UTF-8. Save it as that")
        # This loader leaves all as text, so that a class named "no" or "007" keeps its name.
        given = yaml.load(text, yaml.BaseLoader)
        if not isinstance(given, dict):
            raise ValueError("it is no mapping of keys such as train, val and names")
        entries = {key: value for key, value in given.items() if value not in _NOTHING}
        shape = _integers("kpt_shape", entries.get("kpt_shape", ["0", "3"]))
        order = _integers("flip_idx", entries.get("flip_idx", []))
        if len(shape) != 2 or shape[0] > MAX_JOINTS or shape[1] not in (2, 3):
            raise ValueError(f"its kpt_shape is {list(shape)}, unlike [17, 3] or [17, 2]")
        joints, numbers = shape
        if joints and order and sorted(order) != list(range(joints)):
            raise ValueError(f"its flip_idx must have each number below {joints} once")
        return Description(path, entries, _class_names(entries), joints, numbers, order)
    except yaml.MarkedYAMLError as error:
        line, column = error.problem_mark.line + 1, error.problem_mark.column + 1
        cause = f"it is not valid YAML at line {line}, column {column}: {error.problem}"
        raise DataError.in_file(path, cause) from None
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise DataError.in_file(path, " ".join(str(error).split())) from None


def _integer(what: str, given: object) -> int:
    if not isinstance(given, str) or not re.fullmatch(r"[0-9]{1,9}", given):
        value = f", not {given[:40]!r}" if isinstance(given, str) else ""
        raise ValueError(f"{what} must be a whole number from 0 up{value}")
    return int(given)


def _integers(key: str, given: object) -> tuple[int, ...]:
    if not isinstance(given, list):
        raise ValueError(f"its {key} must be a list of numbers")
    return tuple(_integer(f"each item of {key}", item) for item in given)


def _class_names(entries: dict[str, Any]) -> dict[int, str]:
    names, count = entries.get("names"), _integer("nc", entries.get("nc", "0"))
    if names is None and 0 < count <= _MAX_CLASSES:
        return {number: str(number) for number in range(count)}
    if not isinstance(names, list | dict):
        raise ValueError("it needs the classes' names, as a list or by number")
    if isinstance(names, list):
        listed = dict(enumerate(names))
    else:
        listed = {_integer("each key of names", key): name for key, name in names.items()}
    if not all(isinstance(name, str) for name in listed.values()):
        raise ValueError("each of its names must be text")
    if count and count != len(listed):
        raise ValueError(f"it has {len(listed)} names, and nc is {count}")
    return dict(sorted(listed.items()))


def list_images(folder: Folder, description: Description, split: str) -> list[str]:
    """A split's images. data.yaml gives a folder, a text file of paths, or a list of those."""
    entries = description.entries
    if (key := find_split(split, entries)) is None:
        splits = ", ".join(filter(split_of, entries)) or "none"
        raise DataError.about(description.path, f" has no split {split!r}. It has {splits}")
    places = entries[key] if isinstance(entries[key], list) else [entries[key]]
    if not all(isinstance(given, str) for given in places):
        raise DataError.about(description.path, f": its {key} must be a path or a list of paths")
    images = []
    for given in places:
        place = _locate(folder, description, given.replace("\\", "/"))
        if folder.has_folder(place):
            images += folder.walk(place, is_picture)
        else:
            start = posixpath.dirname(place)
            images += [posixpath.normpath(posixpath.join(start, x)) for x in folder.lines(place)]
    if not images:
        raise DataError.about(description.path, f": there are no images in {entries[key]}")
    return images


def _locate(folder: Folder, description: Description, given: str) -> str:
    """Finds the folder or file that data.yaml names, by trying each place that it may mean.

    Its `path` is often where the data lay on another machine, and Roboflow writes a needless "../".
    """
    if not isinstance(stated := description.entries.get("path", ""), str):
        raise DataError.about(description.path, ": its path must be one folder")
    if "\0" in stated + given:
        raise DataError.about(description.path, ": one of its paths has a null character")
    stated = stated.replace("\\", "/")
    inner = given.removeprefix("../")
    tried = [posixpath.join(stated, given)] if stated else []
    tried += [given] if stated or inner == given else [inner, given]
    tried += [inner] + ([posixpath.join("..", stated, given)] if stated else [])
    if stated and not is_url(folder.root):
        tried.append(os.path.abspath(posixpath.join(os.path.expanduser(stated), given)))
    places = list(dict.fromkeys(map(posixpath.normpath, tried)))
    for place in places:
        if is_url(folder.root) and place.startswith(("/", "..")):
            continue
        if folder.has_folder(place) or folder.has_file(place):
            return place
    shown = a_few([folder.shown(place) for place in places], 5)
    raise DataError.about(description.path, f" names {given}, which is at none of {shown}")


def label_path(image: str) -> str:
    """Gives labels/a.txt for images/a.jpg.

    Without an images folder, the labels lie beside the image.
    """
    before, found, after = f"/{posixpath.splitext(image)[0]}.txt".rpartition("/images/")
    return (f"{before}/labels/{after}" if found else after)[1:]


def parse_labels(text: str, description: Description, categories: dict[int, int]) -> list[Object]:
    """The objects in one label file. A bad line raises ValueError, which names it."""
    objects = []
    for number, line in enumerate(text.splitlines(), 1):
        if words := line.partition("#")[0].split():
            try:
                objects.append(_object(words, description, categories))
            except ValueError as error:
                raise ValueError(f"line {number}, {line.strip()[:60]!r}: {error}") from None
    return objects


def _object(words: list[str], description: Description, categories: dict[int, int]) -> Object:
    try:
        kind, *numbers = map(float, words)
    except ValueError:
        raise ValueError(
            "it must be numbers with decimal points, and spaces between them"
        ) from None
    if not math.isfinite(kind + sum(numbers)):
        raise ValueError("a number is not finite")
    if kind not in categories:
        raise ValueError(f"the class {kind:g} is not among the {len(categories)} names")
    category, each = categories[int(kind)], description.joint_numbers
    if description.joints:
        if len(numbers) != 4 + description.joints * each:
            wanted = 5 + description.joints * each
            raise ValueError(f"it has {len(words)} numbers, and kpt_shape needs {wanted}")
        return Object(category, _box(numbers[:4]), keypoints=_keypoints(numbers[4:], each))
    if len(numbers) == 4:
        return Object(category, _box(numbers))
    if len(numbers) < 6 or len(numbers) % 2:
        raise ValueError(
            f"it has {len(words)} numbers, unlike a class and a box, or a class and a polygon. For "
            "keypoints, data.yaml needs kpt_shape"
        )
    _check_fractions(numbers, *_BOX_RANGE)
    left, top = min(numbers[::2]), min(numbers[1::2])
    box = left, top, max(numbers[::2]) - left, max(numbers[1::2]) - top
    return Object(category, box, polygon=numbers)


def _box(numbers: list[float]) -> tuple[float, ...]:
    _check_fractions(numbers, *_BOX_RANGE)
    x, y, width, height = numbers
    if width < 0 or height < 0:
        raise ValueError("its width or height is below 0")
    return x - width / 2, y - height / 2, width, height


def _keypoints(numbers: list[float], each: int) -> list[float]:
    xs, ys, points = numbers[::each], numbers[1::each], list[float]()
    _check_fractions(xs + ys, *_KEYPOINT_RANGE)
    for place, (x, y) in enumerate(zip(xs, ys, strict=True)):
        labelled = x >= 0 and y >= 0 and bool(x or y)
        points += x, y, numbers[3 * place + 2] if each == 3 else 2.0 * labelled
    return points


def _check_fractions(numbers: list[float], least: float, most: float) -> None:
    if min(numbers) < least or max(numbers) > most:
        raise ValueError("coordinates must be fractions of the image's sides, and not pixels")
