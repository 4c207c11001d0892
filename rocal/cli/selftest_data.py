"""Writes the small data sets that `rocal selftest` reads."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from rocal._dtypes import Array

# Odd and even sides, on either side of the width of a GPU's tile.
SIZES = [(37, 53), (64, 300), (9, 17), (231, 256)]


def picture(height: int, width: int, channels: int = 3) -> Array:
    """Smooth colours with some noise, so that it compresses as a photo does."""
    rng = np.random.default_rng([height, width])
    y, x = np.mgrid[:height, :width]
    waves = np.dstack([np.sin(y / (7 + c) + x / (23 - c)) for c in range(channels)])
    return (128 + 90 * waves + rng.normal(0, 9, waves.shape)).clip(0, 255).astype(np.uint8)


def write_images(folder: Path, extension: str, kinds: list[dict[str, Any]]) -> None:
    """Each kind has Pillow's options for saving, and perhaps its `mode` for the pixels."""
    from PIL import Image

    for number, (size, kind) in enumerate((size, kind) for kind in kinds for size in SIZES):
        image = Image.fromarray(picture(*size)).convert(kind.get("mode", "RGB"))
        image.save(folder / f"{number:02}.{extension}", **kind)


def write_bands(folder: Path, channels: int) -> None:
    import tifffile

    for number, size in enumerate(SIZES):
        bands = picture(*size, channels).astype(np.uint16) * 257
        tifffile.imwrite(
            folder / f"{number}.tif", bands, photometric="minisblack", planarconfig="contig"
        )


def write_coco(folder: Path) -> Path:
    """Images with one triangle each. Returns the annotations file."""
    write_images(folder, "png", [{}])
    images = [
        {"id": n, "file_name": f"{n:02}.png", "height": height, "width": width}
        for n, (height, width) in enumerate(SIZES)
    ]
    triangle = {"category_id": 1, "bbox": [1, 1, 14, 7], "segmentation": [[1, 1, 15, 2, 6, 8]]}
    objects = [{"id": n, "image_id": n, **triangle} for n in range(len(images))]
    contents = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "a"}]}
    (path := folder / "annotations.json").write_text(json.dumps(contents))
    return path


def write_video(folder: Path) -> None:
    """A picture that pans, in H.264."""
    import av

    frames, height, width = 12, 144, 192
    scene = picture(height, width + frames)
    with av.open(str(folder / "0.mp4"), "w") as container:
        stream = container.add_stream("libx264", 25)
        encoder = stream.codec_context
        encoder.height, encoder.width, encoder.pix_fmt = height, width, "yuv420p"
        for left in range(frames):
            view = np.ascontiguousarray(scene[:, left : left + width])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view, "rgb24")))
        container.mux(stream.encode())
