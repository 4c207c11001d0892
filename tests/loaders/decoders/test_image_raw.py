import numpy as np
import pytest
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import DataError, GraphError, fn, types
from rocal.plugin.generic import ROCALClassificationIterator

IMAGES = [picture(7 + 2 * i, 15 - i, i) for i in range(6)]


@pytest.fixture
def write(tmp_path):
    tf = pytest.importorskip("tensorflow")

    def write(images):
        with tf.io.TFRecordWriter(str(tmp_path / "raw.tfrecord")) as writer:
            for label, image in enumerate(images):
                example = tf.train.Example()
                features = example.features.feature
                features["pixels"].bytes_list.value.append(image.tobytes())
                for key, value in zip(("h", "w", "label"), (*image.shape[:2], label), strict=True):
                    features[key].int64_list.value.append(value)
                writer.write(example.SerializeToString())
        return tmp_path

    return write


def test_sizes_from_features(write, tmp_path_factory, backend):
    path = write(IMAGES)

    def graph():
        records = fn.readers.tfrecord(path)
        images = fn.decoders.image_raw(records["pixels"], height=records["h"], width=records["w"])
        return images, fn.resize(images, size=(9, 10))

    pipe = pipeline(graph, **backend)
    assert_same(samples(pipe), IMAGES)
    pngs = save_images(tmp_path_factory.mktemp("png"), IMAGES)
    assert_same(samples(pipe, 1), run(pngs, lambda x: fn.resize(x, size=(9, 10)), **backend))


def test_rocal_script_takes_the_size_from_the_maximum(write):
    images = [picture(6, 5, i)[..., :1] for i in range(8)]
    path, keys = str(write(images)), {"image/encoded": "pixels", "image/class/label": "label"}

    def graph():
        inputs = fn.readers.tfrecord(path, keys, dict.fromkeys(keys))
        return fn.decoders.image_raw(
            inputs["image/encoded"],
            user_feature_key_map=keys,
            path=path,
            random_shuffle=True,
            output_type=types.GRAY,
            max_decoded_width=5,
            max_decoded_height=6,
        )

    (((pixels,), labels),) = ROCALClassificationIterator(pipeline(graph, batch_size=8))
    assert labels.tolist() != sorted(labels) == list(range(8))
    assert_same(list(pixels), [images[label] for label in labels])


def raw(rows, decode=None, **options):
    def graph():
        pixels, heights, widths = fn.external_source(samples=rows)
        return fn.decoders.image_raw(pixels, height=heights, width=widths, **decode or {})

    return pipeline(graph, **options)


def test_planar_pixels(backend):
    planes = [image.transpose(2, 0, 1) for image in IMAGES]
    rows = [(each.tobytes(), *each.shape[1:]) for each in planes]
    assert_same(samples(raw(rows, {"output_type": "RGB_PLANAR"}, **backend)), planes)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ((bytes(11), 2, 2), "it has 11 bytes, and 2x2 pixels of 3 channels are 12"),
        ((bytes(12), -2, -2), "it is -2x-2"),
        ((b"", 0, 5), "it is 5x0"),
        ((bytes(12), 2**62, 4), "is not a size"),
        ((bytes(27), 1, 9), "9x1 is not a size within max_decoded_width"),
    ],
)
def test_a_wrong_length_or_size_is_a_bad_sample(bad, cause):
    rows = [(bytes(range(12)), 2, 2), bad]
    with pytest.raises(DataError, match=f"decoders.image_raw.* sample 1: .*{cause}"):
        list(raw(rows, {"max_decoded_width": 8}))
    good = np.arange(12).reshape(2, 2, 3)
    assert_same(samples(raw(rows, {"max_decoded_width": 8}, on_error="skip")), [good, good])


def test_the_size_must_be_given():
    with pytest.raises(GraphError, match="give height"):
        pipeline(lambda: fn.decoders.image_raw(fn.external_source(samples=[b"abc"]))).build()
