"""Generated images, and short ways to run a graph on them."""

import contextlib
from pathlib import Path

import numpy as np
from PIL import Image

from rocal import Pipeline, fn

ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"


def picture(height, width, seed=0):
    """Smooth colour with sharp edges and a little noise, so that a misplaced pixel shows."""
    rng = np.random.default_rng([seed, height, width])
    coarse = rng.integers(0, 256, (height // 6 + 2, width // 6 + 2, 3), np.uint8)
    pixels = np.array(Image.fromarray(coarse).resize((width, height), Image.BICUBIC), np.int16)
    pixels[height // 3 : height // 2, width // 4 :] ^= 0x80
    return (pixels + rng.integers(-8, 9, pixels.shape)).clip(0, 255).astype(np.uint8)


def save_images(folder, images, extension="png", **options):
    """A flat folder whose order is that of `images`."""
    folder.mkdir(parents=True, exist_ok=True)
    for index, image in enumerate(images):
        Image.fromarray(image).save(folder / f"{index:04}.{extension}", **options)
    return folder


def class_folders(root, count=10, classes=2, size=(24, 32)):
    """`count` JPEG files, each a little larger than the last, in data set order."""
    for index in range(count):
        folder = root / f"class{index * classes // count}"
        folder.mkdir(parents=True, exist_ok=True)
        image = picture(size[0] + index % 7, size[1] + index % 5, seed=index)
        Image.fromarray(image).save(folder / f"{index:04}.jpg", quality=90)
    return root


def pipeline(graph, batch_size=4, device="cpu", **options):
    """`graph()` returns the outputs."""
    with Pipeline(batch_size, device=device, **options) as pipe:
        edges = graph()
    pipe.set_outputs(*(edges if isinstance(edges, tuple) else [edges]))
    return pipe


def samples(pipe, output=0):
    """One epoch of an output, as a list of arrays."""
    return [sample for batch in pipe for sample in batch[output]]


def outputs(pipe):
    """One epoch of each output, as lists of arrays. It closes the pipeline."""
    with contextlib.closing(pipe):
        batches = [[list(tensor) for tensor in batch] for batch in pipe]
    return [[sample for part in parts for sample in part] for parts in zip(*batches, strict=True)]


def run(folder, ops=lambda images: images, decode=None, **options):
    """The samples of `ops(images)` over a folder. `decode` has the decoder's arguments."""

    def graph():
        return ops(fn.decoders.image(fn.readers.file(folder)[0], **(decode or {})))

    return outputs(pipeline(graph, **options))[0]


def assert_same(actual, expected, tolerance=0):
    """Two lists of samples have the same shapes, and values within an absolute tolerance."""
    assert [a.shape for a in actual] == [np.shape(e) for e in expected]
    for index, (a, e) in enumerate(zip(actual, expected, strict=True)):
        if np.array_equal(a, e):  # Most are, and this is far quicker.
            continue
        a, e = a.astype(np.float64), np.asarray(e, np.float64)
        np.testing.assert_allclose(a, e, rtol=0, atol=tolerance, err_msg=f"sample {index}")


def window(image, height, width, y=0.5, x=0.5):
    """A crop. `y` and `x` are shares of the room that it leaves."""
    top, left = round(y * max(len(image) - height, 0)), round(x * max(image.shape[1] - width, 0))
    return image[top : top + height, left : left + width]
