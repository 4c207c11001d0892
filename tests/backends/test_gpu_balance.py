"""How files are shared out between the host's threads and the GPU."""

import time
from types import SimpleNamespace

import numpy as np
import pytest
from support import assert_same, picture, pipeline, samples
from support.image_files import by_pillow
from support.jpeg_files import encode, save_files

from rocal import fn
from rocal.backends.gpu import balance

MS = 1e-3


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(balance, "time", clock)
    return clock


def taken(balanced, host, gpu, spare=0):
    """Times are in milliseconds."""
    return sorted(balanced.for_host(np.multiply(host, MS), np.multiply(gpu, MS), spare * MS))


@pytest.mark.parametrize(
    ("host", "gpu", "spare", "expected"),
    [
        ([1], [2], 0, [0]),
        ([2], [1], 0, []),
        ([1] * 99 + [10], [2] * 99 + [30], 0, [99]),  # The GPU would wait for one slow file.
        ([3] * 99 + [30], [1] * 99 + [10], 0, []),  # And here the host would.
        ([3] * 99 + [30], [1] * 99 + [10], 5000, range(100)),  # Unless nothing waits for either.
        ([30, 4, 5, 6, 7, 8, 9, 10], [3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 1], 10, [5, 6, 7]),
    ],
)
def test_what_four_threads_take(clock, host, gpu, spare, expected):
    assert taken(balance.Balance(4), host, gpu, spare) == list(expected)


def test_the_host_takes_no_more_until_it_has_caught_up(clock):
    balanced, batch = balance.Balance(4), ([3] * 100, [1] * 100, 20)
    assert len(taken(balanced, *batch)) == 18
    assert not taken(balanced, *batch)
    clock.now += 20 * MS
    assert len(taken(balanced, *batch)) == 18


def test_a_slow_host_gets_less_and_is_tried_again(clock):
    balanced, counts = balance.Balance(4), []
    for slowness in [2] * 7 + [100] * 4 + [1] * 12:
        clock.now += 1
        counts.append(len(taken(balanced, [3] * 100, [1] * 100, 20)))
        if counts[-1]:
            balanced.note(1, slowness)
    assert (counts[0], counts[6], min(counts), counts[-1]) == (18, 9, 0, 18)


def mixed_files():
    pictures = [picture(40 + n, 60 - n, n) for n in range(24)]
    savers = [encode, lambda p: encode(p, progressive=True)]
    savers += [lambda p: by_pillow(p, "PNG"), lambda p: by_pillow(p, "WebP")]
    return [savers[n % 4](pixels) for n, pixels in enumerate(pictures)]


def test_any_division_of_a_mixed_batch_gives_the_hosts_pixels(tmp_path, gpu, monkeypatch):
    rng, files = np.random.default_rng(0), mixed_files()
    files[5] = files[5][:700] + files[5][-2:]
    save_files(tmp_path, files)
    monkeypatch.setattr(
        balance.Balance,
        "for_host",
        lambda _, host, *rest: np.flatnonzero(rng.random(len(host)) < 0.5),
    )

    def graph():
        files = fn.readers.file(tmp_path, random_shuffle=True)[0]
        return fn.random_resized_crop(fn.decoders.image(files), size=16)

    on_cpu, on_gpu = (pipeline(graph, 12, each, on_error="skip") for each in ("cpu", gpu))
    for _ in range(3):
        assert_same(samples(on_gpu), samples(on_cpu))
    assert 0.3 < on_gpu.stats()["decoded_on_host"] / on_gpu.stats()["decoded_on_gpu"] < 3


def test_a_slow_loop_gives_the_host_time_for_every_file(tmp_path, gpu):
    save_files(tmp_path, [file for file in mixed_files() if file.startswith(b"\x89PNG")] * 60)
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.file(tmp_path)[0]), 12, gpu)
    counts = []
    for _ in pipe:
        counts.append(pipe.stats()["decoded_on_gpu"])
        time.sleep(0.02)
    assert counts[15] == counts[-1]
