"""fn.interleave. The oracle is each branch, run as a pipeline of its own."""

import json
from itertools import islice

import numpy as np
import pytest
from support import assert_same, class_folders, outputs, picture, pipeline, save_images
from support.annotated import read, save, scenes
from support.ranks import ids, numbered, resume, steps
from support.recipes import record
from support.record_files import encoded, write_tar

from rocal import DataError, GraphError, fn, samplers


def job(ranks=1, batch_size=10, sizes=(40, 10), readers=({}, {}), **options):
    """Rows of (id, branch, a draw). The second branch's ids start at 1000."""

    def graph(rank):
        branches = [
            (fn.external_source(samples=range(1000 * n, 1000 * n + size), **reader), n)
            for n, (size, reader) in enumerate(zip(sizes, readers, strict=True))
        ]
        mixed = fn.interleave(branches, shard_id=rank, num_shards=ranks, **options)
        return *mixed, fn.random.uniform()

    return [pipeline(lambda r=r: graph(r), batch_size, num_threads=1) for r in range(ranks)]


SHUFFLED = ({"random_shuffle": True},) * 2


@pytest.mark.parametrize("ranks", [1, 3, 4])
def test_without_weights_every_sample_comes_once(ranks):
    pipes = job(ranks, readers=SHUFFLED)
    first, second = ids(steps(pipes)).tolist(), ids(steps(pipes)).tolist()
    assert sorted(first) == sorted(second) == [*range(40), *range(1000, 1010)]
    assert first != second


@pytest.mark.parametrize("ranks", [1, 3, 4])
def test_each_batch_follows_the_weights(ranks):
    epoch = steps(job(ranks, weights=[3, 7], num_samples=120))
    assert {sum(row[1] for row in batch) for step in epoch for batch in step} == {7}
    assert len({row[2] for step in epoch for batch in step for row in batch}) == 120


def test_a_large_branch_goes_on_where_the_last_epoch_stopped():
    pipes = job(readers=SHUFFLED, weights=[1, 1], num_samples=20)
    seen = np.concatenate([ids(steps(pipes)) for _ in range(4)])
    assert sorted(seen[seen < 1000]) == list(range(40))


def test_each_branch_has_its_own_selection_and_sampler():
    readers = {"subset": [3, 4]}, {"sampler": samplers.Weighted([0] * 9 + [1], 6)}
    assert sorted(ids(steps(job(readers=readers)))) == [3, 4] + [1009] * 6


def test_it_resumes_exactly_and_with_other_ranks():
    def started(ranks):
        return job(ranks, 3, readers=SHUFFLED, weights=[1, 2])

    whole = steps(started(4))
    taken = steps(stopped := started(4), 2)
    assert steps(resume(started(4), stopped)) == whole[2:]
    assert sorted(ids(taken + steps(resume(started(3), stopped)))) == sorted(ids(whole))


@pytest.fixture
def root(tmp_path):
    class_folders(tmp_path / "folder", 7)
    members = [(f"{n}.{e}", v) for n in range(5) for e, v in [("jpg", encoded(n)), ("cls", b"9")]]
    write_tar(tmp_path / "all.tar", members)
    return tmp_path


def from_folder(root):
    files, labels = fn.readers.file(root / "folder", name="folder")
    images = fn.random_resized_crop(fn.decoders.image(files), size=12, name="crop")
    return images, fn.cast(labels, "int64")


def from_tar(root):
    sample = fn.readers.webdataset(root / "all.tar", fields=["jpg", "cls"], name="tar")
    images = fn.invert(fn.resize(fn.decoders.image(sample["jpg"]), size=(12, 12)))
    return images, fn.cast(sample["cls"], "int64")


def test_branches_have_their_own_readers_and_ops(root, backend):
    def finish(images, labels):
        return fn.flip(images, horizontal=1), labels

    alone = [
        outputs(pipeline(lambda b=branch: finish(*b(root)), **backend))
        for branch in (from_folder, from_tar)
    ]
    images, labels = (first + second for first, second in zip(*alone, strict=True))
    pipe = pipeline(lambda: finish(*fn.interleave([from_folder(root), from_tar(root)])), **backend)
    batches = list(pipe)
    indices = [index for batch in batches for index in batch.indices]
    assert sorted(indices) == list(range(12)) != indices
    assert_same([each for batch in batches for each in batch[0]], [images[n] for n in indices])
    assert [each for batch in batches for each in batch[1]] == [labels[n] for n in indices]


def two_folders(root, **options):
    def graph():
        branches = [{"file": fn.readers.file(root / name)[0], "set": name} for name in "ab"]
        mixed = fn.interleave(branches)
        return fn.decoders.image(mixed["file"]), mixed["set"]

    return pipeline(graph, **options)


def test_files_may_be_mixed_before_one_decoder(tmp_path, backend):
    pictures = [picture(5 + n, 9, n) for n in range(6)]
    save_images(tmp_path / "a", pictures[:4])
    save_images(tmp_path / "b", pictures[4:])
    for batch in two_folders(tmp_path, **backend):
        assert_same(list(batch[0]), [pictures[n] for n in batch.indices])
        assert [str(each) for each in batch[1]] == ["aaaabb"[n] for n in batch.indices]


def test_a_bad_sample_is_named_and_replaced_from_its_own_branch(tmp_path):
    save_images(tmp_path / "a", [picture(4, 4)] * 9)
    save_images(tmp_path / "b", [picture(6, 6)] * 2)
    (tmp_path / "b/0001.png").write_bytes(b"no picture")
    with pytest.raises(DataError, match=r"b/0001\.png"):
        list(two_folders(tmp_path))
    images, sets = outputs(pipe := two_folders(tmp_path, on_error="skip"))
    assert [len(each) for each, own in zip(images, sets, strict=True) if own == "b"] == [6, 6]
    assert [each.path for each in pipe.skipped] == [str(tmp_path / "b/0001.png")]


def test_boxes_follow_their_images_after_the_mix(tmp_path, backend):
    roots = [save(tmp_path / name, scenes(n)) for name, n in [("a", (3, 0, 2)), ("b", (1, 4))]]

    def moved(files, boxes, labels):
        images = fn.flip(fn.resize(fn.decoders.image(files), size=(20, 30)), horizontal=1)
        return fn.follow(images, boxes, labels)

    expected = [b for each in roots for b in outputs(pipeline(lambda r=each: moved(*read(r))))[0]]
    for batch in pipeline(lambda: moved(*fn.interleave([read(r) for r in roots])), **backend):
        assert_same(list(batch[0]), [expected[n] for n in batch.indices])


def test_a_state_knows_every_branch(root):
    def started():
        return pipeline(lambda: fn.interleave([from_folder(root), from_tar(root)]))

    whole = record(started())
    list(islice(stopped := started(), 1))
    state = json.loads(json.dumps(stopped.state_dict()))
    (resumed := started()).load_state_dict(state)
    assert record(resumed) == whole[1:]
    next((root / "folder").glob("*/*")).unlink()
    with pytest.raises(DataError, match=r"another data set than .*folder"):
        started().load_state_dict(state)


def numbers(count=4):
    return fn.external_source(samples=numbered(range(count)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fn.interleave([]), "a list of branches"),
        (lambda: fn.interleave([numbers(), (numbers()["id"],)]), "the same tuples and keys"),
        (lambda: fn.interleave([numbers(), numbers()], weights=[1]), "each of 2 branches"),
        (lambda: fn.interleave([numbers(), numbers()], weights=[0, 0]), "cannot all be 0"),
        (lambda: fn.interleave([numbers()["id"], 3]), "branch 1 has no reader"),
        (lambda: fn.interleave([fn.external_source(samples=iter([1]))]), "reads an iterable"),
        (
            lambda: fn.interleave([numbers()["id"], fn.cast(numbers()["id"], "float32")]),
            "the same kind of data",
        ),
    ],
)
def test_wrong_calls(call, message):
    with pytest.raises(GraphError, match=rf"interleave.*{message}"):
        pipeline(call).build()
