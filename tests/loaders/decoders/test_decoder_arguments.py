"""A decoder refuses an argument that it could only ignore."""

import json

import numpy as np
import pytest
from support import assert_same, picture, pipeline, samples, save_images
from support.record_files import write_tfrecord

from rocal import GraphError, fn


@pytest.fixture
def root(tmp_path):
    save_images(tmp_path / "images", [picture(8, 9)])
    images = [{"id": 1, "file_name": "0000.png", "height": 8, "width": 9}]
    for name in ("train.json", "val.json"):
        (tmp_path / name).write_text(json.dumps({"images": images}))
    return tmp_path


def test_a_given_window_wins_over_a_random_one(root):
    def sliced(**arguments):
        def graph():
            row = (root / "images/0000.png").read_bytes(), np.array([1, 2]), np.array([3, 4])
            return fn.decoders.image_slice(*fn.external_source(samples=[row]), **arguments)

        return samples(pipeline(graph, 1))

    for idle in ({}, {"random_area": [0.5, 1]}, {"random_aspect_ratio": 1}, {"num_attempts": 3}):
        assert_same(sliced(**idle), [picture(8, 9)[2:6, 1:4]])


def test_other_annotations_than_the_readers(root):
    def decoded(annotations_file):
        def graph():
            files = fn.readers.coco(root / "train.json", file_root=root / "images")[0]
            return fn.decoders.image(files, annotations_file=annotations_file)

        return samples(pipeline(graph, 1))

    assert_same(decoded(f"{root}/images/../train.json"), [picture(8, 9)])
    with pytest.raises(GraphError, match=r"is .*val\.json, but .* reads .*train\.json"):
        decoded(root / "val.json")


@pytest.mark.parametrize("raw", [False, True])
def test_another_feature_than_the_readers(root, raw):
    contents = picture(8, 9).tobytes() if raw else (root / "images/0000.png").read_bytes()
    write_tfrecord(root / "a.tfrecord", [{"left": contents, "label": 1}])
    keys = {"image/encoded": "left", "image/class/label": "label"}

    def decoded(decoders_keys):
        def graph():
            files = fn.readers.tfrecord(root / "a.tfrecord", keys)["image/encoded"]
            if raw:
                return fn.decoders.image_raw(
                    files, height=8, width=9, user_feature_key_map=decoders_keys
                )
            return fn.decoders.image(files, user_feature_key_map=decoders_keys)

        return samples(pipeline(graph, 1))

    assert_same(decoded(keys), [picture(8, 9)])
    with pytest.raises(GraphError, match=r"images are 'right', but .* reads 'left'"):
        decoded(keys | {"image/encoded": "right"})
