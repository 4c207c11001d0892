"""Generated COCO data sets, and pycocotools' reading of them."""

import json
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from PIL import Image

from rocal import fn
from support import outputs, picture, pipeline

JOINTS = ["nose", "left_eye", "right_eye", "left_hand", "right_hand"]
CATEGORIES = [
    {"id": 7, "name": "person", "keypoints": JOINTS},
    {"id": 2, "name": "vélo"},
    {"id": 90, "name": "toothbrush"},
]
SIZES = [(64, 97), (83, 61), (70, 70), (57, 101), (91, 66), (60, 75)]


class DataSet(NamedTuple):
    path: Path
    root: Path

    def reader(self, **options):
        return fn.readers.coco(self.path, file_root=self.root, **options)

    def read(self, *edges, reader=None, **options):
        """A list of samples for each of the named edges."""

        def graph():
            files = self.reader(**(reader or {}))[0]
            return tuple(getattr(files, edge) for edge in edges)

        columns = outputs(pipeline(graph, **options))
        return columns[0] if len(edges) == 1 else columns

    def change(self, edit):
        """Calls `edit` on the file's contents, and writes them back."""
        edit(contents := json.loads(self.path.read_text()))
        self.path.write_text(json.dumps(contents))
        return self

    def oracle(self):
        return pytest.importorskip("pycocotools.coco").COCO(self.path)


def write(folder, sizes, annotations, categories=CATEGORIES, ids=None):
    """Image i has the id i, unless `ids` are given. With no annotations, the file has no list."""
    images = []
    for place, (height, width) in enumerate(sizes):
        name = f"{height}x{width}.jpg"
        if not (folder / name).exists():
            Image.fromarray(picture(height, width)).save(folder / name)
        id = ids[place] if ids else place
        images.append({"id": id, "file_name": name, "height": height, "width": width})
    contents = {"images": images, "categories": categories}
    if annotations is not None:
        usual = {"image_id": 0, "category_id": 2, "bbox": [1, 2, 3, 4], "iscrowd": 0}
        contents["annotations"] = [{"id": 100 + i, **usual, **a} for i, a in enumerate(annotations)]
    (folder / "annotations.json").write_text(json.dumps(contents))
    return DataSet(folder / "annotations.json", folder)


def runs_of(mask):
    changes = np.flatnonzero(np.diff(mask.T.reshape(-1).astype(int), prepend=0))
    return np.diff(changes, prepend=0, append=mask.size).tolist()


def random_object(rng, height, width):
    corner = rng.uniform(-3, [width - 10, height - 10])
    sides = rng.uniform(8, [width / 2, height / 2])
    entry = {
        "bbox": [*corner.round(2), *sides.round(2)],
        "area": rng.uniform(1, 99),
        "category_id": int(rng.choice([7, 7, 2, 90])),
        "segmentation": [
            rng.uniform(corner, corner + sides, (rng.integers(3, 9), 2)).round(2).ravel().tolist()
            for _ in range(rng.integers(1, 3))
        ],
    }
    if entry["category_id"] == 7:
        visibility = rng.integers(0, 3, (len(JOINTS), 1))
        points = rng.uniform(0, [width, height], (len(JOINTS), 2)).round(2) * (visibility > 0)
        entry["keypoints"] = np.hstack([points, visibility]).ravel().tolist()
    if rng.random() < 0.25:
        runs = runs_of(picture(height, width, rng.integers(99))[..., 0] > 150)
        entry |= {"iscrowd": 1, "segmentation": {"size": [height, width], "counts": runs}}
    return entry


def scenes(folder):
    """Objects of every kind, in no order. The third image has none."""
    rng = np.random.default_rng(0)
    ids = [5, 2**40, 3, 11, 0, 8]
    annotations = [
        {"image_id": ids[place], **random_object(rng, *SIZES[place])}
        for place in rng.choice([0, 1, 3, 4, 5], 30)
    ]
    return write(folder, SIZES, annotations, ids=ids)


def named(name, request):
    """Generated scenes, or COCO's own "instances" or "person_keypoints"."""
    if name == "generated":
        return scenes(request.getfixturevalue("tmp_path"))
    root = request.getfixturevalue("data")("coco")
    return DataSet(root / f"annotations/{name}_val2017.json", root / "val2017")


def expected(coco, image_id):
    """An image's objects, by pycocotools."""
    image, entries = coco.imgs[image_id], coco.imgToAnns[image_id]
    height, width = image["height"], image["width"]
    joints = max(len(category.get("keypoints", ())) for category in coco.cats.values())
    boxes = np.reshape([entry["bbox"] for entry in entries], (-1, 4)).astype(float)
    boxes[:, 2:] += boxes[:, :2]
    keypoints = [entry.get("keypoints", [0] * 3 * joints) for entry in entries]
    masks = np.array([coco.annToMask(entry) for entry in entries], np.uint8)
    return {
        "boxes": boxes.clip(0, [width, height] * 2),
        "labels": np.array(
            [sorted(coco.cats).index(entry["category_id"]) + 1 for entry in entries]
        ),
        "crowds": np.array([entry["iscrowd"] for entry in entries]),
        "areas": np.float32([entry["area"] for entry in entries]),
        "keypoints": np.float32(keypoints).reshape(len(entries), joints, 3),
        "masks": masks.reshape(-1, height, width),
    }
