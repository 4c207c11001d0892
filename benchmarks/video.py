"""Random 16-frame, stride-2 clips resized to 224, beside torchcodec with as many cores."""

import argparse
import os
import random
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import recipe
import torch
from PIL import Image

from rocal import fn, pipeline_def

FRAMES, STRIDE, BATCH_SIZE = 16, 2, 8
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
    photos = [path for path, _ in recipe.repeated_entries(data, 12 * VIDEOS)]
    paths = [folder / f"{name}-{index}.mp4" for index in range(VIDEOS)]
    missing = [index for index, path in enumerate(paths) if not path.exists()]
    with ProcessPoolExecutor() as pool:
        jobs = [pool.submit(encode, paths[i], photos[i::VIDEOS], SIZES[name]) for i in missing]
    for job in jobs:
        job.result()
    return paths


@pipeline_def(batch_size=BATCH_SIZE)
def clip_pipeline(root: str, decoder_mode: str = "software"):
    clips = fn.readers.video(
        FRAMES,
        file_root=root,
        stride=STRIDE,
        sampling="random",
        random_shuffle=True,
        decoder_mode=decoder_mode,
    )
    return fn.resize(clips, size=(recipe.SIZE, recipe.SIZE)), clips.labels


class _TorchcodecClips(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path], resize_in_decoder: bool) -> None:
        self.paths, self.resize_in_decoder = paths, resize_in_decoder

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        from torchcodec.decoders import VideoDecoder
        from torchvision.transforms import v2

        resize = v2.Resize((recipe.SIZE, recipe.SIZE))
        decoder = VideoDecoder(
            self.paths[index],
            seek_mode="exact",
            num_ffmpeg_threads=1,
            transforms=[resize] if self.resize_in_decoder else None,
        )
        start = random.randrange(len(decoder) - (FRAMES - 1) * STRIDE)
        frames = decoder.get_frames_in_range(start, start + (FRAMES - 1) * STRIDE + 1, STRIDE).data
        return frames if self.resize_in_decoder else resize(frames)


def torchcodec_batches(paths: list[Path], workers: int, resize_in_decoder: bool) -> Iterator[Any]:
    clips = _TorchcodecClips(paths, resize_in_decoder)
    return recipe.endless(
        torch.utils.data.DataLoader(
            clips,
            BATCH_SIZE,
            shuffle=True,
            num_workers=workers,
            persistent_workers=True,
            multiprocessing_context="fork",
        )
    )


def half_busy(batches: Iterator[Any]) -> Iterator[Any]:
    """Spends half of the consumer's time in pure Python: as long as it last waited for a batch."""
    while True:
        started = time.perf_counter()
        batch = next(batches)
        until = 2 * time.perf_counter() - started
        while time.perf_counter() < until:
            pass
        yield batch


def settled_rate(batches: Iterator[Any], seconds: float, ahead: int, group: int) -> float:
    """Leaves out the batches that a loader made `ahead`, and then lets it fill its queue again."""
    for _ in range(ahead):
        next(batches)
    started = time.perf_counter()
    rate = recipe.rate(batches, BATCH_SIZE, seconds, group, warm_up=0)
    time.sleep(min(ahead * BATCH_SIZE / rate, time.perf_counter() - started))
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of photos to make videos from")
    parser.add_argument("--videos", type=Path, default=Path("build/videos"), help="to keep them")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    args.videos.mkdir(parents=True, exist_ok=True)
    depth = max(2, args.threads // 2)  # Enough clips in flight for every core.
    timed = partial(
        settled_rate,
        seconds=args.seconds,
        ahead=depth + (5 if args.device == "gpu" else 2),
        group=1,
    )
    options = {"device": args.device, "num_threads": args.threads, "prefetch_queue_depth": depth}

    for name in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            # Copies, so that no loader finds the same file twice in a batch.
            videos = make_videos(args.data, args.videos, name) * COPIES
            paths = [Path(folder) / f"{index}.mp4" for index in range(len(videos))]
            for path, video in zip(paths, videos, strict=True):
                path.write_bytes(video.read_bytes())
            os.environ["ROCAL_CACHE_DIR"] = f"{folder}/.cache"
            pipes = [clip_pipeline(folder, **options)]
            batches = recipe.rocal_batches(pipes[0])
            runs = {"rocal, software decoding": partial(timed, batches)}
            if args.device == "gpu":
                pipes.append(clip_pipeline(folder, "hardware", **options))
                runs["rocal, hardware decoding"] = partial(timed, recipe.rocal_batches(pipes[1]))
            else:
                runs["rocal, consumer half in Python"] = partial(timed, half_busy(batches))
                for place, inside in (("in the decoder", True), ("afterwards", False)):
                    peer = torchcodec_batches(paths, args.threads, inside)
                    runs[f"torchcodec, resizing {place}"] = partial(
                        timed, peer, ahead=2 * args.threads, group=args.threads
                    )
            print(f"H.264 at {name}, {args.threads} cores, {args.device}")
            recipe.compare(runs, args.rounds, "clips")
            for pipe in pipes:
                pipe.close()


if __name__ == "__main__":
    main()
