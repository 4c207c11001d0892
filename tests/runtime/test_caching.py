"""fn.cache. Its oracle is the same pipeline without it."""

import pickle
import re
import shutil

import numpy as np
import pytest
from support import annotated, class_folders, every_source, pipeline, random_graphs
from support.recipes import record
from support.record_files import encoded, write_tar, write_tfrecord

from rocal import DataError, GraphError, fn, samplers
from rocal.runtime import caching, pacing

SAMPLE_BYTES = 16 * 20 * 3


def unchanged(images):
    return images


def keeping(**options):
    return lambda images: fn.cache(images, **options)


def training(root, cache, reader=None, **options):
    def graph():
        files, labels = fn.readers.file(root, **{"random_shuffle": True} | (reader or {}))
        images = cache(fn.resize(fn.decoders.image(files), resize_shorter=16))
        return fn.random_resized_crop(images, size=9), images, labels

    return pipeline(graph, **options)


def epochs(pipe, count=3):
    return [record(pipe) for _ in range(count)]


def empty_files(root):
    for path in root.rglob("*"):
        if path.is_file():
            path.write_bytes(b"")


@pytest.fixture
def root(tmp_path):
    return class_folders(tmp_path / "data", count=14)


@pytest.mark.parametrize("max_bytes", [0, 6000, 2**30])
@pytest.mark.parametrize("place", ["cpu", "gpu"])
def test_it_changes_no_bit(backend, root, place, max_bytes, monkeypatch):
    monkeypatch.setattr(caching, "_SLAB_BYTES", 0)  # So that a batch lies in several.
    pipe = training(root, keeping(max_bytes=max_bytes, device=place), **backend)
    assert epochs(pipe) == epochs(training(root, unchanged))
    assert bool(pipe.stats()["cache_hits"]) == bool(max_bytes)


@pytest.mark.parametrize("seed", range(6))
def test_samplers_shards_skipping_and_resuming_keep_their_batches(root, seed):
    rng = np.random.default_rng(seed)
    for path in rng.choice(sorted(root.rglob("*.jpg")), 2, replace=False):
        path.write_bytes(path.read_bytes()[: rng.choice([0, 700])])
    reader = [
        {"sampler": samplers.Repeated(3), "random_shuffle": None},
        {"sampler": samplers.Weighted(rng.random(14), 30), "random_shuffle": None},
        {"num_shards": 3, "shard_id": 1, "stick_to_shard": False, "last_batch_policy": "fill"},
    ][seed % 3]
    options = {"batch_size": int(rng.integers(1, 4)), "on_error": "skip"}
    cache = keeping(max_bytes=int(rng.choice([5000, 2**30])))
    pipe, plain = (training(root, each, reader, **options) for each in (cache, unchanged))
    assert epochs(pipe) == epochs(plain)
    assert pipe.skipped == plain.skipped

    next(iter(pipe))
    state, copied, expected = pipe.state_dict(), pickle.loads(pickle.dumps(pipe)), epochs(plain, 2)
    for each in (pipe, training(root, keeping(max_bytes=9000), reader, **options)):
        each.load_state_dict(state)
        assert record(each) == expected[0][1:]
    assert record(copied) == expected[1]


def test_random_graphs_read_it_as_they_read_their_source(tmp_path):
    class Cached(random_graphs.RandomGraph):
        def source(self):
            return fn.cache(super().source(), max_bytes=12_000)

    root, compared = random_graphs.write_data(tmp_path), 0
    for seed in range(40):
        try:
            actual = epochs(pipeline(Cached(root, seed), 2))
        except GraphError as error:
            assert re.match("node 'cache'.*(external_source|image_random_crop)", str(error))  # noqa: PT017
            continue
        assert actual == epochs(pipeline(random_graphs.RandomGraph(root, seed), 2)), seed
        compared += 1
    assert compared > 15


def test_groups_of_batches_on_a_gpu(gpu, root, monkeypatch):
    monkeypatch.setattr(pacing.Pacing, "together", property(lambda _: 3, lambda *_: None), False)
    pipe = training(root, keeping(max_bytes=9000), batch_size=2, device=gpu)
    assert epochs(pipe, 4) == epochs(training(root, unchanged, batch_size=2), 4)
    assert pipe.engine.prefetcher._has_grouped


def test_a_plan_and_a_trace_show_what_it_makes(root):
    pipe = training(root, fn.cache)
    with pipe.trace() as trace:
        epochs(pipe)
    assert "threads: stage resize" in trace.seconds()
    assert pipe.explain().splitlines()[1:3] == [
        "cache, for the samples that it lacks",
        "  read     readers.file.read: 14 samples",
    ]


def test_a_bad_file_is_named(root):
    (root / "class1/0009.jpg").write_bytes(b"no image")
    with pytest.raises(DataError, match=r"decoders.image.*class1/0009.jpg"):
        record(training(root, fn.cache))


@pytest.mark.parametrize("kind", ["file", "sequence", "coco", "tfrecord", "numpy", "cifar10"])
def test_a_hit_reads_nothing(kind, tmp_path, monkeypatch):
    root = every_source.write_sources(tmp_path)
    expected = epochs(every_source.source(kind, root), 9)
    monkeypatch.setattr(
        every_source, "pipeline", lambda graph, **o: pipeline(lambda: fn.cache(graph()), **o)
    )
    pipe = every_source.source(kind, root)
    found = epochs(pipe, 4)  # Prefetching has seen every sample by then.
    empty_files(root)
    assert found + epochs(pipe, 5) == expected


@pytest.mark.parametrize("format", ["tfrecord", "webdataset"])
def test_labels_in_records_are_kept_too(format, tmp_path):
    write_tfrecord(tmp_path / "a.tfrecord", [{"jpg": encoded(n), "cls": n} for n in range(6)])
    fields = [{f"{n}.jpg": encoded(n), f"{n}.cls": b"%d" % n} for n in range(6)]
    write_tar(tmp_path / "a.webdataset", [pair for each in fields for pair in each.items()])

    def build(cache):
        def graph():
            records = getattr(fn.readers, format)(tmp_path / f"a.{format}", random_shuffle=True)
            return cache(fn.decoders.image(records["jpg"])), records["cls"]

        return pipeline(graph, 2)

    expected, pipe = epochs(build(unchanged), 9), build(fn.cache)
    found = epochs(pipe, 4)
    empty_files(tmp_path)
    assert found + epochs(pipe, 5) == expected


def test_what_is_wanted_beside_the_cache_is_still_made(device, root):
    def build(cache):
        def graph():
            files = fn.readers.file(root, random_shuffle=True)[0]
            images = fn.decoders.image(files)
            small = fn.resize(images, size=(8, 8))
            other = cache(fn.centre_crop(images, crop=10))
            return cache(small), small, other, files, fn.peek_image_shape(files)

        return pipeline(graph, device=device)

    assert epochs(build(fn.cache)) == epochs(build(unchanged))


def test_annotations_follow_through_it(backend, tmp_path):
    annotated.save(tmp_path, annotated.scenes())

    def build(cache):
        def graph():
            files, boxes, labels = annotated.read(tmp_path, random_shuffle=True)
            images = fn.resize(fn.decoders.image(files), size=(30, 36), interpolation_type="cubic")
            images = fn.crop(cache(fn.rotate(images, angle=10)), crop=24)
            masks = cache(annotated.read_masks(tmp_path))
            lists = boxes, labels, files.keypoints, files.masks, masks
            return images, *fn.follow(images, *lists, flip_pairs=[])

        return pipeline(graph, 2, **backend)

    expected, pipe = epochs(build(unchanged), 6), build(fn.cache)
    found = epochs(pipe, 5)
    shutil.rmtree(tmp_path / "images")
    shutil.rmtree(tmp_path / "masks")
    assert found + epochs(pipe, 1) == expected


def test_padding_keeps_its_roi(root):
    def rois(cache):
        def graph():
            images = fn.decoders.image(fn.readers.file(root)[0])
            return cache(fn.pad(images, size=(40, 40)))

        pipe = pipeline(graph)
        return [images.roi.tolist() for _ in range(3) for [images] in pipe]

    assert rois(fn.cache) == rois(unchanged)


def test_it_works_in_a_branch_of_interleave(root):
    def build(cache):
        def branch():
            files, labels = fn.readers.file(root, random_shuffle=True)
            return cache(fn.resize(fn.decoders.image(files), size=(8, 8))), labels

        return pipeline(lambda: tuple(fn.interleave([branch(), branch()])))

    assert epochs(build(fn.cache)) == epochs(build(unchanged))


@pytest.mark.parametrize("place", ["cpu", "gpu"])
def test_the_budget_holds(device, place, root):
    def graph():
        images = fn.resize(fn.decoders.image(fn.readers.file(root)[0]), size=(16, 20))
        return fn.cache(images, max_bytes=7000, device=place)

    epochs(pipe := pipeline(graph, device=device))
    [cache] = pipe.engine.backend._services.values()
    # Each takes its pixels, and about 250 bytes for its header.
    assert cache._count == 5
    assert 5 * SAMPLE_BYTES < pipe.stats()["cache_bytes"] <= 7000
    assert sum(slab.nbytes for slab in cache._slabs) <= 7000
    pipe.close()
    assert not cache._memory.nbytes


CHANGING = {
    "random draw": [
        lambda x: fn.random_resized_crop(x, size=8),
        fn.rotate,
        lambda x: fn.brightness(x, brightness=fn.random.uniform(range=(1, 2))),
        lambda x: fn.random_apply(x, fn.grayscale),
        fn.snp_noise,
    ],
    "other samples": [
        fn.pad,
        lambda x: fn.mixup(fn.resize(x, size=(8, 8)), x.labels, num_classes=2)[0],
    ],
    "Python": [lambda x: fn.python_function(x, function=np.copy)],
    "changed between": [lambda x: fn.rotate(x, angle=x.pipe.create_float_param(3))],
    "batch to batch": [lambda x: fn.resize(x, resize_shorter=fn.schedule({0: 8, 1: 9}))],
    "a cache already": [fn.cache],
}


@pytest.mark.parametrize(("why", "ops"), [(k, each) for k, v in CHANGING.items() for each in v])
def test_it_refuses_images_that_may_change(root, why, ops):
    def graph():
        files, labels = fn.readers.file(root)
        images = fn.decoders.image(files)
        images.labels, images.pipe = labels, pipeline_of_parameters
        return fn.cache(fn.copy(ops(images)), name="kept")

    pipeline_of_parameters = training(root, unchanged)
    with pytest.raises(GraphError, match=f"^node 'kept'.*depend on node .*{why}"):
        next(iter(pipeline(graph, on_error="skip")))


def test_it_refuses_python_sources_and_video(tmp_path, monkeypatch):
    root = every_source.write_sources(tmp_path)
    monkeypatch.setattr(
        every_source, "pipeline", lambda graph, **o: pipeline(lambda: fn.cache(graph()), **o)
    )
    for kind, why in {"paths": "Python code", "iterable": "Python code", "video": "video"}.items():
        with pytest.raises(GraphError, match=f"^node 'cache'.*{why}"):
            every_source.source(kind, root).build()
