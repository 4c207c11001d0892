"""Sums, means and extremes of images. A kernel measures each channel, and NumPy pools them."""

from collections.abc import Callable

import numpy as np

from rocal._dtypes import Array
from rocal.errors import ArgumentError
from rocal.graph.actions import Compute
from rocal.graph.arguments import edge_of
from rocal.graph.array_steps import ArrayValue, ImageArrays, OnDevice
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo, sample_shapes
from rocal.graph.node import Edge, part
from rocal.graph.rows import Rows
from rocal.nodes.support.array_steps import SUMMARY_FIELDS, summary
from rocal.nodes.support.image_op import channels_of, refuse_sequences, transform
from rocal.nodes.support.numbers import result_dtype, stored
from rocal.types import DType, Layout

__all__ = ["tensor_max", "tensor_mean", "tensor_min", "tensor_stddev", "tensor_sum"]

# For each field of a summary: how to get that of all channels from those of each.
_POOLING: dict[str, Callable[..., Array]] = {
    "sum": np.sum,
    "mean": np.mean,
    "least": np.min,
    "peak": np.max,
}


@op("image_summary")
def _summary(images: Edge, with_deviation: bool) -> Compute:
    refuse_sequences(edge_of("images", images))
    if images.info.dtype == DType.BFLOAT16:  # No kernel on arrays reads it.
        images = part(transform(images, [], DType.FLOAT32))
    info, axes = images.info, images.info.layout[1:]

    def step(rows: Rows) -> ArrayValue:
        source = ImageArrays(info.dtype, sample_shapes(info, rows[images]), images.node)
        return summary(source, [axes.index("H"), axes.index("W")], with_deviation=with_deviation)

    shape = *(channels_of(images) if axis == "C" else 1 for axis in axes), len(SUMMARY_FIELDS)
    on_device = OnDevice([images], step, required=True)
    return Compute(TensorInfo.numbers(DType.FLOAT64, shape), step, on_device=on_device)


@op("image_statistic")
def _statistic(
    images: Edge,
    summaries: Edge,
    field: str,
    output_dtype: DType | str | None = None,
    mean_tensor: Edge | None = None,
) -> Compute:
    source, channels = images.info.dtype, channels_of(images)
    is_extreme = field in ("least", "peak") and source != DType.BFLOAT16
    default = source if is_extreme else DType.FLOAT32
    dtype = result_dtype("output_dtype", output_dtype, images=False, default=default)
    info = TensorInfo.numbers(dtype, (1 if channels == 1 else channels + 1,))
    if mean_tensor is not None:
        given = edge_of("numbers", mean_tensor, "mean_tensor").info
        if given.shape != info.shape:
            raise ArgumentError(f"mean_tensor must be what tensor_mean gives, not {given}")

    def evaluate(rows: Rows) -> Array:
        by_field = rows[summaries].reshape(len(rows), channels, -1).transpose(2, 0, 1)
        fields = dict(zip(SUMMARY_FIELDS, by_field, strict=True))
        if field in _POOLING:
            return stored(_with_all(fields[field], _POOLING[field]), dtype)
        means = _with_all(fields["mean"], np.mean) if mean_tensor is None else rows[mean_tensor]
        own, pooled = (
            fields["deviation"] ** 2 + (fields["mean"] - about) ** 2
            for about in (means[:, :channels], means[:, -1:])
        )
        return stored(np.sqrt(_with_all(own, lambda _, axis: pooled.mean(axis))), dtype)

    return Compute(info, evaluate)


def _with_all(values: Array, pool: Callable[..., Array]) -> Array:
    """Adds a last column for all the channels together, if there are several."""
    return np.column_stack([values, pool(values, axis=1)]) if values.shape[1] > 1 else values


def _measured(images: Edge, field: str, name: str | None, *options: object) -> Edge:
    summaries = _summary(images, field == "deviation", name=name and f"{name}.summary")
    return _statistic(images, summaries, field, *options, name=name)


def _public(name: str, field: str, doc: str) -> Callable[..., Edge]:
    def measure(
        images: Edge,
        *,
        output_dtype: DType | str | None = None,
        output_layout: Layout | str | None = None,
        name: str | None = None,
        device: str | None = None,
    ) -> Edge:
        return _measured(images, field, name, output_dtype)

    measure.__name__ = measure.__qualname__ = name
    measure.__doc__ = doc
    return measure


tensor_sum = _public(
    "tensor_sum",
    "sum",
    """Adds up the values of each channel of an image, and then those of all its channels.

    So an RGB image gives four numbers, and a grey image one. The values are taken as they are
    stored, and the result is float32 unless `output_dtype` is given. Sequences are refused.
    """,
)
tensor_mean = _public(
    "tensor_mean", "mean", "The mean of each channel and of all, in the form of `tensor_sum`."
)
tensor_min = _public(
    "tensor_min",
    "least",
    "The least value of each channel and of all, as in `tensor_sum`, in the images' dtype.",
)
tensor_max = _public(
    "tensor_max",
    "peak",
    "The greatest value of each channel and of all, as in `tensor_sum`, in the images' dtype.",
)


def tensor_stddev(
    images: Edge,
    *,
    mean_tensor: Edge | None = None,
    output_dtype: DType | str | None = None,
    output_layout: Layout | str | None = None,
    name: str | None = None,
    device: str | None = None,
) -> Edge:
    """The standard deviation of each channel and of all, in the form of `tensor_sum`.

    With `mean_tensor`, which has the form of `tensor_mean`'s result, the deviations are measured
    from those means in place of the image's own. The result is then the root mean square of the
    values' distances from them.
    """
    return _measured(images, "deviation", name, output_dtype, mean_tensor)
