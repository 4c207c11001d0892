"""Epochs, shards, shuffling and random draws. Each sample's label is its index."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import numpy as np
import pytest
from support import class_folders, pipeline, samples
from support.recipes import record, training

from rocal import GraphError, RocalError, fn


@pytest.fixture
def numbers(tmp_path):
    """Makes pipelines over files that are never read, and so need not exist."""

    def make(count, batch_size=4, seed=1, outputs=lambda labels: labels, threads=1, **reader):
        listing = tmp_path / f"{count}.txt"
        listing.write_text("".join(f"{index}.jpg {index}\n" for index in range(count)))

        def graph():
            return outputs(fn.readers.file(file_list=listing, **reader)[1])

        return pipeline(graph, batch_size, seed=seed, num_threads=threads)

    return make


def rows(pipe):
    return [batch[0].numpy().tolist() for batch in pipe]


def real(batches):
    return [index for batch in batches for index in batch[0].numpy()[batch.valid].tolist()]


@pytest.mark.parametrize("case", range(120))
def test_ranks_take_equal_steps_and_share_out_every_sample_once(numbers, case):
    rng = random.Random(case)
    count, shards, size = rng.choice([1, 2, 7, 24, 61]), rng.randint(1, 5), rng.randint(1, 6)
    longest = -(-count // shards)
    policy = rng.choice([None, "partial", "fill", "drop" if longest >= size else None])
    reader = {
        "num_shards": shards,
        "last_batch_policy": policy,
        "random_shuffle": rng.random() < 0.7,
        "shuffle_seed": rng.choice([None, 5]),
        "stick_to_shard": rng.choice([None, True, False]),
        "pad_last_batch": rng.choice([None, True, False]),
    }
    ranks = [numbers(count, size, seed=rank, shard_id=rank, **reader) for rank in range(shards)]
    whole, rest = divmod(longest, size)
    last = {"drop": [], "fill": [size]}.get(policy, [rest]) if rest else []
    for _ in range(2):
        epochs = [list(pipe) for pipe in ranks]
        for pipe, batches in zip(ranks, epochs, strict=True):
            assert len(batches) == whole + len(last)
            if policy in ("fill", "drop") or reader["pad_last_batch"] or not count % shards:
                assert [len(batch[0]) for batch in batches] == [size] * whole + last
            assert len(pipe) == len(batches)
            assert all((batch.indices == batch[0].numpy()).all() for batch in batches)
        seen = sorted(index for batches in epochs for index in real(batches))
        if policy == "drop" and rest:
            assert len(set(seen)) == len(seen) == shards * whole * size
        else:
            assert seen == list(range(count))


def test_ten_samples_on_four_shards(numbers):
    batches = [batch for rank in range(4) for batch in numbers(10, 3, shard_id=rank, num_shards=4)]
    assert [b.indices.tolist() for b in batches] == [[0, 1], [2, 3, 4], [5, 6], [7, 8, 9]]
    assert all(batch.valid.all() for batch in batches)


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ({}, [[0, 1, 2, 3], [4, 5]]),
        ({"last_batch_policy": "drop"}, [[0, 1, 2, 3]]),
        ({"last_batch_policy": "fill"}, [[0, 1, 2, 3], [4, 5, 5, 5]]),
        ({"last_batch_policy": "fill", "pad_last_batch": False}, [[0, 1, 2, 3], [4, 5, 0, 1]]),
        ({"last_batch_policy": "fill", "shard_size": 4}, [[0, 1, 2, 3]]),
        ({"shard_size": 7}, [[0, 1, 2, 3], [4, 5, 5]]),
    ],
    ids=str,
)
def test_last_batch(numbers, reader, expected):
    assert rows(numbers(6, **reader)) == expected


@pytest.mark.parametrize(("stick", "firsts"), [(True, [2, 2, 2, 2]), (False, [2, 4, 0, 2])])
def test_stick_to_shard(numbers, stick, firsts):
    pipe = numbers(6, shard_id=1, num_shards=3, stick_to_shard=stick)
    assert [rows(pipe) for _ in firsts] == [[[first, first + 1]] for first in firsts]


@pytest.mark.parametrize(
    ("reader", "message"),
    [
        ({"shard_id": 2, "num_shards": 2}, "shard_id must be below"),
        ({"num_shards": 0}, "num_shards"),
        ({"shard_id": 0, "num_shards": 2, "last_batch_policy": "drop"}, "leaves no batch"),
        ({"last_batch_policy": "wrap"}, "'fill', 'drop', 'partial'"),
        ({"random_shuffle": "yes"}, "True or False"),
    ],
)
def test_wrong_sampling_is_refused(numbers, reader, message):
    with pytest.raises(GraphError, match=message):
        numbers(6, **reader).build()


def test_a_subset_is_shared_out_exactly(tmp_path):
    class_folders(tmp_path, 14)

    def names(rank):
        shard = {"shard_id": rank, "num_shards": 3, "random_shuffle": True}
        pipe = pipeline(lambda: fn.readers.file(tmp_path, "*[13].jpg", **shard)[0].names, seed=rank)
        return [name[-6:-4] for name in real(pipe)]

    assert sorted(names(0) + names(1) + names(2)) == ["01", "03", "11", "13"]


@pytest.mark.parametrize("shards", [1, 4])
def test_sorted_records_are_shuffled_over_the_whole_set_anew(numbers, shards):
    pipe = numbers(4000, 500, random_shuffle=True, shard_id=0, num_shards=shards)
    first, second = real(pipe), real(pipe)
    # For independent orders of at least 1000 samples, 0.13 is over four standard deviations.
    for other in (second, range(len(first)), np.roll(first, 1)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.13
    assert {index // 400 for index in first[:100]} == set(range(10))


def test_seed_orders_a_shard_and_shuffle_seed_deals_it(numbers):
    def shard(**seeds):
        return real(numbers(40, random_shuffle=True, shard_id=0, num_shards=2, **seeds))

    assert shard(seed=1) != shard(seed=2)
    assert set(shard(seed=1)) == set(shard(seed=2))
    assert shard(seed=1, shuffle_seed=3) == shard(seed=2, shuffle_seed=3)
    assert set(shard(shuffle_seed=3)) != set(shard(shuffle_seed=4))


@pytest.mark.parametrize(
    ("options", "first", "second"),
    [
        ({}, [5, 2, 1, 9, 8, 4, 3, 6, 7, 0], [5, 1, 9, 3, 6, 8, 4, 7, 0, 2]),
        ({"seed": 2}, [6, 3, 4, 7, 1, 5, 0, 2, 9, 8], [4, 9, 6, 7, 0, 1, 2, 5, 8, 3]),
        ({"shuffle_seed": 7, "shard_id": 1, "num_shards": 2}, [4, 0, 6, 5, 8], [1, 2, 9, 4, 0]),
        (
            {"shard_id": 1, "num_shards": 2, "stick_to_shard": True},
            [8, 6, 9, 5, 7],
            [6, 9, 5, 7, 8],
        ),
    ],
)
def test_the_shuffle_never_changes(numbers, options, first, second):
    """Users' saved states and published runs depend on these values."""
    pipe = numbers(10, random_shuffle=True, **options)
    assert (real(pipe), real(pipe)) == (first, second)


def test_a_draw_depends_on_seed_epoch_sample_and_node_alone(numbers):
    def plain(labels):
        return labels, fn.random.uniform()

    def after_another_op(labels):
        fn.random.coin_flip()
        return plain(labels)

    def draws(outputs=plain, epoch=0, **options):
        pipe = numbers(12, outputs=outputs, **options)
        pipe.set_epoch(epoch)
        return {(int(i), float(x)) for batch in pipe for i, x in zip(*batch, strict=True)}

    expected = draws()
    assert len({value for _, value in expected}) == 12
    assert draws(batch_size=5, threads=3, random_shuffle=True) == expected
    assert draws(num_shards=2, shard_id=0) | draws(num_shards=2, shard_id=1) == expected
    assert draws(after_another_op) == expected
    assert not expected & draws(epoch=1)
    assert not expected & draws(seed=2)
    assert not expected & draws(lambda labels: (labels, fn.random.uniform(name="other")))


def test_threads_and_prefetching_change_nothing(tmp_path, device):
    root = class_folders(tmp_path)
    expected = record(training(root, device=device, num_threads=1, prefetch_queue_depth=1))
    assert record(training(root, device=device, num_threads=7, prefetch_queue_depth=9)) == expected


@pytest.mark.parametrize(("taken", "epoch"), [(0, 0), (1, 1), (3, 1), (99, 1)])
def test_a_second_loop_is_a_whole_epoch(numbers, taken, epoch):
    pipe = numbers(10, random_shuffle=True)
    list(islice(pipe, taken))
    batches = list(pipe)
    assert sorted(real(batches)) == list(range(10))
    assert {batch.epoch for batch in batches} == {epoch}


def test_set_epoch_repeats_an_epoch(numbers):
    pipe = numbers(10, random_shuffle=True)
    epochs = [samples(pipe) for _ in range(3)]
    pipe.set_epoch(1)
    next(iter(pipe))
    pipe.set_epoch(1)
    assert [samples(pipe), samples(pipe)] == epochs[1:]


def test_a_finished_loop_stays_finished_and_an_overtaken_one_raises(numbers):
    pipe = numbers(10)
    finished = iter(pipe)
    assert (len(list(finished)), list(finished)) == (3, [])
    overtaken = iter(pipe)
    iter(pipe)
    with pytest.raises(RocalError, match="loop is over"):
        next(overtaken)


def test_threads_that_share_a_loop_get_each_batch_once(tmp_path):
    loop = iter(training(class_folders(tmp_path, 60), batch_size=1))
    with ThreadPoolExecutor(4) as threads:
        shares = list(threads.map(lambda _: list(islice(loop, 60)), range(4)))
    assert sorted(batch.indices[0] for share in shares for batch in share) == list(range(60))
