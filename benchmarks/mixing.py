"""How well the order by blocks mixes classes, beside a full shuffle.

    python benchmarks/mixing.py

The data set has ImageNet's size and 1,000 classes. It is stored sorted by class, or shuffled once.
Only labels are read. Each figure is the mean number of different classes in so many samples of one
rank's epoch.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

from rocal import fn, pipeline_def

SAMPLES, CLASSES = 1_281_167, 1000
STRETCHES = (64, 256, 1024, 4096, 65536)


@pipeline_def(batch_size=4096, device="cpu", seed=1)
def labels_of(file_list: Path, block_size: int):
    return fn.readers.file(file_list=file_list, random_shuffle=True, shuffle_block_size=block_size)[
        1
    ]


def classes_in(labels: np.ndarray, count: int) -> float:
    stretches = np.sort(labels[: len(labels) // count * count].reshape(-1, count))
    return 1 + np.count_nonzero(np.diff(stretches)) / len(stretches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--block-sizes", type=int, nargs="+", default=[1, 38, 8])
    given = parser.parse_args()
    by_class = np.arange(SAMPLES) * CLASSES // SAMPLES
    layouts = {"sorted": by_class, "shuffled": np.random.default_rng(0).permutation(by_class)}
    print(f"{'stored':10}{'block size':>12}" + "".join(f"{count:>9,}" for count in STRETCHES))
    with tempfile.TemporaryDirectory() as folder:
        for layout, stored in layouts.items():
            path = Path(folder, f"{layout}.txt")
            path.write_text(
                "".join(f"{n}.jpg {label}\n" for n, label in enumerate(stored.tolist()))
            )
            for size in given.block_sizes:
                labels = np.concatenate([batch.numpy() for (batch,) in labels_of(path, size)])
                counts = "".join(f"{classes_in(labels, count):9.1f}" for count in STRETCHES)
                print(f"{layout:10}{size:12}{counts}")


if __name__ == "__main__":
    main()
