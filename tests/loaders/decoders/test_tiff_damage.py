"""Damage inside a TIFF file's strips. Pillow, which heeds libtiff's errors, is the oracle."""

import contextlib
import io
import random
import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image
from support import picture, pipeline

from rocal import DataError, fn

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def by_pillow(content):
    try:
        return np.asarray(Image.open(io.BytesIO(content)).convert("RGB"))
    except OSError:
        return None


def by_rocal(contents):
    """Each file's pixels, or None if it is a bad sample."""
    pipe = pipeline(lambda: fn.decoders.image(fn.external_source(samples=contents)), batch_size=1)
    batches, found = iter(pipe), [None] * len(contents)
    for number in range(len(contents)):
        with contextlib.suppress(DataError):
            found[number] = np.asarray(next(batches)[0][0])
    return found


def encoded(mode, compression, **options):
    file, pixels = io.BytesIO(), picture(45, 51) // 32 * 32
    Image.fromarray(pixels).convert(mode).save(file, "TIFF", compression=compression, **options)
    return file.getvalue()


@pytest.mark.parametrize(
    ("compression", "mode"),
    [
        *[("tiff_lzw", mode) for mode in ("RGB", "P", "1")],
        *[("packbits", "L"), ("tiff_adobe_deflate", "RGB")],
    ],
)
def test_what_pillow_rejects_is_a_bad_sample(compression, mode):
    contents, rng = (
        [encoded(mode, compression, strip_size=size) for size in (200, 9999)],
        random.Random(0),
    )
    for sound in contents * 40:
        tags = Image.open(io.BytesIO(sound)).tag_v2
        start, size = rng.choice(list(zip(tags[273], tags[279], strict=True)))
        at = start + rng.randrange(size - 2)
        contents.append(sound[:at] + rng.randbytes(2) + sound[at + 2 :])
    expected, found = list(map(by_pillow, contents)), by_rocal(contents)
    assert any(each is None for each in expected)
    for number, (wanted, pixels) in enumerate(zip(expected, found, strict=True)):
        # libtiff may stop before a checksum, which rocal reads.
        if pixels is not None or number < 2 or "deflate" not in compression:
            np.testing.assert_array_equal(pixels, wanted)


@pytest.mark.parametrize("compression", ["tiff_lzw", "jpeg"])
def test_the_error_names_the_file(tmp_path, compression):
    content = bytearray(sound := encoded("RGB", compression, strip_size=2500))
    start = Image.open(io.BytesIO(sound)).tag_v2[273][1]
    content[start + 2 : start + 40] = b"\xff\xc7" * 19
    (tmp_path / "a.tif").write_bytes(content)
    assert by_rocal([sound])[0] is not None
    assert by_pillow(content) is None
    with pytest.raises(DataError, match=r"a\.tif: the TIFF data is damaged"):
        list(pipeline(lambda: fn.decoders.image(fn.readers.file(tmp_path)[0])))


def written(pieces, tags):
    """A big-endian file of 20x24 pixels. Tags with the value None point to the pieces."""
    sizes = [len(piece) for piece in pieces]
    lists = iter([np.cumsum([8, *sizes[:-1]]).tolist(), sizes])
    tags = {256: [20], 257: [24], 258: [8], 262: [1]} | {
        t: v or next(lists) for t, v in tags.items()
    }
    body, entries = b"".join(pieces), b""
    for tag, values in sorted(tags.items()):
        packed = struct.pack(f">{len(values)}H", *values).ljust(4, b"\0")
        if len(packed) > 4:
            body, packed = body + packed, struct.pack(">I", 8 + len(body))
        entries += struct.pack(">HHI", tag, 3, len(values)) + packed
    count = struct.pack(">H", len(tags))
    return b"MM\0*" + struct.pack(">I", 8 + len(body)) + body + count + entries + bytes(4)


def old_lzw(data):
    """As before TIFF 5.0, and with no compression. The codes widen after 255 of them."""
    bits, at = 0, 0
    for number, code in enumerate([256, *data, 257]):
        bits, at = bits | code << at, at + 9 + (number > 255)
    return bits.to_bytes(at // 8 + 1, "little")


def mirrored(data):
    return np.packbits(np.unpackbits(np.frombuffer(data, "u1")), bitorder="little").tobytes()


STRIPS, DEFLATE = {273: None, 279: None}, {259: [8]}
RGB = {258: [8] * 3, 277: [3]}
LAYOUTS = {
    "tiles": (4, 256, zlib.compress, DEFLATE | {322: [16], 323: [16], 324: None, 325: None}),
    "planes": (6, 240, zlib.compress, DEFLATE | STRIPS | RGB | {262: [2], 278: [12], 284: [2]}),
    "subsampled": (1, 720, zlib.compress, DEFLATE | STRIPS | RGB | {262: [6], 530: [2, 2]}),
    "low bit first": (1, 480, lambda d: mirrored(zlib.compress(d)), DEFLATE | STRIPS | {266: [2]}),
    "old LZW": (1, 480, old_lzw, STRIPS | {259: [5]}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_rare_layouts_need_every_byte_and_no_more(layout):
    count, size, pack, tags = LAYOUTS[layout]
    pieces = [random.Random(number).randbytes(size) for number in range(count)]
    sound = written([*map(pack, pieces)], tags)
    short = written([*map(pack, pieces[:-1]), pack(pieces[-1][:-1])], tags)
    pixels, refused = by_rocal([sound, short])
    np.testing.assert_array_equal(pixels, by_pillow(sound))
    assert pixels is not None
    assert refused is None


@pytest.mark.parametrize(
    ("mode", "tag", "part"),
    [
        *[("RGB", tag, part) for tag in (258, 262, 277) for part in ("number", "type", "count")],
        ("L", 259, "type"),
        ("L", 259, "count"),
        ("P", 320, "number"),
        ("P", 320, "count"),
    ],
)
def test_a_damaged_tag_is_not_replaced_by_its_default(mode, tag, part):
    content = bytearray(encoded(mode, "tiff_adobe_deflate"))
    entry = tifffile.TiffFile(io.BytesIO(content)).pages.first.tags[tag].offset
    content[entry + {"number": 1, "type": 3, "count": 6}[part]] = 99
    assert by_rocal([bytes(content)]) == [None]


@pytest.mark.parametrize("compression", ["raw", "zstd", "lzma"])
def test_other_strips_need_every_byte(compression):
    content = io.BytesIO(sound := encoded("RGB", compression))
    tags = tifffile.TiffFile(content).pages.first.tags
    if compression == "raw":  # Its stated size does not count.
        tags["StripOffsets"].overwrite(len(sound) - 100)
    else:
        tags["StripByteCounts"].overwrite(tags["StripByteCounts"].value[0] // 2)
    pixels, refused = by_rocal([sound, content.getvalue()])
    np.testing.assert_array_equal(pixels, by_pillow(sound))
    assert refused is None
