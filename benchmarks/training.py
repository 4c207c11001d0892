"""ResNet-18 training in bfloat16 on one GPU, fed by synthetic data, rocal and DataLoader."""

import argparse
import itertools
import tempfile
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

import recipe
import torch
import torchvision

from rocal import Pipeline
from rocal.plugin.pytorch import TorchLoader

BATCH_SIZE = 256


@cache
def resnet() -> torch.nn.Module:
    torch.backends.cudnn.benchmark = True
    return torchvision.models.resnet18().cuda().to(memory_format=torch.channels_last)


def training_steps(batches: recipe.Batches) -> Iterator[None]:
    model = resnet()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, fused=True)
    for images, labels in batches:
        with torch.autocast("cuda", torch.bfloat16):
            logits = model(images.contiguous(memory_format=torch.channels_last))
            loss = torch.nn.functional.cross_entropy(logits, labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        yield


def steps_on(pipe: Pipeline) -> Iterator[None]:
    """For a pipeline of NHWC images."""
    return training_steps((x.permute(0, 3, 1, 2), y) for x, y in recipe.endless(TorchLoader(pipe)))


def synthetic_steps(batch_size: int) -> Iterator[None]:
    """The images are already as the model wants them: channels last, bfloat16, on the GPU."""
    images = torch.randn(batch_size, recipe.SIZE, recipe.SIZE, 3, device="cuda").bfloat16()
    labels = torch.randint(1000, (batch_size,), device="cuda")
    return training_steps(itertools.repeat((images.permute(0, 3, 1, 2), labels)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of JPEG files")
    parser.add_argument("--threads", type=int, default=4)
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    entries = recipe.repeated_entries(args.data, 50_000)
    with tempfile.TemporaryDirectory() as folder:
        pipe = recipe.training_pipeline(
            recipe.write_list(entries, folder),
            layout="NHWC",
            dtype="bfloat16",
            device="gpu",
            batch_size=BATCH_SIZE,
            num_threads=args.threads,
        ).build()
    peer = recipe.dataloader_batches(
        entries, BATCH_SIZE, args.threads, gpu=True, normalize_on_gpu=True
    )
    sources = {
        "synthetic data": synthetic_steps(BATCH_SIZE),
        "rocal": steps_on(pipe),
        "DataLoader, normalising on the GPU": training_steps(peer),
    }
    timed = partial(recipe.rate, batch_size=BATCH_SIZE, seconds=args.seconds, group=args.threads)
    runs = {name: partial(timed, source) for name, source in sources.items()}
    rates = recipe.compare(runs, args.rounds)
    print(f"rocal keeps {rates['rocal'] / rates['synthetic data']:.1%} of the synthetic speed")


if __name__ == "__main__":
    main()
