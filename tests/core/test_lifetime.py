"""A pipeline starts once, whoever uses it first, and ends when it is dropped or closed."""

import contextlib
import gc
import sys
import threading
import time
import weakref
from pathlib import Path

import cv2
import numpy as np
import pytest
from support import class_folders, picture, pipeline, save_images
from support.recipes import decoding

from rocal import DataError, fn


def workers():
    count = 0
    for task in Path("/proc/self/task").iterdir():
        with contextlib.suppress(OSError):  # It has just ended.
            count += (task / "comm").read_text() == "rocal-worker\n"
    return count


def assert_workers_end(before):
    deadline = time.monotonic() + 10
    while workers() > before:
        assert time.monotonic() < deadline
        time.sleep(0.01)


class Trainer:
    """Its pipeline calls its own methods, so each leads to the other."""

    def __init__(self, root, device, fails):
        self.files, self.fails = sorted(root.rglob("*.jpg")), fails

        def graph():
            images = fn.decoders.image(fn.external_source(samples=self.samples))
            return fn.python_function(images, function=self.augment)

        self.pipe = pipeline(graph, 2, device=device)

    def samples(self):
        return iter(self.files * 4)

    def augment(self, image):
        if self.fails:
            raise ValueError("a bug")
        return image


@pytest.mark.parametrize("fails", [False, True])
def test_a_pipeline_that_leads_back_to_its_owner_is_collected(tmp_path, device, fails):
    gc.collect()
    before, trainer = workers(), Trainer(class_folders(tmp_path), device, fails)
    try:
        batch = next(iter(trainer.pipe))
    except DataError:
        batch = None
    assert (batch is None) == fails
    engine = weakref.ref(trainer.pipe.engine)
    del trainer, batch
    gc.collect()
    assert engine() is None
    assert_workers_end(before)


def test_a_failed_batch_in_flight_keeps_nothing_alive(tmp_path):
    for path in sorted(class_folders(tmp_path).rglob("*.jpg"))[2:]:
        path.write_bytes(b"")

    def validate():
        model, pipe = np.zeros(1), decoding(tmp_path, batch_size=2)
        with pytest.raises(DataError):
            list(pipe)
        return weakref.ref(model), weakref.ref(pipe.engine)

    references = validate()
    gc.collect()
    assert [reference() for reference in references] == [None, None]


def test_two_threads_may_use_a_pipeline_first():
    gc.collect()
    interval, before = sys.getswitchinterval(), workers()
    sys.setswitchinterval(1e-6)
    try:
        for _ in range(30):
            pipe = pipeline(lambda: fn.external_source(samples=iter(np.arange(40))))
            barrier = threading.Barrier(2)
            other = threading.Thread(target=lambda p=pipe, b=barrier: (b.wait(), p.build()))
            other.start()
            barrier.wait()
            seen = [number for (numbers,) in pipe for number in numbers.numpy().tolist()]
            other.join()
            pipe.close()
            assert seen == list(range(40))
            assert_workers_end(before)
    finally:
        sys.setswitchinterval(interval)


@pytest.mark.filterwarnings("error::pytest.PytestUnraisableExceptionWarning")
def test_a_pipeline_may_be_collected_on_its_own_thread(tmp_path, monkeypatch, device):
    decoding_now, dropped, collected = (threading.Event() for _ in range(3))
    decode = cv2.imdecode

    def collecting(*arguments):
        if not decoding_now.is_set():
            decoding_now.set()
            dropped.wait(10)
            gc.collect()
            collected.set()
        return decode(*arguments)

    gc.collect()
    before, root = workers(), save_images(tmp_path, [picture(8, 8)] * 12, "bmp")
    monkeypatch.setattr(cv2, "imdecode", collecting)
    pipe = decoding(root, batch_size=2, num_threads=1, device=device).build()
    pipe.engine.cycle, engine = pipe, weakref.ref(pipe.engine)
    with pipe.engine.backend.active():
        while not decoding_now.wait(0.01):
            [flight.advance(None) for flight in pipe.engine.prefetcher.scheduler.flights]
    gc.disable()
    try:
        del pipe
        dropped.set()
        assert collected.wait(10)
    finally:
        gc.enable()
    assert engine() is None
    assert_workers_end(before)
