"""Times this rocal beside other builds of it, such as an earlier release, in interleaved rounds.

    pip install --no-deps --target old rocal-0.1.0-*.whl
    python benchmarks/releases.py DATA --beside old --device gpu --cases recipe:256 heavy:256

Each build runs in a process of its own, and only one of them has a pipeline at a time.
"""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import heavy
import recipe

CASES = {
    "recipe": recipe.training_pipeline,
    "heavy": partial(heavy.pipeline, augment=heavy.heavy),
    "simclr": partial(heavy.pipeline, augment=heavy.simclr),
}


def serve(args) -> None:
    """Reads one case a line, and answers each with its rate."""
    with tempfile.TemporaryDirectory() as folder:
        listed = recipe.write_list(recipe.repeated_entries(args.data, 50_000), folder)
        for line in sys.stdin:
            name, size = line.split(":")
            settings = {"device": args.device, "batch_size": int(size), "num_threads": args.threads}
            pipe = CASES[name](listed, **settings)
            rate = recipe.rate(recipe.rocal_batches(pipe), int(size), args.seconds)
            pipe.close()
            print(rate, flush=True)


def start(folder: Path | None) -> subprocess.Popen:
    paths = [str(folder or ""), os.environ.get("PYTHONPATH", "")]
    return subprocess.Popen(
        [sys.executable, *sys.argv, "--serve"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
    )


def ask(build: subprocess.Popen, case: str) -> float:
    print(case, file=build.stdin, flush=True)
    return float(build.stdout.readline())


def main() -> None:
    parser = recipe.arguments(__doc__)
    parser.add_argument("--beside", nargs="*", type=Path, default=[], help="folders with a rocal")
    parser.add_argument("--cases", nargs="+", default=["recipe:64"], help="each is NAME:BATCH_SIZE")
    parser.add_argument("--serve", action="store_true", help="be one build's process")
    args = parser.parse_args()
    if args.serve:
        return serve(args)

    builds = {"this build": start(None), **{each.name: start(each) for each in args.beside}}
    for case in args.cases:
        runs = {f"{case}, {name}": partial(ask, build, case) for name, build in builds.items()}
        recipe.compare(runs, args.rounds)
    for build in builds.values():
        build.communicate()


if __name__ == "__main__":
    main()
