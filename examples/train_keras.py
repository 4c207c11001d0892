"""Trains an image classifier with Keras, fed by rocal from TFRecord files.

By default a small CNN learns scikit-learn's handwritten digits. With --data, a new head on a
frozen, pretrained ResNet-18 learns from DATA/train/ and is scored on DATA/val/. Those hold either
shards from write_tfrecords.py, or class folders, which are then written as shards first.
"""

import argparse
import tempfile
from pathlib import Path

import cv2
import keras
from write_tfrecords import class_names, write_shards

from rocal import Edge, RocalError, fn, pipeline_def
from rocal.plugin.tf import as_dataset

# ImageNet's channel statistics, on the scale of 0 to 255.
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)

IMAGE, LABEL = "image/encoded", "image/class/label"
FEATURES = {IMAGE: bytes, LABEL: int}


@pipeline_def
def photos(shards: Path, training: bool) -> tuple[Edge, Edge]:
    records = fn.readers.tfrecord(shards, features=FEATURES, random_shuffle=training)
    images = fn.decoders.image(records[IMAGE])
    if training:
        images = fn.random_resized_crop(images, size=224, random_area=(0.35, 1.0))
        images = fn.flip(images, horizontal=fn.random.coin_flip())
    else:
        images = fn.center_crop(fn.resize(images, resize_shorter=256), crop=224)
    return fn.crop_mirror_normalize(images, mean=MEAN, std=STD), records[LABEL]


@pipeline_def
def digits(shards: Path, training: bool) -> tuple[Edge, Edge]:
    records = fn.readers.tfrecord(shards, features=FEATURES, random_shuffle=training)
    images = fn.resize(fn.decoders.image(records[IMAGE], output_type="GRAY"), size=(16, 16))
    return fn.crop_mirror_normalize(images, mean=128, std=128), records[LABEL]


@pipeline_def(batch_size=4096, device="cpu")
def labels(shards: Path) -> Edge:
    return fn.readers.tfrecord(shards, features=FEATURES)[LABEL]


def write_digits(root: Path) -> Path:
    """Writes the UCI digits (E. Alpaydin and C. Kaynak) as class folders, a fifth in val/."""
    from sklearn.datasets import load_digits

    data = load_digits()
    for index, (image, label) in enumerate(zip(data.images, data.target, strict=True)):
        folder = root / ("train" if index % 5 else "val") / str(label)
        folder.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / f"{index}.png"), (image * 255 / 16).astype("uint8"))  # From 0-16.
    return root


def as_shards(root: Path, scratch: Path) -> Path:
    if class_names(root / "train") != class_names(root / "val"):
        raise SystemExit(f"{root / 'train'} and {root / 'val'} need the same class folders")
    if not class_names(root / "train"):
        return root
    for split in ("train", "val"):
        write_shards(root / split, scratch / split)
    return scratch


def small_cnn() -> list[keras.Layer]:
    return [
        keras.layers.Conv2D(16, 3, activation="relu"),
        keras.layers.MaxPooling2D(),
        keras.layers.Conv2D(32, 3, activation="relu"),
        keras.layers.Flatten(),
    ]


def frozen_resnet() -> list[keras.Layer]:
    """ResNet-18 without its head, with timm's ImageNet weights from Hugging Face."""
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    weights = load_file(hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors"))

    def convolve(x: keras.KerasTensor, conv: str, norm: str, stride: int = 1) -> keras.KerasTensor:
        kernel = weights[f"{conv}.weight"].transpose(2, 3, 1, 0)  # From PyTorch's order.
        side, filters = len(kernel), kernel.shape[-1]
        convolution = keras.layers.Conv2D(filters, side, stride, use_bias=False)
        normalization = keras.layers.BatchNormalization(epsilon=1e-5)
        # With a stride, Keras's own "same" padding is lopsided.
        x = normalization(convolution(keras.layers.ZeroPadding2D(side // 2)(x)))
        convolution.set_weights([kernel])
        parts = ("weight", "bias", "running_mean", "running_var")
        normalization.set_weights([weights[f"{norm}.{part}"] for part in parts])
        return x

    images = keras.Input((None, None, 3))
    x = keras.ops.relu(convolve(images, "conv1", "bn1", stride=2))
    x = keras.layers.MaxPooling2D(3, 2)(keras.layers.ZeroPadding2D(1)(x))
    for block in (f"layer{stage}.{place}" for stage in (1, 2, 3, 4) for place in (0, 1)):
        halves = f"{block}.downsample.0.weight" in weights
        y = keras.ops.relu(convolve(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1))
        if halves:
            x = convolve(x, f"{block}.downsample.0", f"{block}.downsample.1", 2)
        x = keras.ops.relu(x + convolve(y, f"{block}.conv2", f"{block}.bn2"))
    backbone = keras.Model(images, x)
    backbone.trainable = False  # This also fixes the batch norms' statistics.
    return [backbone, keras.layers.GlobalAveragePooling2D()]


def fit(root: Path, args: argparse.Namespace) -> None:
    recipe, body = (photos, frozen_resnet) if args.data else (digits, small_cnn)
    # tf.data runs on the host, so a GPU's batches would only be copied back.
    options = {"batch_size": args.batch_size, "seed": args.seed, "device": "cpu"}
    train = as_dataset(recipe(root / "train", training=True, **options))
    val = as_dataset(recipe(root / "val", training=False, **options))
    classes = 1 + max(int(batch.numpy().max()) for (batch,) in labels(root / "train"))

    keras.utils.set_random_seed(args.seed)
    images = keras.Input(train.element_spec[0].shape[1:])
    model = keras.Sequential([images, *body(), keras.layers.Dense(classes)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(args.lr), loss, metrics=["accuracy"])
    history = model.fit(train, validation_data=val, epochs=args.epochs, shuffle=False, verbose=2)
    print(f"validation accuracy {history.history['val_accuracy'][-1]:.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder with train/ and val/")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--batch-size", type=int, default=20)
    parser.add_argument("--lr", type=float, default=3e-3)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        try:
            fit(as_shards(args.data or write_digits(scratch / "digits"), scratch), args)
        except RocalError as error:
            raise SystemExit(f"{type(error).__name__}: {error}") from None


if __name__ == "__main__":
    main()
