"""Contact sheets, and batches in a notebook."""

import gc
import io
import weakref

import numpy as np
import pytest
from PIL import Image
from support import class_folders, coco_files, picture, pipeline, save_images

from rocal import ArgumentError, fn
from rocal.views import tiles
from rocal.views.sheet import GAP, captions, contact_sheet
from rocal.views.tiles import LINE_HEIGHT, color_of

HEIGHT, WIDTH = 30, 40
PICTURES = [picture(HEIGHT, WIDTH, seed) for seed in range(4)]
NORMAL = {"mean": (120, 110, 100), "std": (60, 55, 50)}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("sheet"), PICTURES)


def first(graph, batch_size=4, **options):
    return next(iter(pipeline(graph, batch_size, num_threads=1, **options)))


def decoded(folder, **options):
    return fn.decoders.image(fn.readers.file(folder)[0], **options)


def cells(batch, across=1):
    """Each sample's pixels, at their own size."""
    sheet, step = contact_sheet(batch, rows=99, columns=1, size=WIDTH), HEIGHT + LINE_HEIGHT + GAP
    assert sheet.dtype == np.uint8
    assert sheet.shape == (GAP + len(batch[0]) * step, 2 * GAP + across * (WIDTH + 1) - 1, 3)
    return np.array([sheet[top : top + HEIGHT, GAP:-GAP] for top in range(GAP, len(sheet), step)])


def side_by_side(*images):
    return np.hstack([np.pad(i, ((0, 0), (0, 1), (0, 0)), constant_values=255) for i in images])[
        :, :-1
    ]


@pytest.mark.parametrize(
    "ops",
    [
        lambda x: x,
        lambda x: fn.crop_mirror_normalize(
            x, **NORMAL, output_layout="NCHW", output_dtype="float16"
        ),
        lambda x: fn.crop_mirror_normalize(x, **NORMAL, output_dtype="bfloat16"),
        lambda x: fn.normalize(x / 255, mean=[0.4, 0.5, 0.6], stddev=[0.2, 0.3, 0.4], shift=2),
        lambda x: fn.cast(x, "int8", rescale=True),
        lambda x: fn.cast(x, "uint16", rescale=True),
        lambda x: fn.cast(fn.cast(x, "int8", rescale=True), "float32", rescale=True) * 2 - 1,
        lambda x: fn.random_apply(x / 255, fn.copy),
    ],
)
@pytest.mark.parametrize("color", ["RGB", "BGR"])
def test_units_and_channel_order_are_undone(folder, ops, color):
    batch = first(lambda: ops(decoded(folder, output_type=color)))
    # bfloat16 keeps 8 bits, which is under a level here.
    np.testing.assert_allclose(
        cells(batch), PICTURES, atol=batch[0].info.dtype == "bfloat16", rtol=0
    )


def test_a_batch_on_either_device_outlives_its_pipeline(folder, device):
    def graph():
        return fn.crop_mirror_normalize(decoded(folder), **NORMAL, output_layout="NCHW")

    pipe = pipeline(graph, device=device)
    batch = next(iter(pipe))
    kept = weakref.ref(pipe), weakref.ref(pipe.engine.program.table)
    del pipe
    gc.collect()
    assert [each() for each in kept] == [None, None]
    np.testing.assert_array_equal(cells(batch), PICTURES)


def test_rocal_tensors_show_their_bytes(folder):
    pipe = pipeline(lambda: fn.brightness(decoded(folder), brightness=0.5, brightness_shift=0))
    pipe.build().rocal_run()
    tensors = pipe.get_output_tensors()
    np.testing.assert_array_equal(cells(tensors), tensors[0].numpy())


def test_effects_are_not_undone(folder):
    batch = first(lambda: fn.invert(decoded(folder) / 255))
    np.testing.assert_array_equal(cells(batch), 255 - np.array(PICTURES))


def test_unknown_units_are_stretched(folder):
    batch = first(lambda: fn.normalize(decoded(folder, output_type="GRAY")))
    for shown, values in zip(cells(batch), batch[0], strict=True):
        expected = (values - values.min()) / np.ptp(values) * 255
        np.testing.assert_allclose(shown, expected.repeat(3, axis=2), atol=0.501)


def test_views_stand_side_by_side_and_filler_is_pale(folder):
    def graph():
        images = fn.decoders.image(fn.readers.file(folder, last_batch_policy="fill")[0])
        return images, fn.flip(images, horizontal=1)

    batch = first(graph, 5)
    expected = [side_by_side(PICTURES[i], PICTURES[i][:, ::-1]) for i in batch.indices]
    expected[4] = expected[4] // 2 + 128
    np.testing.assert_array_equal(cells(batch, 2), expected)


def test_a_sequence_is_a_row_of_frames(tmp_path):
    frames = [picture(HEIGHT, WIDTH, seed) for seed in range(15)]
    save_images(tmp_path / "clip", frames)
    batch = first(lambda: fn.readers.sequence_reader(tmp_path, 15), 1)
    np.testing.assert_array_equal(cells(batch, 8), [side_by_side(*frames[::2])])


def test_ragged_images_shrink_or_grow_to_fit(tmp_path):
    small, large = picture(6, 9), picture(40, 24)
    batch = first(lambda: decoded(save_images(tmp_path, [small, large])), 2)
    sheet = contact_sheet(batch, size=20)[GAP:, GAP:]
    np.testing.assert_array_equal(sheet[:12, :18], small.repeat(2, 0).repeat(2, 1))
    halved = large.reshape(20, 2, 12, 2, 3).mean(axis=(1, 3))
    np.testing.assert_allclose(sheet[:20, 18 + GAP : 30 + GAP], halved, atol=0.501)


def test_captions(tmp_path):
    def graph():
        files, labels = fn.readers.file(class_folders(tmp_path, 4, 2))
        images = fn.resize(fn.decoders.image(files), size=(8, 8))
        mixed, soft = fn.mixup(images, labels, num_classes=2)
        smooth = fn.one_hot(labels, num_classes=3, on_value=0.8, off_value=0.1)
        return mixed, fn.cast(labels, "int32"), smooth, files.names, soft, fn.random.coin_flip()

    batch = first(graph)
    assert captions(batch, 3) == ["class1", "class1", "class1/0003.jpg", "class1"]
    shares = sorted((f"{s:.2f} class{n}" for n, s in enumerate(batch[4][2])), reverse=True)
    assert captions(batch, 2)[3:] == shares
    written = contact_sheet(batch, size=200)[GAP + 200 : GAP + 200 + LINE_HEIGHT]
    assert written.min() < 64


def test_labels_of_a_python_source():
    batch = first(lambda: tuple(fn.external_source(samples=[(p, 7, "cat") for p in PICTURES])))
    assert captions(batch, 0) == ["7", "cat"]


def outlined(image, left, top, right, bottom):
    image = image.copy()
    image[top:bottom, [left, right - 1]] = image[[top, bottom - 1], left:right] = color_of(1)
    return image


@pytest.mark.parametrize("ltrb", [True, False])
@pytest.mark.parametrize(
    "after",
    [lambda b: b, lambda b: fn.pad(b, size=3, fill_value=-1), lambda b: b / ([WIDTH, HEIGHT] * 2)],
)
def test_boxes_are_drawn_on_the_view_that_they_followed(tmp_path, ltrb, after):
    data = coco_files.write(tmp_path, [(HEIGHT, WIDTH)], [{"bbox": [3, 5, 10, 12]}])

    def graph():
        files, boxes, _ = data.reader(ltrb=ltrb)
        flipped = fn.flip(images := fn.decoders.image(files), horizontal=1)
        return images, flipped, after(fn.follow(flipped, boxes))

    batch = first(graph, 1)
    expected = side_by_side(batch[0][0], outlined(batch[1][0], WIDTH - 13, 5, WIDTH - 3, 17))
    np.testing.assert_array_equal(cells(batch, 2), [expected])


def test_masks_keypoints_polygons_and_names(tmp_path, monkeypatch):
    entry = {"category_id": 7, "bbox": [4, 4, 10, 10], "keypoints": [30, 20, 2, 20, 8, 0, *[0] * 9]}
    entry["segmentation"] = [[4, 4, 14, 4, 14, 14, 4, 14]]
    data = coco_files.write(tmp_path, [(HEIGHT, WIDTH)], [entry])

    def shown(*edges):
        def graph():
            files = data.reader()[0]
            return fn.decoders.image(files), *(getattr(files, edge) for edge in edges)

        return cells(batch := first(graph, 1))[0], batch

    plain, _ = shown()
    tinted, batch = shown("masks")
    assert batch[1][0].sum() == 100
    expected = np.where(batch[1][0][0, ..., None], (plain + np.array(color_of(1))) // 2, plain)
    np.testing.assert_array_equal(tinted, expected)
    changed = np.argwhere((shown("keypoints")[0] != plain).any(axis=2))
    assert changed.mean(axis=0).tolist() == [20, 30]
    np.testing.assert_array_equal(shown("polygons")[0], outlined(plain, 4, 4, 15, 15))
    written = []
    monkeypatch.setattr(tiles, "write", lambda pixels, text, *more: written.append(text))
    shown("crowds", "boxes", "labels")
    assert written == ["person"]


def test_a_mask_image_lies_over_its_image():
    mask = np.zeros((HEIGHT, WIDTH, 1), np.uint8)
    mask[5:9, :7] = 3

    def graph():
        images, masks = fn.external_source(samples=[(PICTURES[0], mask)])
        images = fn.flip(images, horizontal=1)
        return images, fn.follow(images, masks)

    expected = np.where(mask, (PICTURES[0] + np.array(color_of(3))) // 2, PICTURES[0])[:, ::-1]
    batch = first(graph, 1)
    np.testing.assert_array_equal(cells(batch), [expected])
    assert batch[1]._repr_png_()


def test_a_notebook_gets_a_bounded_picture_or_text(tmp_path):
    def graph():
        files, labels = fn.readers.file(class_folders(tmp_path, 40))
        return fn.resize(fn.decoders.image(files), size=(200, 200)), labels

    batch = first(graph, 40)
    shown = np.array(Image.open(io.BytesIO(batch._repr_png_())))
    np.testing.assert_array_equal(shown, contact_sheet(batch, rows=3, columns=8, size=160))
    assert Image.open(io.BytesIO(batch[0]._repr_png_())).size == shown.shape[1::-1]
    assert batch[1]._repr_png_() is None
    with pytest.raises(ArgumentError, match="no images"):
        contact_sheet(batch[1:])
    with pytest.raises(ArgumentError, match="columns"):
        contact_sheet(batch, columns=0)


@pytest.mark.parametrize("old_opencv", [False, True])
def test_any_text_can_be_written(monkeypatch, old_opencv):
    if old_opencv:
        monkeypatch.delattr(tiles.cv2, "FontFace", raising=False)
    shown = "vélo?я?" if hasattr(tiles.cv2, "FontFace") else "velo???"
    written = np.full((2, LINE_HEIGHT, 80, 3), 255, np.uint8)
    tiles.write(written[0], "ve\u0301lo\0я\udcff", 0, 0, (0, 0, 0))
    tiles.cv2.putText(written[1], shown, (1, 10), *tiles._FONT, (0, 0, 0), 1, tiles.cv2.LINE_AA)
    np.testing.assert_array_equal(*written)
