"""What holds for every one of rocAL's colour, effect and geometry ops."""

import inspect

import numpy as np
import pytest
from support import assert_same, picture, pipeline, run, samples, save_images
from support.any_dtype import IMAGES, each

from rocal import RocalError, _native, fn, types

PICTURES = [*IMAGES, picture(70, 90), picture(130, 67)]
SIZE = {"resize_width": 21, "resize_height": 14}
LENS = {"camera_matrix": [40, 20, 45, 15], "distortion_coeffs": [0.2, 0.1, 0.01, 0.02, 0.03]}
# Keywords as a rocAL script gives them. Their floats may be edges too.
CALLS = {
    "contrast": {"contrast": 1.5, "contrast_center": 100.0},
    "exposure": {"exposure": 0.7},
    "gamma_correction": {"gamma": 1.7},
    "blend": {"ratio": 0.3},
    "color_twist": {"brightness": 1.1, "contrast": 5.0, "hue": 40.0, "saturation": 0.7},
    "hue": {"hue": 50.0, "seed": 1},
    "saturation": {"saturation": 1.4},
    "color_temp": {"adjustment_value": 30.0},
    "vignette": {"vignette": 5.0},
    "blur": {"window_size": 3, "sigma": 0},
    "pixelate": {"pixelate_percent": 80.0},
    "jitter": {"kernel_size": 5.0, "seed": 1, "fill_value": 0},
    "snp_noise": {"p_noise": 0.2, "p_salt": 0.5, "noise_val": 0.9, "salt_val": 0.1, "seed": 1},
    "snow": {"snow": 0.6},
    "rain": {
        "rain": 9.0,
        "rain_width": 2.0,
        "rain_height": 5.0,
        "rain_transparency": 0.4,
        "rain_slant_angle": 20.0,
    },
    "fog": {"intensity_factor": 0.2, "gray_factor": 0.3},
    "resize_crop": SIZE
    | {"crop_area_factor": 0.5, "crop_aspect_ratio": 1.2, "x_drift": 0.3, "y_drift": 0.6}
    | {"max_size": [], "resize_longer": 0, "resize_shorter": 0}
    | {"scaling_mode": types.SCALING_MODE_DEFAULT},
    "roi_resize": SIZE | {"roi_w": 30.0, "roi_h": 20.0, "roi_pos_x": 0.2, "roi_pos_y": 9.0},
    "resize_crop_mirror": SIZE | {"crop_w": 30.0, "crop_h": 20.0, "mirror": 1},
    "random_crop": {"crop_area_factor": 0.5, "crop_aspect_ratio": [0.75, 1.3], "crop_pox_x": 0.5}
    | {"num_attempts": 20, "all_boxes_above_threshold": True, "allow_no_crop": True, "ltrb": True},
    "rotate": {"angle": 25.0, "dest_width": 0, "dest_height": 40, "fill_value": 9.0},
    "warp_affine": {"matrix": [0.9, 0.3, 2.0, -0.2, 1.1, -1.0], "dest_width": 50}
    | {"interpolation_type": types.NEAREST_NEIGHBOR_INTERPOLATION},
    "fish_eye": {"fill_value": 9.0},
    "lens_correction": {key: [*map(float, numbers)] for key, numbers in LENS.items()},
}


@pytest.fixture(params=CALLS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """JPEG, whose decoder skips what no op reads."""
    return save_images(tmp_path_factory.mktemp("jpegs"), PICTURES, "jpg")


def call(name, images, arguments=None, **options):
    inputs = [images, fn.flip(images, vertical=1)] if name == "blend" else [images]
    return getattr(fn, name)(
        *inputs, **(CALLS[name] if arguments is None else arguments), **options
    )


def with_floats(value, change):
    if isinstance(value, dict):
        return {key: with_floats(item, change) for key, item in value.items()}
    if isinstance(value, list) and len(value) > 2:
        return [with_floats(item, change) for item in value]
    return change(value) if isinstance(value, float) else value


def between_others(name):
    def ops(images):
        images = call(name, fn.crop(images, crop=(60, 50), crop_pos_x=0.8))
        images = fn.flip(
            fn.crop(images, crop=(33, 13), crop_pos_y=0.7), horizontal=1, vertical=None
        )
        return fn.pad(fn.brightness(images), size=0, border=2, fill_value=7)

    return ops


def test_defaults_run(folder, name):
    arguments = SIZE if "resize" in name else {}
    common = {"device": None, "output_layout": types.NHWC, "output_dtype": types.UINT8}
    results = run(folder, lambda x: call(name, x, arguments, **common))
    assert_same(results, run(folder, lambda x: call(name, x, arguments)))


def test_the_docstring_names_each_argument(name):
    op = getattr(fn, name)
    shared = inspect.signature(fn.resize if "resize" in name else fn.flip).parameters
    text = op.__doc__ + (fn.warp_affine.__doc__ if name == "rotate" else "")
    own = inspect.signature(op).parameters.keys() - shared.keys()
    assert [key for key in own if key not in text] == []


def test_edges_give_what_constants_give(folder, name):
    def op(images):
        return call(name, images, with_floats(CALLS[name], lambda n: each([n], "float64")))

    assert_same(run(folder, op), run(folder, lambda x: call(name, x)))


@pytest.mark.parametrize(
    "before",
    [
        lambda x: x,
        lambda x: fn.flip(x, horizontal=1, vertical=None),
        lambda x: fn.resize(x, size=(19, 35)),
        lambda x: fn.pad(x, size=0, border=3, fill_value=200),
        lambda x: fn.cast(fn.exposure(x), "int8", rescale=True),
    ],
)
def test_fusion_changes_nothing(folder, name, before):
    for after in (between_others(name), lambda x: fn.resize(call(name, x), size=(9, 8))):
        fused, unfused = (
            run(folder, lambda x, f=after: f(before(x)), batch_size=13, optimize=optimize)
            for optimize in (True, False)
        )
        assert_same(fused, unfused)


@pytest.mark.parametrize("name", ["jitter", "snp_noise", "snow", "rain", "fog", "fish_eye"])
def test_gpu_equals_cpu(folder, name, gpu):
    """The kernels that RPP's golden data leaves out."""

    def ops(images):
        return call(name, images)

    assert_same(run(folder, ops, device=gpu, batch_size=13), run(folder, ops, batch_size=13))


@pytest.mark.parametrize("level", _native.simd_levels()[1:])
@pytest.mark.parametrize("dtype", ["uint8", "float16"])
def test_simd_levels_agree(folder, name, level, dtype):
    def ops(images):
        return call(name, fn.cast(images, dtype, rescale=True))

    expected = run(folder, ops)
    _native.set_simd_level(level)
    try:
        assert_same(run(folder, ops), expected)
    finally:
        _native.set_simd_level(_native.simd_levels()[0])


def test_layouts_agree(folder, name):
    expected, planar = run(folder, lambda x: call(name, x)), {"output_type": "RGB_PLANAR"}
    transposed = [x.transpose(2, 0, 1) for x in expected]
    assert_same(run(folder, lambda x: call(name, x, output_layout="NCHW")), transposed)
    assert_same(run(folder, lambda x: call(name, x), planar), transposed)
    assert_same(run(folder, lambda x: call(name, x, output_layout="NHWC"), planar), expected)


def test_a_clips_frames_share_their_draws(tmp_path, name):
    stills = [picture(30, 41), picture(18, 9)]
    for index, image in enumerate(stills):
        save_images(tmp_path / "clips" / str(index), [image] * 3)

    def op(images):
        drawn = {key: None for key in CALLS[name] if key in ("angle", "x_drift", "hue", "mirror")}
        return call(name, images, with_floats(CALLS[name], lambda n: each([n])) | drawn)

    def graph():
        return op(fn.readers.sequence_reader(tmp_path / "clips", sequence_length=3))

    expected = run(save_images(tmp_path / "stills", stills), op, batch_size=2)
    assert_same(samples(pipeline(graph, batch_size=2)), [[x] * 3 for x in expected])


def test_dimensions_hold_every_batch(folder, name):
    pipe = pipeline(lambda: call(name, fn.decoders.image(fn.readers.file(folder)[0]))).build()
    tensors = [outputs[0] for outputs in iter(pipe.run, None)]
    largest = np.vstack([tensor.shapes for tensor in tensors]).max(axis=0).tolist()
    expected = [4, 130, 90, 3] if name == "random_crop" else [4, *largest]
    assert [tensor.dimensions() for tensor in tensors] == [expected] * 4


@pytest.mark.filterwarnings("ignore:overflow", "ignore:invalid value")
def test_wild_values_give_images_or_an_error(folder, name):
    """Each argument in turn takes each value. Those that are not finite are always refused."""
    numbers = []
    with_floats(CALLS[name], numbers.append)
    for place in range(len(numbers)):
        for wild in ([0, 1e-45], [3e38, 2**31], [-3e38, -1], [np.nan], [np.inf]):

            def op(images, place=place, wild=wild):
                values = iter([*numbers[:place], each(wild), *numbers[place + 1 :]])
                arguments = with_floats(CALLS[name], lambda _: next(values))
                return call(name, images, arguments)

            try:
                outcome = len(run(folder, op, batch_size=13))
            except RocalError as error:
                outcome = str(error)
            refused = f"node '{name}'" in str(outcome) and "must be a number" in outcome
            assert refused or (outcome == len(PICTURES) and np.isfinite(wild).all())
