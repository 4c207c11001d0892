"""Calls an op with the values in argument_trials.py, and records what comes of it."""

import contextlib
import inspect
import re
from collections.abc import Mapping

import numpy as np
from catalog import OPS, parameters

from rocal import Edge, Pipeline, fn
from rocal.graph.walk import ancestry
from support import pipeline
from support.argument_trials import GIVEN, SAMPLING, SETTINGS, TRIALS, Inputs, Made


def look_up(table, op):
    matches = (row for pattern, row in table.items() if re.fullmatch(pattern, op))
    return {key: value for row in matches for key, value in row.items() if key in parameters(op)}


def settings(op):
    """The calls to vary an argument in. Some may be wrong for the op."""
    names = parameters(op).keys()
    for setting in SETTINGS:
        for sampling in [{}, *SAMPLING]:
            if (setting | sampling).keys() <= names:
                yield look_up(GIVEN, op) | setting | sampling


def trials(op, argument):
    if argument not in (table := look_up(TRIALS, op)):
        default = parameters(op)[argument].default
        assert isinstance(default, bool), f"TRIALS needs a value for {argument} of {op}"
        return [not default]
    return sorted(value) if isinstance(value := table[argument], set) else [value]


def declare(root, op, arguments):
    """The edges that a call gives."""
    inputs = Inputs(root)
    made = {k: v.make(inputs) if isinstance(v, Made) else v for k, v in arguments.items()}
    if op in ("schedule", "random.choice"):  # They have no input, and a pipeline needs a reader.
        _ = inputs.objects
    positional = []
    if inspect.Parameter.VAR_POSITIONAL in (each.kind for each in parameters(op).values()):
        for name, each in parameters(op).items():
            if each.kind < each.KEYWORD_ONLY:
                positional += (
                    made.pop(name) if each.kind == each.VAR_POSITIONAL else [made.pop(name)]
                )
    result = OPS[op](*positional, **made)
    if op in ("readers.caffe", "readers.caffe2", "readers.mxnet"):
        result = fn.decoders.image(result[0]), *result[1:]
    if op == "readers.paired":  # Its files are the whole result.
        result = fn.decoders.image(result, adjust_orientation=True)
    if op in ("as_boxes", "as_keypoints"):  # Some of their arguments show only once they are moved.
        images = made["images"]
        if images is not inputs.objects[0]:
            result = fn.follow(fn.flip(images, horizontal=1), result)
    if "keeps_geometry" in made:
        result = fn.follow(result, inputs.objects[1])
    if isinstance(result, Edge):
        return (result,)
    return tuple(result.values() if isinstance(result, Mapping) else result)


def declared(root, op, arguments):
    with Pipeline(4, device="cpu"):
        return [node for edge in declare(root, op, arguments) for node in ancestry(edge.node)]


def outcome(root, op, arguments):
    """All that a user can see of two epochs."""
    pipe = pipeline(lambda: declare(root, op, arguments), batch_size=4, num_threads=1, seed=3)
    with contextlib.closing(pipe):
        return [
            (batch.valid.tolist(), tensor.info, [_plain(sample) for sample in tensor])
            for _ in range(2)
            for batch in pipe
            for tensor in batch
        ]


def _plain(sample):
    values = np.asarray(sample)
    return values.shape, values.tolist() if values.ndim < 2 else values.tobytes()
