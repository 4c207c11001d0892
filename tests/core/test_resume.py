"""state_dict() and load_state_dict()."""

import json
import shutil
from itertools import islice

import numpy as np
import pytest
from support import FIXTURES, class_folders, pipeline
from support.recipes import decoding, python, record, training

from rocal import ArgumentError, DataError, GraphError, fn, types


@pytest.fixture
def root(tmp_path):
    return class_folders(tmp_path / "data", 14)


def state_after(pipe, batches):
    list(islice(pipe, batches))
    return json.loads(json.dumps(pipe.state_dict()))


@pytest.mark.parametrize("taken", range(5))
def test_resume_yields_what_was_left_and_then_the_next_epoch(root, taken):
    whole, resumed = training(root), training(root)
    resumed.load_state_dict(state_after(training(root), taken))
    assert record(resumed) == record(whole)[taken:]
    assert record(resumed) == record(whole)


def test_a_state_from_after_a_loop_starts_the_next_epoch(root):
    first, resumed = training(root), training(root)
    list(first)
    resumed.load_state_dict(first.state_dict())
    assert record(resumed) == record(first)


def test_resume_in_a_new_process_reads_no_earlier_file(root, device):
    pipe = training(root, device=device)
    pipe.set_epoch(3)
    loop = iter(pipe)
    taken = [*next(loop).indices, *next(loop).indices]
    state, rest = json.dumps(pipe.state_dict()), record(loop)
    for path in np.array(sorted(root.glob("*/*")))[taken]:
        path.write_bytes(b"")
    code = """
        import json, sys
        from support.recipes import record, training
        pipe = training(sys.argv[1], device=sys.argv[2], num_threads=3)
        pipe.load_state_dict(json.loads(sys.argv[3]))
        print(json.dumps(record(pipe)))
    """
    assert json.loads(python(code, root, device, state)) == rest


@pytest.mark.parametrize(("epoch", "batches"), [(0, 3), (1, 4)])
def test_set_epoch_keeps_a_position_just_loaded_within_it(root, epoch, batches):
    pipe = training(root)
    pipe.load_state_dict(state_after(pipe, 1))
    pipe.set_epoch(epoch)
    assert [batch.epoch for batch in pipe] == [epoch] * batches


def test_the_data_may_move_and_the_plan_may_change(root, tmp_path, device):
    state, expected = state_after(training(root), 1), record(training(root, device=device))[1:]
    pipe = training(shutil.move(root, tmp_path / "moved"), device=device, optimize=False)
    pipe.load_state_dict(state)
    assert record(pipe) == expected


def test_one_rank_saves_for_all(root):
    def rank(number):
        return training(root, {"shard_id": number, "num_shards": 2}, seed=number, batch_size=2)

    resumed = rank(1)
    resumed.load_state_dict(state_after(rank(0), 2))
    assert record(resumed) == record(rank(1))[2:]


@pytest.mark.parametrize("dtype", ["FLOAT16", types.FLOAT16, np.float16, np.dtype("float16")])
def test_the_spelling_of_a_dtype_does_not_matter(root, dtype):
    pipe = decoding(root, lambda images: fn.cast(images, dtype))
    pipe.load_state_dict(state_after(decoding(root, lambda images: fn.cast(images, "float16")), 3))
    assert len(list(pipe)) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 8}, r"node 'random_resized_crop' \(recipes.py:\d+\), size was 16, and is now 8"),
        ({"seed": 2}, "seed=1"),
        ({"reader": {"random_shuffle": False}}, "random_shuffle=True"),
        ({"reader": {"shuffle_seed": 3}}, "shuffle_seed=None"),
        ({"reader": {"last_batch_policy": "drop"}}, "last_batch_policy=None"),
    ],
)
def test_another_pipeline_refuses_the_state(root, options, message):
    with pytest.raises(GraphError, match=message):
        training(root, **options).load_state_dict(state_after(training(root), 1))


@pytest.mark.parametrize("new_name", ["class0/other.jpg", "class1/0000.jpg", ".hidden"])
def test_another_data_set_refuses_the_state(root, new_name):
    state = state_after(training(root), 1)
    (root / "class0/0000.jpg").rename(root / new_name)
    with pytest.raises(DataError, match="another data set"):
        training(root).load_state_dict(state)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda state: None, "not a state"),
        (lambda state: {"model": state}, "not a state"),
        (lambda state: {"version": 1}, "lacks epoch"),
        (lambda state: state | {"version": 99}, "version 99"),
        (lambda state: state | {"step": 5}, "out of range"),
        (lambda state: state | {"epoch": "1"}, "out of range"),
    ],
)
def test_a_spoilt_state_is_refused_and_moves_nothing(root, spoil, message):
    pipe = training(root)
    state = state_after(pipe, 1)
    with pytest.raises(ArgumentError, match=message):
        pipe.load_state_dict(spoil(state))
    assert pipe.state_dict() == state


def stored_pipeline(root, decoder=(), crop=(), coin=(("probability", 0.5),), shard=(0, 2)):
    """The pipeline that saved the states in fixtures, which may never change."""
    listing = root / "list.txt"
    listing.write_text("".join(f"class{i // 7}/{i:04}.jpg {i // 7}\n" for i in range(14)))

    def graph():
        files, labels = fn.readers.file(
            root, file_list=listing, random_shuffle=True, shard_id=shard[0], num_shards=shard[1]
        )
        images = fn.random_resized_crop(
            fn.decoders.image(files, **dict(decoder)), **{"size": (8, 8), **dict(crop)}
        )
        toss = fn.random.coin_flip(**dict(coin))
        images = fn.crop_mirror_normalize(images, mirror=toss, output_dtype=types.FLOAT16)
        return images, labels, toss

    return pipeline(graph, batch_size=2, seed=5)


def stored_state(version):
    return json.loads((FIXTURES / f"state-v{version}.json").read_text())


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_state_loads_with_other_ranks(root, version):
    def rest(shards):
        pipes = [stored_pipeline(root, shard=(n, shards)) for n in range(shards)]
        for pipe in pipes:
            # A lone rank has no other rank to show it that they shared their seed.
            known = {"shared_seed": True} if shards == 1 else {}
            pipe.load_state_dict(stored_state(version) | known)
        return sorted(i for pipe in pipes for batch in pipe for i in batch.indices[batch.valid])

    assert len(rest(2)) == 10
    assert rest(3) == rest(1) == rest(2)


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(
    "spelling",
    [
        {},
        {"coin": {}},
        {"decoder": {"output_type": "RGB", "adjust_orientation": True}},
        {"crop": {"interpolation_type": "bilinear", "antialias": True, "output_dtype": "uint8"}},
        {"crop": {"random_area": [0.08, 1], "output_layout": types.NHWC, "num_attempts": 10}},
    ],
    ids=str,
)
def test_a_stored_state_loads_for_ever_however_defaults_are_spelled(root, version, spelling):
    pipe = stored_pipeline(root, **spelling)
    pipe.load_state_dict(stored_state(version))
    rest = [(batch.epoch, batch.indices.tolist(), batch[2].numpy().tolist()) for batch in pipe]
    assert rest == [(2, [0, 10], [1, 1]), (2, [1, 8], [0, 1]), (2, [6], [0])]


@pytest.mark.parametrize("version", [1, 2])
def test_a_real_mismatch_names_the_node_and_the_argument(root, version):
    with pytest.raises(GraphError, match=r"'random_resized_crop' \(test_resume.py.*num_attempts"):
        stored_pipeline(root, crop={"num_attempts": 3}).load_state_dict(stored_state(version))


def test_one_number_is_the_same_as_one_for_each_side(root):
    stored_pipeline(root, crop={"size": 8}).load_state_dict(stored_state(2))
    with pytest.raises(GraphError, match=r"size was 8, and is now \[8, 9\]"):
        stored_pipeline(root, crop={"size": (8, 9)}).load_state_dict(stored_state(2))


@pytest.mark.parametrize(
    "reader",
    [{"last_batch_policy": "partial"}, {"stick_to_shard": True}, {"pad_last_batch": True}],
    ids=str,
)
def test_a_readers_defaults_may_be_spelled_too(root, reader):
    pipe = training(root, reader)
    pipe.load_state_dict(state_after(training(root), 1))
    assert record(pipe) == record(training(root))[1:]


def test_other_nodes_or_outputs_are_named(root):
    state = state_after(decoding(root, lambda images: fn.invert(images)), 1)
    with pytest.raises(GraphError, match="had a node 'invert', which this pipeline lacks"):
        decoding(root).load_state_dict(state)
    with pytest.raises(GraphError, match="had no node 'equalize'"):
        decoding(root, lambda images: fn.equalize(fn.invert(images))).load_state_dict(state)
    with pytest.raises(GraphError, match="its outputs were"):
        decoding(root, fn.invert).load_state_dict(state | {"outputs": state["outputs"][::-1]})


def test_a_state_loads_when_its_values_come_back_as_numpys(tmp_path):
    def as_numpy(value):
        if isinstance(value, dict):
            return {key: as_numpy(item) for key, item in value.items()}
        return value if value is None else np.array(value)

    root = class_folders(tmp_path)
    next(loop := iter(pipe := training(root)))
    resumed = training(root)
    resumed.load_state_dict(as_numpy(pipe.state_dict()))
    assert json.dumps(resumed.state_dict()) == json.dumps(pipe.state_dict())
    assert record(resumed) == record(loop)


@pytest.mark.parametrize(("shards", "batch_size"), [(3, 2), (2, 3), (1, 7)])
def test_between_epochs_a_state_loads_with_any_ranks_and_batch_size(tmp_path, shards, batch_size):
    root = class_folders(tmp_path, 12)

    def rank(shards, batch_size):
        return training(root, {"shard_id": 0, "num_shards": shards}, batch_size=batch_size)

    pipe, expected = rank(2, 2), rank(shards, batch_size)
    *_, at_end = [pipe.state_dict() for _ in pipe]
    expected.set_epoch(1)
    expected = record(expected)
    for state, empty_loops in [(at_end, 1), (pipe.state_dict(), 0)]:
        resumed = rank(shards, batch_size)
        resumed.load_state_dict(state)
        assert [record(resumed) for _ in range(empty_loops + 1)] == [[]] * empty_loops + [expected]
