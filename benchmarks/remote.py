"""The ImageNet recipe on the CPU, from tar shards in S3 and from the same shards on a local disk.

    python benchmarks/remote.py PHOTOS WEED

PHOTOS has a folder of JPEG files for each class, and WEED is SeaweedFS's program. A proxy adds
30 ms to each request and fails 1% of them. Photos are used again to make up the number of samples,
but a comment makes each file's bytes its own, and every sample is stored and downloaded.

Each run builds a pipeline and takes two epochs. The first also pays for filling the read-ahead.
The server and the proxy share the pipeline's cores. With --apart they get the last core, and the
pipeline and its fetchers the others, which is nearer to a store on another machine.
"""

import argparse
import contextlib
import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
import zlib
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from recipe import MEAN, SIZE, STD, repeated_entries

from rocal import fn, pipeline_def

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.s3_server import s3_client, s3_server, storage_options

DELAY_SECONDS, FAILING = 0.030, 0.01
# The cache's limit as a share of the data's size, and whether it is emptied first.
CASES = {"cold": (2, True), "warm": (2, False), "tenth": (0.1, True)}


class Run(NamedTuple):
    build_seconds: float
    first_epoch_seconds: float
    second_epoch_seconds: float
    checksum: int
    block_size: int
    used: np.ndarray  # What the two epochs took. See Meter.


class Meter:
    """Counts CPU seconds for each kind of process, the proxy's traffic, and shared memory."""

    HEADS = "pipeline fetchers server proxy requests failed MB shared_MB"

    def __init__(self, server: int, proxy: subprocess.Popen) -> None:
        self._server, self._proxy, self._traffic = server, proxy, np.zeros(3)

    def read(self) -> np.ndarray:
        own, others = os.getpid(), (self._server, self._proxy.pid)
        statuses = {}
        for path in Path("/proc").glob("[0-9]*/stat"):
            with contextlib.suppress(OSError):
                statuses[int(path.parent.name)] = path.read_text().rpartition(")")[2].split()
        ticks = {pid: int(fields[11]) + int(fields[12]) for pid, fields in statuses.items()}
        fetchers = [pid for pid, f in statuses.items() if int(f[1]) == own and pid not in others]
        cpu = [ticks[own], sum(map(ticks.get, fetchers)), *map(ticks.get, others)]
        print(file=self._proxy.stdin, flush=True)
        self._traffic += np.array(self._proxy.stdout.readline().split(), int)
        shared_kb = int(Path("/proc/meminfo").read_text().partition("Shmem:")[2].split()[0])
        return np.r_[np.array(cpu) / os.sysconf("SC_CLK_TCK"), self._traffic, shared_kb // 1000]


@pipeline_def(batch_size=64, device="cpu", seed=1)
def training_pipeline(path: str, reader: dict[str, Any]):
    samples = fn.readers.webdataset(path, random_shuffle=True, **reader)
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


def two_epochs(path: str, meter: Meter, check: bool, **reader: Any) -> Run:
    """With `check` the checksum covers every pixel. That takes time, so else it has the labels."""
    times, checksum = [time.perf_counter()], 0
    with contextlib.closing(training_pipeline(path, reader)) as pipe:
        len(pipe)  # Lists and indexes, and prefetches nothing.
        before = meter.read()
        times.append(time.perf_counter())
        for _ in range(2):
            for images, labels in pipe:
                checksum = zlib.crc32(labels.numpy(), checksum)
                if check:
                    checksum = zlib.crc32(images.numpy(), checksum)
            times.append(time.perf_counter())
        block_size = pipe.state_dict().get("shuffle_block_size", 1)
        return Run(*np.diff(times), checksum, block_size, meter.read() - before)


def report(runs: dict[str, list[Run]], count: int) -> None:
    def rates(name: str) -> tuple[float, float, float]:
        build, first, second = np.median([run[:3] for run in runs[name]], axis=0)
        return count / first, count / second, count / (build + first)

    heads = ("first epoch", "second epoch", "first, with the build")
    print(f"\n{'images/s':10}" + "".join(f"{head:>22}" for head in heads))
    for name in runs:
        pairs = zip(rates(name), rates("local"), strict=True)
        print(f"{name:10}" + "".join(f"{own:15,.0f} {own / local:6.0%}" for own, local in pairs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", type=Path)
    parser.add_argument("weed")
    parser.add_argument("--samples", type=int, default=25600)
    parser.add_argument("--shards", type=int, default=16)
    parser.add_argument("--rounds", type=int, default=1)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--check", action="store_true", help="first compare every pixel")
    parser.add_argument("--apart", action="store_true", help="give the server a core of its own")
    given = parser.parse_args()

    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        os.environ["ROCAL_CACHE_DIR"] = str(cache := folder / "cache")
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, cores[-1:] if given.apart else cores)  # Children inherit it.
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
        os.sched_setaffinity(0, cores[:-1] if given.apart else cores)
        options = storage_options(f"http://127.0.0.1:{int(proxy.stdout.readline())}")

        meter = Meter(server.pid, proxy)

        def local(check: bool = False, block_size: int = 1) -> Run:
            return two_epochs(str(folder), meter, check, shuffle_block_size=block_size)

        def remote(case: str, check: bool = False) -> Run:
            share, cold = CASES[case]
            os.environ["ROCAL_REMOTE_CACHE_GB"] = str(share * gigabytes)
            if cold:
                shutil.rmtree(cache, ignore_errors=True)
            return two_epochs("s3://shards/train", meter, check, storage_options=options)

        print(f"{given.samples} samples in {given.shards} shards, {gigabytes:.2f} GB")
        for case in given.cases if given.check else ():
            run = remote(case, check=True)
            if run.checksum != local(True, run.block_size).checksum:
                sys.exit(f"{case}: the batches differ")
            print(f"{case}: every pixel and label is the same from S3 as from the disk.")

        print(f"{'':10}{'wall seconds':>30}{'CPU seconds in the two epochs':>40}")
        heads = f"build first second {Meter.HEADS}"
        print(" " * 10 + "".join(f"{head:>10}" for head in heads.split()))
        cases = [("local", local), *((case, partial(remote, case)) for case in given.cases)]
        runs: dict[str, list[Run]] = {}
        for name, run in cases * given.rounds:
            runs.setdefault(name, []).append(result := run())
            figures = "".join(f"{round(each, 2):10g}" for each in (*result[:3], *result.used))
            print(f"{name:10}{figures}", flush=True)
        results = {(run.block_size, run.checksum) for each in runs.values() for run in each}
        if len(results) > len(dict(results)):
            sys.exit("The labels differ between runs with the same order")
        report(runs, given.samples)


if __name__ == "__main__":
    main()
