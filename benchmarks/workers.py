"""Compares external_source(num_workers=) with torch's DataLoader, on a data set that is slow.

Each sample takes 10 ms, by sleeping or by computing, and is a 224x224 RGB image with a label. An
epoch's time includes starting its workers, and the two loaders take turns.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch

from rocal import Pipeline, fn
from rocal.plugin.pytorch import TorchLoader

SECONDS_A_SAMPLE = 0.01
BATCH_SIZE = 32
SHAPE = (224, 224, 3)


def compute(seconds: float) -> None:
    end = time.process_time() + seconds
    while time.process_time() < end:
        pass


class SlowDataset(torch.utils.data.Dataset[Any]):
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
    torch_loader = partial(
        torch.utils.data.DataLoader, batch_size=BATCH_SIZE, shuffle=True, persistent_workers=True
    )
    print("| A sample | Workers | rocal, samples/s | DataLoader | Ratio |\n|---|--:|--:|--:|--:|")
    for workers in args.workers:
        for spend, doing in [(time.sleep, "Sleeps"), (compute, "Computes")]:
            busy = workers if spend is time.sleep else min(workers, torch.get_num_threads())
            dataset = SlowDataset(args.batches * BATCH_SIZE * busy, spend)
            loaders = rocal_loader(dataset, workers), torch_loader(dataset, num_workers=workers)
            rounds = [[rate(loader) for loader in loaders] for _ in range(args.rounds)]
            ours, theirs = map(statistics.median, zip(*rounds, strict=True))
            print(f"| {doing} | {workers} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.2f}x |")


if __name__ == "__main__":
    main()
