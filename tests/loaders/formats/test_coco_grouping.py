"""Aspect-ratio grouping changes the order within a shard, and nothing else."""

import numpy as np
import pytest
from support import pipeline
from support.coco_files import write

from rocal.loaders.sampling.arguments import Sampling
from rocal.loaders.sampling.epochs import Division, RowEpoch
from rocal.loaders.sampling.order import InOrder, Shuffled
from rocal.types import LastBatch


def epoch_of(size, batch_size, sampling, number, filled, groups=None):
    order = Shuffled(size, sampling, 1) if sampling.random_shuffle else InOrder(size)
    epoch = RowEpoch(number, order, Division(sampling, batch_size, 1), range, groups)
    batches = (epoch.rows(step, filled) for step in range(epoch.steps))
    return [(rows.indices, valid) for rows, valid in batches]


def test_grouping_keeps_each_shards_samples_and_mixes_one_batch_at_most():
    rng = np.random.default_rng(0)
    for _ in range(400):
        size, batch_size, shards, epoch = rng.integers([1, 1, 1, 0], [80, 9, 5, 4]).tolist()
        groups, filled = rng.random(size) < rng.random(), rng.random() < 0.5
        sampling = Sampling(
            random_shuffle=rng.random() < 0.7,
            shard_id=int(rng.integers(shards)),
            num_shards=shards,
            last_batch_policy=rng.choice([None, LastBatch.DROP])
            if size >= batch_size * shards
            else None,
            pad_last_batch=rng.random() < 0.5,
            stick_to_shard=rng.choice([None, False, True]),
            shard_size=int(rng.choice([-1, -1, 11])),
        )
        plain = epoch_of(size, batch_size, sampling, epoch, filled)
        grouped = epoch_of(size, batch_size, sampling, epoch, filled, groups)
        assert [valid.tolist() for _, valid in grouped] == [valid.tolist() for _, valid in plain]
        ours, theirs = ([i[valid].tolist() for i, valid in each] for each in (grouped, plain))
        assert sorted(np.concatenate(ours)) == sorted(np.concatenate(theirs))
        assert sum(len(set(groups[batch])) > 1 for batch in ours) <= 1


@pytest.mark.parametrize("grouping", [True, False])
def test_ranks_get_every_image_once_in_batches_of_one_orientation(tmp_path, grouping):
    sizes = [[(8, 9), (9, 8), (8, 8)][place % 3] for place in range(101)]
    dataset = write(tmp_path, sizes, None)

    def rank(shard_id):
        options = {"random_shuffle": True, "shard_id": shard_id, "num_shards": 2}
        options["aspect_ratio_grouping"] = grouping
        return pipeline(lambda: dataset.reader(**options)[0].image_ids, seed=shard_id)

    pipes, orders = [rank(0), rank(1)], []
    for _ in range(2):
        ranks = [[batch[0].numpy()[batch.valid] for batch in pipe] for pipe in pipes]
        orders.append(np.concatenate(ranks[0] + ranks[1]).tolist())
        assert sorted(orders[-1]) == list(range(101))
        for batches in ranks:
            portrait = np.array([np.mean(ids % 3 == 1) for ids in batches])
            assert len(batches) == 13
            assert (np.count_nonzero(portrait % 1) <= 1) == grouping
            assert np.count_nonzero(np.diff(portrait)) > 2  # The groups take turns.
    assert orders[0] != orders[1]
