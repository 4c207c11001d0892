"""Whole scripts in the manner of AMD's samples, with their keywords and their iterators."""

import ctypes
import io

import cv2
import numpy as np
import pytest
from PIL import Image
from support import annotated, assert_same, picture, video_files
from support.record_files import write_tfrecord

import rocal.fn as fn
import rocal.types as types
from rocal.errors import GraphError
from rocal.pipeline import Pipeline, pipeline_def
from rocal.plugin import generic

IMAGES = [picture(24 + 2 * (n % 3), 32 + 2 * (n % 2), n) for n in range(7)]
LABELS = [0, 0, 0, 1, 1, 2, 2]
MEAN, STD = [124.0, 116.0, 104.0], [58.0, 57.0, 56.0]
SCENES = annotated.scenes((3, 1, 2, 4, 2, 4))


@pytest.fixture(scope="module")
def classes(tmp_path_factory):
    root = tmp_path_factory.mktemp("classes")
    for number, (image, label) in enumerate(zip(IMAGES, LABELS, strict=True)):
        (root / str(label)).mkdir(exist_ok=True)
        Image.fromarray(image).save(root / str(label) / f"{number}.png")
    return str(root)


@pytest.fixture(scope="module")
def coco(tmp_path_factory):
    root = annotated.save(tmp_path_factory.mktemp("coco"), SCENES)
    return {"file_root": f"{root}/images/", "annotations_file": f"{root}/objects.json"}


def resized(image, width, height):
    return np.array(Image.fromarray(image).resize((width, height), Image.BILINEAR))


@pytest.mark.parametrize("plugin", ["generic", "pytorch"])
def test_classification_training(classes, device, plugin):
    if plugin == "pytorch":
        pytest.importorskip("torch")
    iterator = pytest.importorskip(f"rocal.plugin.{plugin}").ROCALClassificationIterator
    pipe = Pipeline(
        batch_size=4,
        num_threads=2,
        device_id=0,
        seed=10,
        rocal_cpu=device == "cpu",
        tensor_dtype=types.FLOAT16,
        tensor_layout=types.NCHW,
        prefetch_queue_depth=6,
        mean=MEAN,
        std=STD,
        output_memory_type=types.HOST_MEMORY,
    )
    with pipe:
        jpegs, _ = fn.readers.file(file_root=classes)
        images = fn.decoders.image(
            jpegs,
            file_root=classes,
            device="cpu",
            output_type=types.RGB,
            max_decoded_width=1000,
            max_decoded_height=1000,
            shard_id=0,
            num_shards=1,
            random_shuffle=True,
        )
        images = fn.resize(
            images,
            resize_width=20,
            resize_height=20,
            output_layout=types.NHWC,
            output_dtype=types.UINT8,
            interpolation_type=types.TRIANGULAR_INTERPOLATION,
        )
        images = fn.crop_mirror_normalize(
            images,
            crop=(16, 16),
            mirror=fn.random.coin_flip(probability=0.5),
            mean=MEAN,
            std=STD,
            output_layout=types.NCHW,
            output_dtype=types.FLOAT,
        )
        pipe.set_outputs(images)
    loader = iterator(pipe.build(), device="cpu", device_id=0)
    assert len(loader) == 2

    plain = np.array([resized(image, 20, 20)[2:18, 2:18] for image in IMAGES])
    candidates, epochs = np.concatenate([plain, plain[:, :, ::-1]]), []
    for _ in range(3):
        epochs.append([])
        for [batch], labels in loader:
            assert np.asarray(batch).dtype == np.float16
            for sample, label in zip(np.asarray(batch), labels.tolist(), strict=True):
                errors = abs(sample.transpose(1, 2, 0) * STD + MEAN - candidates).max((1, 2, 3))
                assert errors.min() < 1.2  # A level from Pillow, and float16's rounding.
                assert label == LABELS[errors.argmin() % 7]
                epochs[-1].append(errors.argmin())
        loader.reset()
    assert (np.sort(np.array(epochs)[:, :7] % 7) == np.arange(7)).all()
    assert len({tuple(order) for order in np.array(epochs) % 7}) == 3
    assert set(np.ravel(epochs) // 7) == {0, 1}


def test_normalising_twice_is_refused(classes):
    @pipeline_def(batch_size=1, rocal_cpu=True, mean=[0, 0, 0], std=[255, 255, 255])
    def graph():
        images = fn.decoders.image(fn.readers.file(file_root=classes)[0])
        return fn.crop_mirror_normalize(images, crop=(24, 32), mean=[127.5] * 3, std=[127.5] * 3)

    with pytest.raises(GraphError, match=r"crop_mirror_normalize.*normalised already"):
        generic.ROCALClassificationIterator(graph())


def in_hsv(image, turn=0, gain=1):
    hsv = cv2.cvtColor(image.astype(np.float32) / 255, cv2.COLOR_RGB2HSV)
    hsv[..., 0], hsv[..., 1] = (hsv[..., 0] + turn) % 360, hsv[..., 1] * gain
    return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB) * 255


def moved_right(image):
    return np.pad(image, [(0, 0), (3, 0), (0, 0)])[:, :-3]


def vignetted(image):
    y, x = np.mgrid[-12:12, -16:16]
    return image * np.exp(-0.5 * (x * x + y * y) / (4 * 16 * 16))[..., None]


def linear(image, width, height):
    return cv2.resize(image.astype(np.float32), (width, height))


SIZE = {"resize_width": 16, "resize_height": 12, "interpolation_type": types.LINEAR_INTERPOLATION}
CORNER = {"crop_pos_x": 0.0, "crop_pos_y": 0.0}
LENS = {"camera_matrix": [30, 16, 30, 12], "distortion_coeffs": [-0.1, 0.02, 0, 0, 0]}
# Each op's arguments, and what it makes of a 32 by 24 image.
AUGMENTATIONS = {
    "resize": (SIZE, lambda x: linear(x, 16, 12)),
    "rotate": ({"angle": 180.0}, lambda x: np.pad(x[:0:-1, :0:-1], [(1, 0), (1, 0), (0, 0)])),
    "brightness": ({"brightness": 1.9, "brightness_shift": 20.0}, lambda x: 1.9 * x + 20),
    "brightness_fixed": ({"brightness": 0.5}, lambda x: x / 2),
    "gamma_correction": ({}, lambda x: np.floor(255 * np.sqrt(x / 255))),
    "contrast": ({"contrast": 3.0, "contrast_center": 80.0}, lambda x: (x - 80) * 3 + 80),
    "transpose": ({"perm": [1, 0, 2]}, lambda x: x.transpose(1, 0, 2)),
    "flip": ({"horizontal": 1}, lambda x: x[:, ::-1]),
    "blur": ({"window_size": 5}, lambda x: cv2.blur(x, (5, 5), borderType=cv2.BORDER_CONSTANT)),
    "warp_affine": ({"matrix": [1.0, 0.0, -3.0, 0.0, 1.0, 0.0]}, moved_right),
    "vignette": ({}, vignetted),
    "pixelate": ({}, lambda x: linear(x, 16, 12).repeat(2, 0).repeat(2, 1)),
    "exposure": ({"exposure": 1.0}, lambda x: 2 * x),
    "hue": ({"hue": 150.0}, lambda x: in_hsv(x, turn=150)),
    "saturation": ({"saturation": 0.3}, lambda x: in_hsv(x, gain=0.3)),
    "color_twist": (
        {"brightness": 0.2, "contrast": 10.0, "hue": 100.0, "saturation": 0.25},
        lambda x: in_hsv(x, 100, 0.25) * 0.2 + 10,
    ),
    "color_temp": ({"adjustment_value": 70}, lambda x: np.add(x, [70, 0, -70])),
    "crop": ({"crop": (3, 8, 10), "crop_pos_z": 0.0, **CORNER}, lambda x: x[:8, :10]),
    "center_crop": ({"crop": [2, 8, 10]}, lambda x: x[8:16, 11:21]),
    "centre_crop": ({"crop": [8, 10]}, lambda x: x[8:16, 11:21]),
    "crop_mirror_normalize": (
        {"crop": (8, 10), "mean": [128] * 3, "std": [1.2] * 3, "mirror": 1, **CORNER},
        lambda x: (x[:8, 9::-1] - 128) / 1.2,
    ),
    "resize_mirror_normalize": (
        {"mean": [128] * 3, "std": [1.2] * 3, "mirror": 1, **SIZE},
        lambda x: (linear(x, 16, 12)[:, ::-1] - 128) / 1.2,
    ),
    "resize_crop_mirror": (
        {"crop_h": 12, "crop_w": 16, "mirror": 1, **SIZE},
        lambda x: x[:12, 15::-1],
    ),
    "resize_crop": (
        {"crop_area_factor": 0.25, "crop_aspect_ratio": 4 / 3, "x_drift": 0.5, "y_drift": 0} | SIZE,
        lambda x: x[:12, 8:24],
    ),
    "roi_resize": (
        {"roi_w": 16, "roi_h": 12, "roi_pos_x": 3, "roi_pos_y": 2, **SIZE},
        lambda x: x[2:14, 3:19],
    ),
    "snp_noise": (
        {"p_noise": 1.0, "p_salt": 1.0, "noise_val": 0.2, "salt_val": 0.5, "seed": 0},
        lambda x: 0 * x + 51,
    ),
}
# Those that only have properties to check, given the result and the image.
EFFECTS = {
    "jitter": ({"kernel_size": 3}, lambda y, x: y <= cv2.dilate(x, np.ones((3, 3)))),
    "snow": ({"snow": 0.2}, lambda y, x: y >= x),
    "rain": (
        {"rain": 0.5, "rain_width": 2, "rain_height": 16, "rain_transparency": 0.25},
        lambda y, x: np.minimum(abs(y - 0.75 * x), abs(y - 0.75 * x - 50)) <= 1,
    ),
    "fog": ({}, lambda y, x: y.std() < x.std() / 2),
    "fish_eye": ({}, lambda y, x: (y[0, 0] == 0) & (y[12, 16] == x[12, 16])),
    "lens_correction": (LENS, lambda y, x: y[12, 16] == x[12, 16]),
}


def augmented(classes, device, ops):
    """The first image of each output, without its padding."""
    formats = {"output_layout": types.NHWC, "output_dtype": types.UINT8}
    pipe = Pipeline(
        1, rocal_cpu=device == "cpu", tensor_layout=types.NHWC, tensor_dtype=types.UINT8
    )
    with pipe:
        jpegs, _ = fn.readers.file(file_root=classes)
        images = fn.decoders.image(jpegs, file_root=classes, shard_size=1, random_shuffle=False)
        pipe.set_outputs(*(op(images, **formats) for op in ops))
    name = "cpu" if device == "cpu" else "cuda"
    outputs, _ = next(generic.ROCALClassificationIterator(pipe.build(), device=name, device_id=0))
    sizes = [tensor.roi[0, 2:] for tensor in pipe.get_output_tensors()]
    return [x[0, :h, :w].astype(np.float32) for x, (w, h) in zip(outputs, sizes, strict=True)]


def test_every_augmentation(classes, device):
    # The emulated GPU takes a second for each kernel, so it gets one op for each kind of gather.
    names = ["resize", "rotate", "blur", "color_twist", "snow"]
    names = [*AUGMENTATIONS, *EFFECTS] if device == "cpu" else names
    cases, image = AUGMENTATIONS | EFFECTS, IMAGES[0].astype(np.float32)
    ops = [
        lambda x, n=name, **formats: getattr(fn, n)(x, **cases[n][0], **formats) for name in names
    ]
    for name, result in zip(names, augmented(classes, device, ops), strict=True):
        if name in EFFECTS:
            assert np.all(cases[name][1](result, image)), name
            assert not np.array_equal(result, image), name
        else:
            expected = cases[name][1](image).clip(0, 255)
            np.testing.assert_allclose(result, expected, rtol=0, atol=1.01, err_msg=name)


def test_augmentations_of_two_inputs_and_of_older_scripts(classes):
    copied, blend, zoomed = augmented(
        classes,
        "cpu",
        [
            lambda x, **formats: fn.copy(fn.nop(x, device="cpu")),
            lambda x, **formats: fn.blend(x, fn.flip(x, vertical=1), ratio=0.25, **formats),
            lambda x, **formats: fn.lens_correction(x, strength=1e-6, zoom=2.0, **formats),
        ],
    )
    assert_same([copied], IMAGES[:1])
    assert_same([blend], [0.25 * IMAGES[0] + 0.75 * IMAGES[0][::-1]], 0.501)
    assert_same([zoomed[7:17, 9:23]], [linear(IMAGES[0][2:22, 2:30], 14, 10)], 1)


class OwnIterator:
    """What scripts write for themselves: one buffer, allocated once and filled by address."""

    def __init__(self, pipeline):
        self.loader, self.size, self.buffer = pipeline, pipeline._batch_size, None

    def __iter__(self):
        return self

    def __next__(self):
        if self.loader.is_empty() or self.loader.rocal_run() != 0:
            raise StopIteration
        tensor = self.loader.get_output_tensors()[0]
        if self.buffer is None:
            self.buffer = np.empty(tensor.dimensions(), tensor.dtype())
        tensor.copy_data(ctypes.c_void_p(self.buffer.ctypes.data), self.loader._output_memory_type)
        return self.buffer

    def ints(self, getter, each=1):
        values = np.zeros((self.size, each), "int32")
        getter(values.reshape(-1))
        return values

    def reset(self):
        self.loader.rocal_reset_loaders()

    def __del__(self):
        self.loader.rocal_release()


def on_host(device, **options):
    return Pipeline(rocal_cpu=device == "cpu", output_memory_type=types.HOST_MEMORY, **options)


def test_a_video_iterator(tmp_path, device):
    paths = [video_files.write_video(tmp_path / f"{n}" / "a.mp4", count=6, seed=n) for n in (3, 5)]
    pipe = on_host(device, batch_size=3, tensor_layout=types.NFCHW, tensor_dtype=types.FLOAT)
    with pipe:
        clips = fn.readers.video(
            file_root=str(tmp_path), sequence_length=3, random_shuffle=False, image_type=types.RGB
        )
        clips = fn.crop_mirror_normalize(
            clips,
            output_layout=types.NFCHW,
            output_dtype=types.FLOAT,
            crop=(16, 48),
            mean=[0, 0, 0],
            std=[1, 1, 1],
        )
        pipe.set_outputs(clips)
    loader = OwnIterator(pipe.build())
    frames = [video_files.reference(path)[:, 8:24].transpose(0, 3, 1, 2) for path in paths]
    expected = [video[start : start + 3] for video in frames for start in range(4)]
    for _ in range(2):
        assert pipe.get_remaining_images() == 9
        seen, labels = [], []
        for batch in loader:
            (tensor,) = pipe.get_output_tensors()
            count, length, *frame = tensor.dimensions()
            flat = np.empty((count * length, *frame), tensor.dtype())
            tensor.copy_data(flat)
            assert (tensor.layout(), flat.tobytes()) == ("NFCHW", batch.tobytes())
            seen += list(batch.copy())
            labels += pipe.get_image_labels().tolist()
        assert_same(seen, expected + expected[-1:], 1)  # Colour conversion rounds.
        assert labels == [3] * 4 + [5] * 5
        loader.reset()


def png(image):
    stream = io.BytesIO()
    Image.fromarray(image).save(stream, "PNG")
    return stream.getvalue()


def record_loader(tmp_path, device, records, reader_type, decoder, **options):
    tf = pytest.importorskip("tensorflow")
    from rocal.plugin.tf import ROCALIterator

    write_tfrecord(tmp_path / "part-0", records)
    keys = {key.replace("object/class", "class"): key for key in records[0]}
    features = {key: tf.io.VarLenFeature(dtype=tf.float32) for key in keys if "bbox" in key}
    features["image/class/label"] = tf.io.FixedLenFeature([1], tf.int64, -1)
    for key in keys.keys() - features.keys():
        features[key] = tf.io.FixedLenFeature((), tf.string, "")
    pipe = Pipeline(batch_size=3, num_threads=1, device_id=0, seed=2, rocal_cpu=device == "cpu")
    with pipe:
        inputs = fn.readers.tfrecord(
            path=f"{tmp_path}/",
            reader_type=reader_type,
            user_feature_key_map=keys,
            features=features,
        )
        images = decoder(
            inputs["image/encoded"],
            user_feature_key_map=keys,
            output_type=types.RGB,
            path=f"{tmp_path}/",
            **options,
        )
        pipe.set_outputs(fn.resize(images, resize_width=100, resize_height=100))
    return ROCALIterator(pipe.build(), device=device)


def test_tfrecord_classification(tmp_path, device):
    records = [
        {"image/encoded": [png(image)], "image/class/label": [label], "image/filename": [b"same"]}
        for image, label in zip(IMAGES, LABELS, strict=True)
    ]
    loader = record_loader(tmp_path, device, records, 0, fn.decoders.image)
    assert len(loader) == 9
    for _ in range(2):
        batches = [(images.numpy(), labels) for [images], labels in loader]
        images, labels = map(np.concatenate, zip(*batches, strict=True))
        assert_same(images[:7], [resized(image, 100, 100) for image in IMAGES], 1)
        assert labels.tolist() == [*LABELS, 2, 2]
        loader.reset()


def assert_boxes_are_painted(reds, boxes, labels):
    """Each box lies on its object: the red of `label` is in its middle, and ends where it does."""
    for (left, top, right, bottom), label in zip(boxes, labels, strict=True):
        x, y = int((left + right) / 2), int((top + bottom) / 2)
        assert reds[y, x] == 50 * label
        columns = np.flatnonzero(reds[y] == 50 * label)
        # Enlarging blurs an edge over a few pixels.
        np.testing.assert_allclose([columns[0], columns[-1] + 1], [left, right], atol=4)


def test_tfrecord_detection(tmp_path, device):
    sides = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]
    records = [
        {
            "image/encoded": [png(scene.image)],
            "image/filename": [b"scene.png"],
            "image/object/class/label": scene.labels.tolist(),
            "image/object/class/text": [b"thing"] * len(scene.labels),
            **dict(zip(sides, (scene.boxes / (scene.size[::-1] * 2)).T.tolist(), strict=True)),
        }
        for scene in SCENES
    ]
    crop = {"random_aspect_ratio": [0.8, 1.25], "random_area": [0.5, 1.0], "num_attempts": 100}
    total = 0
    for [images], boxes, labels, counts in record_loader(
        tmp_path, device, records, 1, fn.decoders.image_random_crop, **crop
    ):
        assert (boxes.shape, labels.shape) == ((3, 100, 4), (3, 100, 1))
        for image, own, names, count in zip(images.numpy(), boxes, labels, counts, strict=True):
            assert_boxes_are_painted(image[..., 0], own[:count], names[:count, 0])
            assert not own[count:].any()
            total += count
    assert total > len(SCENES)


def test_an_ssd_iterator(coco, device):
    pipe = on_host(device, batch_size=4, seed=5, tensor_layout=types.NCHW, tensor_dtype=types.FLOAT)
    with pipe:
        jpegs, _, _ = fn.readers.coco(annotations_file=coco["annotations_file"])
        images = fn.decoders.image(jpegs, random_shuffle=True, shard_id=0, num_shards=1, **coco)
        images = fn.resize(images, resize_width=100, resize_height=100)
        shift = fn.uniform(range=[1.0, 20.0])
        images = fn.color_twist(images, saturation=1.0, contrast=shift, brightness=1.0, hue=0.0)
        images = fn.crop_mirror_normalize(
            images,
            crop=(80, 80),
            crop_pos_x=0.0,
            crop_pos_y=0.0,
            mirror=fn.random.coin_flip(probability=0.5),
            output_layout=types.NCHW,
            output_dtype=types.FLOAT,
        )
        pipe.set_outputs(images)
    loader = OwnIterator(pipe.build())
    for _ in range(2):
        ids = []
        for batch in loader:
            ids += loader.ints(pipe.get_image_id).ravel().tolist()
            boxes, labels = pipe.get_bounding_box_cords(), pipe.get_bounding_box_labels()
            for id, reds, own, names in zip(ids[-4:], batch[:, 0], boxes, labels, strict=True):
                assert set() < set(names) <= set(SCENES[id - 100].labels)
                assert_boxes_are_painted(reds - reds.min(), own.reshape(-1, 4), names)
            assert reds.min() == round(pipe.get_float_value(shift))  # The background has no red.
        assert sorted(ids[:6]) == list(range(100, 106))
        loader.reset()


def test_a_mask_rcnn_iterator(coco, device):
    pipe = on_host(device, batch_size=2, seed=3)
    with pipe:
        jpegs, _, _ = fn.readers.coco(annotations_file=coco["annotations_file"], masks=True)
        images = fn.decoders.image(jpegs, decode_size_policy=types.MAX_SIZE_ORIG, **coco)
        images = fn.resize_mirror_normalize(
            images,
            resize_width=160,
            resize_height=160,
            resize_shorter=100,
            resize_longer=133,
            scaling_mode=types.SCALING_MODE_MIN_MAX,
            mirror=fn.random.coin_flip(probability=0.5),
            mean=[10, 10, 10],
            std=[1, 1, 1],
            output_layout=types.NCHW,
            output_dtype=types.FLOAT,
        )
        pipe.set_outputs(images)
    loader, scenes = OwnIterator(pipe.build()), iter(SCENES)
    for batch in loader:
        counts = np.zeros(pipe.get_bounding_box_count(), "int32")
        polygons = pipe.get_mask_coordinates(np.zeros(pipe.get_mask_count(counts), "int32"), counts)
        sizes, labels = loader.ints(pipe.get_roi_img_sizes, 2), pipe.get_bounding_box_labels()
        for image, (width, height), objects, names in zip(
            batch, sizes, polygons, labels, strict=True
        ):
            assert min(width, height) == 100 or max(width, height) in (132, 133)
            assert not image[:, height:].any()
            assert not image[:, :, width:].any()
            assert names.tolist() == next(scenes).labels.tolist()
            points = np.reshape(objects, (len(names), -1, 2))
            hulls = np.hstack([points.min(axis=1), points.max(axis=1)])
            assert_boxes_are_painted(image[0] + 10, hulls, names)
    assert next(scenes, None) is None
