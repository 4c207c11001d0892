"""Generated images with painted objects, and their annotations in COCO's format."""

import json
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from PIL import Image

from rocal import fn
from rocal.graph.actions import Compute
from rocal.graph.declare import op
from rocal.graph.info import TensorInfo
from rocal.graph.ragged import Ragged
from rocal.types import DType
from support import outputs, picture, pipeline

JOINTS = ["nose", "left_eye", "right_eye"]
# What undoes each EXIF orientation.
STORED = {
    2: Image.FLIP_LEFT_RIGHT,
    3: Image.ROTATE_180,
    4: Image.FLIP_TOP_BOTTOM,
    5: Image.TRANSPOSE,
    6: Image.ROTATE_90,
    7: Image.TRANSVERSE,
    8: Image.ROTATE_270,
}


class Scene(NamedTuple):
    image: np.ndarray
    mask: np.ndarray  # Each pixel's label.
    boxes: np.ndarray
    labels: np.ndarray
    keypoints: np.ndarray

    @property
    def size(self):
        return self.mask.shape


def scene(seed, count):
    """Up to 4 rectangles that do not touch. Object n has a red of 50 * n, and the rest has none."""
    rng = np.random.default_rng(seed)
    height, width = rng.integers(60, 100, 2)
    mask, boxes = np.zeros((height, width), np.uint8), []
    labels = rng.permutation(4)[:count] + 1
    for label in labels:
        cell = np.array([width // 2, height // 2])
        size = rng.integers(12, cell - 1)
        left, top = divmod(label - 1, 2) * cell + rng.integers(0, cell - size)
        boxes.append([left, top, left + size[0], top + size[1]])
        mask[top : top + size[1], left : left + size[0]] = label
    image = picture(height, width, seed)
    image[..., 0] = 50 * mask
    boxes = np.array(boxes, np.float32).reshape(-1, 4)
    points = boxes[:, None, :2] + rng.random((count, 3, 2)) * (boxes[:, 2:] - boxes[:, :2])[:, None]
    keypoints = np.dstack([points, rng.integers(1, 3, (count, 3))]).astype(np.float32)
    return Scene(image, mask, boxes, labels, keypoints)


def scenes(counts=(3, 1, 0, 4, 2, 4, 1, 3)):
    return [scene(seed, count) for seed, count in enumerate(counts)]


def outline(box):
    """A box as two triangles."""
    left, top, right, bottom = box.tolist()
    return [[left, top, right, top, left, bottom], [right, top, right, bottom, left, bottom]]


def save(root, scenes, extension="png", turned=False):
    """Writes images/, masks/ and objects.json. Image n has the id 100 + n."""
    images, objects = [], []
    for folder in ("images", "masks"):
        (root / folder).mkdir(parents=True)
    for index, each in enumerate(scenes):
        image, exif, name = Image.fromarray(each.image), Image.Exif(), f"{index:04}.{extension}"
        if turned and (orientation := index % 8 + 1) > 1:
            image, exif[0x0112] = image.transpose(STORED[orientation]), orientation
        image.save(root / "images" / name, exif=exif, quality=100, subsampling=0)
        Image.fromarray(each.mask).save(root / "masks" / f"{index:04}.png")
        height, width = each.size
        images.append({"id": 100 + index, "file_name": name, "height": height, "width": width})
        for box, label, points in zip(each.boxes, each.labels, each.keypoints, strict=True):
            objects.append(
                {
                    "id": len(objects) + 1,
                    "image_id": 100 + index,
                    "category_id": int(label),
                    "bbox": [*box[:2].tolist(), *(box[2:] - box[:2]).tolist()],
                    "segmentation": outline(box),
                    "keypoints": points.reshape(-1).tolist(),
                }
            )
    categories = [{"id": n, "name": f"class{n}", "keypoints": JOINTS} for n in range(1, 5)]
    content = {"images": images, "annotations": objects, "categories": categories}
    (root / "objects.json").write_text(json.dumps(content))
    return root


def read(root, **options):
    return fn.readers.coco(
        root / "objects.json", file_root=root / "images", skip_empty=False, **options
    )


def read_masks(root):
    return fn.decoders.image(fn.readers.file(root / "masks")[0], output_type="RAW")


def given(arrays):
    """An edge of ragged numbers, whose sample n is `arrays[n]`."""
    return _given(SimpleNamespace(arrays=arrays))  # An op would turn bare vectors into lists.


@op("given")
def _given(held):
    arrays = held.arrays
    return Compute(
        TensorInfo.numbers(DType(arrays[0].dtype.name), None),
        lambda rows: Ragged.of_arrays([arrays[index] for index in rows.indices]),
    )


def followed(root, ops, decode=fn.decoders.image, limits=None, **options):
    """Images, boxes, labels, keypoints, polygons, the reader's masks and mask images."""

    def graph():
        files, boxes, labels = read(root)
        images = ops(decode(files))
        lists = boxes, labels, files.keypoints, files.polygons, files.masks, read_masks(root)
        return images, *fn.follow(images, *lists, **(limits or {}))

    return outputs(pipeline(graph, **options))


def hull(mask):
    rows, columns = np.nonzero(mask)
    return np.array([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
