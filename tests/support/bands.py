"""Images with any number of channels, which no reader gives."""

from itertools import chain

import numpy as np

from rocal import fn
from rocal.backends.memory import Pool
from rocal.graph.actions import Load
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo, bounded, pixel_format
from rocal.nodes.support.image_op import loaded
from rocal.nodes.support.loads import pack_images, up_to
from rocal.types import DType, Layout
from support import pipeline


def noise(sizes, channels, dtype="uint8"):
    """Random [height, width, channels] images. Each channel has a range of its own."""
    rng = np.random.default_rng(channels)
    highs = np.linspace(0.3, 1, channels)
    images = [(0.1 + 0.9 * rng.random((*size, channels))) * highs for size in sizes]
    if np.issubdtype(dtype, np.integer):
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        images = [low + image * (high - low) for image in images]
    return [image.astype(dtype) for image in images]


@op()
def from_arrays(numbers, arrays, layout):
    """For each sample, the array whose index is in `numbers`. Its channels come last."""
    first = arrays()[0]
    extent = up_to(*np.max([array.shape[-3:-1] for array in arrays()], axis=0))
    frames = len(first) if first.ndim == 4 else None
    dtype, channels = DType(first.dtype.name), first.shape[-1]
    info = TensorInfo.images(dtype, Layout(layout), channels, frames=frames)
    info, memory = bounded(info, extent(False)), Pool()
    axes = (2, 0, 1) if layout == "NCHW" else (0, 1, 2)

    def evaluate(rows):
        wanted = [arrays()[number] for number in rows[numbers]]
        wanted = [image.transpose(axes) for image in (chain(*wanted) if frames else wanted)]
        return pack_images(rows, wanted, pixel_format(info), memory)

    return loaded(Load(info, evaluate, extent))


def over(images, ops, layout="NHWC", **options):
    """A pipeline of `ops(images, labels)`, in one batch. Each image's label is its index."""

    def graph():
        labels = fn.external_source(samples=list(range(len(images))))
        return ops(from_arrays(labels, lambda: images, layout), labels)

    return pipeline(graph, len(images), seed=5, num_threads=1, **options)


def apply(images, ops, layout="NHWC", **options):
    """The results of `ops(images, labels)`, with their channels last."""
    pipe = over(images, ops, layout, **options)
    (batch,) = pipe
    pipe.close()
    if batch[0].info.layout == "NCHW":
        return [image.transpose(1, 2, 0) for image in batch[0]]
    return list(batch[0])
