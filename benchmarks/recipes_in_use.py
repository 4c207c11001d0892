"""Recipes for self-supervised training and for detection, which have long graphs or small batches.

dino:  two views at 224 and eight at 96, each with a crop, flip, colour jitter, greyscale and blur.
boxes: COCO-like annotations through a random crop, a resize to 640 and a flip.
masks: the same with a mask for each object.
"""

import json
from functools import partial
from pathlib import Path

import coco
import heavy
import numpy as np
import recipe
from PIL import Image

from rocal import Edge, fn, pipeline_def

DINO_JITTER = {"brightness": 0.4, "contrast": 0.4, "saturation": 0.2, "hue": 0.1}
OBJECTS_IN_AN_IMAGE = 7.3  # As in COCO train2017.


def dino(images: Edge, labels: Edge) -> list[Edge]:
    def view(size: int, area: tuple[float, float], blurs: float, solarizes: float = 0) -> Edge:
        x = fn.random_resized_crop(images, size=size, random_area=area, interpolation_type="cubic")
        x = fn.flip(x, horizontal=fn.random.coin_flip())
        x = fn.random_apply(x, partial(fn.color_jitter, **DINO_JITTER), probability=0.8)
        x = fn.random_apply(x, fn.grayscale, probability=0.2)
        blur = partial(fn.gaussian_blur, kernel_size=size // 10 | 1)
        x = fn.random_apply(x, blur, probability=blurs)
        if solarizes:
            x = fn.random_apply(x, fn.solarize, probability=solarizes)
        return heavy.normalized(x)

    whole = [view(224, (0.4, 1), 1), view(224, (0.4, 1), 0.1, solarizes=0.2)]
    return whole + [view(96, (0.05, 0.4), 0.5) for _ in range(8)]


def write_annotations(entries: recipe.Entries, folder: str) -> Path:
    """The photos, with generated objects whose outlines are as many and as large as COCO's."""
    rng, sizes = np.random.default_rng(0), {path: Image.open(path).size for path in dict(entries)}
    objects = [coco.annotation(number, 0, rng) for number in range(1, 85)]  # None is a crowd.
    images, annotations = [], []
    for number, (path, _) in enumerate(entries):
        width, height = sizes[path]
        images.append({"id": number, "file_name": path, "width": width, "height": height})
        scale = np.array([width / coco.WIDTH, height / coco.HEIGHT])
        for choice in rng.integers(0, len(objects), 1 + rng.poisson(OBJECTS_IN_AN_IMAGE - 1)):
            own = objects[choice] | {"id": len(annotations), "image_id": number}
            for key, values in (("bbox", own["bbox"]), ("segmentation", own["segmentation"][0])):
                own[key] = (np.reshape(values, (-1, 2)) * scale).round(2).reshape(-1).tolist()
            annotations.append(own | {"segmentation": [own["segmentation"]]})
    categories = [{"id": number, "name": f"class {number}"} for number in range(1, 81)]
    path = Path(folder, "instances.json")
    path.write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    return path


@pipeline_def
def detection(annotations: Path, masks: bool):
    files, boxes, labels = fn.readers.coco(
        annotations, file_root="/", random_shuffle=True, last_batch_policy="drop"
    )
    images = fn.decoders.image(files, adjust_orientation=False)
    images = fn.random_resized_crop(images, size=640, random_area=(0.5, 1))
    images = heavy.normalized(fn.flip(images, horizontal=fn.random.coin_flip()))
    return images, *fn.follow(images, boxes, labels, *([files.masks] if masks else []))
