"""GPU time of each kernel on real batches, against the GPU's own copy bandwidth."""

import argparse
import tempfile
from collections.abc import Callable
from pathlib import Path

import formats
import recipe
import torch

from rocal import Edge, Pipeline, fn, pipeline_def
from rocal.backends.gpu import backend, balance, sub_batches
from rocal.runtime import pacing

BATCHES = 12
POINTWISE_BATCH = 1024  # Its input alone is three times an H100's cache.
NORMALIZE = {"mean": recipe.MEAN, "std": recipe.STD}
POINTWISE: dict[str, Callable[[Edge], Edge]] = {
    f"brightness, mirror, normalise to NCHW {dtype}": lambda images, dtype=dtype: (
        fn.crop_mirror_normalize(
            fn.brightness(images),
            mirror=fn.random.coin_flip(),
            output_layout="NCHW",
            output_dtype=dtype,
            **NORMALIZE,
        )
    )
    for dtype in ("float32", "float16")
} | {
    "brightness and flip, NHWC uint8": lambda images: fn.flip(
        fn.brightness(images), horizontal=None
    )
}


def copy_bandwidth() -> float:
    """Bytes read and written a second."""
    source = torch.randint(0, 255, (1 << 30,), dtype=torch.uint8, device="cuda")
    target = source.clone()
    start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
    start.record()
    for _ in range(20):
        target.copy_(source)
    end.record()
    end.synchronize()
    return 20 * 2 * source.nbytes / (start.elapsed_time(end) / 1e3)


def kernel_seconds(pipe: Pipeline) -> dict[str, float]:
    """Each kernel's mean time for a batch."""
    batches = recipe.endless(pipe)
    for _ in range(BATCHES // 2):
        next(batches)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        for _ in range(BATCHES):
            next(batches)
    pipe.close()
    kernels = (e for e in profile.key_averages() if e.device_time_total and "Memcpy" not in e.key)
    return {event.key: event.device_time_total / event.count / 1e6 for event in kernels}


@pipeline_def(batch_size=POINTWISE_BATCH, device="gpu")
def pointwise_pipeline(file_list: Path, ops: Callable[[Edge], Edge]):
    jpegs, _ = fn.readers.file(file_list=file_list, last_batch_policy="drop")
    images = fn.random_resized_crop(fn.decoders.image(jpegs), size=recipe.SIZE)
    return ops(images), images  # The second output keeps the two stages apart.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEG files")
    args = parser.parse_args()
    backend._STREAMS = 1  # So that no kernel shares the GPU with another.
    sub_batches.MAX_BYTES = 1 << 40  # And that a batch is one launch of each.
    pacing.MAX_BATCHES = 1
    balance.Balance.for_host = lambda *_: []  # The GPU decodes every file.
    bandwidth = copy_bandwidth()
    print(f"{torch.cuda.get_device_name()}: copies {bandwidth / 1e12:.2f} TB/s")

    with tempfile.TemporaryDirectory() as folder:
        for format, sizes in (("png", [256]), ("progressive", [256]), ("baseline", [256, 64])):
            file_list = recipe.write_list(formats.entries_in(format, args.data, folder), folder)
            for size in sizes:
                times = kernel_seconds(
                    recipe.training_pipeline(file_list, batch_size=size, device="gpu")
                )
                print(f"recipe, {format}, batch {size}: {sum(times.values()) * 1e6:.0f} us")
                print(
                    "  " + ", ".join(f"{name} {value * 1e6:.0f}" for name, value in times.items())
                )
        for name, ops in POINTWISE.items():
            pipe = pointwise_pipeline(file_list, ops)
            moved = sum(torch.from_dlpack(tensor).nbytes for tensor in next(iter(pipe)))
            seconds = kernel_seconds(pipe)["copy_stage"]
            print(f"{name}: {seconds * 1e6:.0f} us, {moved / seconds / bandwidth:.0%} of a copy")


if __name__ == "__main__":
    main()
