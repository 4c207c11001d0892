"""The CPU time of an epoch of the recipe with 1% of its files damaged, over that of a clean one.

The damaged file has a sound header, so it is found only while its batch is being decoded.
"""

import random
import statistics
import tempfile
import time
from pathlib import Path

import recipe

from rocal import Pipeline

SAMPLES = 2048


def cpu_seconds(pipe: Pipeline) -> float:
    """Of the second of two epochs, which prefetches as much as it is given."""
    for _ in range(2):
        started = time.process_time()
        for _ in pipe:
            pass
    seconds = time.process_time() - started
    pipe.close()
    return seconds


def main() -> None:
    args = recipe.arguments(__doc__).parse_args()
    settings = {"device": args.device, "batch_size": args.batch_size, "num_threads": args.threads}
    clean = recipe.repeated_entries(args.data, SAMPLES)
    with tempfile.TemporaryDirectory() as folder:
        photo = Path(clean[0][0]).read_bytes()
        (broken := Path(folder, "damaged.jpg")).write_bytes(
            photo[: photo.rindex(b"\xff\xda") + 100] + b"\xff\xd9"
        )
        places = set(random.Random(0).sample(range(SAMPLES), SAMPLES // 100))
        damaged = [(str(broken), 0) if n in places else each for n, each in enumerate(clean)]
        ratios = []
        for _ in range(args.rounds):
            seconds = []
            for entries in (clean, damaged):
                listed = recipe.write_list(entries, folder)
                pipe = recipe.training_pipeline(listed, on_error="skip", **settings)
                seconds.append(cpu_seconds(pipe))
            assert len(pipe.skipped) == len(places)
            ratios.append(seconds[1] / seconds[0])
    print(f"{statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})")


if __name__ == "__main__":
    main()
