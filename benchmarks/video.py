"""16-frame clips of stride 2, resized to 224, beside torchcodec or PyNvVideoCodec.

    python benchmarks/video.py DATA --cases random sliding
    python benchmarks/video.py DATA --device gpu --cases random whole --beside OLD

"random" takes one clip from anywhere in each video, "sliding" every clip in order, and "whole"
every frame once. OLD is a folder with another build of rocal, as for releases.py.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import recipe
import video_peers
from video_files import (
    BATCH_SIZE,
    FRAMES,
    SIDE,
    SIZES,
    STRIDE,
    VIDEO_FRAMES,
    make_videos,
    write_copies,
)

from rocal import fn, pipeline_def

CLIPS = {
    "random": {"sampling": "random", "stride": STRIDE, "random_shuffle": True},
    "sliding": {"stride": STRIDE},
    "whole": {"step": FRAMES},
}
NVIDIA_THREADS = [4, 8, 16, 28, 40]
WARM_UP_BATCHES, LEAST_BATCHES = 4, 8

Runs = dict[str, Callable[[], float]]
seconds_spent = defaultdict[str, float](float)  # By rocal's plain runs on the CPU.


@pipeline_def(batch_size=BATCH_SIZE)
def from_files(folder: Path, case: str, mode: str):
    clips = fn.readers.video(FRAMES, file_root=folder / "files", decoder_mode=mode, **CLIPS[case])
    return fn.resize(clips, size=(SIDE, SIDE)), clips.labels


@pipeline_def(batch_size=BATCH_SIZE)
def from_shards(folder: Path, case: str, mode: str):
    samples = fn.readers.webdataset(folder / "shards", random_shuffle=True)
    clips = fn.decoders.video(
        samples["mp4"], FRAMES, sampling=case, stride=STRIDE, decoder_mode=mode
    )
    return fn.resize(clips, size=(SIDE, SIDE)), samples["cls"]


def half_busy(batches: Iterator[Any]) -> Iterator[Any]:
    """Spends half of the consumer's time in pure Python: as long as it last waited for a batch."""
    while True:
        started = time.perf_counter()
        batch = next(batches)
        until = 2 * time.perf_counter() - started
        while time.perf_counter() < until:
            pass
        yield batch


def clip_rate(batches: Iterator[Any], seconds: float, group: int = 1) -> float:
    recipe.rate(batches, BATCH_SIZE, 0, max(group, WARM_UP_BATCHES), warm_up=seconds / 4)
    started, count = time.perf_counter(), 0
    while count < LEAST_BATCHES or count % group or time.perf_counter() - started < seconds:
        next(batches)
        count += 1
    return count * BATCH_SIZE / (time.perf_counter() - started)


def rocal_rate(args, case: str, mode: str, threads: int, make=from_files, consumer=iter) -> float:
    depth = max(2, threads // 2)  # Enough clips in flight for every core.
    options = {"device": args.device, "num_threads": threads, "prefetch_queue_depth": depth}
    with closing(make(args.folder, case, mode, **options)) as pipe:
        batches = consumer(recipe.rocal_batches(pipe))
        recipe.fill_pools(pipe, batches, args.seconds / 4)
        rate = clip_rate(batches, args.seconds)
        counts = pipe.stats()
    if (make, consumer) == (from_files, iter):
        for key in ("video_decoder_seconds", "video_worker_seconds", "work_thread_seconds"):
            seconds_spent[key] += counts.get(key, 0)
        seconds_spent["python"] += counts["next_seconds"] - counts.get("wait_seconds", 0)
    return rate


def in_another_process(args, *arguments: object, build: Path | None = None) -> list[float]:
    paths = os.pathsep.join(filter(None, [str(build or ""), os.environ.get("PYTHONPATH")]))
    command = [sys.executable, *sys.argv, "--folder", args.folder, "--only", *map(str, arguments)]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths}, text=True)
    return [*map(float, printed.splitlines()[-1].split())]


def only(args, who: str, case: str) -> list[float]:
    """In that other process."""
    if who != "nvidia":
        return [rocal_rate(args, case, mode, args.threads) for mode in ("software", "hardware")]
    read = video_peers.whole_file if case == "whole" else video_peers.random_clip
    paths, clips = (
        sorted(args.folder.glob("files/*")),
        VIDEO_FRAMES / FRAMES if case == "whole" else 1,
    )
    return [
        clips * each
        for each in video_peers.nvidia_rates(paths, read, NVIDIA_THREADS, args.seconds / 2)
    ]


def on_cpu(args, case: str) -> None:
    timed = partial(rocal_rate, args, case, "software", args.threads)
    runs: Runs = {"rocal": timed}
    if case == "random":
        runs["rocal, from tar shards"] = partial(timed, make=from_shards)
        runs["rocal, consumer half in Python"] = partial(timed, consumer=half_busy)
    paths = sorted(args.folder.glob("files/*"))

    def peer(inside: bool) -> float:
        batches = video_peers.torchcodec_batches(paths, args.threads, case == "sliding", inside)
        return clip_rate(batches, args.seconds, group=args.threads)

    runs["torchcodec, resizing in the decoder"] = partial(peer, True)
    runs["torchcodec, resizing afterwards"] = partial(peer, False)
    seconds_spent.clear()
    recipe.compare(runs, args.rounds, "clips")
    inside = seconds_spent.pop("video_decoder_seconds")
    print(f"FFmpeg's decoder takes {inside / sum(seconds_spent.values()):.0%} of rocal's time")


def on_gpu(args, case: str) -> None:
    timed, modes = partial(rocal_rate, args, case), ("auto", "hardware", "software")
    modes = modes if case == "random" else modes[:2]
    runs: Runs = {f"rocal, {mode}": partial(timed, mode, args.threads) for mode in modes}
    if case == "random":
        runs["rocal, auto, from tar shards"] = partial(timed, "auto", args.threads, from_shards)
        runs["rocal, auto, 4 threads"] = partial(timed, "auto", 4)
    first = recipe.compare(runs, args.rounds, "clips")["rocal, auto"]

    def show(names: list[str], rates: list[float]) -> None:
        for name, rate in zip(names, rates, strict=True):
            print(f"{name:44} {rate:9,.1f} clips/s  first row is {first / rate:.2f}x")

    if args.beside and case == "random":
        names = [f"{args.beside.name}, {mode}" for mode in ("software", "hardware")]
        show(names, in_another_process(args, "rocal", case, build=args.beside))
    if importlib.util.find_spec("PyNvVideoCodec"):
        names = [f"PyNvVideoCodec, {count} threads" for count in NVIDIA_THREADS]
        show(names, in_another_process(args, "nvidia", case))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of photos to make videos from")
    parser.add_argument("--videos", type=Path, default=Path("build/videos"), help="to keep them")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--cases", nargs="+", choices=CLIPS, default=["random"])
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=[*SIZES])
    parser.add_argument("--beside", type=Path, help="a folder with another rocal")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("--only", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.only:
        return print(*only(args, *args.only))
    for name in args.sizes:
        with tempfile.TemporaryDirectory() as folder:
            args.folder, os.environ["ROCAL_CACHE_DIR"] = Path(folder), f"{folder}/cache"
            write_copies(make_videos(args.data, args.videos, name), args.folder)
            index_shards(args)
            for case in args.cases:
                print(f"{case} clips of H.264 at {name}, {args.threads} cores, {args.device}")
                (on_gpu if args.device == "gpu" else on_cpu)(args, case)


def index_shards(args) -> None:
    """A reader indexes its files when it is built, and a decoder in its first epoch."""

    @pipeline_def(batch_size=64, device="cpu")
    def numbers():
        return fn.decoders.video(
            fn.readers.webdataset(args.folder / "shards")["mp4"], 1
        ).frame_numbers

    with closing(numbers()) as pipe:
        list(pipe)


if __name__ == "__main__":
    main()
