"""The videos that the benchmarks read, and the clips that they take of them."""

import io
import tarfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import av
import numpy as np
from PIL import Image

FRAMES, STRIDE, BATCH_SIZE, SIDE = 16, 2, 8, 224
SPAN = (FRAMES - 1) * STRIDE + 1
VIDEOS, VIDEO_FRAMES, COPIES = 4, 300, 64
SIZES = {"340x256": (340, 256), "720p": (1280, 720)}


def encode(path: Path, photos: list[str], size: tuple[int, int]) -> None:
    """Ten seconds of panning and zooming over a mosaic of photos, with x264's defaults."""
    mosaic = Image.new("RGB", (2000, 1125))
    for tile, photo in enumerate(photos):
        mosaic.paste(Image.open(photo).resize((500, 375)), (tile % 4 * 500, tile // 4 * 375))
    with av.open(path.with_suffix(".draft"), "w", format="mp4") as container:
        stream = container.add_stream("libx264", rate=30, width=size[0], height=size[1])
        for time_ in np.linspace(0, 1, VIDEO_FRAMES):
            left, top, zoom = 400 * time_, 100 + 100 * np.sin(6 * time_), 1 + 0.2 * time_
            box = (left, top, left + 1280 * zoom, top + 720 * zoom)
            image = mosaic.resize(size, Image.BILINEAR, box)
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())
    path.with_suffix(".draft").rename(path)


def make_videos(data: Path, folder: Path, name: str) -> list[Path]:
    photos = [*map(str, sorted(data.glob("*/*"))[: 12 * VIDEOS])]
    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / f"{name}-{index}.mp4" for index in range(VIDEOS)]
    missing = [index for index, path in enumerate(paths) if not path.exists()]
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(encode, paths[i], photos[i::VIDEOS], SIZES[name]) for i in missing]
    for job in jobs:
        job.result()
    return paths


def write_copies(videos: list[Path], folder: Path) -> list[Path]:
    """So that no loader finds the same file twice in a batch. They go in `files` and in
    `shards`."""
    for name in ("files", "shards"):
        (folder / name).mkdir()
    paths = [folder / f"files/{number:03}.mp4" for number in range(VIDEOS * COPIES)]
    for shard, video in enumerate(videos):
        contents = video.read_bytes()
        with tarfile.open(folder / f"shards/{shard}.tar", "w") as archive:
            for path in paths[shard::VIDEOS]:
                path.write_bytes(contents)
                for name, data in ((path.name, contents), (f"{path.stem}.cls", b"0")):
                    member = tarfile.TarInfo(name)
                    member.size = len(data)
                    archive.addfile(member, io.BytesIO(data))
    return paths
