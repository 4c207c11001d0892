"""Chooses a pipeline's lineup, and refuses the sampling arguments that do not go with it."""

from rocal.errors import ArgumentError, GraphError
from rocal.graph.node import Node, declaring
from rocal.loaders.sampling.arguments import Sampling
from rocal.loaders.sampling.interleaving import InterleavedLineup
from rocal.loaders.sampling.lineup import Lineup, PlainLineup
from rocal.loaders.sampling.own_sampler import OwnLineup
from rocal.loaders.sampling.selection import GivenSampler, Selection
from rocal.loaders.sampling.strategy import SamplerLineup, Strategy


def lineup_for(selection: Selection, sampling: Sampling, block_size: int | None) -> Lineup:
    """The lineup that the readers' arguments ask for. `block_size` is as in PlainLineup."""
    if selection.branches:
        return InterleavedLineup(selection, lineup_for)
    given = [(node, each) for node in selection.program.tables if (each := sampler_of(node))]
    if not given:
        return PlainLineup(selection, sampling, block_size)
    node, first = given[0]
    for other, each in given:
        if each.sampler is not first.sampler:
            raise GraphError(f"{other} is read in step with {node}, and has another sampler")
    stated = (each.sampling.get("random_shuffle") for each in selection.program.sampled_by)
    shuffle = next((each for each in stated if each is not None), None)
    with declaring(node):
        lineup = _bound(selection, first, shuffle)
        _check_arguments(lineup, sampling)
    return lineup


def sampler_of(reader: Node) -> GivenSampler | None:
    return reader.arguments.get("sampler") or reader.arguments.get("batch_sampler")


def _bound(selection: Selection, given: GivenSampler, shuffle: bool | None) -> SamplerLineup:
    if not isinstance(strategy := given.sampler, Strategy):
        if shuffle:
            raise ArgumentError("a sampler of your own decides the order: leave out random_shuffle")
        return OwnLineup(selection, given)
    if shuffle is False and not strategy._can_keep_order:
        raise ArgumentError(f"{type(strategy).__name__} always shuffles: leave out random_shuffle")
    return strategy._bind(selection, shuffle is not False)


def _check_arguments(lineup: SamplerLineup, sampling: Sampling) -> None:
    if sampling.stick_to_shard and sampling.num_shards > 1:
        raise ArgumentError("a sampler deals out the whole data set: leave out stick_to_shard")
    if (sampling.shuffle_block_size or 1) > 1:
        raise ArgumentError("a sampler decides the order: leave out shuffle_block_size")
    if lineup.makes_batches and sampling.shard_size > 0:
        raise ArgumentError("its sampler decides the batches: leave out shard_size")
    if lineup.makes_batches and lineup.groups is not None:
        raise ArgumentError("its sampler decides the batches: leave out aspect_ratio_grouping")
    if lineup.shards_itself and sampling.num_shards > 1:
        raise ArgumentError(
            "its sampler gives each rank a part already, and the pipeline would share that out "
            "again. Leave out the sampler, or else distributed, shard_id and num_shards"
        )
