import pickle

import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, pipeline, samples

from rocal import DataError, fn, types
from rocal.plugin.generic import ROCALClassificationIterator

IMAGES = [picture(32, 32, seed) for seed in range(11)]
LABELS = [seed * 7 % 10 for seed in range(11)]


@pytest.fixture
def root(tmp_path):
    files = {
        "data_batch_1.bin": range(4),
        "data_batch_2.bin": range(4, 9),
        "test_batch.bin": [9, 10],
    }
    for name, members in files.items():
        records = [bytes([LABELS[i]]) + IMAGES[i].transpose(2, 0, 1).tobytes() for i in members]
        (tmp_path / name).write_bytes(b"".join(records))
    return tmp_path


@pytest.mark.parametrize(
    ("image_type", "expected"),
    [
        (None, lambda image: image.transpose(2, 0, 1)),
        (types.RGB, lambda image: image),
        (types.BGR, lambda image: image[..., ::-1]),
        (types.GRAY, lambda image: np.array(Image.fromarray(image).convert("L"))[..., None]),
    ],
)
def test_image_types(root, backend, image_type, expected):
    def graph():
        images = fn.readers.cifar10(root, **{"image_type": image_type} if image_type else {})
        return images, fn.flip(images, horizontal=1), images.labels

    pipe = pipeline(graph, **backend)
    assert_same(samples(pipe), [expected(image) for image in IMAGES[:9]])
    assert_same(samples(pipe, 1), [expected(image[:, ::-1]) for image in IMAGES[:9]])
    assert samples(pipe, 2) == LABELS[:9]


def test_the_test_set_its_names_and_its_classes(root):
    (root / "batches.meta.txt").write_bytes(b"\xef\xbb\xbfairplane\r\nauto mobile\r\n\r\n")
    found = []

    def graph():
        found.append(fn.readers.cifar10(root, filename_prefix="test_batch", image_type="RGB"))
        return found[0], found[0].names

    ((images, names),) = pickle.loads(pickle.dumps(pipeline(graph)))
    assert_same(list(images), IMAGES[9:])
    assert list(names) == ["test_batch.bin#0", "test_batch.bin#1"]
    (_,) = pipeline(lambda: found.append(fn.readers.cifar10(root)) or found[1], batch_size=9)
    assert found[1].class_names == ["airplane", "auto mobile"]


def test_rocal_iterator_keeps_labels_with_shuffled_images(root):
    pipe = pipeline(lambda: fn.readers.cifar10(file_root=root, random_shuffle=True), batch_size=3)
    by_pixels = {IMAGES[i].transpose(2, 0, 1).tobytes(): i for i in range(9)}
    order = []
    for (images,), labels in ROCALClassificationIterator(pipe):
        order += [by_pixels[image.tobytes()] for image in images]
        assert labels.tolist() == [LABELS[i] for i in order[-3:]]
    assert order != sorted(order) == list(range(9))


def test_bad_folders(root):
    def build(folder, **options):
        pipeline(lambda: fn.readers.cifar10(folder, **options)).build()

    with pytest.raises(DataError, match="whose name starts with 'val'"):
        build(root, filename_prefix="val")
    with pytest.raises(DataError, match="cannot list"):
        build(root / "absent")
    (root / "data_batch_3.bin").write_bytes(bytes(3072))
    with pytest.raises(DataError, match=r"readers.cifar10.*data_batch_3.bin has 3072 bytes"):
        build(root)
