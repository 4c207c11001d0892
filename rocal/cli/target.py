"""The pipeline that `preview` and `bench` run: the user's own, or a usual recipe for DATA."""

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
from rocal.types import Media

_SIZE, _LARGEST_SIZE = 224, 4096
# ImageNet's channel statistics, on the scale of 0 to 255.
_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
# Whisper's features: 80 mel bands from windows of 25 ms every 10 ms, for up to 30 seconds.
_SAMPLE_RATE, _WINDOW, _HOP, _MEL_BANDS, _LONGEST_SECONDS = 16000, 400, 160, 80, 30
_WAVEFORMS = 32  # In a batch.
_SETTINGS = ("batch_size", "num_threads", "device", "seed")  # The options that go to Pipeline.


class Defaults(NamedTuple):
    """How a command reads DATA, unless its options say otherwise."""

    images: int  # In a batch.
    clips: int  # In a batch.
    frames: int  # In a clip.
    fills: bool  # Whether samples are repeated to fill a short batch. Clips never are.


class Target(NamedTuple):
    """The pipeline that a command runs, and where it came from."""

    pipe: Pipeline
    title: str
    started: float  # When the clock for its first batch started, by time.perf_counter.
    data: Data | None = None  # None for the user's own pipeline.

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
    """The pipeline that a command's options ask for. It is closed afterwards."""
    given = {key: value for key, value in vars(options).items() if value is not None}
    settings = {key: given[key] for key in _SETTINGS if key in given}
    if names_script(options.data):
        if wrong := [key for key in (*DATA_OPTIONS, "size", "frames") if key in given]:
            raise ArgumentError(f"{flag_of(wrong[0])} is for DATA. Give a function its own --arg")
        with scripted(options.data, options.arg, settings) as pipe, closing(pipe):
            yield Target(pipe, options.data, time.perf_counter())
        return
    if options.arg:
        raise ArgumentError("--arg is for a function, as in script.py:NAME")
    data = recognise(options)
    if data.media == Media.VIDEO:
        frames = integer("--frames", given.get("frames", defaults.frames), 1)
        reader = {"sequence_length": frames, "sampling": "random"}
    elif "frames" in given:
        raise ArgumentError("--frames is only for videos")
    else:
        reader = {"last_batch_policy": "fill", "pad_last_batch": False} if defaults.fills else {}
    batch_sizes = {Media.VIDEO: defaults.clips, Media.AUDIO: _WAVEFORMS}
    settings.setdefault("batch_size", batch_sizes.get(data.media, defaults.images))
    size = integer("--size", given["size"], 1, _LARGEST_SIZE) if "size" in given else None
    with hiding_nodes():
        target = _recipe(data, size, reader, settings)
        with closing(target.pipe):
            yield target


def _recipe(
    data: Data, size: int | None, reader: dict[str, Any], settings: dict[str, Any]
) -> Target:
    """A usual training pipeline for the data. Arrays that are not images are only read."""
    started = time.perf_counter()
    with Pipeline(**settings, on_error="skip", distributed=False) as pipe:
        edges = data.declare(random_shuffle=True, **reader)
        labels = [] if edges.labels is None else [edges.labels]
        samples = _log_mel(edges.samples) if data.media == Media.AUDIO else edges.decoded()
        if samples.info.is_images:
            pipe.set_outputs(*_augmented(samples, edges, labels, size or _SIZE))
        elif size:
            raise ArgumentError("--size is only for images and videos")
        else:
            pipe.set_outputs(samples, *labels)
    return Target(pipe, str(data), started, data)


def _log_mel(files: Edge) -> Edge:
    """The features of the start of each audio file, padded to the longest in their batch."""
    sound = fn.decoders.audio(
        files, sample_rate=_SAMPLE_RATE, downmix=True, duration=_LONGEST_SECONDS
    )
    power = fn.spectrogram(sound, nfft=_WINDOW, window_step=_HOP, window_fn="hann")
    return fn.pad(fn.to_decibels(fn.mel_filter_bank(power, nfilter=_MEL_BANDS)))


def _augmented(images: Edge, edges: Edges, labels: list[Edge], size: int) -> list[Edge]:
    """The outputs of the ImageNet recipe. Any masks and boxes follow the images."""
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
