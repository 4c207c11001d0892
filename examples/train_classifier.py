"""Trains an image classifier with PyTorch, fed by rocal, on CPUs or GPUs.

By default a small CNN learns scikit-learn's handwritten digits. With --data, a pretrained ResNet-18
learns the classes in DATA/train/CLASS/, and is scored on DATA/val/CLASS/.

To train on four GPUs, and to go on from where the last run stopped:

    torchrun --nproc-per-node 4 train_classifier.py --checkpoint run.pt
"""

import argparse
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from tqdm import tqdm

from rocal import Edge, Pipeline, fn, pipeline_def

# ImageNet's channel statistics, on the scale of 0 to 255.
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)

LEADER = os.environ.get("RANK", "0") == "0"  # The one process that prints and saves.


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


def save(path: Path | None, parts: dict[str, Any]) -> None:
    """Ranks keep in step, so the leader's checkpoint serves them all."""
    if path and LEADER:
        draft = path.with_name(f"{path.name}.draft")
        with draft.open("wb") as file:
            torch.save({name: part.state_dict() for name, part in parts.items()}, file)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)  # Atomic: a crash leaves the old checkpoint or the new one.


def resume(path: Path | None, parts: dict[str, Any]) -> None:
    if path and path.exists():
        states = torch.load(path, map_location="cpu", weights_only=True)
        for name, part in parts.items():
            part.load_state_dict(states[name])


def train(model: nn.Module, pipe: Pipeline, optimizer: torch.optim.Optimizer) -> Iterator[float]:
    """Trains for what is left of an epoch, and yields the loss after each step."""
    model.train()
    for batch in pipe:
        images, labels = map(torch.from_dlpack, batch)  # No copy, and already on the device.
        # Filler rows give every rank the same number of steps, and must not count.
        valid = torch.tensor(batch.valid, device=labels.device)
        loss = (nn.functional.cross_entropy(model(images), labels, reduction="none") * valid).mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield loss.item()


@torch.no_grad()
def accuracy(model: nn.Module, pipe: Pipeline) -> float:
    model.eval()
    counts = 0
    for batch in pipe:
        images, labels = map(torch.from_dlpack, batch)
        valid = torch.tensor(batch.valid, device=labels.device)
        hits = model(images).argmax(dim=1) == labels
        counts += torch.stack([hits & valid, valid]).sum(dim=1)
    if distributed.is_initialized():
        distributed.all_reduce(counts)
    correct, total = counts.tolist()
    return correct / total


def fit(root: Path, args: argparse.Namespace) -> None:
    classes = class_names(root / "train")
    if not classes or classes != class_names(root / "val"):
        raise SystemExit(f"{root / 'train'} and {root / 'val'} need the same class folders")
    recipe = photos if args.data else digits
    options = {"batch_size": args.batch_size, "seed": args.seed, "device": args.device}
    train_pipe = recipe(root / "train", training=True, distributed=True, **options)
    val_pipe = recipe(root / "val", training=False, distributed=True, **options)

    torch.manual_seed(args.seed)
    if args.data:
        model = pretrained_resnet(len(classes), frozen=not args.unfreeze)
    else:
        model = small_cnn(len(classes))
    model.to("cuda" if args.device == "gpu" else "cpu")  # ROCm's PyTorch says "cuda" too.
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    parts = {"model": model, "optimizer": optimizer, "schedule": schedule, "data": train_pipe}
    resume(args.checkpoint, parts)
    if distributed.is_initialized():
        # Unless it looks for unused parameters, DDP regroups the gradients after a run's first
        # step. A resumed run would then round its sums differently from an unbroken one.
        model = DistributedDataParallel(model, find_unused_parameters=bool(args.checkpoint))

    while (position := train_pipe.state_dict())["epoch"] < args.epochs:
        title, done = f"epoch {position['epoch'] + 1}/{args.epochs}", position["step"]
        losses = train(model, train_pipe, optimizer)
        progress = tqdm(
            losses, title, len(train_pipe), leave=False, initial=done, disable=not LEADER
        )
        for step, loss in enumerate(progress, start=done + 1):
            progress.set_postfix(loss=f"{loss:.3f}", refresh=False)
            if step % args.save_every == 0:
                save(args.checkpoint, parts)
        schedule.step()
        save(args.checkpoint, parts)
        score = accuracy(model, val_pipe)
        if LEADER:
            print(f"{title}: validation accuracy {score:.1%}")


def join_ranks(device: str) -> None:
    if device == "gpu":  # The one that a distributed pipeline picks.
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]) % torch.cuda.device_count())
    distributed.init_process_group("nccl" if device == "gpu" else "gloo")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with train/ and val/ class folders")
    parser.add_argument("--unfreeze", action="store_true", help="train the ResNet's backbone too")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=20, help="for each rank")
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--checkpoint", type=Path, help="a file to save to, and to resume from")
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    device = "gpu" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "gpu"], default=device)
    args = parser.parse_args()
    if args.unfreeze and not args.data:
        parser.error("--unfreeze needs --data")
    if args.save_every < 1:
        parser.error("--save-every must be at least 1")
    if "RANK" in os.environ:  # Started by torchrun.
        join_ranks(args.device)
    with tempfile.TemporaryDirectory() as scratch:
        fit(args.data or write_digits(Path(scratch)), args)
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    main()
