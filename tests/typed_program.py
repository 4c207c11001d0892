"""A user's program, for `make lint`'s mypy. An `ignore` that is not needed is an error."""

from pathlib import Path
from typing import assert_type

import rocal
from rocal import Edge, Pipeline, Tensor, decoders, fn, pipeline_def, readers, types


@pipeline_def(batch_size=32, seed=1)
def train(root: Path) -> tuple[Edge, Edge]:
    jpegs, labels = fn.readers.file(file_root=root, random_shuffle=True)
    images = fn.random_resized_crop(fn.decoders.image(jpegs), size=224, name="crop")
    images = fn.crop_mirror_normalize(
        images,
        mirror=fn.random.coin_flip(),
        mean=[123.675, 116.28, 103.53],
        std=[58.395, 57.12, 57.375],
        output_layout="NCHW",
        output_dtype=types.FLOAT16,
    )
    return images, labels


def results(root: Path) -> None:
    for images, _ in train(root):
        assert_type(images, Tensor)
    files, _ = fn.readers.file(root)
    assert_type(files.names, Edge)
    assert_type(files.class_names, list[str])
    assert_type(1 - fn.decoders.image(files) / 255, Edge)
    assert_type(fn.readers.coco(root)[0].masks, Edge)
    assert_type(fn.readers.tfrecord(root)["image"], Edge)
    assert_type(fn.readers.video_resize(8, sampling="random")[0].timestamps, Edge)


def in_rocals_style(pipe: Pipeline, root: str) -> None:
    images = decoders.image(readers.file(file_root=root)[0], output_type=types.RGB)
    images = fn.brightness(images, brightness=pipe.create_float_param(1.5))
    pipe.set_outputs(fn.flip(images, horizontal=rocal.random.coin_flip()))


def mistakes(images: Edge, root: Path) -> None:
    fn.resize(images, sizes=224)  # type: ignore[call-arg]
    fn.brightness(images, brightness="high")  # type: ignore[arg-type]
    fn.resise(images)  # type: ignore[attr-defined]
    fn.readers.file(root, shufle=True)  # type: ignore[call-arg]
    readers.files(root)  # type: ignore[attr-defined]
    rocal.Pipe(32)  # type: ignore[attr-defined]
