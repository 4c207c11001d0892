"""Two video readers of one pipeline take the same frames."""

import contextlib

import numpy as np
import pytest
from support import pipeline
from support.video_files import error, reference, rows, write_video

from rocal import DataError, fn

RANDOM = {"sequence_length": 4, "sampling": "random", "stride": 2}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    kinds = {"colour": (30, 10), "depth": (30, 25), "short": (29, 10), "fast": (60, 20)}
    for seed, (name, (count, rate)) in enumerate((kinds | {"cut": (15, 10)}).items()):
        write_video(folder / name / "a.mp4", count, (16, 16), rate=rate, seed=seed)
    return folder


def frame_numbers(root, *readers, epochs=40):
    """[epochs, frames] for each reader, which is a folder's name and the arguments."""

    def graph():
        return tuple(
            fn.readers.video(file_root=root / name, **options).frame_numbers
            for name, options in readers
        )

    with contextlib.closing(pipeline(graph, 1, seed=1)) as pipe:
        found = [row for _ in range(epochs) for row in rows(pipe)]
    return [np.array(column) for column in zip(*found, strict=True)]


def test_the_second_reader_has_the_frames_that_the_first_has_alone(root):
    """The depth video has as many frames, though it is tagged with another rate."""
    [alone] = frame_numbers(root, ("colour", RANDOM), epochs=5)
    assert len(set(alone[:, 0])) > 2

    def graph():
        return tuple(
            fn.readers.video(file_root=root / name, **RANDOM) for name in ("colour", "depth")
        )

    with contextlib.closing(pipeline(graph, 1, seed=1, num_threads=1)) as pipe:
        for numbers in alone:
            [clips] = rows(pipe)
            for clip, name in zip(clips, ("colour", "depth"), strict=True):
                assert error(clip, reference(root / name / "a.mp4")[numbers]) <= 1  # Rounding.


@pytest.mark.parametrize("options", [RANDOM, {"sequence_length": 7, "sampling": "uniform"}])
def test_videos_with_other_numbers_of_frames_are_matched_by_time(root, options):
    first, short, fast = frame_numbers(root, *((n, options) for n in ("colour", "short", "fast")))
    assert short.tolist() == np.minimum(first, 28).tolist()
    assert fast.tolist() == (2 * first).tolist()


def test_a_clip_of_another_span_starts_with_the_first_if_it_fits(root):
    longer = RANDOM | {"sequence_length": 12, "stride": 1}
    first, second = frame_numbers(root, ("colour", RANDOM), ("colour", longer))
    assert first[:, 0].max() > 18
    assert second.tolist() == (np.minimum(first[:, :1], 18) + np.arange(12)).tolist()


def test_videos_of_other_durations_need_independent_clips(root):
    with pytest.raises(DataError, match=r"cut/a.mp4: it lasts 1.40 s .* independent_clips=True"):
        frame_numbers(root, ("colour", RANDOM), ("cut", RANDOM))
    _, cut = frame_numbers(root, ("colour", RANDOM), ("cut", RANDOM | {"independent_clips": True}))
    assert set(cut[:, 0]) == set(range(9))


def test_an_independent_reader_draws_as_it_would_alone(root):
    own = RANDOM | {"name": "second", "independent_clips": True}
    first, second = frame_numbers(root, ("colour", RANDOM), ("colour", own))
    assert first.tolist() != second.tolist() == frame_numbers(root, ("colour", own))[0].tolist()
