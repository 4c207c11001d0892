"""Makes image files in memory, and decodes each by itself."""

import io

import numpy as np
import tifffile
from PIL import Image

from rocal import DataError, fn
from rocal.loaders.decoders.image import ImageDecoder
from support import pipeline, samples
from support.png_files import chunk


def by_pillow(pixels, format, **options):
    file = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file, format, **options)
    return file.getvalue()


def by_tifffile(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels, **options)
    return file.getvalue()


def with_png_chunk(png, name, data):
    """Adds a chunk just after the header."""
    return png[:33] + chunk(name, data) + png[33:]


def outcomes(files, ops=lambda images: images, device="cpu", decoder=fn.decoders.image, **decode):
    """For each file, its pixels or the cause that its error gives."""

    def graph():
        return ops(decoder(fn.external_source(samples=files), **decode))

    pipe = pipeline(graph, batch_size=1, device=device, seed=0)
    batches, found = iter(pipe), []
    for _ in files:
        try:
            found.append(np.array(next(iter(next(batches)[0]))))
        except DataError as error:
            found.append(str(error).partition("cannot read")[2].partition(": ")[2])
    pipe.close()
    return found


def decoded(file, **options):
    """The pixels of a file that must be readable."""
    (found,) = outcomes([file], **options)
    assert not isinstance(found, str), found
    return found


def refusal(file, **options):
    """The cause that is given for a file that must be refused."""
    (found,) = outcomes([file], **options)
    assert isinstance(found, str)
    return found


def in_windows(files, images, rng, device="cpu", **options):
    """Each file decoded whole and in three random windows, and the same cut from its image."""
    rows, expected = [], []
    for file, image in zip(files, images, strict=True):
        sides = np.array(image.shape[1::-1])
        for number in range(4):
            size = rng.integers(1, sides + 1) if number else sides
            x, y = start = rng.integers(0, sides - size + 1)
            rows.append((file, start, size))
            expected.append(image[y : y + size[1], x : x + size[0]])

    def graph():
        return fn.decoders.image_slice(*fn.external_source(samples=rows), **options)

    return samples(pipeline(graph, len(rows), device=device)), expected


def without_python(monkeypatch):
    """Any file that native code does not decode by itself is then a bad sample."""
    monkeypatch.setattr(ImageDecoder, "decode", lambda *_: "it was left to Python")


def assert_same_outcomes(actual, expected):
    for number, (a, e) in enumerate(zip(actual, expected, strict=True)):
        assert type(a) is type(e), (number, a, e)
        assert np.array_equal(a, e), number


def save_tiffs(folder, images, planar=False, **options):
    for index, image in enumerate(images):
        layout = {"planarconfig": "separate" if planar else "contig"} if image.shape[2] > 1 else {}
        stored = image.transpose(2, 0, 1) if planar else image
        path = folder / f"{index}.tif"
        tifffile.imwrite(
            path, stored if layout else image[..., 0], photometric="minisblack", **layout, **options
        )
    return folder
