"""Training targets for a detector's anchors. The native threads write them."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from rocal import _native
from rocal._dtypes import FLOAT_DTYPES, Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.annotations import Annotation, AnnotationKind
from rocal.graph.arguments import flag, items, number, plain
from rocal.graph.declare import op
from rocal.graph.geometry import image_sizes
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, or_default
from rocal.graph.ragged import DrawingJob, Ragged, as_ragged, bounds, owners
from rocal.graph.rows import Rows
from rocal.nodes.support import objects
from rocal.types import DType

__all__ = ["box_encoder", "box_iou_matcher"]

_MAX_ANCHORS = 1 << 24
_RELATIVE_LIMIT = 2  # Unclipped relative anchors reach past 1, but not this far.
_LEAST = 1e-30


def box_encoder(
    boxes: Edge | None = None,
    labels: Edge | None = None,
    *,
    anchors: Any,
    criteria: float = 0.5,
    offset: bool = False,
    means: Sequence[float] | None = None,
    stds: Sequence[float] | None = None,
    scale: float = 1.0,
    relative_anchors: bool | None = None,
    name: str | None = None,
    device: str | None = None,
) -> tuple[Edge, Edge]:
    """Encodes boxes as SSD's training targets: float32 [anchors, 4] and int64 [anchors] labels.

    Each box takes its best anchor, and any other anchor takes its best box if their IoU is above
    `criteria`. An anchor gets that box's label, and its centre x, centre y, width and height, in
    the anchors' units. An anchor with no box gets label 0 and its own numbers.

    With `offset` the numbers are relative to the anchor: ((dx / width, dy / height, log of width
    ratio, log of height ratio) - means) / stds, or zeros if it has no box. `scale` would cancel out
    of those, so it is accepted and ignored.

    `anchors` is [A, 4] or flat, with the left, top, right and bottom of each. They are in pixels,
    or with `relative_anchors` run from 0 to 1 across the image. By default they are taken as
    relative if none exceeds 2. Without `boxes` and `labels` it takes the reader's, for rocAL's
    getters.
    """
    boxes = objects.or_published(boxes, "boxes")
    shared = {"anchors": AnchorSet.of(anchors, relative_anchors), "criteria": criteria}
    encoded = _encoded_boxes(boxes, **shared, offset=offset, means=means, stds=stds, name=name)
    labels = objects.or_published(labels, "box_labels")
    return encoded, _encoded_labels(boxes, labels, **shared, name=f"{encoded.node.name}.labels")


def box_iou_matcher(
    boxes: Edge | None = None,
    *,
    anchors: Any,
    high_threshold: float = 0.5,
    low_threshold: float = 0.4,
    allow_low_quality_matches: bool = True,
    relative_anchors: bool | None = None,
    name: str | None = None,
    device: str | None = None,
) -> tuple[Edge, Edge]:
    """Matches anchors to boxes, as RetinaNet does. Returns int32 [anchors] matches, and the boxes.

    Each anchor gets the index of its best box. It gets -1 instead if their IoU is below
    `low_threshold`, or -2 if it is between that and `high_threshold`. With
    `allow_low_quality_matches`, each box's best anchors keep their match whatever the IoU. The
    other arguments are those of `box_encoder`.
    """
    boxes = objects.or_published(boxes, "boxes")
    limits = high_threshold, low_threshold, allow_low_quality_matches
    return _matches(boxes, AnchorSet.of(anchors, relative_anchors), *limits, name=name), boxes


@dataclass(frozen=True, eq=False)
class AnchorSet:
    """The checked anchors as one object, so that the graph need not walk a million numbers."""

    corners: Array
    relative: bool
    digest: str

    @classmethod
    def of(cls, anchors: Any, relative: object) -> "AnchorSet":
        try:
            corners = np.array(anchors if isinstance(anchors, np.ndarray) else plain(anchors), "f4")
        except (TypeError, ValueError, OverflowError):
            raise ArgumentError("anchors must be numbers: [A, 4] or flat") from None
        if corners.size % 4 or (corners.ndim > 1 and corners.shape[-1] != 4):
            raise ArgumentError(f"anchors must be [A, 4] or flat, not {list(corners.shape)}")
        if not 1 <= len(corners := corners.reshape(-1, 4)) <= _MAX_ANCHORS:
            raise ArgumentError(f"there must be 1 to {_MAX_ANCHORS} anchors, not {len(corners)}")
        sound = (np.abs(corners) < objects.FAR) & np.tile(corners[:, 2:] >= corners[:, :2], 2)
        if not sound.all():
            wrong = np.flatnonzero(~sound.all(axis=1))[0]
            raise ArgumentError(
                f"anchor {wrong} is {corners[wrong].tolist()}, not left, top, right and bottom"
            )
        relative = corners.max() <= _RELATIVE_LIMIT if relative is None else relative
        digest = hashlib.blake2b(corners.tobytes(), digest_size=8).hexdigest()
        return cls(corners, flag("relative_anchors", relative), digest)

    def __str__(self) -> str:
        """For the graph's fingerprint."""
        return f"{self.digest} {self.relative}"


@dataclass(frozen=True)
class Targets:
    """Works out a batch's targets from its boxes. rocAL's getters call `of` with other boxes."""

    boxes: Edge
    labels: Edge | None
    relative: bool
    shape: tuple[int, ...]
    job: Callable[..., _native.Job]  # From corners, bounds, settings, any labels, and an address.
    settings: tuple[object, ...]

    def __call__(self, rows: Rows) -> DrawingJob:
        boxes, annotation = rows[self.boxes], objects.boxes_in(self.boxes)
        if self.labels is not None:
            objects.common_counts(rows, [self.boxes, self.labels])
        labels = None if self.labels is None else as_ragged(rows[self.labels])
        corners = boxes.with_items(objects.corners(boxes, annotation))
        return self.of(rows, corners, labels, image_sizes(rows, annotation.drawn_on))

    def of(self, rows: Rows, boxes: Ragged, labels: Ragged | None, sizes: Array) -> DrawingJob:
        corners = boxes.items
        if self.relative:
            corners = corners / np.tile(sizes[::-1].T, 2)[owners(boxes.counts)]
        inputs = [corners.astype(np.float32), bounds(boxes.counts), *self.settings]
        if labels is not None:
            wrong = labels.shapes.prod(axis=1) != boxes.counts
            advice = "Give the op labels that are one number each"
            rows.refuse_where(wrong, "it has not one label for each box", advice)
            inputs.append(labels.flat.astype(np.int64))
        return DrawingJob(np.tile(self.shape, (len(rows), 1)), partial(self.job, *inputs))


def _targets(
    dtype: DType,
    item: tuple[int, ...],
    anchors: AnchorSet,
    method: Callable[..., _native.Job],
    settings: tuple[object, ...],
    boxes: Edge,
    labels: Edge | None = None,
) -> Compute:
    """An `item` for each anchor, which a `method` of the native Anchors writes."""
    annotation = Annotation(AnnotationKind.TARGETS, objects.boxes_in(boxes).drawn_on)
    shape, job = (len(anchors.corners), *item), partial(method, _native.Anchors(anchors.corners))
    targets = Targets(boxes, labels, anchors.relative, shape, job, settings)
    return Compute(TensorInfo.numbers(dtype, shape), targets, annotation=annotation)


@op("box_encoder")
def _encoded_boxes(
    boxes: Edge,
    anchors: AnchorSet,
    criteria: float,
    offset: bool,
    means: Sequence[float] | None = None,
    stds: Sequence[float] | None = None,
) -> Compute:
    settings = (
        number("criteria", criteria, 0, 1),
        flag("offset", offset),
        [number("means", mean) for mean in items("means", or_default("means", means, 0), 4)],
        [number("stds", std, _LEAST) for std in items("stds", or_default("stds", stds, 1), 4)],
    )
    return _targets(DType.FLOAT32, (4,), anchors, _native.Anchors.encode_job, settings, boxes)


@op("box_encoder.labels")
def _encoded_labels(boxes: Edge, labels: Edge, anchors: AnchorSet, criteria: float) -> Compute:
    if objects.plain_numbers("labels", labels).info.dtype in FLOAT_DTYPES:
        raise ArgumentError(f"labels must be integers, unlike those of {labels.node}")
    settings = (float(criteria),)
    return _targets(DType.INT64, (), anchors, _native.Anchors.label_job, settings, boxes, labels)


@op("box_iou_matcher")
def _matches(
    boxes: Edge,
    anchors: AnchorSet,
    high_threshold: float,
    low_threshold: float,
    allow_low_quality_matches: bool,
) -> Compute:
    high = number("high_threshold", high_threshold, 0, 1)
    low = number("low_threshold", low_threshold, 0, high)
    spare = flag("allow_low_quality_matches", allow_low_quality_matches)
    return _targets(DType.INT32, (), anchors, _native.Anchors.match_job, (low, high, spare), boxes)
