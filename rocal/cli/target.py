"""The pipeline that `preview` and `bench` run: the user's own, or a usual recipe over DATA."""

import argparse
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any, NamedTuple

from rocal import fn
from rocal.cli.data import Data, Edges, hiding_nodes
from rocal.cli.recognise import DATA_HELP, DATA_OPTIONS, add_data_options, flag_of, recognise
from rocal.cli.script import names_script, scripted
from rocal.errors import ArgumentError
from rocal.graph.arguments import integer
from rocal.graph.node import Edge
from rocal.pipeline import Pipeline

_SIZE, _LARGEST_SIZE = 224, 4096
# ImageNet's channel statistics, on the scale of 0 to 255.
_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_SETTINGS = ("batch_size", "num_threads", "device", "seed")


class Defaults(NamedTuple):
    """How a command reads DATA, unless its options say otherwise."""

    images: int  # In a batch.
    clips: int
    frames: int  # In a clip.
    fills: bool  # Whether a short batch of images goes round the data again.


class Target(NamedTuple):
    """The pipeline that a command runs, and where it came from."""

    pipe: Pipeline
    title: str
    started: float  # When it was asked for, by time.perf_counter.
    data: Data | None = None

    def report(self) -> dict[str, Any]:
        bad = self.pipe.engine.bad_samples.values()
        skipped = [{"path": each.path, "reason": each.cause} for each in bad]
        return {"data": self.data and self.data.report(), "skipped": skipped}

    def lines(self) -> list[str]:
        lines = [self.title]
        if skipped := list(self.pipe.engine.bad_samples.values()):
            lines.append(f"Bad samples were skipped: {len(skipped):,}, such as")
            lines.append(f"  {skipped[0].path}: {skipped[0].cause}")
        return lines


def add_target_arguments(parser: argparse.ArgumentParser, defaults: Defaults) -> None:
    add = parser.add_argument
    add("data", metavar="DATA|SCRIPT.py:NAME", help=f"{DATA_HELP}; or a pipeline or its function")
    add(
        "--arg",
        action="append",
        default=[],
        metavar="[NAME=]VALUE",
        help="an argument for the function: a Python literal, or else text. It can be repeated",
    )
    add("--device", choices=["auto", "cpu", "gpu"])
    sizes = f"{defaults.images} images or {defaults.clips} clips"
    add("--batch-size", type=int, metavar="N", help=f"default for DATA: {sizes}")
    add("--threads", type=int, dest="num_threads", metavar="N", help="default: one a core")
    add("--seed", type=int, metavar="N")
    add("--size", type=int, metavar="N", help=f"the side of DATA's crops (default: {_SIZE})")
    add("--frames", type=int, metavar="N", help=f"in DATA's clips (default: {defaults.frames})")
    add_data_options(parser)


@contextmanager
def opened(options: argparse.Namespace, defaults: Defaults) -> Iterator[Target]:
    given = {key: value for key, value in vars(options).items() if value is not None}
    settings = {key: given[key] for key in _SETTINGS if key in given}
    if names_script(options.data):
        if idle := [key for key in (*DATA_OPTIONS, "size", "frames") if key in given]:
            raise ArgumentError(f"{flag_of(idle[0])} is for DATA. Give a function its own --arg")
        with scripted(options.data, options.arg, settings) as pipe, closing(pipe):
            yield Target(pipe, options.data, time.perf_counter())
        return
    if options.arg:
        raise ArgumentError("--arg is for a function, as in script.py:NAME")
    data = recognise(options)
    if clips := data.is_video:
        frames = integer("--frames", given.get("frames", defaults.frames), 1)
        reader = {"sequence_length": frames, "sampling": "random"}
    elif "frames" in given:
        raise ArgumentError("--frames is only for videos")
    else:
        reader = {"last_batch_policy": "fill", "pad_last_batch": False} if defaults.fills else {}
    settings.setdefault("batch_size", defaults.clips if clips else defaults.images)
    size = integer("--size", given.get("size", _SIZE), 1, _LARGEST_SIZE)
    with hiding_nodes():
        target = _recipe(data, size, reader, settings)
        with closing(target.pipe):
            yield target


def _recipe(data: Data, size: int, reader: dict[str, Any], settings: dict[str, Any]) -> Target:
    started = time.perf_counter()
    with Pipeline(**settings, on_error="skip", distributed=False) as pipe:
        pipe.set_outputs(*_augmented(data.declare(random_shuffle=True, **reader), size))
    return Target(pipe, str(data), started, data)


def _augmented(edges: Edges, size: int) -> list[Edge]:
    """Arrays that are no images are only read."""
    images, labels = edges.decoded(), [] if edges.labels is None else [edges.labels]
    if not images.info.is_images:
        return [images, *labels]
    channels = images.info.channels
    images = fn.crop_mirror_normalize(
        fn.random_resized_crop(images, size=size),
        mirror=fn.random.coin_flip(),
        mean=_MEAN[:channels],
        std=_STD[:channels],
        output_layout="NCHW",
        output_dtype="float32",
    )
    if edges.mask is not None:
        return [images, fn.follow(images, edges.mask), *labels]
    if edges.annotations:
        boxes, *others = edges.annotations
        return [images, *fn.follow(images, boxes, *labels, *others)]
    return [images, *labels]
