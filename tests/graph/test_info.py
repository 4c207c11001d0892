"""An edge's info is true of every value that it has, in hidden nodes as well as in outputs."""

import contextlib
import gc
import pickle
import weakref

import numpy as np
import pytest
from catalog import OPS
from support import pipeline, random_graphs, recorded_pipelines, trial_data, trial_runs
from support.random_shapes import ImageChain, NumberChain

from rocal import DataError, GraphError, Pipeline, RocalError, TensorInfo, fn
from rocal.compiler.checks import lists
from rocal.graph.array_steps import ArrayValue
from rocal.graph.info import Axis, Kind
from rocal.graph.ragged import Drawing, Ragged
from rocal.plugin._form import Form, form_of
from rocal.types import DType, Layout

pytestmark = [
    pytest.mark.filterwarnings("ignore:.*samples are left out"),
    pytest.mark.usefixtures("quick_workers"),
]


def check_shapes(axes, shapes, where):
    """`shapes` is [samples, axes], for one batch."""
    if axes is None:
        return
    assert shapes.shape[1] == len(axes), where
    for axis, sides in zip(axes, shapes.T, strict=True):
        assert axis.size is None or (sides == axis.size).all(), where
        assert axis.bound is None or (sides <= axis.bound).all(), where
        assert not axis.uniform or (sides == sides[0]).all(), where


def check_planned_value(node, value):
    info, where = node.info, f"{node}: {node.info!r}"
    if info.is_images:  # Planning has their sizes.
        check_shapes([info.named_axes[name] for name in "HW"], value.T, where)
    elif not info.is_numbers_or_text:
        assert info.kind == Kind.FILE or (info.dtype, info.axes) == (None, None), where
    elif isinstance(value, np.ndarray):
        assert value.shape[1:] == info.shape, where
        assert value.dtype.name.startswith(info.dtype), where
    else:
        assert isinstance(value, Ragged | Drawing | ArrayValue), where
        check_shapes(info.axes, value.shapes, where)
        assert info.kind != Kind.LIST or info.item_shape is not None, where


def check_tensor(tensor):
    info, sample = tensor.info, np.asarray(tensor[0])
    check_shapes(info.axes, tensor.shapes, repr(info))
    assert sample.shape == tuple(tensor.shapes[0])
    assert (info.kind == Kind.TEXT) == (info.dtype == "str")
    if sample.size:  # An empty list of text has no dtype.
        assert sample.dtype.name.startswith("float32" if info.dtype == "bfloat16" else info.dtype)
    assert info.layout == Layout.NONE or len(info.layout) == 1 + sample.ndim
    assert info.sequence_length in (None, *sample.shape[:1])


@pytest.fixture
def check(monkeypatch):
    """Checks a graph's first batches, and returns how many nodes it has seen."""
    seen = set()

    def check_rows(rows):
        for node, value in rows.values.items():
            check_planned_value(node, value)
            seen.add(node)

    def check(graph, batch_size, batches=1):
        seen.clear()
        with contextlib.closing(
            pipeline(graph, batch_size, num_threads=1, on_error="skip")
        ) as pipe:
            for _, batch in zip(range(batches), pipe, strict=False):
                for tensor in batch:
                    check_tensor(tensor)
        return len(seen)

    monkeypatch.setattr(lists, "checks", lambda outputs: [check_rows])
    return check


def test_every_reader(check, tmp_path):
    root = recorded_pipelines.write_data(tmp_path)
    for graph in recorded_pipelines.GRAPHS.values():
        assert check(lambda graph=graph: graph(root), 4, batches=2)


def test_every_op(check, tmp_path):
    root = trial_data.write_data(tmp_path)
    for op in OPS:
        for call in trial_runs.settings(op):
            with contextlib.suppress(RocalError, TypeError):  # Some settings are wrong for the op.
                assert check(lambda op=op, call=call: trial_runs.declare(root, op, call), 4)
                break
        else:
            pytest.fail(f"no call of {op} works")


def test_random_graphs(check, tmp_path):
    root = random_graphs.write_data(tmp_path)
    for seed in range(60):
        assert check(random_graphs.RandomGraph(root, seed), random_graphs.SAMPLES)


@pytest.mark.parametrize("chain", [ImageChain, NumberChain])
def test_random_changes_of_shape(check, chain):
    checked = 0
    for seed in range(300):
        with contextlib.suppress(DataError, GraphError):  # Some chains fit none of their samples.
            checked += bool(check(chain(seed), random_graphs.SAMPLES))
    assert checked > 150


def test_an_info_keeps_no_graph_alive():
    with Pipeline(4, device="cpu") as pipe:
        edge = fn.invert(fn.external_source(samples=[(np.zeros((4, 4, 3), np.uint8),)] * 5)[0])
    info, node = edge.info, weakref.ref(edge.node)
    del pipe, edge
    gc.collect()
    assert node() is None
    assert pickle.loads(pickle.dumps(info)) == info


def test_there_is_room_for_volumes_of_any_channels():
    info = TensorInfo.images(DType.FLOAT32, Layout.NDHWC, 5)
    assert (info.sides, info.channels, info.max_shape) == ((None, None, None, 5), 5, None)
    info = info.laid_out(Layout.NCDHW, D=Axis.of(8), H=Axis(bound=20), W=Axis.of(30))
    assert (info.sides, info.max_shape) == ((5, 8, None, 30), (5, 8, 20, 30))
    assert not info.uniform


def test_shapes_follow_from_rules_on_axes():
    with Pipeline(4, device="cpu"):
        rows = [(np.ones((n, 4), np.float32),) for n in (1, 2, 3, 4)]
        (boxes,) = fn.external_source(samples=rows, kinds=("list",))
        scaled, stacked = boxes * [1, 2, 3, 4], boxes * [[[1]], [[2]]]
        turned = fn.transpose(fn.pad(boxes))
    assert (scaled.info.kind, scaled.info.item_shape) == (Kind.LIST, (4,))
    assert (stacked.info.kind, stacked.info.sides) == (Kind.ARRAY, (2, None, 4))
    assert turned.info.axes == (Axis.of(4), Axis(uniform=True))


@pytest.mark.parametrize(
    ("op", "uniform", "form"),
    [
        (lambda x: fn.resize(x, size=(4, 6), interpolation_type="cubic"), True, (False, (4, 6, 3))),
        (lambda x: fn.resize(x, resize_shorter=4), False, (True, (None, None, 3))),
        (lambda x: fn.invert(fn.pad(x)), True, (False, (None, None, 3))),
        # These are meant to give one size, and do for images that are large or small enough.
        (lambda x: fn.crop(x, crop=4), False, (False, (4, 4, 3))),
        (lambda x: fn.pad(x, size=64), False, (False, (None, None, 3))),
        (lambda x: fn.resize(x, resize_width=9, max_size=4), False, (False, (4, 4, 3))),
        (
            lambda x: fn.random_apply(x, lambda x: fn.crop(x, crop=4)),
            False,
            (True, (None, None, 3)),
        ),
    ],
)
def test_loaders_stack_the_images_that_are_meant_to_have_one_size(op, uniform, form):
    with Pipeline(4, device="cpu"):
        rows = [(np.zeros((8 + n, 9, 3), np.uint8),) for n in range(4)]
        edge = op(fn.external_source(samples=rows, kinds=("image",))[0])
    assert edge.info.uniform == uniform
    assert form_of(edge.node) == Form(*form)
