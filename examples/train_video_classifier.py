"""Trains a video classifier with PyTorch, fed by rocal, on a CPU or a GPU.

By default a small 3-D CNN learns which way a generated pattern drifts. No single frame tells, so
the model must see time. With --data, it learns the videos in DATA/train/CLASS/, and is scored on
DATA/val/CLASS/. As is usual for video, a score is the mean over several clips and crops.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import fmean

import av
import cv2
import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from rocal import Edge, Pipeline, fn, pipeline_def

FRAMES, STRIDE = 8, 2
CLIPS = 2  # That are scored for each video.
CROP_POSITIONS = (0.0, 0.5, 1.0)  # Along a frame's longer side.
DIRECTIONS = {"down": (1, 0), "left": (0, -1), "right": (0, 1), "up": (-1, 0)}


def normalized(frames: Edge) -> Edge:
    """Conv3d wants channels before frames."""
    return fn.crop_mirror_normalize(frames, mean=128, std=64, output_layout="NCFHW")


@pipeline_def
def training_clips(root: Path, size: int) -> tuple[Edge, Edge]:
    """One clip a video, from a new place in each epoch."""
    video = fn.readers.video(
        FRAMES, file_root=root, sampling="random", stride=STRIDE, random_shuffle=True
    )
    # A clip's frames share one window. There is no mirror: it would turn left into right.
    frames = fn.random_resized_crop(video, size=size, random_area=(0.5, 1.0))
    return normalized(frames), video.labels


@pipeline_def
def validation_clips(root: Path, size: int) -> tuple[Edge, ...]:
    """The same clips every time. Each is decoded once for all of its crops."""
    video = fn.readers.video(
        FRAMES, file_root=root, sampling="spaced", clips_per_video=CLIPS, stride=STRIDE
    )
    frames = fn.resize(video, resize_shorter=size)
    crops = [fn.crop(frames, crop=size, crop_pos_x=at, crop_pos_y=at) for at in CROP_POSITIONS]
    return video.video_index, video.labels, *map(normalized, crops)


def write_video(path: Path, direction: tuple[int, int], rng: np.random.Generator) -> None:
    """A random pattern that drifts by a pixel a frame, and wraps around."""
    pattern = cv2.resize(rng.integers(0, 256, (8, 8, 3), np.uint8), (48, 48))
    pattern = np.roll(pattern, rng.integers(0, 48, 2), axis=(0, 1))  # The seam gives nothing away.
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=48, height=48)
        for _ in range(20):
            pattern = np.roll(pattern, direction, axis=(0, 1))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pattern, format="rgb24")))
        container.mux(stream.encode())


def write_videos(root: Path) -> Path:
    rng = np.random.default_rng(0)
    for split, count in [("train", 40), ("val", 20)]:
        for name, direction in DIRECTIONS.items():
            for index in range(count):
                write_video(root / split / name / f"{index}.mp4", direction, rng)
    return root


def small_cnn(classes: int) -> nn.Module:
    def block(inputs: int, outputs: int) -> nn.Module:
        convolution = nn.Conv3d(inputs, outputs, 3, stride=(1, 2, 2))
        return nn.Sequential(convolution, nn.BatchNorm3d(outputs), nn.ReLU())

    head = nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(32, classes)
    return nn.Sequential(block(3, 16), block(16, 32), *head)


def class_names(root: Path) -> list[str]:
    return sorted(path.name for path in root.glob("[!.]*") if path.is_dir())


def train(model: nn.Module, pipe: Pipeline, optimizer: torch.optim.Optimizer, title: str) -> None:
    model.train()
    progress = tqdm(pipe, desc=title, unit="batch", leave=False)
    for batch in progress:  # One loop is one epoch.
        frames, labels = map(torch.from_dlpack, batch)  # No copy, and already on the device.
        loss = nn.functional.cross_entropy(model(frames), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        progress.set_postfix(loss=f"{loss.item():.3f}", refresh=False)


@torch.inference_mode()
def accuracy(model: nn.Module, pipe: Pipeline) -> float:
    model.eval()
    scores: dict[int, list[torch.Tensor]] = defaultdict(list)
    truth = {}
    for batch in pipe:
        videos, labels, *crops = map(torch.from_dlpack, batch)
        clip_scores = sum(model(crop).softmax(dim=1) for crop in crops)
        # Filler and stand-ins for bad files do not count.
        for row in np.flatnonzero(batch.valid):
            video = int(videos[row])
            scores[video].append(clip_scores[row])
            truth[video] = int(labels[row])
    return fmean(int(sum(scores[video]).argmax()) == label for video, label in truth.items())


def fit(root: Path, args: argparse.Namespace) -> None:
    classes = class_names(root / "train")
    if not classes or classes != class_names(root / "val"):
        raise SystemExit(f"{root / 'train'} and {root / 'val'} need the same class folders")
    options = {"batch_size": args.batch_size, "seed": args.seed, "device": args.device}
    train_pipe = training_clips(root / "train", args.size, **options)
    val_pipe = validation_clips(root / "val", args.size, **options)

    # Folders that are all named by numbers have those as labels. Others have their ranks.
    numbered = all(name.isdecimal() for name in classes)
    torch.manual_seed(args.seed)
    model = small_cnn(max(map(int, classes)) + 1 if numbered else len(classes))
    model.to("cuda" if args.device == "gpu" else "cpu")  # ROCm's PyTorch says "cuda" too.
    optimizer = torch.optim.Adam(model.parameters(), lr=args.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
    for epoch in range(1, args.epochs + 1):
        title = f"epoch {epoch}/{args.epochs}"
        train(model, train_pipe, optimizer, title)
        schedule.step()
        print(f"{title}: validation accuracy {accuracy(model, val_pipe):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with train/ and val/ class folders")
    parser.add_argument("--size", type=int, default=32, help="the side that frames are resized to")
    parser.add_argument("--epochs", type=int, default=6)
    parser.add_argument("--batch-size", type=int, default=16)
    parser.add_argument("--lr", type=float, default=1e-2)
    parser.add_argument("--seed", type=int, default=1)
    device = "gpu" if torch.cuda.is_available() else "cpu"
    parser.add_argument("--device", choices=["cpu", "gpu"], default=device)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        fit(args.data or write_videos(Path(scratch)), args)


if __name__ == "__main__":
    main()
