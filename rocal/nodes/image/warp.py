"""Ops that read each pixel from a place that a formula gives."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import Array, black
from rocal.errors import ArgumentError
from rocal.graph.arguments import (
    Param,
    PerChannel,
    PerSample,
    fixed_list,
    integer,
    param_table,
    per_channel,
    per_sample,
)
from rocal.graph.info import Extent
from rocal.graph.moves import Arg, Branches, Columns, Move, Warp
from rocal.graph.node import Edge, or_default
from rocal.graph.rows import Rows
from rocal.nodes.image.resize import interpolation
from rocal.nodes.support.image_op import channels_of, image_op
from rocal.types import Interpolation

__all__ = [
    "fish_eye",
    "lens_correction",
    "perspective",
    "random_perspective",
    "rotate",
    "warp_affine",
    "warp_perspective",
    "water",
]

Points = Sequence[Sequence[PerSample]]

_FILTERS = {
    Interpolation.NEAREST_NEIGHBOR: "nearest",
    Interpolation.LINEAR: "triangle",
    Interpolation.CUBIC: "cubic",
}
_TO_EDGES = np.array([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])  # From pixel centres.


def warp(
    images: Edge,
    map: str,
    args: tuple[Arg, ...],
    *,
    interpolation_type: Interpolation | str | int | None = None,
    fill_value: PerChannel = 0,
) -> Warp:
    """The move for a coordinate `map` of csrc/ops/gathers.h, with the arguments of every warp."""
    kind = interpolation(interpolation_type, Interpolation.LINEAR, _FILTERS)
    levels = per_channel("fill_value", fill_value, channels_of(images))
    fill = tuple(level.then(lambda value: value + black(images.info.dtype)) for level in levels)
    return Warp(map, args, fill, _FILTERS[kind])


def affine(images: Edge, matrix: Callable[[Rows], Array], **options: Any) -> Warp:
    """A warp by the first two rows of `matrix`, which maps each pixel to its source."""
    args = Columns(6, lambda rows: matrix(rows).reshape(-1, 9).T[:6])
    return replace(warp(images, "affine_map", (args,), **options), matrix=matrix)


def projective(images: Edge, matrix: Callable[[Rows], Array], **options: Any) -> Warp:
    """As `affine`, but by all three rows, which gives perspective."""
    args = Columns(9, lambda rows: matrix(rows).reshape(-1, 9).T)
    return replace(warp(images, "projective_map", (args,), **options), matrix=matrix)


def matrices(rows: Rows, *entries: float | Array) -> Array:
    """[N, 3, 3] from the first two rows of each."""
    result = np.zeros((9, len(rows)))
    for place, entry in enumerate((*entries, 0, 0, 1)):
        result[place] = entry
    return result.T.reshape(-1, 3, 3)


def turning(rows: Rows, degrees: float | Array) -> Array:
    """The matrices of an anticlockwise rotation. Rounding makes quarter turns exact."""
    cos, sin = (np.round(f(np.radians(degrees, dtype=float)), 12) for f in (np.cos, np.sin))
    return matrices(rows, cos, -sin, 0, sin, cos, 0)


def about(matrix: Array, centres: Array) -> Array:
    """Changes each matrix in place so that it acts about a centre. `centres` has y, then x."""
    xy = centres[::-1].T
    matrix[:, :2, 2] += xy - matrix[:, :2, 0] * xy[:, :1] - matrix[:, :2, 1] * xy[:, 1:]
    return matrix


def turning_shearing_shifting(
    rows: Rows, sizes: Array, degrees: Array, shears: Array, shifts: Array
) -> Array:
    """The matrices for the policies, in which each row does one of the three at most.

    A turn is about the middle, and a shear about the top left corner. `shears` and `shifts` are [2,
    N], with x first.
    """
    result = about(turning(rows, degrees), (sizes - 1) / 2)
    result[:, [0, 1], [1, 0]] += shears.T
    result[:, :2, 2] += (shears / 2 + shifts).T
    return result


def to_size(move: Warp, *, dest_width: int = 0, dest_height: int = 0) -> Warp:
    """Gives a warp's result another size. A side of 0 stays the input's."""
    given = {"dest_height": dest_height, "dest_width": dest_width}
    wanted = np.array([[integer(name, side, 0, _native.MAX_SIDE)] for name, side in given.items()])
    if wanted.prod() > _native.MAX_PIXELS:
        raise ArgumentError(
            f"{dest_width}x{dest_height} is past the limit of {_native.MAX_PIXELS} pixels"
        )

    def bound(extent: Extent) -> Extent:
        sizes = np.where(wanted > 0, wanted, extent.sizes)
        return extent._replace(sizes=sizes, exact=extent.exact or bool(wanted.all()))

    def size(rows: Rows, sizes: Array) -> Array:
        return np.where(wanted > 0, wanted, sizes)

    return replace(move, resizes=True, size=size, bound=bound) if wanted.any() else move


def pop_dest_size(options: dict[str, Any]) -> dict[str, Any]:
    """Takes the arguments of `to_size` out of an op's options, which leaves those of `warp`."""
    return {name: options.pop(name, 0) for name in ("dest_height", "dest_width")}


def _about_middle(
    images: Edge, matrix: Callable[[Rows], Array], options: dict[str, Any]
) -> list[Move]:
    size = pop_dest_size(options)
    move = affine(images, lambda rows: about(matrix(rows), rows[images] // 2), **options)
    return [to_size(move, **size)]


@image_op(shares=[to_size, warp])
def rotate(images: Edge, *, angle: PerSample | None = None, **options: Any) -> list[Move]:
    """Rotates an image anticlockwise by `angle` degrees. None draws the angle from 0 to 180.

    The centre is the pixel (width // 2, height // 2). The other arguments are those of
    `warp_affine`, so the image keeps its size unless `dest_width` or `dest_height` is given.
    Annotations can follow.
    """
    degrees = per_sample("angle", angle, drawn=(0, 180))
    return _about_middle(images, lambda rows: turning(rows, degrees(rows)), options)


@image_op(shares=[to_size, warp])
def warp_affine(
    images: Edge, *, matrix: Sequence[PerSample] = (0.0,) * 6, **options: Any
) -> list[Move]:
    """Warps an image by an affine `matrix`, which maps the result's pixels to the input's.

    `matrix` is the six numbers m0 to m5, or two rows of three, and each number may be an edge.
    Pixel (u, v) of the result reads the input at (m0 u + m1 v + m2, m3 u + m4 v + m5). Both are (x,
    y), counted from the input's pixel (width // 2, height // 2). [1, 0, 0, 0, 1, 0] changes
    nothing.

    `interpolation_type` is "linear", the default, "nearest", or "cubic", which is the filter of
    Pillow's bicubic `transform`. What lies outside is `fill_value`: one number or one for each
    channel, from 0 for black to 255 for 8 bits, 65535 for uint16 and 1 for floats. `dest_width` and
    `dest_height` give the result another size by moving its right and bottom edges, and 0 keeps the
    input's.

    Annotations can follow. A box becomes the smallest one around its moved corners, and a matrix
    that has no inverse is then refused, as an argument that is out of range is.
    """
    entries = fixed_list("matrix", matrix, 6)
    return _about_middle(images, lambda rows: matrices(rows, *(e(rows) for e in entries)), options)


@image_op(shares=[to_size, warp])
def warp_perspective(
    images: Edge, *, perspective: Sequence[PerSample] = (1, 0, 0, 0, 1, 0, 0, 0, 1), **options: Any
) -> list[Move]:
    """Warps an image by a 3x3 matrix, whose nine numbers `perspective` has row by row.

    The first two rows are as in `warp_affine`, and the position that they give is divided by the
    third row's result. Beyond the horizon lies `fill_value`. The other arguments are those of
    `warp_affine`.
    """
    entries = fixed_list("perspective", perspective, 9)
    size = pop_dest_size(options)

    def matrix(rows: Rows) -> Array:
        given = param_table(rows, entries)
        given *= np.where(given[8] < 0, -1, 1)  # The middle is on this side of the horizon.
        y, x = rows[images] // 2
        there, back = (matrices(rows, 1, 0, sign * x, 0, 1, sign * y) for sign in (-1, 1))
        return back @ given.T.reshape(-1, 3, 3) @ there

    return [to_size(projective(images, matrix, **options), **size)]


@image_op()
def water(
    images: Edge,
    *,
    amplitude_x: PerSample = 5.0,
    amplitude_y: PerSample = 5.0,
    frequency_x: PerSample = 0.5,
    frequency_y: PerSample = 0.5,
    phase_x: PerSample = 0.0,
    phase_y: PerSample = 0.0,
    fill_value: PerChannel = 0,
) -> list[Move]:
    """Ripples an image, as if it were seen through water.

    Along each axis, the amplitude is how far a pixel moves, the frequency is in radians a pixel,
    and the phase is in radians. The pixel (x, y) takes the one that is nearest to:

        x + amplitude_x * sin(frequency_x * y + phase_x)
        y + amplitude_y * cos(frequency_y * x + phase_y)

    Outside lies `fill_value`, as in `warp_affine`. Of the annotations, only mask images can follow.
    """

    def turns(name: str, radians: object, more: float = 0) -> Arg:
        return per_sample(name, radians).then(lambda angle: (angle / (2 * np.pi) + more) % 1)

    across = (
        per_sample("amplitude_x", amplitude_x),
        turns("frequency_x", frequency_x),
        turns("phase_x", phase_x),
    )
    down = (
        per_sample("amplitude_y", amplitude_y),
        turns("frequency_y", frequency_y),
        turns("phase_y", phase_y, 0.25),  # A quarter of a turn makes the sine a cosine.
    )
    waves = across + down
    return [warp(images, "water_map", waves, interpolation_type="nearest", fill_value=fill_value)]


@image_op()
def fish_eye(images: Edge, *, fill_value: PerChannel = 0) -> list[Move]:
    """Bulges the middle of an image, as a fish-eye lens does.

    With both sides running from -1 to 1, a pixel at radius r takes the nearest pixel at radius
    (r + 1 - sqrt(1 - r * r)) / 2. Beyond r = 1 is `fill_value`, as in `warp_affine`. Of the
    annotations, only mask images can follow.
    """
    return [warp(images, "fish_eye_map", (), interpolation_type="nearest", fill_value=fill_value)]


@image_op(shares=[warp])
def lens_correction(
    images: Edge,
    *,
    camera_matrix: Sequence[PerSample] | None = None,
    distortion_coeffs: Sequence[PerSample] | None = None,
    strength: PerSample | None = None,
    zoom: PerSample | None = None,
    **options: Any,
) -> list[Move]:
    """Undoes a lens's distortion, as OpenCV's `undistort` does.

    `camera_matrix` is [fx, cx, fy, cy] in pixels, and `distortion_coeffs` is [k1, k2, p1, p2, k3].
    Each number may be an edge, and either list may be a list of lists, with one for each place in
    the batch. Without the first list, the centre is the image's and both focal lengths are half its
    diagonal. Without the second, nothing changes.

    Instead of the coefficients, older scripts give `strength` and `zoom`, by default 0 and 1. With
    the radius r in focal lengths, a pixel then reads at zoom * atan(strength * r) / strength.

    `interpolation_type` and `fill_value` are as in `warp_affine`, but with LINEAR the picture fades
    into the fill over one pixel. Of the annotations, only mask images can follow.
    """
    camera: Sequence[Arg] = [Columns(4, lambda rows: _plain_camera(rows[images]))]
    if camera_matrix is not None:
        fx, cx, fy, cy = fixed_list("camera_matrix", camera_matrix, 4)
        camera = [_focal_length(fx), cx, _focal_length(fy), cy]
    if strength is None and zoom is None:
        coeffs = or_default("distortion_coeffs", distortion_coeffs, (0,) * 5)
        map, lens = "lens_map", fixed_list("distortion_coeffs", coeffs, 5)
    elif distortion_coeffs is None:
        bend = per_sample("strength", or_default("strength", strength, 0), 0)
        map, lens = "barrel_map", [bend, per_sample("zoom", or_default("zoom", zoom, 1))]
    else:
        raise ArgumentError("give distortion_coeffs, or strength and zoom, but not both")
    # With hard edges, a rounding error could put the whole first row outside.
    return [replace(warp(images, map, (*camera, *lens), **options), edges="soft")]


def _focal_length(given: Param) -> Arg:
    if given.constant == 0:
        raise ArgumentError("the focal lengths in camera_matrix cannot be 0")
    given = replace(given, name="a focal length")

    def checked(rows: Rows) -> Array:
        if not (lengths := np.asarray(given(rows))).all():
            given.refuse(rows, lengths, lengths == 0, "must be a number other than 0")
        return lengths

    return given if given.edge is None else checked


def _plain_camera(sizes: Array) -> Array:
    focal_length, (centre_y, centre_x) = np.hypot(*sizes) / 2, (sizes - 1) / 2
    return np.array([focal_length, centre_x, focal_length, centre_y])


def _adjugate(matrix: Array) -> Array:
    """An inverse but for its scale. It exists for any matrix."""
    return np.cross(matrix[:, [1, 2, 0]], matrix[:, [2, 0, 1]]).swapaxes(1, 2)


def _from_basis(corners: Array) -> Array:
    """The maps that take the three unit vectors, and their sum, to four points each."""
    points = np.dstack([corners, np.ones(corners.shape[:2])]).swapaxes(1, 2)
    return points[:, :, :3] * (_adjugate(points[:, :, :3]) @ points[:, :, 3:]).swapaxes(1, 2)


def _by_corners(
    images: Edge, corners: Callable[[Rows], tuple[Array, Array]], options: dict[str, Any]
) -> Warp:
    """`corners` gives four points of the input and where they go, each as [N, 4, 2]."""

    def matrix(rows: Rows) -> Array:
        starts, ends = corners(rows)
        result = _from_basis(starts) @ _adjugate(_from_basis(ends))
        divisor = (result[:, 2, :2] * ends.mean(axis=1)).sum(axis=1) + result[:, 2, 2]
        result /= np.where(divisor == 0, np.inf, divisor)[:, None, None]
        return np.linalg.inv(_TO_EDGES) @ result @ _TO_EDGES

    return replace(projective(images, matrix, **options), edges="soft")


@image_op(shares=[warp])
def perspective(
    images: Edge, *, start_points: Points, end_points: Points, **options: Any
) -> list[Move]:
    """Warps so that four (x, y) `start_points` land on the `end_points`, as torchvision does.

    `interpolation_type` is "linear", the default, "nearest" or "cubic". What lies outside the image
    is `fill_value`, as in `warp_affine`.
    """
    starts = fixed_list("start_points", start_points, 8)
    ends = fixed_list("end_points", end_points, 8)

    def points(rows: Rows, numbers: list[Param]) -> Array:
        return param_table(rows, numbers).T.reshape(-1, 4, 2)

    return [_by_corners(images, lambda rows: (points(rows, starts), points(rows, ends)), options)]


@image_op(shares=[warp])
def random_perspective(
    images: Edge, *, distortion_scale: PerSample = 0.5, probability: PerSample = 0.5, **options: Any
) -> list[Move]:
    """Applies a random `perspective` warp with the given `probability`.

    Each corner moves inwards by up to `distortion_scale` of the way to the middle.
    `interpolation_type` and `fill_value` are as in `perspective`.
    """
    scales = per_sample("distortion_scale", distortion_scale, 0, 1)
    chance = per_sample("probability", probability, 0, 1)
    square = np.array([[0, 0], [1, 0], [1, 1], [0, 1]])

    def corners(rows: Rows) -> tuple[Array, Array]:
        sizes = rows[images][::-1]
        reach = np.floor(scales(rows) * (sizes // 2)).T[:, None] + 1
        moved = np.floor(rows.uniform(8, "corners").T.reshape(-1, 4, 2) * reach)
        starts = square * np.maximum(sizes - 1.0, 1).T[:, None]
        return starts, starts + moved * (1 - 2 * square)

    move = replace(_by_corners(images, corners, options), drawn=True)
    return [Branches(lambda rows: rows.uniform(stream="applied")[0] < chance(rows), ([], [move]))]
