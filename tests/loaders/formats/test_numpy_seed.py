"""The NumPy reader's `seed` orders a rank's samples, and never decides which it gets."""

import numpy as np
import pytest
from support import pipeline, samples

from rocal import GraphError, fn


@pytest.fixture
def reading(tmp_path):
    for n in range(24):
        np.save(tmp_path / f"{n:02}.npy", np.int64(n))

    def make(pipeline_seed=1, **options):
        return pipeline(lambda: fn.readers.numpy(tmp_path, **options), seed=pipeline_seed)

    return make


def test_it_takes_the_place_of_the_pipelines_seed(reading):
    orders = [samples(reading(random_shuffle=True, seed=seed)) for seed in (5, 6)]
    assert orders == [samples(reading(seed, random_shuffle=True)) for seed in (5, 6)]
    assert orders[0] != orders[1]


def test_ranks_with_their_own_seeds_see_each_sample_once(reading):
    ranks = [reading(random_shuffle=True, shard_id=n, num_shards=3, seed=n) for n in range(3)]
    ranks[1].load_state_dict(ranks[0].state_dict())
    assert sorted(int(n) for rank in ranks for n in samples(rank)) == list(range(24))


def test_a_state_needs_the_same_seed_only_for_a_shuffle(reading):
    reading(seed=2).load_state_dict(reading(seed=1).state_dict())
    with pytest.raises(GraphError, match="seed=1, and the pipeline has 2"):
        reading(random_shuffle=True, seed=2).load_state_dict(
            reading(random_shuffle=True, seed=1).state_dict()
        )
