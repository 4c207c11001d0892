"""Bad videos, the cache of indexes, and the lives of worker processes."""

import contextlib
import errno
import gc
import os
import random
import resource
import select
import shutil
import signal
import socket
import stat
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pathlib import Path

import av
import numpy as np
import pytest
from support import ROOT, assert_same
from support.video_files import (
    error,
    frames_of,
    index_of,
    read,
    reading,
    reference,
    rows,
    spoil_packet,
    write_video,
)

from rocal import DataError, ReadTimeoutError, RocalError
from rocal._cache import read_entry, write_entry
from rocal.graph.open_file import OnDisk
from rocal.loaders.decoders.video import worker
from rocal.loaders.decoders.video import workers as pool
from rocal.loaders.decoders.video.index import FOLDER, VideoIndex, index_path
from rocal.loaders.decoders.video.messages import (
    OUT_OF_DESCRIPTORS,
    OUT_OF_MEMORY,
    READY,
    Decoding,
    Indexing,
    Job,
)
from rocal.runtime.processes import SharedMemory, new_message

TESTS = ROOT / "tests"


@pytest.fixture(autouse=True)
def cache(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(folder))
    return folder / FOLDER


@pytest.fixture
def video(tmp_path):
    return write_video(tmp_path / "good.mp4")


def answer(video, task, *memory, pulse=lambda: None):
    """What a worker would say is wrong."""
    with new_message(Job(OnDisk(str(video)), task)) as message:
        reply, index = worker.answer([message.fileno(), *memory], pulse)
    if index:
        index.close()
    return reply.problem


def halve(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


FAST_START = {"muxer": {"movflags": "faststart"}}
DAMAGE = {
    "empty.mp4": ({}, lambda path: path.write_bytes(b""), "is empty"),
    "garbage.mp4": ({}, lambda path: path.write_bytes(b"garbage " * 99), "Invalid data"),
    "missing.mp4": ({}, Path.unlink, "No such file"),
    "pipe.mp4": ({}, lambda path: (path.unlink(), os.mkfifo(path)), "not a regular file"),
    "headless.mp4": ({}, halve, "Invalid data"),
    "cut.mp4": (FAST_START, halve, "cut short|stops after"),
    "cut.mkv": ({}, halve, "stops after"),
    "nipped.mkv": ({}, lambda path: path.write_bytes(path.read_bytes()[:-400]), "stops after"),
    "spoilt.mp4": ({}, spoil_packet, "packet 7 is damaged"),
    "spoilt.mkv": ({}, spoil_packet, "packet 7 is damaged"),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_bad_video_is_reported_or_replaced(tmp_path, video, name):
    options, damage, cause = DAMAGE[name]
    damage(write_video(tmp_path / name, 90, **options))
    (listed := tmp_path / "list.txt").write_text(f"good.mp4 0\n{name} 1 0 12\n")
    options = {"file_list_frame_num": True, "name": "clips"}
    with pytest.raises(DataError, match=rf"node 'clips.*{name}: .*({cause})"):
        read(listed, 12, **options)
    with contextlib.closing(reading(listed, 12, pipe={"on_error": "skip"}, **options)) as pipe:
        (batch,) = pipe
        assert [record.path for record in pipe.skipped] == [str(tmp_path / name)]
    assert (batch.valid.tolist(), batch[2].numpy().tolist()) == ([True, False], [0, 0])
    assert_same(list(batch[0]), [reference(video)] * 2, 1)  # Fixed-point rounding.


def test_damage_spoils_only_the_clips_that_depend_on_it(tmp_path):
    path = write_video(tmp_path / "a.mp4", 18)
    expected = reference(path)
    spoil_packet(path)
    with contextlib.closing(reading(path, 6, step=6, pipe={"on_error": "skip"})) as pipe:
        (batch,) = pipe
    assert batch.valid.tolist() == [True, False, True]
    assert error(batch[0].numpy(), expected[batch[1].numpy()]) <= 1  # Fixed-point rounding.


def test_skipping_decodes_only_the_stand_ins_frames(tmp_path):
    paths = [write_video(tmp_path / f"{number}.mp4", 12, seed=number) for number in range(6)]
    spoil_packet(paths[2])
    with contextlib.closing(reading(tmp_path, 12, 3, {"on_error": "skip"})) as pipe:
        pipe.engine.open().maker.in_flight = 0  # So that only this batch is counted.
        batch = next(iter(pipe))
        assert batch.valid.tolist() == [True, True, False]
        assert pipe.stats()["video_frames"] == 12 * len({2, *batch.indices})
        whole = [reading(paths[index], 12, 1) for index in batch.indices]
        assert_same(list(batch[0]), [next(iter(each))[0][0] for each in whole])


def test_mutated_videos_are_read_or_skipped_with_a_cause(tmp_path):
    rng = random.Random(0)
    kinds = {"mp4": {}, "mkv": {}, "ts": {}, "avi": {"codec": "mpeg4"}}
    kinds["webm"] = {"codec": "libvpx-vp9"}
    for extension, options in kinds.items():
        original = write_video(tmp_path / f"good.{extension}", 6, **options).read_bytes()
        for number in range(60):
            content = bytearray(original)
            for _ in range(rng.randint(1, 6)):  # Headers are at either end.
                at = rng.randrange(min(len(content), rng.choice([300, 900, 99999])))
                content[at * rng.choice([1, -1])] = rng.randrange(256)
            (tmp_path / f"{number}.{extension}").write_bytes(content)
    pipe = reading(tmp_path, 3, 8, {"on_error": "skip"}, sampling="uniform")
    with contextlib.closing(pipe):
        assert len(rows(pipe)) == 305
    assert 10 < len(pipe.skipped) < 300
    assert not [r for r in pipe.skipped if "good" in Path(r.path).name or "crashed" in r.reason]


@pytest.mark.parametrize(
    ("failure", "cause"),
    [
        (ValueError("odd size"), "ValueError: odd size"),
        (av.error.MemoryError(errno.ENOMEM, "an absurd header"), "an absurd header"),
        (MemoryError(), OUT_OF_MEMORY),
        (OSError(errno.ENOMEM, "no room"), OUT_OF_MEMORY),
        (av.error.OSError(errno.EMFILE, "too many"), OUT_OF_DESCRIPTORS),
    ],
)
def test_any_failure_in_a_worker_gives_its_cause(monkeypatch, video, failure, cause):
    def fail(*arguments):
        raise failure

    monkeypatch.setattr(worker, "scan", fail)
    assert cause in answer(video, Indexing(None))


def test_the_index_is_cached_and_renewed(tmp_path, video, cache):
    expected = frames_of(video)
    assert list(tmp_path.iterdir()) == [video]
    (entry,) = cache.iterdir()
    stored, inode = entry.read_bytes(), entry.stat().st_ino
    assert error(frames_of(video), expected) == 0
    assert entry.stat().st_ino == inode
    for damage in (halve, Path.unlink):
        damage(entry)
        assert error(frames_of(video), expected) == 0
        assert entry.read_bytes() == stored
    write_video(video, 7, seed=1)
    assert error(frames_of(video), reference(video)) <= 1  # Fixed-point rounding.


def test_the_cache_may_be_deleted_under_a_pipeline(video, cache):
    with contextlib.closing(reading(video)) as pipe:
        assert len(pipe) == 3  # Indexes it, and decodes nothing.
        shutil.rmtree(cache)
        assert_same([row[0][0] for row in rows(pipe)], reference(video), 1)  # Rounding.


def test_a_cache_that_cannot_be_written_to(video, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(video / "cache"))  # Even root cannot make this.
    assert error(frames_of(video), reference(video)) <= 1  # Fixed-point rounding.


def test_a_cache_that_fills_up(tmp_path, video, cache):
    """It takes one video's index and not the other's."""
    other = write_video(tmp_path / "other.mp4", seed=1)
    index_path(cache, OnDisk(str(other))).mkdir(parents=True)
    expected = np.concatenate([reference(video), reference(other)])
    assert error(frames_of(tmp_path), expected) <= 1  # Fixed-point rounding.
    assert index_path(cache, OnDisk(str(video))).is_file()


@pytest.mark.parametrize("at_build", [False, True])
def test_a_video_that_comes_back_is_read_again(tmp_path, video, at_build):
    shutil.copy(video, other := tmp_path / "other.mp4")
    (listed := tmp_path / "list.txt").write_text("good.mp4 0\nother.mp4 1\n")
    pipe = reading(listed, 2, 2, {"on_error": "skip"}, sampling="uniform")
    with contextlib.closing(pipe):
        if not at_build:
            len(pipe)
        away = other.rename(tmp_path / "away")
        assert [batch.valid.tolist() for batch in pipe] == [[True, False]]
        away.rename(other)
        pipe.set_epoch(50)
        (batch,) = pipe
    assert (batch.valid.tolist(), batch[2].numpy().tolist()) == ([True, True], [0, 1])
    assert error(*batch[0].numpy()) == 0


def test_a_video_whose_clips_were_not_counted_says_so(tmp_path, video):
    (listed := tmp_path / "list.txt").write_text("good.mp4 0\nlate.mp4 1\n")
    with contextlib.closing(reading(listed, 2, 1)) as pipe:
        assert len(pipe) == 11 + 1
        shutil.copy(video, tmp_path / "late.mp4")
        with pytest.raises(DataError, match=r"late\.mp4: .*when the pipeline was built \(No such"):
            rows(pipe)


def test_a_video_that_changes_under_a_pipeline(video):
    with contextlib.closing(reading(video)) as pipe:
        assert len(pipe) == 3  # Indexes it, and decodes nothing.
        write_video(video, 7)
        with pytest.raises(DataError, match="has changed"):
            rows(pipe)


def rebuild_in_place(path):
    """Another video of the same size and modification time, whose packets lie elsewhere."""
    status, other = (
        path.stat(),
        write_video(path.with_name("other.mp4"), 12, params="qp=45", seed=1),
    )
    path.write_bytes(other.read_bytes().ljust(status.st_size, b"\0"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert path.stat().st_size == status.st_size


def test_a_video_that_is_rebuilt_at_the_same_size_and_time(video):
    frames_of(video)
    with contextlib.closing(reading(video)) as pipe:
        assert len(pipe) == 3  # Indexes it, and decodes nothing.
        rebuild_in_place(video)
        with pytest.raises(DataError, match="has changed"):
            rows(pipe)
    assert error(frames_of(video), reference(video)) <= 1  # Fixed-point rounding.


def test_a_video_whose_contents_stay_may_be_touched_or_copied_over(video):
    expected = frames_of(video)
    with contextlib.closing(reading(video)) as pipe:
        for change in (Path.touch, lambda path: os.replace(shutil.copy(path, f"{path}2"), path)):
            change(video)
            for _ in range(3):  # Past the batches that were prefetched.
                assert error(np.concatenate([row[0] for row in rows(pipe)]), expected) == 0


@pytest.mark.parametrize(("change", "problem"), [("rebuild", "has changed"), ("chmod", "")])
def test_a_video_that_changes_in_the_middle_of_a_request(
    monkeypatch, video, cache, change, problem
):
    task = Decoding(index_of(video), {0: 0})
    changes = [rebuild_in_place if change == "rebuild" else lambda path: path.chmod(0o600)]

    def change_and_decode(*arguments, original=worker.decode_frames):
        while changes:
            changes.pop()(video)
        return original(*arguments)

    monkeypatch.setattr(worker, "decode_frames", change_and_decode)
    with video.with_name("frame").open("wb") as memory:
        found = answer(video, task, memory.fileno())
    assert problem in found if problem else found == ""


def test_the_index_is_as_private_as_its_video(video, cache):
    frames_of(video)
    assert [stat.S_IMODE(p.stat().st_mode) for p in (cache, *cache.iterdir())] == [0o700, 0o600]


def test_a_version_1_entry_is_not_trusted(video, cache):
    """It does not say which track it is of, and its stamp misses a file that was rebuilt."""
    old = VideoIndex.from_bytes(read_entry(TESTS / "fixtures/video-index-v1.bin"))
    rebuild_in_place(video)
    old = replace(old, stamp=[video.stat().st_size, video.stat().st_mtime_ns])
    for folder in (cache.with_name("video-index-v1"), cache):
        write_entry(index_path(folder, OnDisk(str(video))), old.to_bytes())
    assert error(frames_of(video), reference(video)) <= 1  # Fixed-point rounding.


@pytest.mark.parametrize("version", [1, 3])
def test_every_version_of_the_index_is_still_read(version):
    """They are of `write_video` with its defaults."""
    index = VideoIndex.from_bytes(read_entry(TESTS / f"fixtures/video-index-v{version}.bin"))
    assert (index.track, len(index.stamp)) == (0, 2 if version == 1 else 4)
    assert (index.codec, index.access, index.size) == ("h264", "direct", [32, 48])
    assert index.frames["key"].tolist() == [0] * 6 + [6] * 6
    assert index.frames["packet"].tolist() == [0, 2, 3, 1, 5, 4, 6, 8, 9, 7, 11, 10]
    assert index.frames["time"] == pytest.approx([n / 25 for n in range(12)])
    offsets, sizes = index.packets["offset"], index.packets["size"]
    assert (offsets + sizes)[:-1].tolist() == offsets[1:].tolist()


def children(parent):
    found = set()
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            if int(status.read_text().rpartition(")")[2].split()[1]) == parent:
                found.add(int(status.parent.name))
    return found


@pytest.fixture
def workers():
    """Lists the processes that the test has started."""
    gc.collect()
    before = children(os.getpid())
    return lambda: children(os.getpid()) - before


def test_a_worker_that_is_out_of_memory_skips_nothing(tmp_path, workers):
    # The second video is past the prefetched batches, and too large for any memory left over.
    write_video(tmp_path / "a.mp4", 20)
    write_video(tmp_path / "b.mp4", 1, (2048, 2048))
    with contextlib.closing(reading(tmp_path, 1, 1, {"on_error": "skip"})) as pipe:
        loop = iter(pipe)
        next(loop)
        (process,) = workers()
        allowed = resource.prlimit(process, resource.RLIMIT_AS)
        resource.prlimit(process, resource.RLIMIT_AS, (1, allowed[1]))
        with pytest.raises(MemoryError, match="out of host memory"):
            list(loop)
        resource.prlimit(process, resource.RLIMIT_AS, allowed)
        pipe.set_epoch(9)
        assert (len(rows(pipe)), pipe.skipped) == (21, [])


def test_a_worker_that_is_out_of_descriptors_skips_nothing(video, workers):
    with contextlib.closing(reading(video, 1, 1, {"on_error": "skip"})) as pipe:
        taken = [next(loop := iter(pipe))]
        (process,) = workers()
        allowed = resource.prlimit(process, resource.RLIMIT_NOFILE)
        resource.prlimit(process, resource.RLIMIT_NOFILE, (3, allowed[1]))
        with pytest.raises(OSError, match="a video worker ran out of file descriptors"):
            taken.extend(loop)
        resource.prlimit(process, resource.RLIMIT_NOFILE, allowed)
        assert (len([*taken, *loop]), pipe.skipped) == (12, [])


@pytest.fixture
def signalled(monkeypatch):
    """Each new worker is sent the signals in this list, before it has started."""
    signals, original = [], pool._Worker.__init__

    def start(self):
        original(self)
        for number in signals:
            self.process.send_signal(number)

    monkeypatch.setattr(pool._Worker, "__init__", start)
    return signals


@pytest.mark.parametrize("built", [False, True])
def test_a_worker_that_stalls_while_starting_times_out(video, signalled, monkeypatch, built):
    with contextlib.closing(reading(video, pipe={"read_timeout": 0.3})) as pipe:
        if built:
            len(pipe)
        signalled.append(signal.SIGSTOP)
        monkeypatch.setattr(pool, "_START_SECONDS", 0)
        with pytest.raises(ReadTimeoutError, match=r"good\.mp4, whose worker .* not started"):
            rows(pipe)


def test_workers_that_are_killed_while_starting_blame_no_video(video, signalled):
    signalled.append(signal.SIGKILL)
    with contextlib.closing(reading(video, pipe={"on_error": "skip"})) as pipe:
        with pytest.raises(RocalError, match="could not start"):
            len(pipe)
        signalled.clear()
        assert (len(rows(pipe)), pipe.skipped) == (12, [])


def test_closing_ends_the_workers_of_a_build(video, signalled, workers):
    signalled.append(signal.SIGSTOP)
    pipe, errors = reading(video), []

    def build():
        with pytest.raises(RocalError) as raised:
            len(pipe)
        errors.append(str(raised.value))

    (builder := threading.Thread(target=build, daemon=True)).start()
    while not workers():
        time.sleep(0.01)
    pipe.close()
    builder.join(60)
    assert (errors, workers()) == (["the pipeline is closed"], set())


def test_shared_memory_outlives_a_buffer_in_a_cycle():
    with contextlib.closing(SharedMemory()) as pool:
        cycle = [pool.take(1)]  # As the traceback of a batch's error may make.
        cycle.append(cycle)
        del cycle
        gc.collect()
        assert not pool.take(1).owner[0].closed


def test_a_scan_tells_of_its_progress(video):
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    with ours, theirs:
        assert answer(video, Indexing(None), pulse=worker._Pulse(theirs)) == ""
        assert ours.recv(100, socket.MSG_DONTWAIT) == READY


def test_a_killed_worker_loses_nothing(video, workers):
    expected, found = reference(video), []
    with contextlib.closing(reading(video, 1, 1)) as pipe:
        for number, batch in enumerate(pipe):
            found.append(batch[0][0][0])
            if number == 1:
                (process,) = workers()
                os.kill(process, signal.SIGKILL)
        assert process not in workers()
    assert_same(found, expected, 1)  # Fixed-point rounding.


@pytest.mark.parametrize("closed", [True, False], ids=["closed", "collected"])
def test_workers_end_with_their_pipeline(video, workers, closed):
    pipe = reading(video)
    batch = next(iter(pipe))
    assert workers()
    if closed:
        pipe.close()
    else:
        del pipe
        gc.collect()
    assert not workers()
    assert error(batch[0].numpy()[:, 0], reference(video)[:4]) <= 1  # Fixed-point rounding.


def test_processes_and_descriptors_are_bounded(tmp_path, video, workers):
    for number in range(200):
        shutil.copy(video, tmp_path / f"{number}.mp4")
    before = len(os.listdir("/proc/self/fd"))
    with contextlib.closing(reading(tmp_path, 2, 4, {"num_threads": 2}, sampling="random")) as pipe:
        assert len(rows(pipe)) == 201
        assert len(workers()) == 2
        assert max(len(os.listdir(f"/proc/{process}/fd")) for process in workers()) < 12
        assert len(os.listdir("/proc/self/fd")) < before + 40  # Two for each buffer in flight.
    assert len(os.listdir("/proc/self/fd")) <= before


@contextlib.contextmanager
def script(video, code):
    """Runs a file that has no __main__ guard, once it has taken a batch."""
    (path := video.with_suffix(".py")).write_text(
        "import os, sys\nfrom support.video_files import *\n"
        f"pipe = reading({str(video)!r}, 1, 1)\nloop = iter(pipe)\nnext(loop)\n{code}"
    )
    paths = os.pathsep.join([str(TESTS), *sys.path])
    with subprocess.Popen(
        [sys.executable, path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"PYTHONPATH": paths},
    ) as process:
        yield process


def test_workers_end_when_their_parent_is_killed(video):
    with script(video, "print(flush=True)\ninput()") as parent:
        parent.stdout.readline()
        assert children(parent.pid)
        parent.kill()
        # Workers share this pipe, so it ends when they do. The limit only stops a hang.
        assert select.select([parent.stdout], [], [], 60)[0]
        assert parent.stdout.read() == ""


def test_both_sides_of_a_fork_carry_on(video):
    code = f"""
if child := os.fork():
    assert os.waitpid(child, 0)[1] == 0
print(error(np.array([batch[0][0][0] for batch in loop]), reference({str(video)!r})[1:]) <= 1)
"""
    with script(video, code) as parent:
        assert parent.stdout.read().split() == ["True", "True"]
        assert parent.wait() == 0
