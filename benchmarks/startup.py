"""Start-up times: the import, and the README's recipe up to its first batch. Each is a new process.

The first batch's time starts after the README's imports, and includes what is loaded on first use.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path


def import_package(args: argparse.Namespace) -> None:
    import rocal  # noqa: F401


def import_api(args: argparse.Namespace) -> None:
    from rocal import fn, pipeline_def  # noqa: F401


def first_batch(args: argparse.Namespace) -> object:
    from rocal import fn, pipeline_def

    @pipeline_def(batch_size=32, seed=1, device=args.device)
    def train(root):
        jpegs, labels = fn.readers.file(file_root=root, random_shuffle=True)
        images = fn.random_resized_crop(fn.decoders.image(jpegs), size=224)
        images = fn.crop_mirror_normalize(
            images,
            mirror=fn.random.coin_flip(),
            mean=[123.675, 116.28, 103.53],
            std=[58.395, 57.12, 57.375],
            output_layout="NCHW",
            output_dtype="float16",
        )
        return images, labels

    pipe = train(args.data)
    next(iter(pipe))[0].numpy()  # This waits for the device.
    return pipe  # Closing it is no part of the time.


STEPS = {step.__name__: step for step in (import_package, import_api, first_batch)}


def start_device() -> None:
    """What any program pays for a GPU: the driver and a context, without rocal or a compiler."""
    try:
        from cuda.bindings import driver

        results = [driver.cuInit(0), driver.cuDevicePrimaryCtxRetain(0)]
    except (ImportError, RuntimeError):
        from hip import hip

        results = [hip.hipInit(0), hip.hipSetDevice(0)]
    assert not any(result[0] for result in results), results


def time_step(args: argparse.Namespace) -> None:
    """In the child: prints the step's wall and CPU seconds."""
    import numpy  # noqa: F401

    if args.device == "gpu":
        start_device()
    if args.step == "first_batch":
        import_api(args)
    wall, cpu = time.perf_counter(), time.process_time()
    _kept = STEPS[args.step](args)
    print(time.perf_counter() - wall, time.process_time() - cpu)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder of images, or of class folders")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--step", choices=STEPS, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.step:
        return time_step(args)

    def report(title: str, step: Callable[..., object], device: str = "cpu", warm: bool = True):
        command = [sys.executable, __file__, args.data, "--step", step.__name__, "--device", device]
        times = []
        for index in range(1 + args.rounds):  # The first fills the caches.
            cache = Path(folder, "warm" if warm else f"empty-{index}")
            environment = os.environ | {
                "ROCAL_CACHE_DIR": str(cache),
                "CUDA_CACHE_PATH": str(cache / "driver"),  # NVRTC keeps what it compiles, too.
                "PYTHONPYCACHEPREFIX": f"{folder}/bytecode",
                "PYTHONDONTWRITEBYTECODE": "",
                "OPENBLAS_NUM_THREADS": "1",  # Its threads spin when NumPy is imported.
            }
            times.append([*map(float, subprocess.check_output(command, env=environment).split())])
        wall, cpu = map(statistics.median, zip(*times[1:], strict=True))
        print(f"{title:<48}{wall:7.3f} s{cpu:7.3f} s")

    with tempfile.TemporaryDirectory() as folder:
        print(f"{f'Beyond importing NumPy, median of {args.rounds}':<48}{'wall':>9}{'CPU':>9}")
        report("import rocal", import_package)
        report("from rocal import fn, pipeline_def", import_api)
        report("Recipe to first batch, CPU", first_batch)
        if args.device == "gpu":
            print("Beyond the driver's start and its context, too")
            report("Recipe to first batch, GPU, empty kernel cache", first_batch, "gpu", warm=False)
            report("Recipe to first batch, GPU, warm kernel cache", first_batch, "gpu")


if __name__ == "__main__":
    main()
