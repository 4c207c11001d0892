"""Makes image files in memory, and decodes each by itself."""

import io
import struct
import zlib

import numpy as np
import tifffile
from PIL import Image

from rocal import DataError, fn
from support import pipeline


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
    chunk = struct.pack(">I", len(data)) + name + data + struct.pack(">I", zlib.crc32(name + data))
    return png[:33] + chunk + png[33:]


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


def assert_same_outcomes(actual, expected):
    for number, (a, e) in enumerate(zip(actual, expected, strict=True)):
        assert type(a) is type(e), (number, a, e)
        assert np.array_equal(a, e), number
