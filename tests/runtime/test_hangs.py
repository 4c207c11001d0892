"""Reads that never come back, and memory that runs out. A hang fails by the child's time limit."""

import fcntl
import os
import signal
import subprocess
import textwrap
from pathlib import Path

import numpy as np
import pytest
from support import picture, pipeline, save_images
from support.every_source import FILES, source, write_sources
from support.recipes import python, record

from rocal import ArgumentError, ReadTimeoutError, fn

PRELUDE = """
import contextlib, gc, os, signal, sys, threading, time
from support.every_source import FILES, source
from support.recipes import record
from rocal import ReadTimeoutError, RocalError
root, link = sys.argv[1], os.environ["STALL"]
sys.stderr.flush()
os.dup2(1, 2)  # So that the test sees it.
signal.signal(signal.SIGINT, signal.default_int_handler)

def stall(kind):
    "Reads that are stuck stay so. Of the later ones, only those of this kind's file stall."
    with contextlib.suppress(OSError):
        os.unlink(link + ".hit")
    os.symlink(f"{root}/{FILES.get(kind, kind)}", link + ".new")
    os.replace(link + ".new", link)

def await_stall():
    while not os.path.lexists(link + ".hit"):
        time.sleep(0.005)

def when_stalled(action):
    threading.Thread(target=lambda: (await_stall(), action()), daemon=True).start()

def stalling(kind, **options):
    len(pipe := source(kind, root, **options))
    stall(kind)
    return pipe
"""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("hangs"))


@pytest.fixture(scope="module")
def shim(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "stall.so"
    code = Path(__file__).with_name("stall.cpp")
    subprocess.run(["g++", "-shared", "-fPIC", code, "-o", library, "-ldl"], check=True)
    return library


@pytest.fixture
def child(root, shim, tmp_path):
    """The lines that some code prints, to either stream."""

    def run(code, *arguments, call="read", **variables):
        preloaded = f"{os.environ.get('LD_PRELOAD', '')} {shim}"
        variables |= {"LD_PRELOAD": preloaded, "STALL": tmp_path / "stall", "STALL_CALL": call}
        return python(PRELUDE + textwrap.dedent(code), root, *arguments, **variables).splitlines()

    return run


@pytest.mark.parametrize(
    ("call", "kinds"), [("read", list(FILES)), ("open", ["tfrecord"])], ids=["read", "open"]
)
def test_a_timeout_names_the_node_and_the_file_and_loses_nothing(child, root, call, kinds):
    code = """
        for kind in sys.argv[2:]:
            expected = record(source(kind, root))
            pipe = stalling(kind, read_timeout=0.3, on_error="skip")
            loop, taken = iter(pipe), []
            try:
                taken.extend(loop)
            except ReadTimeoutError as error:
                print(error)
            stall(None)
            for _ in range(10):  # A busy machine can itself stall a read for that long.
                with contextlib.suppress(ReadTimeoutError):
                    taken.extend(loop)
            assert (record(taken), pipe.skipped) == (expected, []), kind
    """
    for kind, error in zip(kinds, child(code, *kinds, call=call), strict=True):
        assert error.startswith("node 'it")
        assert f"0.3 s to read {root / FILES[kind]}." in error


def test_time_between_batches_does_not_count(child):
    code = """
        expected = record(source("file", root))
        pipe = stalling("file", read_timeout=1, num_threads=2)
        stall(None)
        record(pipe)  # Now the size of a batch is known, so reads start at once.
        pipe.set_seed(2)
        stall("file")
        pipe.build()
        await_stall()
        time.sleep(1.1)
        threading.Timer(0.15, os.unlink, [link]).start()
        print([batch[1:] for batch in record(pipe)] == [batch[1:] for batch in expected])
    """
    assert child(code) == ["True"]


def test_ctrl_c_ends_a_stalled_read_and_the_pipeline_carries_on(child, device):
    kinds = ["file", "tfrecord"] if device == "cpu" else ["numpy"]
    code = """
        for kind in sys.argv[3:]:
            expected = record(source(kind, root))
            pipe = stalling(kind, read_timeout=None, device=sys.argv[2])
            loop, taken = iter(pipe), []
            try:
                when_stalled(lambda: os.kill(os.getpid(), signal.SIGINT))
                taken.extend(loop)
            except KeyboardInterrupt:
                stall(None)
                print(record([*taken, *loop]) == expected)
    """
    assert child(code, device, *kinds) == ["True"] * len(kinds)


BUILDS = """
        import gzip, pathlib
        from rocal import fn
        from support import pipeline
        from rocal.runtime import watch
        watch._GRACE_SECONDS = 0
        at, readers = pathlib.Path(root), fn.readers
        (at / "list.txt").write_text("images/0001.jpg 0")
        (at / "a.gz").write_bytes(gzip.compress((at / "a.tfrecord").read_bytes()))

        def scanning():
            files = readers.file(at / "images", name="it")[0]
            return fn.decoders.image(files, decode_size_policy="max_size")

        def built(kind, **options):
            graph = {
                "list": lambda: readers.file(file_list=at / "list.txt", name="it"),
                "gzip": lambda: readers.tfrecord(at / "a.gz", name="it")["image"],
                "headers": scanning,
            }.get(kind)
            return len(pipeline(graph, **options) if graph else source(kind, root, **options))
"""
READ_TO_BUILD = {
    **{kind: FILES[kind] for kind in ("tfrecord", "webdataset", "numpy", "video")},
    "list": "list.txt",
    "gzip": "a.gz",
    "coco": "coco/annotations.json",
    "cifar10": "cifar/data_batch_1.bin",
    "headers": FILES["file"],
}
OPENED_TO_BUILD = {"file": "images", "sequence": "frames/a", "coco": READ_TO_BUILD["coco"]}


@pytest.mark.parametrize(
    ("call", "paths"), [("read", READ_TO_BUILD), ("open", OPENED_TO_BUILD)], ids=["read", "open"]
)
def test_a_stalled_build_times_out_or_is_interrupted(child, root, tmp_path, call, paths):
    code = f"""
        for kind, path in {paths}.items():
            stall(path)
            try:
                when_stalled(lambda: os.kill(os.getpid(), signal.SIGINT))
                built(kind, read_timeout=None)
            except KeyboardInterrupt:
                try:
                    built(kind, read_timeout=0.3)
                except ReadTimeoutError as error:
                    print(error)
            stall(None)
            assert built(kind)
        stall(path)
        with contextlib.suppress(ReadTimeoutError):  # The process exits with this read stuck.
            built(kind, read_timeout=0.05)
    """
    errors = child(BUILDS + code, call=call, ROCAL_CACHE_DIR=tmp_path / "cache")
    for path, error in zip(paths.values(), errors, strict=True):
        assert error.startswith("node 'it")
        assert f"0.3 s to read {root / path}." in error


def test_a_slow_build_does_not_time_out(child, tmp_path):
    code = """
        import pathlib
        from support.record_files import write_tfrecord
        from rocal import fn
        from support import pipeline
        at = pathlib.Path(root)
        (at / "long.txt").write_text(f"{'a' * 60}.jpg 0\\n" * 140_000)
        write_tfrecord(at / "long.tfrecord", [{"a": bytes(10_000)}] * 70)
        for name, graph in {
            "long.txt": lambda: fn.readers.file(file_list=at / "long.txt"),
            "long.tfrecord": lambda: fn.readers.tfrecord(at / "long.tfrecord").names,
        }.items():
            stall(name)
            started = time.monotonic()
            steps = len(pipeline(graph, batch_size=70, read_timeout=1))
            print(steps, time.monotonic() - started > 1)
    """
    assert child(code, STALL_SLOW=1) == ["2000 True", "1 True"]


def test_a_list_can_come_through_a_pipe(root):
    reader, writer = os.pipe()
    os.write(writer, b"images/0000.jpg 4\nimages/0001.jpg 5\n")
    os.close(writer)
    pipe = pipeline(lambda: fn.readers.file(root, file_list=f"/dev/fd/{reader}")[1], batch_size=2)
    assert [batch[0].numpy().tolist() for batch in pipe] == [[4, 5]]
    os.close(reader)


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="sanitizers abort when memory runs out")
def test_a_lack_of_memory_in_python_is_no_bad_sample(tmp_path, monkeypatch):
    import cv2

    class Hungry(list):
        def __getitem__(self, index):
            return bytes(1 << 62) if index == 20 else index

    def hungry(*arguments):
        cv2.resize(np.zeros((1, 1, 4)), (1 << 27, 1 << 27))

    monkeypatch.setattr(cv2, "imdecode", hungry)
    save_images(tmp_path, [picture(4, 4)], "bmp")
    for graph in (
        lambda: fn.external_source(samples=Hungry(range(24))),
        lambda: fn.decoders.image(fn.readers.file(tmp_path)[0]),
    ):
        with pytest.raises(MemoryError, match="out of host memory"):
            list(pipeline(graph, on_error="skip"))


def test_an_abandoned_read_keeps_its_buffer_until_it_comes_back(child):
    code = """
        pipe = stalling("file", read_timeout=0.1)
        with contextlib.suppress(ReadTimeoutError):
            list(pipe)
        pipe.close()
        gc.collect()
        print(pipe.stats()["host_bytes"] > 0)
        os.unlink(link)
        while pipe.stats()["host_bytes"]:
            pipe.close()
    """
    assert child(code) == ["True"]


def test_another_thread_can_close_a_stalled_pipeline(child):
    code = """
        when_stalled((pipe := stalling("file")).close)
        try:
            list(pipe)
        except RocalError as error:
            print(error)
    """
    assert child(code) == ["the pipeline is closed"]


def test_the_interpreter_exits_quietly_with_stalled_reads(child):
    code = """
        def consume(loop):
            with contextlib.suppress(RocalError):
                list(loop)

        alive = []
        for kind in ("file", "webdataset", "video"):
            loop = iter(pipe := source(kind, root, num_threads=2))
            alive.append([pipe, loop, next(loop), alive])
            stall(kind)
            pipe.set_epoch(5)
            threading.Thread(target=consume, args=[iter(pipe)], daemon=True).start()
            await_stall()
        print("done")
    """
    assert child(code) == ["done"]


def test_the_interpreter_exits_while_a_thread_is_blocked_in_a_python_source(child):
    code = """
        from rocal import fn
        from rocal.runtime import prefetch
        from support import pipeline
        prefetch._CLOSE_SECONDS = 0.1
        blocked = threading.Event()

        def samples():
            yield from range(100)
            blocked.set()
            threading.Event().wait()

        pipe = pipeline(lambda: fn.external_source(samples=samples()))
        threading.Thread(target=lambda: [None for _ in pipe], daemon=True).start()
        print(blocked.wait())
    """
    assert child(code) == ["True"]


def test_a_leased_file_is_waited_for_and_not_skipped(root):
    pipe = source("file", root, on_error="skip", read_timeout=0.2)
    expected, handler = record(source("file", root)), signal.signal(signal.SIGIO, signal.SIG_IGN)
    try:
        with open(root / FILES["file"], "r+b") as file:
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
            except OSError:
                pytest.skip("needs a file system with leases")
            with pytest.raises(ReadTimeoutError, match=r"0001\.jpg"):
                list(pipe)
    finally:
        signal.signal(signal.SIGIO, handler)
    assert (record(pipe), pipe.skipped) == (expected, [])


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "5"])
def test_a_timeout_is_a_positive_number(root, timeout):
    with pytest.raises(ArgumentError, match="read_timeout"):
        source("file", root, read_timeout=timeout)


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="sanitizers abort when memory runs out")
def test_out_of_host_memory_says_what_to_lower_and_skips_nothing(root):
    code = """
        import resource, sys
        from support.recipes import decoding
        from rocal import RocalError, fn

        def large(images):
            return fn.resize(images, size=(8000, 8000))

        def small(images):
            return fn.resize(large(images), size=(8, 8))

        options = {"num_threads": 1, "on_error": "skip"}
        pipes = [decoding(sys.argv[1], ops, **options) for ops in (large, small)]
        pipes.append(decoding(sys.argv[1], num_threads=4096))
        pipes[0].explain(), pipes[1].explain()  # Starts their threads.
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (160 << 20), resource.RLIM_INFINITY))
        for pipe in pipes:
            try:
                next(iter(pipe))
            except (MemoryError, RocalError) as error:
                print(type(error).__name__, error, pipe.skipped)
            pipe.close()
    """
    output, scratch, threads = python(code, root / "images").splitlines()
    for line in (output, scratch):
        assert line.startswith("MemoryError out of host memory")
        assert "Lower batch_size" in line
        assert line.endswith("[]")
    assert "Lower num_threads" in threads
