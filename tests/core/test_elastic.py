"""A state from the middle of an epoch loads with other ranks or another batch size."""

import numpy as np
import pytest
from support import pipeline
from support.ranks import ids, job, resume, rows, steps

from rocal import ArgumentError, GraphError, fn, samplers

LABELS = np.arange(157) % 6
SHAPES = [(10, 10 + 20 * (label % 2)) for label in LABELS]
ORDERS = {
    "in_order": dict,
    "shuffled": lambda: {"random_shuffle": True},
    "sticking": lambda: {"random_shuffle": True, "stick_to_shard": True},
    "rotating": lambda: {"stick_to_shard": False},
    "blocks": lambda: {"random_shuffle": True, "shuffle_block_size": 4},
    "filled": lambda: {"random_shuffle": True, "last_batch_policy": "fill"},
    "padded": lambda: {"random_shuffle": True, "pad_last_batch": True},
    "subset": lambda: {"random_shuffle": True, "subset": [*range(0, 157, 2), *range(40)]},
    "weighted": lambda: {"sampler": samplers.Weighted(LABELS + 1)},
    "balanced": lambda: {"sampler": samplers.Balanced()},
    "repeated": lambda: {"sampler": samplers.Repeated(3)},
    "per_class": lambda: {"sampler": samplers.PerClass(2)},
    "buckets": lambda: {"sampler": samplers.AspectRatio([(8, 8), (4, 12)], SHAPES)},
    "own": lambda: {"sampler": list(range(156, 0, -1))},
    "own_batches": lambda: {"batch_sampler": [[n, n + 1] for n in range(0, 150, 2)]},
}


def run(make, stints, epoch=1):
    """The steps of an epoch that is run as (ranks, batch size, steps) in turn, and the last job."""
    taken, stopped = [], None
    for ranks, batch_size, count in stints:
        pipes = job(LABELS, ranks, batch_size, make)
        for pipe in pipes:
            pipe.set_epoch(epoch)
        stopped = resume(pipes, stopped) if stopped else pipes
        taken += steps(stopped, count)
    return taken, stopped


@pytest.mark.parametrize("name", ORDERS)
def test_stopped_on_4_ranks_and_resumed_on_3_and_then_5_every_row_comes_once(name):
    whole, _ = run(ORDERS[name], [(4, 4, None)])
    taken, last = run(ORDERS[name], [(4, 4, 2), (3, 4, 3), (5, 4, None)])
    assert sorted(rows(taken)) == sorted(rows(whole))  # With the draws that each would have had.
    assert steps(last) == run(ORDERS[name], [(5, 4, None)], epoch=2)[0]


@pytest.mark.parametrize("seed", range(45))
def test_any_changes_of_ranks_and_batch_size(seed):
    rng, make = np.random.default_rng(seed), list(ORDERS.values())[seed % len(ORDERS)]
    stints = [
        (int(rng.integers(1, 6)), 2 * int(rng.integers(1, 5)), int(rng.integers(1, 3)))
        for _ in range(3)
    ]
    stints[0] = (*stints[0][:2], 1)
    stints[-1] = (*stints[-1][:2], None)
    whole, _ = run(make, [(*stints[0][:2], None)])
    assert sorted(rows(run(make, stints)[0])) == sorted(rows(whole))


@pytest.mark.parametrize(
    ("samples", "count"), [(n, count) for n in (7, 13, 25) for count in range(1, n // 6 + 2)]
)
def test_a_stop_at_any_step_of_uneven_shards(samples, count):
    stopped = job(range(samples), 2, 3)
    taken = steps(stopped, count)
    taken += steps(resume(job(range(samples), 3, 2, last_batch_policy="partial"), stopped))
    assert sorted(ids(taken)) == list(range(samples))


def test_the_rest_of_a_changed_epoch_resumes_exactly():
    make = ORDERS["shuffled"]
    assert (
        run(make, [(4, 4, 2), (3, 5, 2), (3, 5, None)])[0]
        == (run(make, [(4, 4, 2), (3, 5, None)])[0])
    )


def test_dropping_loses_less_than_one_step():
    def make():
        return {"random_shuffle": True, "last_batch_policy": "drop"}

    taken, _ = run(make, [(4, 4, 2), (3, 5, None)])
    assert len(set(ids(taken))) == len(ids(taken)) > 144 - 15
    assert {len(batch) for step in taken[2:] for batch in step} <= {4, 5}


def test_a_resumed_pipeline_keeps_its_usual_length_and_can_begin_again():
    _, stopped = run(dict, [(4, 4, 2)], epoch=0)
    usual, resumed = job(LABELS, 3, 4), resume(job(LABELS, 3, 4), stopped)
    assert len(resumed[0]) == len(usual[0])
    steps(resumed, 1)
    for pipe in resumed:
        pipe.set_epoch(0)
    assert steps(resumed) == steps(usual)


def seeded_by_rank(count, batch_size=4, **reader):
    return [
        job(LABELS, count, batch_size, seed=rank, random_shuffle=True, **reader)[rank]
        for rank in range(count)
    ]


def load_own_states(pipes, stopped, **more):
    """A rank that the stopped job did not have takes the first one's."""
    for rank, pipe in enumerate(pipes):
        pipe.load_state_dict(stopped[rank if rank < len(stopped) else 0].state_dict() | more)
    return pipes


@pytest.mark.parametrize("load", [resume, load_own_states])
@pytest.mark.parametrize("ranks", [1, 3, 5])
def test_ranks_with_their_own_seeds_need_a_shuffle_seed(ranks, load):
    taken = steps(stopped := seeded_by_rank(4, shuffle_seed=3), 2)
    taken += steps(load(seeded_by_rank(ranks, shuffle_seed=3), stopped))
    assert sorted(ids(taken)) == list(range(157))
    steps(stopped := seeded_by_rank(4), 2)
    with pytest.raises(GraphError, match=r"seeds?, which decides? the order"):
        load(seeded_by_rank(ranks), stopped)


def test_ranks_with_their_own_seeds_may_change_the_batch_size():
    taken = steps(stopped := seeded_by_rank(4), 2)
    taken += steps(load_own_states(seeded_by_rank(4, batch_size=7), stopped))
    assert sorted(ids(taken)) == list(range(157))


@pytest.mark.parametrize("ranks", [1, 3])
def test_own_states_load_if_the_ranks_are_known_to_have_shared_a_seed(ranks):
    def shuffled(count):
        return job(LABELS, count, 4, random_shuffle=True)

    taken = steps(stopped := shuffled(4), 2)
    taken += steps(stopped := load_own_states(shuffled(ranks), stopped, shared_seed=True), 2)
    taken += steps(load_own_states(shuffled(2), stopped))  # That need not be shown twice.
    assert sorted(ids(taken)) == list(range(157))


def test_an_iterable_changes_its_batch_size_only_between_epochs():
    def stream(batch_size):
        return pipeline(lambda: fn.external_source(samples=lambda: iter(range(20))), batch_size)

    next(iter(stopped := stream(4)))
    with pytest.raises(GraphError, match=r"only between epochs.*set_epoch\(0\)"):
        stream(5).load_state_dict(stopped.state_dict())


@pytest.mark.parametrize("stints", [7, [7], [{}], [{"steps": 1}], "many"])
def test_damaged_stints_are_refused(stints):
    _, [pipe] = run(dict, [(1, 4, 2)])
    with pytest.raises(ArgumentError, match="stint"):
        pipe.load_state_dict(pipe.state_dict() | {"stints": stints})
