"""Numbers about samples, worked out while a batch is planned. They cost no pixel work."""

from collections.abc import Callable

import numpy as np

from rocal._dtypes import FLOAT_DTYPES, NUMBER_DTYPES, Array, convert
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.annotations import AnnotationKind, Change, Derivation
from rocal.graph.arguments import edge_of, integer, is_numbers, number, optional_flag
from rocal.graph.declare import op
from rocal.graph.geometry import history, image_sizes
from rocal.graph.info import Kind, TensorInfo, sample_shapes
from rocal.graph.moves import Warp
from rocal.graph.node import Edge
from rocal.graph.ragged import Ragged, as_ragged
from rocal.graph.rows import Rows
from rocal.graph.walk import from_data
from rocal.types import Color, DType, Layout

__all__ = ["crop_offset", "one_hot", "peek_image_shape", "shapes"]

_SHAPE_DTYPES = (DType.INT32, DType.INT64, DType.FLOAT32)  # Those that hold any side exactly.
_MAX_CLASSES = 1 << 24


@op()
def shapes(data: Edge, *, dtype: DType | str = DType.INT64) -> Compute:
    """Gives each sample's shape, such as [height, width, channels] for NHWC images.

    For a list, such as boxes, the first number is its count. For an encoded file, the only number
    is its size in bytes. `dtype` is int64, int32 or float32.
    """
    target = DType._parse(dtype, "dtype", _SHAPE_DTYPES)
    if isinstance(data, Edge) and data.info.kind == Kind.FILE:
        info = TensorInfo.numbers(target, (1,))
        return Compute(info, lambda rows: rows[data].samples["size"][:, None].astype(target))
    given = edge_of("numbers" if is_numbers(data) else "images", data).info
    info = TensorInfo.numbers(target, (given.rank,))
    if given.is_images:
        return Compute(info, lambda rows: sample_shapes(given, rows[data]).astype(target))
    is_whole = given.shape is not None or given.kind == Kind.LIST
    is_whole |= data.node.annotation_kind == AnnotationKind.MASKS

    def evaluate(rows: Rows) -> Array | Ragged:
        if given.shape is not None:
            return np.tile(np.array(given.shape, target), (len(rows), 1))
        found = rows[data].shapes.astype(target)
        return found if is_whole else as_ragged(found)

    # Other arrays get a list whether or not their rank is known, so that they all behave alike.
    return Compute(info if is_whole else TensorInfo.lists(target), evaluate, only_shapes_of=[data])


@op()
def peek_image_shape(
    files: Edge,
    *,
    adjust_orientation: bool | None = None,
    dtype: DType | str = DType.INT64,
    image_type: Color | str = Color.RGB,
) -> Compute:
    """Reads [height, width, channels] from each file's header, without decoding the image.

    The channels are those that decoding to `image_type` would give. The size is that of the upright
    image if the files' decoder turns it upright, unless `adjust_orientation` says otherwise.
    `dtype` is int64, int32 or float32.
    """
    edge_of("encoded files", files)
    turned = optional_flag("adjust_orientation", adjust_orientation)
    target = DType._parse(dtype, "dtype", _SHAPE_DTYPES)
    decoded = TensorInfo.in_color(Color._parse(image_type, "image_type")).laid_out(Layout.NHWC)

    def evaluate(rows: Rows) -> Array:
        return sample_shapes(decoded, image_sizes(rows, files.node, turned)).astype(target)

    return Compute(TensorInfo.numbers(target, (3,)), evaluate)


@op()
def crop_offset(images: Edge) -> Compute:
    """Gives how much crops have cut off the top and the left of each image, as int64 [top, left].

    Both are counted in the pixels of `images`: after any resize, and on the side that is now the
    left if there was a mirror. Padding counts as negative. SDXL calls this `crops_coords_top_left`.
    """
    way = history(edge_of("images", images).node)
    warped = any(isinstance(move, Warp) for _, move in way.each_move())
    if warped or images.info.sequence_length or not way.is_mapped():
        raise ArgumentError(
            "it takes single images that only crops, resizes, flips and padding have moved"
        )

    def evaluate(rows: Rows) -> Array:
        start, *motions = way.motions(rows)
        samples = np.arange(len(rows))
        corners = np.stack([0 * start.size, start.size])[:, ::-1].transpose(2, 0, 1)
        for motion in motions:
            corners = motion.apply(corners, samples)
        return np.rint(-corners.min(axis=1)[:, ::-1]).astype(np.int64, order="C")

    return Compute(TensorInfo.numbers(DType.INT64, (2,)), evaluate)


def class_columns(labels: Edge, num_classes: object) -> tuple[int, Callable[[Rows], Array]]:
    """The number of classes, and a batch's labels, each checked to be one of them."""
    info = edge_of("numbers", labels).info
    if info.dtype in FLOAT_DTYPES or info.shape != ():
        raise ArgumentError(f"its input must be one integer a sample, not {info}")
    classes = integer("num_classes", num_classes, 1, _MAX_CLASSES)

    def checked(rows: Rows) -> Array:
        columns = rows[labels]
        if (outside := (columns < 0) | (columns >= classes)).any():
            rows.refuse_where(
                outside,
                lambda row: f"its label is {columns[row]}, and num_classes is {classes}",
                "Correct num_classes or the labels",
                graph_at_fault=not from_data(labels),
            )
        return columns

    return classes, checked


@op()
def one_hot(
    labels: Edge,
    *,
    num_classes: int,
    dtype: DType | str = DType.FLOAT32,
    on_value: float = 1.0,
    off_value: float = 0.0,
) -> Compute:
    """Turns each integer label into a vector of `num_classes` numbers of `dtype`.

    The vector has `on_value` in the label's column, and `off_value` in the others. A label outside
    0 to num_classes - 1 is a bad sample. rocAL's iterators give one-hot labels if the graph has
    this node.
    """
    classes, columns = class_columns(labels, num_classes)
    target = DType._parse(dtype, "dtype", NUMBER_DTYPES)
    values = np.array([number("off_value", off_value), number("on_value", on_value)])
    off, on = convert(values, target)

    def evaluate(rows: Rows) -> Array:
        encoded = np.full((len(rows), classes), off)
        encoded[np.arange(len(rows)), columns(rows)] = on
        return encoded

    derivation = Derivation(labels.node, Change.ONE_HOT)
    return Compute(TensorInfo.numbers(target, (classes,)), evaluate, derivation=derivation)
