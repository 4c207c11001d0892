"""Scripts in rocAL's style: annotations are never outputs, and come from the getters."""

import tarfile

import numpy as np
import pytest
from support import annotated, assert_same
from support.annotated import read

from rocal import ArgumentError, GraphError, Pipeline, RocalError, fn, types

SCENES = annotated.scenes((3, 1, 2, 4, 2, 4, 1, 3))
N = len(SCENES)


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return annotated.save(tmp_path_factory.mktemp("scenes"), SCENES)


def started(root, ops, device="cpu", **options):
    with Pipeline(batch_size=N, device=device) as pipe:
        jpegs, _, _ = fn.readers.coco(annotations_file=root / "objects.json", **options)
        pipe.set_outputs(ops(fn.decoders.image(jpegs, file_root=root / "images")))
    assert pipe.build().rocal_run() == types.OK
    return pipe


def test_boxes_need_a_quarter_of_their_area(root, device):
    def ops(images):
        return fn.crop_mirror_normalize(images, crop=(48, 50), crop_pos_x=0, crop_pos_y=0, mirror=1)

    pipe, slivers = started(root, ops, device), 0
    boxes, labels = pipe.get_bounding_box_cords(), pipe.get_bounding_box_labels()
    assert (boxes[0].dtype, labels[0].dtype) == (np.float32, np.int32)
    assert pipe.get_bounding_box_count() == sum(map(len, labels))
    for scene, own, names in zip(SCENES, boxes, labels, strict=True):
        expected = []
        for (left, top, right, bottom), label in zip(scene.boxes, scene.labels, strict=True):
            shown = max(min(right, 50) - left, 0) * max(min(bottom, 48) - top, 0)
            if 4 * shown >= (right - left) * (bottom - top):
                expected.append((label, [50 - min(right, 50), top, 50 - left, min(bottom, 48)]))
            else:
                slivers += shown > 0
        assert names.tolist() == [label for label, _ in expected]
        assert own.tolist() == [value for _, box in expected for value in box]
    assert slivers


def test_no_box_is_invented(root):
    pipe = started(root, lambda images: fn.crop(images, crop=2))
    assert pipe.get_bounding_box_count() == 0
    assert [own.shape for own in pipe.get_bounding_box_cords()] == [(0,)] * N
    assert pipe.get_mask_count(np.zeros(0, np.int32)) == 0
    assert pipe.get_mask_coordinates(np.zeros(0, np.int32), np.zeros(0, np.int32)) == [[]] * N


def test_xywh(root):
    boxes = started(root, fn.copy, ltrb=False).get_bounding_box_cords()
    for scene, own in zip(SCENES, boxes, strict=True):
        start, end = scene.boxes[:, :2], scene.boxes[:, 2:]
        assert own.tolist() == np.hstack([start, end - start]).reshape(-1).tolist()


def test_a_small_window_keeps_the_box_that_is_centred_in_it(root):
    with Pipeline(batch_size=N, device="cpu") as pipe:
        jpegs, boxes, _ = read(root)
        window = fn.random_bbox_crop(boxes, crop_shape=[5, 5], allow_no_crop=False, num_attempts=99)
        pipe.set_outputs(fn.decoders.image_slice(jpegs, *window[:2]))
    pipe.run()
    assert [own.tolist() for own in pipe.get_bounding_box_cords()] == [[0, 0, 5, 5]] * N


def test_an_ssd_script(root, device):
    cells = [(x / n, y / n, 1 / n) for n in (1, 3, 8) for y in range(n) for x in range(n)]
    anchors = np.array([[x, y, x + side, y + side] for x, y, side in cells])
    with Pipeline(batch_size=N, seed=3, device=device) as pipe:
        jpegs, boxes, labels = fn.readers.coco(root / "objects.json", is_box_encoder=True)
        begin, size, boxes, labels = fn.random_bbox_crop(
            boxes,
            labels,
            device="cpu",
            aspect_ratio=[0.5, 2.0],
            thresholds=[0, 0.1, 0.3, 0.5, 0.7, 0.9],
            scaling=[0.3, 1.0],
            bbox_layout="xyXY",
            num_attempts=50,
        )
        images = fn.decoders.image_slice(
            jpegs, begin, size, file_root=root / "images", random_shuffle=True
        )
        images = fn.resize(images, resize_width=300, resize_height=300)
        images = fn.crop_mirror_normalize(images, crop=(300, 300), mirror=fn.random.coin_flip())
        _, _ = fn.box_encoder(boxes, labels, criteria=0.5, anchors=anchors.reshape(-1).tolist())
        pipe.set_outputs(images)
    pixels = pipe.build().run()[0].numpy()
    labels, boxes = pipe.get_encoded_boxes_and_lables(N, len(anchors))
    assert (labels.dtype, boxes.shape) == (np.int32, (N * len(anchors) * 4,))
    copies = np.zeros_like(boxes), np.zeros(labels.size, np.int32)
    pipe.copy_encoded_boxes_and_lables(*copies)
    assert np.array_equal(copies[0], boxes)
    assert np.array_equal(copies[1], labels.reshape(-1))
    for image, own, names in zip(pixels, boxes.reshape(N, -1, 4), labels, strict=True):
        x, y = (own[names > 0, :2] * 300).astype(int).T
        assert len(x)
        assert image[y, x, 0].tolist() == (50 * names[names > 0]).tolist()
    with pytest.raises(ArgumentError, match="num_anchors"):
        pipe.get_encoded_boxes_and_lables(N, 8732)


def test_a_retinanet_script(root, device):
    torch, ops = pytest.importorskip("torch"), pytest.importorskip("torchvision.ops")
    matcher = pytest.importorskip("torchvision.models.detection._utils").Matcher(0.5, 0.4, True)
    places = range(0, 200, 10)
    anchors = [v for s in (40, 70) for y in places for x in places for v in (x, y, x + s, y + s)]

    def graph(images):
        fn.box_iou_matcher(anchors=anchors, high_threshold=0.5, low_threshold=0.4)
        return fn.resize_mirror_normalize(images, resize_width=200, resize_height=200, mirror=None)

    pipe = started(root, graph, device, is_box_iou_matcher=True)
    matches = pipe.get_matched_indices()
    assert (matches.dtype, matches.shape) == (np.int32, (N * len(anchors) // 4,))
    for own, boxes in zip(matches.reshape(N, -1), pipe.get_bounding_box_cords(), strict=True):
        pair = (torch.tensor(v, dtype=torch.float32).reshape(-1, 4) for v in (boxes, anchors))
        assert own.tolist() == matcher(ops.box_iou(*pair)).tolist()


@pytest.mark.parametrize("mirror", [0, 1])
def test_a_mask_rcnn_script(root, device, mirror):
    def ops(images):
        sides = {"resize_shorter": 120, "resize_longer": 150}
        return fn.resize_mirror_normalize(images, scaling_mode="min_max", mirror=mirror, **sides)

    pipe = started(root, ops, device, masks=True)
    ids, sizes, resized = (np.zeros(count, np.int32) for count in (N, 2 * N, 2 * N))
    pipe.get_image_id(ids)
    pipe.get_img_sizes(sizes)
    pipe.get_roi_img_sizes(resized)
    counts = np.zeros(pipe.get_bounding_box_count(), np.int32)
    lengths = np.zeros(pipe.get_mask_count(counts), np.int32)
    polygons, boxes = pipe.get_mask_coordinates(lengths, counts), pipe.get_bounding_box_cords()

    assert ids.tolist() == list(range(100, 100 + N))
    assert sizes.tolist() == [side for scene in SCENES for side in scene.size[::-1]]
    assert pipe.get_image_name(0) == b"".join(b"%04d.png" % n for n in range(N))
    assert (counts.tolist(), lengths.tolist()) == ([2] * 20, [6] * 40)
    for index, (scene, size) in enumerate(zip(SCENES, resized.reshape(N, 2), strict=True)):
        scale = size / scene.size[::-1]
        corners = (scene.boxes - [0, 0, 1, 1]).reshape(-1, 2, 2) * scale
        points = np.reshape([annotated.outline(box) for box in scene.boxes], (-1, 2)) * scale
        if mirror:
            corners[..., 0] = (size[0] - 1 - corners[:, ::-1, 0]).clip(0)
            points[:, 0] = size[0] - 1 - points[:, 0]
        np.testing.assert_allclose(boxes[index], corners.reshape(-1), atol=1e-4)
        np.testing.assert_allclose(polygons[index], points.reshape(-1, 2, 6), atol=1e-4)


def test_getters_say_what_is_missing(root):
    pipe = started(root, fn.copy)
    with pytest.raises(GraphError, match=r"no fn\.box_iou_matcher"):
        pipe.get_matched_indices()
    with pytest.raises(GraphError, match="no members"):
        pipe.get_ascii_datas()
    with pytest.raises(ArgumentError, match="at least 20"):
        pipe.get_mask_count(np.zeros(3, np.int32))
    with pytest.raises(GraphError, match="first output, which is not images"):
        started(root, fn.shapes).get_bounding_box_count()
    with Pipeline(batch_size=N, device="cpu") as pipe:
        pipe.set_outputs(fn.decoders.image(fn.readers.file(root / "images")[0]))
        with pytest.raises(ArgumentError, match="no reader before it has any"):
            fn.random_bbox_crop()
    with pytest.raises(RocalError, match="reader has no boxes"):
        pipe.get_bounding_box_cords()


def test_detection_records(root, tmp_path):
    tf = pytest.importorskip("tensorflow")
    sides = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
    with tf.io.TFRecordWriter(str(tmp_path / "scenes.tfrecord")) as writer:
        for index, scene in enumerate(SCENES):
            example, name = tf.train.Example(), f"{index:04}.png"
            own = example.features.feature
            own["image/encoded"].bytes_list.value.append((root / "images" / name).read_bytes())
            own["image/filename"].bytes_list.value.append(name.encode())
            own["image/class/label"].int64_list.value.extend(scene.labels)
            for side, values in zip(sides, (scene.boxes / (scene.size[::-1] * 2)).T, strict=True):
                own[side].float_list.value.extend(values)
            writer.write(example.SerializeToString())
    keys = {key: key for key in ("image/encoded", "image/filename", "image/class/label", *sides)}
    with Pipeline(batch_size=N, device="cpu") as pipe:
        record = fn.readers.tfrecord(tmp_path, keys, dict.fromkeys(keys), reader_type=1)
        images = fn.resize(fn.decoders.image(record["image/encoded"]), size=(10, 20))
        marked = fn.as_boxes(record["image/encoded"], [record[s] for s in sides], relative=True)
        pipe.set_outputs(images, fn.follow(images, marked))
    followed = pipe.run()[1]
    expected = [scene.boxes / (scene.size[::-1] * 2) * [20, 10, 20, 10] for scene in SCENES]
    assert_same(list(followed), expected, 1e-4)
    assert_same(pipe.get_bounding_box_cords(), [own.reshape(-1) for own in expected], 1e-4)
    assert_same(pipe.get_bounding_box_labels(), [scene.labels for scene in SCENES])
    assert_same(sizes_of(pipe), [[scene.size[::-1] for scene in SCENES], [(20, 10)] * N])
    assert pipe.get_image_name(0) == b"".join(b"%04d.png" % n for n in range(N))


def sizes_of(pipe):
    originals, sizes = np.zeros((2, N, 2), np.int32)
    pipe.get_img_sizes(originals)
    pipe.get_roi_img_sizes(sizes)
    return originals, sizes


def test_webdataset_members(root, tmp_path):
    with tarfile.open(tmp_path / "scenes.tar", "w") as tar:
        for index in range(N):
            (tmp_path / "label").write_text(str(7 * index))
            tar.add(root / f"images/{index:04}.png", f"{index}.png")
            tar.add(tmp_path / "label", f"{index}.cls")
    with Pipeline(batch_size=N, device="cpu") as pipe:
        files = fn.readers.webdataset(tmp_path / "scenes.tar", ext=[{"png", "cls"}])
        pipe.set_outputs(fn.decoders.image(files))
    pipe.run()
    (labels,) = pipe.get_ascii_datas()
    assert [label.tobytes() for label in labels] == [b"%d" % (7 * n) for n in range(N)]
    assert_same(sizes_of(pipe), [[scene.size[::-1] for scene in SCENES]] * 2)


def test_arrays_from_python():
    samples = [(scene.image, scene.mask[..., None], scene.boxes, scene.labels) for scene in SCENES]
    with Pipeline(batch_size=N, device="cpu") as pipe:
        images, masks, boxes, labels = fn.external_source(samples=samples)
        boxes, images = fn.as_boxes(images, boxes), fn.flip(images, vertical=1)
        pipe.set_outputs(images, *fn.follow(images, masks, boxes, labels))
    _, masks, boxes, labels = pipe.run()
    assert_same(list(masks), [scene.mask[::-1, :, None] for scene in SCENES])
    flipped = [abs([0, s.size[0]] * 2 - s.boxes[:, [0, 3, 2, 1]]) for s in SCENES]
    assert_same([*boxes, *labels], flipped + [scene.labels for scene in SCENES])
    assert_same(sizes_of(pipe), [[scene.size[::-1] for scene in SCENES]] * 2)
