"""Compares `num_workers=` with torch's DataLoader. An epoch's time includes starting its workers,
and the loaders take turns.

    python benchmarks/workers.py
    python benchmarks/workers.py --function DATA

The first runs external_source on a data set that is slow. Each sample takes 10 ms, by sleeping or
by computing, and is a 224x224 RGB image with a label.

The second runs python_function on photos: decoding, a random resized crop to 224, an elastic
distortion in NumPy and OpenCV such as Albumentations has, and normalising. It fails unless every
number of workers gives the same batches.
"""

import argparse
import statistics
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import recipe
import torch
from torch.utils.data import DataLoader, Dataset
from torchvision.io import decode_image
from torchvision.transforms import v2

from rocal import Pipeline, fn
from rocal.plugin.pytorch import TorchLoader

SECONDS_A_SAMPLE = 0.01
BATCH_SIZE = 32
SHAPE = (224, 224, 3)


def compute(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


class SlowDataset(Dataset[Any]):
    def __init__(self, count: int, spend: Callable[[float], None]) -> None:
        self.count, self.spend = count, spend

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, index: int) -> tuple[Any, int]:
        self.spend(SECONDS_A_SAMPLE)
        return np.full(SHAPE, index % 256, np.uint8), index


def rocal_loader(dataset: SlowDataset, workers: int) -> Iterable[Any]:
    with Pipeline(BATCH_SIZE, device="cpu") as pipe:
        edges = fn.external_source(samples=dataset, num_workers=workers, random_shuffle=True)
        pipe.set_outputs(*edges)
    return TorchLoader(pipe, shapes=[SHAPE, None])


def rate(loader: Iterable[Any]) -> float:
    started = time.perf_counter()
    return sum(len(labels) for _, labels in loader) / (time.perf_counter() - started)


def elastic(image: Any) -> Any:
    """Albumentations' ElasticTransform, with its default sigma of 50 pixels."""
    height, width = image.shape[:2]
    noise = np.random.standard_normal((2, height, width)).astype(np.float32)
    down, across = (500 * cv2.GaussianBlur(each, (0, 0), 50) for each in noise)
    y, x = np.indices((height, width), np.float32)
    return cv2.remap(image, x + across, y + down, cv2.INTER_LINEAR)


class Photos(Dataset[Any]):
    def __init__(self, entries: recipe.Entries) -> None:
        self.entries, self.crop = entries, v2.RandomResizedCrop(SHAPE[0])
        self.normalize = v2.Normalize(recipe.MEAN, recipe.STD)

    def __len__(self) -> int:
        return len(self.entries)

    def __getitem__(self, index: int) -> tuple[Any, int]:
        path, label = self.entries[index]
        image = self.crop(decode_image(path, "RGB")).permute(1, 2, 0).contiguous().numpy()
        return self.normalize(torch.from_numpy(elastic(image)).permute(2, 0, 1).float()), label


def function_loader(file_list: Path, workers: int, device: str) -> TorchLoader:
    with Pipeline(BATCH_SIZE, device=device) as pipe:
        files, labels = fn.readers.file(file_list=file_list, random_shuffle=True)
        images = fn.random_resized_crop(fn.decoders.image(files), size=SHAPE[0])
        images = fn.python_function(images, function=elastic, num_workers=workers)
        images = fn.crop_mirror_normalize(
            images, crop=SHAPE[0], mean=recipe.MEAN, std=recipe.STD, output_layout="NCHW"
        )
        pipe.set_outputs(images, labels)
    return TorchLoader(pipe)


def compare_functions(args: argparse.Namespace) -> None:
    cv2.setNumThreads(0)  # As Albumentations advises for a DataLoader.
    counts, sums = args.workers or [1, 2], set()
    with tempfile.TemporaryDirectory() as folder:
        few = recipe.write_list(recipe.repeated_entries(args.function, 2 * BATCH_SIZE), folder)
        for workers in [0, *counts]:
            batches = function_loader(few, workers, args.device)
            sums.add(tuple(zlib.crc32(images.cpu().numpy()) for images, _ in batches))
        assert len(sums) == 1, "the batches depend on the number of workers"

        # The turns of different counts alternate too, as their ratio is the result.
        loaders = []
        for workers in counts:
            entries = recipe.repeated_entries(args.function, args.batches * BATCH_SIZE * workers)
            ours = function_loader(recipe.write_list(entries, folder), workers, args.device)
            ours.pipeline.build()
            peer = partial(DataLoader, Photos(entries), BATCH_SIZE, True, num_workers=workers)
            loaders += [ours, peer(persistent_workers=True)]
        rounds = [[rate(loader) for loader in loaders] for _ in range(args.rounds)]
    rates = np.median(rounds, axis=0).reshape(-1, 2)
    print(f"0 and {counts} workers give the same batches.")
    print(f"| Workers | rocal, images/s | Beside {counts[0]} | DataLoader, persistent workers |")
    print("|--:|--:|--:|--:|")
    for workers, (own, theirs) in zip(counts, rates, strict=True):
        peer_cell = f"{theirs:.0f} ({own / theirs:.2f}x)"
        print(f"| {workers} | {own:.0f} | {own / rates[0, 0]:.2f}x | {peer_cell} |")


def compare_sources(args: argparse.Namespace) -> None:
    print("| A sample | Workers | rocal, samples/s | DataLoader | With persistent workers |")
    print("|---|--:|--:|--:|--:|")
    for workers in args.workers or [2, 8]:
        for spend, doing in [(time.sleep, "Sleeps"), (compute, "Computes")]:
            busy = workers if spend is time.sleep else min(workers, torch.get_num_threads())
            dataset = SlowDataset(args.batches * BATCH_SIZE * busy, spend)
            peer = partial(DataLoader, dataset, BATCH_SIZE, shuffle=True, num_workers=workers)
            loaders = rocal_loader(dataset, workers), peer(), peer(persistent_workers=True)
            rounds = [[rate(loader) for loader in loaders] for _ in range(args.rounds)]
            ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
            cells = " | ".join(f"{each:.0f} ({ours / each:.2f}x)" for each in theirs)
            print(f"| {doing} | {workers} | {ours:.0f} | {cells} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--function", type=Path, metavar="DATA", help="a folder for each class")
    parser.add_argument("--device", default="cpu", help="of the pipeline with the function")
    parser.add_argument("--workers", type=int, nargs="+", help="2 and 8, or for --function 1 and 2")
    parser.add_argument(
        "--batches", type=int, help="in an epoch, for each worker: 8, or 4 on a GPU"
    )
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    args.batches = args.batches or (8 if args.device == "cpu" else 4)
    (compare_functions if args.function else compare_sources)(args)


if __name__ == "__main__":
    main()
