"""Runs a training recipe for a long time over mixed files, 1% of them damaged. Linux only.

It fails unless all of these hold:

- Each gauge is flat. The run is cut into tenths, each with its median. The lowest of tenths 8 to 10
  may not pass the highest of tenths 3 to 5: by over 2% for memory, or at all for the rest.
- No sound file was skipped.
- Each damaged file that Pillow or rocal's whole decode rejects was skipped, unless the damage
  changed no pixel or is in a JPEG file below its first row,
  where a window may not reach.
"""

import argparse
import io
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
from typing import NamedTuple

import cv2
import numpy as np
from PIL import Image

from rocal import DataError, Pipeline, fn, pipeline_def

# Pillow's mode, format and options.
FORMATS = {
    "baseline": ("RGB", "JPEG", {"quality": 90}),
    "progressive": ("RGB", "JPEG", {"progressive": True}),
    "grey": ("L", "JPEG", {}),
    "cmyk": ("CMYK", "JPEG", {}),
    "png": ("RGB", "PNG", {"compress_level": 1}),
    "webp": ("RGB", "WEBP", {"method": 0}),
    "bmp": ("RGB", "BMP", {}),
    "tiff": ("RGB", "TIFF", {"compression": "tiff_lzw"}),
    "gif": ("P", "GIF", {}),
}
# For each format, how many files in a thousand have each size. None is the photo's own.
SIZES = {(1, 1): 10, (3, 2): 10, (1, 700): 10, (900, 2): 10, (61, 47): 50, None: 900}
SIZES |= {(1920, 1080): 8, (4000, 3000): 2}
BASELINE_SHARE = 0.75
PHOTOS_A_FORMAT = 12
DAMAGES = ("cut short", "header bytes", "data bytes", "empty", "garbage")
HEADER_BYTES = 200
MEMORY_SLACK = 1.02
SAMPLES_A_TENTH = 20


class Damaged(NamedTuple):
    path: Path
    original: Path
    format: str
    damage: str


def encode(photo: Path, format: str, size: tuple[int, int] | None) -> bytes:
    mode, container, options = FORMATS[format]
    image = Image.open(photo).convert("RGB")
    image = image.resize(size or image.size, Image.BILINEAR).convert(mode, dither=Image.NONE)
    image.save(file := io.BytesIO(), container, **options)
    return file.getvalue()


def spoil(file: bytes, damage: str, rng: np.random.Generator) -> bytes:
    if damage == "cut short":
        return file[: rng.integers(1, len(file))]
    if damage == "empty":
        return b""
    if damage == "garbage":  # Half keep their signature.
        return file[: rng.choice([0, 12])] + rng.bytes(len(file))
    spoilt = np.frombuffer(file, np.uint8).copy()
    span = (0, HEADER_BYTES) if damage == "header bytes" else (HEADER_BYTES, len(file))
    places = rng.integers(*span, rng.integers(1, 9))
    spoilt[places] ^= rng.integers(1, 256, len(places), np.uint8)
    return spoilt.tobytes()


def write_data(photos: list[Path], folder: Path, count: int, seed: int) -> list[Damaged]:
    """Class folders under folder / "data". Sound files are links to a few hundred originals."""
    rng = np.random.default_rng(seed)
    originals: dict[Path, float] = {}
    for format in FORMATS:
        share = (
            BASELINE_SHARE if format == "baseline" else (1 - BASELINE_SHARE) / (len(FORMATS) - 1)
        )
        for size, weight in SIZES.items():
            copies = 1 if size else PHOTOS_A_FORMAT
            for copy in range(copies):
                path = folder / f"{format}-{'x'.join(map(str, size or [copy]))}"
                path.write_bytes(encode(photos[rng.integers(len(photos))], format, size))
                originals[path] = share * weight / copies

    paths = [folder / "data" / f"class{index % 10}" / f"{index}.jpg" for index in range(count)]
    for path in paths[:10]:
        path.parent.mkdir(parents=True)
    damaged = []
    for index, path in enumerate(paths[: count // 100]):
        format, damage = list(FORMATS)[index % len(FORMATS)], DAMAGES[index % len(DAMAGES)]
        original = folder / f"{format}-{rng.integers(PHOTOS_A_FORMAT)}"
        path.write_bytes(spoil(original.read_bytes(), damage, rng))
        damaged.append(Damaged(path, original, format, damage))
    weights = np.array(list(originals.values()))
    drawn = rng.choice(list(originals), count, p=weights / weights.sum())
    for path, original in zip(paths[len(damaged) :], [*originals, *drawn], strict=False):
        path.hardlink_to(original)
    return damaged


@pipeline_def(on_error="skip")
def training(root: Path):
    files, labels = fn.readers.file(root, random_shuffle=True)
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


def gauges(pipe: Pipeline) -> dict[str, float]:
    stats, pages = pipe.stats(), int(Path("/proc/self/statm").read_text().split()[1])
    found = {
        "RSS MiB": pages * os.sysconf("SC_PAGE_SIZE") / 2**20,
        "host pool MiB": stats["host_bytes"] / 2**20,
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


def soak(pipe: Pipeline, seconds: float, checkpoint: Path) -> Iterator[dict[str, float]]:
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
                samples.append(gauges(pipe))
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
        flipped_jpeg = FORMATS[file.format][1] == "JPEG" and file.damage.endswith("bytes")
        deep = flipped_jpeg and by_rocal(file.path, first_row=True) is not None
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
    sound = skipped - {file.path for file in damaged}
    print(f"sound files skipped: {len(sound)}")
    yield from (f"{path.name} is sound, and was skipped" for path in sorted(sound))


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
        damaged = write_data(photos, folder, args.files, args.seed)
        print(f"{args.files} files, {len(damaged)} damaged, in {time.monotonic() - started:.0f} s")
        pipe = training(folder / "data", batch_size=args.batch_size, device=args.device)
        print(pipe.explain().splitlines()[0])
        tenths = list(soak(pipe, 60 * args.minutes, folder / "state.json"))
        pipe.close()
        skipped = {folder / "data" / each.path for each in pipe.skipped}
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
