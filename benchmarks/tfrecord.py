"""The training recipe from TFRecord files, beside the same images as files, and beside tf.data."""

import importlib.util
import os
import struct
import tempfile
import time
from functools import partial
from pathlib import Path

import recipe

from rocal import Pipeline, _native, fn, pipeline_def

SHARDS = 16
IMAGE, LABEL = "image/encoded", "image/class/label"


def varint(value: int) -> bytes:
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + varint(value >> 7)


def nested(payload: bytes, *numbers: int) -> bytes:
    """In a protocol buffer's fields, outermost first."""
    for number in reversed(numbers):
        payload = bytes([number << 3 | 2]) + varint(len(payload)) + payload
    return payload


def checked(data: bytes) -> bytes:
    crc = _native.crc32c(data, False)
    return data + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)


def record(path: str, label: int) -> bytes:
    """Written here, since a GPU machine may have no TensorFlow."""
    features = {
        IMAGE: nested(Path(path).read_bytes(), 1, 1),
        LABEL: nested(varint(label), 3, 1),
        "image/filename": nested(os.fsencode(os.path.basename(path)), 1, 1),
        "image/format": nested(b"JPEG", 1, 1),
    }
    entries = (nested(key.encode(), 1) + nested(value, 2) for key, value in features.items())
    example = nested(b"".join(nested(entry, 1) for entry in entries), 1)
    return checked(struct.pack("<Q", len(example))) + checked(example)


def write_shards(entries: recipe.Entries, folder: str, count: int) -> list[str]:
    """Each image is stored once and the shards are listed again and again, as the files are."""
    once, paths = list(dict.fromkeys(entries)), []
    for shard in range(min(SHARDS, len(once))):
        paths.append(os.path.join(folder, f"train-{shard:05}"))
        with open(paths[-1], "wb") as file:
            file.writelines(record(*entry) for entry in once[shard::SHARDS])
    return paths * max(1, count // len(once))


@pipeline_def
def training_pipeline(shards: list[str]):
    records = fn.readers.tfrecord(shards, random_shuffle=True, last_batch_policy="drop")
    images = fn.random_resized_crop(fn.decoders.image(records[IMAGE]), size=recipe.SIZE)
    images = fn.crop_mirror_normalize(
        images, mirror=fn.random.coin_flip(), mean=recipe.MEAN, std=recipe.STD, output_layout="NCHW"
    )
    return images, records[LABEL]


def tf_data_batches(
    shards: list[str], batch_size: int, threads: int, channels_first: bool = True
) -> recipe.Batches:
    """It decodes only the crop, may reorder samples, and shuffles within a small buffer."""
    import tensorflow as tf

    tf.config.set_visible_devices([], "GPU")
    features = {
        IMAGE: tf.io.FixedLenFeature((), tf.string),
        LABEL: tf.io.FixedLenFeature((), tf.int64),
    }
    scale = [1 / std for std in recipe.STD]

    def load(stored):
        parsed = tf.io.parse_single_example(stored, features)
        start, size, _ = tf.image.sample_distorted_bounding_box(
            tf.image.extract_jpeg_shape(parsed[IMAGE]),
            tf.zeros([1, 0, 4]),
            min_object_covered=0,
            aspect_ratio_range=(3 / 4, 4 / 3),
            area_range=(0.08, 1),
            max_attempts=10,
            use_image_if_no_bounding_boxes=True,
        )
        window = tf.concat([start[:2], size[:2]], 0)
        image = tf.image.decode_and_crop_jpeg(
            parsed[IMAGE], window, channels=3, dct_method="INTEGER_ACCURATE"
        )
        image = tf.image.resize(image, (recipe.SIZE, recipe.SIZE), antialias=True)
        image = tf.image.random_flip_left_right(image)
        # Spreading three values along a short last axis is slow in TensorFlow, so give it rows.
        rows = tf.reshape(image, (recipe.SIZE, -1))
        rows = (rows - recipe.MEAN * recipe.SIZE) * (scale * recipe.SIZE)
        image = tf.reshape(rows, (recipe.SIZE, recipe.SIZE, 3))
        return tf.transpose(image, (2, 0, 1)) if channels_first else image, parsed[LABEL]

    options = tf.data.Options()
    options.deterministic = False
    options.threading.private_threadpool_size = threads
    options.threading.max_intra_op_parallelism = 1
    return iter(
        tf.data.Dataset.from_tensor_slices(shards)
        .shuffle(len(shards))
        .repeat()
        .interleave(tf.data.TFRecordDataset, SHARDS, num_parallel_calls=tf.data.AUTOTUNE)
        .shuffle(1024)
        .map(load, num_parallel_calls=tf.data.AUTOTUNE)
        .batch(batch_size, drop_remainder=True)
        .prefetch(2)  # A buffer that tunes itself would go on filling while the others are timed.
        .with_options(options)
    )


def python_milliseconds(pipe: Pipeline) -> float:
    """What the calling thread spends on a batch, which is the limit on a fast GPU."""
    batches, count, started = recipe.endless(pipe), 50, time.thread_time()
    for _ in range(count):
        next(batches)
    return 1000 * (time.thread_time() - started) / count


def main() -> None:
    args = recipe.arguments(__doc__).parse_args()

    entries = recipe.repeated_entries(args.data, 50_000)
    settings = {"device": args.device, "batch_size": args.batch_size, "num_threads": args.threads}
    timed = partial(recipe.rate, batch_size=args.batch_size, seconds=args.seconds)
    with tempfile.TemporaryDirectory() as folder:
        shards, listed = write_shards(entries, folder, 50_000), recipe.write_list(entries, folder)
        pipes = {
            "rocal, from TFRecords": training_pipeline(shards, **settings),
            "rocal, from files": recipe.training_pipeline(listed, **settings),
        }
        print(pipes["rocal, from files"].explain().splitlines()[0])
        runs = {name: partial(timed, recipe.rocal_batches(pipe)) for name, pipe in pipes.items()}
        if importlib.util.find_spec("tensorflow"):
            peer = partial(tf_data_batches, shards, args.batch_size, args.threads)
            runs["tf.data, on the CPU"] = partial(timed, peer())
            runs["tf.data, on the CPU, left as NHWC"] = partial(timed, peer(channels_first=False))
        recipe.compare(runs, args.rounds)
        for name, pipe in pipes.items():
            python, stats = python_milliseconds(pipe), pipe.stats()
            reading = 1e6 * stats["read_thread_seconds"] / stats["samples"]
            print(
                f"{name:44} {python:9.2f} ms of Python a batch, {reading:.0f} us to read a sample"
            )
            pipe.close()


if __name__ == "__main__":
    main()
