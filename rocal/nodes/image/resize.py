"""Resizes."""

from collections.abc import Collection, Sequence
from enum import Enum
from typing import Any

from rocal import _native
from rocal.errors import ArgumentError
from rocal.graph.arguments import PerSample, flag, integer, items, per_sample, plain
from rocal.graph.moves import Move, Resample
from rocal.graph.node import Edge, or_default, settle
from rocal.nodes.image.crop import random_window
from rocal.nodes.support.image_op import image_op
from rocal.nodes.support.resize_rule import ResizeRule, resize_rule
from rocal.types import Interpolation

__all__ = ["random_resized_crop", "resize"]

_FILTERS = {
    Interpolation.NEAREST_NEIGHBOR: "nearest",
    Interpolation.LINEAR: "triangle",
    Interpolation.CUBIC: "cubic",
    Interpolation.LANCZOS: "lanczos",
    Interpolation.GAUSSIAN: "gaussian",
    Interpolation.TRIANGULAR: "triangle",
}


# What Pillow, torchvision and timm call them. Their bilinear antialiases.
_OTHER_NAMES = {"bilinear": "triangular", "bicubic": "cubic", "nearest_exact": "nearest"}


def interpolation(
    value: Any, default: Interpolation, allowed: Collection[Interpolation] = ()
) -> Interpolation:
    if isinstance(value, Enum) and not isinstance(value, Interpolation):
        value = value.name  # Pillow's number for bilinear is ours for cubic.
    elif isinstance(plain(value), int):
        value = list(Interpolation)[integer("interpolation_type", value, 0, 5)]
    if isinstance(value, str) and (name := _OTHER_NAMES.get(value.lower().replace("-", "_"))):
        value = "linear" if name == "triangular" and allowed else name  # A warp cannot antialias.
    kind = Interpolation._parse(value, "interpolation_type", allowed, default)
    return settle("interpolation_type", kind, default)


def resample(
    rule: ResizeRule,
    *,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
) -> Resample:
    kind = interpolation(interpolation_type, Interpolation.TRIANGULAR)
    usual = kind not in (Interpolation.NEAREST_NEIGHBOR, Interpolation.LINEAR)
    smooths = flag("antialias", or_default("antialias", antialias, usual))
    if smooths and kind == Interpolation.NEAREST_NEIGHBOR:
        raise ArgumentError("nearest-neighbour interpolation cannot antialias")
    return Resample(rule, rule.bound, _FILTERS[kind], smooths, rule.intended())


def resize_move(options: dict[str, Any]) -> Resample:
    """From the arguments of `resize_rule` and `resample` together."""
    filtering = {key: options.pop(key, None) for key in ("interpolation_type", "antialias")}
    return resample(resize_rule(**options), **filtering)


@image_op(shares=[resize_rule, resample])
def resize(images: Edge, **options: Any) -> list[Move]:
    """Resizes to `resize_width` and `resize_height` (or `size=(height, width)`), or so that one
    side is `resize_shorter` or `resize_longer`.

    `scaling_mode` and `max_size` are in docs/operators.md. The default filter is Pillow's
    bilinear, or nearest for RAW images. Shrinking antialiases, unless LINEAR, nearest or
    `antialias=False` is named.
    """
    return [resize_move(options)]


@image_op(shares=[resample])
def random_resized_crop(
    images: Edge,
    *,
    size: PerSample | Sequence[PerSample],
    random_area: Sequence[float] = (0.08, 1.0),
    random_aspect_ratio: Sequence[float] = (3 / 4, 4 / 3),
    num_attempts: int = 10,
    **options: Any,
) -> list[Move]:
    """Resizes a random window to `size`: (height, width), or one number for both.

    The window's share of the image is uniform in `random_area`, and its width over height is
    log-uniform in `random_aspect_ratio`. If `num_attempts` draws do not fit, it is the largest
    window within those limits. Its place is uniform.
    """
    sides = items("size", size, 2)
    for side in sides:
        per_sample("size", side, 1, _native.MAX_SIDE, whole=True)
    window = random_window(random_area, random_aspect_ratio, num_attempts)
    return [window, resample(resize_rule(size=sides), **options)]
