"""A lack of memory or descriptors is never called a bad file, and what has passed is forgotten."""

import contextlib
import errno
import os
import resource

import cv2
import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, pipeline, samples, save_images
from support.every_source import KINDS, source, write_sources
from support.recipes import python, record

from rocal import DataError, RocalError, fn
from rocal.loaders.decoders import survey


@contextlib.contextmanager
def no_descriptors():
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (0, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, before)


def read_without_descriptors(root, kind):
    expected = record(source(kind, root))
    pipe, taken = source(kind, root, on_error="skip"), []
    failures = []
    with no_descriptors():
        try:
            len(pipe)
        except (OSError, RocalError) as error:
            failures.append(error)
    len(pipe)
    with no_descriptors():
        try:
            taken.extend(pipe)
        except (OSError, RocalError) as error:
            failures.append(error)
    assert failures, kind
    assert [getattr(error, "errno", error) for error in failures] == [errno.EMFILE] * len(failures)
    assert (record(taken or pipe), pipe.skipped) == (expected, []), kind


def test_without_descriptors_nothing_is_blamed_or_lost(tmp_path):
    """In a child, because NVIDIA's driver does not recover from a limit of no descriptors."""
    code = """
        import pathlib, runpy, sys
        check = runpy.run_path(sys.argv[1])["read_without_descriptors"]
        for kind in sys.argv[3:]:
            check(pathlib.Path(sys.argv[2]), kind)
            print(kind)
    """
    kinds = sorted(set(KINDS) - {"iterable"})
    assert python(code, __file__, write_sources(tmp_path), *kinds).splitlines() == kinds


@pytest.mark.skipif("LD_PRELOAD" in os.environ, reason="sanitizers abort when memory runs out")
def test_a_codec_that_runs_out_of_memory_blames_no_file(tmp_path):
    """Each try has a little more room, so that each of a codec's allocations fails in turn."""
    image = Image.new("RGB", (1500, 1500))
    formats = {"webp": {"lossless": True, "method": 0}, "gif": {}, "png": {}, "tga": {}, "jp2": {}}
    formats |= {"avif": {"speed": 10}, "tif": {"compression": "jpeg", "strip_size": 2**30}}
    for extension, options in formats.items():
        image.save(tmp_path / f"a.{extension}", **options)
    image.save(tmp_path / "a.jpg", progressive=True)
    code = """
        import os, pathlib, resource, sys
        from rocal import fn
        from rocal.loaders.decoders.images import decode
        from rocal.loaders.decoders.images.picture import Wanted, format_of
        from rocal.runtime.survey import survey
        from rocal.types import Color, DType
        from support import pipeline
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
        edges = []
        len(pipeline(lambda: edges.append(fn.readers.file(sys.argv[1])[0]) or edges[0]))
        [(_, files)] = survey(edges[0].node, range(8), 8, 1)
        for row, header in enumerate(files.samples["header"]):
            read = lambda: decode._read(files[row], header, Wanted(Color.RGB, DType.UINT8))
            read()
            used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
            for room in (2, 5, 8, 12, 18, 26):
                resource.setrlimit(resource.RLIMIT_AS, (used + (room << 20), -1))
                try:
                    read()
                    break
                except MemoryError:
                    print(format_of(header).replace(" ", ""))
                finally:
                    resource.setrlimit(resource.RLIMIT_AS, (-1, -1))
    """
    # Or malloc would keep what the first decode frees.
    short = python(code, tmp_path, MALLOC_MMAP_THRESHOLD_=65536, MALLOC_ARENA_MAX=1).split()
    assert len(set(short)) == 8


def test_a_codec_that_fails_once_is_tried_again(tmp_path, monkeypatch):
    """As when another thread has held the memory, and has since let go of it."""
    answers, original = [None], cv2.imdecode
    monkeypatch.setattr(cv2, "imdecode", lambda *a: answers.pop() if answers else original(*a))
    save_images(tmp_path, [picture(4, 4)], "bmp")
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.file(tmp_path)[0]), 1, on_error="skip")
    assert_same(samples(pipe), [picture(4, 4)])
    assert not answers


def test_a_codec_without_descriptors_loses_no_batch(tmp_path, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))

    save_images(tmp_path, [picture(4, 4)], "tif")
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.file(tmp_path)[0]), 1, on_error="skip")
    with monkeypatch.context() as patch:
        patch.setattr("tifffile.TiffFile", refuse)
        with pytest.raises(RocalError, match="Too many open files"):
            next(loop := iter(pipe))
    assert_same(samples(loop), [picture(4, 4)])


def test_a_survey_of_depth_that_could_read_nothing_is_not_remembered(tmp_path, monkeypatch):
    save_images(tmp_path, [np.full((4, 4), level, np.uint16) for level in (1000, 60000)])
    pipe = pipeline(lambda: fn.decoders.image(fn.readers.file(tmp_path)[0]), 1)
    with monkeypatch.context() as patch:
        patch.setattr(survey, "survey", lambda *arguments, **options: iter(()))
        with pytest.raises(DataError):
            list(pipe)
    pipe.set_epoch(7)
    assert [int(image.max()) for image in samples(pipe)] == [1000 >> 8, 60000 >> 8]
