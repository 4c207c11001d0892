"""Loads a generated annotations file as large as COCO train2017's, beside pycocotools.

Each load has a process of its own. Then masks are drawn at 800/1333 on one thread.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

IMAGES, ANNOTATIONS = 118_287, 860_001
HEIGHT, WIDTH = 480, 640
DRAWN = 2000


def annotation(number: int, image: int, rng: np.random.Generator) -> dict:
    centre, radius = rng.uniform(0, [WIDTH, HEIGHT]), rng.exponential(50) + 3
    angles = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(6, 46)))
    around = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    points = (centre + radius * around).clip(0, [WIDTH, HEIGHT]).round(2)
    corner, sides = points.min(axis=0), np.ptp(points, axis=0)
    segmentation: object = [points.reshape(-1).tolist()]
    if crowd := number % 85 == 0:
        cuts = np.sort(rng.integers(0, HEIGHT * WIDTH, 600))
        runs = np.diff(cuts, prepend=0, append=HEIGHT * WIDTH)
        segmentation = {"counts": runs.tolist(), "size": [HEIGHT, WIDTH]}
    return {
        "segmentation": segmentation,
        "area": sides.prod() * 0.7,
        "iscrowd": int(crowd),
        "image_id": image,
        "bbox": np.hstack([corner, sides]).round(2).tolist(),
        "category_id": number % 80 + 1,
        "id": number,
    }


def write_file(path: Path, scale: float) -> None:
    """Every image is one file. Writing out a few thousand objects again and again saves minutes."""
    import cv2

    cv2.imwrite(str(path.with_name("0.jpg")), np.zeros((HEIGHT, WIDTH, 3), np.uint8))
    rng, count = np.random.default_rng(0), int(IMAGES * scale)
    url = "http://images.example/train2017/000000000000.jpg"
    extras = {"license": 1, "coco_url": url, "date_captured": "2013-11-14", "flickr_url": url}
    size = {"height": HEIGHT, "width": WIDTH}
    images = [{"id": i, "file_name": "0.jpg", **size, **extras} for i in range(count)]
    categories = [{"id": i, "name": f"class {i}"} for i in range(1, 81)]
    texts = [json.dumps(annotation(i, -1, rng), separators=(",", ":")) for i in range(8500)]
    texts = [text.partition(',"id":')[0].replace(":-1,", ":%d,") + ',"id":%d}' for text in texts]
    with path.open("w") as file:
        file.write(json.dumps({"images": images, "categories": categories})[:-1])
        for number, image in enumerate(rng.integers(0, count, int(ANNOTATIONS * scale))):
            file.write("," if number else ', "annotations": [')
            file.write(texts[number % len(texts)] % (image, number))
        file.write("]}")


def load_with_rocal(path: Path) -> None:
    from rocal import Pipeline, fn

    with Pipeline(16, device="cpu") as pipe:
        pipe.set_outputs(*fn.readers.coco(path, file_root=path.parent, random_shuffle=True)[1:])
    next(iter(pipe))


def load_with_pycocotools(path: Path) -> None:
    from pycocotools.coco import COCO

    COCO(path)


def draw_with_rocal(path: Path) -> str:
    from rocal import Pipeline, fn

    with Pipeline(4, num_threads=1, device="cpu") as pipe:
        files, _, _ = fn.readers.coco(path, file_root=path.parent)
        images = fn.resize(fn.decoders.image(files), scaling_mode="min_max")
        pipe.set_outputs(fn.follow(images, files.masks))
    batches, count = iter(pipe), 0
    next(batches)
    start = time.process_time()
    while count < DRAWN:
        count += next(batches)[0].shapes[:, 0].sum()
    return f"{count / (time.process_time() - start):,.0f} masks a CPU second, with their images"


def draw_with_pycocotools(path: Path) -> str:
    import cv2
    from pycocotools.coco import COCO

    cv2.setNumThreads(1)
    coco, rng = COCO(), np.random.default_rng(0)
    coco.imgs = {0: {"height": HEIGHT, "width": WIDTH}}
    entries = [annotation(number, 0, rng) for number in range(DRAWN)]
    start = time.process_time()
    for entry in entries:
        cv2.resize(coco.annToMask(entry), (1066, 800), interpolation=cv2.INTER_NEAREST_EXACT)
    return f"{DRAWN / (time.process_time() - start):,.0f} masks a CPU second, resized by OpenCV"


CASES = {
    "rocal, cold": load_with_rocal,
    "rocal, warm": load_with_rocal,
    "pycocotools": load_with_pycocotools,
    "rocal masks": draw_with_rocal,
    "pycocotools masks": draw_with_pycocotools,
}


def measure(case: str, path: Path) -> str:
    start, cpu_start = time.perf_counter(), time.process_time()
    if result := CASES[case](path):
        return result
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return f"{wall:5.1f} s, {cpu:5.1f} s of CPU, peak RSS {peak:,.0f} MiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="the share of train2017's size")
    parser.add_argument("--case", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.case:
        print(measure(args.case[0], Path(args.case[1])))
        return
    with tempfile.TemporaryDirectory() as scratch:
        write_file(path := Path(scratch, "instances.json"), args.scale)
        print(f"{path.stat().st_size / 1e6:.0f} MB, {int(ANNOTATIONS * args.scale):,} annotations")
        environment = os.environ | {"ROCAL_CACHE_DIR": scratch}
        for case in CASES:
            command = [sys.executable, __file__, "--case", case, str(path)]
            output = subprocess.check_output(command, env=environment, text=True)
            print(f"{case:18} {output.splitlines()[-1]}", flush=True)
        cached = sum(entry.stat().st_size for entry in Path(scratch).glob("coco-index-*/*"))
        print(f"The cache has {cached / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
