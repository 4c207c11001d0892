"""A small data set for each kind of source, and a pipeline over it."""

from pathlib import Path

import numpy as np

from rocal import fn
from support import picture, pipeline, save_images

# For the kinds that read files during a run: one of them.
FILES = {
    "file": "images/0001.jpg",
    "sequence": "frames/a/0001.jpg",
    "coco": "coco/24x32.jpg",
    "tfrecord": "a.tfrecord",
    "webdataset": "a.tar",
    "numpy": "arrays/1.npy",
    "video": "videos/a.mp4",
    "paths": "images/0001.jpg",
}
KINDS = [*FILES, "cifar10", "iterable"]


def write_sources(root):
    from support import coco_files
    from support.record_files import encoded, write_tar, write_tfrecord
    from support.video_files import write_video

    images = [picture(24, 32, seed) for seed in range(6)]
    save_images(root / "images", images, "jpg")
    save_images(root / "frames/a", images, "jpg")
    for folder in ("coco", "arrays", "cifar"):
        (root / folder).mkdir()
    coco_files.write(root / "coco", [(24, 32), (25, 32)] * 3, [{"image_id": i} for i in range(6)])
    write_tfrecord(root / "a.tfrecord", [{"image": encoded(seed)} for seed in range(6)])
    write_tar(root / "a.tar", [(f"{seed}.jpg", encoded(seed)) for seed in range(6)])
    for index, image in enumerate(images):
        np.save(root / f"arrays/{index}.npy", image)
    write_video(root / "videos/a.mp4", 6)
    (root / "cifar/data_batch_1.bin").write_bytes(bytes(i % 7 for i in range(6 * 3073)))
    return root.resolve()


class Pictures:
    def __iter__(self):
        return (picture(24, 32, seed) for seed in range(6))


def source(kind, root, **options):
    root, readers, decode = Path(root), fn.readers, fn.decoders.image
    graph = {
        "file": lambda: decode(readers.file(root / "images", name="it")[0]),
        "sequence": lambda: readers.sequence_reader(root / "frames", 1, step=1, name="it"),
        "coco": lambda: decode(
            readers.coco(root / "coco/annotations.json", file_root=root / "coco", name="it")[0]
        ),
        "tfrecord": lambda: decode(readers.tfrecord(root / "a.tfrecord", name="it")["image"]),
        "webdataset": lambda: decode(readers.webdataset(root / "a.tar", name="it")["jpg"]),
        "numpy": lambda: readers.numpy(root / "arrays", output_layout="NHWC", name="it"),
        "video": lambda: readers.video(1, file_root=root / "videos", name="it"),
        "paths": lambda: decode(
            fn.external_source(samples=sorted((root / "images").iterdir()), name="it")
        ),
        "cifar10": lambda: readers.cifar10(root / "cifar", name="it"),
        "iterable": lambda: fn.external_source(samples=Pictures(), name="it"),
    }[kind]
    return pipeline(graph, **{"batch_size": 2, "num_threads": 1} | options)
