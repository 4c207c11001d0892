"""The time for one JPEG through `rocal.transform`, beside torchvision.

    python benchmarks/serving.py DATA --device cpu

Each call takes a file's bytes to a [1, 3, 224, 224] float32 tensor of torch's: decode, resize the
shorter side to 256 with antialiasing, crop the centre, and normalise. The contenders take turns, so
that a busy spell on the machine slows them all. A figure is the mean over the files of each file's
median time.
"""

import argparse
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import torch
from recipe import MEAN, STD
from torchvision.io import decode_image, decode_jpeg
from torchvision.transforms import v2

import rocal
from rocal import fn


def eval_ops(files, decoder_device=None):
    images = fn.resize(fn.decoders.image(files, device=decoder_device), resize_shorter=256)
    return fn.crop_mirror_normalize(
        fn.centre_crop(images, crop=224), mean=MEAN, std=STD, output_layout="NCHW"
    )


def with_rocal(ops, device):
    prepare = rocal.transform(ops, device=device)
    return lambda data: torch.from_dlpack(prepare([data]))


def with_torchvision(device):
    """It resizes bytes, which is its quickest way, and normalises in place."""
    ops = v2.Compose(
        [
            v2.Resize(256),
            v2.CenterCrop(224),
            v2.ToDtype(torch.float32),
            v2.Normalize(MEAN, STD, inplace=True),
        ]
    )

    def prepare(data):
        file = torch.frombuffer(data, dtype=torch.uint8)
        if device == "cpu":
            return ops(decode_image(file, mode="RGB"))[None]
        images = ops(decode_jpeg(file, mode="RGB", device="cuda"))[None]
        torch.cuda.synchronize()
        return images

    return prepare


def is_plain_jpeg(data):
    try:
        decode_jpeg(torch.frombuffer(bytearray(data), dtype=torch.uint8), mode="RGB")
    except RuntimeError:
        return False
    return True


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with JPEG files at any depth")
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--files", type=int, default=250)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    paths = sorted(p for p in args.data.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    files = [data for path in paths[: args.files] if is_plain_jpeg(data := path.read_bytes())]
    writable = [bytearray(data) for data in files]  # torch warns of a buffer that is not.

    contenders = {"rocal": (with_rocal(eval_ops, args.device), files)}
    if args.device == "gpu":
        on_host = partial(eval_ops, decoder_device="cpu")
        contenders["rocal, decoding on the host"] = with_rocal(on_host, "gpu"), files
    contenders["torchvision"] = with_torchvision("cpu"), writable
    if args.device == "gpu" and torch.version.cuda:
        contenders["torchvision with nvJPEG"] = with_torchvision("gpu"), writable

    times = {name: np.zeros((args.rounds + 1, len(files))) for name in contenders}
    for turn in range(args.rounds + 1):  # The first warms up.
        for name, (prepare, inputs) in contenders.items():
            for place, data in enumerate(inputs):
                started = time.perf_counter()
                prepare(data)
                times[name][turn, place] = time.perf_counter() - started
    print(f"{len(files)} files, {len(os.sched_getaffinity(0))} cores")
    each_file = {name: 1000 * np.median(own[1:], axis=0) for name, own in times.items()}
    for name, own in each_file.items():
        share = own.mean() / each_file["torchvision"].mean()
        print(
            f"{name:28} {own.mean():.2f} ms a file, {share:.2f} of torchvision's "
            f"(median file {np.median(own):.2f} ms, slowest {own.max():.2f} ms)"
        )

    prepare = contenders["rocal"][0]
    alone = [prepare(data).cpu() for data in files]
    for threads in (1, 2, 4):
        with ThreadPoolExecutor(threads) as pool:
            same = all(map(torch.equal, (each.cpu() for each in pool.map(prepare, files)), alone))
            started = time.perf_counter()
            list(pool.map(lambda _: [len(prepare(data)) for data in files * 2], range(threads)))
            rate = 2 * threads * len(files) / (time.perf_counter() - started)
        print(f"{threads} calling: {rate:,.0f} files/s, {'the same' if same else 'OTHER'} results")


if __name__ == "__main__":
    main()
