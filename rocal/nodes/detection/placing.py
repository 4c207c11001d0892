"""Ops that place a picture on a grey canvas, as YOLO's detectors are trained and run."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from rocal import _native
from rocal._dtypes import Array, black
from rocal.graph.arguments import (
    PerChannel,
    PerSample,
    flag,
    integer,
    is_zero,
    per_sample,
    per_sample_or_range,
)
from rocal.graph.info import Extent
from rocal.graph.moves import Move, Pad
from rocal.graph.node import Edge
from rocal.graph.rows import Rows
from rocal.nodes.detection.canvas import fill_levels, scaling, stored_fill
from rocal.nodes.image.resize import size_rule
from rocal.nodes.image.warp import affine, matrices, projective
from rocal.nodes.support.image_op import image_op, planned
from rocal.types import Interpolation

__all__ = ["letterbox", "random_affine"]


@image_op()
def letterbox(
    images: Edge,
    *,
    size: PerSample | Sequence[PerSample],
    stride: int | None = None,
    scale_up: bool = True,
    center: bool = True,
    fill_value: PerChannel | None = None,
    interpolation_type: Interpolation | str | int | None = None,
    antialias: bool | None = None,
) -> list[Move]:
    """Resizes to fit `size` with the same aspect ratio, and pads the rest, as Ultralytics does.

    `size` is (height, width), or one number for both. With a `stride`, whole multiples of it are
    left off the padding, so 480x640 pixels stay as they are at `size=640, stride=32`. With
    `scale_up=False` a small image is only padded. With `center=False` the picture is at the top
    left.

    `fill_value` is one level, or one for each channel. By default it is the grey that is 114 in
    uint8. `interpolation_type` and `antialias` are as in `resize`, but the default is "linear"
    without antialiasing, as in OpenCV.
    """
    wanted = size_rule(size)
    multiple = None if stride is None else integer("stride", stride, 1, _native.MAX_SIDE)
    most = np.inf if flag("scale_up", scale_up) else 1.0
    centred = flag("center", center)

    def fitted(sizes: Array, canvas: Array) -> Array:
        ratio = np.minimum((canvas / sizes).min(axis=0), most)
        return np.maximum(np.rint(sizes * ratio), 1)

    def padded(sizes: Array, canvas: Array) -> Array:
        return canvas if multiple is None else sizes + (canvas - sizes) % multiple

    def place(rows: Rows, sizes: Array) -> tuple[Array, Array]:
        whole = padded(sizes, wanted(rows, sizes))
        return (whole - sizes) // 2 * centred, whole

    def fitted_bound(extent: Extent) -> Extent:
        canvas = wanted.bound(extent)
        if extent.exact and canvas.exact:
            return extent._replace(sizes=fitted(extent.sizes, canvas.sizes))
        return canvas._replace(exact=False, padded=False)

    def padded_bound(extent: Extent) -> Extent:
        canvas = wanted.bound(extent)
        if multiple is None:
            return canvas
        if extent.exact and canvas.exact:
            return extent._replace(sizes=padded(extent.sizes, canvas.sizes))
        return canvas._replace(exact=False, padded=False)

    def fitted_size(rows: Rows, sizes: Array) -> Array:
        return fitted(sizes, wanted(rows, sizes)).astype(np.int64)

    resample = scaling(fitted_size, fitted_bound, interpolation_type, antialias)
    return [resample, Pad(place, padded_bound, stored_fill(images, fill_value), shifts=centred)]


@image_op()
def random_affine(
    images: Edge,
    *,
    degrees: PerSample = 0.0,
    translate: PerSample = 0.1,
    scale: PerSample | Sequence[float] = (0.5, 1.5),
    shear: PerSample = 0.0,
    perspective: PerSample = 0.0,
    size: PerSample | Sequence[PerSample] | None = None,
    fill_value: PerChannel | None = None,
    interpolation_type: Interpolation | str | int | None = None,
) -> list[Move]:
    """Zooms, rotates, shears and shifts at random, as Ultralytics' `RandomPerspective` does.

    The zoom is drawn from the range `scale`. One number is the zoom itself, so Ultralytics'
    `scale=0.5` is (0.5, 1.5) here. The rotation is up to `degrees` either way, and the shear along
    each axis up to `shear` degrees. `perspective`, such as 0.0005, is the limit on the first two
    numbers in the matrix's last row. All of these act about the image's middle.

    The result has the input's size, or else `size`: (height, width), or one number for both. The
    image's middle is shifted from the result's by up to `translate` times the width and the height.
    `fill_value` is as in `letterbox`, and `interpolation_type` as in `warp_affine`.
    """
    zooms = per_sample_or_range("scale", scale, 1e-3, 1e3)
    limits = [
        per_sample("degrees", degrees, 0, 180),
        *[per_sample("shear", shear, 0, 44)] * 2,  # At 45 degrees both ways, an image is a line.
        *[per_sample("translate", translate, 0, 1)] * 2,
        *[per_sample("perspective", perspective, 0, 0.01)] * 2,
    ]
    wanted = None if size is None else size_rule(size)

    def draw(rows: Rows) -> Array:
        """From a pixel of the result to the input: each change is undone, the last one first."""
        sizes, draws = rows[images], 2 * rows.uniform(len(limits)) - 1
        turn, shear_x, shear_y, shift_x, shift_y, tilt_x, tilt_y = (
            limit(rows) * each for limit, each in zip(limits, draws, strict=True)
        )
        height, width = wanted(rows, sizes) if wanted else sizes
        # Pixel centres are whole positions here, so each middle is half a pixel less.
        x, y = (0.5 + shift_x) * width - 0.5, (0.5 + shift_y) * height - 0.5
        lean_x, lean_y = np.tan(np.radians(shear_x)), np.tan(np.radians(shear_y))
        shrink = 1 / (zooms(rows) * (1 - lean_x * lean_y))
        cos, sin = shrink * np.cos(np.radians(turn)), shrink * np.sin(np.radians(turn))
        a, b, c, d = cos + sin * lean_y, -sin - cos * lean_x, sin - cos * lean_y, cos - sin * lean_x
        matrix = matrices(rows, a, b, -a * x - b * y, c, d, -c * x - d * y)
        matrix[:, 2] -= tilt_x[:, None] * matrix[:, 0] + tilt_y[:, None] * matrix[:, 1]
        matrix[:, :2] += (sizes[::-1].T[..., None] - 1) / 2 * matrix[:, 2:]
        return matrix

    warp = affine if is_zero(perspective) else projective
    move = warp(images, planned(images, draw), interpolation_type=interpolation_type)
    fill = fill_levels(images, fill_value, black(images.info.dtype))
    move = replace(move, fill=fill, edges="soft", drawn=True)
    return [replace(move, resizes=True, size=wanted, bound=wanted.bound) if wanted else move]
