"""Prints a digest of the ImageNet recipe's batches on the CPU, and on the GPU with each NVRTC.

It fails unless they are all the same. Each NVRTC that is installed gets a process and an empty
cache of its own.
"""

import argparse
import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from rocal.backends.gpu import nvrtc
from rocal.backends.gpu.device import open_gpu

BATCH_SIZE, BATCHES = 64, 16


def report(data: Path, device: str) -> str:
    from recipe import repeated_entries, training_pipeline, write_list

    digest = hashlib.sha256()
    with tempfile.TemporaryDirectory() as folder:
        file_list = write_list(repeated_entries(data, BATCH_SIZE * BATCHES), folder)
        for batch in training_pipeline(file_list, batch_size=BATCH_SIZE, seed=1, device=device):
            for tensor in batch:
                digest.update(tensor.numpy().tobytes())
    if device == "cpu":
        return f"{digest.hexdigest()}  CPU"
    from cuda.bindings import __version__

    driver = open_gpu(0).driver
    return f"{digest.hexdigest()}  {driver.name}, {driver.compiler}, cuda-bindings {__version__}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEG files")
    parser.add_argument("--only", type=int, help="prints the line for this major version alone")
    options = parser.parse_args()
    if options.only:
        nvrtc.WHEEL_FOLDERS = {options.only: nvrtc.WHEEL_FOLDERS[options.only]}
        print(report(options.data, "gpu"))
        return

    lines = [report(options.data, "cpu")]
    for major in filter(nvrtc.load, nvrtc.WHEEL_FOLDERS):
        command = [sys.executable, __file__, options.data, f"--only={major}"]
        with tempfile.TemporaryDirectory() as cache:
            environment = os.environ | {"ROCAL_CACHE_DIR": cache}
            lines.append(subprocess.check_output(command, env=environment, text=True).strip())
    print(*lines, sep="\n")
    if len(lines) == 1:
        sys.exit("no NVRTC is installed")
    if len({line.split()[0] for line in lines}) > 1:
        sys.exit("the batches differ")


if __name__ == "__main__":
    main()
