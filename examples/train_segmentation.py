"""Trains a semantic segmentation model with PyTorch, fed by rocal, on a CPU or a GPU.

By default a small network learns to find discs and squares in generated pictures. With --data, a
pretrained ResNet-18 learns from DATA/images/train/ and DATA/masks/train/, and is scored on the val/
folders beside those. A mask has its image's name, and holds class ids from 0, or 255 to ignore:

    python train_segmentation.py --data scenes.zip --classes 21
"""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from rocal import Edge, Pipeline, fn, pipeline_def

# ImageNet's channel statistics, on the scale of 0 to 255.
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)

IGNORED = 255  # The id of the pixels that count for neither the loss nor the score.
BACKGROUND, DISC, SQUARE = SHAPES = range(3)


@pipeline_def
def scenes(root: Path, split: str, size: int) -> tuple[Edge, Edge]:
    training = split == "train"
    files, _ = fn.readers.file(root / "images" / split, random_shuffle=training)
    masks = fn.decoders.mask(fn.readers.paired(files, root / "masks" / split))
    images = fn.decoders.image(files)
    if training:
        images = fn.random_resized_crop(images, size=size, random_area=(0.5, 1.0))
        images = fn.flip(images, horizontal=fn.random.coin_flip())
    else:  # The whole picture is scored. Its mask gets IGNORED where it gets padding.
        images = fn.pad(fn.resize(images, resize_longer=size), size=size)
    images = fn.crop_mirror_normalize(images, mean=MEAN, std=STD, output_layout="NCHW")
    return images, fn.follow(images, masks, fill_value=IGNORED)


def write_shapes(root: Path, count: int = 200) -> Path:
    """Writes noisy pictures of a reddish disc and a bluish square, a fifth of them for val/."""
    rng = np.random.default_rng(0)
    for index in range(count):
        mask = np.full((48, 64), BACKGROUND, np.uint8)
        (x, y), (left, top) = rng.integers(8, (56, 40), (2, 2)).tolist()
        cv2.rectangle(mask, (left - 9, top - 9), (left + 9, top + 9), SQUARE, cv2.FILLED)
        cv2.circle(mask, (x, y), 10, DISC, cv2.FILLED)
        colors = rng.normal([(110, 110, 110), (70, 70, 190), (190, 70, 70)], 15)  # OpenCV's BGR.
        image = rng.normal(colors[mask], 30).clip(0, 255).astype(np.uint8)
        for kind, extension, pixels in (("images", "jpg", image), ("masks", "png", mask)):
            folder = root / kind / ("train" if index % 5 else "val")
            folder.mkdir(parents=True, exist_ok=True)
            cv2.imwrite(str(folder / f"{index}.{extension}"), pixels)
    return root


def block(inputs: int, outputs: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def small_fcn(classes: int) -> nn.Module:
    return nn.Sequential(block(3, 16, stride=2), block(16, 16), nn.Conv2d(16, classes, 1))


class PretrainedPyramid(nn.Module):
    """Sums a ResNet's features at four scales: the fine ones know where, and the coarse what."""

    def __init__(self, classes: int, width: int = 64) -> None:
        import timm

        super().__init__()
        self.backbone = timm.create_model(
            "resnet18.a1_in1k", pretrained=True, features_only=True, out_indices=(1, 2, 3, 4)
        )
        self.necks = nn.ModuleList(block(n, width) for n in self.backbone.feature_info.channels())
        self.head = nn.Sequential(block(width, width), nn.Conv2d(width, classes, 1))

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        levels = [neck(x) for neck, x in zip(self.necks, self.backbone(images), strict=True)]
        return self.head(sum(enlarged(level, levels[0]) for level in levels))


def enlarged(features: torch.Tensor, like: torch.Tensor) -> torch.Tensor:
    return nn.functional.interpolate(features, like.shape[2:], mode="bilinear")


def predict(model: nn.Module, images: torch.Tensor) -> torch.Tensor:
    """Each class's score for each pixel, as [N, classes, H, W]."""
    return enlarged(model(images), images)


def real_rows(pipe: Pipeline, classes: int) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
    """An epoch's images and masks, without the rows that only fill up the last batch."""
    for batch in pipe:
        images, masks = map(torch.from_dlpack, batch)  # No copy, and already on the device.
        if (largest := int(masks.masked_fill(masks == IGNORED, 0).max())) >= classes:
            raise SystemExit(f"a mask has the id {largest}, and --classes is {classes}")
        valid = torch.tensor(batch.valid, device=masks.device)
        yield images[valid], masks[valid]


def train(
    model: nn.Module, pipe: Pipeline, optimizer: torch.optim.Optimizer, classes: int
) -> Iterator[float]:
    """Trains for an epoch, and yields the loss after each step."""
    model.train()
    for images, masks in real_rows(pipe, classes):
        loss = nn.functional.cross_entropy(predict(model, images), masks, ignore_index=IGNORED)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


@torch.no_grad()
def mean_iou(model: nn.Module, pipe: Pipeline, classes: int) -> float:
    """The mean, over the classes that occur, of their pixels' intersection over union."""
    model.eval()
    counts = 0
    for images, masks in real_rows(pipe, classes):
        pairs = classes * masks + predict(model, images).argmax(dim=1)
        counts += pairs[masks != IGNORED].bincount(minlength=classes**2)
    confusion = counts.reshape(classes, classes)
    hits = confusion.diagonal()
    return (hits / (confusion.sum(dim=0) + confusion.sum(dim=1) - hits)).nanmean().item()


def fit(root: Path, args: argparse.Namespace) -> None:
    classes = args.classes or len(SHAPES)
    size = args.size or (384 if args.data else 48)
    options = {"batch_size": args.batch_size, "seed": args.seed, "device": args.device}
    train_pipe, val_pipe = (scenes(root, split, size, **options) for split in ("train", "val"))

    torch.manual_seed(args.seed)
    model = PretrainedPyramid(classes) if args.data else small_fcn(classes)
    model.to("cuda" if args.device == "gpu" else "cpu")  # ROCm's PyTorch says "cuda" too.
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr or (1e-3 if args.data else 1e-2))
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)

    for epoch in range(args.epochs):
        title = f"epoch {epoch + 1}/{args.epochs}"
        losses = train(model, train_pipe, optimizer, classes)
        for loss in (progress := tqdm(losses, title, len(train_pipe), leave=False)):
            progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
        schedule.step()
        print(f"{title}: validation mean IoU {mean_iou(model, val_pipe, classes):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder or zip file with images/ and masks/")
    parser.add_argument("--classes", type=int, help="how many there are, with the background")
    parser.add_argument("--size", type=int, help="the model's input side: 384 with --data, or 48")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--lr", type=float, help="1e-3 with --data, or 1e-2")
    parser.add_argument("--seed", type=int, default=1)
    device = "gpu" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "gpu"], default=device)
    args = parser.parse_args()
    if bool(args.data) != bool(args.classes):
        parser.error("--data and --classes go together")
    with tempfile.TemporaryDirectory() as scratch:
        fit(args.data or write_shapes(Path(scratch)), args)


if __name__ == "__main__":
    main()
