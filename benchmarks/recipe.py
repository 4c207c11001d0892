"""The ImageNet training recipe in rocal and in its peers, and a fair way to time them.

Shuffle, decode, antialiased random resized crop to 224, flip, normalise, NCHW float32.
"""

import argparse
import os
import statistics
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import torch
from PIL import Image

from rocal import Pipeline, fn, pipeline_def

SIZE = 224
MEAN = [255 * value for value in (0.485, 0.456, 0.406)]
STD = [255 * value for value in (0.229, 0.224, 0.225)]
WARM_UP_SECONDS = 1.0  # Long enough to use up what a loader prefetched while it was not timed.

Entries = list[tuple[str, int]]
Batches = Iterator[tuple[Any, Any]]


def arguments(description: str | None) -> argparse.ArgumentParser:
    """Those of a script that times rocal beside its peers."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="class folders of JPEG files")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--rounds", type=int, default=5)
    return parser


def repeated_entries(root: Path, count: int) -> Entries:
    """A folder's files, listed again and again. No loader here caches anything by name."""
    classes = sorted(folder for folder in root.resolve().iterdir() if folder.is_dir())
    once = [(str(f), label) for label, c in enumerate(classes) for f in sorted(c.iterdir())]
    return [once[index % len(once)] for index in range(count)]


def write_list(entries: Entries, folder: str) -> Path:
    path = Path(folder) / "list.txt"
    path.write_text("".join(f"{name} {label}\n" for name, label in entries))
    return path


@pipeline_def
def training_pipeline(
    file_list: Path, decoder_device: str | None = None, layout: str = "NCHW", dtype: str = "float32"
):
    jpegs, labels = fn.readers.file(
        file_list=file_list, random_shuffle=True, last_batch_policy="drop"
    )
    images = fn.random_resized_crop(fn.decoders.image(jpegs, device=decoder_device), size=SIZE)
    mirror = fn.random.coin_flip()
    images = fn.crop_mirror_normalize(
        images, mirror=mirror, mean=MEAN, std=STD, output_layout=layout, output_dtype=dtype
    )
    return images, labels


def endless(epochs: Iterable[Any]) -> Iterator[Any]:
    while True:
        yield from epochs


def rocal_batches(pipe: Pipeline) -> Batches:
    for batch in endless(pipe):
        yield tuple(map(torch.from_dlpack, batch))


def dali_batches(entries: Entries, batch_size: int, threads: int) -> Batches:
    from nvidia import dali

    @dali.pipeline_def(batch_size=batch_size, num_threads=threads, device_id=None, seed=1)
    def graph():
        files, labels = (list(column) for column in zip(*entries, strict=True))
        jpegs, labels = dali.fn.readers.file(files=files, labels=labels, random_shuffle=True)
        images = dali.fn.decoders.image_random_crop(jpegs, device="cpu")
        images = dali.fn.resize(images, size=[SIZE, SIZE], antialias=True)
        mirror = dali.fn.random.coin_flip()
        return dali.fn.crop_mirror_normalize(images, mirror=mirror, mean=MEAN, std=STD), labels

    pipe = graph()
    while True:
        yield pipe.run()  # Left in DALI's own buffers, which spares it a copy.


class Files(torch.utils.data.Dataset):
    def __init__(self, entries: Entries, load: Callable[[str], torch.Tensor]) -> None:
        self.entries, self.load = entries, load

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        path, label = self.entries[index]
        return self.load(path), label


def dataloader(
    dataset: Any,
    batch_size: int,
    workers: int,
    gpu: bool,
    collate: Callable[[Any], Any] | None = None,
) -> torch.utils.data.DataLoader:
    return torch.utils.data.DataLoader(
        dataset,
        batch_size,
        shuffle=True,
        num_workers=workers,
        collate_fn=collate,
        pin_memory=gpu,
        drop_last=True,
        persistent_workers=True,
        multiprocessing_context="fork",
    )


def dataloader_batches(
    entries: Entries,
    batch_size: int,
    workers: int,
    gpu: bool,
    normalize_on_gpu: bool = False,
    pillow: bool = False,
) -> Batches:
    """torchvision's fastest path is its own JPEG decoder and a SIMD resize of uint8 tensors. With
    `pillow` it is the path of ImageFolder, which most scripts take."""
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    augment = v2.Compose([v2.RandomResizedCrop(SIZE, antialias=True), v2.RandomHorizontalFlip()])
    place = "cuda" if normalize_on_gpu else "cpu"
    mean, std = (torch.tensor(values, device=place)[:, None, None] for values in (MEAN, STD))

    def normalize(images: torch.Tensor) -> torch.Tensor:
        return images.contiguous().float().sub_(mean).div_(std)

    def load(path: str) -> torch.Tensor:
        if pillow:
            image = v2.functional.pil_to_tensor(augment(Image.open(path).convert("RGB")))
        else:
            image = augment(decode_image(path, mode="RGB"))
        return image if normalize_on_gpu else normalize(image)

    for images, labels in endless(dataloader(Files(entries, load), batch_size, workers, gpu)):
        if gpu:
            images, labels = images.cuda(non_blocking=True), labels.cuda(non_blocking=True)
        yield normalize(images) if normalize_on_gpu else images, labels


def rate(
    batches: Iterator[Any],
    batch_size: int,
    seconds: float,
    group: int = 1,
    warm_up: float = WARM_UP_SECONDS,
) -> float:
    """Images a second. Worker processes finish together, so batches are counted by the `group`."""

    def consume(duration: float) -> float:
        started, count = time.perf_counter(), 0
        while count % group or time.perf_counter() - started < duration:
            next(batches)
            count += 1
        if torch.cuda.is_initialized():
            torch.cuda.current_stream().synchronize()
        return count * batch_size / (time.perf_counter() - started)

    next(batches)
    consume(warm_up)
    return consume(seconds)


def fill_pools(pipe: Pipeline, batches: Iterator[Any], seconds: float = WARM_UP_SECONDS) -> None:
    """Runs for `seconds` at a time until the memory stops growing. Pinning a GiB takes a second."""
    held = 0
    for _ in range(10):
        rate(batches, 1, 0, warm_up=seconds)
        earlier, held = held, pipe.stats()["host_bytes"]
        if held < 1.02 * earlier:
            return


def compare(
    runs: dict[str, Callable[[], float]], rounds: int, unit: str = "images"
) -> dict[str, float]:
    """Interleaves the runs and prints their medians, each as a ratio of the first's."""
    rates: dict[str, list[float]] = {name: [] for name in runs}
    for _ in range(rounds):
        for name, run in runs.items():
            rates[name].append(run())
    medians = {name: statistics.median(values) for name, values in rates.items()}
    first = next(iter(medians))
    for name, values in rates.items():
        print(
            f"{name:44} {medians[name]:9,.1f} {unit}/s ({min(values):,.1f} to {max(values):,.1f})"
            + ("" if name == first else f"  first row is {medians[first] / medians[name]:.2f}x")
        )
    return medians
