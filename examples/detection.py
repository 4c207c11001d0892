"""Trains a small detector with YOLO's augmentations, fed by rocal, and reports its mAP.

By default it learns to find discs and squares in generated pictures. With --data it reads a set in
COCO's form: DATA/annotations/instances_SPLIT.json and DATA/SPLIT/, for train2017 and val2017. The
model is far too small for COCO itself, but the two pipelines are those of a real run.
"""

import argparse
import contextlib
import io
import json
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from tqdm import tqdm

from rocal import Edge, Pipeline, fn, pipeline_def

TRAIN, VAL = "train2017", "val2017"
STRIDE = 8  # The pixels along each side of a cell of the model's output.
NO_OBJECT = -1  # The label that pads a batch's lists.
MAX_DETECTIONS = 100  # In an image. COCO scores no more.


def annotations(root: Path, split: str) -> Path:
    return root / "annotations" / f"instances_{split}.json"


@pipeline_def
def training(root: Path, size: int, mosaic_epochs: int) -> tuple[Edge, ...]:
    files, boxes, labels = fn.readers.coco(
        annotations(root, TRAIN), file_root=root / TRAIN, random_shuffle=True, skip_crowds=True
    )
    # The last epochs see whole pictures, as validation does.
    chance = fn.schedule({0: 1.0, mosaic_epochs: 0.0})
    images = fn.mosaic(fn.decoders.image(files), size=size, probability=chance)
    images = fn.hsv_jitter(fn.random_affine(images, size=size))
    images = fn.flip(images, horizontal=fn.random.coin_flip(), output_layout="NCHW")
    boxes, labels = fn.follow(
        images, boxes, labels, min_size=2, min_warped_area=0.1, max_aspect_ratio=100
    )
    return images, fn.pad(boxes), fn.pad(labels, fill_value=NO_OBJECT)


def validation(root: Path, size: int, **options: Any) -> tuple[Pipeline, dict[int, int]]:
    """The pipeline, and the file's id for each label."""
    with Pipeline(**options) as pipe:
        files, _, _ = fn.readers.coco(
            annotations(root, VAL), file_root=root / VAL, skip_empty=False
        )
        images = fn.letterbox(fn.decoders.image(files), size=size, output_layout="NCHW")
        pipe.set_outputs(images, fn.geometry(images), files.image_ids)
    return pipe, files.category_ids


def write_shapes(root: Path) -> Path:
    """Writes noisy pictures of many sizes, each with a reddish disc and a bluish square."""
    rng = np.random.default_rng(0)
    for split, count in {TRAIN: 256, VAL: 48}.items():
        (root / split).mkdir()
        images, objects = [], []
        for index in range(count):
            height, width = rng.integers(70, 120, 2).tolist()
            image = rng.integers(60, 140, (height, width, 3), np.uint8)
            for category, half in enumerate(rng.permutation(2).tolist(), 1):  # Left or right.
                r = int(rng.integers(10, width // 4))
                x = int(rng.integers(r, width // 2 - r)) + half * (width // 2)
                y = int(rng.integers(r, height - r))
                if category == 1:  # OpenCV's colours are BGR.
                    cv2.circle(image, (x, y), r, (50, 50, 220), cv2.FILLED)
                else:
                    image[y - r : y + r + 1, x - r : x + r + 1] = 220, 80, 50
                box = [x - r, y - r, 2 * r + 1, 2 * r + 1]
                ids = {"id": len(objects) + 1, "image_id": index, "category_id": category}
                objects.append(ids | {"bbox": box, "area": box[2] * box[3], "iscrowd": 0})
            cv2.imwrite(str(root / split / f"{index}.jpg"), image)
            images.append(
                {"id": index, "file_name": f"{index}.jpg", "height": height, "width": width}
            )
        categories = [{"id": 1, "name": "disc"}, {"id": 2, "name": "square"}]
        content = {"info": {}, "images": images, "annotations": objects, "categories": categories}
        annotations(root, split).parent.mkdir(exist_ok=True)
        annotations(root, split).write_text(json.dumps(content))
    return root


class Detector(nn.Module):
    """Each cell says which class has its centre there, and how far away that box's sides are."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for inputs, outputs, stride in (3, 8, 2), (8, 16, 2), (16, 32, 2), (32, 32, 1), (32, 32, 1):
            convolution = nn.Conv2d(inputs, outputs, 3, stride, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(outputs), nn.ReLU()]
        self.body, self.head = nn.Sequential(*layers), nn.Conv2d(32, 4 + classes, 1)
        self.head.bias.data[:4], self.head.bias.data[4:] = 1, -4  # Most cells have no object.

    def forward(self, images: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Logits [N, classes, H, W], and boxes [N, H, W, 4] in the images' pixels."""
        cells = self.head(self.body(images / 255))
        places = (
            torch.arange(n, device=cells.device) + 0.5 for n in (cells.shape[3], cells.shape[2])
        )
        centres = torch.stack(torch.meshgrid(*places, indexing="xy"), dim=2)
        reach = cells[:, :4].permute(0, 2, 3, 1)
        boxes = torch.cat([centres - reach[..., :2], centres + reach[..., 2:]], dim=3)
        return cells[:, 4:], STRIDE * boxes


def loss_of(
    model: Detector, images: torch.Tensor, boxes: torch.Tensor, labels: torch.Tensor
) -> torch.Tensor:
    logits, predicted = model(images)
    rows, places = torch.nonzero(labels != NO_OBJECT, as_tuple=True)
    boxes, labels = boxes[rows, places], labels[rows, places]
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / (2 * STRIDE)).long().T
    wanted = torch.zeros_like(logits)
    wanted[rows, labels, y, x] = 1
    for_classes = nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")
    for_boxes = (predicted[rows, y, x] - boxes).abs().sum() / STRIDE
    return (for_classes + 2 * for_boxes) / max(len(rows), 1)


@torch.no_grad()
def detect(model: Detector, pipe: Pipeline, category_ids: dict[int, int]) -> list[dict[str, Any]]:
    """COCO's results: the best boxes of each image, in the pixels of its file."""
    results = []
    for images, matrices, image_ids in pipe:
        logits, boxes = model(torch.from_dlpack(images))
        peaks = logits == nn.functional.max_pool2d(logits, 3, stride=1, padding=1)
        scores = (logits.sigmoid() * peaks).flatten(1)
        scores, best = scores.topk(min(MAX_DETECTIONS, scores.shape[1]))
        cells = logits[0, 0].numel()
        corners = boxes.flatten(1, 2).take_along_dim(best[..., None] % cells, dim=1).cpu().numpy()
        for row, back in enumerate(np.linalg.inv(matrices.numpy())):
            starts, ends = (corners[row].reshape(-1, 2, 2) @ back[:2, :2].T + back[:2, 2]).swapaxes(
                0, 1
            )
            found = np.hstack([starts, ends - starts]), best[row] // cells, scores[row]
            image_id = image_ids.numpy()[row].item()
            results += [
                {
                    "image_id": image_id,
                    "category_id": category_ids[label],
                    "bbox": box,
                    "score": score,
                }
                for box, label, score in zip(*(each.tolist() for each in found), strict=True)
                if score and label in category_ids
            ]
    return results


def mean_average_precision(truth: Path, results: list[dict[str, Any]]) -> tuple[float, float]:
    """Over IoU thresholds from 0.5 to 0.95, and at 0.5."""
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools reports each of its steps.
        coco = COCO(truth)
        evaluation = COCOeval(coco, coco.loadRes(results), "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
    return evaluation.stats[0], evaluation.stats[1]


def fit(root: Path, args: argparse.Namespace) -> None:
    size = args.size or (640 if args.data else 64)
    options = {"batch_size": args.batch_size, "seed": args.seed, "device": args.device}
    train_pipe = training(root, size, max(args.epochs * 3 // 4, 1), **options)
    val_pipe, category_ids = validation(root, size, **options)

    torch.manual_seed(args.seed)
    model = Detector(max(category_ids) + 1)
    model.to("cuda" if args.device == "gpu" else "cpu")  # ROCm's PyTorch says "cuda" too.
    optimizer = torch.optim.AdamW(model.parameters())
    steps = args.epochs * len(train_pipe)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, args.lr, steps)

    for epoch in range(args.epochs):
        title = f"epoch {epoch + 1}/{args.epochs}"
        model.train()
        for batch in tqdm(train_pipe, title, leave=False):
            loss = loss_of(model, *map(torch.from_dlpack, batch))  # No copy, and on the device.
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
        results = detect(model.eval(), val_pipe, category_ids)
        overall, at_half = mean_average_precision(annotations(root, VAL), results)
        print(f"{title}: validation mAP {overall:.1%}, and {at_half:.1%} at an IoU of 0.5")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder in the form of COCO 2017")
    parser.add_argument("--size", type=int, help="the model's input side: 640 with --data, or 64")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--batch-size", type=int, default=8)
    parser.add_argument("--lr", type=float, default=0.02)
    parser.add_argument("--seed", type=int, default=1)
    device = "gpu" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "gpu"], default=device)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        fit(args.data or write_shapes(Path(scratch)), args)


if __name__ == "__main__":
    main()
