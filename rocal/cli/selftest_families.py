"""The graphs that `rocal selftest` runs on both devices. Together they use every GPU kernel.

A family is a function that writes any data it needs into a folder, and returns its named outputs.
"""

import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from rocal import fn
from rocal._dlpack import CUDA
from rocal._dtypes import Array
from rocal.backends.gpu.balance import Balance
from rocal.backends.gpu.device import open_gpu
from rocal.cli.selftest_data import (
    SIZES,
    picture,
    write_bands,
    write_coco,
    write_images,
    write_video,
)
from rocal.graph.node import Edge
from rocal.pipeline import Pipeline

SKIPPED = 77  # The exit status of a check that does not apply to this GPU.

Outputs = dict[str, Edge]


def _pictures() -> Edge:
    return fn.external_source(samples=[(picture(*size),) for size in SIZES], kinds=("image",))[0]


def _decoding(extension: str, kinds: list[dict[str, Any]], folder: Path) -> Outputs:
    write_images(folder, extension, kinds)
    files, _ = fn.readers.file(folder)
    return {"whole": fn.decoders.image(files), "window": fn.decoders.image_random_crop(files)}


def _video(mode: str, folder: Path) -> Outputs:
    write_video(folder)
    return {"frames": fn.readers.video(file_root=folder, sequence_length=3, decoder_mode=mode)}


def _masks(folder: Path) -> Outputs:
    files, _, _ = fn.readers.coco(annotations_file=write_coco(folder), file_root=folder)
    return {"masks": files.masks}


def _resizing(folder: Path) -> Outputs:
    images = _pictures()
    cropped = fn.random_resized_crop(images, size=224)
    normalized = fn.crop_mirror_normalize(
        cropped, mean=128, std=64, mirror=None, output_layout="NCHW"
    )
    others = {
        kind: fn.resize(images, size=(45, 270), interpolation_type=kind)
        for kind in ("nearest", "linear", "cubic", "lanczos")
    }
    return {"the ImageNet recipe": normalized, **others}


def _warps(folder: Path) -> Outputs:
    images, (rows, columns) = _pictures(), np.mgrid[:20, :30]
    return {
        "rotate": fn.rotate(images, interpolation_type="cubic"),
        "policy": fn.rand_augment(images, config="rand-m9-n1-p1"),
        "perspective": fn.random_perspective(images, probability=1),
        "fish_eye": fn.fish_eye(images),
        "lens": fn.lens_correction(images, distortion_coeffs=[0.3, -0.1, 0.02, 0, 0.1]),
        "barrel": fn.lens_correction(images, strength=1.5),
        "jitter": fn.jitter(images),
        "water": fn.water(images),
        "remap": fn.remap(images, row_remap=rows * 1.3, col_remap=columns * 0.7),
    }


def _filters(folder: Path) -> Outputs:
    images = _pictures()
    ops = (
        fn.blur,
        fn.sharpness,
        fn.median_filter,
        fn.dilate,
        fn.erode,
        fn.jpeg_compression_distortion,
    )
    return {op.__name__: op(images) for op in ops} | {
        "gaussian_blur": fn.gaussian_blur(images, kernel_size=9)
    }


def _color(folder: Path) -> Outputs:
    images = _pictures()
    twisted = fn.hsv_jitter(fn.gamma_correction(fn.color_twist(images, hue=None)))
    tinted = fn.channel_permute(
        fn.color_cast(images, alpha=0.7, rgb=[9, 99, 199]), permutation=[2, 0, 1]
    )
    return {
        "hue and gamma": fn.posterize(fn.solarize(twisted)),
        "color_jitter": fn.color_jitter(
            images, brightness=0.4, contrast=0.4, saturation=0.4, hue=0.1
        ),
        "statistics": fn.normalize(fn.equalize(fn.autocontrast(images))),
        "channels": fn.color_to_greyscale(fn.snow(tinted, dark_mode=True), subpixel_layout=1),
        "threshold": fn.threshold(images, min=50, max=220),
    }


def _effects(folder: Path) -> Outputs:
    images = _pictures()
    noisy = fn.shot_noise(fn.gaussian_noise(fn.snp_noise(images, p_noise=0.1)), noise_factor=9)
    erased = fn.random_erasing(
        fn.random_erasing(images, probability=1), probability=1, value="random"
    )
    return {
        "weather": fn.spatter(fn.fog(fn.rain(fn.snow(fn.vignette(images))))),
        "noise": noisy,
        "erasing": fn.grid_mask(erased),
    }


def _mixing(folder: Path) -> Outputs:
    images = fn.resize(_pictures(), size=(40, 50))
    other, labels = fn.flip(images, horizontal=1), fn.cast(fn.random.coin_flip(), "int64")
    ops = fn.magnitude, fn.phase, fn.non_linear_blend
    return {op.__name__: op(images, other) for op in ops} | {
        "bitwise_ops": fn.bitwise_ops(images, other, op="xor"),
        "arithmetic": fn.log(fn.log1p(1 / ((images * other + other) / (other + 1) + 1))),
        "cutmix_or_mixup": fn.cutmix_or_mixup(images, labels, num_classes=2)[0],
        "mosaic": fn.mosaic(images, size=30),
    }


def _dtypes(folder: Path) -> Outputs:
    images, dtypes = _pictures(), ("int8", "uint16", "int64", "float16", "bfloat16")
    stored = {dtype: fn.cast(images, dtype, output_layout="NCHW") for dtype in dtypes}
    read = {
        f"from {name}": fn.pad(fn.cast(each, "float32"), border=1) for name, each in stored.items()
    }
    return stored | read


def _channels(folder: Path) -> Outputs:
    write_bands(folder, channels=5)
    bands = fn.decoders.image(fn.readers.file(folder)[0], output_type="UNCHANGED")
    return {
        "resize": fn.resize(bands, size=(30, 40)),
        "rotate": fn.rotate(bands),
        "blur": fn.blur(bands),
        "autocontrast": fn.autocontrast(bands),
    }


def _arrays(folder: Path) -> Outputs:
    samples = [(picture(*size).astype(np.float32),) for size in SIZES]
    (arrays,) = fn.external_source(samples=samples, kinds=("array",))
    result = fn.transpose(fn.normalize(arrays * 0.3, axes=[0, 1]), perm=[2, 0, 1])
    return {
        "arrays": fn.pad(fn.cast(result, "float16")),
        "tensor_stddev": fn.tensor_stddev(_pictures()),
    }


def _audio(folder: Path) -> Outputs:
    samples = [(picture(1, 20 * width)[0, :, :1] / np.float32(128) - 1,) for _, width in SIZES]
    (sound,) = fn.external_source(samples=samples, kinds=("array",))
    sound = fn.resample(sound, input_rate=22050, resample_rate=16000)
    noisy = fn.add_noise(fn.add_noise(fn.preemphasis_filter(sound), snr_db=9), sound, snr_db=20)
    mel = fn.mel_filter_bank(fn.spectrogram(noisy, nfft=400, window_step=160), nfilter=40)
    features = fn.spec_augment(fn.mfcc(fn.to_decibels(mel)))
    return {"waveforms": noisy, "features": features, "silence": fn.nonsilent_region(sound)[1]}


_JPEG_KINDS: list[dict[str, Any]] = [*({"subsampling": n} for n in range(3)), {"mode": "L"}]
_DECODERS = {
    "baseline-jpeg": partial(_decoding, "jpg", [*_JPEG_KINDS, {"restart_marker_rows": 1}]),
    "progressive-jpeg": partial(
        _decoding, "jpg", [{"progressive": True, **k} for k in _JPEG_KINDS]
    ),
    "png": partial(_decoding, "png", [{"mode": mode} for mode in ("RGB", "RGBA", "L", "P")]),
}
FAMILIES: dict[str, Callable[[Path], Outputs]] = {
    **_DECODERS,
    "video-frames": partial(_video, "software"),
    "video-engines": partial(_video, "hardware"),
    "masks": _masks,
    "resizing": _resizing,
    "warps": _warps,
    "filters": _filters,
    "color": _color,
    "effects": _effects,
    "mixing": _mixing,
    "dtypes": _dtypes,
    "channels": _channels,
    "arrays": _arrays,
    "audio": _audio,
}


def declared(family: str, folder: Path, device: str, device_id: int = 0) -> Pipeline:
    """A pipeline of one family's outputs. Its data is written into `folder`."""
    pipe = Pipeline(len(SIZES), device=device, device_id=device_id, distributed=False)
    with pipe:
        pipe.set_outputs(FAMILIES[family](folder))
    return pipe


def check(family: str, device_id: int) -> int:
    """Runs a family on both devices, prints what differs, and returns an exit status.

    It stops the host from sharing the GPU's decoding for good, so it needs a process of its own.
    """
    if family == "video-engines" and open_gpu(device_id).device[0] != CUDA:
        print("rocal has no decoder for this GPU's video engines.")
        return SKIPPED
    Balance.host_helps = False
    expected, _ = _results(family, "cpu", device_id)
    actual, statistics = _results(family, "gpu", device_id)
    problems = [
        f"{name}: {difference}"
        for name in expected
        if (difference := _difference(expected[name], actual[name]))
    ]
    if family in _DECODERS and statistics["decoded_on_host"]:
        problems.append(f"the GPU left {statistics['decoded_on_host']} undamaged files to the host")
    for problem in problems:
        print(problem)
    return 1 if problems else 0


def _results(family: str, device: str, device_id: int) -> tuple[dict[str, list[Array]], Any]:
    """Every sample of each output, and the pipeline's statistics."""
    results: dict[str, list[Array]] = {}
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(declared(family, Path(folder), device, device_id)) as pipe,
    ):
        for batch in pipe:
            for name, tensor in cast(Any, batch).items():
                results.setdefault(name, []).extend(map(np.array, tensor))
        return results, pipe.stats()


def _difference(expected: list[Array], actual: list[Array]) -> str | None:
    """Describes the first sample whose bits differ. None if there is none."""
    for number, (right, found) in enumerate(zip(expected, actual, strict=True)):
        if right.tobytes() != found.tobytes():
            errors = np.abs(right.astype(float) - found)
            return (
                f"in sample {number}, of shape {right.shape}, {np.count_nonzero(errors)} values "
                f"differ by up to {errors.max():.3g}"
            )
    return None
