"""The training recipe over the same photos in each format, beside DataLoader with as many workers.

    python benchmarks/formats.py DATA --formats png webp

Pillow saves the photos again: JPEG at their own quality, WebP at quality 90, and PNG with its
defaults. DataLoader is timed with torchvision's decoders and with Pillow. On a GPU, nvJPEG's bare
decode of the progressive files is timed too.
"""

import itertools
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import gpu_jpeg
import recipe
from PIL import Image

FORMATS = ("baseline", "one-in-five-progressive", "progressive", "webp", "png")


def saved_again(path: str, number: int, format: str, folder: str) -> str:
    if format == "baseline" or (format == "one-in-five-progressive" and number % 5):
        return path
    with Image.open(path) as image:
        if format.endswith("progressive"):
            image.save(copy := f"{folder}/{number}.jpg", progressive=True, quality="keep")
        else:
            image.convert("RGB").save(copy := f"{folder}/{number}.{format}", quality=90)
    return copy


def entries_in(format: str, root: Path, folder: str) -> recipe.Entries:
    entries = recipe.repeated_entries(root, 50_000)
    paths, save = dict(entries), partial(saved_again, format=format, folder=folder)
    with ThreadPoolExecutor() as pool:
        copies = dict(zip(paths, pool.map(save, paths, itertools.count()), strict=True))
    return [(copies[path], label) for path, label in entries]


def main() -> None:
    parser = recipe.arguments(__doc__)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    args = parser.parse_args()
    gpu = args.device == "gpu"
    settings = {"device": args.device, "batch_size": args.batch_size, "num_threads": args.threads}
    timed = partial(recipe.rate, batch_size=args.batch_size, seconds=args.seconds)
    for format in args.formats:
        with tempfile.TemporaryDirectory() as folder:
            entries = entries_in(format, args.data, folder)
            pipe = recipe.training_pipeline(recipe.write_list(entries, folder), **settings)
            recipe.fill_pools(pipe, batches := recipe.rocal_batches(pipe))
            runs = {f"rocal, {format}": partial(timed, batches)}
            for name, pillow in (("DataLoader", False), ("DataLoader with Pillow", True)):
                batches = recipe.dataloader_batches(
                    entries, args.batch_size, args.threads, gpu, normalize_on_gpu=gpu, pillow=pillow
                )
                runs[name] = partial(timed, batches, group=args.threads)
            recipe.compare(runs, args.rounds)
            del runs, batches  # Their workers must stop before the files go.
            pipe.close()
            if gpu and format == "progressive":  # Its hardware engines do not take these.
                gpu_jpeg.nvjpeg_best([*dict(entries)], folder, args.seconds, [(0, 0, args.threads)])


if __name__ == "__main__":
    main()
