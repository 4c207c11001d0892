"""Runs an op on images of any dtype, and compares it with a formula on the scale of 0 to 255."""

import numpy as np

from rocal import fn
from rocal.graph.actions import Compute
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.types import DType
from support import assert_same, picture, pipeline

# Tiny ones, and widths around those of SIMD groups.
SIZES = [
    (1, 1),
    (1, 9),
    (7, 1),
    (2, 3),
    (5, 4),
    (6, 5),
    (9, 7),
    (8, 8),
    (11, 31),
    (4, 32),
    (20, 33),
]
IMAGES = [picture(*size) for size in SIZES]
# Half the distance between the stored values nearest to white, in levels.
ROUNDING = {
    "uint8": 0.5,
    "int8": 0.5,
    "uint16": 0.5 / 257,
    "float16": 255 / 2**12,
    "bfloat16": 255 / 2**9,
    "float32": 0,
}
DTYPES = list(ROUNDING)
FORMATS = [*((dtype, "RGB") for dtype in DTYPES), ("uint8", "GRAY"), ("float32", "GRAY")]
NOISE = 0.002  # Of float32 arithmetic, in levels.


@op()
def each(values, dtype="float32"):
    """An edge whose samples take the values in turn."""
    array = np.array(values, dtype)
    return Compute(TensorInfo.numbers(DType(dtype)), lambda rows: array[rows.indices % len(array)])


def levels(folder, ops, dtype="uint8", colour="RGB", **options):
    """The inputs and the outputs of `ops`, from 0 to 255."""

    def graph():
        decoded = fn.decoders.image(fn.readers.file(folder)[0], output_type=colour)
        images = fn.cast(decoded, dtype, rescale=True)
        return fn.cast(images, "float32"), fn.cast(ops(images), "float32")

    pipe = pipeline(graph, batch_size=len(list(folder.iterdir())), **options)
    (batch,) = pipe
    pipe.close()
    gain = 1 / 257 if dtype == "uint16" else 255 if "float" in dtype else 1
    return [[x.astype(float) * gain + 128 * (dtype == "int8") for x in own] for own in batch]


def check(folder, ops, formula, dtype="uint8", colour="RGB", slack=0, **options):
    """`formula(image, index)` need not saturate or round."""
    inputs, actual = levels(folder, ops, dtype, colour, **options)
    expected = [np.clip(formula(image, index), 0, 255) for index, image in enumerate(inputs)]
    assert_same(actual, expected, ROUNDING[dtype] + NOISE + slack)


def assert_uniform(values, low, high, slack=0):
    """Kolmogorov and Smirnov's test at about one in a million, for values known within `slack`."""
    values, slack = np.sort((np.ravel(values) - low) / (high - low)), slack / (high - low) + 1e-5
    reach = 14 / len(values)
    assert -slack <= values[0] < reach + slack
    assert -slack <= 1 - values[-1] < reach + slack
    assert abs(values - np.linspace(0, 1, len(values))).max() < 2.7 / len(values) ** 0.5 + slack


def copies(image, ops, count=400, epochs=1, **options):
    """`ops` on many copies of an image, in float32, from 0 to 255: a list for each epoch."""

    def graph():
        images = fn.external_source(samples=[image] * count, kinds="image")
        return ops(fn.cast(images, "float32", rescale=True))

    pipe = pipeline(graph, batch_size=count, **options)
    results = [[255.0 * x for batch in pipe for x in batch[0]] for _ in range(epochs)]
    pipe.close()
    return results[0] if epochs == 1 else results


def flat(height, width, colour):
    return np.full((height, width, 3), colour, np.uint8)
