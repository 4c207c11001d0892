"""A graph's cost grows in proportion to its size, and no graph meets Python's recursion limit."""

import copy
import pickle
import sys
from functools import partial, reduce

import numpy as np
import pytest
from support import annotated, assert_same, outputs, picture, pipeline, run, samples, save_images
from support.oracle import over

from rocal import fn
from rocal.backends.stage_plan import StagePlan
from rocal.errors import DataError, GraphError
from rocal.graph.nesting import MAX_DEPTH, MAX_NODES
from rocal.graph.node import Node
from rocal.plugin._form import form_of
from rocal.runtime.evaluate import sweep

LONG = 1100  # More than the frames that Python allows.


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return annotated.save(tmp_path_factory.mktemp("large"), annotated.scenes((2, 1)))


def repeated(op, count, value):
    return reduce(lambda each, _: op(each), range(count), value)


def nested(op, depth):
    return repeated(lambda inner: partial(fn.random_apply, function=inner), depth, op)


def flip(images):
    return fn.flip(images, horizontal=fn.random.coin_flip())


def add(amount):
    return lambda x: fn.brightness(x, brightness=1, brightness_shift=amount)


def policy(images):
    """As timm's RandAugment has them: each of the ops is applied with some probability."""
    ops = [partial(fn.rotate, angle=angle) for angle in range(3)]
    return fn.one_of(images, [partial(fn.random_apply, function=op) for op in ops])


def call(images):
    return fn.python_function(images, function=np.copy, keeps_geometry=True)


def following(op, *, each_time=False):
    """A graph in which boxes, labels and a mask follow a chain of `op`."""

    def graph(root, count):
        files, *lists = annotated.read(root)
        images, lists = fn.decoders.image(files), [*lists, annotated.read_masks(root)]
        for left in reversed(range(count)):
            images = op(images)
            if each_time or not left:
                lists = fn.follow(images, *lists)
        return images, *lists

    return graph


def chain(op):
    return lambda root, count: repeated(op, count, fn.decoders.image(annotated.read(root)[0]))


GRAPHS = {
    "one stage": chain(add(1)),
    "many stages": chain(fn.blur),
    "many waves": chain(lambda x: fn.random_apply(call(x), add(1))),
    "choices": chain(lambda x: fn.random_apply(x, add(1))),
    "choices of choices": chain(policy),
    "dead ops": chain(lambda x: [add(1)(x), add(2)(x)][0]),
    "followed in one stage": following(flip),
    "followed through choices": following(policy),
    "followed after each op": following(flip, each_time=True),
}


def calls_made(function, monkeypatch):
    """Python calls, in which a search through a list of nodes counts each comparison."""
    monkeypatch.setattr(Node, "__eq__", lambda node, other: node is other)
    count = 0

    def note(frame, event, argument):
        nonlocal count
        count += event == "call"

    sys.setprofile(note)
    try:
        function()
    finally:
        sys.setprofile(None)
    return count


@pytest.mark.parametrize("name", GRAPHS)
def test_work_grows_in_proportion(root, name, monkeypatch):
    def work(count):
        pipe = pipeline(partial(GRAPHS[name], root, count), 2, prefetch_queue_depth=1)
        program = pipe.engine.program
        form_of(program.outputs[0], scan=False)
        assert program.roles
        assert pipe.state_dict()
        for result in sweep(program, pipe.engine.backend, range(2), 2):  # Exactly one batch.
            assert result.batches
        pipe.close()

    work(1)
    few, more, most = (calls_made(partial(work, count), monkeypatch) for count in (4, 24, 44))
    assert most - more <= 1.03 * (more - few)


def test_a_stage_reads_no_more_buffers_than_it_has_rows(root, device, monkeypatch):
    read = []
    task = StagePlan.task

    def noted(*arguments):
        read.append(task(*arguments))
        return read[-1]

    def layer(images):
        return fn.one_of(images, [partial(fn.random_apply, function=add(n)) for n in (1, 2, 3)])

    def shifts(images):
        return samples(over(images, partial(repeated, layer, 12), device=device))

    monkeypatch.setattr(StagePlan, "task", noted)
    dots = [np.zeros((1, 1, 1), np.uint8)] * 20
    pruned = shifts(dots)
    assert max(len(each.sources) for each in read) <= len(dots)
    assert_same(pruned, samples(over(dots, partial(repeated, layer, 12), batch_size=1)))


def test_each_box_crop_is_drawn_once(root, monkeypatch):
    def graph(count):
        files, boxes, _ = annotated.read(root)
        crop = partial(fn.ssd_random_crop, boxes=boxes, crop_area_factor=0.95)
        images = repeated(crop, count, fn.decoders.image(files))
        return images, fn.follow(images, boxes)

    def work(count):
        return calls_made(lambda: outputs(pipeline(partial(graph, count), 2)), monkeypatch)

    assert work(12) < 4 * work(6)  # Each crop moves the boxes through those before it.


def test_choices_do_not_multiply_the_sizes_that_are_told_apart(root):
    borders = [(2**n, 0) for n in range(10)] + [(0, 2**n) for n in range(10)]

    def graph():
        images = fn.resize(fn.decoders.image(annotated.read(root)[0]), size=(1, 1))
        for border in borders:
            images = fn.random_apply(images, partial(fn.pad, size=0, border=border))
        return images

    (output,) = pipeline(graph).engine.program.outputs
    assert output.extent().sizes.shape[1] < 10_000
    assert output.info.max_shape == (2047, 2047, 3)


@pytest.mark.parametrize(
    "op",
    [fn.invert, partial(fn.random_apply, function=fn.invert, probability=0), call],
    ids=["fused", "choices", "calls"],
)
def test_a_long_chain_works_everywhere(tmp_path, op):
    images = [picture(6, 9), picture(7, 5)]
    save_images(tmp_path, images)
    count = LONG // 2 if op is call else LONG  # A call is two nodes.

    def graph():
        return repeated(op, count, fn.decoders.image(fn.readers.file(tmp_path)[0]))

    pipe = pipeline(graph, 2, prefetch_queue_depth=1)
    (output,) = pipe.engine.program.outputs
    assert output.extent(scan=True).largest() == (7, 9)
    assert "output 0" in pipe.explain()
    assert "output 0" in pipe.draw().svg
    state = pipe.state_dict()
    assert len(state["graph"]) > LONG
    assert copy.deepcopy(pipe).engine.graph.outputs[0].info == output.info
    unpickled = pickle.loads(pickle.dumps(pipe))
    unpickled.load_state_dict(state)
    assert_same(outputs(unpickled)[0], images)


def test_a_bad_sample_after_a_long_chain_is_named(tmp_path):
    save_images(tmp_path, [picture(8, 8), picture(1, 4000)])
    with pytest.raises(DataError, match=r"node 'resize'.*0001.png.*past the limit"):
        run(tmp_path, lambda x: fn.resize(repeated(fn.invert, LONG, x), resize_shorter=300))


def test_a_long_chain_of_numbers_has_a_bound(tmp_path):
    for length in (2, 3):
        np.save(tmp_path / f"{length}.npy", np.ones(length, np.float32))

    def graph():
        return repeated(lambda x: x * x, LONG, fn.readers.numpy(file_root=tmp_path))

    pipe = pipeline(graph, 2)
    assert pipe.engine.program.outputs[0].largest() == (3,)
    assert_same(samples(pipe), [[1, 1], [1, 1, 1]])


def test_annotations_follow_the_deepest_branches(root):
    def mirror(images):
        return fn.flip(images, horizontal=1)

    always = repeated(
        lambda inner: partial(fn.random_apply, function=inner, probability=1), MAX_DEPTH, mirror
    )
    for deep, plain in zip(*(annotated.followed(root, op) for op in (always, mirror)), strict=True):
        assert_same(deep, plain)


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, LONG])
def test_deeper_branches_are_refused(root, depth):
    def wrapped(images):
        """Each branch was declared before its choice, so no function calls another."""
        return repeated(lambda y: fn.random_apply(images, lambda _: y), depth, fn.invert(images))

    for ops in (nested(fn.invert, depth), wrapped):
        with pytest.raises(GraphError, match=rf"\.py:\d+.* limit of {MAX_DEPTH} levels"):
            run(root / "images", ops)
    assert run(root / "images", nested(fn.invert, 2))


def test_branches_that_share_too_much_are_refused(root):
    def ops(images):
        return repeated(
            lambda y: fn.one_of(images, [lambda _: flip(y), lambda _: add(1)(y)]), 40, images
        )

    with pytest.raises(GraphError, match=f"node 'one_of#.*limit of {MAX_NODES} nodes"):
        run(root / "images", ops)
