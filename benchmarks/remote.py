"""The ImageNet recipe on the CPU, from tar shards in S3 and from the same shards on a local disk.

    python benchmarks/remote.py PHOTOS WEED

PHOTOS has a folder of JPEG files for each class, and WEED is SeaweedFS's program. A proxy adds
30 ms to each request and fails 1% of them. Photos are used again to make up the number of samples,
but a comment makes each file's bytes its own, and every sample is stored and downloaded.
"""

import argparse
import contextlib
import io
import os
import shutil
import statistics
import subprocess
import sys
import tarfile
import tempfile
import time
import zlib
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from recipe import MEAN, SIZE, STD, repeated_entries

from rocal import fn, pipeline_def

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.s3_server import s3_client, s3_server, storage_options

DELAY_SECONDS, FAILING = 0.030, 0.01
SMALL_CACHE_BATCHES = 40  # That case is slow, so its epoch is cut short and its time is scaled.


class Run(NamedTuple):
    build_seconds: float
    epoch_seconds: float
    checksum: int
    samples: int


@pipeline_def(batch_size=64, device="cpu", seed=1)
def training_pipeline(path: str, options: dict[str, Any] | None):
    samples = fn.readers.webdataset(path, random_shuffle=True, storage_options=options)
    images = fn.random_resized_crop(fn.decoders.image(samples["jpg"]), size=SIZE)
    images = fn.crop_mirror_normalize(
        images, mirror=fn.random.coin_flip(), mean=MEAN, std=STD, output_layout="NCHW"
    )
    return images, samples["cls"]


def write_shards(photos: Path, folder: Path, count: int, shards: int) -> None:
    entries = repeated_entries(photos, count)
    for shard, numbers in enumerate(np.array_split(np.arange(count), shards)):
        with tarfile.open(folder / f"{shard:03}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for number in numbers:
                photo, label = Path(entries[number][0]).read_bytes(), entries[number][1]
                jpeg = photo[:2] + b"\xff\xfe\x00\x0a%08d" % number + photo[2:]
                for extension, data in (("jpg", jpeg), ("cls", b"%d" % label)):
                    member = tarfile.TarInfo(f"{number:08}.{extension}")
                    member.size = len(data)
                    tar.addfile(member, io.BytesIO(data))


def one_epoch(
    path: str, options: dict[str, Any] | None, check: bool, batches: int | None = None
) -> Run:
    """With `check` the checksum covers every pixel. That takes time, so else it has the labels."""
    started, checksum = time.perf_counter(), 0
    with contextlib.closing(training_pipeline(path, options)) as pipe:
        len(pipe)  # Lists and indexes, and prefetches nothing.
        built, samples = time.perf_counter(), 0
        for images, labels in islice(pipe, batches):
            samples += len(labels)
            checksum = zlib.crc32(labels.numpy(), checksum)
            if check:
                checksum = zlib.crc32(images.numpy(), checksum)
        return Run(built - started, time.perf_counter() - built, checksum, samples)


def cpu_seconds(process: int) -> float:
    fields = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure(name: str, run: Callable[[], Run], server: int, proxy: subprocess.Popen) -> Run:
    def used() -> np.ndarray:
        own = os.times()
        return np.array([sum(own[:2]), sum(own[2:4]), cpu_seconds(server), cpu_seconds(proxy.pid)])

    before, result = used(), run()
    seconds = "".join(f"{each:9.2f}" for each in (*result[:2], *used() - before))
    print(file=proxy.stdin, flush=True)
    counts = "".join(f"{each:>9}" for each in proxy.stdout.readline().split())
    print(f"{name:10}{seconds}{counts}", flush=True)
    return result


def report(runs: dict[str, list[Run]], count: int) -> None:
    def rates(name: str) -> tuple[float, float]:
        epoch = statistics.median(run.epoch_seconds * count / run.samples for run in runs[name])
        build = statistics.median(run.build_seconds for run in runs[name])
        return count / epoch, count / (build + epoch)

    print(f"\n{'images/s':10}{'the epoch alone':>22}{'with build and index':>22}")
    for name in runs:
        pairs = zip(rates(name), rates("local"), strict=True)
        print(f"{name:10}" + "".join(f"{own:15,.0f} {own / local:6.0%}" for own, local in pairs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("weed")
    parser.add_argument("--samples", type=int, default=12800)
    parser.add_argument("--shards", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=1)
    given = parser.parse_args()

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["ROCAL_CACHE_DIR"] = str(cache := folder / "cache")
        endpoint, server = stack.enter_context(s3_server(given.weed))
        write_shards(given.photos, folder, given.samples, given.shards)
        (client := s3_client(endpoint)).create_bucket(Bucket="shards")
        for shard in folder.glob("*.tar"):
            client.put_object(Bucket="shards", Key=f"train/{shard.name}", Body=shard.read_bytes())
        gigabytes = sum(shard.stat().st_size for shard in folder.glob("*.tar")) / 1e9
        os.sync()
        command = [sys.executable, Path(__file__).with_name("slow_proxy.py")]
        command += [endpoint.rpartition(":")[2], str(DELAY_SECONDS), str(FAILING)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        proxy = stack.enter_context(subprocess.Popen(command, **pipes))
        options = storage_options(f"http://127.0.0.1:{int(proxy.stdout.readline())}")

        def local(check: bool = False) -> Run:
            return one_epoch(str(folder), None, check)

        def remote(cache_share: float = 2, cold: bool = False, check: bool = False) -> Run:
            os.environ["ROCAL_REMOTE_CACHE_GB"] = str(cache_share * gigabytes)
            if cold:
                shutil.rmtree(cache, ignore_errors=True)
            batches = SMALL_CACHE_BATCHES if cache_share < 1 else None
            return one_epoch("s3://shards/train", options, check, batches)

        print(f"{given.samples} samples in {given.shards} shards, {gigabytes:.2f} GB")
        if remote(cold=True, check=True).checksum != local(check=True).checksum:
            sys.exit("The batches differ")
        print("Every pixel and label of an epoch is the same from S3 as from the disk.\n")
        print(file=proxy.stdin, flush=True)
        proxy.stdout.readline()

        print(f"{'':10}{'wall seconds':>18}{'CPU seconds':>36}")
        heads = ("build", "epoch", "pipeline", "fetchers", "server", "proxy", "requests", "failed")
        print(" " * 10 + "".join(f"{head:>9}" for head in heads))
        cases = [("local", local), ("cold", lambda: remote(cold=True)), ("warm", remote)]
        runs: dict[str, list[Run]] = {}
        for name, run in [*cases * given.rounds, ("1/4 cached", lambda: remote(0.25, cold=True))]:
            runs.setdefault(name, []).append(measure(name, run, server.pid, proxy))
        if len({run.checksum for name, _ in cases for run in runs[name]}) > 1:
            sys.exit("The labels differ")
        report(runs, given.samples)
        print(f"The last row is scaled from the first {SMALL_CACHE_BATCHES} batches.")


if __name__ == "__main__":
    main()
