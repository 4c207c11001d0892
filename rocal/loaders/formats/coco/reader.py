"""fn.readers.coco and its edges."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

from rocal.errors import ArgumentError, DataError
from rocal.graph.actions import Compute
from rocal.graph.annotations import Annotation, AnnotationKind
from rocal.graph.arguments import flag
from rocal.graph.declare import op
from rocal.graph.graph import current_graph
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge, or_default
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows
from rocal.loaders.formats.coco.cache import load_index
from rocal.loaders.formats.coco.keypoints import MAX_JOINTS, Keypoints
from rocal.loaders.formats.coco.labels import found_labels, raw_labels, stated_labels
from rocal.loaders.formats.coco.table import CocoTable
from rocal.loaders.formats.declare import reader
from rocal.loaders.formats.edges import (
    HasBuckets,
    check_labels,
    contents,
    names,
    publish,
    table_as,
)
from rocal.loaders.stores.registry import Path, open_store, path_argument
from rocal.loaders.stores.zip import check_unpacked
from rocal.types import DType

__all__ = ["coco"]

_HINTS = (
    *("annotations_file", "file_root", "pixelwise_masks", "is_box_encoder", "is_box_iou_matcher"),
    "class_names",  # The data set's fingerprint covers the labels.
)
_POSITIONAL = """annotations_file ltrb masks ratio avoid_class_remapping pixelwise_masks
is_box_encoder is_box_iou_matcher aspect_ratio_grouping stick_to_shard pad_last_batch"""


class DetectionEdge(Edge, HasBuckets):
    """The encoded images of a detection data set.

    The edges `boxes`, `labels`, `crowds` and `areas` have an item for each object in an image.
    `image_ids` and `names` have one for each image.
    """

    def __init__(self, dataset: Edge) -> None:
        name, files = dataset.node.name, contents(dataset)
        super().__init__(files.node)
        self._dataset = dataset
        self.boxes = _boxes(files, dataset.node.arguments.get("ltrb", True), name=f"{name}.boxes")
        self.labels = _labels(files, name=f"{name}.labels")
        self.crowds = _crowds(files, name=f"{name}.crowds")
        self.areas = _areas(files, name=f"{name}.areas")
        self.image_ids = _image_ids(files, name=f"{name}.image_ids")
        self.names = names(dataset, name=f"{name}.names")
        publish(dataset, boxes=self.boxes, box_labels=self.labels, image_ids=self.image_ids)

    @property
    def class_names(self) -> dict[int, str]:
        """Each label's name."""
        return dict(self._labelled_table().class_names)

    @property
    def category_ids(self) -> dict[int, int | str]:
        """Each label's id in the annotations file."""
        table = self._labelled_table()
        ids = (category.id for category in table.index.categories)
        return dict(sorted(zip(table.class_labels.tolist(), ids, strict=True), key=itemgetter(0)))

    def _labelled_table(self) -> CocoTable:
        table = table_as(CocoTable, self)
        check_labels(table, self.node)
        return table


class CocoEdge(DetectionEdge):
    """Encoded images that also have the edges `keypoints`, `masks` and `polygons`."""

    def __init__(self, dataset: Edge) -> None:
        super().__init__(dataset)
        name, files = dataset.node.name, Edge(self.node)
        self.keypoints = _keypoints(files, name=f"{name}.keypoints")
        self.masks = _masks(files, name=f"{name}.masks")
        self.polygons = _polygons(files, name=f"{name}.polygons")  # An item for each vertex.
        publish(dataset, polygons=self.polygons)

    def _used_by(self, op_name: str | None, arguments: Mapping[str, Any]) -> Edge:
        """Passes the reader the images' folder, which rocAL's scripts give to the decoder."""
        folder = arguments.get("file_root") or arguments.get("path")
        given = self._dataset.node.arguments
        is_decoder = (op_name or "").startswith("decoders.")
        if is_decoder and folder and "annotations_file" in given and not given.get("file_root"):
            current_graph().change(self._dataset.node, file_root=folder)
        return self


def detection_edges(dataset: Edge) -> tuple[CocoEdge, Edge, Edge]:
    files = CocoEdge(dataset)
    return files, files.boxes, files.labels


@reader("readers.coco", detection_edges, hints=_HINTS, positional=_POSITIONAL)
def coco(
    annotations_file: Path = "",
    ltrb: bool = True,
    masks: bool = False,
    ratio: bool = False,
    avoid_class_remapping: bool = False,
    pixelwise_masks: bool = False,
    is_box_encoder: bool = False,
    is_box_iou_matcher: bool = False,
    aspect_ratio_grouping: bool = False,
    *,
    file_root: Path = "",
    class_names: Sequence[str] | Mapping[int, str] | None = None,
    skip_crowds: bool | None = None,
    skip_empty: bool | None = None,
) -> CocoTable:
    """Reads the images that `annotations_file` lists. Returns the files, boxes and labels.

    Boxes are float32 [objects, 4] in pixels, clipped to the image. They are left, top, right and
    bottom, or with `ltrb=False` left, top, width and height. The first result also has the edges
    `masks`, `polygons`, `keypoints`, `crowds`, `areas`, `image_ids` and `names`, and the dicts
    `class_names` and `category_ids`; see docs/coco.md.

    Labels are int64 [objects]. They run from 1 to K in order of category id, or with
    `avoid_class_remapping` they are the ids themselves. A validation file gets the labels of the
    training file beside it. To set the labels yourself, pass `class_names`: a list whose first name
    has the label 1, or another reader's dict.

    The images are in `file_root`, which may be a zip file, and may be given to the decoder instead.
    `skip_crowds` leaves out crowd annotations. As in rocAL, it is on by default if `masks` is True.
    An image without objects has zero boxes, unless `skip_empty=True` leaves it out.
    `aspect_ratio_grouping` keeps landscape and portrait images in separate batches.

    `pixelwise_masks`, `is_box_encoder` and `is_box_iou_matcher` are accepted for rocAL's scripts
    and ignored, because masks and anchor targets need no preparation. `ratio` must be False.
    """
    masks = flag("masks", masks)
    if flag("ratio", ratio):
        raise ArgumentError("ratio=True is not supported: boxes are in pixels")
    if not (path := path_argument("annotations_file", annotations_file)):
        raise ArgumentError("give annotations_file")
    index = load_index(check_unpacked(path))
    if flag("avoid_class_remapping", avoid_class_remapping):
        if class_names is not None:
            raise ArgumentError(
                "class_names and avoid_class_remapping both choose labels: give one"
            )
        labels = raw_labels(index.categories)
    elif class_names is None:
        labels = found_labels(path, index.categories)
    else:
        labels = stated_labels(path, index.categories, class_names)
    root = path_argument("file_root", file_root)
    return CocoTable(
        path,
        index,
        root,
        labels,
        skip_crowds=masks if skip_crowds is None else flag("skip_crowds", skip_crowds),
        skip_empty=flag("skip_empty", or_default("skip_empty", skip_empty, False)),
        grouped=flag("aspect_ratio_grouping", aspect_ratio_grouping),
        store=open_store(root),
    )


def _list(dtype: DType, evaluate: Callable[[Rows], Ragged]) -> Compute:
    return Compute(TensorInfo.lists(dtype), evaluate)


@op("readers.coco.boxes")
def _boxes(files: Edge, ltrb: bool) -> Compute:
    kind = AnnotationKind.BOXES if flag("ltrb", ltrb) else AnnotationKind.XYWH
    annotation = Annotation(kind, files.node)
    evaluate = partial(table_as(CocoTable, files).boxes, files=files, ltrb=ltrb)
    return Compute(TensorInfo.lists(DType.FLOAT32, (4,)), evaluate, annotation=annotation)


@op("readers.coco.labels")
def _labels(files: Edge) -> Compute:
    return _list(DType.INT64, table_as(CocoTable, files).box_labels)


@op("readers.coco.crowds")
def _crowds(files: Edge) -> Compute:
    table = table_as(CocoTable, files)
    return _list(DType.UINT8, partial(table.lists, table=table.index.crowds.view("u1")))


@op("readers.coco.areas")
def _areas(files: Edge) -> Compute:
    return _list(DType.FLOAT32, partial(table_as(CocoTable, files).areas, files=files))


@op("readers.coco.keypoints")
def _keypoints(files: Edge) -> Compute:
    table = table_as(CocoTable, files)
    keypoints = Keypoints(table.index)

    def evaluate(rows: Rows) -> Ragged:
        if not 0 < keypoints.joints <= MAX_JOINTS:
            count = f"over {MAX_JOINTS}" if keypoints.joints else "no"
            raise DataError(f"{table.annotations_file} has {count} keypoints").at(rows.node)
        return table.keypoints(rows, files, keypoints)

    annotation = Annotation(AnnotationKind.KEYPOINTS, files.node, table.mirrored_order(keypoints))
    info = TensorInfo.lists(DType.FLOAT32, (keypoints.joints, 3))
    return Compute(info, evaluate, annotation=annotation)


@op("readers.coco.masks")
def _masks(files: Edge) -> Compute:
    annotation = Annotation(AnnotationKind.MASKS, files.node)
    evaluate = partial(table_as(CocoTable, files).masks, files=files)
    return Compute(TensorInfo.numbers(DType.UINT8, (None,) * 3), evaluate, annotation=annotation)


@op("readers.coco.polygons")
def _polygons(files: Edge) -> Compute:
    annotation = Annotation(AnnotationKind.POLYGONS, files.node)
    info = TensorInfo.lists(DType.FLOAT32, (4,))
    evaluate = partial(table_as(CocoTable, files).polygons, files=files)
    return Compute(info, evaluate, annotation=annotation)


@op("readers.coco.image_ids")
def _image_ids(files: Edge) -> Compute:
    ids = table_as(CocoTable, files).image_ids
    dtype = DType.INT64 if ids.dtype.kind == "i" else DType.STR
    return Compute(TensorInfo.numbers(dtype), lambda rows: ids[rows.samples])
