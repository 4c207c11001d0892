"""as_dataset, under tf.data and Keras, and rocAL's TensorFlow iterators."""

import re
import runpy
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT, assert_same, class_folders, picture, pipeline, samples, save_images
from support.plugin_data import BOXES, WORDS, detections, stream

from rocal import GraphError, fn

IMAGES = [picture(10 + index % 3, 12 + index, index) for index in range(5)]
EXAMPLES = ROOT / "examples"
SHUFFLED = {"random_shuffle": True}


@pytest.fixture
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture
def plugin(tf):
    import rocal.plugin.tf

    return rocal.plugin.tf


@pytest.fixture
def make(tmp_path):
    """A pipeline of (ops(images), labels), where each image is in a class of its own."""
    for label, image in enumerate(IMAGES):
        save_images(tmp_path / str(label), [image])

    def build(ops=lambda x: fn.resize(x, size=(6, 8)), device="cpu", **reader):
        def graph():
            files, labels = fn.readers.file(tmp_path, **reader)
            return ops(fn.decoders.image(files)), labels

        return pipeline(graph, 2, device)

    return build


def labels_of(batches):
    return [label for batch in batches for label in np.asarray(batch[1]).tolist()]


def orders(pipe, epochs):
    return [[index for batch in pipe for index in batch.indices] for _ in range(epochs)]


@pytest.mark.parametrize("dtype", ["uint8", "bfloat16", "float32"])
def test_kept_batches_hold_the_pipelines_values(tf, plugin, make, device, dtype):
    pipe = make(lambda x: fn.cast(fn.resize(x, size=(6, 8)), dtype=dtype), device)
    dataset = plugin.as_dataset(pipe)
    assert dataset.element_spec == (
        tf.TensorSpec([None, 6, 8, 3], dtype),
        tf.TensorSpec([None], tf.int64),
    )
    batches = list(dataset)
    assert len(dataset) == len(batches) == 3
    assert labels_of(batches) == [0, 1, 2, 3, 4]
    assert_same([x for images, _ in batches for x in images.numpy()], samples(pipe))


@pytest.mark.parametrize(
    ("ops", "policy", "shape"),
    [
        (lambda x: fn.center_crop(fn.resize(x, resize_shorter=8), crop=6), "fill", [2, 6, 6, 3]),
        (lambda x: fn.crop(fn.resize(x, size=(4, 9)), crop=6), "drop", [2, 4, 6, 3]),
        (lambda x: fn.pad(x, output_layout="NCHW"), "partial", [None, 3, None, None]),
    ],
)
def test_static_shapes_are_those_that_hold(plugin, make, ops, policy, shape):
    dataset = plugin.as_dataset(make(ops, last_batch_policy=policy))
    assert dataset.element_spec[0].shape.as_list() == shape
    assert all(images.shape.is_compatible_with(shape) for images, _ in dataset)


def test_images_reach_the_user_without_a_copy(plugin, make, monkeypatch):
    addresses, shared = [], plugin._shared

    def noting(values, dtype):
        addresses.append(values.ctypes.data)
        return shared(values, dtype)

    monkeypatch.setattr(plugin, "_shared", noting)
    images, _ = next(iter(plugin.as_dataset(make())))
    assert np.from_dlpack(images).ctypes.data == addresses[0]


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
def test_ragged_images_text_and_valid(tf, plugin, tmp_path, device, layout):
    def graph():
        files, _ = fn.readers.file(save_images(tmp_path / "é", IMAGES).parent)
        return fn.cast(fn.decoders.image(files), dtype="uint8", output_layout=layout), files.names

    dataset = plugin.as_dataset(pipeline(graph, 2, device), names=["image", "name"], valid=True)
    assert isinstance(dataset.element_spec["image"], tf.RaggedTensorSpec)
    batches = list(dataset)
    actual = [np.array(image) for batch in batches for image in batch["image"].to_list()]
    assert_same(actual, [x if layout == "NHWC" else x.transpose(2, 0, 1) for x in IMAGES])
    assert batches[2]["name"].numpy().tolist() == ["é/0004.png".encode()]
    assert batches[2]["valid"].numpy().tolist() == [True]


def test_lists_are_ragged_tensors_unless_padded(tf, plugin, device):
    pipe = detections(lambda boxes, words, _: (boxes, words, fn.pad(boxes)), device)
    dataset = plugin.as_dataset(pipe, shapes=[None, (None,), None])
    assert dataset.element_spec == (
        tf.RaggedTensorSpec([None, None, 4], tf.float32, 1),
        tf.RaggedTensorSpec([None, None], tf.string, 1),
        tf.TensorSpec([None, None, 4]),
    )
    batches = list(dataset)
    assert_same([each.numpy() for batch in batches for each in batch[0]], BOXES)
    words = [each for batch in batches for each in batch[1].to_list()]
    assert [[word.decode() for word in each] for each in words] == WORDS


def test_arrays_of_a_known_rank_are_ragged_tensors(tf, plugin):
    dataset = plugin.as_dataset(detections(lambda boxes, words, matrix: matrix))
    assert dataset.element_spec == (tf.RaggedTensorSpec([None, None, None], tf.int16, 2),)
    assert [rows[1][8] for (batch,) in dataset for rows in batch.to_list()] == [0, 1, 2, 3, 4]


def test_an_unknown_rank_must_be_stated(tf, plugin):
    pipe = detections(lambda boxes, words, matrix: fn.python_function(matrix, function=np.copy))
    with pytest.raises(GraphError, match="pass `shapes`"):
        plugin.as_dataset(pipe)
    dataset = plugin.as_dataset(pipe, shapes=[(2, 9)])
    assert dataset.element_spec == (tf.TensorSpec([None, 2, 9], tf.int16),)
    assert [batch[:, 1, 8].numpy().tolist() for (batch,) in dataset] == [[0, 1], [2, 3], [4]]


def test_an_iterable_has_unknown_cardinality(tf, plugin):
    dataset = plugin.as_dataset(stream())
    assert dataset.cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert labels_of(dataset.repeat(2)) == [0, 1, 2, 3, 4] * 2


def test_each_pass_is_a_whole_new_epoch(plugin, make):
    expected = orders(make(**SHUFFLED), 5)
    dataset = plugin.as_dataset(make(**SHUFFLED))
    _spare = iter(dataset)
    assert labels_of(dataset) == expected[0]
    peeking = iter(dataset)
    assert labels_of([next(peeking)]) == expected[1][:2]
    assert labels_of(dataset.prefetch(2)) == expected[2]
    del peeking
    assert labels_of(dataset.repeat(2)) == expected[3] + expected[4]


def test_a_state_resumes_only_between_epochs(tf, plugin, make):
    pipe, resumed = make(**SHUFFLED), make(**SHUFFLED)
    batches, dataset = iter(plugin.as_dataset(pipe)), plugin.as_dataset(resumed)
    next(batches)
    resumed.load_state_dict(pipe.state_dict())
    with pytest.raises(tf.errors.OpError, match="cannot resume at batch 1"):
        list(dataset)
    next(batches), next(batches)
    resumed.load_state_dict(pipe.state_dict())
    assert labels_of(dataset) == orders(make(**SHUFFLED), 2)[1]


def test_errors_keep_their_message(tf, plugin, make, tmp_path):
    (tmp_path / "3/0000.png").write_bytes(b"no image")
    with pytest.raises(tf.errors.OpError, match=r"DataError: node .* cannot read .*3/0000\.png"):
        list(plugin.as_dataset(make()))


def test_keras_fits_each_epoch_in_turn_and_evaluates_exactly(tf, plugin, make):
    keras, seen = pytest.importorskip("keras"), []

    class Model(keras.Sequential):
        def train_step(self, data):
            tf.numpy_function(lambda labels: seen.extend(labels.tolist()), [data[1]], [])
            return super().train_step(data)

    model = Model([keras.Input((6, 8, 3)), keras.layers.Flatten(), keras.layers.Dense(5)])
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    mean_label = keras.metrics.MeanMetricWrapper(lambda labels, _: labels, name="label")
    model.compile("sgd", loss, weighted_metrics=[mean_label], jit_compile=False)
    validation = plugin.as_dataset(make(last_batch_policy="fill"), valid=True)
    train = plugin.as_dataset(make(**SHUFFLED))
    history = model.fit(train, validation_data=validation, epochs=3, shuffle=False, verbose=0)
    assert seen == [label for order in orders(make(**SHUFFLED), 3) for label in order]
    assert history.history["val_label"] == [2, 2, 2]  # With the filler it would be 2.33.


def test_importing_tensorflow_first_and_exiting_in_mid_epoch(tf, tmp_path):
    """The other tests import rocal first."""
    code = f"""
import tensorflow, rocal
from rocal import fn
from rocal.plugin.tf import as_dataset

@rocal.pipeline_def(batch_size=2, device="cpu")
def graph():
    files, _ = fn.readers.file({str(save_images(tmp_path, IMAGES, "jpg"))!r})
    return fn.resize(fn.decoders.image(files), size=(500, 500))

plain = iter(as_dataset(graph()))
ahead = iter(as_dataset(graph()).repeat().prefetch(200))
kept = next(plain), next(ahead)
assert (kept[0][0].numpy() == kept[1][0].numpy()).all()
"""
    result = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=120
    )
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr


def test_rocal_iterator_pads_converts_and_counts_samples(tf, plugin, make, device):
    iterator = plugin.ROCALIterator(make(lambda x: x, device))
    batches = list(iterator)
    (images, _), labels = batches[0]
    assert isinstance(images, tf.Tensor)
    assert (len(iterator), labels.dtype, labels_of(batches)) == (6, np.int32, [0, 1, 2, 3, 4, 4])
    expected = np.pad(IMAGES[0], [(0, 2), (0, 4), (0, 0)])
    np.testing.assert_array_equal(images[0], expected, strict=True)

    conversion = ("NCHW", True, [0.5] * 3, None, "bfloat16")
    (images, _), _ = next(
        plugin.ROCALGenericIteratorDetection(make(lambda x: x, device), *conversion)
    )
    assert images.dtype == tf.bfloat16
    assert_same([images[0].numpy()], [expected[..., ::-1].transpose(2, 0, 1) / 2])


def test_image_iterators_yield_numpy_outputs(plugin, make):
    cut = list(plugin.ROCAL_iterator(make(), fill_last_batch=False))
    assert_same([image for images, _ in cut for image in images], samples(make()))
    assert labels_of(plugin.ROCALGenericImageIterator(make())) == [0, 1, 2, 3, 4, 4]


@pytest.mark.parametrize("counts", [[3, 0], [1, 130]])
def test_detection_records_lose_no_box(tf, plugin, tmp_path, counts):
    rng, sides = np.random.default_rng(0), ["xmin", "ymin", "xmax", "ymax"]
    keys = ["image/encoded", "image/class/label", *(f"image/object/bbox/{s}" for s in sides)]
    expected = [rng.uniform(0, 0.4, (count, 4)) + np.array([0, 0, 0.5, 0.5]) for count in counts]
    with tf.io.TFRecordWriter(str(tmp_path / "shard")) as writer:
        for boxes in expected:
            example = tf.train.Example()
            image, labels, *columns = (example.features.feature[key] for key in keys)
            image.bytes_list.value.append(tf.io.encode_png(IMAGES[0]).numpy())
            labels.int64_list.value.extend(range(1, len(boxes) + 1))
            for column, values in zip(columns, boxes.T, strict=True):
                column.float_list.value.extend(values)
            writer.write(example.SerializeToString())

    def graph():
        records = fn.readers.tfrecord(tmp_path, dict(zip(keys, keys, strict=True)), reader_type=1)
        return fn.resize(fn.decoders.image(records["image/encoded"]), size=(20, 30))

    [images], boxes, labels, found = next(plugin.ROCALIterator(pipeline(graph, 2)))
    rows = max(100, *counts)
    assert (images.shape, labels.shape, found.tolist()) == ((2, 20, 30, 3), (2, rows, 1), counts)
    padded = [np.pad(each * [30, 20, 30, 20], [(0, rows - len(each)), (0, 0)]) for each in expected]
    assert_same(list(boxes), padded, 1e-4)  # float32's rounding.
    for row, count in zip(labels[..., 0].tolist(), counts, strict=True):
        assert row == [*range(1, count + 1), *[0] * (rows - count)]


@pytest.fixture
def example(tf, monkeypatch):
    """Runs a script in this process, which has already paid for importing TensorFlow."""

    def run(name, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")

    return run


def test_written_shards_hold_each_file_and_its_class(tf, example, tmp_path):
    files = sorted(class_folders(tmp_path / "images", count=5).rglob("*.jpg"))
    arguments = ("write_tfrecords.py", tmp_path / "images", tmp_path / "shards", "--shard-size", 2)
    example(*arguments)
    shards = sorted(map(str, (tmp_path / "shards").iterdir()))
    records = tf.data.TFRecordDataset(shards).as_numpy_iterator()
    features = [tf.train.Example.FromString(record).features.feature for record in records]
    assert len(shards) == 3
    assert [f["image/encoded"].bytes_list.value[0] for f in features] == [
        p.read_bytes() for p in files
    ]
    assert [f["image/class/label"].int64_list.value[0] for f in features] == [0, 0, 0, 1, 1]
    with pytest.raises(SystemExit, match="not empty"):
        example(*arguments)


def test_keras_learns_digits(example, capsys):
    example("train_keras.py", "--epochs", 2)
    accuracy = re.search(r"validation accuracy ([\d.]+)%", capsys.readouterr().out)
    assert float(accuracy[1]) >= 90  # Chance is 10.
