"""rocAL's generic and PyTorch iterators."""

import gc
import importlib
import io
import tarfile
from itertools import islice

import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, pipeline, save_images

from rocal import ArgumentError, fn, types

IMAGES = np.stack([picture(6, 8, seed) for seed in range(5)])
FILLED = IMAGES[[0, 1, 2, 3, 4, 4]]
MEAN, STD = [120, 110, 100], [2, 4, 8]


@pytest.fixture(params=["generic", "pytorch"])
def plugin(request):
    if request.param == "pytorch":
        pytest.importorskip("torch")
    return importlib.import_module(f"rocal.plugin.{request.param}")


@pytest.fixture
def make(tmp_path):
    """Each image is in a class of its own."""
    for label, image in enumerate(IMAGES):
        save_images(tmp_path / str(label), [image])

    def build(ops=lambda images: images, classes=0, decoder=None, **options):
        def graph():
            jpegs, labels = fn.readers.file(file_root=tmp_path)
            if classes:
                fn.one_hot(labels, num_classes=classes)
            return ops(fn.decoders.image(jpegs, **(decoder or {})))

        return pipeline(graph, 2, **options).build()

    return build


def images_of(batches):
    return np.concatenate([np.asarray(batch[0][0]) for batch in batches])


def labels_of(batches):
    return [label for _, labels in batches for label in labels.tolist()]


def test_batches_are_lists_with_labels_and_are_never_overwritten(plugin, make, device):
    iterator = plugin.ROCALClassificationIterator(make(device=device))
    kept = list(iterator)
    list(iterator)
    outputs, labels = kept[0]
    assert (len(iterator), type(outputs), len(outputs)) == (3, list, 1)
    assert str(labels.dtype).endswith("int64")
    assert type(outputs[0]) is type(labels)
    assert labels_of(kept) == [0, 1, 2, 3, 4, 4]
    np.testing.assert_array_equal(images_of(kept), FILLED, strict=True)


@pytest.mark.parametrize("resets", [0, 1, 2])
@pytest.mark.parametrize("taken", [3, None], ids=["exactly len", "to the end"])
def test_each_loop_is_the_next_whole_epoch(plugin, make, resets, taken):
    reference = make(fn.shapes, decoder={"random_shuffle": True, "last_batch_policy": "fill"})
    iterator = plugin.ROCALClassificationIterator([make(decoder={"random_shuffle": True})])
    for _ in range(3):
        expected = [index for batch in reference for index in batch.indices]
        assert labels_of(islice(iterator, taken)) == expected
        for _ in range(resets):
            iterator.reset()


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(
    ("policy", "options"), [(types.LAST_BATCH_PARTIAL, {}), (None, {"fill_last_batch": False})]
)
def test_partial_cuts_only_filler(plugin, make, policy, options, seed):
    pipe = make(decoder={"random_shuffle": True, "last_batch_policy": policy}, seed=seed)
    batches = list(plugin.ROCALClassificationIterator(pipe, **options))
    assert sorted(labels_of(batches)) == [0, 1, 2, 3, 4]
    np.testing.assert_array_equal(images_of(batches), IMAGES[labels_of(batches)])


def test_the_iterators_conversion_reaches_the_data(plugin, make, device):
    conversion = (types.NCHW, True, [0.5, 1, 2], [1, 2, 3], types.FLOAT16)
    actual = images_of(plugin.ROCALGenericIterator(make(device=device), *conversion))
    expected = (FILLED[..., ::-1] * [0.5, 1, 2] + [1, 2, 3]).transpose(0, 3, 1, 2)
    np.testing.assert_array_equal(actual, expected.astype(np.float16), strict=True)


@pytest.mark.parametrize(
    "ops",
    [lambda images: images, lambda images: fn.crop_mirror_normalize(images, mean=MEAN, std=STD)],
    ids=["pipeline", "pipeline and op"],
)
def test_the_pipelines_mean_and_std_are_applied_once(plugin, make, ops):
    pipe = make(ops, mean=MEAN, std=STD, tensor_layout=types.NCHW)
    expected = ((FILLED.astype(float) - MEAN) / STD).transpose(0, 3, 1, 2)
    assert_same([images_of(plugin.ROCALClassificationIterator(pipe))], [expected])


def test_one_hot_labels(plugin, make):
    _, labels = plugin.ROCALClassificationIterator(make(classes=5)).next()
    np.testing.assert_array_equal(np.asarray(labels), np.eye(5, dtype="i4")[None, :2], strict=True)


def test_ragged_and_numeric_outputs(plugin, make):
    def ops(images):
        cropped = fn.crop(images, crop_w=fn.random.uniform(range=[2, 7]), crop_h=3)
        return cropped, fn.shapes(cropped)

    for images, shapes in plugin.ROCALNumpyIterator(make(ops)):
        assert tuple(images.shape) == (2, 3, 8, 3)
        for image, (_, width, _) in zip(images, shapes, strict=True):
            assert image[:, width - 1].any()
            assert not image[:, width:].any()


def test_the_pipeline_outlives_its_iterator_and_resumes_through_another(plugin, make):
    pipe, resumed = make(), make()
    next(plugin.ROCALClassificationIterator(pipe))
    gc.collect()
    resumed.load_state_dict(pipe.state_dict())
    for source in (pipe, resumed):
        assert labels_of(plugin.ROCALClassificationIterator(source)) == [2, 3, 4, 4]


def test_a_source_without_labels_gives_none(plugin):
    pipe = pipeline(lambda: fn.resize(fn.external_source(samples=list(IMAGES)), size=(6, 8)), 2)
    batches = list(plugin.ROCALClassificationIterator(pipe))
    assert [labels for _, labels in batches] == [None] * 3
    np.testing.assert_array_equal(images_of(batches), FILLED)


def test_pytorch_yields_a_webdatasets_other_members(tmp_path):
    pytest.importorskip("torch")
    from rocal.plugin.pytorch import ROCALClassificationIterator

    files = sorted(save_images(tmp_path / "images", IMAGES[:3]).iterdir())
    with tarfile.open(tmp_path / "shard.tar", "w") as tar:
        for label, path in enumerate(files):
            tar.add(path, path.name)
            member = tarfile.TarInfo(f"{path.stem}.cls")
            member.size = 2
            tar.addfile(member, io.BytesIO(b"1%d" % label))

    def graph():
        return fn.decoders.image(
            fn.readers.webdataset(tmp_path / "shard.tar", ext=[{"png", "cls"}])
        )

    batches = list(ROCALClassificationIterator(pipeline(graph, 2), fill_last_batch=False))
    np.testing.assert_array_equal(images_of(batches), IMAGES[:3])
    members = [[each.tobytes() for each in classes] for _, [classes] in batches]
    assert members == [[b"10", b"11"], [b"12"]]


def test_display_writes_each_row_as_a_png_file(plugin, make, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(tmp_path_factory.mktemp("pictures"))
    next(plugin.ROCALClassificationIterator(make(), display=True))
    assert_same([np.array(Image.open(f"{row}_train.png")) for row in range(2)], IMAGES[:2])

    pipe = make(lambda images: fn.crop_mirror_normalize(images, std=7, output_layout="NCHW"))
    next(plugin.ROCALGenericIterator(pipe, display=True))
    stretched = (IMAGES[1] - IMAGES[1].min()) / np.ptp(IMAGES[1]) * 255
    assert_same([np.array(Image.open("1_train.png"))], [stretched], 0.51)  # Rounding.


def test_what_cannot_be_honoured_is_refused(plugin, make):
    with pytest.raises(ArgumentError, match="one pipeline"):
        plugin.ROCALClassificationIterator([make(), make()])
    with pytest.raises(ArgumentError, match="display"):
        plugin.ROCALClassificationIterator(make(fn.shapes), display=True)
    with pytest.raises(ArgumentError, match="tensor_dtype"):
        plugin.ROCALGenericIterator(make(), tensor_dtype=types.INT64)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"device": types.CPU, "device_id": 1}, "cpu"),
        ({"device": "cpu:0"}, "cpu"),
        ({"device": "gpu", "device_id": 1}, "cuda:1"),
        ({"device": "cuda:2"}, "cuda:2"),
    ],
)
def test_the_torch_device(make, options, expected):
    pytest.importorskip("torch")
    from rocal.plugin.pytorch import ROCALClassificationIterator

    assert str(ROCALClassificationIterator(make(), **options)._device) == expected
