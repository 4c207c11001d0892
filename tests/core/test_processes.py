"""Forks, pickles, interrupts, exits, and how many cores a process may use."""

import copy
import json
import os
import pickle
import pkgutil

import pytest
from support import class_folders, picture, save_images
from support.every_source import KINDS, source, write_sources
from support.recipes import python, record, training

from rocal import RocalError
from rocal.backends.threads import usable_cores


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("processes"), 12)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("sources"))


QUIET_FORK = {"PYTHONWARNINGS": "ignore:This process," + os.environ.get("PYTHONWARNINGS", "")}
FORK = """
    import json, os, sys
    from support.recipes import record, training
    from rocal import DeviceError
    pipe = training(sys.argv[1], device=sys.argv[2])
    loop = iter(pipe)
    first = next(loop)
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
    try:
        print(json.dumps(record([first, *loop])))
    except DeviceError as error:
        print(error)
"""


def test_a_forked_child_carries_on_beside_its_parent(root):
    assert (
        list(map(json.loads, python(FORK, root, "cpu").splitlines()))
        == [record(training(root))] * 2
    )


def test_every_source_survives_a_fork_and_exits_quietly(sources):
    code = """
        import os, sys
        from support.every_source import KINDS, source
        from support.recipes import record
        os.dup2(1, 2)
        loops = [iter(source(kind, sys.argv[1])) for kind in KINDS]
        firsts = [next(loop) for loop in loops]
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        print([record([first, *loop]) for first, loop in zip(firsts, loops)])
    """
    expected = str([record(source(kind, sources)) for kind in KINDS])
    assert python(code, sources, **QUIET_FORK).splitlines() == [expected] * 2


@pytest.mark.parametrize("kind", KINDS)
def test_every_source_says_that_it_is_closed(sources, kind):
    loop = iter(pipe := source(kind, sources))
    before = record([batch := next(loop)])
    pipe.close()
    for use in (loop.__next__, pipe.__iter__, pipe.run, pipe.build):
        with pytest.raises(RocalError, match="closed"):
            use()
    assert record([batch]) == before


PLUGINS = {
    "pytorch.TorchLoader": "torch",
    "pytorch.ROCALClassificationIterator": "torch",
    "generic.ROCALClassificationIterator": "numpy",
    "jax.JaxLoader": "jax",
    "tf.ROCALIterator": "tensorflow",
    "tf.as_dataset": "tensorflow",
}


@pytest.mark.parametrize(("plugin", "framework"), PLUGINS.items())
def test_every_plugin_says_that_it_is_closed(root, plugin, framework):
    pytest.importorskip(framework)
    loader = pkgutil.resolve_name(f"rocal.plugin.{plugin}")(pipe := training(root))
    next(iter(loader))
    pipe.close()
    with pytest.raises(Exception, match="the pipeline is closed"):  # TensorFlow wraps errors.
        list(loader)


def test_plugins_survive_a_fork_and_exit_quietly(root):
    """JAX and TensorFlow do not themselves work after a fork."""
    pytest.importorskip("torch")
    code = """
        import os, pkgutil, sys
        from support.recipes import training
        os.dup2(1, 2)
        plugins = [pkgutil.resolve_name(f"rocal.plugin.{name}") for name in sys.argv[2:]]
        loops = [iter(plugin(training(sys.argv[1]))) for plugin in plugins]
        firsts = [next(loop) for loop in loops]
        if child := os.fork():
            assert os.waitpid(child, 0)[1] == 0
        print([[batch[1].tolist() for batch in loop] for loop in loops])
    """
    plugins = [name for name, framework in PLUGINS.items() if framework in ("torch", "numpy")]
    labels = [batch[1].numpy().tolist() for batch in training(root)][1:]
    lines = python(code, root, *plugins, **QUIET_FORK).splitlines()
    assert lines == [str([labels] * 3)] * 2


def test_a_forked_child_says_why_it_cannot_use_the_gpu(root, gpu):
    child, parent = python(FORK, root, gpu).splitlines()
    assert '"spawn"' in child
    assert json.loads(parent) == record(training(root, device=gpu))


def test_a_built_pipeline_goes_to_a_spawned_child(root, device):
    code = """
        import multiprocessing, sys
        from concurrent.futures import ProcessPoolExecutor
        from support.recipes import record, training
        pipe = training(sys.argv[1], device=sys.argv[2])
        list(pipe)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            batches = child.submit(record, pipe).result()
        print(len(batches), batches == record(pipe))
    """
    assert python(code, root, device) == "3 True"


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda pipe: pickle.loads(pickle.dumps(pipe))]
)
def test_a_copy_is_independent(tmp_path, clone):
    (class_folders(tmp_path) / "class1/0009.jpg").write_bytes(b"")
    pipe = training(tmp_path, {"random_shuffle": False}, on_error="skip")
    pipe.run()
    twin = clone(pipe)
    batches = record(twin)
    twin.close()
    assert (len(twin.skipped), pipe.skipped) == (1, [])
    assert record(pipe) == batches


@pytest.mark.parametrize("extension", ["jpg", "png"])  # Workers need the GIL for PNG files.
@pytest.mark.parametrize("thread", [False, True], ids=["idle", "daemon thread"])
def test_the_interpreter_exits_with_live_pipelines(tmp_path, device, extension, thread):
    save_images(tmp_path, [picture(200, 200)] * 8, extension)
    code = """
        import contextlib, sys, threading
        from support.recipes import decoding
        from rocal import RocalError
        pipe = decoding(sys.argv[1], device=sys.argv[2], prefetch_queue_depth=8)
        loop = iter(pipe)
        batch = next(loop)
        capsule, cycle = batch[0].__dlpack__(), [pipe, batch]
        cycle.append(cycle)
        def consume():
            with contextlib.suppress(RocalError):
                while True:
                    list(pipe)
        if sys.argv[3] == "True":
            threading.Thread(target=consume, daemon=True).start()
        print("done")
    """
    assert python(code, tmp_path, device, thread) == "done"


@pytest.mark.parametrize(
    "sleep", ["pool.wait_for_progress(0, 0.01)", "_native.copy_bytes(none, none, none, Slow(0.01))"]
)
def test_a_daemon_thread_may_wake_in_native_code_while_the_interpreter_exits(sleep):
    code = f"""
        import threading, time
        from numpy import zeros
        from rocal import _native
        class Slow(float):
            def __del__(self, sleep=time.sleep):
                sleep(self)
        def loop(pool, none):
            while True:
                {sleep}
        arguments = _native.ThreadPool(1), zeros(0, "int64")
        threading.Thread(target=loop, args=arguments, daemon=True).start()
        cycle = [Slow(0.2)]
        cycle.append(cycle)
        del cycle
        print("done")
    """
    assert python(code) == "done"


def test_importing_rocal_leaves_the_terminate_handler_alone():
    code = """
        import ctypes
        get = ctypes.CDLL("libstdc++.so.6")._ZSt13get_terminatev
        get.restype = ctypes.c_void_p
        before = get()
        from rocal import _native
        print(get() == before)
    """
    assert python(code) == "True"


def test_ctrl_c_is_seen_while_waiting_for_a_batch(tmp_path):
    save_images(tmp_path, [picture(8, 8)], "bmp")
    code = """
        import itertools, os, signal, sys
        import cv2
        from support.recipes import decoding
        signal.signal(signal.SIGINT, signal.default_int_handler)
        pipe = decoding(sys.argv[1], num_threads=1)
        calls, decode = itertools.count(), cv2.imdecode
        def interrupting(*arguments):
            if next(calls) == 0:
                os.kill(os.getpid(), signal.SIGINT)
            return decode(*arguments)
        cv2.imdecode = interrupting
        try:
            list(pipe)
        except KeyboardInterrupt:
            print([(batch.epoch, batch[0].shapes.tolist()) for batch in pipe])
    """
    assert python(code, tmp_path) == "[(0, [[8, 8, 3]])]"


def test_an_interrupted_wait_for_the_gpu_frees_nothing_that_it_still_uses(root, gpu):
    """In a child, as a stale kernel may write anywhere."""
    code = """
        import sys
        from unittest import mock
        from support.recipes import record, training
        from rocal.backends.gpu.backend import GpuBackend
        def interrupt(backend, launches, launch=GpuBackend._launch, **options):
            waiting = launch(backend, launches, **options)
            if next(waiting, None):  # The GPU has been given its work.
                raise KeyboardInterrupt
            yield from ()
        pipe = training(sys.argv[1], device="gpu", num_threads=1)
        expected, interrupts = record(pipe), 0
        for _ in range(20):
            pipe.set_epoch(0)
            try:
                with mock.patch.object(GpuBackend, "_launch", interrupt):
                    next(iter(pipe))
            except KeyboardInterrupt:
                interrupts += 1
            pipe.set_epoch(0)
            assert record(pipe) == expected
        print(interrupts)
    """
    assert int(python(code, root)) == 20


def quota_v1(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": quota, f"{folder}/cpu.cfs_period_us": "100000"}


@pytest.mark.parametrize(
    ("groups", "files", "cores"),
    [
        (None, {}, 16),
        ("0::/", {"cpu.max": "max 100000"}, 16),
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "1000 100000"}, 1),
        ("0::/", {"cpu.max": "6400000 100000"}, 16),
        ("0::/a/b", {"a/b/cpu.max": "800000 100000", "a/cpu.max": "200000 100000"}, 2),
        ("0::/a:\udcff", {"a:\udcff/cpu.max": "400000 100000"}, 4),
        ("3:cpu,cpuacct:/job", quota_v1("cpu/job", "400000"), 4),
        ("3:cpu,cpuacct:/job", quota_v1("cpu,cpuacct/job", "400000"), 4),
        ("3:cpu,cpuacct:/seen/from/the/host", quota_v1("cpu", "500000"), 5),
        ("3:cpu:/job", quota_v1("cpu/job", "-1"), 16),
        ("4:cpuset:/other\n3:cpu:/", quota_v1("cpu/other", "100000"), 16),
    ],
    ids=ascii,
)
def test_usable_cores(tmp_path, monkeypatch, groups, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(16), raising=False)
    tree = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (tree | ({"proc/self/cgroup": groups} if groups else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(os.fsencode(text + "\n"))
    assert usable_cores(tmp_path) == cores
