"""The order by blocks, and how any order gets shards and batches from the steps that follow."""

import numpy as np
import pytest
from support import class_folders, outputs, pipeline

from rocal import GraphError, fn
from rocal.graph.rows import RowIds
from rocal.loaders.sampling import lineup
from rocal.loaders.sampling.arguments import Sampling
from rocal.loaders.sampling.order import ShuffledByBlocks
from rocal.loaders.sampling.shards import Sharding


class Twice:
    """Each sample twice in a row."""

    def __init__(self, samples):
        self.size = 2 * samples

    def rows(self, epoch, shard, places):
        indices, occurrences = np.divmod(shard.start + places, 2)
        return RowIds(indices, occurrences=occurrences)


def test_each_occurrence_has_its_own_draws_and_the_first_keeps_the_usual(tmp_path, monkeypatch):
    root = class_folders(tmp_path, 5)

    def drawn(**sampling):
        def graph():
            files, _ = fn.readers.file(root, **sampling)
            images = fn.random_resized_crop(fn.decoders.image(files), size=8)
            return files.names, fn.random.uniform(), images

        names, numbers, images = outputs(pipeline(graph, 3))
        return [(n, float(x), i.tobytes()) for n, x, i in zip(names, numbers, images, strict=True)]

    once = drawn()
    monkeypatch.setattr(lineup, "InOrder", Twice)
    twice = drawn()
    assert twice[::2] == once
    for first, second in zip(once, twice[1::2], strict=True):
        assert [a == b for a, b in zip(first, second, strict=True)] == [True, False, False]
    assert drawn(shard_id=0, num_shards=2) + drawn(shard_id=1, num_shards=2) == twice


def by_blocks(size, block_size, seed=0, epoch=0, **sampling):
    sampling = Sampling(random_shuffle=True, **sampling)
    shard = Sharding(size, sampling, 1).shard(epoch)
    order = ShuffledByBlocks(size, sampling, seed, block_size)
    return order.rows(epoch, shard, np.arange(shard.size)).indices


@pytest.mark.parametrize("size", [1, 7, 256, 1000, 5003])
@pytest.mark.parametrize("block_size", [2, 37, 10**30])
@pytest.mark.parametrize("stick", [None, True, False])
def test_blocks_give_each_sample_to_one_rank_whatever_its_seed(size, block_size, stick):
    def shards(seeds):
        common = {"epoch": 1, "num_shards": 3, "stick_to_shard": stick}
        return [by_blocks(size, block_size, s, shard_id=i, **common) for i, s in enumerate(seeds)]

    same, own = shards([0, 0, 0]), shards([1, 2, 3])
    assert sorted(np.concatenate(own)) == list(range(size))
    assert list(map(set, same)) == list(map(set, own))
    assert size < 256 or (same[0] != own[0]).mean() > 0.9


def test_blocks_keep_neighbours_close_and_mix_sorted_classes():
    size, per_class = 100_000, 100
    indices = by_blocks(size, 32, shard_id=1, num_shards=2)
    places = np.full(size, -(10**9))
    places[indices] = np.arange(len(indices))
    assert (abs(places[(indices + 1) % size] - places[indices]) < 2 * 256).mean() > 0.95

    def classes_in_a_batch(indices):
        return np.mean([len(set(b)) for b in indices[:49_920].reshape(-1, 128) // per_class])

    full = np.random.default_rng(0).permutation(size)
    assert classes_in_a_batch(indices) >= 0.99 * classes_in_a_batch(full)
    assert set(indices) != set(by_blocks(size, 32, epoch=1, shard_id=1, num_shards=2))


def test_the_order_by_blocks_stays_as_it_is():
    """Saved states depend on it."""
    assert by_blocks(5003, 37, seed=1)[[0, 1, 300, 5002]].tolist() == [4708, 486, 2944, 2858]
    assert by_blocks(5003, 37, shard_id=1, num_shards=2)[[0, 1, 300, 2501]].tolist() == [
        2645,
        3100,
        2336,
        4405,
    ]


def test_any_reader_shuffles_by_blocks_and_resumes(tmp_path):
    root = class_folders(tmp_path, 12)

    def reading(**sampling):
        return pipeline(lambda: fn.readers.file(root, **sampling)[1], 4, seed=3)

    first, second = (reading(random_shuffle=True, shuffle_block_size=3) for _ in range(2))
    seen = list(next(iter(first)).indices)
    second.load_state_dict(first.state_dict())
    seen += [index for batch in second for index in batch.indices]
    assert seen == by_blocks(12, 3, seed=3).tolist()
    other = reading(random_shuffle=True, shuffle_block_size=1)
    with pytest.raises(GraphError, match="saved with shuffle_block_size=3"):
        other.load_state_dict(first.state_dict())
    other.load_state_dict(second.state_dict())  # Between epochs it may change.
    assert "shuffle_block_size" not in other.state_dict()
    with pytest.raises(GraphError, match="needs random_shuffle"):
        len(reading(shuffle_block_size=3))
