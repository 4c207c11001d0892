"""Helps Lightning to resume an epoch with another batch size or number of ranks.

Lightning counts an epoch's batches itself, and ends the epoch when that count reaches the loader's
length. It takes the length once, before it loads the loader's state, and uses it for every epoch.
So the length cannot describe the resumed epoch, and it is the count that has to change.
"""

import inspect
import sys
from typing import Any

from rocal.errors import RocalError
from rocal.pipeline import Pipeline

_PACKAGES = ("lightning.pytorch", "pytorch_lightning")
_COUNTERS = ("ready", "started", "processed", "completed")


def calling_trainer() -> Any:
    """The Trainer that is running this code, or None. Lightning does not hand it to a loader."""
    trainers = tuple(sys.modules[name].Trainer for name in _PACKAGES if name in sys.modules)
    frame = inspect.currentframe() if trainers else None
    while frame:
        is_method = frame.f_code.co_varnames[:1] == ("self",)
        if is_method and isinstance(caller := frame.f_locals.get("self"), trainers):
            return caller
        frame = frame.f_back
    return None


def ranks_agree(trainer: Any, pipeline: Pipeline, value: object) -> bool | None:
    """Whether all ranks have this value. None unless each rank reads a shard of its own.

    Every rank must call it, as it waits for the others.
    """
    strategy, shards = trainer.strategy, pipeline.engine.sampler.sampling.num_shards
    if shards == 1 or shards != trainer.world_size:
        return None
    return bool(strategy.reduce_boolean_decision(strategy.broadcast(value) == value, all=True))


def correct_batch_count(trainer: Any, pipeline: Pipeline) -> None:
    """Sets Lightning's count so that it reaches the end together with the pipeline.

    If 3 batches are left and an epoch now has 5, Lightning is told that it has had 2.
    """
    progress, total = trainer.fit_loop.epoch_loop.batch_progress, trainer.num_training_batches
    if progress.is_last_batch:  # The saved epoch was over.
        count = total
    else:
        _check_one_loader(trainer, pipeline)
        count = total - (len(pipeline) - pipeline.engine.cursor.step)
        if len(pipeline) > total:
            _check_limited(trainer, pipeline)
            count = max(count, min(progress.current.ready, total - 1))
    # The counters differ from each other if the checkpoint was saved in the middle of a batch.
    change = count - progress.current.ready
    for name in _COUNTERS:
        setattr(progress.current, name, getattr(progress.current, name) + change)


def _check_one_loader(trainer: Any, pipeline: Pipeline) -> None:
    loaders = trainer.train_dataloader
    if isinstance(loaders, list | tuple | dict) and len(loaders) > 1:
        raise _refusal(pipeline, "it has one count of batches for several training loaders")


def _check_limited(trainer: Any, pipeline: Pipeline) -> None:
    """Only `limit_train_batches` may end an epoch early. Its default is the fraction 1.0."""
    if isinstance(limit := trainer.limit_train_batches, float) and limit == 1:
        raise _refusal(pipeline, "more batches are left of it than a whole epoch now has")


def _refusal(pipeline: Pipeline, cause: str) -> RocalError:
    return RocalError(
        "Lightning cannot finish the saved epoch with another batch size or number of ranks, as "
        f"{cause}. Resume as the checkpoint was saved, or from one at the end of an epoch"
    ).at(pipeline.engine.program.reader)
