"""The soak's data: images in many formats and sizes, some damaged, stored in five ways."""

import io
import multiprocessing
import sys
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from rocal import Edge, fn, samplers

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.record_files import write_tar, write_tfrecord
from support.web_server import WebServer

SOURCES, SHARDS, CLASSES = 5, 4, 10
# Pillow's mode, format and options.
FORMATS = {
    "baseline": ("RGB", "JPEG", {"quality": 90}),
    "progressive": ("RGB", "JPEG", {"progressive": True}),
    "grey": ("L", "JPEG", {}),
    "cmyk": ("CMYK", "JPEG", {}),
    "png": ("RGB", "PNG", {"compress_level": 1}),
    "webp": ("RGB", "WEBP", {"method": 0}),
    "bmp": ("RGB", "BMP", {}),
    "tiff": ("RGB", "TIFF", {"compression": "tiff_lzw"}),
    "gif": ("P", "GIF", {}),
}
# For each format, how many files in a thousand have each size. None is the photo's own.
SIZES = {(1, 1): 10, (3, 2): 10, (1, 700): 10, (900, 2): 10, (61, 47): 50, None: 900}
SIZES |= {(1920, 1080): 8, (4000, 3000): 2}
BASELINE_SHARE = 0.75
PHOTOS_A_FORMAT = 12
DAMAGES = ("cut short", "header bytes", "data bytes", "empty", "garbage")
HEADER_BYTES = 200


class Damaged(NamedTuple):
    path: Path
    original: Path
    format: str
    damage: str


def encode(photo: Path, format: str, size: tuple[int, int] | None) -> bytes:
    mode, container, options = FORMATS[format]
    image = Image.open(photo).convert("RGB")
    image = image.resize(size or image.size, Image.BILINEAR).convert(mode, dither=Image.NONE)
    image.save(file := io.BytesIO(), container, **options)
    return file.getvalue()


def spoil(file: bytes, damage: str, rng: np.random.Generator) -> bytes:
    if damage == "cut short":
        return file[: rng.integers(1, len(file))]
    if damage == "empty":
        return b""
    if damage == "garbage":  # Half keep their signature.
        return file[: rng.choice([0, 12])] + rng.bytes(len(file))
    spoilt = np.frombuffer(file, np.uint8).copy()
    span = (0, HEADER_BYTES) if damage == "header bytes" else (HEADER_BYTES, len(file))
    places = rng.integers(*span, rng.integers(1, 9))
    spoilt[places] ^= rng.integers(1, 256, len(places), np.uint8)
    return spoilt.tobytes()


def write_images(
    photos: list[Path], folder: Path, count: int, seed: int
) -> tuple[list[Path], list[Damaged]]:
    """All the files, and the damaged ones. The others are links to a few hundred originals."""
    rng = np.random.default_rng(seed)
    originals: dict[Path, float] = {}
    for format in FORMATS:
        share = (
            BASELINE_SHARE if format == "baseline" else (1 - BASELINE_SHARE) / (len(FORMATS) - 1)
        )
        for size, weight in SIZES.items():
            copies = 1 if size else PHOTOS_A_FORMAT
            for copy in range(copies):
                path = folder / f"{format}-{'x'.join(map(str, size or [copy]))}"
                path.write_bytes(encode(photos[rng.integers(len(photos))], format, size))
                originals[path] = share * weight / copies

    (folder / "images").mkdir()
    paths = [folder / "images" / f"{index}.jpg" for index in range(count)]
    damaged = []
    for index, path in enumerate(paths[: count // 100]):
        format, damage = list(FORMATS)[index % len(FORMATS)], DAMAGES[index % len(DAMAGES)]
        original = folder / f"{format}-{rng.integers(PHOTOS_A_FORMAT)}"
        path.write_bytes(spoil(original.read_bytes(), damage, rng))
        damaged.append(Damaged(path, original, format, damage))
    weights = np.array(list(originals.values()))
    drawn = rng.choice(list(originals), count, p=weights / weights.sum())
    for path, original in zip(paths[len(damaged) :], [*originals, *drawn], strict=False):
        path.hardlink_to(original)
    return [paths[index] for index in rng.permutation(count)], damaged


def label_of(path: Path) -> int:
    return int(path.stem) % CLASSES


def equal_parts(paths: list[Path], count: int) -> list[list[Path]]:
    return [list(part) for part in np.array_split(np.array(paths), count)]


class FilesInPython:
    """A map-style data set, as PyTorch has them."""

    def __init__(self, paths: list[Path]) -> None:
        self.paths = paths

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[bytes, int]:
        return self.paths[index].read_bytes(), label_of(self.paths[index])


def write_sources(paths: list[Path], folder: Path) -> None:
    """Stores four fifths of the images for `read_sources`, which reads the last in Python."""
    listed, zipped, in_tars, in_records, _ = equal_parts(paths, SOURCES)
    (folder / "list.txt").write_text("".join(f"{path} {label_of(path)}\n" for path in listed))
    with zipfile.ZipFile(folder / "images.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        for path in zipped:
            file.write(path, path.name)
    rows = (f"{path.name},{label_of(path)},{1 + label_of(path) % 3}\n" for path in zipped)
    (folder / "table.csv").write_text("image,label,weight\n" + "".join(rows))
    for number, shard in enumerate(equal_parts(in_tars, SHARDS)):
        members = (
            (f"{path.stem}.{field}", data)
            for path in shard
            for field, data in (("jpg", path.read_bytes()), ("cls", b"%d" % label_of(path)))
        )
        write_tar(folder / f"web/{number}.tar", members)
    for number, shard in enumerate(equal_parts(in_records, SHARDS)):
        records = ({"image": path.read_bytes(), "label": label_of(path)} for path in shard)
        write_tfrecord(folder / f"records/{number}", records)


def read_sources(paths: list[Path], folder: Path, url: str) -> tuple[Edge, Edge]:
    """The files and their labels. A sample's index is its place in `paths`."""
    listed = fn.readers.file(file_list=folder / "list.txt", sampler=samplers.Balanced())
    rows = fn.readers.table(
        folder / "table.csv", folder / "images.zip", sampler=samplers.Weighted("weight")
    )
    shards = fn.readers.webdataset(
        [f"{url}/{number}.tar" for number in range(SHARDS)],
        fields=["jpg", "cls"],
        random_shuffle=True,
    )
    records = fn.readers.tfrecord(
        folder / "records", features={"image": bytes, "label": int}, sampler=samplers.Repeated(2)
    )
    in_python = FilesInPython(equal_parts(paths, SOURCES)[-1])
    branches = [
        tuple(listed),
        (rows.files("{image}"), rows["label"]),
        (shards["jpg"], shards["cls"]),
        (records["image"], records["label"]),
        fn.external_source(samples=in_python, random_shuffle=True, num_workers=1),
    ]
    return fn.interleave(branches)


@contextmanager
def web_server(folder: Path) -> Iterator[tuple[str, int]]:
    """Its URL and its process, which is a separate one so that it is not measured."""
    ours, theirs = multiprocessing.Pipe()
    process = multiprocessing.Process(target=_serve, args=(folder, theirs), daemon=True)
    process.start()
    try:
        yield ours.recv(), process.pid
    finally:
        process.terminate()


def _serve(folder: Path, parent: Connection) -> None:
    server = WebServer(folder)
    parent.send(server.url)
    server.closing.wait()
