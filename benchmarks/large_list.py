"""Measures the start-up, memory and batches of fn.readers.file over long list files.

The entries repeat a thousand small JPEG files, under paths as long as ImageNet's. Each list is read
in a new process, whose time to the first batch includes importing rocal.
"""

import argparse
import multiprocessing
import re
import statistics
import tempfile
import time
from pathlib import Path

CLASSES = 1000
BATCH_SIZE = 256
STYLES = {"plain": "{} {}\n", "quoted": '"{}" {}\n', "windows": "{} {}\r\n"}


def write_images(root: Path) -> list[str]:
    import cv2
    import numpy as np

    rng = np.random.default_rng(0)
    names = [f"train/n{label:08}/n{label:08}_10026.JPEG" for label in range(CLASSES)]
    for name in names:
        (root / name).parent.mkdir(parents=True)
        cv2.imwrite(str(root / name), rng.integers(0, 256, (32, 32, 3), np.uint8))
    return names


def write_list(path: Path, names: list[str], entries: int, style: str) -> None:
    lines = "".join(STYLES[style].format(name, label) for label, name in enumerate(names))
    block = (lines.replace("/", "\\") if style == "windows" else lines).encode()
    with path.open("wb") as file:
        file.writelines([block] * (entries // CLASSES))


def measure(path: Path, batches: int) -> str:
    started = time.perf_counter()
    from rocal import Pipeline, fn

    with Pipeline(BATCH_SIZE, device="cpu") as pipe:
        files, labels = fn.readers.file(file_list=path, random_shuffle=True)
        pipe.set_outputs(fn.decoders.image(files), labels)
    loop = iter(pipe)
    next(loop)
    ready = time.perf_counter()
    pipe.state_dict()  # The first one hashes the names.
    marks = [time.perf_counter()]
    for _ in range(batches):
        if next(loop, None) is None:
            next(loop := iter(pipe))
        pipe.state_dict()
        marks.append(time.perf_counter())
    # Batches finish in bursts, so each time is the mean of ten.
    batch = statistics.median(b - a for a, b in zip(marks[::10], marks[10::10], strict=False)) / 10
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024
    return (
        f"{ready - started:.1f} s | {peak / 1e6:,.0f} MB | {marks[0] - ready:.2f} s | "
        f"{batch * 1e3:.1f} ms"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--entries", type=int, nargs="+", default=[14_000, 1_400_000, 14_000_000])
    parser.add_argument("--style", choices=STYLES, default="plain")
    parser.add_argument("--batches", type=int, default=500)
    args = parser.parse_args()
    print("| Entries | First batch | Peak RSS | First `state_dict()` | A batch and its state |")
    print("|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        names, path = write_images(Path(scratch)), Path(scratch, "list.txt")
        for entries in args.entries:
            write_list(path, names, entries, args.style)
            with multiprocessing.get_context("spawn").Pool(1) as process:
                print(
                    f"| {entries:,} | {process.apply(measure, (path, args.batches))} |", flush=True
                )


if __name__ == "__main__":
    main()
