"""A batch's first samples in a grid, with their labels and annotations."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol

import cv2
import numpy as np

from rocal._dtypes import Array
from rocal.compiler.roles import Label, Mask, Overlay, Role
from rocal.errors import ArgumentError
from rocal.graph.annotations import AnnotationKind
from rocal.graph.arguments import integer
from rocal.graph.info import TensorInfo
from rocal.views.tiles import LINE_HEIGHT, Tile, to_rgb, write

GAP = 4
ACROSS = 8  # Images in a row, unless the caller or one sample's views need more.
_INK, _WARNING = (0, 0, 0), (200, 0, 0)
_LAYERS = (
    AnnotationKind.MASKS,
    AnnotationKind.POLYGONS,
    AnnotationKind.BOXES,
    AnnotationKind.XYWH,
    AnnotationKind.KEYPOINTS,
)


class Shown(Protocol):
    """What a sheet needs of each output. A `rocal.Tensor` has it."""

    _role: Role

    @property
    def info(self) -> TensorInfo: ...

    def __len__(self) -> int: ...

    def __getitem__(self, row: int) -> Any: ...

    def _image(self, row: int, frame: int) -> Array: ...


def contact_sheet(
    batch: Any, *, rows: int = 4, columns: int | None = None, size: int = 224
) -> Array:
    """uint8 RGB [height, width, 3]: up to `rows` rows of `columns` samples, in the batch's order.

    A sample's views stand side by side, as do evenly spaced frames of a sequence. Each image fits
    a square of `size` pixels. By default a row has up to eight images. Raises ArgumentError if no
    output is images.
    """
    batch = getattr(batch, "_flat", None) or batch
    rows, size = integer("rows", rows, 1), integer("size", size, 1, 4096)
    if not (views := _views(batch)):
        raise ArgumentError("the batch has no images to show: none of its outputs is decoded")
    slots = [(view, frame) for view in views for frame in _frames(batch[view], len(views))]
    columns = integer("columns", max(ACROSS // len(slots), 1) if columns is None else columns, 1)
    count = min(len(batch[views[0]]), rows * columns)
    samples = [[_tile(batch, row, *slot, size) for slot in slots] for row in range(count)]

    height = max(tile.shape[0] for tiles in samples for tile in tiles)
    widths = np.max([[tile.shape[1] for tile in tiles] for tiles in samples], axis=0)
    lefts = [0, *np.cumsum(widths + 1).tolist()]
    cell = height + LINE_HEIGHT + GAP, lefts[-1] - 1 + GAP
    grid = -(-count // columns), min(count, columns)
    sheet = np.full((GAP + grid[0] * cell[0], GAP + grid[1] * cell[1], 3), 255, np.uint8)
    valid = getattr(batch, "valid", np.ones(count, bool))
    for row, tiles in enumerate(samples):
        top, left = GAP + row // columns * cell[0], GAP + row % columns * cell[1]
        for tile, start in zip(tiles, lefts, strict=False):
            shown = tile if valid[row] else tile // 2 + 128
            sheet[top : top + len(tile), left + start : left + start + tile.shape[1]] = shown
        caption = np.full((LINE_HEIGHT, lefts[-1] - 1, 3), 255, np.uint8)
        words = captions(batch, row) if valid[row] else ["not valid", *captions(batch, row)]
        write(caption, ", ".join(words), 0, 0, _INK if valid[row] else _WARNING)
        sheet[top + height : top + height + LINE_HEIGHT, left : left + caption.shape[1]] = caption
    return sheet


def notebook_png(batch: Sequence[Shown]) -> bytes | None:
    """A small contact sheet as a PNG file. If no output is images it is None, and text is shown."""
    if not _views(batch):
        return None
    sheet = contact_sheet(batch, rows=3, size=160)
    return cv2.imencode(".png", sheet[..., ::-1])[1].tobytes()


def captions(batch: Sequence[Shown], row: int) -> list[str]:
    """What is written below one sample: its classes, and any text."""
    words = []
    for tensor in batch:
        if not isinstance(label := tensor._role, Label):
            continue
        value = tensor[row]
        if isinstance(value, str):
            words.append(value)
        elif isinstance(value, list):
            continue
        elif label.soft:
            words += _likeliest(label, value.reshape(-1).astype(float))
        elif value.ndim == 0 and (value.dtype.kind in "iu" or label.class_names):
            words.append(_name(label, value))
    return words


def _likeliest(label: Label, shares: Array) -> list[str]:
    """The class of a soft label, or the two classes of a mix with their shares.

    The share that label smoothing gives to every class does not count as a mix.
    """
    first, *others = np.argsort(-shares)[:3].tolist()
    if not others or shares[others[0]] <= (shares[others[1]] if others[1:] else 0):
        return [_name(label, first)]
    return [f"{shares[each]:.2f} {_name(label, each)}" for each in (first, others[0])]


def _views(batch: Sequence[Shown]) -> list[int]:
    """The outputs that get tiles of their own. Masks do only if the batch has no other images."""
    images = [place for place, each in enumerate(batch) if each.info.is_images]
    masks = [place for place in images if isinstance(batch[place]._role, Mask)]
    return [place for place in images if place not in masks] or masks


def _frames(tensor: Shown, views: int) -> list[int]:
    """The evenly spaced frames to show of a sequence. A single image has only frame 0."""
    length = tensor.info.sequence_length or 1
    shown = min(length, max(ACROSS // views, 1))
    return np.linspace(0, length - 1, shown).round().astype(int).tolist()


def _tile(batch: Sequence[Shown], row: int, view: int, frame: int, size: int) -> Array:
    """One image or frame of a sample, with the masks and annotations that belong to it."""
    tile = Tile(to_rgb(batch[view]._image(row, frame), batch[view].info), size)
    overlays = []
    for tensor in batch:
        role = tensor._role
        if isinstance(role, Mask) and view in role.over and tensor is not batch[view]:
            tile.draw_regions(tensor._image(row, frame)[..., 0])
        elif isinstance(role, Overlay) and view in role.over:
            overlays.append((role, tensor[row]))
    for role, items in sorted(overlays, key=lambda each: _LAYERS.index(each[0].kind)):
        scaled = items if role.kind == AnnotationKind.MASKS else items * role.to_pixels
        tile.draw(role.kind, scaled, _object_names(batch, row, role, len(items)))
    return tile.pixels


def _object_names(batch: Sequence[Shown], row: int, overlay: Overlay, count: int) -> list[str]:
    """The class of each of a sample's objects, if some output has them."""
    for tensor in batch:
        label = tensor._role
        if isinstance(label, Label) and not label.soft and label.followed_by == overlay.followed_by:
            values = np.asarray(tensor[row])
            if values.shape == (count,) and values.dtype.kind in "iuU":
                return [v if isinstance(v, str) else _name(label, v) for v in values.tolist()]
    return []


def _name(label: Label, value: int | Array) -> str:
    names, number = label.class_names, int(value)
    known = number in names if isinstance(names, Mapping) else 0 <= number < len(names)
    if not known:
        return str(number)
    # The font may lack its letters.
    return names[number] if names[number].isascii() else f"{number}: {names[number]}"
