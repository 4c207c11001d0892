"""What each rank of the Hugging Face plugin's test job does. Run as a script, it is one rank, and
saves what it saw in the folder that it is given."""

import itertools
import sys
from pathlib import Path

import torch
import transformers
from accelerate import Accelerator

from rocal import fn, pipeline_def
from rocal.errors import GraphError
from rocal.plugin.huggingface import AccelerateLoader, Trainer

BATCH_SIZE = 4
TRAIN, VAL = 43, 21  # Two ranks take 6 and 3 steps, of which the last is short.


class Numbers:
    """Samples that are their own index. It notes which are read."""

    def __init__(self, count):
        self.count, self.read = count, []

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        self.read.append(index)
        return {"id": index}


@pipeline_def(batch_size=BATCH_SIZE, num_threads=1, device="cpu")
def numbers(samples, reader=None):
    return {"id": fn.external_source(samples=samples, **reader or {})["id"]}


@pipeline_def(batch_size=BATCH_SIZE, num_threads=1, device="cpu")
def photos(root, training):
    files, labels = fn.readers.file(root, random_shuffle=training)
    images = fn.decoders.image(files)
    images = fn.random_resized_crop(images, size=8) if training else fn.resize(images, size=(8, 8))
    images = fn.crop_mirror_normalize(images, mean=128, std=64, output_layout="NCHW")
    # The model takes no `unused`.
    return {"pixel_values": images, "labels": fn.cast(labels, "int64"), "unused": labels}


class Classifier(torch.nn.Module):
    """Its dropout shows whether a loader draws from torch's generator. It notes its inputs."""

    def __init__(self):
        super().__init__()
        self.linear, self.dropout, self.seen = torch.nn.Linear(192, 3), torch.nn.Dropout(0.2), []

    def forward(self, pixel_values, labels, **options):
        assert options.keys() <= {"num_items_in_batch"}
        if self.training:
            self.seen.append(pixel_values.flatten(1))
        logits = self.linear(self.dropout(pixel_values.flatten(1)))
        # As in transformers' models, the loss is a share of that of all the ranks, if it is told.
        total = torch.nn.functional.cross_entropy(logits, labels, reduction="sum")
        return {"loss": total / options.get("num_items_in_batch", len(labels)), "logits": logits}


def trainer_for(root, output, train=None, options=None, **arguments):
    usual = {
        "num_train_epochs": 3,
        "per_device_train_batch_size": BATCH_SIZE,
        "per_device_eval_batch_size": BATCH_SIZE,
        "learning_rate": 0.01,
        "save_steps": 1,
        "use_cpu": True,
        "disable_tqdm": True,
        "ddp_find_unused_parameters": False,
    }
    arguments = transformers.TrainingArguments(root / output, **usual | arguments)
    transformers.set_seed(0)
    return Trainer(
        Classifier(),
        arguments,
        train_dataset=train or photos(root / "train", True),
        eval_dataset=photos(root / "val", False),
        compute_metrics=lambda result: {"count": len(result.predictions)},
        **options or {},
    )


def trained(trainer, checkpoint=None):
    trainer.train(checkpoint and str(checkpoint))
    return {
        "weights": trainer.model.linear.weight.detach().clone(),
        "seen": trainer.model.seen,
        "decoded": trainer.train_dataset.stats()["samples"],
    }


class StopAt(transformers.TrainerCallback):
    def __init__(self, step):
        self.step = step

    def on_step_end(self, args, state, control, **others):
        control.should_training_stop = state.global_step == self.step


def under_trainer(root):
    found = {}
    # With 4 batches in an update, an epoch has one such update and one of 2 batches.
    for accumulation, stop in ((1, 8), (1, 6), (4, 3)):
        name = f"{accumulation}-{stop}"
        arguments = {"gradient_accumulation_steps": accumulation}
        arguments |= {"eval_strategy": "steps", "eval_steps": 5}
        unbroken = trained(trainer_for(root, f"unbroken-{name}", **arguments))
        trained(trainer_for(root, name, options={"callbacks": [StopAt(stop)]}, **arguments))
        torch.distributed.barrier()
        trainer = trainer_for(root, f"resumed-{name}", **arguments)
        found[accumulation, stop] = unbroken, trained(trainer, root / name / f"checkpoint-{stop}")
    found["model"] = trainer.model.state_dict()
    found["metrics"] = trainer.evaluate()
    # The second rank has one real row in the last step of the first, and none in the second.
    for name in ("val", "train"):
        result = trainer.predict(photos(root / name, False))
        found[name] = result.predictions, result.label_ids, result.metrics["test_loss"]
    result = trainer.predict(photos(root / "spoilt", False, on_error="skip"))
    found["spoilt"] = result.predictions, result.label_ids, result.metrics["test_loss"]
    trainer.model_accepts_loss_kwargs = False
    found["mean loss"] = trainer.evaluate()["eval_loss"]
    return found


def under_accelerate(root):
    accelerator, found = Accelerator(cpu=True, gradient_accumulation_steps=4), {}
    shuffled = {"random_shuffle": True}

    def prepared(samples, reader=None, **options):
        accelerator.free_memory()
        return accelerator.prepare(AccelerateLoader(numbers(samples, reader, **options)))

    def gathered(loader):
        return [accelerator.gather_for_metrics(batch["id"]).tolist() for batch in loader]

    found["in order"] = {count: gathered(prepared(Numbers(count))) for count in (1, 16, 18, 21)}
    found["stream"] = gathered(prepared(lambda: ({"id": n} for n in range(VAL))))
    loader = prepared(Numbers(TRAIN), shuffled)
    found["epochs"] = [gathered(loader) for _ in range(3)]

    loader = prepared(Numbers(TRAIN), shuffled)
    gathered(loader)
    for _ in itertools.islice(loader, 2):
        accelerator.save_state(root / "state")
    accelerator.wait_for_everyone()
    for name in ("loaded", "loaded and skipped"):
        loader = prepared(Numbers(TRAIN), shuffled)
        accelerator.load_state(root / "state")
        rest = loader if name == "loaded" else accelerator.skip_first_batches(loader, 2)
        found[name] = gathered(rest), gathered(loader)

    loader = prepared(samples := Numbers(TRAIN), shuffled)
    loader.set_epoch(1)
    samples.read.clear()  # Building a pipeline looks at its first samples.
    found["skipped"] = gathered(accelerator.skip_first_batches(loader, 2)), set(samples.read)

    found["syncs"] = []
    for _ in itertools.chain(loader, loader):
        with accelerator.accumulate():
            found["syncs"].append(accelerator.sync_gradients)

    try:
        gathered(prepared(Numbers(TRAIN), shuffled, seed=accelerator.process_index))
    except GraphError as error:
        found["seeds"] = str(error)
    return found


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    results = under_accelerate(folder) | under_trainer(folder)
    torch.save(results, folder / f"rank{torch.distributed.get_rank()}.pt")
    torch.distributed.destroy_process_group()
