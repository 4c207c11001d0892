"""A pipeline starts once, whoever uses it first, and ends when it is dropped or closed."""

import gc
import os
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from support import class_folders, pipeline
from support.recipes import decoding

from rocal import DataError, fn


def workers():
    tasks = Path("/proc/self/task")
    return sum(
        (tasks / each / "comm").read_text() == "rocal-worker\n" for each in os.listdir(tasks)
    )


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
    assert (batch is None, workers() > before) == (fails, True)
    engine = weakref.ref(trainer.pipe.engine)
    del trainer, batch
    gc.collect()
    assert engine() is None
    assert workers() == before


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
            assert (seen, workers()) == (list(range(40)), before)
    finally:
        sys.setswitchinterval(interval)
