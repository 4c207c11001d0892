"""The peers of video.py: torchcodec on the CPU, and NVIDIA's PyNvVideoCodec on a GPU."""

import random
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import recipe
import torch
from video_files import BATCH_SIZE, FRAMES, SIDE, SPAN, STRIDE, VIDEO_FRAMES

STARTS = VIDEO_FRAMES - SPAN + 1  # Of the clips that slide through one video.


class _Torchcodec(torch.utils.data.Dataset):
    def __init__(self, paths: list[Path], resize_in_decoder: bool) -> None:
        from torchvision.transforms import v2

        self.paths, self._resize = paths, v2.Resize((SIDE, SIDE))
        self._resize_in_decoder = resize_in_decoder

    def decoder(self, video: int) -> Any:
        from torchcodec.decoders import VideoDecoder

        transforms = [self._resize] if self._resize_in_decoder else None
        return VideoDecoder(
            self.paths[video], seek_mode="exact", num_ffmpeg_threads=1, transforms=transforms
        )

    def resized(self, frames: Any) -> torch.Tensor:
        return frames.data if self._resize_in_decoder else self._resize(frames.data)


class _RandomClips(_Torchcodec):
    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        start = random.randrange(STARTS)
        return self.resized(self.decoder(index).get_frames_in_range(start, start + SPAN, STRIDE))


class _SlidingClips(_Torchcodec):
    """It keeps a video's decoder, and decodes and resizes each frame of a batch only once."""

    _open: tuple[int, Any] = (-1, None)

    def __len__(self) -> int:
        return len(self.paths) * STARTS

    def __getitems__(self, indices: list[int]) -> list[torch.Tensor]:
        clips = []
        for video in dict.fromkeys(index // STARTS for index in indices):
            if self._open[0] != video:
                self._open = video, self.decoder(video)
            starts = [index % STARTS for index in indices if index // STARTS == video]
            frames = self.resized(self._open[1].get_frames_in_range(starts[0], starts[-1] + SPAN))
            clips += [frames[start - starts[0] :][:SPAN:STRIDE] for start in starts]
        return clips


def torchcodec_batches(
    paths: list[Path], workers: int, sliding: bool, resize_in_decoder: bool
) -> Iterator[Any]:
    clips = (_SlidingClips if sliding else _RandomClips)(paths, resize_in_decoder)
    options = {
        "num_workers": workers,
        "persistent_workers": True,
        "multiprocessing_context": "fork",
    }
    return recipe.endless(torch.utils.data.DataLoader(clips, BATCH_SIZE, not sliding, **options))


def random_clip(decoder: Any) -> None:
    start = random.randrange(STARTS)
    assert len(decoder.get_batch_frames_by_index([*range(start, start + SPAN, STRIDE)])) == FRAMES


def whole_file(decoder: Any) -> None:
    for left in range(VIDEO_FRAMES, 0, -FRAMES):
        decoder.get_batch_frames(min(left, FRAMES))


def nvidia_rates(
    paths: list[Path], read: Callable[[Any], None], thread_counts: list[int], seconds: float
) -> Iterator[float]:
    """Videos a second for each count: a bare decode, with no conversion or resize. As in NVIDIA's
    own benchmark, each thread has a stream, and one decoder that it takes from file to file."""
    import PyNvVideoCodec
    from cuda.bindings import driver

    streams = [torch.cuda.Stream() for _ in range(max(thread_counts))]
    context = driver.cuCtxGetCurrent()[1]
    decoders = [
        PyNvVideoCodec.SimpleDecoder(str(paths[0]), 0, int(context), stream.cuda_stream)
        for stream in streams
    ]

    def work(decoder: Any) -> float:
        driver.cuCtxSetCurrent(context)
        times = []
        while len(times) < 2 or times[-1] - times[0] < seconds:  # The first is a warm-up.
            decoder.reconfigure_decoder(str(random.choice(paths)))
            read(decoder)
            times.append(time.perf_counter())
        return (len(times) - 1) / (times[-1] - times[0])

    for count in thread_counts:
        with ThreadPoolExecutor(count) as pool:
            yield sum(pool.map(work, decoders[:count]))
