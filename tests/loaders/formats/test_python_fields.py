"""Paths and palette pictures from a Python source."""

import numpy as np
import pytest
from PIL import Image
from support import assert_same, outputs, picture, pipeline, save_images

from rocal import DataError, GraphError, fn

PHOTO = Image.fromarray(picture(8, 12))
PALETTE = PHOTO.quantize(5)
COLOURS, INDICES = np.array(PALETTE.convert("RGB")), np.array(PALETTE)[..., None]


@pytest.mark.parametrize("form", [str, lambda path: path], ids=["str", "Path"])
def test_a_path_that_is_decoded_comes_out_as_the_path(tmp_path, form):
    path = save_images(tmp_path, [np.array(PHOTO)]) / "0000.png"

    def graph():
        row = fn.external_source(samples=[{"path": form(path)}])
        return fn.decoders.image(row["path"]), row["path"]

    images, paths = outputs(pipeline(graph))
    assert_same(images, [np.array(PHOTO)])
    assert paths == [str(path)]


@pytest.mark.parametrize("decoder_first", [True, False])
def test_a_function_gets_the_text_of_a_decoded_path(tmp_path, decoder_first):
    path = save_images(tmp_path, [np.array(PHOTO)]) / "0000.png"

    def graph():
        path_edge, _ = fn.external_source(samples=[(str(path), 0)])
        uses = [lambda x: fn.python_function(x, function=lambda text: text[-8:]), fn.decoders.image]
        order = -1 if decoder_first else 1
        return tuple([use(path_edge) for use in uses[::order]][::order])

    names, images = outputs(pipeline(graph))
    assert (names, images[0].shape) == (["0000.png"], (8, 12, 3))


def read(rows, ops=lambda *edges: edges, **given):
    return outputs(pipeline(lambda: ops(*fn.external_source(samples=rows, **given))))


def test_a_palette_picture_gives_its_colours():
    assert_same(read([(PALETTE, 0)])[0], [COLOURS])
    assert_same(read([(PHOTO, PALETTE)], kinds={1: "image"})[1], [COLOURS])


def test_a_palette_mask_gives_its_indices():
    grey = Image.fromarray(INDICES[..., 0])
    rows = [(PHOTO, grey), (PHOTO, PALETTE)]
    assert_same(read(rows, kinds={1: "mask"})[1], [INDICES] * 2)
    assert_same(read(rows, lambda x, mask: fn.follow(x, mask))[0], [INDICES] * 2)


def test_a_palette_picture_that_may_be_either_is_refused():
    with pytest.raises(GraphError, match=r'"mask".*"image"'):
        read([(PHOTO, PALETTE)])
    assert_same(read([(PHOTO, PALETTE)], lambda photo, _: photo)[0], [np.array(PHOTO)])
    with pytest.raises(DataError, match=r'sample 9.*"rgb_image"'):
        read([(PHOTO.convert("L"), 0)] * 9 + [(PALETTE, 0)])
