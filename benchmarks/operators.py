"""Each op's time for a batch of 224x224 RGB uint8 images, as a Markdown table.

On the CPU it is one thread's, beside OpenCV's or torchvision's. On a GPU it is the kernels', beside
a copy of as many bytes as the op reads and writes.
"""

import argparse
import math
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import cv2
import kernels
import numpy as np
import recipe
import torch
from operator_cases import CASES, Case

from rocal import Pipeline, fn
from rocal.backends.base import Backend
from rocal.backends.tasks import StageTask
from rocal.runtime.scheduler import Scheduler

ROUNDS = 9


def prepare(
    case: Case, file_list: Path, device: str, batch_size: int
) -> tuple[Callable[[], None], np.ndarray, int]:
    """A function that runs the op's stages on one batch, that batch, and its result's bytes."""
    with Pipeline(batch_size, num_threads=1, device=device, prefetch_queue_depth=1) as pipe:
        jpegs, labels = fn.readers.file(file_list=file_list)
        images = fn.random_resized_crop(fn.decoders.image(jpegs), size=recipe.SIZE)
        pipe.set_outputs(case.ours(images, labels), images)
    prefetcher = pipe.engine.open()
    prefetcher.maker.in_flight, backend, waves = 1, prefetcher.backend, []
    run, backend.run = backend.run, lambda *wave: waves.append(wave) or run(*wave)
    result, source = next(iter(pipe))
    waves = waves[: len(pipe.engine.program.waves)]
    prefetcher.scheduler.cancel()
    inputs = source._output.images

    def replay() -> None:
        for tasks, rows, *_ in waves:
            own = [t for t in tasks if isinstance(t, StageTask) and t.target is not inputs]
            finish(backend, run(own, rows))

    replay.pipe = pipe
    return replay, source.numpy(), result._output.images.nbytes


def finish(backend: Backend, steps) -> None:
    with backend.active():
        Scheduler(backend, math.inf).run(steps)


def cpu_seconds(run: Callable[[], object]) -> float:
    started = time.process_time()
    run()
    return time.process_time() - started


def cpu_row(case: Case, replay: Callable[[], None], images: np.ndarray, _: int) -> str:
    if not case.peer:
        return f"{min(cpu_seconds(replay) for _ in range(ROUNDS)) * 1e3:.2f} | none | |"
    peer = case.peer.prepare(images)
    ours, theirs = np.min([(cpu_seconds(replay), cpu_seconds(peer)) for _ in range(ROUNDS)], axis=0)
    return f"{ours * 1e3:.2f} | {case.peer.name} | {theirs * 1e3:.2f} | {theirs / ours:.1f}x"


def gpu_row(bandwidth: float, case: Case, replay, images: np.ndarray, written: int) -> str:
    replay()
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(ROUNDS):
            replay()
    events = (event for event in profile.key_averages() if "Memcpy" not in event.key)
    seconds = sum(event.device_time_total for event in events) / ROUNDS / 1e6
    return f"{seconds * 1e6:.0f} | {(images.nbytes + written) / seconds / bandwidth:.0%}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEG files")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--only", nargs="+", default=[""], help="parts of the ops' names")
    args = parser.parse_args()
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    if args.device == "cpu":
        batch_size, row = 64, cpu_row
        print("| Op | ms for 64 | Peer | Its ms | rocal's speed |\n|---|--:|---|--:|--:|")
    else:
        batch_size, row = 256, partial(gpu_row, kernels.copy_bandwidth())
        print("| Op | us for 256 | Of copy bandwidth |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        file_list = recipe.write_list(recipe.repeated_entries(args.data, batch_size), folder)
        for name, case in CASES.items():
            if any(part in name for part in args.only):
                prepared = prepare(case, file_list, args.device, batch_size)
                print(f"| {name} | {row(case, *prepared)} |")


if __name__ == "__main__":
    main()
