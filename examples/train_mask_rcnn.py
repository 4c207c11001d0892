"""Trains torchvision's Mask R-CNN from random weights for some steps, fed by rocal.

It also draws the first batch's boxes and masks to a PNG file. By default the data is a generated
set of shapes. With --data, it is DATA/annotations/instances_SPLIT.json and DATA/SPLIT/.
"""

import argparse
import itertools
import json
import tempfile
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import torch
from torch import nn
from torchvision.io import write_png
from torchvision.models.detection import MaskRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone
from torchvision.models.detection.image_list import ImageList
from torchvision.utils import draw_bounding_boxes, draw_segmentation_masks, make_grid

from rocal import Batch, Pipeline, fn

MEAN, STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)  # ImageNet's.
SHORTER, LONGER = 800, 1333  # Mask R-CNN's target for the short side, and its cap on the long one.
STRIDE = 32  # Of the backbone's coarsest features.
SHAPES = {"triangle": 3, "square": 4, "disc": 24}  # And their corners.

Target = dict[str, torch.Tensor]


def instances(
    root: Path, split: str, shorter: int = SHORTER, longer: int = LONGER, **settings: Any
) -> tuple[Pipeline, dict[int, str]]:
    with Pipeline(**settings) as pipe:
        jpegs, boxes, labels = fn.readers.coco(
            root / f"annotations/instances_{split}.json",
            file_root=root / split,
            skip_crowds=True,
            random_shuffle=True,
            aspect_ratio_grouping=True,  # A batch of one orientation needs little padding.
        )
        images = fn.resize_mirror_normalize(
            fn.decoders.image(jpegs),
            scaling_mode="min_max",
            resize_shorter=shorter,
            resize_longer=longer,
            mirror=fn.random.coin_flip(),
            mean=MEAN,
            std=STD,
            output_layout="NCHW",
        )
        images = fn.pad(images, align=STRIDE)
        # The model refuses a box with no width or height.
        pipe.set_outputs(images, *fn.follow(images, boxes, labels, jpegs.masks, min_size=1))
    return pipe, jpegs.class_names


def tensors(batch: Batch) -> tuple[torch.Tensor, list[Target]]:
    images = torch.from_dlpack(batch[0])  # No copy, and already on the device.
    keys, unpadded = ("boxes", "labels", "masks", "size"), batch[0].roi[:, [3, 2]].astype(int)
    targets = [
        {key: torch.tensor(v, device=images.device) for key, v in zip(keys, row, strict=True)}
        for row in zip(*batch[1:], unpadded, strict=True)
    ]
    return images, targets


class AsTheyAre(nn.Module):
    """Stands in for the model's own resizing, normalising and padding, which rocal has done."""

    def forward(
        self, images: torch.Tensor, targets: list[Target]
    ) -> tuple[ImageList, list[Target]]:
        return ImageList(images, [tuple(target["size"].tolist()) for target in targets]), targets

    def postprocess(self, detections: list[Target], *sizes: object) -> list[Target]:
        return detections


def mask_rcnn(classes: int, args: argparse.Namespace) -> nn.Module:
    backbone = resnet_fpn_backbone(
        backbone_name=args.backbone, weights=None, norm_layer=nn.BatchNorm2d, trainable_layers=5
    )
    model = MaskRCNN(backbone, classes + 1, box_batch_size_per_image=args.regions)  # 0: background.
    model.transform = AsTheyAre()
    return model.to("cuda" if args.device == "gpu" else "cpu")  # ROCm's PyTorch says "cuda" too.


def draw(batch: Batch, class_names: dict[int, str], path: Path) -> None:
    mean, std = (torch.tensor(values)[:, None, None] for values in (MEAN, STD))
    tiles = []
    for image, target in zip(*tensors(batch), strict=True):
        tile = (image.cpu() * std + mean).round().clamp(0, 255).byte()
        if names := [class_names[label] for label in target["labels"].tolist()]:
            colors = list(map(tuple, np.random.default_rng(0).integers(64, 256, (len(names), 3))))
            tile = draw_segmentation_masks(tile, target["masks"].cpu().bool(), 0.6, colors)
            tile = draw_bounding_boxes(tile, target["boxes"].cpu(), names, colors, width=2)
        tiles.append(tile)
    write_png(make_grid(tiles), str(path))


def write_shapes(root: Path, split: str) -> Path:
    """Up to three shapes in a row, on a noisy ground."""
    rng, images, annotations = np.random.default_rng(0), [], []
    for folder in ("annotations", split):
        (root / folder).mkdir()
    for image_id in range(64):
        height, width = rng.permutation([240, 320]).tolist()
        pixels = rng.integers(0, 64, (height, width, 3), np.uint8)
        for across in rng.choice([1, 3, 5], rng.integers(1, 4), replace=False) / 6:
            category = int(rng.integers(len(SHAPES)))
            corners = list(SHAPES.values())[category]
            angles = 2 * np.pi * (np.arange(corners) / corners + rng.random())
            centre, radius = [across * width, rng.uniform(50, height - 50)], rng.uniform(20, 40)
            points = centre + radius * np.stack([np.cos(angles), np.sin(angles)], axis=1)
            cv2.fillPoly(pixels, [points.astype(np.int32)], rng.integers(128, 256, 3).tolist())
            annotations.append(
                {
                    "id": len(annotations),
                    "image_id": image_id,
                    "category_id": category,
                    "bbox": [*points.min(axis=0), *np.ptp(points, axis=0)],
                    "segmentation": [points.ravel().tolist()],
                }
            )
        name = f"{image_id}.jpg"
        cv2.imwrite(str(root / split / name), pixels)
        images.append({"id": image_id, "file_name": name, "height": height, "width": width})
    categories = [{"id": id, "name": name} for id, name in enumerate(SHAPES)]
    contents = {"images": images, "annotations": annotations, "categories": categories}
    (root / f"annotations/instances_{split}.json").write_text(json.dumps(contents))
    return root


def fit(root: Path, args: argparse.Namespace) -> None:
    settings = {"batch_size": args.batch_size, "seed": args.seed, "device": args.device}
    pipe, class_names = instances(root, args.split, args.shorter, args.longer, **settings)
    torch.manual_seed(args.seed)
    model = mask_rcnn(len(class_names), args)
    optimizer = torch.optim.AdamW(model.parameters(), lr=args.lr)
    epochs = itertools.chain.from_iterable(itertools.repeat(pipe))  # One loop is one epoch.
    for step, batch in enumerate(itertools.islice(epochs, args.steps), 1):
        if step == 1:
            draw(batch, class_names, args.output)
            print(f"Drew the first batch to {args.output}")
        images, targets = tensors(batch)
        loss = sum(model(images, targets).values())
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}/{args.steps}: images {list(images.shape)}, loss {loss.item():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder laid out as COCO's")
    parser.add_argument("--split", default="train2017")
    parser.add_argument("--output", type=Path, default=Path("instances.png"))
    parser.add_argument("--shorter", type=int, default=SHORTER, help="the short side's target")
    parser.add_argument("--longer", type=int, default=LONGER, help="the long side's cap")
    parser.add_argument("--backbone", default="resnet18", help="one of torchvision's ResNets")
    parser.add_argument("--regions", type=int, default=512, help="to train on, in each image")
    parser.add_argument("--steps", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=2)
    parser.add_argument("--lr", type=float, default=1e-4)
    parser.add_argument("--seed", type=int, default=1)
    device = "gpu" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "gpu"], default=device)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        fit(args.data or write_shapes(Path(scratch), args.split), args)


if __name__ == "__main__":
    main()
