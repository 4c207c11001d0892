"""Times this rocal beside other builds of it, such as an earlier release, in interleaved rounds.

    pip install --no-deps --target old rocal-0.1.0-*.whl
    python benchmarks/releases.py DATA --beside old --device gpu --cases recipe:32 dino:64

Each build runs in a process of its own, and only one of them has a pipeline at a time. A case is a
name, a batch size and perhaps one of the formats in formats.py, as in recipe:256:png. Those whose
names start with "train" feed ResNet-18 from 4 threads, and give its rate as a share of that on
synthetic data.
"""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import formats
import gpu_jpeg
import heavy
import recipe
import recipes_in_use
import training

from rocal import Pipeline
from rocal.plugin.pytorch import TorchLoader

TRAINING_THREADS = 4
TURNS = 4


def parts_of(case: str) -> tuple[str, int, str]:
    name, size, format, *_ = *case.split(":"), "baseline"
    return name, int(size), format


def write_data(root: Path, folder: str, cases: list[str]) -> None:
    names, _, wanted = map(set, zip(*map(parts_of, cases), strict=True))
    for format in wanted:
        os.mkdir(own := f"{folder}/{format}")
        recipe.write_list(formats.entries_in(format, root, own), own)
    entries = recipe.repeated_entries(root, 50_000)
    if "large" in names:
        recipe.write_list(gpu_jpeg.large_entries(entries, folder), folder).rename(f"{folder}/large")
    if names & {"boxes", "masks"}:
        recipes_in_use.write_annotations(entries[:5000], folder)


def pipeline_for(name: str, format: str, folder: Path, **settings) -> Pipeline:
    listed = folder / ("large" if name == "large" else f"{format}/list.txt")
    if name in ("boxes", "masks"):
        return recipes_in_use.detection(folder / "instances.json", name == "masks", **settings)
    if name in ("recipe", "large"):
        return recipe.training_pipeline(listed, **settings)
    if name == "train":
        return recipe.training_pipeline(listed, layout="NHWC", dtype="bfloat16", **settings)
    augment = {"heavy": heavy.heavy, "simclr": heavy.simclr, "dino": recipes_in_use.dino}
    augment["train-heavy"] = functools.partial(heavy.heavy, layout="NHWC", dtype="bfloat16")
    return heavy.pipeline(listed, augment[name], **settings)


def share_of_synthetic(steps: Iterator[None], size: int, seconds: float) -> float:
    """In per cent. The two take short turns, as a shared host's speed drifts within seconds."""
    sources = (steps, training.synthetic_steps(size)) * TURNS
    rates = [recipe.rate(each, size, seconds / 2, warm_up=0.1) for each in sources]
    return 100 * sum(rates[::2]) / sum(rates[1::2])


def measure(case: str, args) -> dict[str, float]:
    name, size, format = parts_of(case)
    trains = name.startswith("train")
    threads = TRAINING_THREADS if trains else args.threads
    pipe = pipeline_for(
        name, format, args.serve, device=args.device, batch_size=size, num_threads=threads
    )
    if trains:
        batches = training.steps_on(pipe)
    elif name in ("boxes", "masks"):  # Their lists become a tensor for each image.
        batches = recipe.endless(TorchLoader(pipe))
    else:
        batches = recipe.rocal_batches(pipe)
    recipe.fill_pools(pipe, batches, args.warm_up)
    before = pipe.stats()
    if trains:
        rate = share_of_synthetic(batches, size, args.seconds)
    else:
        rate = recipe.rate(batches, size, args.seconds, warm_up=0)
    after = pipe.stats()
    pipe.close()
    spent = {key: after[key] - before.get(key, 0) for key in after}
    return {
        "rate": rate,
        "python": 1e3 * (spent["next_seconds"] - spent.get("wait_seconds", 0)) / spent["batches"],
        "on_host": spent.get("decoded_on_host", 0) / spent["samples"],
        "host": after["host_bytes"] / 2**30,
        "device": after.get("device_bytes", 0) / 2**30,
    }


def start(build: Path | None, folder: str) -> subprocess.Popen:
    paths = [str(build or ""), os.environ.get("PYTHONPATH", "")]
    return subprocess.Popen(
        [sys.executable, *sys.argv, "--serve", folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
    )


def compare(case: str, builds: dict[str, subprocess.Popen], rounds: int) -> None:
    results = {name: [] for name in builds}
    for _ in range(rounds):
        for name, build in builds.items():
            print(case, file=build.stdin, flush=True)
            results[name].append(json.loads(build.stdout.readline()))
    unit, first = "% of synthetic" if case.startswith("train") else " images/s", None
    for name, own in results.items():
        rates = [each["rate"] for each in own]
        median = {key: statistics.median(each[key] for each in own) for key in own[0]}
        first = first or median["rate"]
        print(
            f"{case:15} {name:11} {median['rate']:9,.1f}{unit} ({min(rates):,.1f} to "
            f"{max(rates):,.1f}), first is {first / median['rate']:.2f}x; Python "
            f"{median['python']:.2f} ms a batch; {median['on_host']:.0%} decoded on the host; "
            f"GiB: {median['host']:.1f} host, "
            f"{median['device']:.1f} GPU"
        )


def main() -> None:
    parser = recipe.arguments(__doc__)
    parser.add_argument("--beside", nargs="*", type=Path, default=[], help="folders with a rocal")
    parser.add_argument(
        "--cases", nargs="+", default=["recipe:64"], help="each is NAME:SIZE[:FORMAT]"
    )
    parser.add_argument("--warm-up", type=float, default=recipe.WARM_UP_SECONDS)
    parser.add_argument("--serve", type=Path, help="be one build's process, with this data")
    args = parser.parse_args()
    if args.serve:
        for line in sys.stdin:
            print(json.dumps(measure(line.strip(), args)), flush=True)
        return
    with tempfile.TemporaryDirectory() as folder:
        builds = {"this build": start(None, folder)}
        builds |= {each.name: start(each, folder) for each in args.beside}
        write_data(args.data, folder, args.cases)
        for case in args.cases:
            compare(case, builds, args.rounds)
        for build in builds.values():
            build.communicate()


if __name__ == "__main__":
    main()
