"""Writes a folder of class folders as TFRecord shards, for train_keras.py or fn.readers.tfrecord.

Each record has image/encoded, image/filename, image/class/label and image/class/text. A label is
the rank of its folder's name. Files are stored as they are, and class by class: rocal shuffles over
the whole set, so the order does not matter.
"""

import argparse
import os
from pathlib import Path

import tensorflow as tf

IMAGE_SUFFIXES = {".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}


def class_names(root: Path) -> list[str]:
    return sorted(path.name for path in root.glob("[!.]*") if path.is_dir())


def example(path: Path, name: Path, label: int) -> tf.train.Example:
    def data(value: bytes) -> tf.train.Feature:
        return tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))

    features = {
        "image/encoded": data(path.read_bytes()),
        "image/filename": data(os.fsencode(name)),
        "image/class/label": tf.train.Feature(int64_list=tf.train.Int64List(value=[label])),
        "image/class/text": data(os.fsencode(name.parts[0])),
    }
    return tf.train.Example(features=tf.train.Features(feature=features))


def write_shards(source: Path, target: Path, shard_size: int = 1024) -> int:
    """Returns the number of records."""
    images = [
        (path, label)
        for label, name in enumerate(class_names(source))
        for path in sorted((source / name).rglob("[!.]*"))
        if path.suffix.lower() in IMAGE_SUFFIXES and path.is_file()
    ]
    if not images:
        raise SystemExit(f"{source} has no images in class folders")
    target.mkdir(parents=True, exist_ok=True)
    if any(target.iterdir()):
        raise SystemExit(f"{target} is not empty, and old shards would be read with the new ones")
    starts = range(0, len(images), shard_size)
    for shard, start in enumerate(starts):
        shard_path = target / f"{shard:05}-of-{len(starts):05}.tfrecord"
        with tf.io.TFRecordWriter(str(shard_path)) as writer:
            for path, label in images[start : start + shard_size]:
                writer.write(example(path, path.relative_to(source), label).SerializeToString())
    return len(images)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path, help="a folder with a folder for each class")
    parser.add_argument("target", type=Path, help="a new or empty folder for the shards")
    parser.add_argument("--shard-size", type=int, default=1024, help="records in a shard")
    args = parser.parse_args()
    if args.shard_size < 1:
        parser.error("--shard-size must be at least 1")
    print(
        f"Wrote {write_shards(args.source, args.target, args.shard_size)} records to {args.target}"
    )


if __name__ == "__main__":
    main()
