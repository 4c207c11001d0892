"""The YOLO training recipe in rocal, beside a DataLoader that takes the same steps with OpenCV.

Decode, resize to 640, mosaic, random affine, HSV jitter and flip, with boxes and labels, into a
uint8 NCHW batch. As in Ultralytics, a worker takes a mosaic's other images from those that it has
decoded lately, so both loaders decode one file for each sample.
"""

import json
import math
import random
import tempfile
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import recipe
import torch
from recipes_in_use import write_annotations

from rocal import fn, pipeline_def

SIZE, GREY = 640, 114
HSV = np.array([0.015, 0.7, 0.4])
REMEMBERED = 128  # Ultralytics keeps 8 batches of images in each worker.


@pipeline_def
def yolo(annotations: Path):
    files, boxes, labels = fn.readers.coco(
        annotations, file_root="/", random_shuffle=True, last_batch_policy="drop"
    )
    images = fn.mosaic(fn.decoders.image(files, adjust_orientation=False), size=SIZE)
    images = fn.hsv_jitter(fn.random_affine(images, size=SIZE))
    images = fn.flip(images, horizontal=fn.random.coin_flip(), output_layout="NCHW")
    limits = {"min_size": 2, "min_warped_area": 0.1, "max_aspect_ratio": 100}
    boxes, labels = fn.follow(images, boxes, labels, **limits)
    return images, fn.pad(boxes), fn.pad(labels, fill_value=-1)


class OpenCvSamples(torch.utils.data.Dataset):
    """An object is a row of left, top, right, bottom and label."""

    def __init__(self, annotations: Path) -> None:
        content, objects = json.loads(annotations.read_text()), defaultdict(list)
        for each in content["annotations"]:
            x, y, width, height = each["bbox"]
            objects[each["image_id"]].append([x, y, x + width, y + height, each["category_id"]])
        self.paths = [image["file_name"] for image in content["images"]]
        self.objects = [np.float32(objects[image["id"]]) for image in content["images"]]
        self.recent: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=REMEMBERED)
        self.canvas = np.empty((2 * SIZE, 2 * SIZE, 3), np.uint8)

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        self.recent.append(self.load(index))
        objects = self.mosaic([self.recent[-1], *random.choices(self.recent, k=3)])
        image, objects = self.affine(self.canvas, objects)
        self.jitter(image)
        if random.random() < 0.5:
            image, objects[:, [0, 2]] = cv2.flip(image, 1), SIZE - objects[:, [2, 0]]
        planes = np.empty((3, SIZE, SIZE), np.uint8)
        cv2.split(image, list(planes[::-1]))  # Far quicker than NumPy's transpose. BGR becomes RGB.
        return torch.from_numpy(planes), torch.from_numpy(objects)

    def load(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        image = cv2.imread(self.paths[index], cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
        height, width = image.shape[:2]
        size = [min(math.ceil(side * SIZE / max(height, width)), SIZE) for side in (width, height)]
        scale = np.float32([size[0] / width, size[1] / height] * 2 + [1])
        return cv2.resize(image, size, interpolation=cv2.INTER_LINEAR), self.objects[index] * scale

    def mosaic(self, samples: list[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
        self.canvas.fill(GREY)
        x, y = (int(random.uniform(0.5, 1.5) * SIZE) for _ in range(2))
        placed = []
        for quarter, (image, objects) in enumerate(samples):
            height, width = image.shape[:2]
            left, top = x if quarter % 2 else x - width, y if quarter // 2 else y - height
            room = self.canvas[max(top, 0) : top + height, max(left, 0) : left + width]
            room[:] = image[max(-top, 0) :, max(-left, 0) :][: len(room), : room.shape[1]]
            placed.append(objects + np.float32([left, top, left, top, 0]))
        objects = np.concatenate(placed)
        objects[:, :4] = objects[:, :4].clip(0, 2 * SIZE)
        return objects

    def affine(self, image: np.ndarray, objects: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        zoom = random.uniform(0.5, 1.5)
        x, y = ((random.uniform(0.4, 0.6) - zoom) * SIZE for _ in range(2))
        matrix = np.float32([[zoom, 0, x], [0, zoom, y]])
        image = cv2.warpAffine(image, matrix, (SIZE, SIZE), borderValue=(GREY,) * 3)
        before = (objects[:, 2:4] - objects[:, :2]).prod(axis=1) * zoom**2
        objects[:, :4] = (objects[:, :4] * zoom + np.float32([x, y, x, y])).clip(0, SIZE)
        sides = objects[:, 2:4] - objects[:, :2]
        short, long = sides.min(axis=1), sides.max(axis=1)
        return image, objects[(short > 2) & (short * long > 0.1 * before) & (long < 100 * short)]

    def jitter(self, image: np.ndarray) -> None:
        hue, saturation, value = np.random.uniform(-1, 1, 3) * HSV
        levels = np.arange(256)
        tables = [(levels + 180 * hue) % 180, levels * (1 + saturation), levels * (1 + value)]
        table = np.dstack(tables).clip(0, 255).astype(np.uint8)
        hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV)
        cv2.cvtColor(cv2.LUT(hsv, table, dst=hsv), cv2.COLOR_HSV2BGR, dst=image)


def collate(samples: list[tuple[torch.Tensor, torch.Tensor]]) -> tuple[torch.Tensor, torch.Tensor]:
    images, objects = zip(*samples, strict=True)
    padded = torch.nn.utils.rnn.pad_sequence(objects, batch_first=True, padding_value=-1)
    return torch.utils.data.default_collate(images), padded  # It stacks into shared memory.


def dataloader_batches(
    annotations: Path, batch_size: int, workers: int, gpu: bool
) -> Iterator[Any]:
    cv2.setNumThreads(0)  # The workers have the cores.
    loader = recipe.dataloader(OpenCvSamples(annotations), batch_size, workers, gpu, collate)
    for batch in recipe.endless(loader):
        yield [each.cuda(non_blocking=True) for each in batch] if gpu else batch


def main() -> None:
    parser = recipe.arguments(__doc__)
    parser.add_argument("--alone", action="store_true", help="leave the DataLoader out")
    parser.set_defaults(batch_size=16, seconds=2, rounds=3)
    args = parser.parse_args()

    settings = {"device": args.device, "batch_size": args.batch_size, "num_threads": args.threads}
    timed = partial(recipe.rate, batch_size=args.batch_size, seconds=args.seconds)
    with tempfile.TemporaryDirectory() as folder:
        annotations = write_annotations(recipe.repeated_entries(args.data, 10_000), folder)
        ours = recipe.rocal_batches(pipe := yolo(annotations, **settings).build())
        recipe.fill_pools(pipe, ours)
        runs = {f"rocal, {args.threads} threads": partial(timed, ours)}
        if not args.alone:
            peer = dataloader_batches(
                annotations, args.batch_size, args.threads, args.device == "gpu"
            )
            name = f"DataLoader with OpenCV, {args.threads} workers"
            runs[name] = partial(timed, peer, group=args.threads)
        recipe.compare(runs, args.rounds)
        started = time.thread_time()
        for _ in range(count := 2000 if args.device == "gpu" else 50):
            next(ours)
        print(f"rocal's Python: {(time.thread_time() - started) / count * 1e6:.0f} µs a batch")


if __name__ == "__main__":
    main()
