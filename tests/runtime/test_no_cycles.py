"""A batch's buffers go back to their pool at once, and do not wait for the garbage collector."""

import contextlib
import gc

import numpy as np
import pytest
from support import pipeline
from support.audio import save_sounds, speech_like
from support.recorded_pipelines import GRAPHS, write_data

from rocal import fn
from rocal.backends.memory import Buffer

pytestmark = pytest.mark.filterwarnings("ignore:.*samples are left out")


def decoded(root):
    return fn.resize(fn.decoders.image(fn.readers.file(root / "damaged")[0]), size=(16, 16))


def interleaved_files(root):
    return fn.decoders.image(fn.interleave([fn.readers.file(root / "damaged")[0] for _ in "ab"]))


def interleaved_images(root):
    return fn.interleave([decoded(root), fn.cache(decoded(root), max_bytes=3000)])


def cached(root):
    return fn.cache(decoded(root), max_bytes=3000)


def mosaic(root):
    return fn.mosaic(decoded(root), size=16)


def in_workers(root):
    return fn.python_function(decoded(root), function=np.flipud, num_workers=1)


def audio(root):
    return fn.spectrogram(fn.decoders.audio(fn.readers.file(root / "sounds")[0]))


NEWER = [interleaved_files, interleaved_images, cached, mosaic, in_workers, audio]
EVERY_GRAPH = GRAPHS | {graph.__name__: graph for graph in NEWER}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = write_data(tmp_path_factory.mktemp("cycles"))
    save_sounds(root / "sounds", [speech_like(3000, seed=n) for n in range(6)], "flac")
    return root


@pytest.mark.parametrize("name", EVERY_GRAPH)
def test_no_buffer_is_left_in_a_cycle(name, root, device):
    pipe = pipeline(lambda: EVERY_GRAPH[name](root), device=device, on_error="skip")
    with contextlib.closing(pipe.build()):
        gc.collect()
        gc.set_debug(gc.DEBUG_SAVEALL)
        try:
            assert sum(1 for _ in range(2) for _ in pipe)
            gc.collect()
            assert not sum(isinstance(each, Buffer) for each in gc.garbage)
        finally:
            gc.set_debug(0)
            gc.garbage.clear()
