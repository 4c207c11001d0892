"""Whatever a signal handler raises comes out of next(), and costs no batch."""

import gc
import inspect
import itertools
import json
import os
import sys
import traceback

import numpy as np
import pytest
from support import class_folders, pipeline
from support.every_source import KINDS, source, write_sources
from support.recipes import decoding, python, record, training

from rocal import fn
from rocal._interrupts import interrupt_in
from rocal.plugin.generic import ROCALClassificationIterator


class Preempted(OSError, RuntimeError, ValueError, LookupError):
    """Nearly any `except` would catch this."""


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("interrupts"), 12)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("sources"))


def next_unless_interrupted(loop, moment, kind, on_interrupt):
    """[batch], or [] at the end, or None. Python runs handlers as it enters a function, and after
    it has called one in C. This raises at the `moment`th of those places in rocal."""
    places, fired, own = itertools.count(), [], sys._getframe()

    def hook(frame, event, argument):
        enters = event == "call" and not frame.f_code.co_flags & inspect.CO_GENERATOR
        ours = frame is not own and frame.f_globals["__name__"].startswith("rocal.")
        if (enters or event == "c_return") and ours and next(places) == moment:
            fired.append(traceback.format_stack(frame, 5))
            on_interrupt()
            raise kind

    taken = []
    # Python drops an interrupt that comes while the collector ends a generator, or calls JAX back.
    gc.disable()
    sys.setprofile(hook)
    try:
        for batch in loop:
            taken = [batch]
            break
    except kind:
        return None
    finally:
        sys.setprofile(None)
        gc.enable()
    assert not fired, "this interrupt was swallowed:\n" + "".join(fired[0])
    return taken


def interrupted_epochs(loader, pipe, epochs, stride, summary=record):
    """Tries for each batch with an interrupt at ever later places, until there is none left."""
    kinds, found, interrupts = itertools.cycle([KeyboardInterrupt, Preempted]), [], 0
    for epoch in range(epochs):
        loop, steps = Resumable(iter(loader)), 0

        def check_state():
            state = pipe.state_dict()
            assert (state["epoch"], state["step"]) in [(epoch, steps), (epoch + 1, 0)]  # noqa: B023

        moments = itertools.count(0, stride)
        while (
            taken := next_unless_interrupted(loop, next(moments), next(kinds), check_state)
        ) != []:
            interrupts += taken is None
            if taken:
                found += summary(taken)
                steps, moments = steps + 1, itertools.count(len(found), stride)
    assert interrupts > 5 * epochs
    return found


class Resumable:
    """rocAL's iterators would move on in __iter__."""

    def __init__(self, loop):
        self.loop = loop

    def __iter__(self):
        return self

    def __next__(self):
        return self.loop.__next__()


def test_an_interrupt_at_any_place_costs_no_batch(root, device):
    expected = training(root, device=device)
    pipe = training(root, device=device, prefetch_queue_depth=1)
    record(pipe)  # Compiling is slow, and is not what this is about.
    pipe.set_epoch(0)
    stride = 3 if device == "cpu" else 97
    assert interrupted_epochs(pipe, pipe, 1, stride) == record(expected)


@pytest.mark.parametrize("kind", KINDS)
def test_that_holds_for_every_source(sources, kind):
    expected, pipe = source(kind, sources), source(kind, sources)
    stride = 211 if kind == "video" else 23  # An interrupt may cost a worker process.
    assert interrupted_epochs(pipe, pipe, 2, stride) == record(expected) + record(expected)


def test_that_holds_for_a_one_shot_iterator_and_a_python_function():
    def graph():
        numbers = fn.external_source(samples=iter(np.arange(40)))
        return fn.python_function(numbers, function=lambda number: 2 * number)

    pipe = pipeline(graph, 8, on_error="skip")
    found = interrupted_epochs(pipe, pipe, 1, 5, lambda batches: list(batches[0][0].numpy()))
    assert found == list(range(0, 80, 2))


def test_a_one_shot_iterator_keeps_the_samples_that_building_took():
    for moment in range(120):  # Its pass is opened within these.
        loop = iter(pipeline(lambda: fn.external_source(samples=iter(np.arange(16))), 8))
        assert next_unless_interrupted(Resumable(loop), moment, KeyboardInterrupt, list) is None
        assert [number for batch in loop for number in batch[0].numpy()] == list(range(16))


@pytest.mark.parametrize("plugin", ["rocAL", "torch"])
def test_that_holds_through_loaders(root, plugin):
    def labels(batches):
        return [batch[1].tolist() for batch in batches]

    make = ROCALClassificationIterator
    if plugin == "torch":
        make = pytest.importorskip("rocal.plugin.pytorch").TorchLoader
    pipe = training(root, prefetch_queue_depth=1)
    assert interrupted_epochs(make(pipe), pipe, 1, 7, labels) == labels(make(training(root)))


def test_real_signals_at_random_moments_lose_and_repeat_no_batch(root, device):
    """ROCAL_TEST_INTERRUPTS sets their number."""
    code = """
        import random, signal, sys
        from support.recipes import record, training
        class Preempted(OSError, RuntimeError): pass
        count, sent, caught, batches = int(sys.argv[3]), 0, 0, []
        def handler(*unused):
            global sent
            del unused
            sent += 1
            raise [KeyboardInterrupt, SystemExit, Preempted][sent % 3]
        signal.signal(signal.SIGALRM, handler)
        reader = {"shard_size": 10**7}
        loop = iter(training(sys.argv[1], reader, batch_size=2, device=sys.argv[2]))
        found = record([next(loop)])
        chance, longest = random.Random(0), 4e-3
        while caught < count:
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, longest))
                for batch in loop:
                    batches.append(batch)
                    assert sent == caught, "an interrupt was swallowed"
            except (KeyboardInterrupt, SystemExit, Preempted):
                caught += 1
            longest = 4e-3 if batches[1:] else 1.5 * longest  # A slow device needs longer.
            found += record(batches[:-1])
            del batches[:-1]  # The last is let go of inside the loop.
        found += record(batches)
        expected = zip(found, training(sys.argv[1], reader, batch_size=2))
        print(sent, len(found) > 1, all([each] == record([batch]) for each, batch in expected))
    """
    count = int(os.environ.get("ROCAL_TEST_INTERRUPTS", 200 if device == "cpu" else 30))
    assert python(code, root, device, count) == f"{count} True True"


def test_a_handler_may_save_close_and_exit(root):
    code = """
        import json, random, signal, sys
        from support.recipes import training
        def handler(number, frame):
            states.append(pipe.state_dict()["step"])
            pipe.close()
            sys.exit(0)
        signal.signal(signal.SIGALRM, handler)
        states, counts, chance = [], [], random.Random(0)
        for _ in range(60):
            loop, taken = iter(pipe := training(sys.argv[1], {"shard_size": 10**7})), []
            try:
                signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-5, 5e-3))
                for batch in loop:
                    taken.append(batch)
            except SystemExit:
                counts.append(len(taken))
        threads = open("/proc/self/status").read().split("Threads:")[1].split()[0]
        print(json.dumps([states == counts, len(counts), int(threads)]))
    """
    assert json.loads(python(code, root, OPENBLAS_NUM_THREADS=1)) == [True, 60, 1]


def test_an_interrupt_in_the_users_own_function_is_no_bad_sample(root):
    code = """
        import signal, sys
        from support.recipes import decoding
        from rocal import fn
        def handler(number, frame):
            signal.signal(number, signal.SIG_DFL)
            raise RuntimeError("preempted")
        signal.signal(signal.SIGUSR1, handler)
        calls = []
        def function(image):
            calls.append(1)
            if len(calls) == 3:
                signal.raise_signal(signal.SIGUSR1)
            return image
        called = lambda images: fn.python_function(images, function=function)
        pipe = decoding(sys.argv[1], called, on_error="skip")
        try:
            list(pipe)
        except RuntimeError as error:
            print(error, sum(batch.valid.sum() for batch in pipe), pipe.skipped)
    """
    assert python(code, root) == "preempted 12 []"


def test_an_interrupt_that_the_user_is_handling_is_not_raised_again(tmp_path):
    (class_folders(tmp_path) / "class0/0000.jpg").write_bytes(b"")
    pipe = decoding(tmp_path, lambda x: fn.python_function(x, function=np.negative))
    try:
        raise KeyboardInterrupt
    except KeyboardInterrupt:
        with pytest.raises(Exception, match=r"0000\.jpg") as raised:
            list(pipe)
    assert interrupt_in(raised.value) is None
