"""The sequence reader, and ops on sequences."""

import random

import av
import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import DataError, GraphError, RocalError, fn
from rocal.backends.gpu import sub_batches

pytestmark = pytest.mark.usefixtures("quick_workers")

LENGTH = 3
SIZES = [(12, 17), (21, 9), (5, 30)]
CLIPS = [np.stack([picture(*size, seed) for seed in range(LENGTH)]) for size in SIZES]


def save_streams(root, streams, extension="png"):
    for index, frames in enumerate(streams):
        save_images(root / f"stream{index}", frames, extension)
    return root


def numbered(root, *lengths):
    """Every pixel of frame f of stream s is 100 * s + f."""
    streams = [
        [np.full((4, 6, 3), 100 * stream + frame, np.uint8) for frame in range(length)]
        for stream, length in enumerate(lengths)
    ]
    return save_streams(root, streams)


def levels(clips):
    return [clip[:, 0, 0, 0].tolist() for clip in clips]


def reading(root, ops=lambda clips: clips, reader=None, **options):
    reader = {"sequence_length": LENGTH, **(reader or {})}
    return pipeline(lambda: ops(fn.readers.sequence_reader(root, **reader)), **options)


def first_batch(root, ops=lambda clips: clips, **options):
    return next(iter(reading(root, ops, **options)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One stream for each of CLIPS."""
    return save_streams(tmp_path_factory.mktemp("clips"), CLIPS)


@pytest.fixture(scope="module")
def stills(tmp_path_factory):
    """For each frame number, a flat folder with that frame of every clip."""
    root = tmp_path_factory.mktemp("stills")
    return [save_images(root / str(f), [clip[f] for clip in CLIPS]) for f in range(LENGTH)]


@pytest.fixture(scope="module")
def jpegs(tmp_path_factory):
    sizes = [(1, 1), (33, 50), (45, 3), (64, 48), (20, 90)]
    streams = [[picture(*size, seed) for seed in range(LENGTH)] for size in sizes]
    return save_streams(tmp_path_factory.mktemp("jpegs"), streams, "jpg")


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    path = tmp_path_factory.mktemp("video") / "video.mp4"
    with av.open(path, "w") as container:
        stream = container.add_stream("mpeg4", rate=25, width=48, height=32)
        for seed in range(6):
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture(32, 48, seed))))
        container.mux(stream.encode())
    return path


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ({}, [[0, 1, 2], [3, 4, 5], [100, 101, 102]]),
        ({"step": 2}, [[0, 1, 2], [2, 3, 4], [4, 5, 6], [100, 101, 102], [102, 103, 104]]),
        ({"step": 1, "stride": 2}, [[0, 2, 4], [1, 3, 5], [2, 4, 6], [100, 102, 104]]),
        ({"sequence_length": 1, "step": 4}, [[0], [4], [100], [104]]),
    ],
)
def test_step_stride_labels_and_frame_numbers(tmp_path, backend, reader, expected):
    def ops(clips):
        return clips, clips.labels, clips.frame_numbers, clips.names

    pipe = reading(numbered(tmp_path, 7, 5), ops, reader, **backend)
    streams, numbers = np.divmod(expected, 100)
    assert levels(samples(pipe)) == expected
    assert_same(samples(pipe, 1), streams[:, 0])
    assert_same(samples(pipe, 2), numbers)
    assert samples(pipe, 3) == [f"stream{c[0] // 100}/{c[0] % 100:04}.png" for c in expected]


def test_streams_in_one_class_folder_share_a_label_and_no_sequence(tmp_path):
    numbered(tmp_path / "jump", 4, 4)
    numbered(tmp_path / "walk", 3)
    pipe = reading(tmp_path, lambda clips: (clips, clips.labels))
    assert levels(samples(pipe)) == [[0, 1, 2], [100, 101, 102], [0, 1, 2]]
    assert samples(pipe, 1) == [0, 0, 1]


def test_shuffled_shards_deal_out_whole_sequences(tmp_path):
    reader = {"step": 1, "random_shuffle": True, "num_shards": 2}
    numbered(tmp_path, 10, 10)
    shards = [reading(tmp_path, reader=reader | {"shard_id": rank}) for rank in range(2)]
    first, second = ([clip for pipe in shards for clip in levels(samples(pipe))] for _ in range(2))
    expected = [[start, start + 1, start + 2] for start in [*range(8), *range(100, 108)]]
    assert sorted(first) == sorted(second) == expected
    assert expected != first != second


def test_num_shards_alone_is_a_hint(tmp_path):
    pipe = reading(numbered(tmp_path, 6), reader={"num_shards": 2})
    assert levels(samples(pipe)) == [[0, 1, 2], [3, 4, 5]]


def test_remaining_count_is_in_sequences(tmp_path):
    pipe = reading(numbered(tmp_path, 12), batch_size=2)
    pipe.build()
    assert pipe.get_remaining_images() == 4


def test_short_stream_is_named(tmp_path):
    with pytest.raises(DataError, match="stream1 has 4 frames, and a sequence spans 5"):
        reading(numbered(tmp_path, 5, 4), reader={"stride": 2}).build()


@pytest.fixture(params=["not an image", "damaged"])
def bad_frame(request, tmp_path):
    """Frame 4 of 9 is bad. One kind is found when it is read, the other when it is decoded."""
    path = numbered(tmp_path, 9) / "stream0/0004.png"
    data = bytearray(path.read_bytes())
    start = data.index(b"IDAT") + 4
    data[start : start + 6] = b"\xff" * 6
    path.write_bytes(data if request.param == "damaged" else b"text")
    return tmp_path


def reverse(clips):
    return fn.sequence_rearrange(clips, new_order=[2, 1, 0])


@pytest.mark.parametrize("ops", [fn.copy, reverse])
def test_bad_frame_is_named(bad_frame, backend, ops):
    with pytest.raises(DataError, match=r"0004\.png"):
        samples(reading(bad_frame, ops, **backend))


@pytest.mark.parametrize("ops", [fn.copy, reverse])
def test_bad_frame_skips_its_whole_sequence(bad_frame, backend, ops):
    pipe = reading(bad_frame, ops, on_error="skip", **backend)
    (batch,) = pipe
    first, stand_in, last = map(sorted, levels(batch[0]))
    assert (first, last) == ([0, 1, 2], [6, 7, 8])
    assert stand_in in (first, last)
    assert batch.valid.tolist() == [True, False, True]
    assert [(bad.index, bad.path[-8:]) for bad in pipe.skipped] == [(1, "0004.png")]


OPS = {
    "resize": lambda x: fn.resize(x, resize_shorter=fn.random.uniform(range=[4, 20])),
    "random_resized_crop": lambda x: fn.random_resized_crop(x, size=(7, 6)),
    "crop": fn.crop,
    "center_crop": lambda x: fn.center_crop(x, crop=4),
    "flip": lambda x: fn.flip(x, horizontal=None, vertical=fn.random.coin_flip()),
    "pad": lambda x: fn.pad(x, border=1, fill_value=fn.random.uniform(range=[0, 255])),
    "brightness": fn.brightness,
    "brightness_fixed": lambda x: fn.brightness_fixed(x, brightness=fn.random.normal(mean=9)),
    "crop_mirror_normalize": lambda x: fn.crop_mirror_normalize(x, crop=4, mirror=None, std=3),
    "resize_mirror_normalize": lambda x: fn.resize_mirror_normalize(x, size=(5, 6), mirror=None),
    "cast": lambda x: fn.cast(x, "float16", rescale=True),
}


@pytest.mark.parametrize("name", OPS)
def test_op_on_a_sequence_is_the_op_on_each_frame(folder, stills, backend, name):
    """Clip i and still i have the same index, so the same draws."""
    frames = [run(still, OPS[name]) for still in stills]
    expected = [np.stack(clip) for clip in zip(*frames, strict=True)]
    assert_same(samples(reading(folder, OPS[name], **backend)), expected)


def test_brightness_per_frame(folder, backend):
    def ops(clips):
        gain = fn.random.uniform(clips, range=[0.5, 1.5], per_frame=True)
        shift = fn.random.uniform(clips, range=[0, 20])
        return fn.brightness(clips, brightness=gain, brightness_shift=shift), gain, shift

    clips, gains, shifts = first_batch(folder, ops, **backend)
    assert np.unique(gains).size == gains.numpy().size == len(CLIPS) * LENGTH
    assert shifts.numpy().shape == (len(CLIPS),)
    expected = [
        np.clip(clip * gain[:, None, None, None] + shift, 0, 255)
        for clip, gain, shift in zip(CLIPS, gains, shifts, strict=True)
    ]
    assert_same(list(clips), expected, tolerance=0.501)  # The reference is not rounded.


def test_crop_mirror_normalize_per_frame(folder, backend):
    def ops(clips):
        mirror = fn.random.coin_flip(clips, per_frame=True)
        x = fn.random.uniform(clips, range=[0, 1], per_frame=True)
        mean = fn.random.normal(clips, mean=100, stddev=10, per_frame=True)
        place = {"crop": (4, 5), "crop_pos_x": x, "crop_pos_y": 0}
        result = fn.crop_mirror_normalize(
            clips, mirror=mirror, mean=mean, std=[2, 4, 8], output_layout="NFCHW", **place
        )
        return result, mirror, x, mean

    clips, mirrors, xs, means = map(np.array, first_batch(folder, ops, **backend))
    assert (mirrors.min(axis=1) < mirrors.max(axis=1)).any()
    expected = np.empty((len(CLIPS), LENGTH, 3, 4, 5))
    for at in np.ndindex(len(CLIPS), LENGTH):
        frame = CLIPS[at[0]][at[1]]
        left = round(float(xs[at]) * (frame.shape[1] - 5))
        window = frame[:4, left : left + 5][:, :: -1 if mirrors[at] else 1]
        expected[at] = ((window - means[at]) / [2, 4, 8]).transpose(2, 0, 1)
    assert_same(clips, expected, tolerance=1e-4)  # float32's rounding.


def test_per_frame_draws_do_not_depend_on_the_batch_size(folder):
    def ops(clips):
        return fn.random.normal(clips, per_frame=True)

    assert_same(samples(reading(folder, ops, batch_size=1)), samples(reading(folder, ops)))


def test_per_frame_numbers_must_match_their_sequences(folder):
    def ops(clips):
        gain = fn.random.uniform(clips, range=[0, 1], per_frame=True)
        return fn.brightness(fn.sequence_rearrange(clips, new_order=[0, 1]), brightness=gain)

    with pytest.raises(GraphError, match="each of 3 frames, but this is for sequences of 2"):
        reading(folder, ops).build()
    with pytest.raises(GraphError, match="per_frame needs the sequences"):
        reading(folder, lambda clips: fn.random.uniform(per_frame=True)).build()


@pytest.mark.parametrize(("layout", "axes"), [("NFHWC", (0, 1, 2, 3)), ("NFCHW", (0, 3, 1, 2))])
def test_layouts_and_shapes(folder, backend, layout, axes):
    def ops(clips):
        clips = fn.flip(clips, horizontal=0, output_layout=layout)
        return clips, fn.shapes(clips)

    clips, shapes = first_batch(folder, ops, **backend)
    expected = [clip.transpose(axes) for clip in CLIPS]
    assert (len(clips), clips.info.layout, clips.info.sequence_length) == (3, layout, LENGTH)
    assert_same([clips[0], clips[1], clips[-1]], expected)
    assert clips.shapes.tolist() == shapes.numpy().tolist() == [[*e.shape] for e in expected]
    with pytest.raises(RocalError, match="differ in shape"):
        clips.numpy()


def test_each_frame_has_a_roi(folder, backend):
    def ops(clips):
        return fn.sequence_rearrange(fn.pad(clips, border=(1, 2)), new_order=[2, 0])

    (clips,) = first_batch(folder, ops, **backend)
    assert clips.roi.tolist() == [[2, 1, w, h] for h, w in SIZES for _ in range(2)]


def test_ragged_frames_must_be_padded(tmp_path, backend):
    frames = [picture(*size) for size in SIZES]
    save_streams(tmp_path, [frames, CLIPS[0]])
    clips, padded = first_batch(tmp_path, lambda clips: (clips, fn.pad(clips)), **backend)
    with pytest.raises(RocalError, match="frames of sample 0 differ in size"):
        clips[0]
    assert_same([clips[1]], CLIPS[:1])
    expected = [np.pad(f, [(0, 21 - f.shape[0]), (0, 30 - f.shape[1]), (0, 0)]) for f in frames]
    assert_same(padded[0], expected)
    assert padded.roi[:LENGTH].tolist() == [[0, 0, w, h] for h, w in SIZES]


def test_copy_to_and_dlpack(folder, backend):
    def ops(clips):
        return fn.crop(clips, crop=(4, 5), crop_pos_x=0, crop_pos_y=0)

    (clips,) = first_batch(folder, ops, **backend)
    expected = np.stack([clip[:, :4, :5] for clip in CLIPS])
    assert_same(np.from_dlpack(clips, device="cpu"), expected)
    buffer = np.empty((len(CLIPS), LENGTH, 3, 4, 5), np.float32)
    clips.copy_to(buffer, multiplier=2, reverse_channels=True, layout="NFCHW")
    assert_same(buffer, 2.0 * expected[..., ::-1].transpose(0, 1, 4, 2, 3))


@pytest.mark.parametrize("order", [[2, 1, 0], [1], [0, 0, 2, 2, 0]])
def test_rearrange_repeats_and_omits(folder, backend, order):
    pipe = reading(folder, lambda clips: fn.sequence_rearrange(clips, new_order=order), **backend)
    assert_same(samples(pipe), [clip[order] for clip in CLIPS])


def test_rearrange_between_per_frame_ops(folder, backend):
    order = [2, 0, 0, 2]

    def ops(clips):
        mean = fn.random.uniform(clips, range=[0, 99], per_frame=True)
        mirror = fn.random.coin_flip(clips, per_frame=True)
        clips = fn.crop_mirror_normalize(clips, mean=mean, mirror=mirror)
        clips = fn.sequence_rearrange(clips, new_order=order)
        std = fn.random.uniform(clips, range=[1, 9], per_frame=True)
        return fn.crop_mirror_normalize(clips, std=std), mean, mirror, std

    clips, *numbers = first_batch(folder, ops, **backend)
    expected = [
        [(clip[f, :, :: -1 if mirror[f] else 1] - mean[f]) / std[j] for j, f in enumerate(order)]
        for clip, mean, mirror, std in zip(CLIPS, *numbers, strict=True)
    ]
    assert_same(list(clips), expected, tolerance=1e-4)  # float32's rounding.


def test_branches_of_different_lengths(folder, backend):
    def ops(clips):
        fast = fn.flip(clips, horizontal=1)
        slow = fn.sequence_rearrange(fast, new_order=[2, 0])
        return fast, fn.sequence_rearrange(slow, new_order=[0]), reverse(clips)

    fast, last, backwards = map(list, first_batch(folder, ops, **backend))
    assert_same(fast, [clip[:, :, ::-1] for clip in CLIPS])
    assert_same(last, [clip[2:, :, ::-1] for clip in CLIPS])
    assert_same(backwards, [clip[::-1] for clip in CLIPS])


def test_fused_rearrange_adds_no_stage(folder):
    def ops(clips):
        return fn.crop_mirror_normalize(reverse(fn.resize(reverse(clips), size=(4, 4))))

    assert reading(folder, ops).explain().count("store") == 1
    assert reading(folder, ops, optimize=False).explain().count("store") == 4


@pytest.mark.parametrize("order", [[], [3], [0, -1], [0.5], 1])
def test_rearrange_refuses_a_wrong_order(folder, order):
    with pytest.raises(GraphError, match="new_order"):
        reading(folder, lambda clips: fn.sequence_rearrange(clips, new_order=order)).build()


def test_rearrange_refuses_single_images(stills):
    pipe = pipeline(lambda: reverse(fn.decoders.image(fn.readers.file(stills[0])[0])))
    with pytest.raises(GraphError, match="must be 5-D sequences"):
        pipe.build()


def test_ops_on_video(video, backend):
    def ops(clips):
        window = fn.crop(clips, crop=(9, 11), crop_pos_x=1, crop_pos_y=1)
        return fn.flip(fn.sequence_rearrange(window, new_order=[2, 0]), horizontal=1)

    def read():
        return fn.readers.video(LENGTH, file_root=video)

    whole = samples(pipeline(read))
    assert [clip.shape for clip in whole] == [(LENGTH, 32, 48, 3)] * 4
    expected = [clip[[2, 0], -9:, :-12:-1] for clip in whole]
    assert_same(samples(pipeline(lambda: ops(read()), **backend)), expected)


def random_op(rng, clips):
    def draw(op, **arguments):
        return op(clips, per_frame=rng.random() < 0.6, **arguments)

    size = (rng.choice([1, 8, 21]), rng.choice([3, 8, 40]))
    toss, share = draw(fn.random.coin_flip), draw(fn.random.uniform, range=[0, 1])
    order = rng.choices(range(clips.info.sequence_length), k=rng.randint(1, 4))
    op, arguments = rng.choice(
        [
            *[(fn.sequence_rearrange, {"new_order": order})] * 3,
            (fn.resize, {"size": size}),
            (fn.random_resized_crop, {"size": size}),
            (fn.crop, {"crop": size, "crop_pos_x": share}),
            (fn.crop, {}),
            (fn.flip, {"horizontal": toss, "vertical": None}),
            (fn.brightness, {"brightness": share}),
            (fn.pad, {"border": (1, 2), "fill_value": draw(fn.random.uniform, range=[0, 99])}),
            (fn.crop_mirror_normalize, {"crop": size, "mean": share, "mirror": toss}),
        ]
    )
    return op(clips, **arguments, output_layout=rng.choice([None, None, None, "NFCHW"]))


@pytest.fixture
def random_graph_results(jpegs, video):
    """Mostly a chain of ops, with the odd branch. Every third graph reads video."""

    def results(seed, **options):
        def graph():
            rng = random.Random(seed)
            read = fn.readers.sequence_reader if seed % 3 else fn.readers.video
            edges = [read(file_root=jpegs if seed % 3 else video, sequence_length=LENGTH)]
            for _ in range(rng.randint(2, 5)):
                edges.append(random_op(rng, edges[-1] if rng.random() < 0.8 else rng.choice(edges)))
            return edges[-1], edges[-1] if rng.random() < 0.6 else rng.choice(edges)

        pipe = pipeline(graph, batch_size=5, seed=seed, num_threads=2, **options)
        arrays = [array for batch in pipe for tensor in batch for array in (*tensor, tensor.roi)]
        pipe.close()
        return arrays

    return results


@pytest.mark.parametrize("seed", [*range(12), *(seed for seed in range(12, 100) if seed % 3)])
def test_fused_equals_unfused(random_graph_results, seed):
    assert_same(random_graph_results(seed), random_graph_results(seed, optimize=False))


@pytest.mark.parametrize("seed", range(6))
def test_gpu_equals_cpu_in_any_number_of_sub_batches(random_graph_results, gpu, monkeypatch, seed):
    expected = random_graph_results(seed)
    for max_bytes, optimize in [(sub_batches.MAX_BYTES, True), (1, True), (30_000, False)]:
        monkeypatch.setattr(sub_batches, "MAX_BYTES", max_bytes)
        assert_same(random_graph_results(seed, device=gpu, optimize=optimize), expected)


@pytest.mark.parametrize(
    "names",
    [
        [str(n) for n in range(1, 13)],
        ["frame_9", "frame_10", "frame_099", "frame_100"],
        ["take1_9", "take1_10", "take2_1", "take10_1"],
        ["cam1.2", "cam1.9", "cam1.10", "cam1.11"],
        ["0.25", "0.5", "1", "1.125", "9.75", "10.5"],  # Seconds.
        ["0001", "0002", "0010", "last"],
    ],
    ids=lambda names: names[1],
)
def test_frames_come_in_the_order_of_their_numbers(tmp_path, names):
    for folder in ("10", "9"):
        (tmp_path / folder).mkdir()
        for level, name in enumerate(names):
            Image.new("L", (4, 4), level + int(folder)).save(tmp_path / folder / f"{name}.png")
    clips = samples(reading(tmp_path, reader={"sequence_length": len(names)}))
    assert levels(clips) == [list(range(first, first + len(names))) for first in (10, 9)]


def test_class_names_give_the_labels(tmp_path):
    reader = {"class_names": ["stream1", "other", "stream0"]}
    assert samples(reading(numbered(tmp_path, 3, 3), lambda clips: clips.labels, reader)) == [2, 0]
