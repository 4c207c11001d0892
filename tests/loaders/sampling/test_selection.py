"""A reader's `subset` and `where`, and samplers of the user's own."""

import itertools
import random

import numpy as np
import pytest
from support import class_folders, pipeline
from support.ranks import ids, job, resume, rows, steps
from support.recipes import record, training

from rocal import DataError, GraphError, fn

LABELS = np.arange(30) % 3


def order(*arguments, **reader):
    return ids(steps(job(LABELS, *(arguments or (1, 4)), **reader))).tolist()


def test_a_subset_is_indices_in_their_order_or_a_mask():
    assert order(subset=[7, 2, 2, 29]) == [7, 2, 2, 29]
    assert order(subset={9, 3}) == [3, 9]
    assert order(subset=np.equal(LABELS, 1)) == list(range(1, 30, 3))


def test_where_sees_arrays_of_fields_and_narrows_a_subset():
    def where(fields):
        return (fields["label"] == 2) & (fields["id"] > 10)

    assert order(where=where) == list(range(11, 30, 3))
    assert order(where=where, subset=[29, 2, 12, 11]) == [29, 11]


@pytest.mark.parametrize("ranks", [1, 3, 4])
def test_kept_samples_are_shuffled_and_sharded(ranks):
    kept = list(range(0, 30, 2))
    found = order(ranks, 2, subset=kept, random_shuffle=True)
    assert found != kept
    assert sorted(found) == kept


def test_a_kept_sample_has_the_index_and_the_draws_that_it_had(tmp_path, backend):
    root = class_folders(tmp_path, 8)
    whole = record(training(root, {"random_shuffle": False}, batch_size=1, **backend))
    reader = {"random_shuffle": False, "where": lambda fields: fields["label"] == 1}
    assert record(training(root, reader, batch_size=1, **backend)) == whole[4:]


def test_a_stand_in_is_a_kept_sample(tmp_path):
    root = class_folders(tmp_path, 20)
    (root / "class0/0003.jpg").write_bytes(b"")
    pipe = training(root, {"subset": [3, 15]}, on_error="skip")
    assert all([batch[1].numpy().tolist() for batch in pipe] == [[1, 1]] for _ in range(5))


@pytest.mark.parametrize(
    ("reader", "message"),
    [
        ({"subset": []}, "subset is empty"),
        ({"subset": [30]}, "index 30, and there are 30"),
        ({"subset": [-1]}, "index -1"),
        ({"subset": [0.5]}, "list of indices"),
        ({"subset": [True]}, "1 bools for 30"),
        ({"subset": LABELS % 2}, "give it as bools"),
        ({"where": "label > 1"}, "must be a function"),
        ({"where": lambda fields: fields["label"]}, "must return a bool"),
        ({"where": lambda fields: fields["label"] > 9}, "none of the 30 samples"),
        ({"where": lambda fields: fields["class"] > 1}, "no field 'class'"),
        ({"sampler": [1], "batch_sampler": [[1]]}, "not both"),
        ({"sampler": [30]}, "gave 30, and there are 30"),
        ({"sampler": [[1, 2]]}, "pass it as batch_sampler"),
        ({"batch_sampler": [1, 2]}, "pass it as sampler"),
        ({"sampler": [0, [1, 2]]}, "a mixture of indices and lists"),
        ({"batch_sampler": [[0, 1], 2]}, "a mixture of indices and lists"),
        ({"subset": [0, [1, 2]]}, "a flat list of indices"),
        ({"batch_sampler": [range(5)]}, "a batch of 5, and batch_size is 4"),
        ({"sampler": [1], "random_shuffle": True}, "leave out random_shuffle"),
    ],
)
def test_wrong_selections(reader, message):
    with pytest.raises((GraphError, DataError), match=rf"external_source.*{message}"):
        order(**reader)


def test_an_iterable_takes_no_selection():
    with pytest.raises(GraphError, match="subset needs samples that can be taken by index"):
        pipeline(lambda: fn.external_source(samples=iter(range(9)), subset=[1])).build()


def test_a_state_is_refused_by_another_subset():
    stopped = job(LABELS, 1, 2, subset=range(10))
    steps(stopped, 1)
    with pytest.raises(DataError, match="its subset or where differs"):
        resume(job(LABELS, 1, 2, subset=range(1, 11)), stopped)


@pytest.mark.parametrize("ranks", [1, 3, 4])
def test_ranks_take_turns_at_the_batches_of_a_sampler(ranks):
    line = [*range(29, 5, -1)]
    assert order(ranks, 2, sampler=line) == line
    batches = [[n, n + 1, n + 2][: 1 + n % 3] for n in range(13)]
    epoch = steps(job(LABELS, ranks, 3, batch_sampler=batches))
    assert [[row[0] for row in batch] for step in epoch for batch in step if batch] == batches


def test_a_sampler_counts_among_the_kept_samples():
    assert order(subset=[20, 10, 5], sampler=[2, 0]) == [5, 20]


class Shuffling:
    """Draws from the global generator, as many samplers do."""

    def __iter__(self):
        return iter(random.sample(range(30), 30))


def torch_sampler(name):
    torch = pytest.importorskip("torch")
    data = torch.utils.data
    match name:
        case "random":
            return {"sampler": data.RandomSampler(range(30))}
        case "generator":
            own = torch.Generator().manual_seed(5)
            return {"sampler": data.RandomSampler(range(30), generator=own)}
        case "weighted":
            return {"sampler": data.WeightedRandomSampler([1] * 30, 30, replacement=False)}
    return {"batch_sampler": data.BatchSampler(data.RandomSampler(range(30)), 2, False)}


@pytest.mark.parametrize("ranks", [1, 3, 4])
@pytest.mark.parametrize("name", ["python", "random", "generator", "weighted", "batches"])
def test_ranks_agree_on_a_random_sampler_and_resume_it(name, ranks):
    def started():
        make = (
            (lambda: {"sampler": Shuffling()}) if name == "python" else lambda: torch_sampler(name)
        )
        return job(LABELS, ranks, 2, make)

    before, whole = random.getstate(), started()
    epochs = [steps(whole) for _ in range(3)]
    assert random.getstate() == before
    assert all(sorted(ids(epoch)) == list(range(30)) for epoch in epochs)
    assert len({tuple(ids(epoch)) for epoch in epochs}) == 3
    steps(stopped := started())
    steps(stopped, 2)
    resumed = resume(started(), stopped)
    assert [steps(resumed), steps(resumed)] == [epochs[1][2:], epochs[2]]


def test_a_distributed_sampler_is_told_the_epoch_and_is_not_sharded_again():
    data = pytest.importorskip("torch").utils.data
    expected, given = (data.DistributedSampler(range(30), 3, 1) for _ in range(2))
    pipes = job(LABELS, 1, 4, sampler=given)
    for epoch in range(2):
        expected.set_epoch(epoch)
        assert ids(steps(pipes)).tolist() == list(expected)
    with pytest.raises(GraphError, match="gives each rank a part already"):
        steps(job(LABELS, 3, 4, sampler=given))


def test_a_sampler_may_change_between_epochs():
    line = [1, 2, 3]
    pipes = job(LABELS, 1, 2, sampler=line)
    assert ids(steps(pipes)).tolist() == [1, 2, 3]
    line[:] = range(10, 15)
    assert ids(steps(pipes)).tolist() == line
    assert len(pipes[0]) == 3


def test_a_sampler_that_gives_another_order_refuses_the_state():
    steps(stopped := job(LABELS, 1, 2, sampler=[1, 2, 3, 4]), 1)
    with pytest.raises(GraphError, match="another order"):
        resume(job(LABELS, 1, 2, sampler=[4, 3, 2, 1]), stopped)


def test_generators_as_samplers():
    pipes = job(LABELS, 1, 2, sampler=(n for n in range(3)))
    assert len(rows(steps(pipes))) == 3
    with pytest.raises(DataError, match="used up by one epoch"):
        steps(pipes)
    assert order(sampler=itertools.cycle([4, 5]), shard_size=5) == [4, 5, 4, 5, 4]
    with pytest.raises(GraphError, match="seems to have no end"):
        order(sampler=itertools.repeat(0))
