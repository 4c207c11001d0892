"""transformers' Trainer, with pipelines for its data sets."""

import copy
import json
import weakref
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import compress
from pathlib import Path
from typing import Any

from rocal._extras import import_extra
from rocal.core.ranks import Group
from rocal.errors import ArgumentError, GraphError, RocalError
from rocal.loaders.sampling.lineup import PlainLineup
from rocal.pipeline import Pipeline
from rocal.plugin._accelerate import AccelerateLoader, AccelerateLoop, check_data_parallel, copy_for
from rocal.plugin.pytorch import TorchLoader
from rocal.types import LastBatch

# An older Trainer would train, and fail only when a run is resumed.
transformers = import_extra("transformers", "huggingface", oldest=(5, 27))


class Trainer(transformers.Trainer):  # type: ignore[misc, name-defined]
    """transformers' Trainer. Any of its data sets may be a pipeline whose outputs are a dict of
    the model's arguments.

    It shards each pipeline, sets its epochs, and keeps the training pipeline's position in its
    checkpoints. Evaluation counts each sample once, in the data set's order.
    """

    # If the present step of an evaluation has stand-ins: which of all the ranks' rows are real.
    _counted: Any = None

    @property
    def train_dataset(self) -> Any:
        """For a pipeline, this is the copy of it that has this rank's shard."""
        return self._train_dataset

    @train_dataset.setter
    def train_dataset(self, dataset: Any) -> None:
        if isinstance(dataset, Pipeline):
            settings = dataset.engine.settings
            if not settings.group and not settings.unsharded:
                dataset = copy_for(dataset, Group())
        self._train_dataset = dataset

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if isinstance(dataloader, _TrainingLoader):  # Its pipeline is at that position already.
            return dataloader
        return super().get_resumed_dataloader(dataloader, num_batches)

    def evaluation_loop(self, *arguments: Any, **options: Any) -> Any:
        """Leaves the stand-ins for bad samples out of all that is gathered from the ranks."""
        gather = self.gather_function

        def without_stand_ins(rows: Any) -> Any:
            gathered = gather(rows)
            return gathered if self._counted is None else _rows_where(gathered, self._counted)

        self.gather_function: Callable[[Any], Any] = without_stand_ins
        try:
            return super().evaluation_loop(*arguments, **options)
        finally:
            self.gather_function = gather

    def prediction_step(
        self, model: Any, inputs: Any, prediction_loss_only: bool, ignore_keys: Any = None
    ) -> tuple[Any, Any, Any]:
        """Filler and stand-ins are cut off the logits, but would stay in the batch's mean loss. So
        in a step that has any, the loss is worked out again from the real rows."""
        loop, step = self.accelerator.gradient_state.active_dataloader, super().prediction_step
        loss, logits, labels = step(model, inputs, prediction_loss_only, ignore_keys)
        self._counted = None
        if not isinstance(loop, AccelerateLoop):
            return loss, logits, labels
        if loop.skips and not (counted := self.accelerator.gather_for_metrics(loop.valid)).all():
            self._counted = counted
        if loss is None or (self._counted is None and not loop.has_filler):
            return loss, logits, labels
        # Every rank does so, as the model may need them all. A loss without real rows is cut off.
        real = _rows_where(inputs, loop.valid) if loop.valid.any() else inputs
        # Trainer weights each rank's loss by its real rows, so it must be the mean of those alone.
        args = self.args
        averages, args.average_tokens_across_devices = args.average_tokens_across_devices, False
        try:
            return step(model, real, True, ignore_keys)[0], logits, labels
        finally:
            args.average_tokens_across_devices = averages

    def _load_from_checkpoint(self, resume_from_checkpoint: str, model: Any = None) -> None:
        self._weights_folder = resume_from_checkpoint
        super()._load_from_checkpoint(resume_from_checkpoint, model)

    def _load_best_model(self) -> None:
        self._weights_folder = self.state.best_model_checkpoint
        super()._load_best_model()

    def _issue_warnings_after_load(self, load_result: Any) -> None:
        """transformers saves some models, such as ViT, with their weights' older names. Its Trainer
        then passes over those weights when it loads them, but `from_pretrained` renames them."""
        model, renamed = self.model, load_result.missing_keys and load_result.unexpected_keys
        if renamed and isinstance(model, transformers.PreTrainedModel):
            saved, report = type(model).from_pretrained(
                self._weights_folder,
                config=copy.deepcopy(model.config),
                dtype=model.dtype,
                output_loading_info=True,
            )
            found = {k: v for k, v in saved.state_dict().items() if k not in report["missing_keys"]}
            load_result = model.load_state_dict(found, strict=False)
        super()._issue_warnings_after_load(load_result)

    def _get_dataloader(
        self, dataset: Any, description: str, batch_size: int, *args: Any, **options: Any
    ) -> Any:
        if not isinstance(dataset, Pipeline):
            return super()._get_dataloader(dataset, description, batch_size, *args, **options)
        # As for a data set's columns, the outputs that the model does not take are left out.
        keep = self._get_collator_with_removed_columns(lambda rows: rows[0], description)
        loader: TorchLoader | AccelerateLoader
        if options.get("is_training"):
            loader = _TrainingLoader(dataset, lambda batch: keep([batch]))
            self._check_training(dataset)
            self._check_arguments(dataset, batch_size, "train")
            return loader
        if dataset not in self._evaluation_loaders:
            self._evaluation_loaders[dataset] = AccelerateLoader(dataset)
        loader = self._evaluation_loaders[dataset]
        self._check_evaluation(loader.pipeline)
        self._check_arguments(loader.pipeline, batch_size, "eval")
        loader.collate_fn = lambda batch: keep([batch])
        loader.pipeline.engine.seek(0, 0)  # Every evaluation sees the same, even with random ops.
        return loader

    @cached_property
    def _evaluation_loaders(self) -> "weakref.WeakKeyDictionary[Pipeline, AccelerateLoader]":
        """Each evaluation pipeline's loader. It is kept, so that a data set is listed only once."""
        return weakref.WeakKeyDictionary()

    def _save_rng_state(self, output_dir: str) -> None:
        """Trainer calls this on every rank, for each checkpoint that can be resumed from."""
        super()._save_rng_state(output_dir)
        if isinstance(self.train_dataset, Pipeline):
            saved = {"rows_an_update": self._rows_an_update(), **self.train_dataset.state_dict()}
            _state_file(output_dir, self.args.process_index).write_text(json.dumps(saved))

    def _init_training_state(
        self,
        max_steps: int,
        num_update_steps_per_epoch: int,
        num_train_epochs: int,
        resume_from_checkpoint: str | None,
        trial: Any,
    ) -> tuple[int, int]:
        """The epoch and the step at which training starts. The pipeline is moved there."""
        epoch, step = super()._init_training_state(
            max_steps, num_update_steps_per_epoch, num_train_epochs, resume_from_checkpoint, trial
        )
        if not isinstance(pipeline := self.train_dataset, Pipeline):
            return epoch, step
        if saved := self._saved_position(resume_from_checkpoint):
            pipeline.load_state_dict(saved)
            if pipeline.engine.at_end():
                pipeline.set_epoch(pipeline.engine.cursor.epoch + 1)
        else:
            pipeline.engine.seek(epoch, step)
        return pipeline.engine.cursor.epoch, pipeline.engine.cursor.step

    def _saved_position(self, checkpoint: str | None) -> dict[str, Any] | None:
        if checkpoint is None or self.args.ignore_data_skip:
            return None
        # A rank that the earlier run did not have takes the state of rank 0.
        files = (_state_file(checkpoint, rank) for rank in (self.args.process_index, 0))
        if not (file := next((each for each in files if each.exists()), None)):
            return None
        saved = json.loads(file.read_text())
        if (then := saved.pop("rows_an_update")) != self._rows_an_update():
            raise ArgumentError(
                f"{checkpoint} was saved with {then} samples in each update, and this run has "
                f"{self._rows_an_update()}, so Trainer would miscount its epochs. Keep the product "
                "of the ranks, the batch size and gradient_accumulation_steps as it was, or pass "
                "ignore_data_skip=True to start at the beginning of an epoch"
            )
        return saved | {"shared_seed": _have_one_seed(checkpoint, saved["num_shards"])}

    def _rows_an_update(self) -> int:
        return self.get_total_train_batch_size(self.args)

    def _check_training(self, pipeline: Pipeline) -> None:
        engine, strategy = pipeline.engine, self.args.train_sampling_strategy
        if engine.settings.group == Group():
            self._check_ranks(pipeline)
        if strategy not in ("random", "sequential"):
            raise ArgumentError(
                f"train_sampling_strategy={strategy!r} is not for pipelines: give the reader a "
                "sampler instead"
            )
        plain = isinstance(getattr(engine.sampler, "lineup", None), PlainLineup)
        if plain and engine.sampler.sampling.random_shuffle != (strategy == "random"):
            raise GraphError(
                f"Trainer has train_sampling_strategy={strategy!r}, and the reader decides the "
                'order. Give the reader random_shuffle=True for "random", and leave that out for '
                '"sequential"'
            ).at(engine.program.reader)
        if self.args.data_seed not in (None, engine.settings.seed):
            raise ArgumentError(
                f"data_seed is {self.args.data_seed}, and the pipeline has "
                f"seed={engine.settings.seed}. Pass it to the pipeline as its seed"
            )
        drops = engine.sampler.sampling.last_batch_policy == LastBatch.DROP
        if self.args.dataloader_drop_last and not drops:
            problem = 'for dataloader_drop_last=True, give it last_batch_policy="drop"'
            raise GraphError(problem).at(engine.program.reader)

    def _check_ranks(self, pipeline: Pipeline) -> None:
        """Checks that a pipeline which is sharded among all processes has a shard for each
        model."""
        check_data_parallel(self.accelerator)
        shards = pipeline.engine.sampler.sampling.num_shards
        copies = self.args.world_size // self.get_tp_size()
        if shards != copies:
            raise RocalError(
                f"the pipeline has {shards} shards, and Trainer trains {copies} copies of the "
                "model. Pass the data-parallel group to the pipeline as `distributed`"
            )

    def _check_evaluation(self, pipeline: Pipeline) -> None:
        sampler = pipeline.engine.sampler
        if getattr(getattr(sampler, "lineup", None), "makes_batches", False) and sampler.ends_short:
            raise GraphError(
                "its sampler makes batches of several sizes, which Trainer would miscount in its "
                "metrics. Evaluate without that sampler"
            ).at(pipeline.engine.program.reader)

    def _check_arguments(self, pipeline: Pipeline, batch_size: int, purpose: str) -> None:
        if not isinstance(pipeline.engine.graph.outline, dict):
            raise GraphError(
                "Trainer passes a batch to the model as keywords, so the pipeline must return a "
                'dict, such as {"pixel_values": images, "labels": labels}'
            )
        if (own := pipeline.engine.settings.batch_size) != batch_size:
            raise ArgumentError(
                f"the pipeline has batch_size={own}, and Trainer expects batches of {batch_size}. "
                f"Pass batch_size=args.{purpose}_batch_size to the pipeline, or change "
                f"per_device_{purpose}_batch_size"
            )
        if self.accelerator.split_batches:
            raise ArgumentError("a pipeline's batch is for one rank: leave out split_batches")
        usual = transformers.DefaultDataCollator, transformers.DataCollatorWithPadding
        collator = self.data_collator
        if collator is not transformers.default_data_collator and not isinstance(collator, usual):
            raise ArgumentError("a pipeline makes whole batches itself: leave out data_collator")


class _TrainingLoader(TorchLoader):
    """Trainer's loader for training.

    Training gathers no rows from the ranks. So each rank reads a shard of its own, and needs no
    filler.
    """

    def __init__(self, pipeline: Pipeline, keep_used: Callable[[Any], Any]) -> None:
        super().__init__(pipeline)
        self._keep_used = keep_used

    @property
    def dataset(self) -> range:
        """Stands in for a data set, whose length Trainer logs. Every shard counts as the
        longest."""
        sampler = self.pipeline.engine.sampler
        return range(sampler.length * sampler.sampling.num_shards)

    def _pack(self, values: list[Any]) -> Any:
        return self._keep_used(super()._pack(values))


def _state_file(checkpoint: str, rank: int) -> Path:
    return Path(checkpoint) / f"rocal_state_{rank}.json"


def _have_one_seed(checkpoint: str, ranks: int) -> bool | None:
    """Whether all ranks saved the same seeds.

    None if some rank's state cannot be found, as when each machine has a disk of its own.
    """
    files = [_state_file(checkpoint, rank) for rank in range(ranks)]
    if not all(file.exists() for file in files):
        return None
    states = (json.loads(file.read_text()) for file in files)
    return len({(state["seed"], state["order_seed"]) for state in states}) == 1


def _rows_where(value: Any, wanted: Any) -> Any:
    """Some rows of a batch, however it is nested. `wanted` is a tensor with a bool for each row."""
    if isinstance(value, Mapping):
        return {key: _rows_where(item, wanted) for key, item in value.items()}
    if not isinstance(value, tuple | list):
        return value[wanted.to(value.device)]
    if isinstance(value, tuple) or len(value) != len(wanted):  # It holds outputs, not rows.
        return type(value)(_rows_where(item, wanted) for item in value)
    return list(compress(value, wanted.tolist()))
