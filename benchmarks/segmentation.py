"""Segmentation from 2048x1024 PNG images and masks, as Cityscapes has them, beside DataLoader.

    python benchmarks/segmentation.py DATA --batch-size 8

Both are cropped to 768 at random and flipped, and the image is normalised. An image is a mosaic of
the photos, and its mask a palette file with large regions of 19 classes.
"""

import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import recipe
import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.io import decode_image
from torchvision.transforms import v2

from rocal import fn, pipeline_def

SCENES, SAMPLES, CROP, CLASSES = 24, 3000, 768, 19
TILE, TILES = (512, 256), (4, 4)  # Width first, as in Pillow.


def write_scene(photos: list[str], stem: str) -> None:
    scene = Image.new("RGB", size := np.multiply(TILE, TILES).tolist())
    for place, photo in zip(np.ndindex(TILES), photos, strict=False):
        scene.paste(
            Image.open(photo).convert("RGB").resize(TILE), np.multiply(place, TILE).tolist()
        )
    scene.save(f"{stem}.image.png")
    smooth = scene.convert("L").reduce(64).resize(size, Image.Resampling.BICUBIC)
    mask = smooth.point(lambda level: level * CLASSES // 256)
    mask.putpalette(bytes(range(256)) * 3)
    mask.save(f"{stem}.mask.png")


def write_scenes(root: Path, folder: str) -> recipe.Entries:
    """Returns the images. A mask's name is its image's, with "mask" in place of "image"."""
    photos, each = [path for path, _ in recipe.repeated_entries(root, SAMPLES)], np.prod(TILES)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda n: write_scene(photos[n * each :], f"{folder}/{n}"), range(SCENES)))
    return [(f"{folder}/{number % SCENES}.image.png", 0) for number in range(SAMPLES)]


def mask_of(path: str) -> str:
    return path.replace(".image.", ".mask.")


@pipeline_def
def scenes(image_list: Path, mask_list: Path):
    files, _ = fn.readers.file(file_list=image_list, random_shuffle=True, last_batch_policy="drop")
    masks = fn.decoders.image(fn.readers.file(file_list=mask_list)[0], output_type="RAW")
    images = fn.flip(fn.crop(fn.decoders.image(files), crop=CROP), horizontal=fn.random.coin_flip())
    images = fn.crop_mirror_normalize(
        images, mean=recipe.MEAN, std=recipe.STD, output_layout="NCHW"
    )
    return images, fn.follow(images, masks)


def dataloader_batches(entries: recipe.Entries, batch_size: int, workers: int, gpu: bool):
    """The workers send bytes, which are normalised on the device that they are for."""
    augment = v2.Compose([v2.RandomCrop(CROP), v2.RandomHorizontalFlip()])
    device = "cuda" if gpu else "cpu"
    mean, std = (torch.tensor(v, device=device)[:, None, None] for v in (recipe.MEAN, recipe.STD))

    def load(path: str) -> tuple[torch.Tensor, torch.Tensor]:
        image = tv_tensors.Image(decode_image(path, mode="RGB"))
        return augment(image, tv_tensors.Mask(decode_image(mask_of(path))))

    for pair, _ in recipe.endless(
        recipe.dataloader(recipe.Files(entries, load), batch_size, workers, gpu)
    ):
        images, masks = (each.to(device, non_blocking=True) for each in pair)
        yield images.float().sub_(mean).div_(std), masks


def main() -> None:
    args = recipe.arguments(__doc__).parse_args()
    timed = partial(recipe.rate, batch_size=args.batch_size, seconds=args.seconds)
    with tempfile.TemporaryDirectory() as folder:
        entries = write_scenes(args.data, folder)
        masks = recipe.write_list([(mask_of(path), 0) for path, _ in entries], folder)
        masks = masks.rename(f"{folder}/masks.txt")
        settings = {"device": args.device, "batch_size": args.batch_size}
        pipe = scenes(
            recipe.write_list(entries, folder), masks, num_threads=args.threads, **settings
        )
        recipe.fill_pools(pipe, batches := recipe.rocal_batches(pipe))
        peer = dataloader_batches(entries, args.batch_size, args.threads, args.device == "gpu")
        runs = {
            "rocal": partial(timed, batches),
            "DataLoader": partial(timed, peer, group=args.threads),
        }
        recipe.compare(runs, args.rounds)
        peer.close()
        pipe.close()


if __name__ == "__main__":
    main()
