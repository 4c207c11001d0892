"""The training recipe over the same photos in folders, a CSV file, zip files and Parquet.

    python benchmarks/tables.py DATA

The photos are repeated up to --count. Parquet has their bytes, and is also read by Hugging Face's
datasets with a DataLoader, if that is installed. Every loader shuffles.
"""

import csv
import importlib.util
import os
import shutil
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import recipe
import torch

from rocal import fn, pipeline_def

FOLDERS, PARQUET = "rocal, folders", "rocal, Parquet"
PEER = "datasets and DataLoader, Parquet"
ROWS_IN_A_GROUP = 100  # What datasets writes for images.
WARM_UP_SECONDS = 0.5  # rocal has less prefetched than the peer's workers have.


def write_sources(entries: recipe.Entries, root: Path) -> dict[str, Path]:
    names = [f"{label:04}/{number:06}.jpg" for number, (_, label) in enumerate(entries)]
    labels, folders = [label for _, label in entries], root / "photos"
    for name, (path, _) in zip(names, entries, strict=True):
        (folders / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, folders / name)
    with (root / "rows.csv").open("w", newline="") as file:
        rows = zip((f"photos/{name}" for name in names), labels, strict=True)
        csv.writer(file).writerows([("image", "label"), *rows])
    for kind, method in (("stored", zipfile.ZIP_STORED), ("deflated", zipfile.ZIP_DEFLATED)):
        with zipfile.ZipFile(root / f"{kind}.zip", "w", method) as archive:
            for name in names:
                archive.write(folders / name, name)
    groups = [
        pa.array({"bytes": (folders / name).read_bytes(), "path": name} for name in group)
        for group in (
            names[at : at + ROWS_IN_A_GROUP] for at in range(0, len(names), ROWS_IN_A_GROUP)
        )
    ]
    table = pa.table({"image": pa.chunked_array(groups), "label": labels})
    pq.write_table(table, root / "rows.parquet", ROWS_IN_A_GROUP, use_dictionary=False)
    return {
        FOLDERS: folders,
        "rocal, CSV of paths": root / "rows.csv",
        "rocal, stored zip": root / "stored.zip",
        "rocal, deflated zip": root / "deflated.zip",
        PARQUET: root / "rows.parquet",
    }


@pipeline_def
def training_pipeline(source: Path):
    sampling = {"random_shuffle": True, "last_batch_policy": "drop"}
    if source.suffix in (".csv", ".parquet"):
        rows = fn.readers.table(source, **sampling)
        jpegs, labels = rows["image"], rows["label"]
    else:
        jpegs, labels = fn.readers.file(file_root=source, **sampling)
    images = fn.crop_mirror_normalize(
        fn.random_resized_crop(fn.decoders.image(jpegs), size=recipe.SIZE),
        mirror=fn.random.coin_flip(),
        mean=recipe.MEAN,
        std=recipe.STD,
        output_layout="NCHW",
    )
    return images, labels


def datasets_batches(path: Path, batch_size: int, workers: int, gpu: bool) -> recipe.Batches:
    """Its fastest path: a memory-mapped Arrow copy that gives a batch's bytes in one call,
    torchvision's own decoder in place of Pillow, and on a GPU, normalising there."""
    import datasets
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    augment = v2.Compose(
        [v2.RandomResizedCrop(recipe.SIZE, antialias=True), v2.RandomHorizontalFlip()]
    )
    place = "cuda" if gpu else "cpu"
    mean, std = (torch.tensor(v, device=place)[:, None, None] for v in (recipe.MEAN, recipe.STD))

    def normalize(images: torch.Tensor) -> torch.Tensor:
        return images.contiguous().float().sub_(mean).div_(std)

    def load(data: bytes) -> torch.Tensor:
        image = augment(decode_image(torch.frombuffer(bytearray(data), dtype=torch.uint8), "RGB"))
        return image if gpu else normalize(image)

    def transform(rows: dict[str, list]) -> dict[str, list]:
        return {"image": [load(each["bytes"]) for each in rows["image"]], "label": rows["label"]}

    datasets.disable_progress_bars()
    dataset = datasets.Dataset.from_parquet(str(path), cache_dir=str(path.parent / "datasets"))
    dataset = dataset.cast_column("image", datasets.Image(decode=False)).with_transform(transform)
    loader = recipe.dataloader(dataset, batch_size, workers, gpu)
    for batch in recipe.endless(loader):
        images, labels = (batch[name].to(place, non_blocking=True) for name in ("image", "label"))
        yield normalize(images) if gpu else images, labels


def main() -> None:
    parser = recipe.arguments(__doc__)
    parser.add_argument("--count", type=int, help="photos: by default 1,000 a thread, up to 8,000")
    parser.set_defaults(seconds=1.5)
    args = parser.parse_args()
    settings = {"device": args.device, "batch_size": args.batch_size, "num_threads": args.threads}
    timed = partial(recipe.rate, batch_size=args.batch_size, seconds=args.seconds)
    entries = recipe.repeated_entries(args.data, args.count or 1000 * min(args.threads, 8))
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["ROCAL_CACHE_DIR"] = f"{scratch}/cache"
        sources = write_sources(entries, Path(scratch))
        pipes = {name: training_pipeline(source, **settings) for name, source in sources.items()}
        runs = {
            name: partial(timed, recipe.rocal_batches(pipe), warm_up=WARM_UP_SECONDS)
            for name, pipe in pipes.items()
        }
        if importlib.util.find_spec("datasets"):
            peer = sources[PARQUET], args.batch_size, args.threads, args.device == "gpu"
            runs[PEER] = partial(timed, datasets_batches(*peer), group=args.threads)
        else:
            print("Hugging Face's datasets is not installed, so it is left out.")
        rates = recipe.compare(runs, args.rounds)
        del runs  # The peer's workers must stop before the files go.
        for pipe in pipes.values():
            pipe.close()
    for name in list(pipes)[1:]:
        print(f"{name}: {rates[name] / rates[FOLDERS]:.0%} of the rate from folders")
    if PEER in rates:
        print(f"{PARQUET}: {rates[PARQUET] / rates[PEER]:.2f}x datasets and DataLoader")


if __name__ == "__main__":
    main()
