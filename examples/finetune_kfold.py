"""Fine-tunes a classifier on each of K folds of a CSV file, and writes predictions by file name.

By default a small CNN learns scikit-learn's handwritten digits. With --csv, a pretrained ResNet-18
learns your images. The file needs a column of paths and a column of classes:

    python finetune_kfold.py --csv train.csv --file-root images --image-column id

Each image is predicted by the one model that did not train on it. The predictions are written as
JSON Lines, in which a name such as 007 stays text.
"""

import argparse
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import torch
from sklearn.model_selection import StratifiedKFold
from torch import nn

from rocal import Edge, Pipeline, fn, pipeline_def

# ImageNet's channel statistics, on the scale of 0 to 255.
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)


@pipeline_def
def fold(args: argparse.Namespace, indices: np.ndarray, training: bool) -> tuple[Edge, ...]:
    rows = fn.readers.table(args.csv, args.file_root, subset=indices, random_shuffle=training)
    images = fn.decoders.image(rows[args.image_column])  # A decoder gets the column's files.
    if not args.pretrained:
        images = fn.resize(images, size=(16, 16))
    elif training:
        images = fn.random_resized_crop(images, size=224, random_area=(0.35, 1.0))
        images = fn.flip(images, horizontal=fn.random.coin_flip())
    else:
        images = fn.center_crop(fn.resize(images, resize_shorter=256), crop=224)
    images = fn.crop_mirror_normalize(images, mean=MEAN, std=STD, output_layout="NCHW")
    # The ids come from the whole table, so they are the same in every fold.
    return images, fn.class_ids(rows[args.label_column]), rows[args.image_column]


def read_labels(args: argparse.Namespace) -> tuple[list[str], np.ndarray]:
    """The classes' names, and each row's class id. It reads no image."""
    with Pipeline(batch_size=4096, device="cpu") as pipe:
        labels = fn.class_ids(fn.readers.table(args.csv)[args.label_column])
    pipe.set_outputs(labels)
    return labels.class_names, np.concatenate([batch[0].numpy() for batch in pipe])


def write_digits(root: Path) -> Path:
    """Writes the UCI digits (E. Alpaydin and C. Kaynak), and a CSV file that lists them."""
    from sklearn.datasets import load_digits

    data, lines = load_digits(), ["image,label"]
    for index, (image, label) in enumerate(zip(data.images, data.target, strict=True)):
        cv2.imwrite(str(root / f"{index:04}.png"), (image * 255 / 16).astype("uint8"))  # From 0-16.
        lines.append(f"{index:04}.png,{label}")
    (root / "train.csv").write_text("\n".join(lines))
    return root / "train.csv"


def new_model(classes: int, pretrained: bool) -> nn.Module:
    if pretrained:
        import timm

        return timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=classes)

    def block(inputs: int, outputs: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
        return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(2))

    return nn.Sequential(block(3, 16), block(16, 32), nn.Flatten(), nn.Linear(32 * 4 * 4, classes))


def train(model: nn.Module, pipe: Pipeline, args: argparse.Namespace) -> None:
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs * len(pipe))
    model.train()
    for _ in range(args.epochs):
        for images, labels, _ in pipe:
            logits = model(torch.from_dlpack(images))  # No copy, and already on the device.
            optimizer.zero_grad()
            nn.functional.cross_entropy(logits, torch.from_dlpack(labels)).backward()
            optimizer.step()
            schedule.step()


@torch.no_grad()
def predict(model: nn.Module, pipe: Pipeline) -> Iterator[tuple[int, str, int, float]]:
    """For each sample: its row in the table, its file, the likeliest class and its probability."""
    model.eval()
    for batch in pipe:
        images, _, files = batch
        best = model(torch.from_dlpack(images)).softmax(dim=1).max(dim=1)
        yield from zip(
            batch.indices, files, best.indices.tolist(), best.values.tolist(), strict=True
        )


def cross_validate(args: argparse.Namespace) -> None:
    names, labels = read_labels(args)
    folds = StratifiedKFold(args.folds, shuffle=True, random_state=args.seed).split(labels, labels)
    options = {"batch_size": args.batch_size, "seed": args.seed, "device": args.device}
    lines = {}
    for number, (kept, held_out) in enumerate(folds):
        torch.manual_seed(args.seed + number)
        model = new_model(len(names), args.pretrained)
        model.to("cuda" if args.device == "gpu" else "cpu")  # ROCm's PyTorch says "cuda" too.
        train(model, fold(args, kept, training=True, **options), args)
        hits = 0
        for row, file, guess, probability in predict(model, fold(args, held_out, False, **options)):
            lines[row] = {
                "file": file,
                "fold": number,
                "label": names[labels[row]],
                "prediction": names[guess],
                "probability": round(probability, 4),
            }
            hits += guess == labels[row]
        print(f"fold {number}: validation accuracy {hits / len(held_out):.1%}")
    args.output.write_text("".join(f"{json.dumps(lines[row])}\n" for row in sorted(lines)))
    print(f"Wrote {len(lines)} predictions to {args.output}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--csv", type=Path, help="a table with a row for each image")
    parser.add_argument("--file-root", default="", help="where paths start: the table's folder")
    parser.add_argument("--image-column", default="image")
    parser.add_argument("--label-column", default="label")
    parser.add_argument("--small", action="store_true", help="train the small CNN on your images")
    parser.add_argument("--output", type=Path, default=Path("predictions.jsonl"))
    parser.add_argument("--folds", type=int, default=5)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--lr", type=float, default=1e-3)
    parser.add_argument("--seed", type=int, default=1)
    device = "gpu" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "gpu"], default=device)
    args = parser.parse_args()
    args.pretrained = bool(args.csv) and not args.small
    with tempfile.TemporaryDirectory() as scratch:
        args.csv = args.csv or write_digits(Path(scratch))
        cross_validate(args)


if __name__ == "__main__":
    main()
