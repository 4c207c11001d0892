"""Which frames fn.decoders.video takes: by a rule, by number and by time."""

import contextlib
import pickle

import av
import numpy as np
import pytest
from support import outputs, pipeline
from support.video_files import decoded, error, read, reference, rgb, write_video
from support.video_sources import table_of

from rocal import DataError, GraphError, fn

pytestmark = pytest.mark.usefixtures("quick_workers")

ROUNDING = 1
FRAMES = 30


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    """Its first frame is at 20 s, and the others follow every 0.04 s."""
    return write_video(
        tmp_path_factory.mktemp("one") / "a.mkv", FRAMES, times=range(500, 500 + FRAMES)
    )


def chosen(video, columns=None, pipe=None, **decoder):
    """Each row's frame numbers and padding. A string in `decoder` may name one of the columns."""
    columns = columns or {"unused": [0]}

    def graph():
        rows = table_of(video, **columns)
        given = {
            k: rows[v] if isinstance(v, str) and v in columns else v for k, v in decoder.items()
        }
        clips = fn.decoders.video(rows["video"], **given)
        return clips, clips.frame_numbers, clips.padded

    clips, numbers, padded = outputs(pipeline(graph, **{"num_threads": 1} | (pipe or {})))
    whole = reference(video)
    for clip, own in zip(clips, numbers, strict=True):
        assert error(clip, whole[own]) <= ROUNDING
    return np.array(numbers).tolist(), np.array(padded).tolist()


def test_frames_by_number_in_any_order(video, backend):
    wanted = np.random.default_rng(0).integers(0, FRAMES, (9, 5))
    assert chosen(video, {"n": wanted}, backend, frames="n") == (wanted.tolist(), [[0] * 5] * 9)


def test_offsets_in_frames_are_padded_at_either_end(video):
    numbers, padded = chosen(video, {"n": [0, 10, 28]}, frames="n", offsets=[-2, 0, 1, 2])
    assert numbers == [[0, 0, 1, 2], [8, 10, 11, 12], [26, 28, 29, 29]]
    assert padded == [[1, 0, 0, 0], [0, 0, 0, 0], [0, 0, 0, 1]]


def test_times_take_the_nearest_frames(video):
    times = np.float32([[20, 20.039, 20.059], [20.065, 21.16, 21.199]])
    assert chosen(video, {"t": times}, timestamps="t")[0] == [[0, 1, 1], [2, 29, 29]]


def test_offsets_in_seconds_stay_within_start_and_end(video):
    columns = {"t": [20.4, 20.76], "from": [0.4, 0.4], "to": [0.8, 0.8]}
    found = chosen(video, columns, timestamps="t", offsets=[-0.04, 0, 0.04], start="from", end="to")
    assert found == ([[10, 10, 11], [18, 19, 19]], [[1, 0, 0], [0, 0, 1]])


def test_any_times_on_an_uneven_clock_match_a_search_of_pyavs_frames(tmp_path):
    rng = np.random.default_rng(0)
    path = write_video(tmp_path / "a.mp4", 40, times=np.cumsum(rng.choice([1, 1, 2, 9], 40)))
    shown = np.array([frame.time for frame in decoded(path)])
    times = rng.uniform(shown[0], shown[-1], (20, 6))
    distances = np.abs(times[..., None] - shown)
    numbers = np.array(chosen(path, {"t": times}, timestamps="t")[0])
    found = np.take_along_axis(distances, numbers[..., None], 2)[..., 0]
    assert (found <= distances.min(axis=2) + 0.002).all()  # Containers round to a millisecond.


def test_a_readers_timestamps_find_its_frames_again(video):
    def graph():
        clips = fn.readers.video(3, file_root=video, sampling="random", stride=4)
        files = fn.readers.file(video.parent, file_filters="*.mkv")[0]
        return clips.frame_numbers, fn.decoders.video(
            files, timestamps=clips.timestamps
        ).frame_numbers

    first, second = outputs(pipeline(graph))
    assert first[0].tolist() == second[0].tolist()


def test_the_lerobot_episode(data, device):
    [table], [path] = (list(data("tables/lerobot").rglob(each)) for each in ("*.parquet", "*.mp4"))
    offsets = [-1, -0.1, 0, 0.2]

    def graph():
        rows = fn.readers.table(table, file_root=path.parent)
        files = rows.files("episode_0000{episode_index}.mp4")
        view = fn.decoders.video(files, timestamps=rows["timestamp"], offsets=offsets)
        return view, view.padded, rows["frame_index"]

    with av.open(str(path)) as container:
        frames = [rgb(frame) for frame in container.decode(video=0)]
    found = outputs(pipeline(graph, device=device))
    assert found[2] == list(range(20))
    for clip, padded, number in zip(*found, strict=True):
        wanted = number + np.array([-30, -3, 0, 6])  # LeRobot counts in frames, at 30 a second.
        assert padded.tolist() == ((wanted < 0) | (wanted > 19)).tolist()
        assert error(clip, np.array([frames[n] for n in wanted.clip(0, 19)])) <= ROUNDING


def test_rules(video):
    assert chosen(video, sequence_length=3)[0] == [[5, 15, 25]]
    assert chosen(video, sequence_length=2, frame_rate=5)[0] == [[5, 20]]
    assert chosen(video, sequence_length=2, start=0.4, end=0.8)[0] == [[12, 17]]
    assert chosen(video, sequence_length=3, sampling="spaced", stride=2)[0] == [[12, 14, 16]]
    spaced = {"sequence_length": 2, "sampling": "spaced", "clips_per_video": 3}
    assert chosen(video, {"k": [0, 1, 2]}, clip_index="k", **spaced)[0] == [
        [0, 1],
        [14, 15],
        [28, 29],
    ]
    too_short = chosen(video, sequence_length=3, sampling="random", stride=20)
    assert too_short == ([[0, 20, 29]], [[0, 0, 1]])


def numbers_of(video, epoch=0, batch_size=50, **decoder):
    def graph():
        return fn.decoders.video(table_of(video, row=range(200))["video"], **decoder).frame_numbers

    pipe = pipeline(graph, batch_size)
    pipe.set_epoch(epoch)
    return np.array(outputs(pipe)[0])


def test_random_segments_take_any_frame_of_each_part(video):
    numbers = numbers_of(video, sequence_length=4, sampling="segments")
    parts = [range(7), range(7, 15), range(15, 22), range(22, 30)]
    assert [sorted({*column}) for column in numbers.T.tolist()] == [*map(list, parts)]
    assert abs(np.corrcoef(numbers.T)[0, 1]) < 0.25


@pytest.mark.parametrize("sampling", ["random", "segments"])
def test_draws_depend_on_the_epoch_and_not_on_the_batch(video, sampling):
    options = {"sequence_length": 4, "sampling": sampling}
    first = numbers_of(video, **options)
    assert (first == numbers_of(video, batch_size=7, **options)).all()
    assert (first != numbers_of(video, epoch=1, **options)).any()
    assert (first.min(), first.max()) == (0, FRAMES - 1)


def test_a_reader_gives_several_clips_of_each_video_with_their_numbers(tmp_path):
    paths = [write_video(tmp_path / f"{name}.mp4", count) for name, count in [("a", 24), ("b", 3)]]

    def graph():
        clips = fn.readers.video(4, file_root=tmp_path, sampling="spaced", clips_per_video=3)
        return clips, clips.frame_numbers, clips.padded, clips.video_index, clips.clip_index

    clips, numbers, padded, videos, ordinals = outputs(pipeline(graph))
    assert (videos, ordinals) == ([0, 0, 0, 1, 1, 1], [0, 1, 2, 0, 1, 2])
    assert [each[0] for each in numbers] == [0, 10, 20, 0, 0, 0]
    assert np.array(padded).tolist() == [[0] * 4] * 3 + [[0, 0, 0, 1]] * 3
    for clip, own, video in zip(clips, numbers, videos, strict=True):
        assert error(clip, reference(paths[video])[own]) <= ROUNDING


def test_readers_in_step_take_the_same_segments(video):
    def graph():
        return tuple(
            fn.readers.video(4, file_root=video, sampling="segments").frame_numbers for _ in "ab"
        )

    first, second = outputs(pipeline(graph))
    assert (
        first[0].tolist() == second[0].tolist() != read(video, 4, sampling="uniform")[0][1].tolist()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"frames": [3, 30]}, "it has the frames 0 to 29, and not 30"),
        ({"frames": -1, "offsets": [1]}, "and not -1"),
        ({"timestamps": 0}, r"its frames are from 20\.000 s to 21\.160 s, and not at 0\.000 s"),
        ({"timestamps": 21.21}, "and not at 21.210 s"),
        ({"timestamps": "nan"}, "and not at nan s"),
        ({"timestamps": 20, "offsets": "nan"}, "its offsets are not all finite"),
        ({"sequence_length": 2, "start": 5}, "no frame between a start of 5 s"),
        ({"sequence_length": 2, "end": "nan"}, "its start and end are 0 s and nan s"),
        ({"sequence_length": 31, "short_videos": "raise"}, "it has 30 frames, and a clip spans 31"),
        ({"sequence_length": 2, "sampling": "spaced", "clip_index": "one"}, "its clip_index is 1"),
    ],
)
def test_frames_that_a_video_lacks_make_a_bad_sample(video, arguments, message):
    with pytest.raises(DataError, match=rf"'decoders\.video' .*a\.mkv: .*{message}"):
        chosen(video, {"nan": [np.nan], "one": [1]}, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "give sequence_length, frames or timestamps"),
        ({"frames": 1, "timestamps": 1}, "not both"),
        ({"frames": []}, "at least one number"),
        ({"frames": [0.5]}, "whole number"),
        ({"frames": "half"}, "frames must have whole numbers"),
        ({"frames": [0, 1], "offsets": [0]}, "frames must have one number"),
        ({"frames": [0, 1], "sequence_length": 3}, "sequence_length is 3, and 2 frames are named"),
        ({"frames": [0], "stride": 2}, "stride does not apply"),
        ({"frames": 0, "offsets": list(range(20_000))}, "past .*sequence_length"),
        ({"sequence_length": 2, "offsets": [0]}, "offsets goes with"),
        ({"sequence_length": 2, "sampling": "sliding"}, "only fn.readers.video"),
        ({"sequence_length": 2, "sampling": "spaced", "clips_per_video": 2}, "needs clip_index"),
        ({"sequence_length": 2, "clips_per_video": 2}, 'goes with sampling="spaced"'),
        ({"sequence_length": 2, "short_videos": "drop"}, "'pad', 'raise'"),
        ({"sequence_length": 2, "start": -1}, "at least 0"),
        ({"sequence_length": 2, "output_dtype": "float16"}, "'uint8', 'uint16', 'float32'"),
        ({"sequence_length": 2, "square_pixels": "yes"}, "True or False"),
    ],
)
def test_wrong_arguments(video, arguments, message):
    with pytest.raises(GraphError, match=rf"'decoders\.video' .*{message}"):
        chosen(video, {"half": [0.5]}, **arguments)


def test_it_resumes_and_can_be_pickled(video):
    def make():
        def graph():
            files = table_of(video, row=range(12))["video"]
            return fn.decoders.video(files, 2, sampling="random")

        return pipeline(graph, num_threads=1)

    with (
        contextlib.closing(make()) as whole,
        contextlib.closing(pickle.loads(pickle.dumps(make()))) as other,
    ):
        next(loop := iter(whole))
        other.load_state_dict(whole.state_dict())
        assert (
            error(*(np.array([batch[0].numpy() for batch in each]) for each in (loop, other))) == 0
        )
