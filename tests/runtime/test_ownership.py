"""A batch belongs to the user, and a pipeline gives back what it takes."""

import gc
import json
import sys
from itertools import islice

import numpy as np
import pytest
from support import assert_same, class_folders, picture, samples, save_images
from support.recipes import decoding, python, record, training

from rocal import RocalError, _native
from rocal.backends.gpu.device import open_gpu

needs_proc = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("ownership"), 24)


class Lent:
    """Offers a capsule that was made earlier."""

    def __init__(self, capsule):
        self.__dlpack__ = lambda **options: capsule


def test_kept_batches_never_change(root, device):
    pipe = training(root, device=device)
    kept = list(pipe)
    for _ in range(3):
        samples(pipe)
    assert record(kept) == record(training(root, device=device))


@pytest.mark.parametrize(
    "view", [lambda t: t.numpy()[0], lambda t: t[0], lambda t: np.from_dlpack(t)[0]]
)
def test_a_view_alone_keeps_its_memory(root, view):
    pipe = training(root)
    kept = [view(batch[0]) for batch in pipe]
    samples(pipe)
    assert_same(kept, samples(training(root))[::4])


def test_writing_to_a_batch_changes_no_other(root):
    pipe, untouched = training(root), training(root)
    for batch in pipe:
        for array in (batch[0].numpy(), batch[1].numpy(), batch.indices, batch.valid):
            array[:] = 0
    untouched.set_epoch(1)
    assert record(pipe) == record(untouched)


@pytest.mark.parametrize("close", [True, False], ids=["closed", "collected"])
def test_batches_and_capsules_outlive_the_pipeline(root, device, close):
    expected = [batch[0].numpy() for batch in islice(training(root, device=device), 2)]
    pipe = training(root, device=device)
    first, second = (batch[0] for batch in islice(pipe, 2))
    capsule = second.__dlpack__(dl_device=(1, 0))
    if close:
        pipe.close()
    del pipe, second
    gc.collect()
    samples(training(root, device=device, seed=9))  # It would be given any freed memory.
    copied = first.copy_to(np.empty_like(expected[0]))
    assert_same([first.numpy(), copied, np.from_dlpack(Lent(capsule))], [expected[0], *expected])


def test_close_frees_all_but_the_batches_and_ends_the_pipeline(root, device):
    pipe = training(root, device=device)
    loop = iter(pipe)
    batch = next(loop)
    pipe.close()
    pipe.close()
    for use in (lambda: next(loop), lambda: iter(pipe), pipe.build, pipe.run):
        with pytest.raises(RocalError, match="closed"):
            use()
    assert pipe.state_dict()["step"] == 1
    kind = "host_bytes" if device == "cpu" else "device_bytes"
    assert pipe.stats()[kind] >= batch[0].numpy().nbytes
    del batch
    assert (pipe.stats()["host_bytes"], pipe.stats()[kind]) == (0, 0)


@pytest.mark.parametrize("afterwards", [samples, lambda pipe: pipe.close()], ids=["on", "closed"])
@pytest.mark.parametrize("own_stream", [True, False], ids=["own stream", "default stream"])
def test_a_pending_read_is_not_overwritten(root, emulated_gpu, own_stream, afterwards):
    """An emulated stream does nothing until something waits for it. DLPack is not told of it."""
    pipe = training(root, device=emulated_gpu)
    images = next(iter(pipe))[0]
    expected, driver = images.numpy(), open_gpu(0).driver
    actual = np.zeros_like(expected)
    with driver:
        stream = driver.create_stream() if own_stream else 0
        capsule = images.__dlpack__()
        driver.copy(actual.ctypes.data, _native.inspect_dlpack(capsule)[0], actual.nbytes, stream)
        del images, capsule
        assert not actual.any()
        afterwards(pipe)
        samples(training(root, device=emulated_gpu, seed=9))
        driver.synchronize(stream)
    np.testing.assert_array_equal(actual, expected)


def event_after(stream):
    from rocal.backends.gpu.hip import _check, hip

    event = _check(hip.hipEventCreateWithFlags(hip.hipEventDisableTiming))
    _check(hip.hipEventRecord(event, stream))
    return int(event)


@pytest.mark.parametrize("device_events", [False, True], ids=["as HIP", "as CUDA"])
def test_a_loop_that_runs_ahead_reads_its_own_batches_in_bounded_memory(
    root, emulated_gpu, monkeypatch, device_events
):
    # The batches are many and large, beside the memory in flight, which depends on timing.
    reference, pipe = (training(root, size=64, device=emulated_gpu) for _ in range(2))
    expected = [batch[0].numpy() for _ in range(20) for batch in reference]
    read, driver = np.zeros_like(expected), open_gpu(0).driver
    pipe.engine.open().pacing.stop_grouping()  # Groups take more, from whenever they begin.
    with driver:
        stream = driver.create_stream()
        if device_events:  # All the user's work is on this stream.
            monkeypatch.setattr(driver, "record_device_event", lambda: event_after(stream))
        for target, (images, _) in zip(read, (b for _ in range(20) for b in pipe), strict=True):
            address = _native.inspect_dlpack(images.__dlpack__())[0]
            driver.copy(target.ctypes.data, address, target.nbytes, stream)
        driver.synchronize(stream)
    np.testing.assert_array_equal(read, expected)
    assert pipe.stats()["device_bytes"] < 0.8 * read.nbytes


def test_a_consumers_stream_may_be_gone_before_its_batch(root, emulated_gpu):
    """The emulator aborts if a destroyed stream is used."""
    pipe, driver = training(root, device=emulated_gpu), open_gpu(0).driver
    images = next(iter(pipe))[0]
    with driver:
        capsule = images.__dlpack__(stream=(stream := driver.create_stream()))
        driver.destroy_stream(stream)
    del images, capsule
    reference = training(root, device=emulated_gpu)
    reference.set_epoch(1)
    assert record(pipe) == record(reference)


@needs_proc
def test_memory_threads_and_descriptors_level_off(tmp_path, device):
    sizes = np.random.default_rng(0).integers(8, 400, (32, 2))
    save_images(tmp_path, [picture(*size) for size in sizes], "jpg")
    code = """
        import json, os, sys
        from support.recipes import decoding
        pipe = decoding(sys.argv[1], reader={"random_shuffle": True}, device=sys.argv[2])
        for epoch in range(90):
            for batch in pipe:
                batch[0][0]
            stats, pages = pipe.stats(), int(open("/proc/self/statm").read().split()[1])
            pooled = stats["host_bytes"] + stats.get("device_bytes", 0)
            counts = [len(os.listdir(f"/proc/self/{kind}")) for kind in ("task", "fd")]
            print(json.dumps([pooled, pages * os.sysconf("SC_PAGE_SIZE"), *counts]))
    """
    epochs = np.array([json.loads(line) for line in python(code, tmp_path, device).splitlines()])
    early, late = epochs[5:60], epochs[75:]  # A pool takes long to meet every size of batch.
    print("pooled, resident, threads, descriptors:", early.max(axis=0), late.max(axis=0))
    epoch_bytes = 3 * sizes.prod(axis=1).sum()
    # To leak even a batch in each epoch would add almost four epochs' worth.
    assert (late.max(axis=0)[:2] - early.max(axis=0)[:2] < 2 * epoch_bytes).all()
    # Workers may have a file open at the moment of counting.
    assert (late.min(axis=0)[2:] <= early.max(axis=0)[2:]).all()


@needs_proc
def test_a_million_paths_are_held_compactly(tmp_path):
    save_images(tmp_path, [picture(8, 8)], "jpg")
    (tmp_path / "list.txt").write_text("".join(f"0000.jpg {i}\n" for i in range(10**6)))
    code = """
        import itertools, os, sys
        from support.recipes import training
        def resident():
            return int(open("/proc/self/statm").read().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        before, objects = resident(), sys.getallocatedblocks()
        pipe = training(sys.argv[1], {"file_list": sys.argv[1] + "/list.txt"}, num_threads=2)
        largest = max(batch[1].numpy().max() for batch in itertools.islice(pipe, 50))
        print(len(pipe), largest, resident() - before, sys.getallocatedblocks() - objects)
    """
    steps, largest, grown, objects = map(int, python(code, tmp_path).split())
    print("resident bytes:", grown)
    assert steps == 250_000
    assert largest > 900_000
    assert grown < 100e6  # The names, their starts and the labels are 25 MB.
    assert objects < 50_000  # A fork copies each page whose reference counts it touches.


@needs_proc
def test_dropped_pipelines_stop_their_threads_without_the_collector(root, device):
    code = """
        import gc, sys, time
        import cv2  # It starts a thread, which would take the name of a worker that imported it.
        from pathlib import Path
        from support.recipes import training
        def workers(expected):
            for _ in range(500):  # A thread takes a moment to be named, and to be unlisted.
                try:
                    names = [path.read_text() for path in Path("/proc/self/task").glob("*/comm")]
                except OSError:
                    continue
                if names.count("rocal-worker\\n") == expected:
                    break
                time.sleep(0.01)
            return names.count("rocal-worker\\n")
        gc.disable()
        pipes = [training(sys.argv[1], device=sys.argv[2], num_threads=3) for _ in range(4)]
        batches = [next(iter(pipe)) for pipe in pipes]
        print(workers(int(sys.argv[3])))
        del pipes
        print(workers(0))
    """
    expected = 4 * (3 if device == "cpu" else 3 + 6)  # A GPU adds a thread for each stream.
    assert python(code, root, device, expected).split() == [str(expected), "0"]


def test_stats_count_only_what_was_taken(root):
    pipe = decoding(root, batch_size=5)
    assert pipe.stats()["batches"] == 0
    list(pipe)
    assert (pipe.stats()["batches"], pipe.stats()["samples"]) == (5, 24)
