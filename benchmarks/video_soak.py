"""Reads one clip from each of many videos, and shows whether memory and descriptors stay flat.

    python benchmarks/video_soak.py --device gpu --videos 20000

The videos are links to 96 short ones, in four codecs, 8 and 10 bits, and sizes from 144 to 800
pixels a side. Each is new to rocal, which indexes it and then decodes it with
`decoder_mode="auto"`.
"""

import argparse
import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import av
import numpy as np

from rocal import fn, pipeline_def
from rocal.backends.gpu.device import open_gpu

ORIGINALS, FRAMES, BATCH_SIZE = 96, 12, 8
X265 = {"preset": "ultrafast", "x265-params": "log-level=none:pools=none"}
KINDS = [
    ("mp4", "libx264", "yuv420p", {"preset": "veryfast"}),
    ("mkv", "libx264", "yuv420p", {"preset": "veryfast"}),
    ("mp4", "libx265", "yuv420p", X265),
    ("mp4", "libx265", "yuv420p10le", X265),
    ("webm", "libvpx-vp9", "yuv420p", {"cpu-used": "8", "deadline": "realtime"}),
    ("mp4", "libsvtav1", "yuv420p", {"preset": "12", "svtav1-params": "lp=1"}),
]


def encode(folder: Path, number: int) -> Path:
    rng, (extension, codec, pixels, options) = (
        np.random.default_rng(number),
        KINDS[number % len(KINDS)],
    )
    height, width = (2 * rng.integers(72, 400, 2)).tolist()
    scene = rng.integers(0, 256, (51, 51, 3), np.uint8).repeat(16, 0).repeat(16, 1)
    with av.open(path := folder / f"{number}.{extension}", "w") as container:
        stream = container.add_stream(
            codec, 25, options, width=width, height=height, pix_fmt=pixels
        )
        for shift in range(FRAMES):
            view = np.ascontiguousarray(scene[:height, shift : shift + width])
            container.mux(stream.encode(av.VideoFrame.from_ndarray(view, "rgb24")))
        container.mux(stream.encode())
    return path


@pipeline_def(batch_size=BATCH_SIZE)
def clips(folder: Path):
    files, _ = fn.readers.file(folder, file_filters="*", random_shuffle=True)
    video = fn.decoders.video(files, 4, sampling="random", stride=2, decoder_mode="auto")
    return fn.resize(video, size=(112, 112))


def processes() -> list[Path]:
    children = (each.read_text().split() for each in Path("/proc/self/task").glob("*/children"))
    return [Path("/proc/self"), *(Path("/proc", child) for own in children for child in own)]


def private_mib(process: Path) -> float:
    lines = (process / "status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("RssAnon")) / 1024


def usage(counts: dict[str, float], device: str) -> dict[str, float]:
    own, *workers = processes()
    shared = sum(
        each.stat().st_blocks
        for each in (own / "fd").iterdir()
        if "rocal-frames" in os.path.realpath(each)
    )
    found = {
        "MiB": private_mib(own),
        "workers' MiB": sum(map(private_mib, workers)),
        "shared MiB": shared / 2 / 2048,  # Each block has two descriptors.
        "pooled MiB": counts["host_bytes"] / 2**20,
        "descriptors": sum(len(os.listdir(each / "fd")) for each in (own, *workers)),
    }
    if device == "gpu":
        with open_gpu(0).active():
            found["free GPU MiB"] = open_gpu(0).driver.free_bytes() / 2**20
        found["decoders"], found["made"] = (
            counts.get(f"video_decoders{key}", 0) for key in ("", "_made")
        )
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--videos", type=int, default=20_000)
    args = parser.parse_args()
    os.environ["SVT_LOG"] = "0"
    with tempfile.TemporaryDirectory() as name:
        os.environ["ROCAL_CACHE_DIR"] = f"{name}/cache"
        (folder := Path(name, "videos")).mkdir()
        with ProcessPoolExecutor() as pool:
            originals = [*pool.map(encode, [Path(name)] * ORIGINALS, range(ORIGINALS))]
        for number in range(args.videos):
            original = originals[number % ORIGINALS]
            os.link(original, folder / f"{number}{original.suffix}")
        with closing(clips(folder, device=args.device)) as pipe:
            for step, _ in enumerate(pipe, 1):
                if step % (len(pipe) // 10) == 0:
                    found = usage(pipe.stats(), args.device)
                    print(
                        f"{step * BATCH_SIZE:6}:",
                        ", ".join(f"{n:,.0f} {key}" for key, n in found.items()),
                    )
            print({key: round(n) for key, n in pipe.stats().items() if key.startswith("video")})


if __name__ == "__main__":
    main()
