"""Which clips the video reader cuts, and what it says about them."""

import contextlib
import copy
import pickle
import shutil
from fractions import Fraction

import numpy as np
import pytest
from support import assert_same, pipeline, samples
from support.video_files import decoded, error, read, reading, reference, rows, write_video

from rocal import DataError, GraphError, Pipeline, fn

pytestmark = pytest.mark.usefixtures("quick_workers")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """a.mp4 has 12 frames and b.mp4 has 5, at 10 a second."""
    folder = tmp_path_factory.mktemp("videos")
    write_video(folder / "a.mp4", 12, rate=10)
    write_video(folder / "b.mp4", 5, rate=10, seed=1)
    (folder / "notes.md").write_text("Not a video.")
    return folder


def numbers(found):
    return [row[1].tolist() for row in found]


def starts(found):
    return [(int(row[2]), int(row[1][0])) for row in found]


@pytest.mark.parametrize(
    ("length", "options", "expected"),
    [
        (3, {}, [[s, s + 1, s + 2] for s in range(10)]),
        (3, {"step": 4, "stride": 2}, [[0, 2, 4], [4, 6, 8]]),
        (2, {"stride": 11}, [[0, 11]]),
        (5, {"step": 0, "stride": 0}, [[0, 1, 2, 3, 4], [5, 6, 7, 8, 9]]),
        (4, {"stride": 5}, [[0, 5, 10, 11]]),
        (3, {"sampling": "uniform"}, [[2, 6, 10]]),
        (24, {"sampling": "uniform"}, [[n // 2 for n in range(24)]]),
        (3, {"frame_rate": 5, "step": 3}, [[0, 2, 4], [6, 8, 10]]),
        (5, {"frame_rate": 4}, [[0, 2, 5, 7, 10]]),
        (4, {"frame_rate": 20, "step": 18}, [[0, 0, 1, 1], [9, 9, 10, 10]]),
    ],
)
def test_the_frames_of_each_clip(root, length, options, expected):
    found = read(root / "a.mp4", length, **options)
    assert numbers(found) == expected
    frames = reference(root / "a.mp4")
    assert_same([row[0] for row in found], frames[expected], 1)  # Fixed-point rounding.


def test_random_clips_are_seeded_fresh_and_reach_every_start(root):
    def epochs(count, batch_size=2, seed=1):
        pipe = reading(root, 3, batch_size, {"seed": seed}, sampling="random", stride=4)
        with contextlib.closing(pipe):
            return [row for _ in range(count) for row in rows(pipe)]

    found = epochs(40)
    assert {tuple(n) for n in numbers(found[::2])} == {(s, s + 4, s + 8) for s in range(4)}
    assert {tuple(n) for n in numbers(found[1::2])} == {(0, 4, 4)}
    frames = reference(root / "a.mp4")
    assert max(error(row[0], frames[row[1]]) for row in found[::2]) <= 1  # Fixed-point rounding.
    assert numbers(epochs(8, 1)) == numbers(found[:16]) != numbers(epochs(8, seed=2))


def test_short_videos(root):
    assert numbers(read(root, 7, step=7)) == [list(range(7)), [0, 1, 2, 3, 4, 4, 4]]
    with pytest.warns(UserWarning, match=r"b\.mp4 with 5"):
        assert starts(read(root, 7, step=5, short_videos="drop")) == [(0, 0), (0, 5)]
    for length, policy in [(7, "raise"), (13, "drop")]:
        with pytest.raises(DataError, match=f"under the {length} frames"):
            read(root, length, short_videos=policy)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["a.mp4", "b.MP4"], [0, 1]),
        (["10/a.mp4", "10/b.mp4", "7/a.mp4"], [10, 10, 7]),
        (["3/a.mp4", "jump/a b.mp4", "run/é:1.mp4"], [0, 1, 2]),
    ],
)
def test_folders(root, tmp_path, names, labels):
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(root / "b.mp4", tmp_path / name)
    assert [(row[4], row[2]) for row in read(tmp_path, 5)] == list(zip(names, labels, strict=True))


@pytest.mark.parametrize(
    ("part", "by_frame", "expected"),
    [
        ("", False, range(12)),
        ("3 7", True, range(3, 7)),
        ("9", True, range(9, 12)),
        ("9 0", True, range(9, 12)),
        ("9 99", True, range(9, 12)),
        ("0.3 0.7", False, range(3, 7)),
        ("0.25 0.75", False, range(3, 7)),
        ("1 1.2", False, range(10, 12)),
    ],
)
def test_listed_ranges(root, tmp_path, part, by_frame, expected):
    (listed := tmp_path / "list.txt").write_text(f"\na.mp4 -4 {part}\n")
    found = read(root, file_list=listed, file_list_frame_num=by_frame)
    assert starts(found) == [(-4, start) for start in expected]


def test_a_list_is_relative_to_its_folder_and_may_repeat_a_video(tmp_path):
    write_video(tmp_path / "take 1.mp4")
    (tmp_path / "list.txt").write_text('"take 1.mp4" 5 0 2\ntake 1.mp4 6 10\n')
    assert starts(read(tmp_path / "list.txt", 2, file_list_frame_num=True)) == [(5, 0), (6, 10)]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("", "lists no videos"),
        ("a.mp4", "line 1"),
        ("a.mp4 0 5 5", "line 1"),
        ("a.mp4 0 9", "no frame in the listed range"),
        ("a.mp4 0 0 0.05", "no frame in the listed range"),
    ],
)
def test_bad_lists(root, tmp_path, line, cause):
    (tmp_path / "list.txt").write_text(line)
    with pytest.raises(DataError, match=cause):
        read(root, file_list=tmp_path / "list.txt")


@pytest.mark.parametrize(
    "options", [{"times": [50, 51, 52, 60, 61, 80]}, {"rate": Fraction(30000, 1001)}]
)
def test_timestamps_are_the_true_ones(tmp_path, options):
    path = write_video(tmp_path / "a.mp4", 6, **options)
    ((_, _, _, times, _),) = read(path, 6)
    assert times == pytest.approx([frame.time for frame in decoded(path)])


def test_frame_rate_takes_the_frame_that_is_showing(tmp_path):
    path = write_video(tmp_path / "a.mp4", 6, rate=10, times=[50, 51, 52, 57, 58, 60])
    assert numbers(read(path, 6, frame_rate=5)) == [[0, 2, 2, 2, 4, 5]]


def test_shuffles_and_shards_permute_whole_clips(root):
    every = starts(read(root, 2, step=2))
    with contextlib.closing(reading(root, 2, step=2, random_shuffle=True)) as pipe:
        first, second = starts(rows(pipe)), starts(rows(pipe))
    assert every != first != second
    assert sorted(first) == sorted(second) == every
    shards = [starts(read(root, 2, step=2, num_shards=2, shard_id=n)) for n in range(2)]
    assert [len(shard) for shard in shards] == [4, 4]
    assert sorted(shards[0] + shards[1]) == every
    assert starts(read(root, 2, step=2, num_shards=2)) == every  # As in rocAL.


@pytest.mark.parametrize("how", ["state", "pickle", "deepcopy"])
@pytest.mark.parametrize("sampling", ["sliding", "random"])
def test_a_run_can_be_resumed_or_copied(root, how, sampling):
    pipe, twin = (reading(root, 2, 1, sampling=sampling, random_shuffle=True) for _ in range(2))
    rows(pipe)
    next(iter(pipe))
    pipe.load_state_dict(state := pipe.state_dict())
    if how == "state":
        twin.load_state_dict(state)
    else:
        twin = pickle.loads(pickle.dumps(pipe)) if how == "pickle" else copy.deepcopy(pipe)
    with contextlib.closing(pipe), contextlib.closing(twin):
        expected, found = rows(pipe), rows(twin)
        assert len(found) == len(pipe) - 1
    assert starts(found) == starts(expected)
    assert_same([row[0] for row in found], [row[0] for row in expected])


def test_video_resize_is_video_then_resize(root):
    def graph():
        clips, labels = fn.readers.video_resize(2, 20, 32, file_root=root)
        return clips, labels, clips.frame_numbers

    def by_hand():
        clips = fn.readers.video(2, file_root=root, step=3, stride=3)
        return fn.resize(clips, resize_width=20, resize_height=32)

    found = rows(pipeline(graph))
    assert [(row[1], *row[2]) for row in found] == [(0, 0, 3), (0, 3, 6), (0, 6, 9), (1, 0, 3)]
    assert_same([row[0] for row in found], samples(pipeline(by_hand)))


def test_overlapping_clips_share_their_decoding(root):
    with contextlib.closing(reading(root / "a.mp4", 5, 8)) as pipe:
        epochs = 20  # Enough to outweigh what is prefetched.
        assert sum(len(rows(pipe)) for _ in range(epochs)) == 8 * epochs
        decodes = pipe.stats()["video_frames"]
    assert decodes % 12 == 0
    assert 12 * epochs <= decodes < 24 * epochs  # Unshared, an epoch would take 40.


@pytest.mark.parametrize(
    "wrong",
    [
        *({"sequence_length": value} for value in (0, 2.5, "3", None)),
        *({"step": value} for value in (-1, 1.5)),
        *({"stride": value} for value in (-1, "", [])),
        *({"frame_rate": value} for value in (0, float("nan"), "5")),
        *({"file_root": value} for value in ("", 3)),
        {"sampling": "dense"},
        {"step": 2, "sampling": "random"},
        {"stride": 2, "sampling": "uniform"},
        {"short_videos": "loop"},
        {"image_type": "RAW"},
        {"normalized": True},
        {"adjust_orientation": "no"},
        {"file_list_frame_num": "yes"},
        {"decoder_mode": "fast"},
    ],
    ids=str,
)
@pytest.mark.parametrize("reader", ["video", "video_resize"])
def test_wrong_arguments(root, reader, wrong):
    arguments = {"sequence_length": 2, "file_root": root} | wrong
    if reader == "video_resize":
        arguments["resize_shorter"] = 8
    with pytest.raises(GraphError, match=next(iter(wrong))):
        pipeline(lambda: getattr(fn.readers, reader)(**arguments)).build()


def test_a_rocal_script(root, device):
    pipe = Pipeline(batch_size=3, num_threads=1, device_id=0, rocal_cpu=device == "cpu")
    with pipe:
        pipe.set_outputs(fn.readers.video(sequence_length=4, file_root=str(root), step=4))
    pipe.build()
    a, b = reference(root / "a.mp4"), reference(root / "b.mp4")
    for frames, labels, names in [
        (a, [0, 0, 0], b"0#a.mp4_00#a.mp4_40#a.mp4_8"),
        (np.concatenate([b[:4]] * 3), [1, 1, 1], b"1#b.mp4_0" * 3),
    ]:
        assert pipe.rocal_run() == 0
        (tensor,) = pipe.get_output_tensors()
        assert tensor.dimensions() == [3, 4, 32, 48, 3]
        tensor.copy_data(copied := np.zeros((12, 32, 48, 3), np.uint8))
        assert error(copied, frames) <= 1  # Fixed-point rounding.
        assert pipe.get_image_labels().tolist() == labels
        assert pipe.get_image_name(pipe.get_image_name_length(np.zeros(3, np.int32))) == names
    assert pipe.rocal_run() != 0
    pipe.rocal_release()
