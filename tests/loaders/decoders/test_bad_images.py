"""A file that cannot be decoded gives an error that names it, and never a crash or wrong pixels."""

import io
import random
import struct

import numpy as np
import pytest
from PIL import Image, ImageFile
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import DataError, fn

FORMATS = ["JPEG", "PNG", "BMP", "GIF", "WEBP", "TIFF", "PPM", "AVIF", "JPEG2000", "TGA"]


def encoded(format, size=(40, 56), mode="RGB", **options):
    file = io.BytesIO()
    Image.fromarray(picture(*size)).convert(mode).save(file, format, **options)
    return file.getvalue()


def assert_refused(folder, content, cause, **options):
    save_images(folder, [picture(8, 8)] * 2, "jpg")
    (folder / "bad.jpg").write_bytes(content)
    node = r"node 'decoders\.image' \(__init__\.py:\d+\)"
    with pytest.raises(DataError, match=rf"(?s){node}.*bad\.jpg.*({cause})"):
        run(folder, **options)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (b"\xff", "not a JPEG"), (b"<html>Not found</html>", "not a JPEG")],
)
def test_not_an_image(tmp_path, device, content, cause):
    assert_refused(tmp_path, content, cause, device=device)


@pytest.mark.parametrize("share", [0.02, 0.5, 0.98])
@pytest.mark.parametrize("format", FORMATS)
def test_truncation_shows_even_in_a_crop_of_the_top(tmp_path, device, format, share):
    def corner(images):
        return fn.crop(images, crop=2, crop_pos_x=0, crop_pos_y=0)

    whole = encoded(format)
    content = whole[: int(len(whole) * share)]
    assert_refused(tmp_path, content, "stops at byte|cut short", ops=corner, device=device)


@pytest.mark.parametrize("format", FORMATS)
def test_garbage_behind_a_signature(tmp_path, device, format):
    content = encoded(format)[:16] + random.Random(0).randbytes(3000)
    assert_refused(tmp_path, content, "data|header|limit|not a JPEG", device=device)


def oversized(format):
    """A small file whose header claims a huge picture."""
    size, sides = {
        "JPEG": (">HH", (40, 56)),
        "PNG": (">II", (56, 40)),
        "BMP": ("<II", (56, 40)),
        "GIF": ("<HH", (56, 40)),
        "TGA": ("<HH", (56, 40)),
        "AVIF": (">II", (56, 40)),
    }.get(format, (None, None))
    if size:
        return encoded(format).replace(
            struct.pack(size, *sides), struct.pack(size, 65000, 65000), 1
        )
    if format == "JPEG2000":
        sides = (struct.pack(">II", *each) for each in [(56, 40), (65000, 65000)])
        return encoded(format).replace(*sides)
    if format == "TIFF":
        entries = b"".join(struct.pack("<HHII", tag, 4, 1, 65000) for tag in (256, 257))
        return b"II*\0\x08\0\0\0\x02\0" + entries
    if format == "WEBP":
        return b"RIFF\x16\0\0\0WEBPVP8X\x0a\0\0\0" + bytes(4) + (64999).to_bytes(3, "little") * 2
    return b"P6 65000 65000 255\n"


@pytest.mark.parametrize("format", FORMATS)
def test_oversized(tmp_path, device, format):
    assert_refused(tmp_path, oversized(format), "65000x65000.*limit", device=device)


def test_a_jpeg_file_with_a_hole(tmp_path, device):
    whole = encoded("JPEG", (100, 100))
    assert_refused(tmp_path, whole[:900] + whole[-200:], "damaged", device=device)


def tiff_with(**tags):
    return encoded("TIFF", tiffinfo={int(tag[1:]): value for tag, value in tags.items()})


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("HEIC", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic"),
        ("JPEG XL", b"\xff\x0a\xfa\x7f"),
        ("JPEG XL", b"\0\0\0\x0cJXL \r\n\x87\n"),
        ("PSD", b"8BPS\0\1"),
        ("OpenEXR", b"v/1\x01\2\0\0\0"),
        ("DICOM", bytes(128) + b"DICM"),
        ("SVG", b'<?xml version="1.0"?><svg/>'),
        ("camera raw", b"\0\0\0\x18ftypcrx \0\0\0\1crx isom"),
        ("camera raw", b"FUJIFILMCCD-RAW 0201"),
        ("camera raw", b"II*\0\x10\0\0\0CR\2\0\0\0\0\0\0\0"),
        ("camera raw", tiff_with(t50706=b"\1\4\0\0")),  # DNG.
        ("camera raw", tiff_with(t254=1, t330=8)),  # A preview comes first, as in NEF and ARW.
        ("lossless JPEG", encoded("JPEG").replace(b"\xff\xc0", b"\xff\xc3", 1)),
        *[(format, encoded(format)) for format in ("QOI", "DDS", "ICO", "PCX", "SGI", "PDF")],
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_format_that_cannot_be_read_is_named(tmp_path, name, content):
    assert_refused(tmp_path, content, f"its format is [^,]*{name}.*converted to PNG or JPEG")


def test_tiff_files_that_only_resemble_camera_raw_are_read(tmp_path):
    (tmp_path / "reduced.tif").write_bytes(tiff_with(t254=1))
    (tmp_path / "pyramid.tif").write_bytes(tiff_with(t330=8))
    assert_same(run(tmp_path), [picture(40, 56)] * 2)


@pytest.mark.parametrize(
    "content",
    [encoded("TGA"), encoded("TGA", rle=True), encoded("JPEG2000", mode="YCbCr", no_jp2=True)],
    ids=["TGA", "RLE", "JPEG 2000"],
)
def test_truncation_shows_in_a_program_that_told_pillow_to_allow_it(tmp_path, monkeypatch, content):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    assert_refused(tmp_path, content[:-100], "stops at byte")


def test_data_after_the_end_of_a_jpeg_file_is_harmless(tmp_path, device):
    (tmp_path / "a.jpg").write_bytes(encoded("JPEG") + b"a camera's notes")
    assert_same(run(tmp_path, device=device), [np.array(Image.open(tmp_path / "a.jpg"))])


def test_skipping_keeps_labels_with_their_images(tmp_path, device):
    for label in range(4):
        save_images(tmp_path / str(label), [np.full((4, 4, 3), label, np.uint8)] * 2)
    bad = {tmp_path / "1/0000.png": b"", tmp_path / "2/0001.png": encoded("BMP")[:999]}
    for path, content in bad.items():
        path.write_bytes(content)

    def graph():
        files, labels = fn.readers.file(tmp_path)
        return fn.decoders.image(files), labels

    pipe = pipeline(graph, batch_size=8, device=device, on_error="skip")
    (batch,) = pipe
    assert batch[0].numpy()[:, 0, 0, 0].tolist() == batch[1].numpy().tolist()
    assert np.flatnonzero(~batch.valid).tolist() == [2, 5]
    assert {str(record.path) for record in pipe.skipped} == set(map(str, bad))


@pytest.mark.parametrize("output_type", ["RGB", "RAW"])
def test_mutated_files_are_decoded_or_skipped(tmp_path, device, output_type):
    rng = random.Random(0)
    originals = [encoded(format, (17, 23), mode) for format in FORMATS for mode in ("L", "RGB")]
    originals += [encoded(format, (17, 23), "P") for format in ("PNG", "BMP", "TIFF", "GIF")]
    originals += [encoded("JPEG", progressive=True), encoded("TIFF", compression="tiff_lzw")]
    originals += [encoded("TIFF", big_tiff=True), encoded("JPEG")[:-2], encoded("PNG")[:-12]]
    xmp = b'tiff:Orientation="6"'
    originals += [encoded(format, (17, 23), xmp=xmp) for format in ("AVIF", "JPEG", "WEBP")]
    for index in range(600):
        content = bytearray(originals[index % len(originals)])
        for _ in range(rng.randint(1, 4)):  # Mostly in the headers.
            at = rng.randrange(min(len(content), rng.choice([40, 200, 9999])))
            content[at : at + rng.choice([1, 1, 1, 0, 5])] = rng.randbytes(1)
        (tmp_path / f"{index}.jpg").write_bytes(content)
        (tmp_path / f"{index}.good.jpg").write_bytes(originals[0])

    def graph():
        files, _ = fn.readers.file(tmp_path)
        return fn.crop(fn.decoders.image(files, output_type=output_type), crop=9)

    pipe = pipeline(graph, batch_size=50, device=device, on_error="skip")
    assert len(samples(pipe)) == 1200
    assert 100 < len(pipe.skipped) < 600
    assert not [record for record in pipe.skipped if "good" in str(record.path)]
