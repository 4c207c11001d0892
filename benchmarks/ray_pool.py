"""The training recipe on a local pool of Ray actors, beside a pipeline with as many threads."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import recipe

from rocal import fn, pipeline_def

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.local_ray import local_ray


@pipeline_def
def byte_pipeline(file_list: Path):
    """The recipe without normalising, which is left to the trainer's GPU."""
    jpegs, labels = fn.readers.file(
        file_list=file_list, random_shuffle=True, last_batch_policy="drop"
    )
    images = fn.random_resized_crop(fn.decoders.image(jpegs), size=recipe.SIZE)
    return fn.flip(images, horizontal=fn.random.coin_flip()), labels


def cpu_seconds() -> tuple[float, float]:
    """Of this process, and of it with all its descendants, which include Ray's own."""
    import psutil  # Ray brings it.

    total = time.process_time()
    for child in psutil.Process().children(recursive=True):
        total += sum(child.cpu_times()[:4])
    return time.process_time(), total


def measured(batches: recipe.Batches, size: int, seconds: float, group: int, costs: list) -> float:
    """Images a second. `costs` gains the CPU seconds that an image took, as in `cpu_seconds`."""
    recipe.rate(batches, size, 0.1, group)
    before, started, count = cpu_seconds(), time.perf_counter(), 0
    while count % group or time.perf_counter() - started < seconds:
        next(batches)
        count += 1
    rate = count * size / (time.perf_counter() - started)
    costs.append([(b - a) / (count * size) for a, b in zip(before, cpu_seconds(), strict=True)])
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEG files")
    parser.add_argument("--actors", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--threads-per-actor", type=int, default=1)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--seconds", type=float, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()

    threads = args.actors * args.threads_per_actor
    store_bytes = 2**28 + 4 * args.actors * args.batch_size * 12 * recipe.SIZE**2
    timed = partial(measured, size=args.batch_size, seconds=args.seconds, group=args.actors)
    with tempfile.TemporaryDirectory() as folder, local_ray(threads, store_bytes):
        from rocal.plugin.ray import RayPipeline

        listed = recipe.write_list(recipe.repeated_entries(args.data, 50_000), folder)
        for dtype, graph in {"float32": recipe.training_pipeline, "uint8": byte_pipeline}.items():
            local = graph(listed, device="cpu", batch_size=args.batch_size, num_threads=threads)
            pool = RayPipeline(local, args.actors, threads_per_actor=args.threads_per_actor)
            pipes = {f"{dtype}, {threads} local threads": local}
            pipes[f"{dtype}, {args.actors} actors of {args.threads_per_actor}"] = pool
            costs = {name: [] for name in pipes}
            runs = {
                name: partial(timed, recipe.rocal_batches(pipe), costs=costs[name])
                for name, pipe in pipes.items()
            }
            recipe.compare(runs, args.rounds)
            for name, pipe in pipes.items():
                here, total = (1e3 * statistics.median(c) for c in zip(*costs[name], strict=True))
                print(f"{name:44} {total:9.3f} ms of CPU an image, {here:.3f} in this process")
                pipe.close()


if __name__ == "__main__":
    main()
