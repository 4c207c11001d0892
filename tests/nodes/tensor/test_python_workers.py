"""python_function(num_workers=): the same batches, from other processes."""

import errno
import itertools
import os
import random
import signal
import socket
import time
import types

import cv2
import numpy as np
import pytest
import torch
from support import outputs, picture, pipeline, save_images
from support.recipes import python, record

import rocal
from rocal import DataError, GraphError, RocalError, fn
from rocal.runtime.seeding import generators_in

COUNT = 12
SHARED = np.random.default_rng(0)


def children():
    with open(f"/proc/self/task/{os.getpid()}/children") as file:
        return set(file.read().split())


def on_indices(function, workers=2, count=COUNT, call=None, **options):
    def graph():
        indices = fn.readers.table({"index": np.arange(count)})["index"]
        return fn.python_function(indices, function=function, num_workers=workers, **call or {})

    return pipeline(graph, **options)


def scribble(image, name, rng):
    time.sleep(0.005 * (len(image) % 3 == 0))  # Later samples overtake this one.
    image[rng.integers(len(image)) :] //= 2
    return image[:, ::-2], name.upper()


def scribble_all(images, names, rng):
    return tuple(zip(*map(scribble, images, names, rng), strict=True))


@pytest.mark.parametrize("batched", [False, True])
def test_workers_give_what_this_process_would_in_order(backend, tmp_path, batched):
    # Some requests are large enough to be mapped, and some are read.
    save_images(tmp_path, [picture(10 + n, 9 if n % 2 else 2400, n) for n in range(7)], "bmp")

    def batches(workers):
        def graph():
            files = fn.readers.file(tmp_path, random_shuffle=True)[0]
            images = fn.decoders.image(files)
            options = {"batch_processing": batched, "pass_rng": True, "num_workers": workers}
            function = scribble_all if batched else scribble
            made = fn.python_function(
                images, files.names, function=function, num_outputs=2, **options
            )
            return fn.flip(made[0], vertical=1), made[1], images

        return record(pipeline(graph, 3, **backend))

    assert batches(2) == batches(None)


class Drawing:
    """It keeps generators as Albumentations' transforms do, in objects that it holds."""

    def __init__(self):
        self.steps = [{"numpy": np.random.default_rng(), "python": random.Random()}]
        self.old, self.torch = np.random.RandomState(), torch.Generator()

    def __call__(self, index):
        own = [each.random() for each in (*self.steps[0].values(), self.old, SHARED)]
        own += [torch.rand((), generator=each).item() for each in (self.torch, None)]
        return [*own, random.random(), np.random.rand()]


def drawing(workers, **options):
    return on_indices(
        Drawing(), workers, call={"outputs": {"dtype": "float64", "shape": [8]}}, **options
    )


def test_every_generator_follows_the_seed_and_not_the_workers():
    pipe = drawing(1)
    first, second = record(pipe), record(pipe)
    assert [batch[3:] for batch in first] != [batch[3:] for batch in second]
    assert record(drawing(0)) == record(drawing(3)) == first != record(drawing(1, seed=2))
    assert len(set(np.ravel(outputs(drawing(2))))) == 8 * COUNT
    list(itertools.islice(stopped := drawing(2), 1))
    (resumed := drawing(1)).load_state_dict(stopped.state_dict())
    assert record(resumed) == first[1:]


@pytest.mark.parametrize("workers", [None, 0])
def test_only_the_default_uses_up_the_programs_own_draws(workers):
    expected = random.Random(4)
    random.seed(4)
    [drawn] = outputs(on_indices(lambda index: random.getrandbits(30), workers))
    if workers is None:
        assert drawn == [expected.getrandbits(30) for _ in range(COUNT)]
    assert random.random() == expected.random()


@pytest.mark.parametrize("batched", [False, True])
def test_all_workers_run_at_once_and_end_with_the_pipeline(tmp_path, batched):
    def meet(index):
        (tmp_path / str(os.getpid())).touch()
        while len(os.listdir(tmp_path)) < 6:
            time.sleep(0.001)
        return 0 * index + os.getpid()

    before, call = children(), {"batch_processing": batched}
    [processes] = outputs(on_indices(meet, 6, 16, call, batch_size=2, read_timeout=20))
    assert len(set(map(int, processes)) - {os.getpid()}) == 6
    assert children() <= before


def test_workers_see_the_function_as_it_is_in_each_epoch():
    strength = [1]
    pipe = on_indices(lambda index: strength[0], count=4)
    assert [batch[0][0] for batch in pipe] == [1]
    strength[0] = 2
    assert [batch[0][0] for batch in pipe] == [2]


def failing(index):
    return 1 // (int(index) - 9)


def test_an_exception_is_a_bad_sample_with_its_cause():
    with pytest.raises(DataError, match=r"python_function.*row 9.*ZeroDivisionError") as raised:
        list(on_indices(failing))
    assert "in failing" in raised.value.__cause__.__notes__[0]
    skipping, expected = (on_indices(failing, n, on_error="skip") for n in (2, None))
    assert record(skipping) == record(expected)
    assert [each.index for each in skipping.skipped] == [9]


@pytest.mark.parametrize(
    "end", [lambda: os.kill(os.getpid(), signal.SIGKILL), lambda: os._exit(0)], ids=["kill", "exit"]
)
def test_a_worker_that_dies_is_reported_and_blames_no_sample(end):
    pipe = on_indices(lambda index: end() if index == 10 else index, on_error="skip")
    with pytest.raises(RocalError, match=r"python_function.*ended while it made sample 10"):
        list(pipe)
    assert not pipe.skipped


def test_a_worker_that_hangs_times_out():
    before = children()
    pipe = on_indices(lambda index: time.sleep(60 * (index == 10)) or 0, read_timeout=0.3)
    with pytest.raises(RocalError, match=r"python_function.*sample 10"):
        list(pipe)
    pipe.close()
    assert children() <= before


def test_opencv_works_after_this_process_has_used_its_threads():
    image = picture(600, 600)

    def blurred(index):
        return cv2.GaussianBlur(image, (9, 9), 2).sum()

    expected = blurred(0)
    assert outputs(on_indices(blurred, count=2, read_timeout=20)) == [[expected] * 2]


def test_requests_wait_while_the_system_has_no_room_for_them(monkeypatch):
    calls, send = itertools.count(), socket.send_fds

    def sometimes(*arguments):
        if next(calls) % 3 < 2:
            raise OSError(errno.ETOOMANYREFS, "Too many references")
        return send(*arguments)

    monkeypatch.setattr(socket, "send_fds", sometimes)
    assert outputs(on_indices(lambda index: -index)) == [[-n for n in range(COUNT)]]


def test_a_script_needs_no_main_guard():
    code = """
        from rocal import fn
        from support import pipeline
        print("started")
        rows = lambda: fn.readers.table({"n": [0, 1, 2, 3]})["n"]
        graph = lambda: fn.python_function(rows(), function=lambda n: n**2, num_workers=2)
        print([batch[0].numpy().tolist() for batch in pipeline(graph)])
    """
    assert python(code).splitlines() == ["started", "[[0, 1, 4, 9]]"]


def test_a_transform_has_no_workers():
    with pytest.raises(GraphError, match="Leave out num_workers"):
        rocal.transform(lambda files: fn.python_function(files, function=abs, num_workers=1))


def test_a_wrong_count_is_refused():
    with pytest.raises(GraphError, match="num_workers must be a whole number from 0"):
        on_indices(abs, -1).build()


helpers = types.ModuleType("helpers")
helpers.noise = types.ModuleType("helpers.noise")
helpers.noise.rng, helpers.noise.helpers = np.random.default_rng(0), helpers


def test_a_generator_in_another_module_is_found():
    def function(image):
        return image + helpers.noise.rng.random()

    assert generators_in(function) == [helpers.noise.rng.bit_generator]
