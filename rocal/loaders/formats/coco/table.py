"""The images that an annotations file lists, and the objects in each."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.tasks import Files
from rocal.backends.waiting import Work
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.actions import FileField
from rocal.graph.geometry import image_sizes
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, verifying
from rocal.graph.ragged import Ragged, owners, places, spans
from rocal.graph.rows import Rows
from rocal.graph.table import FieldReaders, digest_of
from rocal.loaders.formats.build_reads import rows_for
from rocal.loaders.formats.coco.index import CocoIndex
from rocal.loaders.formats.coco.keypoints import Keypoints
from rocal.loaders.formats.coco.labels import Labels
from rocal.loaders.formats.coco.masks import CocoMasks
from rocal.loaders.formats.edges import check_labels
from rocal.loaders.formats.files.listing import Listing, listed_path
from rocal.loaders.formats.files.table import FileTable
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.field import StoredFiles
from rocal.loaders.stores.file_set import Locations
from rocal.loaders.stores.store import Store
from rocal.runtime.survey import as_items


@dataclass(frozen=True)
class _CheckedFiles(StoredFiles):
    """Images whose entries in the annotations file are checked before they are read."""

    check: Callable[[Rows], None]

    def read(self, backend: Backend, rows: Rows) -> Work[Files]:
        self.check(rows)
        return super().read(backend, rows)


class CocoTable(FileTable):
    """Reads the images' files, and cuts each batch's annotations out of the index."""

    def __init__(
        self,
        annotations_file: str,
        index: CocoIndex,
        root: str,
        labels: Labels,
        *,
        skip_crowds: bool = False,
        skip_empty: bool,
        grouped: bool = False,
        store: Store = DISK,
        url: str = "",
    ) -> None:
        self.annotations_file, self.index, self._node = annotations_file, index, verifying()
        self.class_labels = np.array(labels.of_categories, np.int64)  # For each category.
        order = np.argsort(index.images, kind="stable")
        self._annotations = order[~index.crowds[order]] if skip_crowds else order
        counts = np.bincount(index.images[self._annotations], minlength=len(index.sizes))
        is_bad = np.diff(index.image_problem_starts) > 0  # They are kept, to be reported.
        images = np.flatnonzero((counts > 0) | is_bad) if skip_empty else np.arange(len(counts))
        self.images, self._is_bad = images, is_bad[images]
        self._counts = counts[images]
        if not len(images):
            advice = " that have objects. Leave out skip_empty" if len(index.sizes) else ""
            raise DataError.about(annotations_file, f" lists no images{advice}")
        self._firsts = np.cumsum(self._counts) - self._counts
        self._sizes = index.sizes[images].T
        self.image_ids = index.image_ids[images]
        self.groups = self._portrait() if grouped else None
        names = os.fsdecode(index.names.tobytes()).split("\0")  # UTF-8 names, in any locale.
        listed = [listed_path(names[image], root) for image in images.tolist()]
        self._needs_root = not all(name.startswith("/") for name in listed)
        super().__init__(
            Listing(root, listed, [0] * len(listed), label_doubt=labels.doubt), store, url
        )
        self.class_names: dict[int, str] = labels.names

    def _portrait(self) -> Array:
        """Whether each image is taller than wide. A few of unknown size count as landscape."""
        if np.count_nonzero(self._sizes[0] == 0) > max(1, len(self.images) // 2):
            raise ArgumentError(
                "aspect_ratio_grouping needs the images' heights and widths, and "
                f"{self.annotations_file} lacks most of them"
            )
        portrait: Array = self._sizes[0] > self._sizes[1]
        return portrait

    def contents(self) -> FileField:
        return _CheckedFiles(TensorInfo.files(), self.files, Locations, self._check_entries)

    def fields(self) -> FieldReaders:
        def labels(samples: range) -> Array:
            rows = rows_for(self._node, np.arange(samples.start, samples.stop))
            return as_items(self.box_labels(rows).arrays())

        def column(values: Array) -> Callable[[range], Array]:
            return lambda samples: values[samples.start : samples.stop].copy()

        heights, widths = self._sizes
        columns = {"image_id": self.image_ids, "objects": self._counts}
        columns |= {"height": heights, "width": widths} if heights.any() else {}
        fields = {name: column(values) for name, values in columns.items()}
        return {"name": super().fields()["name"], **fields, "labels": labels}

    def reorder(self, order: Array) -> bool:
        return False

    @cached_property
    def fingerprint(self) -> str:
        chosen = self._annotations
        labels = self.class_labels[self.index.classes[chosen]]
        objects = (self._sizes, self._counts, labels, self.index.boxes[chosen])
        return super().fingerprint + digest_of(*(each.tobytes() for each in objects))

    def _check_entries(self, rows: Rows) -> None:
        if self._needs_root and not self.root:
            raise GraphError("give the images' folder as file_root").at(rows.node)
        rows.refuse_where(
            self._is_bad[rows.samples],
            lambda row: (
                f"{self.annotations_file} has a bad entry for it: "
                + self.index.image_problem(self.images[rows.samples[row]])
            ),
        )

    def states_sizes(self, rows: Rows) -> Array:
        """For each sample: whether the file gives its size, so that `check_sizes` can check it."""
        stated: Array = self._sizes[0, rows.samples] > 0
        return stated

    def sizes(self, rows: Rows, files: Edge) -> Array:
        """The sizes that the annotations are for. The images' headers give any that are missing."""
        sizes, stated = self._sizes[:, rows.samples], self.states_sizes(rows)
        if stated.all():
            return sizes
        return np.where(stated, sizes, image_sizes(rows, files.node))

    def check_sizes(self, rows: Rows, sizes: Array, orientations: Array, turned: bool) -> None:
        """Refuses the images that a decoder makes at another size than they were annotated at."""
        causes, stated = {}, self._sizes[:, rows.samples]
        for row in np.flatnonzero((sizes != stated).any(axis=0) & self.states_sizes(rows)).tolist():
            (height, width), wanted = sizes[:, row], stated[:, row].tolist()
            causes[row] = (
                f"it is {width}x{height}, but {self.annotations_file} says {wanted[1]}x{wanted[0]}"
            )
            if orientations[row] >= 5 and wanted == [width, height]:
                causes[row] += (
                    f". Its EXIF data turns it: if the annotations are for the "
                    f"{'stored' if turned else 'upright'} pixels, give the decoder "
                    f"adjust_orientation={not turned}"
                )
        if causes:
            rows.refuse(causes)

    def objects(self, rows: Rows) -> tuple[Array, Array]:
        """The batch's annotations, as positions in the index, and how many each sample has."""
        counts = self._counts[rows.samples]
        return self._annotations[spans(self._firsts[rows.samples], counts)], counts

    def lists(self, rows: Rows, table: Array) -> Ragged:
        """Picks the batch's items out of `table`, which has one for each annotation."""
        chosen, counts = self.objects(rows)
        return Ragged.of_items(table[chosen], counts)

    def box_labels(self, rows: Rows) -> Ragged:
        check_labels(self, rows.node)
        classes = self.lists(rows, self.index.classes)
        return classes.with_items(self.class_labels[classes.items])

    def stored_boxes(self, rows: Rows, files: Edge) -> Ragged:
        """Left, top, width and height, in pixels."""
        return self.lists(rows, self.index.boxes)

    def areas(self, rows: Rows, files: Edge) -> Ragged:
        return self.lists(rows, self.index.areas)

    def mirrored_order(self, keypoints: Keypoints) -> tuple[int, ...]:
        return keypoints.mirrored_order()

    def boxes(self, rows: Rows, files: Edge, ltrb: bool) -> Ragged:
        boxes = self.stored_boxes(rows, files)
        ends = self.sizes(rows, files)[::-1].T.repeat(boxes.counts, axis=0)
        near, sides = boxes.items[:, :2], boxes.items[:, 2:]
        near, far = near.clip(0, ends), (near + sides).clip(0, ends)
        return boxes.with_items(np.hstack([near, far if ltrb else far - near], dtype=np.float32))

    def keypoints(self, rows: Rows, files: Edge, keypoints: Keypoints) -> Ragged:
        chosen, counts = self.objects(rows)
        points, problems = keypoints.of(chosen)
        if problems:
            samples, numbers = owners(counts), places(counts)
            rows.refuse(
                {
                    samples[each]: f"{self.annotations_file} has bad keypoints for its object "
                    f"{numbers[each]}: {problem}"
                    for each, problem in problems.items()
                }
            )
        return Ragged.of_items(points, counts)

    def masks(self, rows: Rows, files: Edge) -> CocoMasks:
        return CocoMasks(self.index, *self._segmented(rows), self.sizes(rows, files))

    def polygons(self, rows: Rows, files: Edge) -> Ragged:
        chosen, counts = self._segmented(rows)
        polygons, polygon_counts = items_of(self.index.polygon_starts, chosen)
        vertices, vertex_counts = items_of(self.index.vertex_starts, polygons)
        polygon = owners(vertex_counts)
        owner = owners(polygon_counts)[polygon]
        numbers = places(counts)[owner], places(polygon_counts)[polygon]
        items = np.column_stack([*numbers, self.index.vertices[vertices]]).astype(np.float32)
        return Ragged.of_items(items, np.bincount(owners(counts)[owner], minlength=len(counts)))

    def _segmented(self, rows: Rows) -> tuple[Array, Array]:
        """As `objects`, but it refuses the samples whose segmentations cannot be used."""
        index, (chosen, counts) = self.index, self.objects(rows)
        bad = index.problem_starts[chosen + 1] > index.problem_starts[chosen]
        if bad.any():
            rows.refuse(
                {
                    row: f"{self.annotations_file} has a bad segmentation in {index.problem(each)}"
                    for row, each in zip(owners(counts)[bad], chosen[bad], strict=True)
                }
            )
        if len(chosen) and not (len(index.vertices) or len(index.runs)):
            raise DataError(f"{self.annotations_file} has no segmentations").at(rows.node)
        return chosen, counts


def items_of(starts: Array, chosen: Array) -> tuple[Array, Array]:
    """Follows an array of starts.

    Returns the positions of the `chosen` lists' items, and their counts.
    """
    counts = starts[chosen + 1] - starts[chosen]
    return spans(starts[chosen], counts), counts
