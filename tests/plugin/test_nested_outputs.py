"""Outputs in dicts, lists and tuples reach each framework in that form."""

import numpy as np
import pytest
from support import assert_same
from support.plugin_data import BOXES, WORDS, detections

from rocal import ArgumentError, GraphError, fn


def nested(boxes, words, matrix):
    return {"matrix": matrix, "target": {"boxes": boxes, "pair": (words, fn.cast(matrix, "int64"))}}


def by_sample(boxes, words, matrix):
    return matrix, [{"boxes": boxes, "labels": fn.cast(matrix, "int64")}]


def check_first(batch, as_array):
    assert list(batch) == ["matrix", "target"]
    assert list(batch["target"]) == ["boxes", "pair"]
    assert_same([as_array(each) for each in batch["target"]["boxes"]], BOXES[:2])
    _, wide = batch["target"]["pair"]
    assert as_array(wide)[:, 0, 0].tolist() == as_array(batch["matrix"])[:, 0, 0].tolist() == [0, 1]


def test_a_pipeline_gives_them_with_the_rows_that_they_have(device):
    batch = next(iter(detections(nested, device)))
    check_first(batch, lambda each: each.numpy() if hasattr(each, "numpy") else each)
    assert (batch.indices.tolist(), batch.valid.tolist(), batch.epoch) == ([0, 1], [True] * 2, 0)
    assert batch["target"]["pair"][1].numpy().dtype == np.int64


def test_torch():
    torch = pytest.importorskip("torch")
    from rocal.plugin.pytorch import TorchLoader

    batch = next(iter(TorchLoader(detections(nested), valid=True, shapes={"matrix": (2, 9)})))
    assert batch.pop("valid").tolist() == [True] * 2
    check_first(batch, lambda each: (torch.stack(each) if type(each) is list else each).numpy())
    assert batch["target"]["pair"][0] == WORDS[:2]
    with pytest.raises(ArgumentError, match="a dict already"):
        TorchLoader(detections(nested), names=["a", "b"])


def test_torchvisions_detectors_get_a_dict_for_each_sample():
    torch = pytest.importorskip("torch")
    from rocal.plugin.pytorch import TorchLoader

    targets = [each for _, batch in TorchLoader(detections(by_sample)) for each in batch]
    assert_same([each["boxes"].numpy() for each in targets], BOXES)
    assert [int(each["labels"][0, 0]) for each in targets] == list(range(5))
    assert targets[0]["labels"].dtype == torch.int64


def test_jax():
    pytest.importorskip("jax")
    from rocal.plugin.jax import JaxLoader

    check_first(next(iter(JaxLoader(detections(nested)))), np.asarray)


def test_tensorflow():
    pytest.importorskip("tensorflow")
    from rocal.plugin.tf import as_dataset

    batch = next(iter(as_dataset(detections(nested), shapes=[None, None, (None,), None])))
    check_first(batch, lambda each: each.numpy())
    with pytest.raises(GraphError, match="cannot carry a list with a dict for each sample"):
        as_dataset(detections(by_sample))


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (lambda boxes, *_: {"a": {"b": 3}}, r"output 'a'\['b'\] .* not a int"),
        (lambda boxes, *_: (boxes, {}), "output 1 .* not a dict"),
    ],
)
def test_what_is_no_edge_is_named(outputs, message):
    with pytest.raises(GraphError, match=message):
        detections(outputs)
