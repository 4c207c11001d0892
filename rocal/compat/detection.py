"""rocAL's getters for annotations.

They move the annotations as the pipeline's first output was moved, and drop boxes by rocAL's rules.
"""

from typing import NamedTuple

import numpy as np

from rocal._dtypes import Array
from rocal.compat.current import RocalCalls
from rocal.compat.tensor import fill
from rocal.compiler.checks import orientation
from rocal.errors import ArgumentError, GraphError
from rocal.graph.actions import Compute
from rocal.graph.annotations import AnnotationKind
from rocal.graph.geometry import history
from rocal.graph.moves import Motion
from rocal.graph.node import Edge, Node
from rocal.graph.ragged import Ragged, as_ragged, draw_now, owners
from rocal.nodes.detection.anchors import Targets
from rocal.nodes.support import objects

_LEAST_SHARE = 0.25 - 1e-9  # Of a box's area, that a crop must leave.


class _Moved(NamedTuple):
    """A batch's boxes, moved as its first output was."""

    corners: Ragged  # Of the boxes that are kept.
    counts: Array  # The boxes of each image, before any was dropped.
    kept: Array  # Whether each of those boxes is kept.
    motions: list[Motion]


class DetectionGetters(RocalCalls):
    """The getters of boxes, polygons and anchor targets."""

    def get_image_id(self, array: Array) -> None:
        """Writes each image's COCO id."""
        ids = self.compat.value(self.compat.required("image_ids"))
        if ids.dtype.kind != "i":
            raise GraphError("the images' ids are text: make the reader's image_ids an output")
        if isinstance(array, np.ndarray) and (ids.astype(array.dtype) != ids).any():
            raise ArgumentError(f"image id {ids.max()} does not fit {array.dtype}: pass int64")
        fill(array, ids)

    def get_bounding_box_count(self) -> int:
        """The number of boxes in the whole batch."""
        return int(self._moved(self.compat.required("boxes")).kept.sum())

    def get_bounding_box_labels(self) -> list[Array]:
        """int32 [k] for each image."""
        labels = self._kept(self.compat.required("box_labels"), self.compat.required("boxes"))
        return [own.astype(np.int32) for own in labels.arrays()]

    def get_bounding_box_cords(self) -> list[Array]:
        """Flat float32 [4 * k] for each image, in the pixels of the first output."""
        boxes = self.compat.required("boxes")
        corners = self._moved(boxes).corners
        if objects.boxes_in(Edge(boxes)).kind == AnnotationKind.XYWH:
            corners = corners.with_items(objects.xywh_of(corners.items))
        return [own.reshape(-1) for own in corners.arrays()]

    def get_mask_count(self, array: Array) -> int:
        """Writes the number of polygons of each object, and returns their sum."""
        counts = [len(polygons) for image in self._polygons() for polygons in image]
        fill(array, np.array(counts, np.int64))
        return sum(counts)

    def get_mask_coordinates(
        self, array_count: Array, array: Array | None = None
    ) -> list[list[list[list[float]]]]:
        """The polygons, as [image][object][polygon][x, y, x, y ...].

        It writes each polygon's length to `array_count`. `array` is accepted for rocAL's scripts
        and ignored.
        """
        images = self._polygons()
        lengths = [len(polygon) for image in images for polygons in image for polygon in polygons]
        fill(array_count, np.array(lengths, np.int64))
        return images

    def get_encoded_boxes_and_lables(
        self, batch_size: int, num_anchors: int
    ) -> tuple[Array, Array]:
        """`fn.box_encoder`'s int32 labels [N, A], and its float32 boxes [N * A * 4]."""
        labels, boxes = self._encoded()
        if (batch_size, num_anchors) != labels.shape:
            raise ArgumentError(
                f"batch_size and num_anchors are {labels.shape}, not {(batch_size, num_anchors)}"
            )
        return labels, boxes.reshape(-1)

    def copy_encoded_boxes_and_lables(self, bbox_array: Array, label_array: Array) -> None:
        """Writes what `get_encoded_boxes_and_lables` returns."""
        if not isinstance(bbox_array, np.ndarray) or bbox_array.dtype.kind != "f":
            raise ArgumentError("bbox_array must be a NumPy array of float32")
        labels, boxes = self._encoded()
        fill(bbox_array, boxes)
        fill(label_array, labels)

    def get_matched_indices(self) -> Array:
        """`fn.box_iou_matcher`'s int32 [N * A], numbering the boxes that the getters give."""
        return self._targets("box_iou_matcher").reshape(-1)

    def get_ascii_datas(self) -> list[list[Array]]:
        """The bytes of a WebDataset's other members: uint8 arrays by [extension][sample]."""
        published = self.compat.published.items()
        values = [self.compat.value(node) for name, node in published if name.startswith("ascii.")]
        if not values:
            raise GraphError("the pipeline's reader has no members besides its images")
        rows = range(len(self.compat.rows.samples))
        return [
            [own.copy() for own in value.arrays()]
            if isinstance(value, Ragged)
            else [value[row].copy() for row in rows]
            for value in values
        ]

    def _moved(self, boxes: Node) -> _Moved:
        first, annotation = self.engine.graph.outputs[0], objects.boxes_in(Edge(boxes))
        if not first.info.is_images:
            raise GraphError("boxes follow the pipeline's first output, which is not images")
        try:
            way = history(first, annotation.drawn_on).check_mapped(for_points=True)
        except ArgumentError as error:
            raise GraphError(f"boxes follow the pipeline's first output, but {error}") from None
        value = self.compat.value(boxes)
        with self.compat.naming_bad_samples():
            for check in orientation.checks([*self.engine.program.nodes, boxes]):
                check(self.compat.rows)
            corners, motions = objects.corners(value, annotation), way.motions(self.compat.rows)
        moved = objects.move_boxes(corners, value.counts, motions)
        kept = (moved.visibility > 0) & (moved.least_share >= _LEAST_SHARE)

        # With masks, rocAL's boxes end at their last pixel, and not one past it. Its
        # resize_mirror_normalize mirrors every box as if it did so.
        for (node, _), motion in zip(way.each_move(), motions[1:], strict=True):
            if node.op.op_name == "resize_mirror_normalize":
                motion.matrix[:, 0, 2] -= motion.mirrors
        has_masks = self.engine.program.reader.arguments.get("masks")
        if has_masks and boxes is self.compat.published.get("boxes"):
            corners = np.hstack([corners[:, :2], np.maximum(corners[:, 2:] - 1, corners[:, :2])])
        corners = objects.move_boxes(corners, value.counts, motions).corners.astype(np.float32)
        return _Moved(value.with_items(corners).select(kept), value.counts, kept, motions)

    def _kept(self, labels: Node, boxes: Node) -> Ragged:
        """The labels of the boxes that are kept."""
        value, moved = as_ragged(self.compat.value(labels)), self._moved(boxes)
        with self.compat.naming_bad_samples():
            objects.common_counts(self.compat.rows.seen_by(labels), [Edge(boxes), Edge(labels)])
        return value.select(moved.kept)

    def _encoded(self) -> tuple[Array, Array]:
        boxes = self._targets("box_encoder")
        return self._targets("box_encoder.labels").astype(np.int32), boxes

    def _targets(self, op_name: str) -> Array:
        """The result of an op that matches anchors, worked out from the boxes that the getters
        give."""
        if (node := self.compat.last_call(op_name)) is None:
            raise GraphError(f"the graph has no fn.{op_name}")
        action, rows = node.action, self.compat.rows.seen_by(node)
        assert isinstance(action, Compute)
        targets = action.evaluate
        assert isinstance(targets, Targets)
        boxes, labels = targets.boxes.node, targets.labels
        moved, kept = self._moved(boxes), None if labels is None else self._kept(labels.node, boxes)
        with self.compat.naming_bad_samples():
            drawing = targets.of(rows, moved.corners, kept, moved.motions[-1].size)
        drawn = draw_now(drawing, action.info.dtype, self.engine.backend.threads)
        return drawn.flat.reshape(len(rows), *targets.shape)

    def _polygons(self) -> list[list[list[list[float]]]]:
        polygons = self.compat.value(self.compat.required("polygons"))
        moved = self._moved(self.compat.required("boxes"))
        polygons = objects.move_polygons(polygons, moved.motions)
        polygons = objects.select_polygons(polygons, moved.counts, moved.kept)
        starts = objects.polygon_starts(polygons)
        coordinates = polygons.items[:, 2:].reshape(-1).tolist()
        bounds = [*(2 * starts).tolist(), len(coordinates)]
        images: list[list[list[list[float]]]] = [
            [[] for _ in range(count)] for count in moved.corners.counts
        ]
        rows, numbers = owners(polygons.counts)[starts], polygons.items[starts, 0].astype(int)
        for place, (row, number) in enumerate(zip(rows.tolist(), numbers.tolist(), strict=True)):
            images[row][number].append(coordinates[bounds[place] : bounds[place + 1]])
        return images
