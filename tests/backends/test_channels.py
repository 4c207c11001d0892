"""Images with neither 1 nor 3 channels.

An op that treats channels alike must give the bits that it gives for each channel alone, as a grey
image on the CPU. Other tests compare those grey results with outside oracles.
"""

import contextlib
import functools
import time
from typing import NamedTuple

import numpy as np
import pytest
from catalog import OPS, parameters, takes_images
from support import assert_same, oracle
from support.bands import apply, noise, over

from rocal import _native, fn
from rocal.backends import open_backend
from rocal.backends.gpu.device import open_gpu
from rocal.backends.tasks import DecodeSpec, DecodeTask, Files, Images, PixelFormat
from rocal.errors import GraphError, RocalError
from rocal.types import Device, DType

COUNTS = (2, 4, 5, 17)
# The widest is past one run of the CPU's interleaving, and the tallest has enough to equalize.
SIZES = ((1, 1), (3, 70), (23, 17), (9, 12))


class Spread(NamedTuple):
    """An argument with a number for each channel. Channel c gets `first + c * gap`."""

    first: float
    gap: float


FILL = {"fill_value": Spread(7, 11)}
STATISTICS = {"mean": Spread(90, 3), "std": Spread(50, 2)}
SIZE = {"size": (7, 20)}
SQUARE = [(0, 0), (9, 0), (9, 9), (0, 9)]
NEAREST = {"interpolation_type": "nearest"}


def same_size(images):
    return fn.resize(images, **SIZE)


# The calls to try of each op that treats channels alike. A function stands for an edge that is made
# from the images and their labels.
ALIKE = {
    **{name: [{}] for name in ("autocontrast", "equalize", "invert", "posterize", "solarize")},
    **{name: [{}] for name in ("brightness", "brightness_fixed", "contrast", "exposure")},
    **{name: [{}] for name in ("gamma_correction", "pixelate", "rain", "vignette")},
    **{name: [{}] for name in ("copy", "log1p", "nop", "random_crop")},
    **{name: [{"crop": (2, 8)}] for name in ("center_crop", "centre_crop", "crop")},
    **{name: [SIZE] for name in ("random_resized_crop", "resize_crop")},
    **{
        name: [{"images": lambda x, y: same_size(x), "labels": lambda x, y: y, "num_classes": 4}]
        for name in ("cutmix", "cutmix_or_mixup", "mixup")
    },
    "blend": [{"other": lambda x, y: fn.invert(x, output_layout="NCHW")}],
    **{name: [{}] for name in ("dilate", "erode", "median_filter", "gaussian_filter", "grid_mask")},
    **{name: [{}] for name in ("log", "lut")},
    **{name: [{"other": lambda x, y: fn.invert(x)}] for name in ("magnitude", "phase")},
    "bitwise_ops": [{"other": lambda x, y: fn.flip(x, horizontal=1), "op": "or"}],
    "crop_and_patch": [{"images": lambda x, y: fn.invert(x), "crop_roi": [1, 1, 5, 2]}],
    "erase": [{"anchor": [1, 0], "shape": [5, 2], **FILL}],
    "non_linear_blend": [{"other": lambda x, y: fn.invert(x), "stddev": 4}],
    "remap": [{"row_remap": [[0, 1.5, 9]], "col_remap": [[2.2, 0, 3]], **FILL}],
    "ricap": [
        {
            "images": lambda x, y: same_size(x),
            "permutation": [3, 1, 0, 2],
            "crop_rois": [1, 2, 3, 4] * 4,
        }
    ],
    "warp_perspective": [{"perspective": [1, 0, 0, 0, 1, 0, 0.01, 0, 1], **FILL}],
    "water": [FILL],
    "blur": [{}],
    "cast": [{"dtype": "float16", "rescale": True}],
    "color_jitter": [{"brightness": 0.5}],
    "crop_mirror_normalize": [{"crop": (2, 8), "mirror": 1, **STATISTICS}],
    "detection_mixup": [{"images": lambda x, y: same_size(x)}],
    "fish_eye": [FILL],
    "flip": [{"horizontal": 1, "vertical": 1}],
    "gaussian_blur": [{"kernel_size": 5}],
    "jitter": [{}],
    "lens_correction": [{"strength": 1, **FILL}],
    "letterbox": [{**SIZE, **FILL}],
    "mosaic": [{"size": 9, **FILL}],
    "normalize": [{"axes": [0, 1]}],
    "one_of": [{"functions": [fn.invert, fn.equalize]}],
    "pad": [{"border": 2, "size": 0, **FILL}],
    "perspective": [{"start_points": SQUARE, "end_points": [(2, 1), *SQUARE[1:]], **FILL}],
    "pointwise": [{"code": "for (float& value : pixel) value += x - y;"}],
    "random_affine": [{"degrees": 30, **FILL}],
    "random_apply": [{"function": fn.invert}],
    "random_erasing": [{"probability": 1, "value": Spread(7, 11)}],
    "random_perspective": [{"probability": 1, **FILL}],
    "resize": [
        {**SIZE, "interpolation_type": name}
        for name in ("nearest", "linear", "cubic", "lanczos", "gaussian")
    ],
    "resize_crop_mirror": [{"crop_h": 2, "crop_w": 8, "mirror": 1, **SIZE}],
    "resize_mirror_normalize": [{"mirror": 1, **SIZE, **STATISTICS}],
    "roi_resize": [{"roi_h": 2, "roi_w": 8, **SIZE}],
    "rotate": [{"angle": 30, **FILL}, {"angle": 30, **FILL, **NEAREST}],
    "sharpness": [{"sharpness_factor": 3}],
    "slice": [
        {
            "axes": [0, 1],
            "shape": [5, 14],
            "out_of_bounds_policy": "pad",
            "fill_values": Spread(7, 9),
        }
    ],
    "snp_noise": [{"p_noise": 0.5, "p_salt": 0.5, "noise_val": 1}],
    "ssd_random_crop": [{"boxes": lambda x, y: whole_box(x, y)}],
    "tensor_add_tensor_float": [{"other": lambda x, y: fn.invert(x)}],
    "tensor_mul_scalar_float": [{"scalar": 0.3}],
    "warp_affine": [{"matrix": [1.1, 0.2, 0, 0.1, 1.3, 0], **FILL}],
}
COLOUR = {
    **{name: [{}] for name in ("color_temp", "color_twist", "fog", "hue", "saturation")},
    **{name: [{}] for name in ("rand_augment", "trivial_augment")},
    "color_jitter": [{"contrast": 0.5}, {"saturation": 0.5}, {"hue": 0.1}],
    **{name: [{}] for name in ("hsv_jitter", "color_cast", "color_to_greyscale", "spatter")},
    "channel_permute": [{"permutation": [2, 1, 0]}],
    "jpeg_compression_distortion": [{}],
    "snow": [{"dark_mode": False}],
    "threshold": [{"min": 9, "max": 99}],
    "grayscale": [{}, {"num_output_channels": 1}, {"num_output_channels": 3}],
}
# These have tests of their own below.
OTHERS = {"cache", "python_function", "sequence_rearrange", "snow", "transpose"}
OTHERS |= {"gaussian_noise", "shot_noise"}  # See test_noise.py.


def whole_box(images, labels):
    return fn.as_boxes(images, [labels * 0, labels * 0, labels * 0 + 1, labels * 0 + 1])


def calls(table):
    return [(name, number) for name in sorted(table) for number in range(len(table[name]))]


def call(name, arguments, channels):
    """A function of images and labels, for images that hold the listed `channels`."""

    def ops(images, labels):
        given = {next(iter(parameters(name))): images}
        for key, value in arguments.items():
            if isinstance(value, Spread):
                given[key] = [value.first + c * value.gap for c in channels]
            elif getattr(value, "__name__", "") == "<lambda>":
                given[key] = value(images, labels)
            else:
                given[key] = value
        return OPS[name](**given)

    return ops


def channel_by_channel(images, ops_for, layout="NHWC"):
    """`ops_for(channels)` gives the ops for images that hold those channels."""
    planes = [
        apply([image[..., [c]] for image in images], ops_for([c]), layout)
        for c in range(images[0].shape[2])
    ]
    return [np.concatenate(each, axis=2) for each in zip(*planes, strict=True)]


@functools.cache
def expected_of(name, number, count):
    ops_for = functools.partial(call, name, ALIKE[name][number])
    return channel_by_channel(noise(SIZES, count), ops_for)


@pytest.fixture
def counts(device):
    """The emulated GPU takes a second or so to compile each kernel, so it tries only one count."""
    emulated = device == "gpu" and open_gpu(0).driver.architecture == "emulator"
    return (5,) if emulated else COUNTS


def test_every_image_op_is_tried():
    assert ALIKE.keys() | COLOUR.keys() | OTHERS == set(filter(takes_images, OPS))


@pytest.mark.parametrize(("name", "number"), calls(ALIKE))
def test_ops_treat_channels_alike(backend, counts, name, number):
    for count in counts:
        ops = call(name, ALIKE[name][number], range(count))
        assert_same(apply(noise(SIZES, count), ops, **backend), expected_of(name, number, count))


@pytest.mark.parametrize(("name", "number"), calls(COLOUR))
def test_colour_ops_refuse(name, number):
    for count in COUNTS:
        ops = call(name, COLOUR[name][number], range(count))
        with pytest.raises(GraphError, match=rf"'{name}.*has {count}\b"):
            apply(noise(SIZES, count), ops)


# Each gather with each kind of element, and each pair of layouts.
FORMATS = [
    ("copy", 2, "uint16", "NHWC", "bfloat16", "NCHW"),
    ("copy", 17, "float16", "NCHW", "int8", "NHWC"),
    ("resample", 4, "int8", "NCHW", "float32", "NCHW"),
    ("resample", 17, "float32", "NHWC", "uint16", "NHWC"),
    ("warp", 2, "float32", "NCHW", "float16", "NHWC"),
    ("warp", 17, "uint16", "NHWC", "uint8", "NCHW"),
    ("convolve", 4, "float16", "NHWC", "bfloat16", "NHWC"),
    ("convolve", 17, "uint8", "NCHW", "uint16", "NCHW"),
    ("measure", 2, "uint16", "NCHW", "float32", "NHWC"),
    ("measure", 17, "int8", "NHWC", "float16", "NCHW"),
]
GATHERS = {
    "copy": lambda x: x,
    "resample": lambda x: fn.resize(x, size=(11, 67)),
    "warp": lambda x: fn.rotate(x, angle=20),
    "convolve": lambda x: fn.gaussian_blur(x, kernel_size=7),
    "measure": fn.autocontrast,
}


@pytest.mark.parametrize(
    ("gather", "count", "source", "layout", "target", "target_layout"), FORMATS
)
def test_dtypes_and_layouts(device, gather, count, source, layout, target, target_layout):
    def ops_for(channels):
        def ops(images, labels):
            images = GATHERS[gather](fn.crop(images, crop=(20, 66), crop_pos_x=1, crop_pos_y=1))
            images = fn.flip(images, horizontal=1, vertical=1)
            images = fn.cast(images * [1 + c / 8 for c in channels], target)
            fill = [c / 32 for c in channels]
            return fn.pad(images, size=0, border=1, fill_value=fill, output_layout=target_layout)

        return ops

    images = noise(SIZES, count, source)
    expected = channel_by_channel(images, ops_for)
    for level in _native.simd_levels() if device == "cpu" else [_native.simd_level()]:
        with oracle.simd(level):
            assert_same(apply(images, ops_for(range(count)), layout, device=device), expected)


def test_the_most_channels_match_numpy(device):
    images = noise([(4, 6), (5, 3)], _native.MAX_CHANNELS, "uint16")
    means = np.arange(_native.MAX_CHANNELS) + 1000.0

    def ops(images, labels):
        return fn.crop_mirror_normalize(images, mirror=1, mean=means.tolist(), std=256)

    expected = [(image[:, ::-1] - means) / 256 for image in images]  # Exact in float32.
    assert_same(apply(images, ops, device=device), expected)


def test_more_channels_are_refused():
    with pytest.raises(GraphError, match=r"1025 channels.* 1024"):
        apply(noise([(1, 1)], 1025), lambda images, labels: images)


def test_an_image_past_32_bit_offsets_is_refused():
    with pytest.raises(RocalError, match=r"16384x8192 image with 17 channels.*2 GiB"):
        apply(noise([(1, 1)], 17), lambda images, labels: fn.resize(images, size=(8192, 16384)))


def test_arithmetic_matches_numpy(backend):
    images, numbers = noise(SIZES, 5, "float32"), np.float32([1, 2, 3, 4, 5])

    def ops(images, labels):
        return (numbers.tolist() / images - numbers.tolist()) * images / (images + 1)

    expected = [(numbers / a - numbers) * a / (a + 1) for a in images]
    assert_same(apply(images, ops, **backend), expected)


def test_statistics_pooled_over_channels_match_numpy(backend):
    images = noise(SIZES, 5)
    actual = apply(images, lambda images, labels: fn.normalize(images, axes=[0, 1, 2]), **backend)
    assert_same(actual, [(a - a.mean()) / a.std() for a in images], 1e-6)  # Rounding to float32.


def test_pointwise_code_sees_the_whole_pixel(backend):
    images = noise(SIZES, 5, "float32")
    code = "pixel[0] = (pixel[kChannels - 1] - pixel[2]) / (pixel[kChannels - 1] + pixel[2]);"

    def ops(images, labels):
        return fn.pointwise(images * [1, 2, 3, 4, 5], code) + [5, 4, 3, 2, 1]  # noqa: RUF005

    expected = [image * np.float32([1, 2, 3, 4, 5]) for image in images]
    for a in expected:
        a[..., 0] = (a[..., 4] - a[..., 2]) / (a[..., 4] + a[..., 2])
        a += np.float32([5, 4, 3, 2, 1])
    assert_same(apply(images, ops, **backend), expected)


def test_erasing_draws_other_noise_for_each_channel(backend):
    def ops(images, labels):
        return fn.random_erasing(images, probability=1, scale=(0.3, 0.3), value="random")

    (five,) = apply([np.zeros((60, 60, 5), np.float32)], ops, **backend)
    (three,) = apply([np.zeros((60, 60, 3), np.float32)], ops)
    assert_same([five[..., :3]], [three])
    drawn = five[five[..., 0] != 0]
    assert abs(np.cov(drawn.T) - np.eye(5)).max() < 0.2  # Of 1,080 draws: over 4 deviations.


def test_snow_is_denser_with_more_channels(backend):
    images = noise(SIZES, 5)
    actual = apply(images, lambda images, labels: fn.snow(images, snow=0.125), **backend)
    assert_same(actual, channel_by_channel(images, lambda c: lambda x, y: fn.snow(x, snow=0.625)))


def test_transpose_and_python_function(device):
    images = noise(SIZES, 5)

    def ops(images, labels):
        return fn.python_function(fn.transpose(images, perm=[1, 0, 2]), function=lambda a: a // 2)

    assert_same(apply(images, ops, device=device), [a.swapaxes(0, 1) // 2 for a in images])


@pytest.mark.parametrize("count", [4, 5])
def test_copy_to_matches_numpy(device, count):
    images, gains = noise([(3, 7)] * 2, count), np.arange(1, count + 1)
    (batch,) = over(images, lambda images, labels: images, device=device)
    actual = batch[0].copy_to(
        np.ones((2, count, 3, 7), np.float32), gains.tolist(), 0.5, True, "NCHW"
    )
    expected = np.array(images)[..., ::-1] * gains + 0.5
    assert_same([actual], [expected.transpose(0, 3, 1, 2)])


def test_sequences(device):
    frames = noise([(4, 6)] * 6, 5)

    def ops(images, labels):
        return fn.flip(fn.sequence_rearrange(images, new_order=[2, 0]), horizontal=1, vertical=0)

    clips = np.reshape(frames, (2, 3, 4, 6, 5))
    assert_same(apply(list(clips), ops, "NFHWC", device=device), clips[:, [2, 0], :, ::-1])


def test_a_decoders_fallback_gives_any_channels(device):
    images = noise(SIZES, 5, "uint16")
    backend = open_backend(Device(device), 0, 1)
    sizes = np.array(SIZES).T
    target = Images.lay_out(PixelFormat(DType.UINT16, False, 5), sizes, is_output=True)
    windows = np.zeros(len(images), _native.DECODE_SAMPLE)
    windows["target_offset"], windows["target_row_bytes"] = target.offsets, target.row_bytes
    windows["size"] = SIZES
    spec = DecodeSpec(None, lambda file, header, window: images[SIZES.index(tuple(window["size"]))])
    with contextlib.closing(backend), backend.active():
        empty = np.zeros(len(images), _native.ENCODED_SAMPLE)
        files = Files(backend.host_memory.take(0), None, empty, np.arange(len(images)))
        for awaited in backend.run([DecodeTask("", spec, files, windows, target)], len(images)):
            while not awaited.done():
                time.sleep(0.001)
        assert backend.on_host(target.buffer).tobytes() == b"".join(map(bytes, images))
