"""AccelerateLoader, and the parts that make a pipeline look like a DataLoader's data set."""

import copy
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from rocal._extras import import_extra
from rocal.core.ranks import Group, Rank
from rocal.errors import ArgumentError, GraphError, RocalError
from rocal.pipeline import Pipeline
from rocal.plugin._loader import check_is_pipeline
from rocal.plugin._turns import Turns
from rocal.runtime.batches import Position
from rocal.tensor import Batch

accelerate = import_extra("accelerate", "huggingface")

# They come after accelerate, which brings torch with it.
import torch  # noqa: E402

from rocal.plugin.pytorch import TorchLoader  # noqa: E402


class AccelerateLoader(torch.utils.data.DataLoader):  # type: ignore[misc]
    """A DataLoader for `accelerator.prepare`, `gather_for_metrics` and `skip_first_batches`.

    Make it after the Accelerator. The ranks take turns at the pipeline's batches, and
    `accelerator.save_state` keeps its position. It works on a copy of `pipeline`, which is its
    attribute of that name. The keywords are those of `TorchLoader`.

    Args:
        device: Where to put the tensors. By default they go to the accelerator's device.
    """

    # With these, accelerate registers the loader as it is, and saves and loads its state.
    _is_accelerate_prepared = True
    use_stateful_dataloader = True

    def __init__(self, pipeline: Pipeline, *, device: Any = None, **options: Any) -> None:
        check_is_pipeline(pipeline)
        if not accelerate.state.is_initialized():
            raise RocalError("make the Accelerator first, as the loader is sharded by its ranks")
        state = accelerate.state.AcceleratorState()
        check_data_parallel(state)
        rank = Rank(state.process_index, state.num_processes)
        self.pipeline = _unsharded(pipeline, rank)
        device = state.device if device is None else device
        loader = _NotingLoader(self.pipeline, device=device, **options)
        batches = _Batches(loader, rank)
        super().__init__(
            batches,
            batch_sampler=_Steps(batches),
            collate_fn=_unchanged,
            generator=torch.Generator(),  # Or each loop would draw from torch's global one.
        )

    @property
    def total_batch_size(self) -> int:
        """The rows in one step of all the ranks."""
        return self.dataset.total_batch_size

    @property
    def total_dataset_length(self) -> int:
        """The rows in one epoch of all the ranks, without filler."""
        return len(self.dataset)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop this epoch. A position just loaded within it is kept."""
        self.pipeline.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """The loader's position. It is the same on every rank, and loads on any number of them."""
        return self.pipeline.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pipeline.load_state_dict(state)


def check_data_parallel(state: Any) -> None:
    """Refuses a job in which ranks need the same batches. `state` is an Accelerator or its
    state."""
    if (config := state.parallelism_config) and config.non_data_parallel_size > 1:
        raise ArgumentError(
            "with tensor, context or sequence parallelism, several ranks need the same batches. "
            "Use a TorchLoader, and pass the data-parallel group to its pipeline as `distributed`"
        )


def copy_for(pipeline: Pipeline, group: Group | None) -> Pipeline:
    """A copy of a pipeline that is sharded among a group, or is not sharded if that is None.

    The samples that the copy skips are also listed by the original.
    """
    own = copy.copy(pipeline)
    own.engine.settings = replace(own.engine.settings, group=group, unsharded=group is None)
    own.engine.bad_samples = pipeline.engine.bad_samples
    return own


def _unsharded(pipeline: Pipeline, rank: Rank) -> Pipeline:
    """A copy of a pipeline that has all of its samples, for the ranks to take turns at."""
    settings, own = pipeline.engine.settings, copy_for(pipeline, None)
    sampler, reader = own.engine.sampler, own.engine.program.reader
    for given, what in (
        (settings.unsharded and rank.total > 1, "distributed=False"),
        (settings.group not in (None, Group()), "the pipeline's process group"),
        (sampler.sampling.num_shards > 1, "shard_id and num_shards"),
        (sampler.sampling.shard_size > 0, "shard_size"),
        (sampler.shards_itself, "the sampler that gives each rank a part"),
    ):
        if given:
            problem = f"the accelerator's ranks share out all of its samples: leave out {what}"
            raise GraphError(problem).at(reader)
    if pipeline.engine.rank and pipeline.engine.cursor.step:  # That counts a shard's steps.
        # The loader compares the ranks' seeds before its first batch.
        own.load_state_dict(pipeline.state_dict() | {"shared_seed": True})
    return own


def _unchanged(batch: Any) -> Any:
    return batch


class _NotingLoader(TorchLoader):
    """Keeps the latest batch's `valid`, whether or not the user asked for that."""

    def _convert(self, batch: Batch) -> Any:
        self.latest_valid = batch.valid
        return super()._convert(batch)


class _Batches:
    """The DataLoader's data set, which gives the next batch of the loop that is running.

    `skip_first_batches` makes a plain DataLoader of this and the batch sampler. So these two do all
    the work, and AccelerateLoader has no loop of its own.
    """

    def __init__(self, loader: _NotingLoader, rank: Rank) -> None:
        self.loader, self.rank, self.engine = loader, rank, loader.pipeline.engine
        self.total_batch_size = loader.batch_size * rank.total
        self._prefetching: tuple[Any, ...] = ()  # What the prefetcher was last set up with.
        self._ranks_agree = rank.total == 1

    def __len__(self) -> int:
        turns = Turns(self.engine.sampler, self.rank)
        return min(turns.steps * self.total_batch_size, self.engine.sampler.length)

    def __getitems__(self, loop: "AccelerateLoop") -> Any:
        return loop.take()

    def turns_from(self, first: Position) -> Turns:
        """Has the pipeline prefetch only this rank's batches, from a round on."""
        engine, offset = self.engine, first.step % self.rank.total
        turns = Turns(engine.sampler, self.rank, (first.epoch, offset) if offset else None)
        wanted = (engine.open(), turns, engine.settings.seed)
        if self.rank.total > 1 and wanted != self._prefetching:
            engine.open().restart(turns, engine.settings.seed)
            self._prefetching = wanted
        return turns

    def check_ranks_agree(self) -> None:
        """Ranks that took turns at different orders would repeat some samples and lose others."""
        sampler, sampling = self.engine.sampler, self.engine.sampler.sampling
        if self._ranks_agree or not (sampling.random_shuffle or sampler.follows_seed):
            return
        own = {
            "the pipeline's seed": self.engine.settings.seed,
            "the reader's seed": sampling.order_seed,
            "shuffle_seed": sampling.shuffle_seed,
            "shuffle_block_size": sampler.memory.block_size,
        }
        ranks = accelerate.utils.gather_object([own])
        for name in own:
            if len(values := {each[name] for each in ranks}) > 1:
                raise GraphError(
                    f"the ranks take turns at one order, and they differ in {name}: "
                    f"{', '.join(sorted(map(str, values)))}. Give them all the same"
                )
        self._ranks_agree = True


class _Steps:
    """The DataLoader's batch sampler. It yields the running loop once for each step.

    A step that is skipped, as by `skip_first_batches`, is never read.
    """

    def __init__(self, batches: _Batches) -> None:
        self._batches, self.batch_size = batches, batches.loader.batch_size

    def __len__(self) -> int:
        self._batches.engine.follow_length()
        return Turns(self._batches.engine.sampler, self._batches.rank).steps

    def __iter__(self) -> Iterator["AccelerateLoop"]:
        self._batches.check_ranks_agree()
        loop, gradients = AccelerateLoop(self._batches), accelerate.state.GradientState()
        gradients._add_dataloader(loop)
        try:
            for step in itertools.count():
                if not loop.skip_to(step):
                    return
                yield loop
        finally:
            gradients._remove_dataloader(loop)


class AccelerateLoop:
    """One loop over an epoch. It is what accelerate knows as the active data loader."""

    def __init__(self, batches: _Batches) -> None:
        # accelerate reads these two. The remainder is the number of real rows that all the ranks
        # have in the last step, or 0 if that step is full.
        self.end_of_dataloader, self.remainder = False, -1
        self._batches, self._engine = batches, batches.engine
        self._cursor = cursor = self._engine.begin_loop()
        self._round: Position | None = Position(cursor.epoch, cursor.step, False)  # The next one.
        at_end = self._engine.at_end()
        self._turns = batches.turns_from(self._round)
        if at_end or not self._turns.batches_in(self._round):
            if not cursor.step:
                raise GraphError(
                    f'last_batch_policy="drop" leaves no batch for each of {batches.rank.total} '
                    "ranks"
                ).at(self._engine.program.reader)
            self._move_to(None, taken=False)

    @property
    def has_filler(self) -> bool:
        """Whether some rank has filler in the step that was just taken."""
        return self.remainder > 0 and (self._turns.rank.total > 1 or self._engine.fills)

    @property
    def skips(self) -> bool:
        """Whether a batch may have stand-ins for bad samples."""
        return self._engine.settings.skip

    @property
    def valid(self) -> Any:
        """A bool for each row of the batch that this rank just took, on the accelerator's
        device."""
        device = accelerate.state.AcceleratorState().device
        return torch.tensor(self._batches.loader.latest_valid, device=device)

    def skip_to(self, step: int) -> bool:
        """Moves on to a step, unless a loaded position lies beyond it. False at the epoch's end."""
        if self._round and self._engine.cursor is not self._cursor:
            raise RocalError("this loop is over: the loader has since been moved to another")
        while self._round and self._round.step < step * self._turns.rank.total:
            self._move_to(self._turns.next_round(self._round), self._cursor.taken)
        return self._round is not None

    def take(self) -> Any:
        """This rank's batch of the next round."""
        first, turns = self._round, self._turns
        assert first
        following = turns.next_round(first)
        if following is None:
            self.remainder = sum(turns.real_rows(first)) % self._batches.total_batch_size
        self._engine.seek(first.epoch, turns.own_batch(first).step)
        try:
            batch = next(iter(self._batches.loader))
        except BaseException:  # A checkpoint that is saved now must not lose the round.
            self._move_to(first, self._cursor.taken)
            raise
        self.end_of_dataloader = following is None
        if following is None:  # A one-shot iterator must be left at the same place on every rank.
            self._engine.seek(first.epoch, first.step + turns.batches_in(first))
        self._move_to(following, taken=True)
        return batch

    def _move_to(self, first: Position | None, taken: bool) -> None:
        """Moves the pipeline to a round's first batch, or with None to the start of the next epoch.

        Between steps every rank stands at the next round, so that all have the same state.
        """
        if first:
            self._engine.seek(first.epoch, first.step)
            self._engine.cursor.taken = taken
        else:
            self._engine.seek(self._cursor.epoch + 1, 0)
        self._round, self._cursor = first, self._engine.cursor
