import hashlib
import json
import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same, pipeline, samples
from support.gpu_decoding import all_on_gpu
from support.record_files import (
    crc32c,
    delimited,
    encoded,
    entry,
    example,
    feature,
    fields_of,
    pixels,
    rows_of,
    write_tfrecord,
)

from rocal import DataError, GraphError, RocalError, _native, fn

SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
CLASSIFY = {"image/encoded": "jpeg", "image/class/label": "label", "image/filename": "file"}
DETECT = CLASSIFY | {"image/class/text": "unused"} | {side: side[-4:] for side in SIDES}


class FixedLenFeature(SimpleNamespace):
    pass


def read(path, keys, features=None, **options):
    return rows_of(fields_of(lambda: fn.readers.tfrecord(path, features=features), keys, **options))


def photos(count):
    """Names of every length put the images at every offset in their records."""
    return [{"file": "n" * i + ".jpg", "jpeg": encoded(i), "label": i} for i in range(count)]


@pytest.mark.parametrize("portable", [False, True])
def test_crc32c(portable):
    assert _native.crc32c(b"123456789", portable) == 0xE3069283  # The standard check value.
    data = np.random.default_rng(0).bytes(10_000)
    for size in [*range(18), 3071, 3072, 3073, 6144, 9999]:  # Three runs of 1,024 go together.
        assert _native.crc32c(data[:size], portable) == crc32c(data[:size])


def test_every_record_matches_tensorflows_reading(data):
    folder = data("tfrecord")
    lines = [json.loads(line) for line in (folder / "expected.jsonl").read_text().splitlines()]
    for file in {line["file"] for line in lines}:
        expected = [line["features"] for line in lines if line["file"] == file]
        keys = sorted(expected[0])
        rows = read(folder / file, keys)
        assert len(rows) == len(expected)
        for row, features in zip(rows, expected, strict=True):
            assert sorted(features) == keys
            for key, value in zip(keys, row, strict=True):
                if isinstance(value, bytes):
                    assert hashlib.sha256(value).hexdigest() == features[key]["sha256"]
                else:
                    assert (value if isinstance(value, list) else [value]) == features[key]


def test_tensorflows_writer_specs_and_defaults(tmp_path):
    tf = pytest.importorskip("tensorflow")
    records = [
        {"jpeg": encoded(0), "id": -5, "box": [0.5, 1.0, 2.0, 3.0], "tags": ["a", "é"], "s": "x"},
        {"jpeg": encoded(1), "ids": [1, 2**40]},
    ]
    features = {
        "jpeg": tf.io.FixedLenFeature((), tf.string, ""),
        "s": tf.io.FixedLenFeature([], tf.string, "none"),
        "id": tf.io.FixedLenFeature([1], tf.int64, -1),
        "box": tf.io.FixedLenFeature([2, 2], tf.float32, tf.ones([2, 2])),
        "tags": tf.io.VarLenFeature(tf.string),
        "ids": tf.io.VarLenFeature(tf.int64),
    }
    stored = [tf.train.Example.FromString(example(r)).SerializeToString() for r in records]
    expected = []
    for record in stored:
        parsed = tf.io.parse_single_example(record, features)
        jpeg, s, id, box, tags, ids = (getattr(parsed[k], "values", parsed[k]) for k in features)
        texts = [tag.decode() for tag in tags.numpy()]
        id, box, ids = (values.numpy().tolist() for values in (id, box, ids))
        expected.append((jpeg.numpy(), s.numpy().decode(), id, box, texts, ids))
    for compression in ("", "GZIP", "ZLIB"):
        with tf.io.TFRecordWriter(path := str(tmp_path / f"a{compression}"), compression) as writer:
            for record in stored:
                writer.write(record)
        assert read(path, features, features) == expected


@pytest.mark.parametrize("packed", [True, False])
def test_lists_of_every_kind(tmp_path, packed):
    rng = np.random.default_rng(1)
    records = [
        {
            "i": rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64, count),
            "f": rng.normal(size=count).astype(np.float32),
            "t": ["é" * length for length in range(count + 1)],
        }
        for count in [3, 0, 1, 200, 0, 0, 0, 0, 2]
    ]
    path = write_tfrecord(tmp_path / "a", [example(record, packed) for record in records])
    expected = [(r["i"].tolist(), r["f"].tolist(), r["t"]) for r in records]
    assert read(path, "ift", {"i": [int], "f": [float], "t": [str]}) == expected
    assert read(path, "ift") == expected


def test_protobufs_freedoms(tmp_path):
    unknown = b"\x78\x96\x01" + b"\x79" + bytes(8) + b"\x7d" + bytes(4) + delimited(15, b"?")
    value_first = delimited(1, delimited(2, feature([7])) + unknown + delimited(1, b"a"))
    in_pieces = feature([1, 2]) + unknown + feature([3], False) + delimited(3, unknown)
    records = [
        unknown + delimited(1, unknown + value_first),
        delimited(1, entry("a", in_pieces)),
        example({"a": 1}) + example({"b": 0, "a": [8, 9]}),  # Joined messages merge.
        delimited(1, entry("a", b"")),
        b"",
    ]
    rows = read(write_tfrecord(tmp_path / "a", records), "a", {"a": [int]})
    assert rows == [([7],), ([1, 2, 3],), ([8, 9],), ([],), ([],)]


def test_types_come_from_the_records(tmp_path):
    records = [
        {"n": i, "x": i / 2, "s": f"é{i}", "b": encoded(i), "l": [1] * (i + 1), "object/x": 0.5}
        for i in range(3)
    ]
    path, seen = write_tfrecord(tmp_path / "a", records), {}

    def graph():
        fields = fn.readers.tfrecord(path)
        assert "n" in fields
        assert "m" not in fields
        assert fields.get("m") is None
        seen.update({key: (edge.info.dtype, edge.info.max_shape) for key, edge in fields.items()})
        return fields["n"], fields.names

    labels, names = next(iter(pipeline(graph)))
    assert labels.numpy().dtype == np.int64
    assert labels.numpy().tolist() == [0, 1, 2]
    assert list(names) == ["a:0", "a:1", "a:2"]
    assert seen == {
        "n": ("int64", ()),
        "x": ("float32", ()),
        "s": ("str", ()),
        "b": ("uint8", None),
        "l": ("int64", None),
        "object/x": ("float32", None),
    }


def test_a_wrong_guess_is_never_skipped(tmp_path):
    path = write_tfrecord(tmp_path / "a", [{"n": [1, 2] if i == 1 else 1} for i in range(500)])
    with pytest.raises(DataError, match=r"a, record 1: 'n' has 2 values.*features=\{'n': \[int\]"):
        read(path, "n", on_error="skip")


def test_images_decode_as_pillow_has_them(tmp_path, backend, gpu_takes_all):
    records = [*photos(17), {"jpeg": encoded(3, "PNG")}]
    path = write_tfrecord(tmp_path / "a", records)

    def graph():
        return fn.flip(fn.decoders.image(fn.readers.tfrecord(path)["jpeg"]), horizontal=1)

    pipe = pipeline(graph, batch_size=18, **backend)
    assert_same(samples(pipe), [pixels(record["jpeg"])[:, ::-1] for record in records])
    if backend["device"] == "gpu":
        assert all_on_gpu(pipe)


def test_two_image_fields_and_a_scan_of_sizes(tmp_path):
    records = [{"a": encoded(i), "b": encoded(i + 3, "PNG")} for i in range(5)]
    path = write_tfrecord(tmp_path / "a", records)

    def graph():
        fields = fn.readers.tfrecord(path)
        first = fn.decoders.image(fields["a"], decode_size_policy="max_size_orig")
        return first, fn.decoders.image(fields["b"])

    for output, key in enumerate("ab"):
        assert_same(samples(pipeline(graph), output), [pixels(r[key]) for r in records])


def test_records_stored_class_by_class_are_shuffled_and_sharded(tmp_path):
    for label in range(4):  # The files are uneven, too.
        write_tfrecord(tmp_path / f"{label}", [{"c": label, "i": i} for i in range(90 + 7 * label)])

    def ranks(count):
        def reader(rank):
            return fn.readers.tfrecord(
                tmp_path, random_shuffle=True, shard_id=rank, num_shards=count
            )

        return [fields_of(lambda r=r: reader(r), "ci", batch_size=32) for r in range(count)]

    (pipe,) = ranks(1)
    first, second = rows_of(pipe), rows_of(pipe)
    assert first != second
    assert sorted(first) == sorted(second) == read(tmp_path, "ci")
    assert all(len({label for label, _ in epoch[:32]}) == 4 for epoch in (first, second))
    pipes = ranks(5)
    assert len({len(pipe) for pipe in pipes}) == 1
    assert sorted(row for pipe in pipes for row in rows_of(pipe)) == sorted(first)


def test_pickling_and_resuming_after_a_move(tmp_path):
    def build(folder):
        def reader():
            return fn.readers.tfrecord(folder, features={"label": int}, random_shuffle=True)

        return fields_of(reader, ["label"], seed=3)

    write_tfrecord(tmp_path / "old/a", photos(10))
    pipe = build(tmp_path / "old")
    whole = rows_of(pickle.loads(pickle.dumps(pipe)))
    next(iter(pipe))
    state = pipe.state_dict()
    pipe.close()
    resumed = build((tmp_path / "old").rename(tmp_path / "new"))
    resumed.load_state_dict(state)
    assert rows_of(resumed) == whole[4:]
    write_tfrecord(tmp_path / "new/a", photos(10)[::-1])
    with pytest.raises(RocalError, match="data"):
        build(tmp_path / "new").load_state_dict(state)


def test_rocals_classification_form(tmp_path):
    records = photos(4)
    records[1]["label"] = [1, 9]
    write_tfrecord(tmp_path / "a", records)

    def graph():
        inputs = fn.readers.tfrecord(tmp_path, CLASSIFY, dict.fromkeys(CLASSIFY, "ignored"), 0)
        files = inputs["image/encoded"]
        return fn.decoders.image(files, path=f"{tmp_path}/", user_feature_key_map=CLASSIFY)

    pipe = pipeline(graph)
    assert pipe.rocal_run() == 0
    assert pipe.get_image_labels().tolist() == [0, 1, 2, 3]
    assert pipe.get_image_name(0) == "".join(record["file"] for record in records).encode()


def detections(boxes):
    sides = np.array(boxes, np.float32).reshape(-1, 4).T
    found = dict(zip(("xmin", "ymin", "xmax", "ymax"), sides, strict=True))
    return found | {"jpeg": encoded(0), "file": "a.jpg", "label": np.arange(len(boxes))}


def detecting(path, ops=lambda images: images, **options):
    def graph():
        inputs = fn.readers.tfrecord(path, DETECT, dict.fromkeys(DETECT), 1)
        images = ops(fn.decoders.image(inputs["image/encoded"]))
        return inputs.boxes, inputs["image/class/label"], images

    return pipeline(graph, **options)


def test_rocals_detection_form_with_zero_boxes(tmp_path, device):
    bare = {"jpeg": encoded(0), "file": "a.jpg"}
    records = [detections([[0.25, 0.5, 0.75, 1], [0, 0, 0.5, 0.25]]), detections([]), bare]
    path = write_tfrecord(tmp_path / "a", records)
    for batch_size in (1, 3):
        boxes = samples(detecting(path, batch_size=batch_size, device=device))
        assert_same(boxes, [[[8, 12, 24, 24], [0, 0, 16, 6]], np.zeros((0, 4)), np.zeros((0, 4))])
        assert boxes[0].dtype == np.float32
    with pytest.raises(GraphError, match=r"fn\.follow"):
        detecting(path, lambda images: fn.resize(images, size=(8, 8))).build()


def test_boxes_that_do_not_add_up(tmp_path):
    good = detections([[0, 0, 1, 1]])
    records = [good, good | {"ymax": [0.5, 0.5]}, good | {"xmin": [np.nan]}]
    pipe = detecting(write_tfrecord(tmp_path / "a", records), on_error="skip")
    assert len(rows_of(pipe)) == 1
    reasons = {skipped.index: skipped.reason for skipped in pipe.skipped}
    assert "1 labels, and 1 xmin, 1 ymin, 1 xmax and 2 ymax" in reasons[1]
    assert "not a finite number" in reasons[2]


def test_a_record_with_no_label_is_skipped_though_labels_are_no_output(tmp_path):
    records = photos(4)
    del records[2]["label"]
    path = write_tfrecord(tmp_path / "a", records)
    pipe = pipeline(lambda: fn.readers.tfrecord(path, CLASSIFY)["image/encoded"], on_error="skip")
    pipe.rocal_run()
    assert 2 not in pipe.get_image_labels()
    assert "no feature 'label'" in pipe.skipped[0].reason


@pytest.mark.parametrize("spec", [None, int, [int], bytes])
def test_a_misspelt_key(tmp_path, spec):
    path = write_tfrecord(tmp_path / "a", photos(3))
    with pytest.raises(DataError, match=r"'lable' is in none.*a, record 0 has 'file', 'jpeg', 'la"):
        read(path, ["lable"], spec and {"lable": spec}, on_error="skip")


@pytest.mark.parametrize("key", ["lable", "Label", "image/class/label"])
def test_a_default_does_not_hide_a_misspelt_key(tmp_path, key):
    path = write_tfrecord(tmp_path / "a", [{"label": 1}])
    features = {key: FixedLenFeature(shape=(), dtype="int64", default_value=7)}
    with pytest.raises(DataError, match=r"Did you mean 'label'\? If not, list both in `features="):
        read(path, [key], features)
    with pytest.warns(UserWarning, match="is in none of"):
        assert read(path, [key], features | {"label": int}) == [(7,)]


def test_rocals_form_honours_the_types_of_further_features(tmp_path):
    path = write_tfrecord(tmp_path / "a", [{"i": b"x", "l": 1, "tags": 5}])
    keys = {"image/encoded": "i", "image/class/label": "l", "tags": "tags"}
    pipe = fields_of(lambda: fn.readers.tfrecord(path, keys, {"tags": [int]}), ["tags"])
    assert rows_of(pipe) == [([5],)]


def test_a_key_that_may_be_missing_draws_a_warning(tmp_path):
    path = write_tfrecord(tmp_path / "a", [{"n": 1}] * 1100)
    features = {"rare": [int], "m": FixedLenFeature(shape=(), dtype="int64", default_value=7)}
    with pytest.warns(UserWarning, match="is in none of the 1024") as caught:
        assert read(path, features, features, batch_size=550) == [([], 7)] * 1100
    assert len(caught) == 2


@pytest.mark.parametrize(
    ("spec", "good", "bad", "cause"),
    [
        (int, 1, [1, 2], "'v' has 2 values, not 1. Its features are 'other', 'v'"),
        ((float, 2), [1.0, 2.0], [1.0], "'v' has 1 values, not 2"),
        (bytes, b"a", [b"a", b"b"], "'v' has 2 values, not 1"),
        (int, 1, None, "it has no feature 'v'. Its features are 'other'"),
        ([int], [1], [0.5], "'v' holds floats, not whole numbers"),
        ([str], ["a", "b"], ["c", b"\xff"], "'v' is not UTF-8 text"),
        (str, "a", "a\0", "'v' ends in a NUL"),
    ],
)
def test_a_record_that_differs_from_its_spec(tmp_path, spec, good, bad, cause):
    odd = {"other": 0} if bad is None else {"other": 0, "v": bad}
    path = write_tfrecord(tmp_path / "a", [{"v": good}, odd, {"v": good}])
    with pytest.raises(DataError, match=f"tfrecord.v.*{path}, record 1: {cause}"):
        read(path, "v", {"v": spec})
    assert read(path, "v", {"v": spec}, on_error="skip") == [(good,), (good,)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"features": {"a": list}}, "must be bytes, str, int or float"),
        ({"features": {"a": [bytes]}}, "no list"),
        ({"features": {"a": (int, 0)}}, "at least 1"),
        ({"features": ["a"]}, "must be a dict"),
        ({"features": {"a": FixedLenFeature(shape=[], dtype="int32")}}, "not int32"),
        (
            {"features": {"a": FixedLenFeature(shape=[], dtype="int64", default_value=0.5)}},
            "0.5 is no default",
        ),
        ({"user_feature_key_map": {"label": int}}, "Types go in `features=`"),
        ({"user_feature_key_map": CLASSIFY, "reader_type": 1}, "lacks 'image/object/bbox/xmax'"),
        ({"user_feature_key_map": CLASSIFY, "features": {"x": 0}}, "lacks 'x'"),
        ({"reader_type": 1}, "needs user_feature_key_map"),
        ({"reader_type": 2}, "from 0 to 1"),
        ({"num_shards": 0}, "at least 1"),
    ],
)
def test_wrong_arguments(tmp_path, arguments, message):
    with pytest.raises(GraphError, match=rf"test_tfrecord.py:\d+.*{message}"):
        fields_of(lambda: fn.readers.tfrecord(tmp_path, **arguments), ["a"]).build()


def test_a_key_outside_the_features(tmp_path):
    with pytest.raises(KeyError, match="'b' is not among the reader's fields: 'a'"):
        read(tmp_path, "b", {"a": int})
