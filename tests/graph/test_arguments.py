"""Every argument is honoured, or is a documented hint. A wrong one is refused with its line."""

import functools
import inspect
import itertools

import numpy as np
import pytest
from catalog import OPS, hints, parameters
from support import picture, pipeline, samples, save_images
from support.argument_trials import Rejected
from support.trial_data import write_data
from support.trial_runs import declared, outcome, settings, trials

from rocal import GraphError, RocalError, fn
from rocal.loaders.sampling.selection import SELECTION_ARGUMENTS

pytestmark = pytest.mark.usefixtures("quick_workers")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("arguments"), [picture(8, 8)])


def declare(folder, op, arguments):
    files, labels = fn.readers.file(folder)
    inputs = {"files": files, "labels": labels, "like": labels}
    first = next(iter(inspect.signature(op).parameters))
    return op(inputs.get(first) if first in inputs else fn.decoders.image(files), **arguments)


@pytest.mark.parametrize(
    ("op", "arguments", "message"),
    [
        (fn.resize, {}, "give resize_width"),
        (fn.resize, {"size": 224}, "resize_shorter"),
        (fn.resize, {"size": (8, -1)}, "whole number"),
        (fn.resize, {"resize_shorter": 8, "resize_longer": 9}, "min_max"),
        (fn.resize, {"resize_shorter": 8, "scaling_mode": "stretch"}, "not_smaller"),
        (fn.resize, {"size": (8, 8), "interpolation_type": "area"}, "one of 'nearest'"),
        (fn.resize, {"size": (8, 8), "interpolation_type": 0, "antialias": True}, "antialias"),
        # Pillow's number for its box filter is rocAL's for the Gaussian.
        (fn.resize, {"size": (8, 8), "interpolation_type": "area"}, "one of"),
        (fn.random_resized_crop, {"size": 0}, "size"),
        (fn.random_resized_crop, {"size": 8, "random_area": (0.9, 0.1)}, "lower, upper"),
        (fn.crop, {"crop": (4, 4), "crop_h": 5}, "disagree"),
        (fn.crop, {"crop": 2.5}, "whole number"),
        (fn.crop, {"crop": 4, "crop_pos_x": 10}, "from 0 to 1"),
        (fn.center_crop, {}, "give crop"),
        (fn.flip, {"horizontal": 0.5}, "True or False"),
        (fn.invert, {"output_layout": "NFHWC"}, "'NHWC', 'NCHW'"),
        (fn.pad, {"align": 0}, "align"),
        (fn.cast, {"dtype": "float64"}, "'float32'"),
        (fn.brightness, {"brightness": float("nan")}, "must be a number"),
        (fn.crop_mirror_normalize, {"mean": [1, 2]}, "1 or 3 values"),
        (fn.crop_mirror_normalize, {"std": 0}, "std"),
        (fn.one_hot, {"num_classes": 0}, "num_classes"),
        (fn.random.coin_flip, {"probability": 50}, "from 0 to 1"),
        (fn.random.uniform, {"range": [1, 0]}, "lower, upper"),
        (fn.random.normal, {"stddev": -1}, "at least 0"),
        (fn.decoders.image, {"output_dtype": "int8"}, "'uint8', 'uint16'"),
        (fn.decoders.image, {"file_root": "elsewhere"}, "the reader's files"),
        (fn.decoders.image, {"decode_size_policy": "user_given_size"}, "max_decoded_width"),
    ],
)
def test_wrong_arguments(folder, op, arguments, message):
    pipe = pipeline(lambda: declare(folder, op, arguments))
    with pytest.raises(GraphError, match=rf"{op.op_name}.*\(test_arguments\.py:\d+\).*{message}"):
        pipe.build()


def test_undecoded_input(folder):
    with pytest.raises(GraphError, match=r"Decode them with fn\.decoders\.image"):
        pipeline(lambda: fn.flip(fn.readers.file(folder)[0])).build()


REQUIRED = {
    fn.decoders.image_random_crop: {},
    fn.resize: {"resize_width": 4},
    fn.resize_mirror_normalize: {"size": (4, 4)},
    fn.random_resized_crop: {"size": 4},
    fn.crop: {"crop": 4},
    fn.crop_mirror_normalize: {},
    fn.flip: {"vertical": 1},
    fn.pad: {},
    fn.brightness: {},
    fn.cast: {"dtype": "int8"},
    fn.one_hot: {"num_classes": 2},
    fn.peek_image_shape: {},
    fn.random.uniform: {},
    fn.random.normal: {},
}


@pytest.mark.parametrize("op", REQUIRED, ids=lambda op: op.op_name)
def test_nonsense_in_any_argument_is_a_graph_error(folder, op):
    names = set([*inspect.signature(op).parameters][1:]) - op.hints - {"name"}
    nonsense = [{}, "?", object(), np.ones((5, 5)), [[1, 2], [3, 4]], 10**400, 1j, float("inf")]
    accepted = []
    for name in sorted(names):
        for value in nonsense:
            given = REQUIRED[op] | {name: value}
            try:
                samples(pipeline(lambda given=given: declare(folder, op, given), num_threads=1))
                accepted.append((name, value))
            except GraphError:
                pass
    assert not accepted


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_data(tmp_path_factory.mktemp("trials"))


def attempt(root, op, arguments):
    """The outcome, or None if the call is refused."""
    try:
        return outcome(root, op, arguments)
    except (RocalError, TypeError):
        return None


@pytest.mark.parametrize("op", OPS)
def test_every_argument_is_honoured_rejected_or_a_hint(root, op):
    """The reference lists the hints. A new op or argument needs a value in argument_trials.py."""
    calls = list(settings(op))
    plain = functools.cache(lambda index: attempt(root, op, calls[index]))

    def counts(argument):
        # A video pipeline is slow to start, and the case for `video` covers its node's arguments.
        passed_on = parameters("readers.video").keys() - SELECTION_ARGUMENTS
        if op == "readers.video_resize" and argument in passed_on:
            [dataset, *_] = declared(root, op, calls[0] | {argument: 7})
            return dataset.arguments[argument] == 7
        for index, call in enumerate(calls):
            for value in trials(op, argument) if plain(index) is not None else ():
                rejected = isinstance(value, Rejected)
                varied = attempt(root, op, call | {argument: value.value if rejected else value})
                if rejected if varied is None else varied != plain(index):
                    return True
        return False

    idle = [
        each for each in parameters(op) if each not in ("name", *hints(op)) and not counts(each)
    ]
    assert not idle, f"nothing shows that these count: {idle}"

    hinted = {hint: trials(op, hint)[0] for hint in hints(op)}
    working = list(itertools.islice((n for n in range(len(calls)) if plain(n) is not None), 2))
    for index in working:
        assert outcome(root, op, calls[index] | hinted) == plain(index), f"not hints: {[*hinted]}"

    named = declared(root, op, calls[working[0]] | {"name": "chosen"})
    assert "chosen" in [node.name for node in named]
