"""MixUp and CutMix, which mix the images and the labels of neighbouring samples."""

from typing import Any, NamedTuple

import numpy as np

from rocal import _native
from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.annotations import Change, Derivation
from rocal.graph.arguments import PerSample, check_frames, edge_of, integer, number, per_sample
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.moves import Columns, Move, Pair
from rocal.graph.node import Edge
from rocal.graph.ragged import DrawingJob, as_ragged, draw_now
from rocal.graph.rows import Rows
from rocal.nodes.support.image_op import image_op, mixing_step
from rocal.nodes.tensor.metadata import class_columns
from rocal.types import DType

__all__ = ["cutmix", "cutmix_or_mixup", "mixup"]


def mixup(
    images: Edge,
    labels: Edge,
    *,
    num_classes: int | None = None,
    alpha: float = 1.0,
    probability: PerSample = 1.0,
    name: str | None = None,
) -> tuple[Edge, Edge]:
    """MixUp: blends each image with the one before it in the batch. Returns images and soft labels.

    The first image is blended with the last, and sequences are mixed frame by frame. The images
    must have one size. An image's own share is drawn from Beta(alpha, alpha), with `alpha` from
    1e-6 to 1e6. Each sample has its own draw, where torchvision has one for the batch.

    `probability` is the chance that a sample is mixed. One that stays as it is may still be mixed
    into the next.

    `labels` are integers below `num_classes`, or float vectors of that length. Vectors whose length
    the graph knows, such as `one_hot`'s, need no `num_classes`. The soft labels are float32
    vectors.
    """
    draws = _mixup(images, alpha=alpha, probability=probability, name=name)
    return _mixed(draws, images, labels, num_classes)


def cutmix(
    images: Edge,
    labels: Edge,
    *,
    num_classes: int | None = None,
    alpha: float = 1.0,
    probability: PerSample = 1.0,
    name: str | None = None,
) -> tuple[Edge, Edge]:
    """CutMix: pastes a rectangle of the image before it in the batch into each image.

    The arguments and the results are those of `mixup`. The rectangle comes from the same place in
    the other image, and its centre is drawn uniformly. It has the image's aspect ratio, and covers
    the share of the area that `mixup` would give the other image. It is cut off at the image's
    edges, and the labels are mixed by the area that is left.
    """
    draws = _cutmix(images, alpha=alpha, probability=probability, name=name)
    return _mixed(draws, images, labels, num_classes)


def cutmix_or_mixup(
    images: Edge,
    labels: Edge,
    *,
    num_classes: int | None = None,
    cutmix_alpha: float = 1.0,
    mixup_alpha: float = 1.0,
    cutmix_probability: float = 0.5,
    probability: PerSample = 1.0,
    name: str | None = None,
) -> tuple[Edge, Edge]:
    """Chooses between `cutmix` and `mixup` for each sample. Returns images and soft labels.

    A sample is mixed with the given `probability`. It then gets `cutmix` with `cutmix_probability`,
    and else `mixup`. `cutmix_alpha` and `mixup_alpha` are the `alpha` of each. `labels` and
    `num_classes` are as in `mixup`.
    """
    draws = _either(images, cutmix_alpha, mixup_alpha, cutmix_probability, probability, name=name)
    return _mixed(draws, images, labels, num_classes)


class _Draws(NamedTuple):
    """How each sample of a batch is mixed. Its images and its labels both go by this."""

    blended: Array  # The image's own share outside the box.
    box: Array
    share: Array  # Its own share in all.


def _draw(
    images: Edge, cut_alpha: float, blend_alpha: float, cuts: float, chance: object
) -> Compute:
    frames = edge_of("images", images).info.sequence_length
    mixes = per_sample("probability", chance, 0, 1)
    check_frames([chance], None)

    def evaluate(rows: Rows) -> Any:
        sizes, draws = rows[images][:, ::frames], rows.uniform(4)
        cut = draws[1] < cuts
        alphas = np.where(cut, cut_alpha, blend_alpha)
        drawn = _native.symmetric_beta(rows.key("share"), rows.epoch, rows.draw_ids, alphas)
        drawn = np.where(draws[0] < mixes(rows), drawn, 1)
        centre, half = np.floor(draws[2:] * sizes), np.floor(cut * np.sqrt(1 - drawn) * sizes / 2)
        start, end = np.maximum(centre - half, 0), np.minimum(centre + half, sizes)
        blended, left = np.where(cut, 1, drawn), 1 - ((end - start) / sizes).prod(axis=0)
        return _Draws(blended, np.vstack([start, end]), blended * left)

    return Compute(TensorInfo.opaque(), evaluate)


def _alpha(name: str, value: object) -> float:
    return number(name, value, 1e-6, 1e6)


@op("mixup")
def _mixup(images: Edge, alpha: float, probability: PerSample) -> Compute:
    return _draw(images, 1, _alpha("alpha", alpha), 0, probability)


@op("cutmix")
def _cutmix(images: Edge, alpha: float, probability: PerSample) -> Compute:
    return _draw(images, _alpha("alpha", alpha), 1, 1, probability)


@op("cutmix_or_mixup")
def _either(
    images: Edge, cutmix_alpha: float, mixup_alpha: float, cuts: float, probability: PerSample
) -> Compute:
    alphas = _alpha("cutmix_alpha", cutmix_alpha), _alpha("mixup_alpha", mixup_alpha)
    return _draw(images, *alphas, number("cutmix_probability", cuts, 0, 1), probability)


def _mixed(draws: Edge, images: Edge, labels: Edge, classes: int | None) -> tuple[Edge, Edge]:
    name = draws.node.name
    mixed = mixed_images(images, draws=draws, name=f"{name}.images")
    return mixed, _mixed_labels(draws, labels, classes, name=f"{name}.labels")


@image_op()
def mixed_images(images: Edge, *, draws: Edge) -> list[Move]:
    before = Pair(partners=Rows.previous)
    box = Columns(4, lambda rows: rows[draws].box.repeat(rows.frames, axis=1))
    shares = Columns(1, lambda rows: rows[draws].blended.repeat(rows.frames))
    return [before, mixing_step(images, shares, box)]


@op("mixed_labels")
def _mixed_labels(draws: Edge, labels: Edge, num_classes: int | None = None) -> Compute:
    info = edge_of("numbers", labels, "labels").info
    floats, columns = info.dtype in FLOAT_DTYPES, None
    if floats and info.shape and len(info.shape) == 1:
        if num_classes is not None and info.shape != (num_classes,):
            raise ArgumentError(f"num_classes is {num_classes}, and the labels are {info}")
        classes = info.shape[0]
    elif num_classes is None:
        raise ArgumentError("give num_classes, or labels that are float vectors of a known length")
    elif floats and info.shape is None:
        classes = integer("num_classes", num_classes, 1)
    else:
        classes, columns = class_columns(labels, num_classes)

    def evaluate(rows: Rows) -> Array:
        shares = rows[draws].share.astype(np.float32)
        if columns is None:
            return _mix_vectors(labels, rows, classes, shares)
        return draw_now(drawing(rows), "float32").flat.reshape(-1, classes)

    def drawing(rows: Rows) -> DrawingJob:
        """What `_mix_vectors` gives for one-hot vectors, without a pass over all their zeros."""
        assert columns
        own, shares = columns(rows).astype(np.int64), rows[draws].share.astype(np.float32)
        pairs = np.column_stack([own[rows.previous()], own]), np.column_stack([1 - shares, shares])
        shapes = np.full((len(rows), 1), classes)
        return DrawingJob(shapes, lambda address: _native.scatter_rows(address, classes, *pairs))

    return Compute(
        TensorInfo.numbers(DType.FLOAT32, (classes,)),
        evaluate,
        derivation=Derivation(labels.node, Change.ONE_HOT),
        drawing=drawing if columns else None,
    )


def _mix_vectors(labels: Edge, rows: Rows, classes: int, shares: Array) -> Array:
    vectors = as_ragged(rows[labels])
    lengths = vectors.shapes.prod(axis=1)
    rows.refuse_where(
        lengths != classes,
        lambda row: f"its labels have {lengths[row]} numbers, and num_classes is {classes}",
        "Correct num_classes or the labels",
    )
    own = vectors.flat.astype(np.float32).reshape(len(rows), classes)
    mixed = own[rows.previous()]
    mixed *= 1 - shares[:, None]
    own *= shares[:, None]
    return np.add(mixed, own, out=mixed)
