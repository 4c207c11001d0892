"""What operators.py times: each op, and its peer on the CPU.

The peer of one of rocAL's ops is OpenCV, writing into a batch that already exists, with any table
or map made beforehand. The peer of an op that has torchvision's meaning is torchvision.
"""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import torch
from recipe import MEAN, SIZE, STD
from torchvision.transforms import v2

from rocal import Edge, fn

F = v2.functional
SHAPE = (SIZE, SIZE)


class Peer(NamedTuple):
    name: str
    prepare: Callable[[np.ndarray], Callable[[], object]]


class Case(NamedTuple):
    ours: Callable[[Edge, Edge], Edge]
    peer: Peer | None


def opencv(function: Callable[[np.ndarray, np.ndarray], object], size: int = SIZE) -> Peer:
    def prepare(images: np.ndarray) -> Callable[[], object]:
        results = np.ones((len(images), size, size, 3), np.uint8)
        return lambda: [function(*pair) for pair in zip(images, results, strict=True)]

    return Peer("OpenCV", prepare)


def torchvision(function: Callable[[torch.Tensor], object], batched: bool = False) -> Peer:
    def prepare(images: np.ndarray) -> Callable[[], object]:
        batch = torch.from_numpy(images).permute(0, 3, 1, 2).contiguous()
        return lambda: function(batch) if batched else [function(image) for image in batch]

    return Peer("torchvision", prepare)


def case(op: Callable[..., Edge], peer: Peer | None, **arguments: object) -> Case:
    return Case(lambda images, _: op(images, **arguments), peer)


def mixing(op: Callable[..., tuple[Edge, Edge]], peer: Callable[..., object]) -> Case:
    return Case(
        lambda images, labels: op(images, labels, num_classes=1000)[0],
        torchvision(lambda x: peer(x, torch.zeros(len(x), dtype=torch.int64)), batched=True),
    )


def scaled(gain: float, shift: float) -> Peer:
    return opencv(lambda x, out: cv2.convertScaleAbs(x, out, gain, shift))


def in_hsv(x: np.ndarray, out: np.ndarray) -> None:
    hsv = cv2.cvtColor(x, cv2.COLOR_RGB2HSV)
    cv2.cvtColor(cv2.LUT(hsv, HSV_TABLE, hsv), cv2.COLOR_HSV2RGB, out)


def pixelated(x: np.ndarray, out: np.ndarray) -> None:
    cv2.resize(cv2.resize(x, (SIZE // 2,) * 2), SHAPE, out, interpolation=cv2.INTER_NEAREST)


def rotated(flags: int) -> Peer:
    matrix = cv2.getRotationMatrix2D((SIZE // 2, SIZE // 2), 30, 1)
    return opencv(lambda x, out: cv2.warpAffine(x, matrix, SHAPE, out, flags))


def remapped(flags: int) -> Peer:
    """The map differs from image to image in rocal, and is made once here."""
    return opencv(lambda x, out: cv2.remap(x, *MAPS, flags, out))


def through_jpeg(x: np.ndarray, out: np.ndarray) -> None:
    cv2.imdecode(cv2.imencode(".jpg", x, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], cv2.IMREAD_COLOR)


LENS = [-0.3, 0.1, 0.0, 0.0, 0.04]
CAMERA = np.array([[160.0, 0, 112], [0, 160, 112], [0, 0, 1]])
MAPS = cv2.initUndistortRectifyMap(CAMERA, np.array(LENS), None, CAMERA, SHAPE, cv2.CV_32FC1)
TILT = np.array([[1, 0.05, 0], [0, 1, 0], [0.0005, 0, 1]])
LEVELS = np.arange(256)
GAMMA_TABLE = (255 * (LEVELS / 255) ** 1.9).astype(np.uint8)
HSV_TABLE = np.dstack([(LEVELS + 30) % 180, LEVELS // 2, LEVELS]).astype(np.uint8)
FALLOFF = np.random.default_rng(0).integers(0, 256, (*SHAPE, 3), np.uint8)
JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1}
LINEAR = {"interpolation_type": "linear"}

CASES = {
    "brightness": case(fn.brightness, scaled(1.3, 10)),
    "contrast": case(fn.contrast, scaled(0.7, 20)),
    "exposure": case(fn.exposure, scaled(1.4, 0)),
    "gamma_correction": case(
        fn.gamma_correction, opencv(lambda x, out: cv2.LUT(x, GAMMA_TABLE, out)), gamma=None
    ),
    "color_temp": case(fn.color_temp, opencv(lambda x, out: cv2.add(x, (50, 0, -50, 0), out))),
    "hue": case(fn.hue, opencv(in_hsv)),
    "saturation": case(fn.saturation, opencv(in_hsv), saturation=0.5),
    "color_twist": case(
        fn.color_twist,
        opencv(lambda x, out: (in_hsv(x, out), cv2.convertScaleAbs(out, out, 1.3, 10))),
        hue=60,
    ),
    "blend": Case(
        lambda images, _: fn.blend(images, images),
        opencv(lambda x, out: cv2.addWeighted(x, 0.4, x, 0.6, 0, out)),
    ),
    "vignette": case(fn.vignette, opencv(lambda x, out: cv2.multiply(x, FALLOFF, out, 1 / 255))),
    "blur": case(fn.blur, opencv(lambda x, out: cv2.blur(x, (3, 3), out))),
    "pixelate": case(fn.pixelate, opencv(pixelated)),
    "jitter": case(fn.jitter, None),
    "snp_noise": case(fn.snp_noise, None, p_noise=0.1),
    "snow": case(fn.snow, None),
    "rain": case(fn.rain, None),
    "fog": case(fn.fog, None),
    "flip": case(fn.flip, opencv(lambda x, out: cv2.flip(x, 1, out)), horizontal=1),
    "crop, to 160": case(
        fn.crop, opencv(lambda x, out: np.copyto(out, x[32:192, 32:192]), 160), crop=160
    ),
    "resize, linear, to 160": case(
        fn.resize,
        opencv(lambda x, out: cv2.resize(x, (160, 160), out), 160),
        size=(160, 160),
        **LINEAR,
    ),
    "resize, antialiased, to 160": case(
        fn.resize, torchvision(lambda x: F.resize(x, [160, 160])), size=(160, 160)
    ),
    "resize_crop": case(fn.resize_crop, torchvision(v2.RandomResizedCrop(SIZE)), size=SHAPE),
    "rotate, linear": case(fn.rotate, rotated(cv2.INTER_LINEAR), angle=30),
    "rotate, nearest": case(
        fn.rotate, rotated(cv2.INTER_NEAREST), angle=30, interpolation_type="nearest"
    ),
    "fish_eye": case(fn.fish_eye, remapped(cv2.INTER_NEAREST)),
    "lens_correction": case(fn.lens_correction, remapped(cv2.INTER_LINEAR), distortion_coeffs=LENS),
    "remap": case(fn.remap, remapped(cv2.INTER_LINEAR), row_remap=MAPS[1], col_remap=MAPS[0]),
    "warp_perspective": case(
        fn.warp_perspective,
        opencv(
            lambda x, out: cv2.warpPerspective(
                x, TILT, SHAPE, out, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
            )
        ),
        perspective=TILT,
    ),
    "median_filter, 3x3": case(fn.median_filter, opencv(lambda x, out: cv2.medianBlur(x, 3, out))),
    "median_filter, 9x9": case(
        fn.median_filter, opencv(lambda x, out: cv2.medianBlur(x, 9, out)), kernel_size=9
    ),
    "dilate, 5x5": case(
        fn.dilate,
        opencv(lambda x, out: cv2.dilate(x, np.ones((5, 5), np.uint8), out)),
        kernel_size=5,
    ),
    "jpeg_compression_distortion": case(fn.jpeg_compression_distortion, opencv(through_jpeg)),
    "gaussian_noise": case(fn.gaussian_noise, torchvision(v2.GaussianNoise())),
    "shot_noise": case(fn.shot_noise, torchvision(lambda x: torch.poisson(x / 0.1) * 0.1)),
    "crop_mirror_normalize": case(
        fn.crop_mirror_normalize,
        torchvision(lambda x: F.normalize(x.flip(-1).float(), MEAN, STD, inplace=True)),
        mean=MEAN,
        std=STD,
        mirror=1,
        output_layout="NCHW",
    ),
    "color_jitter": case(fn.color_jitter, torchvision(v2.ColorJitter(**JITTER)), **JITTER),
    "grayscale": case(fn.grayscale, torchvision(v2.Grayscale(3))),
    "gaussian_blur, 23x23": case(
        fn.gaussian_blur, torchvision(v2.GaussianBlur(23)), kernel_size=23
    ),
    "sharpness": case(fn.sharpness, torchvision(lambda x: F.adjust_sharpness(x, 2))),
    "solarize": case(fn.solarize, torchvision(lambda x: F.solarize(x, 128))),
    "posterize": case(fn.posterize, torchvision(lambda x: F.posterize(x, 4))),
    "invert": case(fn.invert, torchvision(F.invert)),
    "autocontrast": case(fn.autocontrast, torchvision(F.autocontrast)),
    "equalize": case(fn.equalize, torchvision(F.equalize)),
    "random_perspective": case(
        fn.random_perspective, torchvision(v2.RandomPerspective(p=1)), probability=1
    ),
    "random_erasing": case(fn.random_erasing, torchvision(v2.RandomErasing(p=1)), probability=1),
    "mixup": mixing(fn.mixup, lambda x, y: v2.MixUp(num_classes=1000)(x.float(), y)),
    "cutmix": mixing(fn.cutmix, v2.CutMix(num_classes=1000)),
    "trivial_augment": case(fn.trivial_augment, torchvision(v2.TrivialAugmentWide())),
    "rand_augment": case(fn.rand_augment, torchvision(v2.RandAugment())),
}
