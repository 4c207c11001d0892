"""Fine-tunes a Vision Transformer with Hugging Face's Trainer, fed by rocal.

It learns the classes in DATA/train/CLASS/, and is scored on DATA/val/CLASS/. With --tiny it trains
a small ViT from random weights, which needs no download.

To train on four GPUs, and to go on from the last checkpoint if there is one:

    torchrun --nproc-per-node 4 train_vit.py DATA --output vit-run
"""

import argparse
from pathlib import Path

from transformers import (
    AutoModelForImageClassification,
    EvalPrediction,
    PreTrainedModel,
    TrainingArguments,
    ViTConfig,
    ViTForImageClassification,
    set_seed,
)
from transformers.trainer_utils import get_last_checkpoint

from rocal import Edge, Pipeline, fn, pipeline_def
from rocal.plugin.huggingface import Trainer


@pipeline_def
def photos(root: Path, classes: list[str], size: int, training: bool) -> dict[str, Edge]:
    files, labels = fn.readers.file(root, class_names=classes, random_shuffle=training)
    images = fn.decoders.image(files)
    if training:
        images = fn.random_resized_crop(images, size=size, random_area=(0.35, 1.0))
        images = fn.flip(images, horizontal=fn.random.coin_flip())
    else:
        images = fn.center_crop(fn.resize(images, resize_shorter=size), crop=size)
    # Google's ViTs take values from -1 to 1.
    images = fn.crop_mirror_normalize(images, mean=127.5, std=127.5, output_layout="NCHW")
    return {"pixel_values": images, "labels": fn.cast(labels, "int64")}


def class_names(root: Path) -> list[str]:
    with Pipeline(batch_size=1):
        files, _ = fn.readers.file(root)
    return files.class_names


def make_model(classes: list[str], args: argparse.Namespace) -> PreTrainedModel:
    names = dict(enumerate(classes))
    if args.tiny:
        layers = {"num_hidden_layers": 2, "num_attention_heads": 2}
        widths = {"hidden_size": 32, "intermediate_size": 64}
        config = ViTConfig(image_size=32, patch_size=8, id2label=names, **layers, **widths)
        return ViTForImageClassification(config)
    return AutoModelForImageClassification.from_pretrained(
        args.model, id2label=names, ignore_mismatched_sizes=True
    )


def accuracy(result: EvalPrediction) -> dict[str, float]:
    return {"accuracy": (result.predictions.argmax(axis=1) == result.label_ids).mean()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with train/ and val/ class folders")
    parser.add_argument("--model", default="google/vit-base-patch16-224-in21k")
    parser.add_argument("--tiny", action="store_true", help="train a small ViT from scratch")
    parser.add_argument("--output", type=Path, default="vit-run", help="a folder for checkpoints")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--batch-size", type=int, default=32, help="for each GPU")
    parser.add_argument("--lr", type=float, default=1e-4)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    parser.add_argument("--cpu", action="store_true", help="use no GPU")
    args = parser.parse_args()

    training = TrainingArguments(
        args.output,
        num_train_epochs=args.epochs,
        per_device_train_batch_size=args.batch_size,
        per_device_eval_batch_size=args.batch_size,
        learning_rate=args.lr,
        save_steps=args.save_every,
        save_total_limit=2,
        seed=args.seed,
        use_cpu=args.cpu,
        ddp_find_unused_parameters=False,
    )
    set_seed(args.seed)
    classes = class_names(args.data / "train")
    model = make_model(classes, args)
    options = {
        "classes": classes,
        "size": model.config.image_size,
        "batch_size": training.train_batch_size,
        "seed": args.seed,
        "device": "gpu" if training.device.type == "cuda" else "cpu",
    }
    trainer = Trainer(
        model,
        training,
        train_dataset=photos(args.data / "train", training=True, **options),
        eval_dataset=photos(args.data / "val", training=False, **options),
        compute_metrics=accuracy,
    )
    checkpoint = get_last_checkpoint(args.output) if args.output.is_dir() else None
    trainer.train(resume_from_checkpoint=checkpoint)
    trainer.save_model()
    score = trainer.evaluate()["eval_accuracy"]
    if trainer.is_world_process_zero():
        print(f"validation accuracy {score:.1%}")


if __name__ == "__main__":
    main()
