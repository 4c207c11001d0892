"""Runs a training recipe for a long time over mixed files, 1% of them damaged. Linux only.

The files come from a list, a zip file, tar shards on a web server, TFRecords and a Python data set
with a worker, in five different orders. The cache has room for half of the remote shards.

It fails unless all of these hold:

- Each gauge is flat. The run is cut into tenths, each with its median. The lowest of tenths 8 to 10
  may not pass the highest of tenths 3 to 5: by over 2% for memory, or at all for the rest.
- No undamaged file was skipped.
- Each damaged file that Pillow or rocal's whole decode rejects was skipped, unless the damage
  changed no pixel, or is below a JPEG or WebP file's first row, where a window may not reach.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections import Counter, deque
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from soak_data import (
    DAMAGES,
    FORMATS,
    Damaged,
    read_sources,
    web_server,
    write_images,
    write_sources,
)

from rocal import DataError, Pipeline, fn, pipeline_def

MEMORY_SLACK = 1.02
SAMPLES_A_TENTH = 20


@pipeline_def(on_error="skip")
def training(paths: list[Path], folder: Path, url: str):
    files, labels = read_sources(paths, folder, url)
    images = fn.trivial_augment(fn.random_resized_crop(fn.decoders.image(files), size=224))
    images = fn.crop_mirror_normalize(
        images,
        mirror=fn.random.coin_flip(),
        mean=[123.7, 116.3, 103.5],
        std=[58.4, 57.1, 57.4],
        output_layout="NCHW",
        output_dtype="float16",
    )
    return fn.random_erasing(images, probability=0.25), labels


def resident_mib(process: int | str) -> float:
    try:
        pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
    except (FileNotFoundError, ProcessLookupError):  # A worker has just ended.
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def child_processes() -> list[int]:
    lists = (path.read_text() for path in Path("/proc/self/task").glob("*/children"))
    return [int(process) for each in lists for process in each.split()]


def gauges(pipe: Pipeline, server: int) -> dict[str, float]:
    stats, helpers = pipe.stats(), [each for each in child_processes() if each != server]
    found = {
        "RSS MiB": resident_mib("self"),
        "host pool MiB": stats["host_bytes"] / 2**20,
        "helpers": len(helpers),
        "helpers' MiB": sum(map(resident_mib, helpers)),
    }
    if "device_bytes" in stats:
        found["GPU pool MiB"] = stats["device_bytes"] / 2**20
        if shutil.which("nvidia-smi"):  # It also sees streams, events and kernels.
            query = ["nvidia-smi", "-i", "0", "--query-gpu=memory.used", "--format=csv,nounits"]
            used = subprocess.run(query, capture_output=True, text=True).stdout.split()
            if used and used[-1].isdigit():
                found["whole GPU MiB"] = int(used[-1])
    # Workers have a file open now and then, so the least of several counts is taken.
    descriptors = min(open_descriptors() for _ in range(20))
    return found | {"threads": len(os.listdir("/proc/self/task")), "descriptors": descriptors}


def open_descriptors() -> int:
    time.sleep(0.001)
    return len(os.listdir("/proc/self/fd"))


def soak(
    pipe: Pipeline, seconds: float, checkpoint: Path, server: int
) -> Iterator[dict[str, float]]:
    """Yields each tenth's medians."""

    def endless() -> Iterator[object]:
        while True:
            yield from pipe

    batches = endless()
    kept = deque([next(batches)], maxlen=3)
    for _ in range(10):
        started, before, samples = time.monotonic(), pipe.stats()["samples"], []
        while (elapsed := time.monotonic() - started) < seconds / 10:
            kept.append(next(batches))
            if elapsed >= len(samples) * seconds / 10 / SAMPLES_A_TENTH:
                samples.append(gauges(pipe, server))
                checkpoint.write_text(json.dumps(pipe.state_dict()))
        rate = (pipe.stats()["samples"] - before) / elapsed
        medians = {name: np.median([each[name] for each in samples]) for name in samples[0]}
        yield {"epoch": pipe.state_dict()["epoch"], "images/s": rate} | medians


def growth(tenths: list[dict[str, float]]) -> Iterator[str]:
    for name in tenths[0].keys() - {"epoch", "images/s"}:
        values = [tenth[name] for tenth in tenths]
        early, late = max(values[2:5]), min(values[7:])
        if late > early * (MEMORY_SLACK if name.endswith("MiB") else 1):
            yield f"{name} grew from {early:,.0f} to {late:,.0f}"


def by_rocal(path: Path, first_row: bool = False) -> np.ndarray | None:
    """The pixels, or None if the file is rejected."""
    (listing := path.with_suffix(".txt")).write_text(f"{path.name} 0\n")
    with Pipeline(1, num_threads=1, device="cpu") as pipe:
        images = fn.decoders.image(fn.readers.file(file_list=listing)[0])
        pipe.set_outputs(fn.crop(images, crop=(1, 1), crop_pos_y=0) if first_row else images)
    try:
        return np.array(next(iter(pipe))[0][0])
    except DataError:
        return None
    finally:
        pipe.close()


def pillow_accepts(path: Path) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path) as image:
            image.load()
    except Exception:  # Each of its parsers raises what it happens to.
        return False
    return True


def verdict(file: Damaged, skipped: bool) -> str:
    pixels = by_rocal(file.path)
    if skipped:
        return "skipped" if pixels is None else "WRONG"
    if pixels is None:
        stops_early = FORMATS[file.format][1] in ("JPEG", "WEBP") and file.damage.endswith("bytes")
        deep = stops_early and by_rocal(file.path, first_row=True) is not None
        return "below window" if deep else "WRONG"
    if np.array_equal(pixels, by_rocal(file.original)):
        return "same pixels"
    return "well formed" if pillow_accepts(file.path) else "WRONG"


def judge_skips(damaged: list[Damaged], skipped: set[Path]) -> Iterator[str]:
    """Prints the counts, and yields what is wrong."""
    counts: Counter[tuple[str, str]] = Counter()
    for file in damaged:
        found = verdict(file, file.path in skipped)
        counts[file.damage, found] += 1
        if found == "WRONG":
            fate = "skipped, yet decodes whole" if file.path in skipped else "not skipped"
            yield f"{file.path.name} ({file.format}, {file.damage}) was {fate}"
    verdicts = ("skipped", "below window", "same pixels", "well formed", "WRONG")
    print_row("damage", *verdicts)
    for damage in DAMAGES:
        print_row(damage, *(counts[damage, each] for each in verdicts))
    undamaged = skipped - {file.path for file in damaged}
    print(f"undamaged files skipped: {len(undamaged)}")
    yield from (f"{path.name} is undamaged, and was skipped" for path in sorted(undamaged))


def print_row(*cells: str | float) -> None:
    print(*(f"{c:>13}" if isinstance(c, str) else f"{c:13,.0f}" for c in cells), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("data", type=Path, help="a folder with JPEG photos in or under it")
    parser.add_argument("--minutes", type=float, default=20)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--files", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    photos = sorted(p for p in args.data.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        parser.error(f"{args.data} has no JPEG files")
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)

    with tempfile.TemporaryDirectory() as name:
        folder, started = Path(name).resolve(), time.monotonic()
        paths, damaged = write_images(photos, folder, args.files, args.seed)
        write_sources(paths, folder)
        print(f"{args.files} files, {len(damaged)} damaged, in {time.monotonic() - started:.0f} s")
        remote_bytes = sum(path.stat().st_size for path in (folder / "web").iterdir())
        os.environ["ROCAL_CACHE_DIR"] = str(folder / "cache")
        os.environ["ROCAL_REMOTE_CACHE_GB"] = str(remote_bytes / 2e9)
        with web_server(folder / "web") as (url, server):
            pipe = training(paths, folder, url, batch_size=args.batch_size, device=args.device)
            print(pipe.explain().splitlines()[0])
            tenths = list(soak(pipe, 60 * args.minutes, folder / "state.json", server))
            pipe.close()
        skipped = {paths[each.index] for each in pipe.skipped}
        problems = [*judge_skips(damaged, skipped), *growth(tenths)]
    print_row("tenth", *tenths[0])
    for number, tenth in enumerate(tenths, 1):
        print_row(number, *tenth.values())
    if not tenths[1]["epoch"]:  # Pools grow until they have met the largest images.
        problems.append("too short to warm up for an epoch: give more --minutes or fewer --files")
    print("\n".join(f"FAILED: {problem}" for problem in problems) or "Passed")
    sys.exit(bool(problems))


if __name__ == "__main__":
    main()
