"""By default each sample comes once, whatever the shards and the batch size."""

import itertools

import pytest
from support import pipeline

from rocal import GraphError, fn

SOURCES = {
    "indexed": lambda count: range(count),
    "iterable": lambda count: lambda: iter(range(count)),
}


def ranks(source, count, shards, batch_size, **options):
    def graph(rank):
        samples = SOURCES[source](count)
        return fn.external_source(samples=samples, shard_id=rank, num_shards=shards, **options)

    return [
        pipeline(lambda rank=rank: graph(rank), batch_size, num_threads=1) for rank in range(shards)
    ]


def values(pipe):
    return [batch[0].numpy().tolist() for batch in pipe]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("policy", [None, "partial"])
def test_each_sample_comes_once_in_equal_steps(source, policy):
    for count, shards, batch_size in itertools.product(range(1, 20), (1, 2, 3), (1, 2, 3, 5)):
        steps = -(-count // (shards * batch_size))
        pipes = ranks(source, count, shards, batch_size, last_batch_policy=policy)
        epochs = [list(pipe) for pipe in pipes]
        assert {len(batches) for batches in epochs} == {steps}
        batches = [batch for batches in epochs for batch in batches]
        assert all(1 <= len(batch[0]) <= batch_size for batch in batches)
        assert sorted(i for b in batches for i in b[0].numpy()[b.valid]) == list(range(count))
        assert all(batch.valid.all() for batch in batches) == (count // shards >= steps)


def test_an_empty_last_batch_takes_a_row_from_the_one_before():
    assert list(map(values, ranks("indexed", 7, 2, 3))) == [[[0, 1], [2]], [[3, 4, 5], [6]]]
    assert list(map(values, ranks("iterable", 7, 2, 3))) == [[[0, 2, 4], [6]], [[1, 3], [5]]]


@pytest.mark.parametrize("source", SOURCES)
def test_resuming_just_before_the_borrowed_row(source):
    for pipe, resumed in zip(ranks(source, 13, 2, 3), ranks(source, 13, 2, 3), strict=True):
        batches = iter(pipe)
        list(itertools.islice(batches, 2))
        resumed.load_state_dict(pipe.state_dict())
        assert values(resumed) == values(batches)


def test_filler_can_be_asked_for():
    short, _ = ranks("indexed", 7, 2, 3, pad_last_batch=True)
    assert [(b[0].numpy().tolist(), b.valid.tolist()) for b in short][-1] == ([2], [False])


def test_rocals_calls_keep_their_full_batches():
    short, _ = ranks("indexed", 7, 2, 4)
    assert short.run()[0].numpy().tolist() == [0, 1, 2, 2]


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize(("count", "shards", "batch_size"), [(7, 2, 1), (2, 3, 4)])
def test_a_loader_refuses_filler_that_it_cannot_mark(source, count, shards, batch_size):
    pytest.importorskip("torch")
    from rocal.plugin.pytorch import TorchLoader

    for pipe in ranks(source, count, shards, batch_size):
        with pytest.raises(GraphError, match="valid=True"):
            list(TorchLoader(pipe))
    loaders = [TorchLoader(pipe, valid=True) for pipe in ranks(source, count, shards, batch_size)]
    counted = [i for loader in loaders for ids, valid in loader for i in ids[valid].tolist()]
    assert sorted(counted) == list(range(count))
    for pipe in ranks(source, count, shards, batch_size, pad_last_batch=True):
        assert list(TorchLoader(pipe))
    assert [len(list(TorchLoader(pipe))) for pipe in ranks(source, 6, 2, 1)] == [3, 3]
