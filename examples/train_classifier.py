"""Trains an image classifier with PyTorch, fed by rocal, on a CPU or a GPU.

By default a small CNN learns scikit-learn's handwritten digits. With --data, a pretrained ResNet-18
learns the classes in DATA/train/CLASS/, and is scored on DATA/val/CLASS/.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import torch
from torch import nn
from tqdm import tqdm

from rocal import Edge, Pipeline, fn, pipeline_def

# ImageNet's channel statistics, on the scale of 0 to 255.
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)


@pipeline_def
def photos(root: Path, training: bool) -> tuple[Edge, Edge]:
    files, labels = fn.readers.file(file_root=root, random_shuffle=training)
    images = fn.decoders.image(files)
    if training:
        images = fn.random_resized_crop(images, size=224, random_area=(0.35, 1.0))
        images = fn.flip(images, horizontal=fn.random.coin_flip())
    else:
        images = fn.center_crop(fn.resize(images, resize_shorter=256), crop=224)
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD, output_layout="NCHW"), labels


@pipeline_def
def digits(root: Path, training: bool) -> tuple[Edge, Edge]:
    files, labels = fn.readers.file(file_root=root, random_shuffle=training)
    images = fn.resize(fn.decoders.image(files, output_type="GRAY"), size=(18, 18))
    # Training shifts a digit by up to a pixel. A mirror would make it another symbol.
    x, y = (fn.random.uniform(range=(0, 1)) if training else 0.5 for _ in range(2))
    images = fn.crop(images, crop=16, crop_pos_x=x, crop_pos_y=y)
    return fn.crop_mirror_normalize(images, mean=128, std=128, output_layout="NCHW"), labels


def write_digits(root: Path) -> Path:
    """Writes the UCI digits (E. Alpaydin and C. Kaynak) as class folders, a fifth in val/."""
    from sklearn.datasets import load_digits

    data = load_digits()
    for index, (image, label) in enumerate(zip(data.images, data.target, strict=True)):
        folder = root / ("train" if index % 5 else "val") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{index}.png"), (image * 255 / 16).astype("uint8"))  # From 0-16.
    return root


def small_cnn(classes: int) -> nn.Module:
    def block(inputs: int, outputs: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))

    return nn.Sequential(block(1, 16), block(16, 32), nn.Flatten(), nn.Linear(32 * 4 * 4, classes))


def pretrained_resnet(classes: int, frozen: bool) -> nn.Module:
    import timm
    from timm.utils import freeze

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes)
    if frozen:  # This also fixes the batch norms' statistics.
        freeze(model, [name for name, _ in model.named_children() if name != "fc"])
    return model


def class_names(root: Path) -> list[str]:
    with Pipeline(batch_size=1):
        files, _ = fn.readers.file(file_root=root)
    return files.class_names


def train(model: nn.Module, pipe: Pipeline, optimizer: torch.optim.Optimizer, title: str) -> None:
    model.train()
    progress = tqdm(pipe, desc=title, unit="batch", leave=False)
    for batch in progress:  # One loop is one epoch.
        images, labels = map(torch.from_dlpack, batch)  # No copy, and already on the device.
        loss = nn.functional.cross_entropy(model(images), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)


@torch.inference_mode()
def accuracy(model: nn.Module, pipe: Pipeline) -> float:
    model.eval()
    correct = total = 0
    for batch in pipe:
        images, labels = map(torch.from_dlpack, batch)
        hits = (model(images).argmax(dim=1) == labels).cpu().numpy()
        correct += hits[batch.valid].sum()  # Filler and stand-ins for bad files do not count.
        total += batch.valid.sum()
    return correct / total


def fit(root: Path, args: argparse.Namespace) -> None:
    classes = class_names(root / "train")
    if not classes or classes != class_names(root / "val"):
        raise SystemExit(f"{root / 'train'} and {root / 'val'} need the same class folders")
    recipe = photos if args.data else digits
    options = {"batch_size": args.batch_size, "seed": args.seed, "device": args.device}
    train_pipe = recipe(root / "train", training=True, **options)
    val_pipe = recipe(root / "val", training=False, **options)

    torch.manual_seed(args.seed)
    if args.data:
        model = pretrained_resnet(len(classes), frozen=not args.unfreeze)
    else:
        model = small_cnn(len(classes))
    model.to("cuda" if args.device == "gpu" else "cpu")  # ROCm's PyTorch says "cuda" too.
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    for epoch in range(1, args.epochs + 1):
        title = f"epoch {epoch}/{args.epochs}"
        train(model, train_pipe, optimizer, title)
        schedule.step()
        print(f"{title}: validation accuracy {accuracy(model, val_pipe):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with train/ and val/ class folders")
    parser.add_argument("--unfreeze", action="store_true", help="train the ResNet's backbone too")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=20)
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=1)
    device = "gpu" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "gpu"], default=device)
    args = parser.parse_args()
    if args.unfreeze and not args.data:
        parser.error("--unfreeze needs --data")
    with tempfile.TemporaryDirectory() as scratch:
        fit(args.data or write_digits(Path(scratch)), args)


if __name__ == "__main__":
    main()
