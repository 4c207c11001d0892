"""Marking and padding lists, and the crops that look at boxes."""

import numpy as np
import pytest
from support import annotated, assert_same, outputs, pipeline, run
from support.annotated import given, read

from rocal import DataError, GraphError, fn

SCENES = annotated.scenes()
BOXES = [scene.boxes for scene in SCENES]


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return annotated.save(tmp_path_factory.mktemp("turned"), SCENES, "jpg", turned=True)


def upright(files):
    return fn.decoders.image(files, adjust_orientation=True)


def of_files(root, graph, **options):
    return outputs(pipeline(lambda: graph(read(root)[0]), **options))


def lists(arrays):
    return given(tuple(arrays))


@pytest.mark.parametrize("relative", [False, True])
@pytest.mark.parametrize("packing", ["rows", "flat", "columns"])
@pytest.mark.parametrize("format", ["ltrb", "xywh", "cxcywh"])
def test_as_boxes(root, format, packing, relative):
    arrays = []
    for scene in SCENES:
        start, end = scene.boxes[:, :2], scene.boxes[:, 2:]
        first = (start + end) / 2 if format == "cxcywh" else start
        array = np.hstack([first, end if format == "ltrb" else end - start])
        arrays.append(array / (scene.size[::-1] * 2) if relative else array)

    def graph(files):
        if packing == "columns":
            edges = [lists(array[:, column] for array in arrays) for column in range(4)]
        else:
            edges = lists(array.reshape(-1) if packing == "flat" else array for array in arrays)
        frames = files, upright(files)
        return tuple(fn.as_boxes(f, edges, format=format, relative=relative) for f in frames)

    for boxes in of_files(root, graph):
        assert boxes[0].dtype == np.float32
        assert_same(boxes, BOXES, 1e-4)


def test_relative_boxes_of_files_that_are_not_turned(root):
    def graph(_):
        files, _ = fn.readers.file(root / "images")  # COCO's would refuse their stored sizes.
        whole = lists([np.array([0, 0, 1, 1])] * len(SCENES))
        images = fn.decoders.image(files, adjust_orientation=False)
        boxes = fn.as_boxes(files, whole, relative=True, adjust_orientation=False)
        return images, fn.follow(images, boxes)

    images, boxes = of_files(root, graph)
    assert_same(boxes, [[[0, 0, *image.shape[1::-1]]] for image in images])


@pytest.mark.parametrize(
    ("array", "message"),
    [
        ([1, 2, 3, 4, 5], r"shape in .* is \[5\]"),
        ([1, 2, np.nan, 4], "not a number"),
        ([1, 2, 1e30, 4], "not a number"),
        ([5, 2, 3, 4], "negative side"),
    ],
)
def test_bad_boxes_are_bad_samples(root, array, message):
    arrays = [np.array(array if n == 3 else [1, 2, 3, 4], np.float32) for n in range(8)]
    with pytest.raises(DataError, match=rf"as_boxes.*0003\.jpg.*{message}"):
        of_files(root, lambda files: fn.as_boxes(files, lists(arrays)))
    (boxes,) = of_files(root, lambda files: fn.as_boxes(files, lists(arrays)), on_error="skip")
    assert_same(boxes, [[[1, 2, 3, 4]]] * 8)


def test_boxes_of_the_wrong_shape_are_not_reshaped(root):
    with pytest.raises(DataError, match=r"\[4, 5\]"):
        of_files(root, lambda files: fn.as_boxes(files, lists([np.ones((4, 5))] * 8)))
    with pytest.raises(DataError, match=r"\[3\], which is not as in"):
        of_files(root, lambda f: fn.as_boxes(f, [lists([np.ones(n)] * 8) for n in (2, 2, 3, 2)]))


def test_as_keypoints(root):
    def graph(files):
        images = fn.flip(upright(files), horizontal=1)
        options = {"num_joints": 3, "flip_pairs": [(1, 2)]}
        flat = lists(scene.keypoints.reshape(-1) for scene in SCENES)
        apart = [lists(s.keypoints[..., n] / s.size[1 - n] for s in SCENES) for n in range(2)]
        return fn.follow(
            images,
            files.keypoints,
            fn.as_keypoints(files, flat, **options),
            fn.as_keypoints(files, apart, visibility=False, relative=True, **options),
        )

    expected, whole, bare = of_files(root, graph)
    assert_same(whole, expected)
    assert_same(bare, [np.dstack([e[..., :2], np.ones(e.shape[:2])]) for e in expected], 1e-4)


@pytest.mark.parametrize(
    ("options", "lengths"),
    [
        ({}, [3, 4]),
        ({"size": 6}, [6, 6]),
        ({"align": 3}, [3, 6]),
        ({"size": 4, "align": 5}, [5, 5]),
    ],
)
def test_padding_lists(root, device, options, lengths):
    def graph():
        files, boxes, labels = read(root)
        images = fn.resize(upright(files), size=(6, 5))
        masks = fn.follow(images, files.masks)
        padded = [
            fn.pad(edge, fill_value=-1, **options) for edge in (boxes, labels, files.keypoints)
        ]
        return *padded, fn.pad(masks, **options), masks, fn.shapes(boxes), fn.shapes(masks)

    pipe = pipeline(graph, batch_size=3, device=device)
    for batch, length in zip(pipe, lengths, strict=False):
        *padded, masks, shapes, mask_shapes = batch
        assert padded[0].info.max_shape == ((length, 4) if "size" in options else None)
        for row, index in enumerate(batch.indices):
            count, lists = len(BOXES[index]), [*SCENES[index][2:], masks[row]]
            assert shapes.numpy()[row].tolist() == [count, 4]
            assert mask_shapes.numpy()[row].tolist() == [count, 6, 5]
            for tensor, own, fill in zip(padded, lists, [-1, -1, -1, 0], strict=True):
                filler = np.full((length - count, *own.shape[1:]), fill)
                assert_same([tensor.numpy()[row]], [np.concatenate([own, filler])])


@pytest.mark.parametrize(("size", "shape"), [(None, (7, 8)), (9, (9, 8)), ((9, 10), (9, 10))])
def test_padding_other_numbers(root, size, shape):
    arrays = [np.arange(n * (8 - n), dtype=np.int16).reshape(n, 8 - n) for n in range(8)]
    (padded,) = of_files(root, lambda _: fn.pad(lists(arrays), size=size), batch_size=8)
    margins = [[(0, side) for side in np.subtract(shape, array.shape)] for array in arrays]
    assert_same(padded, list(map(np.pad, arrays, margins)))


def test_padding_a_batch_of_empty_lists(tmp_path, device):
    root = annotated.save(tmp_path, annotated.scenes([0, 0]))
    pipe = pipeline(lambda: tuple(fn.pad(read(root)[1], size=n) for n in (None, 2)), device=device)
    assert [tensor.numpy().shape for tensor in next(iter(pipe))] == [(2, 0, 4), (2, 2, 4)]


def test_padding_cuts_no_object_off(root):
    with pytest.raises(DataError, match=r"0003\.jpg: its shape is \[4, 4\], and size is 3"):
        of_files(root, lambda files: fn.pad(files.boxes, size=3))


WRONG = {
    "format must be": lambda f: fn.as_boxes(f, f.boxes, format="yolo"),
    "one edge or 4": lambda f: fn.as_boxes(f, [f.areas] * 3),
    "must be images": lambda f: fn.as_boxes(f.boxes, f.boxes),
    "cannot be the masks": lambda f: fn.as_boxes(f, f.masks),
    "joint twice": lambda f: fn.as_keypoints(f, f.keypoints, num_joints=3, flip_pairs=[(1, 1)]),
    "pairs of joints": lambda f: fn.as_keypoints(f, f.keypoints, num_joints=3, flip_pairs=[1, 2]),
    "border is for images": lambda f: fn.pad(f.boxes, border=1),
    "more axes": lambda f: fn.pad(f.boxes, size=(9, 9)),
    "fill_value must be a whole": lambda f: fn.pad(f.crowds, fill_value=-1),
    "fill_value must be 0": lambda f: fn.pad(f.masks, fill_value=1),
    "is no list": lambda f: fn.pad(f.image_ids),
    "not a list of boxes": lambda f: fn.random_bbox_crop(f.labels)[0],
    "not both": lambda f: fn.random_bbox_crop(crop_shape=(9, 9), scaling=(0.5, 1))[0],
    "must not be empty": lambda f: fn.random_bbox_crop(thresholds=[])[0],
    "shape must be numbers": lambda f: fn.decoders.image_slice(f, fn.random_bbox_crop()[0]),
    "two integers": lambda f: fn.decoders.image_slice(f, f.areas, f.areas),
}


@pytest.mark.parametrize("message", WRONG)
def test_wrong_graphs(root, message):
    with pytest.raises(GraphError, match=message):
        of_files(root, WRONG[message])


def windows(root, epochs=12, pipe_options=None, **options):
    """Each sample's scene and window, as left, top, right and bottom."""
    pipe = pipeline(lambda: fn.random_bbox_crop(read(root)[1], **options)[:2], **pipe_options or {})
    return [
        (SCENES[index], np.hstack([anchor, anchor + shape]))
        for _ in range(epochs)
        for batch in pipe
        for index, anchor, shape in zip(batch.indices, *batch, strict=True)
    ]


def area(boxes):
    return (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)


def centred(boxes, window):
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    return ((centres >= window[:2]) & (centres <= window[2:])).all(axis=1)


def is_whole(scene, window):
    return window.tolist() == [0, 0, *scene.size[::-1]]


@pytest.mark.parametrize(
    ("kind", "threshold", "every"),
    [("iou", 0.02, True), ("iou", 0.15, False), ("overlap", 0.3, True), ("overlap", 1, False)],
)
def test_windows_keep_to_their_limits(root, kind, threshold, every):
    drawn = windows(
        root,
        thresholds=[threshold],
        threshold_type=kind,
        all_boxes_above_threshold=every,
        allow_no_crop=False,
        scaling=(0.3, 0.8),
        aspect_ratio=(0.8, 1.5),
        num_attempts=100,
    )
    assert len({tuple(window) for _, window in drawn}) > 0.9 * len(drawn)
    for scene, window in drawn:
        size, whole = window[2:] - window[:2], np.array(scene.size[::-1])
        assert (window[:2] >= 0).all()
        assert (window[2:] <= whole).all()
        # Sides are rounded to whole pixels.
        assert ((size >= 0.3 * whole - 0.5) & (size <= 0.8 * whole + 0.5)).all()
        assert 0.8 * (size[1] - 0.5) - 0.5 <= size[0] <= 1.5 * (size[1] + 0.5) + 0.5
        if len(scene.boxes):
            shared = area(scene.boxes.clip(np.tile(window[:2], 2), np.tile(window[2:], 2)))
            divisor = area(scene.boxes) + (area(window) - shared) * (kind == "iou")
            assert (all if every else any)(shared / divisor >= threshold - 1e-6)
            assert centred(scene.boxes, window).any()


def test_how_often_there_is_no_crop(root):
    drawn = windows(root, epochs=60, thresholds=[0, 0, 0], num_attempts=50)
    # One choice of four, within four standard deviations.
    assert np.mean([is_whole(*each) for each in drawn]) == pytest.approx(0.25, abs=0.08)


def test_a_hopeless_search_ends_with_the_whole_image(root):
    drawn = windows(root, epochs=1, thresholds=[1], allow_no_crop=False, scaling=(0.6, 0.9))
    assert [is_whole(*each) for each in drawn] == [len(boxes) > 0 for boxes in BOXES]


@pytest.mark.parametrize(("layout", "size"), [("", [20, 50]), ("HW", [50, 20])])
def test_crop_shape(root, layout, size):
    drawn = windows(root, 2, crop_shape=(20, 50), shape_layout=layout, allow_no_crop=False)
    assert all((window[2:] - window[:2]).tolist() == size for _, window in drawn)


def test_windows_depend_on_seed_epoch_and_sample_alone(root):
    def drawn(**options):
        return [window.tolist() for _, window in windows(root, 2, options, allow_no_crop=False)]

    assert drawn(batch_size=3) == drawn(batch_size=8) != drawn(seed=2)
    assert drawn()[:8] != drawn()[8:]


def test_image_slice_decodes_the_window_and_keeps_boxes_by_centres(root, backend):
    def graph(files):
        anchor, shape, boxes, labels = fn.random_bbox_crop(
            files.boxes, files.labels, thresholds=[0], allow_no_crop=False
        )
        images = fn.decoders.image_slice(files, anchor, shape, adjust_orientation=True)
        return upright(files), anchor, shape, images, *fn.follow(images, boxes, labels)

    touched = 0
    for scene, *results in zip(SCENES, *of_files(root, graph, **backend), strict=True):
        whole, (x, y), (width, height), *actual = results
        kept = centred(scene.boxes, np.array([x, y, x + width, y + height]))
        boxes = (scene.boxes - [x, y, x, y]).clip(0, [width, height] * 2)
        assert_same(actual, [whole[y : y + height, x : x + width], boxes[kept], scene.labels[kept]])
        touched += (area(boxes[~kept]) > 0).sum()
    assert touched


def test_a_window_outside_its_image_is_a_bad_sample(root):
    def graph(files):
        return fn.decoders.image_slice(files, *(lists([np.array([n, 1])] * 8) for n in (90, 20)))

    with pytest.raises(DataError, match=r"0000\.jpg: the window of 20x1 at \(90, 1\) is not"):
        of_files(root, graph)


def test_ssd_random_crop_looks_at_the_boxes_as_they_lie_by_then(root, backend):
    def graph(files):
        images = fn.resize(fn.flip(upright(files), horizontal=1), size=(200, 300))
        cropped = fn.ssd_random_crop(
            images,
            p_threshold=0,
            crop_area_factor=0.04,
            crop_aspect_ratio=1.5,
            crop_pos_y=None,
            allow_no_crop=False,
        )
        return cropped, *fn.follow(cropped, files.boxes, files.labels)

    for scene, image, boxes, labels in zip(SCENES, *of_files(root, graph, **backend), strict=True):
        assert image.shape == (40, 60, 3)
        assert bool(len(boxes)) == bool(len(scene.boxes))
        for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
            assert abs(image[int(top + bottom) // 2, int(left + right) // 2, 0] - 50.0 * label) < 9


def test_ssd_random_crop_at_a_given_place(root):
    def graph(files):
        images, across = upright(files), fn.random.uniform(range=[1, 1])
        return images, fn.ssd_random_crop(images, crop_pos_x=across, crop_pos_y=0)

    images, crops = of_files(root, graph)
    assert_same(crops, [i[: len(c), -c.shape[1] :] for i, c in zip(images, crops, strict=True)])
    assert sum(crop.size for crop in crops) < sum(image.size for image in images)


def test_planar_decoding(root, backend):
    def ops(images):
        return fn.random_resized_crop(images, size=20)

    for each in (lambda images: images, ops):
        planar = run(root / "images", each, {"output_type": "RGB_PLANAR"}, **backend)
        assert_same(planar, [x.transpose(2, 0, 1) for x in run(root / "images", each, **backend)])


def test_planar_decoding_fuses(root):
    def graph():
        images = fn.decoders.image(read(root)[0], output_type="RGB_PLANAR")
        return fn.random_resized_crop(images, size=20)

    assert pipeline(graph).explain().count("\nstage") == 1
