"""Understands a YOLO data set's data.yaml and its label files."""

import math
import os
import posixpath
from dataclasses import dataclass
from typing import Any

from rocal._extras import import_extra
from rocal.errors import DataError
from rocal.loaders.formats.coco.keypoints import MAX_JOINTS
from rocal.loaders.formats.detection.folder import Folder
from rocal.loaders.formats.detection.objects import Object
from rocal.loaders.formats.files.classes import some
from rocal.loaders.formats.files.listing import is_picture
from rocal.loaders.formats.files.splits import split_of
from rocal.loaders.stores.urls import is_url

_NOTHING = (None, "", "null", "~", [], {})
_MOST_CLASSES = 2**20
_FAR_OUTSIDE = (-1.0, 2.0)  # Tools write coordinates a little outside the image, but not these.


@dataclass(frozen=True)
class Description:
    """What a data.yaml says."""

    path: str  # Its own, as it is shown.
    entries: dict[str, Any]
    names: dict[int, str]
    joints: int
    joint_numbers: int  # Two, or three with the visibility.
    mirrored_order: tuple[int, ...]


def describe(folder: Folder, name: str) -> Description:
    yaml, path = import_extra("yaml", "yolo"), folder.shown(name)
    try:
        # This loader leaves all as text, so that a class named "no" or "007" keeps its name.
        given = yaml.load(folder.text(name), yaml.BaseLoader)
        if not isinstance(given, dict):
            raise ValueError("it is no mapping of keys such as train, val and names")
        entries = {key: value for key, value in given.items() if value not in _NOTHING}
        joints, numbers = map(int, entries.get("kpt_shape", (0, 3)))
        order = tuple(map(int, entries.get("flip_idx", ())))
        if not 0 <= joints <= MAX_JOINTS or numbers not in (2, 3):
            raise ValueError(f"its kpt_shape is {entries['kpt_shape']}, unlike [17, 3] or [17, 2]")
        if joints and order and sorted(order) != list(range(joints)):
            raise ValueError(f"its flip_idx must have each number below {joints} once")
        return Description(path, entries, _class_names(entries), joints, numbers, order)
    except (yaml.YAMLError, ValueError, TypeError, RecursionError) as error:
        raise DataError.in_file(path, " ".join(str(error).split())) from None


def _class_names(entries: dict[str, Any]) -> dict[int, str]:
    names, count = entries.get("names"), int(entries.get("nc", 0))
    if names is None and 0 < count <= _MOST_CLASSES:
        return {number: str(number) for number in range(count)}
    if not isinstance(names, list | dict):
        raise ValueError("it needs the classes' names, as a list or by number")
    listed = (
        dict(enumerate(names)) if isinstance(names, list) else {int(n): names[n] for n in names}
    )
    if not all(isinstance(name, str) for name in listed.values()):
        raise ValueError("each of its names must be text")
    if count and count != len(listed):
        raise ValueError(f"it has {len(listed)} names, and nc is {count}")
    return dict(sorted(listed.items()))


def list_images(folder: Folder, description: Description, split: str) -> list[str]:
    """A split is a folder, a text file with a path on each line, or a list of those."""
    entries = description.entries
    alike = (key for key in entries if split_of(split) and split_of(key) == split_of(split))
    if (key := split if split in entries else next(alike, None)) is None:
        splits = ", ".join(filter(split_of, entries)) or "none"
        raise DataError.about(description.path, f" has no split {split!r}. It has {splits}")
    images = []
    for given in entries[key] if isinstance(entries[key], list) else [entries[key]]:
        place = _locate(folder, description, str(given).replace("\\", "/"))
        if folder.has_folder(place):
            images += folder.walk(place, is_picture)
            continue
        lines = filter(
            None, (line.strip().replace("\\", "/") for line in folder.text(place).splitlines())
        )
        images += [
            posixpath.normpath(posixpath.join(posixpath.dirname(place), line)) for line in lines
        ]
    if not images:
        raise DataError.about(description.path, f": there are no images in {entries[key]}")
    return images


def _locate(folder: Folder, description: Description, given: str) -> str:
    """`path` is often where the data lay on another machine. Roboflow writes a needless "../"."""
    stated = str(description.entries.get("path", "")).replace("\\", "/")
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
    shown = some([folder.shown(place) for place in places], 5)
    raise DataError.about(description.path, f" names {given}, which is at none of {shown}")


def label_path(image: str) -> str:
    """The last folder named images becomes labels. Without one, the file lies beside the image."""
    before, found, after = f"/{posixpath.splitext(image)[0]}.txt".rpartition("/images/")
    return (f"{before}/labels/{after}" if found else after)[1:]


def parse_labels(text: str, description: Description, categories: dict[int, int]) -> list[Object]:
    """Raises ValueError, which names the line."""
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
    _check_fractions(numbers)
    left, top = min(numbers[::2]), min(numbers[1::2])
    box = left, top, max(numbers[::2]) - left, max(numbers[1::2]) - top
    return Object(category, box, polygon=numbers)


def _box(numbers: list[float]) -> tuple[float, ...]:
    _check_fractions(numbers)
    x, y, width, height = numbers
    if width < 0 or height < 0:
        raise ValueError("its width or height is below 0")
    return x - width / 2, y - height / 2, width, height


def _keypoints(numbers: list[float], each: int) -> list[float]:
    xs, ys, points = numbers[::each], numbers[1::each], []
    _check_fractions(xs + ys)
    for place, (x, y) in enumerate(zip(xs, ys, strict=True)):
        labelled = x >= 0 and y >= 0 and bool(x or y)
        points += x, y, numbers[3 * place + 2] if each == 3 else 2.0 * labelled
    return points


def _check_fractions(numbers: list[float]) -> None:
    if min(numbers) < _FAR_OUTSIDE[0] or max(numbers) > _FAR_OUTSIDE[1]:
        raise ValueError("coordinates must be fractions of the image's sides, and not pixels")
