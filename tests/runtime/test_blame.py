"""Whether a refusal is blamed on the sample or on the graph, and what its message advises."""

import re
from functools import partial

import numpy as np
import pytest
from support import assert_same, outputs, picture, pipeline, run, save_images

from rocal import fn
from rocal.errors import DataError, GraphError

ROWS, BAD = 6, 3


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    images = [picture(12, 16 + row % 2, row) for row in range(ROWS)]
    return save_images(tmp_path_factory.mktemp("blame"), images)


def column(good, bad):
    """An edge of the data's numbers, of which one is wrong."""
    return fn.external_source(samples=[bad if row == BAD else good for row in range(ROWS)])


def small(images, side=8):
    return fn.resize(images, size=(side, side))


def graph_of(root, op):
    return lambda: op(fn.decoders.image(fn.readers.file(root)[0]))


# One of each way in which an argument reaches a kernel, with a good value and one out of range.
USES = {
    "step": (lambda x, n: fn.posterize(x, bits=n), 4, 9),
    "warp": (lambda x, n: fn.rotate(x, angle=n), 10, np.inf),
    "size": (lambda x, n: fn.resize(x, resize_shorter=n), 8, 0),
    "window": (lambda x, n: fn.crop(x, crop=(4, 4), crop_pos_x=n), 1, 1.5),
    "weights": (lambda x, n: fn.gaussian_blur(x, kernel_size=3, sigma=n), 1, -1),
    "choice": (lambda x, n: fn.random_apply(x, fn.invert, probability=n), 1, 2),
    "draw": (lambda x, n: fn.flip(x, horizontal=fn.random.coin_flip(probability=n)), 1, -1),
    "policy": (lambda x, n: fn.rand_augment(x, magnitude=n), 9, 31),
    "slice": (lambda x, n: fn.slice(x, anchor=n * [1, 1], axes=[0, 1]), 1, 2.0**32),
    "lens": (lambda x, n: fn.lens_correction(x, camera_matrix=[n, 4, 9, 4]), 9, 0),
    "branch not taken": (
        lambda x, n: fn.random_apply(x, partial(fn.posterize, bits=n), probability=0),
        4,
        9,
    ),
}


@pytest.mark.parametrize("nan", [False, True], ids=["out of range", "NaN"])
@pytest.mark.parametrize("name", USES)
def test_a_wrong_number_in_the_data_is_a_bad_sample(root, name, nan):
    op, good, bad = USES[name]
    good, bad = float(good), np.nan if nan else float(bad)
    graph = graph_of(root, lambda x: op(x, column(good, bad)))
    batches = iter(pipeline(graph, 2))
    next(batches)
    sample, value = f"(.*000{BAD}.png|sample {BAD})", re.escape(f"{bad:.7g}")
    message = f"read {sample}: .* gave {value}. Correct the data, or the ops"
    with pytest.raises(DataError, match=message):
        next(batches)
    assert next(batches).indices.tolist() == [4, 5]

    skipping = pipeline(graph, 2, on_error="skip")
    (kept,) = outputs(skipping)
    assert [each.index for each in skipping.skipped] == [BAD]
    (sound,) = outputs(pipeline(graph_of(root, lambda x: op(x, column(good, good))), 2))
    del kept[BAD], sound[BAD]
    assert_same(kept, sound)


def test_a_wrong_number_for_a_sequence_makes_only_that_one_bad(root):
    def graph():
        clips = small(fn.readers.sequence_reader(root, sequence_length=2, step=2))
        return fn.posterize(clips, bits=fn.external_source(samples=[1, 9, 1]))

    skipping = pipeline(graph, 3, on_error="skip")
    assert len(outputs(skipping)[0]) == 3
    assert [each.index for each in skipping.skipped] == [1]


SOURCES = {
    "draw": lambda x, n: fn.random.uniform(range=[n, n]),
    "draw for images": lambda x, n: fn.random.coin_flip(x, probability=1) * n,
    "fixed size": lambda x, n: fn.slice(fn.shapes(small(x, 1)), shape=[1], axes=[0]) * n,
    "function": lambda x, n: fn.python_function(fn.random.coin_flip() * 0.0, function=n.__add__),
}


@pytest.mark.parametrize("source", SOURCES)
@pytest.mark.parametrize("name", ["step", "size", "slice", "lens"])
def test_a_wrong_number_from_the_graph_is_never_skipped(root, name, source):
    op, _, bad = USES[name]
    with pytest.raises(GraphError, match=re.escape(f"gave {bad:.7g}") + "$"):
        run(root, lambda x: op(x, SOURCES[source](x, np.float64(bad))), on_error="skip")


def boxes_through(op, **options):
    def graph(images):
        boxes = fn.as_boxes(images, fn.external_source(samples=[[3.0, 3, 2, 2]] * ROWS), **options)
        return fn.follow(op(images), boxes)

    return graph


def flattened(by):
    return boxes_through(lambda x: fn.warp_affine(x, matrix=[by(), 0, 0, 0, 1, 0]), format="xywh")


EITHER = {
    "Resize or crop the two": lambda x: fn.blend(x, small(x)),
    "Ask the op for a smaller size": lambda x: fn.resize(x, resize_shorter=20_000),
    "Change anchor, shape or out_of": lambda x: fn.slice(x, shape=[17], axes=[1]),
    "Correct num_classes": lambda x: fn.one_hot(column(0, 2), num_classes=2),
    "Give a larger size": lambda x: fn.pad(column(np.ones(1), np.ones(3)), size=2),
    "Slice or pad": lambda x: column(np.ones(2), np.ones(3)) + np.ones(2).tolist(),
    "Correct `format`": boxes_through(fn.copy),
    "do not flatten": flattened(lambda: column(1, 0)),
    "give fn.follow masks": lambda x: fn.follow(x, small(x)),
    "Correct the function or": lambda x: fn.python_function(x, function=lambda image: image.typo),
    "leave out keeps_geometry": lambda x: fn.python_function(
        x, function=lambda image: image[1:], keeps_geometry=True
    ),
}


@pytest.mark.parametrize("advice", EITHER)
def test_where_either_may_be_at_fault_the_advice_names_the_graph(root, advice):
    with pytest.raises(DataError, match=f'{advice}.*, or pass on_error="skip"') as caught:
        run(root, EITHER[advice])
    assert "Replace the file" not in str(caught.value)


GRAPH_ALONE = {
    "blend": lambda x: fn.blend(small(x), small(x, 9)),
    "add": lambda x: small(x) + small(x, 9),
    "slice": lambda x: fn.slice(small(x), shape=[9], axes=[1]),
    "one_hot": lambda x: fn.one_hot(fn.random.coin_flip() + 2, num_classes=2),
    "pad": lambda x: fn.pad(fn.shapes(x), size=2),
    "warp_affine": flattened(lambda: 0),
}


@pytest.mark.parametrize("op", GRAPH_ALONE)
def test_what_no_other_sample_would_cure_is_never_skipped(root, op):
    with pytest.raises(GraphError, match=f"^node '{op}'"):
        run(root, GRAPH_ALONE[op], on_error="skip")


def test_a_damaged_file_is_to_be_replaced(tmp_path):
    (tmp_path / "a.png").write_bytes(b"no image")
    with pytest.raises(DataError, match=r'\. Replace the file, or pass on_error="skip"\.$'):
        run(tmp_path)
