"""The oracle is the same pipeline, run in this process."""

import os
import pickle
import signal
import threading
import time

import numpy as np
import pytest
from support import class_folders, coco_files, picture, pipeline, plugin_data
from support.local_ray import local_ray
from support.record_files import encoded, write_tar, write_tfrecord
from support.video_files import write_video

from rocal import Pipeline, fn, samplers
from rocal.errors import ArgumentError, DataError, GraphError, RocalError
from rocal.limits import Limits
from rocal.plugin.generic import ROCALClassificationIterator
from rocal.runtime.batches import BatchMaker, Position


@pytest.fixture(scope="module")
def ray():
    pytest.importorskip("ray")
    with local_ray(cpus=4, store_bytes=100 * 2**20) as ray:
        yield ray


@pytest.fixture
def spread(ray):
    from rocal.plugin.ray import RayPipeline

    pools = []

    def spread(pipe, actors=1, **options):
        pools.append(RayPipeline(pipe, actors, **options))
        return pools[-1]

    yield spread
    for pool in pools:
        pool.close()


@pytest.fixture
def root(tmp_path):
    return class_folders(tmp_path / "images", count=26)


def training(root, gain=1.0, reader=None, **options):
    def graph():
        files, labels = fn.readers.file(root, random_shuffle=True, **(reader or {}))
        images = fn.brightness(fn.decoders.image(files), brightness=gain)
        crops = fn.trivial_augment(fn.random_resized_crop(images, size=64))
        crops = fn.random_apply(crops, lambda x: fn.flip(x, vertical=1), probability=0.5)
        crops = fn.crop_mirror_normalize(crops, std=[58] * 3, output_layout="NCHW")
        return crops, labels, images, fn.pad(images), files.names, files

    return pipeline(graph, **{"num_threads": 1} | options)


def contents(batch):
    """Everything that a batch holds, down to the bit."""
    outputs = [
        (t.info, t.shapes.tolist(), t.roi.tolist(), [np.asarray(each).tobytes() for each in t])
        for t in batch
    ]
    return batch.epoch, batch.indices.tolist(), batch.valid.tolist(), outputs


def epoch(pipe):
    return [contents(batch) for batch in pipe]


def pids(ray, pool):
    calls = [
        actor.__ray_call__.remote(lambda _: os.getpid())
        for actor in pool.engine.prefetcher.maker._actors
    ]
    return ray.get(calls)


def test_batches_equal_local_ones_through_any_calls(spread, root):
    gain = Pipeline.create_float_param(1.0)
    local = training(root, gain)
    next(iter(local))
    local.load_state_dict(start := local.state_dict())
    pool = spread(local, 2)
    assert len(pool) == 7
    assert pool.explain().startswith("2 Ray actors")
    assert epoch(pool) == epoch(local)
    assert epoch(pool) == epoch(local)
    pool.load_state_dict(start)
    assert len(epoch(pool)) == 6

    rng = np.random.default_rng(0)
    for _ in range(12):
        number, seed = rng.integers(3, size=2).tolist()
        for pipe in (local, pool):
            pipe.set_epoch(number)
            pipe.set_seed(seed)
        ours, theirs = iter(pool), iter(local)
        for _ in range(rng.integers(1, 8)):
            if rng.random() < 0.3:
                Pipeline.update_float_param(rng.uniform(0.5, 1.5), gain)
            assert contents(next(ours)) == contents(next(theirs))
        assert pool.state_dict() == local.state_dict()


def test_actors_follow_samplers_and_a_state_from_other_ranks(spread, root):
    def started(shards=1):
        weighted = samplers.Weighted(np.arange(26))
        reader = {"sampler": weighted, "shard_id": 0, "num_shards": shards, "shuffle_seed": 1}
        return weighted, training(root, reader=reader)

    next(iter(stopped := started(2)[1]))
    (ours, pipe), (theirs, local) = started(), started()
    pool = spread(pipe)
    for each in (pool, local):
        each.load_state_dict(stopped.state_dict())
    assert len(rest := epoch(pool)) == 5
    assert rest == epoch(local)
    for each in (ours, theirs):
        each.set_weights(np.arange(26) < 2)
    assert (following := epoch(pool)) == epoch(local)
    assert {index for batch in following for index in batch[1]} == {0, 1}


def test_a_killed_actor_loses_and_repeats_nothing(ray, spread, root):
    local = training(root, batch_size=2)
    pool = spread(local, 2)
    batches = iter(pool)
    taken = [contents(next(batches)) for _ in range(3)]
    before = pids(ray, pool)
    os.kill(before[0], signal.SIGSTOP)  # So that it dies with calls unanswered.
    taken += [contents(next(batches)) for _ in range(3)]
    os.kill(before[0], signal.SIGKILL)
    taken += map(contents, batches)
    assert taken == epoch(local)
    assert sorted(index for batch in taken for index in batch[1]) == list(range(26))
    after = pids(ray, pool)
    assert (after[0] != before[0], after[1]) == (True, before[1])

    actor = pool.engine.prefetcher.maker._actors[0]
    pool.close()
    with pytest.raises(RocalError, match="closed"):
        iter(pool)
    with pytest.raises(ray.exceptions.RayActorError):
        ray.get([actor.__ray_call__.remote(lambda _: time.sleep(60))])


def test_an_actor_makes_only_its_own_stride(ray, root, monkeypatch):
    from rocal.plugin._ray_actor import BatchRequest, PipelineSpec, _Producer, fingerprints_of

    made, make, pipe = [], BatchMaker.make, training(root)
    monkeypatch.setattr(BatchMaker, "make", lambda *given: made.append(given[3]) or make(*given))
    data = fingerprints_of(pipe.engine.program)
    share = _Producer(
        PipelineSpec(pipe.engine.graph, pipe.engine.settings, data, Limits(), None), 3
    )
    for turn in range(1, 15, 3):
        share.make(BatchRequest(Position(*divmod(turn, 7), False), 1, 1, [], {}))
    assert len(made) > 5
    assert [7 * at.epoch + at.step for at in made] == list(range(1, 3 * len(made), 3))


def test_batches_are_the_users_and_serve_the_loaders(spread, root):
    torch = pytest.importorskip("torch")
    from rocal.plugin.pytorch import TorchLoader

    local = training(root)
    pool = spread(local)
    for ours, theirs in zip(
        TorchLoader(pool, valid=True), TorchLoader(local, valid=True), strict=True
    ):
        assert ours[4] == theirs[4]
        torch.testing.assert_close(ours[:4] + ours[5:], theirs[:4] + theirs[5:], rtol=0, atol=0)

    batches, expected = list(pool), epoch(local)
    images, labels, *_ = first = batches[0]
    np.testing.assert_array_equal(images.copy_to(np.empty((4, 3, 64, 64), "f")), images.numpy())
    pool.close()
    torch.from_dlpack(images).fill_(7)
    labels.numpy()[:] = first.indices[:] = 7
    first.valid[:] = False
    assert (images.numpy() == 7).all()
    assert (labels.numpy() == 7).all()
    assert [contents(batch) for batch in batches[1:]] == expected[1:]


def test_rocals_iterators_and_getters(spread, root):
    def graph():
        files, _ = fn.readers.file(root, random_shuffle=True)
        return fn.resize(fn.decoders.image(files), size=(8, 8))

    local = pipeline(graph)
    pool = spread(local)
    ours, theirs = (list(ROCALClassificationIterator(pipe)) for pipe in (pool, local))
    assert len(ours) == 7
    np.testing.assert_equal(ours, theirs)
    assert pool.get_image_name(0) == local.get_image_name(0)
    with pytest.raises(RocalError, match="stays in Ray's actors"):
        pool.get_img_sizes(np.empty(8, np.int32))


def test_every_kind_of_reader(spread, tmp_path):
    """They are read in step, so that one actor serves."""
    for name in ("coco", "npy", "cifar", "videos", "frames/clip"):
        (tmp_path / name).mkdir(parents=True)
    scenes, files = coco_files.scenes(tmp_path / "coco"), [encoded(n) for n in range(5)]
    write_tfrecord(tmp_path / "records/a", [{"image": [f], "n": [len(f)]} for f in files])
    write_tar(tmp_path / "tars/a.tar", [(f"{n}.jpg", file) for n, file in enumerate(files)])
    (tmp_path / "cifar/data_batch_1.bin").write_bytes(bytes(n % 7 for n in range(5 * 3073)))
    write_video(tmp_path / "videos/a.mp4", count=10)
    for n in range(5):
        np.save(tmp_path / f"npy/{n}.npy", np.arange(3.0 * n).reshape(n, 3))
    for n in range(10):
        (tmp_path / f"frames/clip/{n:02}.jpg").write_bytes(encoded(35 * n))
    samples = [(picture(9, 9, n), np.array(["word"] * n, str)) for n in range(5)]

    def graph():
        coco = scenes.reader(skip_empty=True)[0]
        scene = fn.random_resized_crop(fn.decoders.image(coco), size=16)
        records = fn.readers.tfrecord(tmp_path / "records", features={"image": bytes, "n": int})
        images, words = fn.external_source(samples=samples)
        return (
            scene,
            *fn.follow(scene, coco.boxes, coco.masks),
            fn.decoders.image(records["image"]),
            records["n"],
            fn.decoders.image(fn.readers.webdataset(tmp_path / "tars")["jpg"]),
            fn.readers.cifar10(tmp_path / "cifar"),
            fn.readers.numpy(tmp_path / "npy"),
            fn.readers.video(2, file_root=tmp_path / "videos", step=2),
            fn.readers.sequence_reader(tmp_path / "frames", sequence_length=2, step=2),
            fn.crop_mirror_normalize(images, output_dtype="bfloat16"),
            words,
        )

    local = pipeline(graph, num_threads=1)
    pool, pickled, expected = spread(local), pickle.dumps(local), epoch(local)
    assert epoch(pickle.loads(pickled)) == expected
    assert epoch(pool) == expected


def test_a_bad_sample_raises_in_its_turn_or_is_skipped(spread, root):
    def outcomes(pipe):
        batches = iter(pipe)
        for _ in range(len(pipe)):
            try:
                yield contents(next(batches))
            except DataError as error:
                yield str(error), pipe.state_dict()

    (root / "class0/0003.jpg").write_bytes(b"no picture")
    local = training(root)
    ours, theirs = list(outcomes(spread(local))), list(outcomes(local))
    assert ours == theirs
    assert sum("0003.jpg" in str(outcome[0]) for outcome in ours) == 1

    local = training(root, on_error="skip")
    pool = spread(local)
    assert epoch(pool) == epoch(local)
    assert pool.skipped == local.skipped != []


def test_an_actor_that_sees_other_data_says_so(spread, root):
    pool = spread(training(root))
    (root / "class0/0003.jpg").unlink()
    with pytest.raises(DataError, match="other files or labels in a Ray actor"):
        next(iter(pool))


def test_actors_keep_to_the_limits(spread, root, monkeypatch):
    monkeypatch.setattr("rocal.limits._current", Limits(image_side=2))
    with pytest.raises(DataError, match="image_side"):
        next(iter(spread(training(root))))


def test_a_batch_that_kills_every_actor_raises(spread):
    def graph():
        images = fn.external_source(samples=[picture(8, 8)] * 4)
        return fn.python_function(images, function=lambda x: os._exit(1))

    pool = spread(pipeline(graph), ray_options={"max_restarts": 0})
    with pytest.raises(RocalError, match="Ray could not make batch 0 of epoch 0"):
        next(iter(pool))


def test_a_pool_that_cannot_be_scheduled_says_so(spread, root, monkeypatch):
    monkeypatch.setattr("rocal.plugin._ray_pool._WARN_SECONDS", 0.1)
    pool = spread(training(root), threads_per_actor=5, start_timeout=0.7)
    message = "Each needs 5 CPU, of which the cluster has 4"
    with pytest.warns(RuntimeWarning, match=message), pytest.raises(RocalError, match=message):
        next(iter(pool))


def test_ctrl_c_ends_a_wait(spread, root):
    pool = spread(training(root), threads_per_actor=5, start_timeout=None).build()
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
    threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        next(iter(pool))
    assert pool.state_dict()["step"] == 0


def test_refusals(spread, root, monkeypatch):
    pipe = training(root)
    for options in ({"actors": 0}, {"threads_per_actor": 0}, {"start_timeout": 0}):
        with pytest.raises(ArgumentError, match=next(iter(options))):
            spread(pipe, **options)
    with pytest.raises(ArgumentError, match="ray_options"):
        spread(pipe, ray_options={"colour": 1}).build()
    with pytest.raises(ArgumentError, match="asks for a GPU"):
        spread(training(root, device="gpu"))
    with pytest.raises(GraphError, match="reads an iterable"):
        spread(plugin_data.stream())

    class Locked(list):
        lock = threading.Lock()

    with pytest.raises(GraphError, match="cannot be sent"):
        spread(pipeline(lambda: fn.external_source(samples=Locked([1.0])))).build()

    started = spread(pipe, threads_per_actor=5).build()
    with monkeypatch.context() as patch:
        patch.setattr("ray.is_initialized", lambda: False)
        with pytest.raises(RocalError, match=r"call ray\.init"):
            spread(pipe).build()
        with pytest.raises(RocalError, match="Ray was shut down"):
            next(iter(started))


def test_a_distributed_pool_makes_its_own_ranks_batches(root, spread, monkeypatch):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "3")
    expected = training(root, reader={"shard_id": 1, "num_shards": 3})
    pool = spread(training(root, distributed=True))
    assert list(map(contents, pool)) == list(map(contents, expected))


def test_actors_see_a_data_set_that_changed_between_epochs(spread):
    data = [0] * 9
    pool = spread(pipeline(lambda: fn.external_source(samples=data)), actors=2)
    for value, length in [(1, 9), (2, 9), (3, 14)]:
        data[:] = [value] * length
        assert [number for batch in pool for number in batch[0]] == data
