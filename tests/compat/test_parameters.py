"""Numbers that change while a pipeline runs, and set_seed."""

import inspect
import json
import pickle
import re

import numpy as np
import pytest
from catalog import takes_images
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import ArgumentError, GraphError, Pipeline, RocalError, fn

IMAGES = np.array([picture(12, 16, seed) // 2 for seed in range(8)])


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("images"), IMAGES)


def shifted(folder, shift, reader=None, **options):
    def graph():
        images = fn.decoders.image(fn.readers.file(folder, **(reader or {}))[0])
        return fn.brightness(images, brightness=1, brightness_shift=shift)

    return pipeline(graph, batch_size=2, **options)


def test_an_update_takes_effect_at_the_next_batch(folder, backend):
    shift = Pipeline.create_float_param(1)
    pipe = shifted(folder, shift, prefetch_queue_depth=4, **backend).build()
    for values in ([2, 2, 5, 5], [7, 1, 7, 9], [9, 9, 9, 0]):
        for start, value in zip(range(0, 8, 2), values, strict=True):
            pipe.update_float_param(value, shift)
            assert pipe.get_float_value(shift) == value
            assert_same(pipe.run().at(0), IMAGES[start : start + 2] + value)
        pipe.rocal_reset_loaders()


def test_pipelines_share_a_parameter(folder):
    shift = Pipeline.create_int_param(3)
    pipes = [shifted(folder, shift).build() for _ in range(2)]
    Pipeline.update_int_param(np.int64(4), shift)
    assert type(Pipeline.get_int_value(shift)) is int
    for pipe in pipes:
        assert_same(samples(pipe), IMAGES + 4)


def per_sample_arguments():
    for name, function in vars(fn).items():
        # For color_jitter, a constant is a range to draw from.
        if getattr(function, "op_name", None) == name != "color_jitter" and takes_images(name):
            for argument in inspect.signature(function).parameters.values():
                if str(argument.annotation).startswith("float | rocal.graph.node.Edge"):
                    yield name, argument.name


CORNERS = [(0, 0), (15, 0), (15, 11), (0, 11)]
NEEDED = {
    "center_crop": {"crop_h": 1, "pad_if_needed": True},
    "crop": {"crop_h": 1, "pad_if_needed": True},
    "crop_mirror_normalize": {"crop_h": 1, "pad_if_needed": True},
    "letterbox": {"size": 20},
    "mosaic": {"size": 10},
    "remap": {"row_remap": [[1, 99]], "col_remap": [[1, 99]]},
    "threshold": {"min": 0, "max": 255},
    "gaussian_blur": {"kernel_size": 3},
    "perspective": {"start_points": CORNERS, "end_points": np.add(CORNERS, 2)},
    **{name: {"size": (5, 5)} for name in vars(fn) if "resize" in name},
}


@pytest.mark.parametrize(("name", "argument"), list(per_sample_arguments()))
def test_a_parameter_gives_what_its_constant_does(folder, name, argument):
    def result(value):
        options = NEEDED.get(name, {}) | {argument: value}
        if argument in ("size", "crop") or argument.startswith("resize_"):
            options = {argument: value}
        if name == "random_resized_crop" and argument.startswith("resize_"):
            options = dict.fromkeys(["resize_width", "resize_height"], value)
        inputs = 2 if name.endswith("blend") else 1
        return run(folder, lambda x: getattr(fn, name)(*[x, fn.invert(x)][:inputs], **options))

    value = (
        1
        if re.search("posterize|jitter|crop|resize|flip|rain|^blur|jpeg|snow|grid|solar", name)
        else 0.25
    )
    value = {"size": 1, "perspective": 2**-9}.get(argument, value)
    # A constant's coefficients are worked out once, and may round the other way.
    assert_same(result(Pipeline.create_float_param(value)), result(value), tolerance=1e-4)


def test_parameters_inside_tuples_steer_crops_and_draws(folder):
    side, high = Pipeline.create_int_param(4), Pipeline.create_float_param(1)

    def graph():
        images = fn.decoders.image(fn.readers.file(folder)[0])
        return fn.center_crop(images, crop=(side, 6)), fn.uniform(range=(0, high))

    pipe = pipeline(graph, batch_size=8)
    ((images, draws),) = pipe
    assert_same(images, IMAGES[:, 4:8, 5:11])
    pipe.update_int_param(2, side)
    pipe.update_float_param(8, high)
    pipe.set_epoch(0)
    ((images, wider),) = pipe
    assert_same(images, IMAGES[:, 5:7, 5:11])
    assert_same(wider, 8 * draws.numpy())


def test_a_one_shot_iterator_loses_no_sample():
    shift = Pipeline.create_float_param(0)

    def graph():
        images = fn.external_source(samples=iter(IMAGES), kinds="image")
        return fn.brightness(images, brightness=1, brightness_shift=shift)

    seen = []
    for step, (images,) in enumerate(pipeline(graph, batch_size=1), 1):
        seen += images
        Pipeline.update_float_param(step, shift)
    assert_same(seen, IMAGES + np.arange(8)[:, None, None, None])


@pytest.mark.parametrize(("values", "most"), [([0] * 20, 30), (range(20), 40)])
def test_updates_before_every_batch_waste_little(values, most):
    class Counted(list):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            return super().__getitem__(index)

    data, high = Counted(range(100)), Pipeline.create_float_param(0)
    pipe = pipeline(
        lambda: (fn.external_source(samples=data), fn.uniform(range=[high, high])), batch_size=1
    ).build()
    data.reads = 0
    for index, value in enumerate(values):
        pipe.update_float_param(value, high)
        assert [tensor[0] for tensor in pipe.run()] == [index, value]
    assert 20 <= data.reads <= most


def test_state_restores_the_values(folder):
    shift, fresh = Pipeline.create_float_param(1), Pipeline.create_float_param(1)
    pipe, resumed = shifted(folder, shift), shifted(folder, fresh).build()
    next(iter(pipe))
    pipe.update_float_param(6, shift)
    state = json.loads(json.dumps(pipe.state_dict()))
    for wrong in ({}, [6], {"parameter": "6"}):
        with pytest.raises(ArgumentError, match="parameter"):
            resumed.load_state_dict(state | {"parameters": wrong})
    with pytest.raises(GraphError, match="another graph"):
        shifted(folder, 6).load_state_dict(state)
    resumed.load_state_dict(state)
    assert pipe.get_float_value(fresh) == 6
    assert_same(samples(resumed), IMAGES[2:] + 6)


def test_a_pickled_pipeline_has_its_own_parameter(folder):
    shift = Pipeline.create_float_param(1)
    pipe = shifted(folder, shift).build()
    copy, own = pickle.loads(pickle.dumps((pipe, shift)))
    copy.update_float_param(2, own)
    assert_same(samples(copy) + samples(pipe), [*IMAGES + 2, *IMAGES + 1])


def test_a_draw_can_be_read_but_not_updated(folder):
    with Pipeline(4, device="cpu") as pipe:
        fn.readers.file(folder)
        draw, coin = fn.uniform(range=[2, 3]), fn.random.coin_flip(probability=1)
        pipe.set_outputs(draw)
    with pytest.raises(RocalError, match="no value yet"):
        pipe.get_float_value(draw)
    for (draws,) in iter(pipe.run, None):
        assert (Pipeline.get_float_value(draw), Pipeline.get_int_value(coin)) == (draws[3], 1)
    with pytest.raises(ArgumentError, match=r"range=\[low, high\]"):
        pipe.update_float_param(1, draw)


def test_wrong_values_are_refused(folder):
    whole, real = Pipeline.create_int_param(), Pipeline.create_float_param()
    for update, value, param in [
        (Pipeline.update_int_param, 0.5, whole),
        (Pipeline.update_int_param, 2**31, whole),
        (Pipeline.update_int_param, 2, real),
        (Pipeline.update_float_param, float("nan"), real),
        (Pipeline.update_float_param, real, 2.0),
    ]:
        with pytest.raises(ArgumentError, match="param"):
            update(value, param)
    assert (Pipeline.get_int_value(whole), Pipeline.get_float_value(real)) == (1, 1)


def test_a_value_out_of_range_raises_until_it_is_mended(folder):
    place = Pipeline.create_float_param(2)
    pipe = pipeline(
        lambda: fn.crop(fn.decoders.image(fn.readers.file(folder)[0]), crop_w=4, crop_pos_x=place)
    )
    with pytest.raises(GraphError, match=r"crop_pos_x must be a number from 0 to 1.*gave 2"):
        pipe.run()
    pipe.update_float_param(0, place)
    assert_same(pipe.run()[0], IMAGES[:4, :, :4])


@pytest.mark.parametrize("built", [False, True])
def test_set_seed_is_the_constructors_seed(folder, built):
    first, second, changed = (
        shifted(folder, None, {"random_shuffle": True}, seed=seed) for seed in (1, 2, 1)
    )
    if built:
        changed.build()
    changed.set_seed(2)
    expected = samples(second)
    assert_same(samples(changed), expected)
    assert not np.array_equal(samples(first), expected)
    assert changed.state_dict() == second.state_dict()
    changed.run()
    with pytest.raises(RocalError, match="shuffled epoch"):
        changed.set_seed(3)
