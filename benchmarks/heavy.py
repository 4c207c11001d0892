"""Today's heavier recipes from files to a batch, fused and unfused, beside DataLoader and DALI.

heavy:  random resized crop, flip, TrivialAugment, normalise, random erasing, MixUp.
simclr: two views of random resized crop, flip, colour jitter, greyscale, blur and normalise.
"""

import importlib.util
import tempfile
from functools import partial
from pathlib import Path

import recipe
import torch
from recipe import MEAN, SIZE, STD

from rocal import Edge, fn, pipeline_def

CLASSES = 1000
JITTER = {"brightness": 0.8, "contrast": 0.8, "saturation": 0.8, "hue": 0.2}
BLUR_SIZE = 23  # A tenth of the image's side.


def cropped(images: Edge) -> Edge:
    return fn.flip(fn.random_resized_crop(images, size=SIZE), horizontal=fn.random.coin_flip())


def normalized(images: Edge, layout: str = "NCHW", dtype: str = "float32") -> Edge:
    return fn.crop_mirror_normalize(
        images, mean=MEAN, std=STD, output_layout=layout, output_dtype=dtype
    )


def heavy(images: Edge, labels: Edge, **output: str) -> tuple[Edge, Edge]:
    images = normalized(fn.trivial_augment(cropped(images), interpolation_type="linear"), **output)
    images = fn.random_erasing(images, probability=0.1)
    return fn.mixup(images, labels, num_classes=CLASSES, alpha=0.2)


def simclr(images: Edge, labels: Edge) -> tuple[Edge, Edge]:
    def view() -> Edge:
        x = fn.random_apply(cropped(images), partial(fn.color_jitter, **JITTER), probability=0.8)
        x = fn.random_apply(x, fn.grayscale, probability=0.2)
        return normalized(fn.random_apply(x, partial(fn.gaussian_blur, kernel_size=BLUR_SIZE)))

    return view(), view()


@pipeline_def
def pipeline(file_list: Path, augment):
    jpegs, labels = fn.readers.file(
        file_list=file_list, random_shuffle=True, last_batch_policy="drop"
    )
    return augment(fn.decoders.image(jpegs), labels)


def dataloader_batches(
    name: str, entries: recipe.Entries, batch_size: int, workers: int, gpu: bool, pillow: bool
) -> recipe.Batches:
    """torchvision's tensors resize faster than Pillow's images, and blur and jitter slower."""
    from PIL import Image
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    crop = [v2.RandomResizedCrop(SIZE), v2.RandomHorizontalFlip()]
    normalize = [v2.PILToTensor(), lambda x: x.float(), v2.Normalize(MEAN, STD, inplace=True)]
    mixup = v2.MixUp(alpha=0.2, num_classes=CLASSES)
    if name == "heavy":
        trivial = v2.TrivialAugmentWide(interpolation=v2.InterpolationMode.BILINEAR)
        augment = v2.Compose([*crop, trivial, *normalize, v2.RandomErasing(0.1, inplace=True)])
    else:
        blur = pillow_blur if pillow else v2.GaussianBlur(BLUR_SIZE)
        colour = [v2.RandomApply([v2.ColorJitter(**JITTER)], 0.8), v2.RandomGrayscale(0.2)]
        view = v2.Compose([*crop, *colour, v2.RandomApply([blur], 0.5), *normalize])

        def augment(image):
            return view(image), view(image)

    def load(path: str):
        return augment(
            Image.open(path).convert("RGB") if pillow else decode_image(path, mode="RGB")
        )

    def collate(samples):
        images, labels = torch.utils.data.default_collate(samples)
        return mixup(images, labels) if name == "heavy" else images

    for batch in recipe.endless(
        recipe.dataloader(recipe.Files(entries, load), batch_size, workers, gpu, collate)
    ):
        yield [each.cuda(non_blocking=True) for each in batch] if gpu else batch


def pillow_blur(image):
    """As MoCo's and DINO's code does it: three box blurs that come near a Gaussian."""
    from PIL import ImageFilter

    return image.filter(ImageFilter.GaussianBlur(0.1 + 1.9 * torch.rand(()).item()))


def dali_batches(
    name: str, entries: recipe.Entries, batch_size: int, threads: int
) -> recipe.Batches:
    """DALI has no MixUp, so it leaves that out. Its colour jitter is one matrix."""
    from nvidia import dali
    from nvidia.dali.auto_aug.trivial_augment import trivial_augment_wide

    ops = dali.fn
    files, classes = (list(column) for column in zip(*entries, strict=True))

    def chance(probability: float):
        return ops.random.coin_flip(probability=probability)

    def finish(images):
        return ops.crop_mirror_normalize(images, mirror=chance(0.5), mean=MEAN, std=STD)

    def view(images):
        images = ops.random_resized_crop(images, size=SIZE)
        if chance(0.8):
            factors = {n: ops.random.uniform(range=(0.2, 1.8)) for n in list(JITTER)[:3]}
            images = ops.color_twist(images, hue=ops.random.uniform(range=(-72, 72)), **factors)
        if chance(0.2):
            images = ops.hsv(images, saturation=0.0)
        if chance(0.5):
            sigma = ops.random.uniform(range=(0.1, 2.0))
            images = ops.gaussian_blur(images, window_size=BLUR_SIZE, sigma=sigma)
        return finish(images)

    @dali.pipeline_def(
        batch_size=batch_size, num_threads=threads, device_id=None, enable_conditionals=True
    )
    def graph():
        jpegs, labels = ops.readers.file(files=files, labels=classes, random_shuffle=True)
        if name == "simclr":
            images = ops.decoders.image(jpegs, device="cpu")
            return view(images), view(images)
        images = ops.resize(ops.decoders.image_random_crop(jpegs, device="cpu"), size=[SIZE, SIZE])
        images = finish(trivial_augment_wide(images, interp_type=dali.types.INTERP_LINEAR))
        if chance(0.1):
            anchor = ops.random.uniform(range=(0.0, 0.6), shape=2)
            images = ops.erase(
                images, anchor=anchor, shape=[0.4, 0.4], axis_names="HW", normalized=True
            )
        return images, labels

    pipe = graph()
    while True:
        yield pipe.run()


def main() -> None:
    parser = recipe.arguments(__doc__)
    parser.add_argument("--alone", action="store_true", help="leave the peers out")
    args = parser.parse_args()

    entries, gpu = recipe.repeated_entries(args.data, 50_000), args.device == "gpu"
    sizes = (args.batch_size, args.threads)
    settings = {"device": args.device, "batch_size": args.batch_size, "num_threads": args.threads}
    timed = partial(recipe.rate, batch_size=args.batch_size, seconds=args.seconds)
    for augment in (heavy, simclr):
        name, runs = augment.__name__, {}
        with tempfile.TemporaryDirectory() as folder:
            listed = recipe.write_list(entries, folder)
            for label, optimize in {"rocal": True, "rocal, unfused": False}.items():
                pipe = pipeline(listed, augment, optimize=optimize, **settings).build()
                runs[f"{name}: {label}"] = partial(timed, recipe.rocal_batches(pipe))
        if not args.alone:
            for label, pillow in {"DataLoader": False, "DataLoader with Pillow": True}.items():
                batches = dataloader_batches(name, entries, *sizes, gpu, pillow)
                runs[f"{name}: {label}"] = partial(timed, batches, group=args.threads)
            if not gpu and importlib.util.find_spec("nvidia.dali"):
                runs[f"{name}: DALI"] = partial(timed, dali_batches(name, entries, *sizes))
        recipe.compare(runs, args.rounds)


if __name__ == "__main__":
    main()
