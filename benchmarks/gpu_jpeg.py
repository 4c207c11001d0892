"""The training recipe with JPEG decoded on the GPU, beside nvJPEG's bare decode rate."""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import recipe
from PIL import Image

# Threads for nvJPEG's hardware engines, its GPU Huffman decoder and its host Huffman decoder.
NVJPEG_MIXES = [(1, 0, 0), (1, 0, 14), (1, 0, 15), (2, 0, 14)]


def nvjpeg_best(files: list[str], folder: str, seconds: float, mixes=NVJPEG_MIXES) -> float:
    program, source = f"{folder}/nvjpeg", Path(__file__).with_name("nvjpeg.cpp")
    subprocess.run(["nvcc", "-O2", "-std=c++17", source, "-lnvjpeg", "-o", program], check=True)
    rates = []
    for mix in mixes:
        rates.append(float(subprocess.check_output([program, *map(str, (seconds, *mix)), *files])))
        print(f"nvJPEG, threads (hardware, GPU, host) {mix}: {rates[-1]:,.0f} images/s")
    return max(rates)


def awkward_entries(entries: recipe.Entries, folder: str) -> recipe.Entries:
    """One file in 20 is progressive, and one in 256 is pure noise."""
    noise = np.random.default_rng(0).integers(0, 256, (375, 500, 3), np.uint8)
    Image.fromarray(noise).save(f"{folder}/noise.jpg", quality=100, subsampling=0)
    entries = entries.copy()
    for index in range(0, len(entries), 20):
        path, label = entries[index]
        progressive = Path(folder) / Path(path).name
        if not progressive.exists():
            Image.open(path).save(progressive, "JPEG", quality="keep", progressive=True)
        entries[index] = (str(progressive), label)
    entries[1::256] = [(f"{folder}/noise.jpg", 0)] * len(entries[1::256])
    return entries


def large_entries(entries: recipe.Entries, folder: str) -> recipe.Entries:
    """12-megapixel photos: mosaics of the data set's, saved as a phone would."""
    mosaic = Image.new("RGB", (4000, 3000))
    for tile in range(64):
        photo = Image.open(entries[tile][0]).convert("RGB").resize((500, 375))
        mosaic.paste(photo, (tile % 8 * 500, tile // 8 * 375))
    mosaic.save(f"{folder}/large.jpg", quality=92, subsampling=2)
    return [(f"{folder}/large.jpg", 0)] * 5000


def measure(name: str, file_list: Path, threads: int, batch_size: int, seconds: float) -> float:
    pipe = recipe.training_pipeline(
        file_list, device="gpu", batch_size=batch_size, num_threads=threads
    )
    batches = recipe.rocal_batches(pipe)
    recipe.rate(batches, batch_size, 0)
    before = pipe.stats()
    rate = recipe.rate(batches, batch_size, seconds, warm_up=0)
    after = pipe.stats()
    spent = {key: value - before.get(key, 0) for key, value in after.items()}
    python = (spent["next_seconds"] - spent["wait_seconds"]) / spent["batches"]
    print(
        f"rocal, {name}, {threads:2} threads, batch {batch_size:3}: {rate:7,.0f} images/s; "
        f"Python {python * 1e3:.2f} ms a batch; "
        f"reading {spent['read_thread_seconds'] / spent['samples'] * 1e6:.0f} us a file; "
        f"{spent.get('decoded_on_host', 0) / spent['samples']:.1%} decoded on the host; "
        f"{after['device_bytes'] / 2**30:.1f} GiB on the GPU, "
        f"{after['host_bytes'] / 2**30:.1f} pinned"
    )
    pipe.close()
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEG files")
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--without-nvjpeg", action="store_true")
    args = parser.parse_args()
    entries = recipe.repeated_entries(args.data, 50_000)
    with tempfile.TemporaryDirectory() as folder:
        file_list = recipe.write_list(entries, folder)
        rates = {
            (threads, batch_size): measure("clean", file_list, threads, batch_size, args.seconds)
            for batch_size in (256, 64)
            for threads in (16, 4, 1)
        }
        file_list = recipe.write_list(awkward_entries(entries, folder), folder)
        awkward = measure("awkward", file_list, 16, 256, args.seconds)
        file_list = recipe.write_list(large_entries(entries, folder), folder)
        measure("12 megapixels", file_list, 16, 256, args.seconds)
        if not args.without_nvjpeg:
            best = nvjpeg_best(sorted({path for path, _ in entries}), folder, args.seconds)
            print(f"over nvJPEG: clean {rates[16, 256] / best:.1f}x, awkward {awkward / best:.1f}x")


if __name__ == "__main__":
    main()
