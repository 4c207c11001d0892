"""One image in the colours and at the size that it is shown, and the annotations drawn on it."""

import colorsys
import unicodedata

import cv2
import numpy as np

from rocal._dtypes import Array
from rocal.graph.annotations import AnnotationKind
from rocal.graph.info import TensorInfo

Rgb = tuple[int, ...]

LINE_HEIGHT = 14
_FONT = cv2.FONT_HERSHEY_SIMPLEX, 0.38
_GOLDEN = 0.618034  # Steps of this share of a turn keep hues apart, however many there are.
_FAR = 1 << 15  # OpenCV draws in integers.


def to_rgb(image: Array, info: TensorInfo) -> Array:
    """An image of [H, W, C] as uint8 RGB, with the graph's normalisation undone.

    If the range of its values is not known, it is stretched from black to white.
    """
    white, gains, offsets = info.value_scale
    scale = (gains, offsets) if white == 255 and all(gains) else _own_scale(image)
    gain, offset = np.array(scale, np.float32)
    with np.errstate(all="ignore"):
        levels = np.nan_to_num(np.rint((image.astype(np.float32) - offset) / gain))
    channels = [0, 0, 0] if image.shape[2] < 3 else [2, 1, 0] if info.bgr else [0, 1, 2]
    return levels[..., channels].clip(0, 255).astype(np.uint8)


def _own_scale(values: Array) -> tuple[float, float]:
    """A gain and an offset, such that value = level * gain + offset."""
    finite = values[np.isfinite(values)]
    low, high = (float(finite.min()), float(finite.max())) if finite.size else (0, 0)
    return (1 / 255, 0) if low >= 0 and high <= 1 else ((high - low) / 255 or 1, low)


def color_of(number: int) -> Rgb:
    """A colour for each number, far in hue from those of the numbers near it."""
    return tuple(round(255 * each) for each in colorsys.hsv_to_rgb(number * _GOLDEN % 1, 0.75, 1))


def _legible(text: str) -> str:
    """Text with "?" for what cannot be drawn.

    OpenCV 5 draws "?" itself for the letters that its font lacks. OpenCV 4's font has only ASCII.
    """
    if hasattr(cv2, "FontFace"):
        return "".join(c if c.isprintable() else "?" for c in unicodedata.normalize("NFC", text))
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return "".join(c if " " <= c <= "~" else "?" for c in letters)


def write(
    pixels: Array, text: str, left: int, top: int, color: Rgb, paper: Rgb | None = None
) -> None:
    """Draws one line of text, on a background of the colour `paper` if that is given."""
    text = _legible(text[:200])
    if paper:
        (width, _), _ = cv2.getTextSize(text, *_FONT, 1)
        pixels[top : top + LINE_HEIGHT, left : left + width + 3] = paper
    cv2.putText(pixels, text, (left + 1, top + LINE_HEIGHT - 4), *_FONT, color, 1, cv2.LINE_AA)


class Tile:
    """One image of a contact sheet, on which annotations can be drawn."""

    def __init__(self, rgb: Array, size: int) -> None:
        """Large images shrink to `size`. Small ones grow by a whole factor, and stay sharp."""
        self._shape = height, width = rgb.shape[:2]
        scale = size // max(height, width) or size / max(height, width)
        shown = max(round(width * scale), 1), max(round(height * scale), 1)
        filter = cv2.INTER_AREA if scale < 1 else cv2.INTER_NEAREST_EXACT
        self.pixels = cv2.resize(np.ascontiguousarray(rgb), shown, interpolation=filter)
        self._scale = np.array(shown) / (width, height)

    def draw_regions(self, regions: Array) -> None:
        """Tints each pixel with the colour of its number in uint8 [height, width]. 0 gets no
        tint."""
        framed = np.zeros(self._shape, np.uint8)  # Either of the two may have been padded.
        height, width = np.minimum(self._shape, regions.shape)
        framed[:height, :width] = regions[:height, :width]
        shown = cv2.resize(framed, self.pixels.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        tints = np.array([color_of(number) for number in range(256)])[shown[shown > 0]]
        self.pixels[shown > 0] = (self.pixels[shown > 0] + tints) // 2

    def draw(self, kind: AnnotationKind, items: Array, names: list[str]) -> None:
        """Draws one kind of annotation. Object i has `color_of(i + 1)` in every kind."""
        if not items.size:
            return
        if kind == AnnotationKind.MASKS:
            regions = np.zeros(items.shape[1:], np.uint8)
            for number, mask in enumerate(items):
                regions[mask > 0] = number % 255 + 1
            self.draw_regions(regions)
        elif kind == AnnotationKind.KEYPOINTS:
            for number, joints in enumerate(items, 1):
                for x, y in self._placed(joints[joints[:, 2] > 0, :2]).tolist():
                    cv2.circle(self.pixels, (x, y), 2, color_of(number), cv2.FILLED)
        elif kind == AnnotationKind.POLYGONS:
            starts = np.flatnonzero(np.diff(items[:, :2], axis=0).any(axis=1)) + 1
            for vertices in np.split(items, starts):
                color = color_of(int(vertices[0, 0]) + 1)
                cv2.polylines(self.pixels, [self._placed(vertices[:, 2:])], True, color)
        else:
            corners = items.reshape(-1, 2, 2)
            if kind == AnnotationKind.XYWH:
                corners = corners.cumsum(axis=1)
            self._draw_boxes(corners, names)

    def _draw_boxes(self, corners: Array, names: list[str]) -> None:
        for number in np.flatnonzero((corners[:, 1] > corners[:, 0]).all(axis=1)):  # Not padding.
            (left, top), (right, bottom) = self._placed(corners[number]).tolist()
            color = color_of(int(number) + 1)
            if names:
                corner = max(left, 0), max(top - LINE_HEIGHT, 0)
                write(self.pixels, names[number], *corner, (0, 0, 0), color)
            cv2.rectangle(self.pixels, (left, top), (right - 1, bottom - 1), color)

    def _placed(self, points: Array) -> Array:
        return np.rint(np.nan_to_num(points * self._scale).clip(-_FAR, _FAR)).astype(np.int32)
