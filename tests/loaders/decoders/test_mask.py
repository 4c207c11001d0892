"""fn.decoders.mask, and what ops do to int64 class ids."""

import numpy as np
import pytest
from PIL import Image
from support import assert_same, outputs, picture, pipeline, run, save_images

from rocal import DataError, GraphError, fn

COLORS = [(0, 0, 0), (128, 0, 0), (0, 0, 128), (7, 7, 7), (255, 254, 253)]


def classes(height=13, width=18, seed=0):
    return np.random.default_rng(seed).integers(0, len(COLORS), (height, width), np.uint8)


def with_palette(ids):
    image = Image.fromarray(ids)
    image.putpalette(np.ravel(COLORS).tolist())
    return image


def decoded(folder, ops=lambda masks: masks, pipe=None, **arguments):
    def graph():
        return ops(fn.decoders.mask(fn.readers.file(folder)[0], **arguments))

    return outputs(pipeline(graph, **(pipe or {})))[0]


def test_palette_grey_and_16_bit_files_give_what_pillow_gives(tmp_path, device):
    ids = classes()
    for extension in ("png", "bmp", "tif", "gif"):
        with_palette(ids).save(tmp_path / f"palette.{extension}", optimize=False)
    for extension in ("png", "tif", "pgm"):
        Image.fromarray(ids * 63).save(tmp_path / f"grey.{extension}")
        Image.fromarray(ids * np.uint16(16383)).save(tmp_path / f"wide.{extension}")
    Image.fromarray(ids > 2).save(tmp_path / "bits.png")
    Image.fromarray(ids * np.int32(999)).save(tmp_path / "int32.tif")
    expected = [np.array(Image.open(path)).astype(int) for path in sorted(tmp_path.iterdir())]
    for mode in ("LA", "RGB", "RGBA"):  # Grey levels that were saved with more channels.
        Image.fromarray(ids).convert(mode).save(tmp_path / f"x{mode}.png")
    masks = decoded(tmp_path, pipe={"device": device})
    assert_same(masks, [*expected, ids, ids, ids])
    assert {mask.dtype for mask in masks} == {np.dtype("int64")}


@pytest.mark.parametrize("dtype", ["int64", "uint8", "uint16", "float32"])
def test_a_batch_is_ready_for_a_loss(tmp_path, dtype):
    save_images(tmp_path, [classes(), classes(seed=1)])
    pipe = pipeline(lambda: fn.decoders.mask(fn.readers.file(tmp_path)[0], output_dtype=dtype), 2)
    [[masks]] = pipe
    assert f"{dtype} NHW [2, 13, 18]" in repr(masks)
    assert np.array_equal(masks.numpy(), [classes(), classes(seed=1)])


def test_colour_coded_files(tmp_path):
    ids = classes()
    rgb = with_palette(ids).convert("RGB")
    for name in ("a.png", "a.bmp", "a.tif", "a.webp"):
        rgb.save(tmp_path / name, lossless=True)
    rgb.convert("RGBA").save(tmp_path / "alpha.png")
    rgb.quantize(16).save(tmp_path / "other_palette.png")
    assert_same(decoded(tmp_path, colors=COLORS), [ids] * 6)
    assert_same(decoded(tmp_path, colors=np.array(COLORS, np.uint8)), [ids] * 6)
    some = {COLORS[1]: 9, COLORS[2]: 9, COLORS[4]: 0}
    assert_same(
        decoded(tmp_path, colors=some, other=-100), [np.array([-100, 9, 9, -100, 0])[ids]] * 6
    )
    with pytest.raises(DataError, match=r"a\.bmp.*colour \(255, 254, 253\).*`other`"):
        decoded(tmp_path, colors=COLORS[:4])
    with pytest.raises(DataError, match=r"a\.bmp.*colour image.*`colors`"):
        decoded(tmp_path)


@pytest.mark.parametrize("seed", range(4))
def test_remap_is_a_lookup(tmp_path, seed):
    rng = np.random.default_rng(seed)
    values = rng.choice(2**16 if seed % 2 else 2**8, 5, replace=False)
    ids, wanted = classes(7, 1 + 5 * seed, seed), -rng.integers(1, 2**24, 3)
    save_images(tmp_path, [values[ids].astype("uint16" if seed % 2 else "uint8")])
    remap = dict(zip(values[:3], wanted, strict=True))
    assert_same(decoded(tmp_path, remap=remap), [np.array([*wanted, *values[3:]])[ids]])
    assert_same(decoded(tmp_path, remap=remap, other=255), [np.array([*wanted, 255, 255])[ids]])


def test_threshold_takes_black_and_white_files(tmp_path):
    image = Image.fromarray(picture(20, 30)[..., 0])
    for name in ("a.jpg", "b.png", "c.gif"):
        image.save(tmp_path / name)
    image.convert("1").save(tmp_path / "d.png")
    expected = [np.array(Image.open(p).convert("L")) >= 128 for p in sorted(tmp_path.iterdir())]
    assert_same(decoded(tmp_path, threshold=128), expected)
    with pytest.raises(DataError, match=r"a\.jpg.*JPEG.*threshold=128"):
        decoded(tmp_path)


@pytest.mark.parametrize(
    ("value", "arguments", "cause"),
    [
        (np.uint8(1), {"remap": {7: 1}}, "value 1, which remap does not list"),
        (np.uint16(300), {"remap": {7: 1}, "output_dtype": "uint8"}, "value 300"),
        (np.uint16(300), {"output_dtype": "uint8"}, "300|uint16"),
        (np.int32(70000), {}, "70000|float32"),
        (np.int32(-1), {}, "-1|float32"),
        (np.float32(0.5), {}, "float"),
    ],
)
def test_a_value_that_would_become_another_class_is_refused(tmp_path, value, arguments, cause):
    save_images(tmp_path, [np.full((3, 4), value)], "tif")
    with pytest.raises(DataError, match=rf"0000\.tif.*({cause})"):
        decoded(tmp_path, **arguments)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"remap": {1: 2}, "threshold": 3}, "give one of"),
        ({"other": 1}, "other goes with"),
        ({"remap": {255: -100}, "output_dtype": "uint8"}, "an id in remap"),
        ({"remap": [1, 2]}, "must be a dict"),
        ({"colors": [(1, 2, 3), (1, 2, 3)]}, "twice"),
        ({"colors": ["#ff0000"]}, "a colour must be"),
    ],
)
def test_bad_arguments(tmp_path, arguments, cause):
    with pytest.raises(GraphError, match=cause):
        decoded(save_images(tmp_path, [classes()]), **arguments)


def test_masks_follow_their_images_without_mixing_ids(tmp_path, backend):
    """Each pixel of an image holds its class, and the image is moved with the nearest filter."""
    sources = [classes(19 + n, 30 - n, n) + 1 for n in range(4)]
    save_images(tmp_path / "images", sources)
    save_images(tmp_path / "masks", sources)
    ids = [-100, -1, 0, 300, 70000, 2**24]

    def graph(interpolation):
        files, _ = fn.readers.file(tmp_path / "images")
        masks = fn.readers.paired(files, tmp_path / "masks")
        masks = fn.decoders.mask(masks, remap=dict(enumerate(ids)))
        images = fn.decoders.image(files, output_type="GRAY")
        images = fn.random_resized_crop(images, size=(23, 17), interpolation_type=interpolation)
        images = fn.flip(images, horizontal=fn.random.coin_flip())
        angle = fn.random.uniform(range=(10, 40))
        images = fn.rotate(images, angle=angle, interpolation_type=interpolation)
        images = fn.pad(fn.crop(images, crop=(21, 15)), size=(22, 19))
        return images, fn.follow(images, masks, fill_value=-100)

    images, masks = outputs(pipeline(lambda: graph("nearest"), seed=1, **backend))
    assert_same(masks, [np.array(ids)[image[..., 0]] for image in images])
    assert masks[0].dtype == np.int64
    assert np.unique(masks).tolist() == ids
    if backend["device"] == "cpu":  # The emulator would compile further kernels for the images.
        assert_same(outputs(pipeline(lambda: graph("linear"), seed=1, **backend))[1], masks)


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        (lambda x: fn.flip(x, horizontal=1), np.fliplr),
        (lambda x: fn.resize(x, size=(26, 54)), lambda x: x.repeat(2, 0).repeat(3, 1)),
        (
            lambda x: fn.resize(x, size=(26, 18), output_dtype="int64"),
            lambda x: x.repeat(2, 0),
        ),
        (lambda x: fn.center_crop(x, crop=(9, 10)), lambda x: x[2:11, 4:14]),
        (
            lambda x: fn.pad(x, size=(14, 19), fill_value=-7),
            lambda x: np.pad(x, (0, 1), constant_values=-7),
        ),
        (fn.transpose, np.transpose),
        (lambda x: fn.crop_mirror_normalize(x, mirror=1, output_layout="NHW"), np.fliplr),
        (lambda x: fn.cast(x - 1, "int64"), lambda x: x - 1),
        (lambda x: fn.cast(x, "uint8"), lambda x: x.clip(0, 255)),
    ],
)
def test_ops_that_move_or_count_keep_ids_exact(tmp_path, op, expected):
    ids = np.array([-100, 1, 255, 1000, 2**24 - 1])
    save_images(tmp_path, [classes()])
    assert_same(decoded(tmp_path, op, remap=dict(enumerate(ids))), [expected(ids[classes()])])


@pytest.mark.parametrize(
    "op",
    [
        *(fn.autocontrast, fn.blur, fn.brightness, fn.contrast, fn.equalize, fn.fog, fn.invert),
        *(fn.posterize, fn.rain, fn.sharpness, fn.solarize, fn.trivial_augment, fn.vignette),
        lambda x: fn.blend(x, x),
        lambda x: fn.resize(x, size=(5, 5), interpolation_type="linear"),
        lambda x: fn.resize(x, size=(5, 5), antialias=True),
        lambda x: fn.rotate(x, angle=5, interpolation_type="linear"),
        lambda x: fn.cast(x, "float32", rescale=True),
    ],
)
def test_ops_that_would_change_ids_refuse_them(tmp_path, op):
    with pytest.raises(GraphError, match=r"int64.*class ids"):
        decoded(save_images(tmp_path, [classes()]), op)


def test_cast_to_int64_rounds_half_to_even(tmp_path, device):
    image = picture(9, 13)
    save_images(tmp_path, [image])
    [ids] = run(tmp_path, lambda images: fn.cast(images * 0.5 - 60, "int64"), device=device)
    assert ids.dtype == np.int64
    assert np.array_equal(ids, np.rint(image * 0.5 - 60))


def test_images_that_were_cast_to_int64_are_resized_as_masks_are(tmp_path):
    image = picture(9, 13)
    save_images(tmp_path, [image])
    resized = run(tmp_path, lambda images: fn.resize(fn.cast(images, "int64"), size=(18, 26)))
    assert_same(resized, [image.repeat(2, 0).repeat(2, 1)])
