"""The libraries that read images print nothing for rocal, and still log the user's own calls."""

import io
import multiprocessing
import threading
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
import tifffile
from support import picture
from support.image_files import by_pillow, by_tifffile, decoded, refusal

from rocal.loaders.decoders.images.quiet import quiet_opencv

LOG = getattr(cv2.utils, "logging", cv2)
SILENT, ERROR, WARNING = 0, 2, 3


@pytest.fixture(autouse=True)
def _default_level():
    before = LOG.getLogLevel()
    LOG.setLogLevel(WARNING)
    yield
    LOG.setLogLevel(before)


def damaged_tiff():
    content = bytearray(by_pillow(picture(45, 51), "TIFF", compression="jpeg"))
    start = tifffile.TiffFile(io.BytesIO(content)).pages.first.dataoffsets[0]
    content[start + 2 : start + 40] = b"\xff\xc7" * 19
    return bytes(content)


def damaged_jpeg_2000():
    content = bytearray(by_pillow(picture(45, 51), "JPEG2000"))
    start = content.index(b"\xff\x52")  # The marker of the coding style.
    content[start + 4 : start + 12] = b"\xff" * 8
    return bytes(content)


@pytest.mark.parametrize("damaged", [damaged_tiff, damaged_jpeg_2000])
def test_opencv_prints_only_for_the_users_own_call(damaged, capfd):
    content = damaged()
    assert "damaged" in refusal(content)
    assert capfd.readouterr() == ("", "")
    assert LOG.getLogLevel() == WARNING
    cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_COLOR)
    assert capfd.readouterr().err


def test_tifffile_logs_only_the_users_own_call(caplog):
    content = bytearray(by_tifffile(pixels := picture(8, 8)))
    entry = tifffile.TiffFile(io.BytesIO(content)).pages.first.tags["Software"].offset
    content[entry + 8 : entry + 12] = b"\xff" * 4  # Its text lies past the end of the file.
    assert np.array_equal(decoded(bytes(content)), pixels)
    assert not caplog.records
    tifffile.imread(io.BytesIO(content))
    assert caplog.records


def test_the_last_thread_to_finish_restores_the_level():
    started, finish = threading.Event(), threading.Event()

    def decode():
        with quiet_opencv():
            started.set()
            assert finish.wait(10)

    with ThreadPoolExecutor(1) as pool:
        with quiet_opencv():
            pool.submit(decode)
            assert started.wait(10)
        assert LOG.getLogLevel() == SILENT
        finish.set()
    assert LOG.getLogLevel() == WARNING


def test_a_level_that_the_user_sets_during_a_decode_is_kept():
    with quiet_opencv():
        LOG.setLogLevel(ERROR)
    assert LOG.getLogLevel() == ERROR


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_process_that_is_forked_during_a_decode_has_the_users_level():
    context = multiprocessing.get_context("fork")
    level = context.Value("i", -1)
    child = context.Process(target=lambda: setattr(level, "value", LOG.getLogLevel()))
    with quiet_opencv():
        child.start()
    child.join(10)
    assert level.value == WARNING
