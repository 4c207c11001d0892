"""A JPEG or PNG file may lack its end marker, but none of its pixels."""

import io

import numpy as np
import pytest
from PIL import Image, ImageFile, ImageOps
from support import picture
from support.image_files import assert_same_outcomes, by_pillow, outcomes
from support.jpeg_files import SAMPLINGS, encode, with_pillow

from rocal import fn


def corner(images):
    return fn.crop(images, crop=3, crop_pos_x=0, crop_pos_y=0)


def reference(file):
    return np.array(ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGB"))


def check_read(files, expected, device):
    assert_same_outcomes(outcomes(files, device=device), expected)
    assert_same_outcomes(outcomes(files, corner, device), [e[:3, :3] for e in expected])


def check_refused(files, cause, device="cpu"):
    for number, found in enumerate(outcomes(files, corner, device)):
        assert isinstance(found, str), number
        assert cause in found


def test_jpeg_files_without_the_marker(device):
    pixels = picture(37, 53)
    wholes = [encode(pixels, s, progressive=p) for s in SAMPLINGS for p in (False, True)]
    wholes += [encode(pixels, restart=2), with_pillow(pixels, 6)]
    wholes.append(by_pillow(Image.fromarray(pixels).convert("CMYK"), "JPEG"))
    files = [whole[:-2] + tail for whole in wholes for tail in (b"", b"\xff", bytes(64))]
    check_read(files, [reference(whole) for whole in wholes for _ in range(3)], device)


def test_jpeg_data_may_itself_end_in_zeros():
    flat = [np.full((16, 16 * n, 3), 90, np.uint8) for n in range(1, 17)]
    wholes = [encode(pixels, optimize=optimize) for pixels in flat for optimize in (False, True)]
    assert any(whole.endswith(bytes(4) + b"\xff\xd9") for whole in wholes)
    check_read([whole[:-2] for whole in wholes], list(map(reference, wholes)), "cpu")


@pytest.mark.parametrize("options", [{}, {"restart": 1}, {"progressive": True}], ids=str)
def test_a_jpeg_file_that_is_cut_anywhere_else_is_bad(options):
    whole = encode(picture(20, 24), **options)
    cuts = range(whole.index(b"\xff\xda"), len(whole) - 2)
    check_refused([whole[:cut] for cut in cuts], "stops at byte")
    # A download that stopped leaves zeros.
    check_refused([whole[:cut].ljust(len(whole) + 999, b"\0") for cut in cuts], "")


def test_a_cut_below_the_window_shows_on_each_device(device):
    whole = encode(picture(64, 64))
    check_refused([whole[:-3], whole[:-300], whole[:-300] + bytes(300)], "stops at byte", device)


def test_real_jpeg_files(data):
    paths = sorted(data("image-formats/jpeg").iterdir())
    wholes = [path.read_bytes() for path in paths if path.name != "testimgari.jpg"]
    check_read([whole[:-2] for whole in wholes], list(map(reference, wholes)), "cpu")
    check_refused([whole[: whole.rindex(b"\xff\xda")] for whole in wholes], "stops at byte")
    # Arithmetic coding goes on without data, so nothing shows that such a file is whole.
    check_refused([data("image-formats/jpeg/testimgari.jpg").read_bytes()[:-2]], "stops at byte")


def test_png_files_without_the_end_chunk(device):
    whole = by_pillow(picture(20, 30), "PNG")
    files = [whole[:-cut] for cut in range(1, 13)] + [whole[:-12] + bytes(n) for n in (12, 64)]
    check_read(files, [picture(20, 30)] * len(files), device)


def test_a_png_file_that_is_cut_anywhere_else_is_bad(monkeypatch):
    monkeypatch.setattr(ImageFile, "MAXBLOCK", 100)  # So that cuts also fall between chunks.
    whole = by_pillow(picture(9, 12), "PNG")
    assert whole.count(b"IDAT") > 2
    cuts = range(33, len(whole) - 12)
    check_refused([whole[:cut] for cut in cuts], "the PNG data")
    check_refused([whole[:cut].ljust(len(whole), b"\0") for cut in cuts], "the PNG data")
