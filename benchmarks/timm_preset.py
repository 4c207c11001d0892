"""rocal.presets.timm beside timm's own transform: the pixels, a model's answers and the speed.

timm's client fetches the pretrained model, unless it is cached or --model is empty. With
--device gpu no model is loaded by default, so that the script needs no network.
"""

import itertools
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import recipe
import timm
import torch
from PIL import Image

import rocal
from rocal import fn, pipeline_def

MODEL = "timm/resnet18.a1_in1k"
# The augmentation with which timm trains DeiT and ConvNeXt.
TRAINING = {
    "is_training": True,
    "interpolation": "bicubic",
    "auto_augment": "rand-m9-mstd0.5-inc1",
    "re_prob": 0.25,
    "re_mode": "pixel",
}
Config = dict[str, Any]


@pipeline_def
def preset(file_list: Path, config: Config, shuffle: bool = False):
    files, labels = fn.readers.file(
        file_list=file_list, random_shuffle=shuffle, last_batch_policy="drop"
    )
    return rocal.presets.timm(files, config), labels


def both(file_list: Path, photos: list[Image.Image], config: Config, device: str) -> list[Any]:
    """All the photos as one tensor, by rocal and by timm."""
    images, _ = next(iter(preset(file_list, config, batch_size=len(photos), device=device)))
    transform = timm.data.create_transform(**config)
    with ThreadPoolExecutor(8) as pool:
        return [torch.from_dlpack(images).cpu(), torch.stack([*pool.map(transform, photos)])]


def compare_pixels(file_list: Path, photos: list[Image.Image], device: str) -> None:
    level = 255 * torch.tensor(timm.data.IMAGENET_DEFAULT_STD)[:, None, None]
    modes, sizes = ("center", "squash", "border"), ((3, 224, 224), (3, 160, 256))
    for interpolation, mode, size in itertools.product(("bilinear", "bicubic"), modes, sizes):
        config = {"input_size": size, "interpolation": interpolation, "crop_mode": mode}
        ours, theirs = both(file_list, photos, config, device)
        errors = ours.sub_(theirs).abs_().mul_(level)
        print(
            f"{interpolation:8} {mode:6} {size[1]}x{size[2]}: at most {errors.max():.2f} levels "
            f"apart, and {errors.mean():.5f} on average"
        )


def compare_answers(file_list: Path, photos: list[Image.Image], device: str, name: str) -> None:
    model = timm.create_model(f"hf-hub:{name}", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    with torch.inference_mode():
        ours, theirs = (
            torch.cat([model(part).argmax(dim=1) for part in images.split(25)])
            for images in both(file_list, photos, config, device)
        )
    print(f"{name} with {config}:")
    print(f"the same top-1 answer for {(ours == theirs).sum()} of {len(photos)} photos")


def timm_batches(entries: recipe.Entries, config: Config, args: Any) -> Iterator[Any]:
    """As with timm's prefetcher, a GPU gets bytes and normalises them. It erases nothing here."""
    gpu = args.device == "gpu"
    transform = timm.data.create_transform(**config, use_prefetcher=gpu)
    place = "cuda" if gpu else "cpu"
    mean, std = (torch.tensor(v, device=place)[:, None, None] for v in (recipe.MEAN, recipe.STD))

    def load(path: str) -> torch.Tensor:
        return transform(Image.open(path).convert("RGB"))

    loader = recipe.dataloader(recipe.Files(entries, load), args.batch_size, args.threads, gpu)
    for images, _ in recipe.endless(loader):
        yield images.cuda(non_blocking=True).float().sub_(mean).div_(std) if gpu else images


def compare_speed(folder: str, args: Any) -> None:
    entries = recipe.repeated_entries(args.data, 50_000)
    file_list = recipe.write_list(entries, folder)
    timed = partial(recipe.rate, batch_size=args.batch_size, seconds=args.seconds)
    options = {"device": args.device, "batch_size": args.batch_size, "num_threads": args.threads}
    for name, config in {"evaluation": {"interpolation": "bicubic"}, "training": TRAINING}.items():
        pipe = preset(file_list, config, shuffle=True, **options)
        runs = {
            f"rocal, {name}": partial(timed, recipe.rocal_batches(pipe)),
            f"timm, {name}": partial(
                timed, timm_batches(entries, config, args), group=args.threads
            ),
        }
        recipe.compare(runs, args.rounds)


def main() -> None:
    parser = recipe.arguments(__doc__)
    parser.add_argument("--model", help=f"a name on the Hugging Face Hub. On the CPU, {MODEL}")
    parser.set_defaults(seconds=2, rounds=1)
    args = parser.parse_args()
    model = MODEL if args.model is None and args.device == "cpu" else args.model

    entries = recipe.repeated_entries(args.data, len(list(args.data.glob("*/*"))))
    photos = [Image.open(path).convert("RGB") for path, _ in entries]
    with tempfile.TemporaryDirectory() as folder:
        file_list = recipe.write_list(entries, folder)
        compare_pixels(file_list, photos, args.device)
        if model:
            compare_answers(file_list, photos, args.device, model)
        if args.rounds:
            compare_speed(folder, args)


if __name__ == "__main__":
    main()
