"""Later epochs with `fn.cache`, beside the same pipeline without it.

    python benchmarks/cache.py DATA --device cpu

"CIFAR-sized" has the photos as 32x32 PNG files, which are padded, cropped at random, flipped and
normalised. "ImageNet" resizes each photo's shorter side to 256 before the random resized crop to
224, the flip and the normalising. Every file is in the page cache, so no disk slows the pipeline
that has no cache. The last line of each has a budget of half the data.
"""

import argparse
import hashlib
import tempfile
import time
from pathlib import Path

import recipe
from PIL import Image

from rocal import fn, pipeline_def


def normalized(images):
    return fn.crop_mirror_normalize(
        images, mirror=fn.random.coin_flip(), mean=recipe.MEAN, std=recipe.STD, output_layout="NCHW"
    )


@pipeline_def
def cifar(file_list, cache):
    files, labels = fn.readers.file(file_list=file_list, random_shuffle=True)
    images = cache(fn.pad(fn.decoders.image(files), size=0, border=4))
    return normalized(fn.crop(images, crop=32)), labels


@pipeline_def
def imagenet(file_list, cache):
    files, labels = fn.readers.file(file_list=file_list, random_shuffle=True)
    images = cache(fn.resize(fn.decoders.image(files), resize_shorter=256))
    return normalized(fn.random_resized_crop(images, size=recipe.SIZE)), labels


def small_files(root: Path, count: int, folder: str) -> recipe.Entries:
    photos = dict.fromkeys(recipe.repeated_entries(root, count))
    for number, (path, _) in enumerate(photos):
        Image.open(path).convert("RGB").resize((32, 32)).save(f"{folder}/{number}.png")
    return [(f"{folder}/{number % len(photos)}.png", 0) for number in range(count)]


def measure(pipe, seconds: float) -> tuple[float, float, str, dict]:
    """The rates of the first epoch and of the later ones, a digest of some of a later epoch's
    batches, and the pipeline's counts."""

    def rate(least_seconds: float) -> float:
        started, count = time.perf_counter(), 0
        while not count or time.perf_counter() - started < least_seconds:
            count += sum(len(images) for images, _ in pipe)
        return count / (time.perf_counter() - started)

    pipe.build()
    first, digest = rate(0), hashlib.sha256()
    for step, (images, _) in enumerate(pipe):
        if step < 2:
            digest.update(images.numpy())
    later, stats = rate(seconds), pipe.stats()
    pipe.close()
    return first, later, digest.hexdigest(), stats


def compare(title: str, define, seconds: float, places: list[str], **options) -> None:
    def keeping(**arguments):
        return define(cache=lambda images: fn.cache(images, **arguments), **options)

    def report(name: str, pipe) -> dict:
        first, later, digest, stats = measure(pipe, seconds)
        print(
            f"  {name:26} first epoch {first:9,.0f}, later {later:9,.0f} images/s, "
            f"{later / plain:.2f}x, {stats['cache_bytes'] / 2**20:.1f} MiB kept, "
            f"{'the same' if digest == expected else 'OTHER'} bits"
        )
        return stats

    first, plain, expected, _ = measure(define(cache=lambda images: images, **options), seconds)
    print(f"{title}\n  {'no cache':26} first epoch {first:9,.0f}, later {plain:9,.0f} images/s")
    for place in places:
        whole = report(f"in {place} memory", keeping(device=place))["cache_bytes"]
    report(f"at most {whole // 2 / 2**20:.1f} MiB", keeping(max_bytes=whole // 2))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of class folders")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--batch-size", type=int, default=256)
    parser.add_argument("--seconds", type=float, default=1.5)
    parser.add_argument("--photos", type=int, default=4096, help="in an epoch of ImageNet")
    args = parser.parse_args()
    places = ["cpu", "gpu"] if args.device == "gpu" else ["cpu"]
    with tempfile.TemporaryDirectory() as folder:
        for title, define, entries in [
            ("CIFAR-sized", cifar, small_files(args.data, 50_000, folder)),
            ("ImageNet", imagenet, recipe.repeated_entries(args.data, args.photos)),
        ]:
            options = {"batch_size": args.batch_size, "device": args.device}
            file_list = recipe.write_list(entries, folder)
            compare(title, define, args.seconds, places, file_list=file_list, **options)


if __name__ == "__main__":
    main()
