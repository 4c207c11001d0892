"""Declaring, verifying and rewriting a graph."""

import gc
import re
import weakref

import numpy as np
import pytest
from support import assert_same, class_folders, picture, pipeline, samples, save_images
from support.recipes import decoding

import rocal
from rocal import (
    ArgumentError,
    DataError,
    GraphError,
    Pipeline,
    TensorInfo,
    fn,
    pipeline_def,
    types,
)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("graph"))


def stages(pipe):
    return [names.split(" + ") for names in re.findall(r"stage +(.*), from", pipe.explain())]


WRONG = {
    "Decode them with fn.decoders.image": lambda files, images: fn.flip(files),
    "must be encoded files, not images": lambda files, images: fn.decoders.image(images),
    "must be images, not numbers": lambda files, images: fn.flip(files.labels),
    "must be images, not a ndarray": lambda files, images: fn.flip(np.zeros((4, 4, 3))),
    "must be numbers, not text": lambda files, images: fn.flip(images, horizontal=files.names),
    "one number a sample": lambda files, images: fn.flip(images, horizontal=fn.shapes(images)),
    "1 or 3 values": lambda files, images: fn.crop_mirror_normalize(images, mean=[1, 2]),
    "'NHWC', 'NCHW'": lambda files, images: fn.copy(images, output_layout=types.NFHWC),
    "from 0 to 1, not 2": lambda files, images: fn.random.coin_flip(probability=2),
    "would repeat its draws": lambda files, images: fn.copy(images, name="decoders.image"),
}


@pytest.mark.parametrize("dead", [False, True], ids=["output", "dead"])
@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_node_is_refused_at_build_with_its_line(root, message, dead):
    with Pipeline(4, device="cpu") as pipe:
        files, _ = fn.readers.file(root)
        images = fn.decoders.image(files)
        wrong = WRONG[message](files, images)
    pipe.set_outputs(images if dead else wrong)
    with pytest.raises(GraphError, match=message) as error:
        pipe.build()
    assert f"(test_graph.py:{WRONG[message].__code__.co_firstlineno})" in str(error.value)


def test_a_graph_needs_outputs_and_a_reader():
    with pytest.raises(GraphError, match="no outputs"):
        Pipeline(4).build()
    with pytest.raises(GraphError, match="no reader"):
        pipeline(fn.random.coin_flip).build()
    with pytest.raises(GraphError, match=r"test_graph.py:\d+: output 0 .* not a list"):
        Pipeline(4).set_outputs([])


@pytest.mark.parametrize("use", [lambda edge: edge, fn.flip], ids=["output", "input"])
def test_an_edge_of_another_pipeline_is_refused(root, use):
    with Pipeline(4):
        foreign = fn.decoders.image(fn.readers.file(root)[0])
    with pytest.raises(GraphError, match="another pipeline"):
        pipeline(lambda: use(foreign)).build()


def test_misuse_while_declaring_raises_at_once(root):
    with decoding(root) as pipe:
        with pytest.raises(GraphError, match="`if` cannot test it"):
            bool(fn.random.coin_flip())
        with pytest.raises(TypeError, match=r"fn.random.coin_flip\(\).*chance"):
            fn.random.coin_flip(chance=1)
        pipe.build()
        with pytest.raises(GraphError, match="is built"):
            fn.random.coin_flip()


def test_the_last_block_to_end_stays_current(root):
    with Pipeline(4, device="cpu") as outer:
        _, labels = fn.readers.file(root)
        decoding(root)
    outer.set_outputs(fn.cast(labels, "int32"))
    assert samples(outer) == [0] * 5 + [1] * 5


def test_a_dropped_pipeline_is_not_kept_as_the_current_one(root):
    with Pipeline(4) as pipe:
        node = weakref.ref(fn.readers.file(root)[1].node)
    del pipe
    gc.collect()
    assert node() is None
    with pytest.raises(GraphError, match="with pipe:"):
        fn.random.coin_flip()


@pytest.mark.parametrize("kind", [list, np.array])
def test_arguments_are_taken_as_they_were_at_the_call(root, kind):
    size = kind([5, 6])
    pipe = decoding(root, lambda images: fn.resize(images, size=size))
    size[0] = 9
    assert samples(pipe)[0].shape == (5, 6, 3)


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": -1},
        {"batch_size": 2.5},
        {"num_threads": -1},
        {"device": "tpu"},
        {"device_id": -1},
        {"rocal_cpu": True, "device": "gpu"},
        {"on_error": "ignore"},
        {"max_skipped": 3},
        {"prefetch_queue_depth": 0},
        {"seed": "1"},
        {"std": 0},
        {"output_memory_type": "disk"},
    ],
    ids=str,
)
def test_wrong_pipeline_arguments_are_named(options):
    with pytest.raises(ArgumentError, match=next(iter(options))):
        Pipeline(**{"batch_size": 4} | options)


def test_dead_nodes_do_no_work(tmp_path):
    (tmp_path / "empty.jpg").touch()

    def graph():
        files, labels = fn.readers.file(tmp_path)
        fn.invert(fn.decoders.image(files))
        return labels

    pipe = pipeline(graph)
    assert samples(pipe) == [0]
    assert "dropped  invert" in pipe.explain()


def test_branches_and_repeated_outputs(tmp_path, backend):
    originals = [picture(9 + seed, 12, seed) for seed in range(3)]
    save_images(tmp_path, originals)

    def graph():
        images = fn.decoders.image(fn.readers.file(tmp_path)[0])
        flipped = fn.flip(images, horizontal=1)
        return flipped, fn.crop(flipped, crop=(4, 5), crop_pos_x=0, crop_pos_y=0), images, flipped

    ((flipped, corner, plain, again),) = pipeline(graph, **backend)
    assert_same(list(plain), originals)
    assert_same([*flipped, *again], [image[:, ::-1] for image in originals] * 2)
    assert_same(list(corner), [image[:, ::-1][:4, :5] for image in originals])


def test_what_fuses(root):
    def recipe(images):
        return fn.crop_mirror_normalize(fn.brightness(fn.resize(fn.crop(images), size=(8, 8))))

    def two_resamples(images):
        return fn.flip(fn.resize(fn.resize(images, size=(12, 12)), size=(8, 8)), vertical=1)

    names = ["crop", "resize", "brightness", "crop_mirror_normalize"]
    assert stages(decoding(root, recipe)) == [names]
    assert stages(decoding(root, recipe, optimize=False)) == [[name] for name in names]
    assert stages(decoding(root, two_resamples)) == [["resize"], ["resize#2", "flip"]]
    assert "only the pixels that are used" in decoding(root, recipe).explain()
    assert "only the pixels that are used" not in decoding(root).explain()


def test_tensor_info_is_known_while_declaring(root):
    with Pipeline(4, device="cpu") as pipe:
        files, labels = fn.readers.file(root)
        images = fn.decoders.image(files)
        small = fn.crop_mirror_normalize(images, crop=(6, 8), output_layout=types.NCHW)
    assert labels.info == TensorInfo.numbers(types.INT64)
    assert images.info == TensorInfo.images(types.UINT8, types.NHWC, 3)
    assert (small.info.dtype, small.info.layout) == (types.FLOAT, types.NCHW)
    assert (small.info.max_shape, small.info.channels) == ((3, 6, 8), 3)
    pipe.set_outputs(labels, images, small)
    assert [tensor.info for tensor in next(iter(pipe))] == [labels.info, images.info, small.info]


@pytest.mark.parametrize(("form", "roi"), [("XYWH", [2, 1, 32, 24]), ("LTRB", [2, 1, 33, 24])])
def test_roi_forms(root, form, roi):
    pipe = decoding(root, lambda images: fn.pad(images, border=(1, 2), roi_type=form))
    images, _ = next(iter(pipe))
    assert (images.info.roi_type, images.roi[0].tolist()) == (form, roi)


def test_two_readers_are_read_in_step(tmp_path, root, device):
    images = [picture(8, 8, seed) for seed in range(6)]
    save_images(tmp_path / "a", images)
    save_images(tmp_path / "b", [~image for image in images])

    def graph(other=tmp_path / "b", **options):
        first, _ = fn.readers.file(tmp_path / "a", random_shuffle=True)
        return fn.decoders.image(first), fn.decoders.image(fn.readers.file(other, **options)[0])

    for batch in pipeline(graph, device=device):
        assert_same(list(batch[0]), [images[index] for index in batch.indices])
        assert_same(list(batch[1]), [~images[index] for index in batch.indices])
    with pytest.raises(DataError, match=r"no partner for its class1/0006.jpg, nor for 3 more"):
        pipeline(lambda: graph(root)).build()
    with pytest.raises(GraphError, match="random_shuffle=False, but"):
        pipeline(lambda: graph(random_shuffle=False)).build()


def test_pipeline_def_routes_keywords(root):
    @pipeline_def(batch_size=2, device="cpu")
    def factory(folder, seed=4):
        """Its own words."""
        return fn.resize(fn.decoders.image(fn.readers.file(folder)[0]), size=(seed, seed))

    assert factory.__doc__ == "Its own words."
    pipe = factory(root, seed=7, batch_size=5, debug=True)
    assert next(iter(pipe))[0].numpy().shape == (5, 7, 7, 3)
    assert pipe.state_dict()["seed"] == 1
    assert len(factory(folder=root)) == 5
    with pytest.raises(TypeError, match="colour"):
        factory(root, colour=1)


def test_bare_pipeline_def_returns_an_unbuilt_pipeline(root, tmp_path):
    factory = pipeline_def(lambda folder: list(fn.readers.file(folder)))
    assert len(next(iter(factory(root, batch_size=3, device="cpu")))) == 2
    unbuilt = factory(tmp_path / "absent", batch_size=3)
    with pytest.raises(rocal.DataError, match="absent"):
        unbuilt.build()
    with pytest.raises(TypeError, match="kwargs"):
        pipeline_def(lambda **options: None)
