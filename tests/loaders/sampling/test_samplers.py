"""rocal.samplers."""

from collections import Counter

import numpy as np
import pytest
from support import picture, pipeline, save_images
from support.ranks import ids, job, resume, rows, steps

from rocal import ArgumentError, GraphError, fn, samplers

LABELS = np.repeat(range(5), [60, 25, 9, 5, 2])  # 101 samples.
WEIGHTS = np.arange(101) % 4
SHAPES = [[(30, 30), (20, 60), (64, 30)][label % 3] for label in LABELS]
SIZES = [(8, 8), (4, 12), (12, 6)]
EVERY = {
    "weighted": lambda: samplers.Weighted(WEIGHTS),
    "once": lambda: samplers.Weighted(WEIGHTS, 50, replacement=False),
    "balanced": samplers.Balanced,
    "per_class": lambda: samplers.PerClass(2),
    "repeated": lambda: samplers.Repeated(3),
    "aspect_ratio": lambda: samplers.AspectRatio(SIZES, SHAPES),
}
on_ranks = pytest.mark.parametrize("ranks", [1, 3, 4])


def sampled(sampler, ranks=1, batch_size=6, labels=LABELS, **reader):
    return job(labels, ranks, batch_size, lambda: {"sampler": sampler()}, **reader)


@on_ranks
@pytest.mark.parametrize("name", EVERY)
def test_ranks_take_equal_steps_and_resume_exactly(name, ranks):
    whole = sampled(EVERY[name], ranks)
    epochs = [steps(whole) for _ in range(3)]
    assert {len(pipe) for pipe in whole} == {len(epochs[2])}
    assert ids(epochs[0]).tolist() != ids(epochs[1]).tolist()
    stopped = sampled(EVERY[name], ranks)
    steps(stopped)
    assert steps(stopped, 2) == epochs[1][:2]
    resumed = resume(sampled(EVERY[name], ranks), stopped)
    assert [steps(resumed), steps(resumed)] == [epochs[1][2:], epochs[2]]


@on_ranks
def test_weighted_draws_in_proportion(ranks):
    count, weights = 20_000, np.array([0, 1, 2, 5, 0, 12])
    drawn = ids(steps(sampled(lambda: samplers.Weighted(weights, count), ranks, 500, range(6))))
    expected = count * weights / weights.sum()
    assert len(drawn) == count
    assert (abs(np.bincount(drawn, minlength=6) - expected) <= 4 * np.sqrt(expected)).all()


@on_ranks
def test_without_replacement_no_sample_comes_twice(ranks):
    pipes = sampled(lambda: samplers.Weighted(WEIGHTS, replacement=False), ranks)
    assert sorted(ids(steps(pipes))) == np.flatnonzero(WEIGHTS).tolist()


def test_without_replacement_the_first_draw_follows_the_weights():
    pipes = sampled(lambda: samplers.Weighted([1, 3], 1, replacement=False), 1, 1, range(2))
    assert abs(np.mean([ids(steps(pipes))[0] for _ in range(600)]) - 0.75) < 0.07


def test_a_sample_that_comes_twice_has_other_draws():
    found = rows(steps(sampled(lambda: samplers.Weighted([1, 1], 40), 3, 4, range(2))))
    assert len({draw for _, _, draw in found}) == 40


def test_new_weights_count_from_the_next_epoch_and_are_saved():
    def started():
        sampler = samplers.Weighted([1, 1, 0, 0], 12)
        return sampler, sampled(lambda: sampler, 1, 3, range(4))

    sampler, [pipe] = started()
    loop = iter(pipe)
    next(loop)
    sampler.set_weights([0, 0, 1, 1])
    resumed = resume(started()[1], [pipe])
    rest = steps([loop])
    assert set(ids(rest)) == {0, 1}
    assert steps(resumed) == rest
    following = steps([pipe])
    assert set(ids(following)) == {2, 3}
    assert steps(resumed) == following


def test_weights_may_be_a_field_and_go_with_a_subset():
    by_field = sampled(lambda: samplers.Weighted("label", 300), subset=range(50, 90))
    assert set(ids(steps(by_field))) <= set(range(60, 90))
    for weights in (WEIGHTS, WEIGHTS[50:90]):
        pipes = sampled(
            lambda own=weights: samplers.Weighted(own, 900), 1, 90, subset=range(50, 90)
        )
        assert set(ids(steps(pipes))) == {n for n in range(50, 90) if WEIGHTS[n]}


@on_ranks
def test_balanced_takes_classes_equally_and_their_samples_in_turn(ranks):
    drawn = ids(steps(sampled(samplers.Balanced, ranks)))
    assert sorted(np.bincount(LABELS[drawn])) == [20, 20, 20, 20, 21]
    times = np.bincount(drawn, minlength=len(LABELS))
    assert all(np.ptp(times[np.equal(LABELS, label)]) <= 1 for label in range(5))


@on_ranks
def test_per_class_batches_have_so_many_of_so_many_classes(ranks):
    epoch = steps(sampled(lambda: samplers.PerClass(2), ranks))
    assert len(epoch) == -(-101 // (6 * ranks))
    for batch in (batch for step in epoch for batch in step):
        assert list(Counter(label for _, label, _ in batch).values()) == [2, 2, 2]
        assert len({index for index, _, _ in batch}) == 6


@on_ranks
def test_repeated_gives_each_sample_three_times_in_one_step(ranks):
    epoch = steps(sampled(lambda: samplers.Repeated(3), ranks))
    for step in epoch[:-1]:
        assert set(Counter(ids([step])).values()) == {3}
    assert len(ids(epoch)) == 101
    assert len(set(ids(epoch))) == 34
    assert len({draw for _, _, draw in rows(epoch)}) == 101


@on_ranks
def test_aspect_ratio_takes_each_sample_once_in_batches_of_one_bucket(ranks):
    epoch = steps(sampled(EVERY["aspect_ratio"], ranks))
    assert sorted(ids(epoch)) == list(range(101))
    for step in epoch:
        assert all(step)
        assert len({label % 3 for _, label, _ in rows([step])}) == 1


def test_aspect_ratio_reads_the_headers_and_gives_each_batch_its_size(tmp_path, backend):
    save_images(tmp_path, [picture(*SHAPES[n], n) for n in range(52, 101, 3)])

    def graph():
        files, _ = fn.readers.file(tmp_path, sampler=samplers.AspectRatio(SIZES))
        return fn.resize(fn.decoders.image(files), size=files.bucket_size)

    seen = []
    for batch in pipeline(graph, 4, **backend):
        [size] = {SIZES[LABELS[52 + 3 * index] % 3] for index in batch.indices}
        assert batch[0].numpy().shape == (len(batch.indices), *size, 3)
        seen += batch.indices.tolist()
    assert sorted(seen) == list(range(17))


def test_a_bad_sample_is_replaced_by_one_of_its_class(tmp_path):
    for label in range(3):
        save_images(tmp_path / str(label), [picture(4, 4, n) for n in range(4)])
    (tmp_path / "1/0002.png").write_bytes(b"")

    def graph():
        files, labels = fn.readers.file(tmp_path, sampler=samplers.PerClass(4))
        return fn.decoders.image(files), labels

    pipe = pipeline(graph, 12, on_error="skip")
    [batch] = pipe
    assert np.bincount(batch[1].numpy()).tolist() == [4, 4, 4]
    assert [each.index for each in pipe.skipped] == [6]


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: samplers.Weighted([1, -1]), "number 1 is -1"),
        (lambda: samplers.Weighted([1, np.nan]), "number 1 is nan"),
        (lambda: samplers.Weighted([0, 0]), "cannot all be 0"),
        (lambda: samplers.Weighted([1], 2**40), "num_samples"),
        (lambda: samplers.Repeated(0), "times"),
        (lambda: samplers.AspectRatio([512, 512]), r"list of \(height, width\)"),
    ],
)
def test_wrong_arguments_of_a_sampler(make, message):
    with pytest.raises(ArgumentError, match=message):
        make()


@pytest.mark.parametrize(
    ("sampler", "reader", "message"),
    [
        (lambda: samplers.Weighted([1, 2]), {}, "2 values for 101 samples"),
        (lambda: samplers.Weighted("size"), {}, "no field 'size'.*'id', 'label'"),
        (lambda: samplers.Weighted(WEIGHTS, 99, False), {}, "only 75 have a weight"),
        (lambda: samplers.PerClass(4), {}, "batch_size is 6"),
        (lambda: samplers.PerClass(1), {}, "of which there are 5"),
        (lambda: samplers.PerClass(2), {"shard_size": 9}, "leave out shard_size"),
        (lambda: samplers.AspectRatio(SIZES), {}, "give its sampler their `shapes`"),
        (samplers.Balanced, {"random_shuffle": False}, "always shuffles"),
        (lambda: samplers.Balanced, {}, "must be one of rocal.samplers"),
    ],
)
def test_a_sampler_that_does_not_suit_its_reader(sampler, reader, message):
    with pytest.raises(GraphError, match=rf"external_source.*{message}"):
        steps(sampled(sampler, **reader))


def test_a_state_is_refused_by_another_sampler():
    stopped = sampled(EVERY["weighted"])
    steps(stopped, 1)
    for other in (sampled(lambda: samplers.Weighted(WEIGHTS + 1)), job(LABELS, 1, 6)):
        with pytest.raises(GraphError, match="sampler=Weighted"):
            resume(other, stopped)


def test_a_field_that_has_fields_is_refused_as_weights():
    table = pytest.importorskip("pyarrow").table({"id": [1], "meta": [{"weight": 1.0}]})
    sampler = samplers.Weighted("meta")
    with pytest.raises(GraphError, match="'meta' has fields of its own"):
        pipeline(lambda: fn.readers.table(table, sampler=sampler)["id"]).build()
