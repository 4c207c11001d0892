"""Compares external_source(num_workers=) with torch's DataLoader, on a data set that is slow.

Each sample takes 10 ms, by sleeping or by computing, and is a 224x224 RGB image with a label. An
epoch's time includes starting its workers, and the loaders take turns.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, nargs="+", default=[2, 8])
    parser.add_argument("--batches", type=int, default=8, help="in an epoch, for each worker")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print("| A sample | Workers | rocal, samples/s | DataLoader | With persistent workers |")
    print("|---|--:|--:|--:|--:|")
    for workers in args.workers:
        for spend, doing in [(time.sleep, "Sleeps"), (compute, "Computes")]:
            busy = workers if spend is time.sleep else min(workers, torch.get_num_threads())
            dataset = SlowDataset(args.batches * BATCH_SIZE * busy, spend)
            peer = partial(DataLoader, dataset, BATCH_SIZE, shuffle=True, num_workers=workers)
            loaders = rocal_loader(dataset, workers), peer(), peer(persistent_workers=True)
            rounds = [[rate(loader) for loader in loaders] for _ in range(args.rounds)]
            ours, *theirs = map(statistics.median, zip(*rounds, strict=True))
            cells = " | ".join(f"{each:.0f} ({ours / each:.2f}x)" for each in theirs)
            print(f"| {doing} | {workers} | {ours:.0f} | {cells} |")


if __name__ == "__main__":
    main()
