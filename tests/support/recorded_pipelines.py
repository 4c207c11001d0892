"""Pipelines over every reader, whose batches and states are recorded in fixtures/digests.json."""

import gzip
import hashlib
import io

import av
import numpy as np
from PIL import Image

from rocal import fn
from support import coco_files
from support.record_files import write_tar, write_tfrecord

COUNT = 11
MEAN, STD = [123.7, 116.3, 103.5], [58.4, 57.1, 57.4]
SIDES = [f"image/object/bbox/{side}" for side in ("xmin", "ymin", "xmax", "ymax")]


def pixels(seed, height=None, width=None):
    """Blocks of colour, made without any library's resampling."""
    height, width = height or 40 + seed % 5, width or 48 + seed % 7
    blocks = np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)
    return np.ascontiguousarray(blocks.repeat(5, 0).repeat(6, 1)[:height, :width])


def encoded(seed, format="JPEG", *size):
    Image.fromarray(pixels(seed, *size)).save(file := io.BytesIO(), format)
    return file.getvalue()


def put(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)


def write_lossless_video(path, seed, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("ffv1", 25, width=32, height=16, pix_fmt="yuv420p")
        for number in range(frames):
            planes = pixels(100 * seed + number, 24, 32)[..., 0].copy()
            container.mux(stream.encode(av.VideoFrame.from_ndarray(planes, format="yuv420p")))
        container.mux(stream.encode())


def write_data(root):
    records, members = [], []
    for n in range(COUNT):
        put(root / f"photos/{'abc'[n % 3]}/{n}.jpg", encoded(n))
        put(root / f"damaged/{n}.jpg", encoded(n)[: 200 if n % 4 == 1 else None])
        put(root / f"mixed/{n}.jpg", encoded(n, ["JPEG", "PNG", "BMP", "TIFF"][n % 4]))
        put(root / f"frames/{n // 6}/{n}.jpg", encoded(n, "JPEG", 24, 32))
        for folder in ("masks", "arrays", "vectors"):
            (root / folder).mkdir(exist_ok=True)
        Image.fromarray(pixels(n)[..., 0] // 60).save(root / f"masks/{n}_mask.png")
        np.save(root / f"arrays/{n}.npy", pixels(n))
        np.save(root / f"vectors/{n}.npy", np.arange(3.0 * n).reshape(n, 3))
        boxes = dict(zip(SIDES, [[0.1, 0.3], [0.2, 0.1], [0.6, 0.9], [0.7, 0.5]], strict=True))
        record = {"image": encoded(n), "label": n % 4, "labels": [n, 1], "name": b"%d" % n}
        records.append(record | boxes | {"raw": pixels(n, 6, 8).tobytes()})
        members += [(f"{n}.jpg", encoded(n)), (f"{n}.cls", b"%d" % n)]
        members += [(f"{n}.txt", b"caption %d" % n)] * (n % 3 > 0)
    for shard, own in enumerate([records[:5], records[5:]]):
        write_tfrecord(root / f"records/part-{shard}", own)
    put(root / "zipped.gz", gzip.compress((root / "records/part-1").read_bytes()))
    write_tar(root / "shards/0.tar", members)
    put(root / "list.txt", "".join(f"mixed/{n}.jpg {n % 5}\n" for n in range(COUNT)).encode())
    rows = (bytes([n % 10]) + pixels(n, 32, 32).tobytes() for n in range(COUNT))
    put(root / "cifar/data_batch_1.bin", b"".join(rows))
    for n in range(5):
        write_lossless_video(root / f"videos/{'ab'[n % 2]}/{n}.mkv", n, 7 + n)
    for size in coco_files.SIZES:
        put(root / f"coco/{size[0]}x{size[1]}.jpg", encoded(size[0], "JPEG", *size))
    coco_files.scenes(root / "coco")
    return root


def digest(batch):
    parts = [batch.epoch, batch.indices, batch.valid]
    for tensor in batch:
        parts += [str(tensor.info.dtype), str(tensor.info.layout), tensor.roi, *tensor]
    described = b"".join(repr(np.shape(p)).encode() + np.asarray(p).tobytes() for p in parts)
    return hashlib.sha256(described).hexdigest()[:12]


def training(files):
    images = fn.random_resized_crop(fn.decoders.image(files), size=16)
    return fn.crop_mirror_normalize(images, mirror=fn.random.coin_flip(), mean=MEAN, std=STD)


def photos(root, **sampling):
    return fn.readers.file(root / "photos", random_shuffle=True, **sampling)


def coco(root, **options):
    path = root / "coco/annotations.json"
    return fn.readers.coco(path, file_root=root / "coco", random_shuffle=True, **options)


GRAPHS = {}


def recorded(graph):
    GRAPHS[graph.__name__] = graph


@recorded
def imagenet(root):
    files, labels = photos(root)
    return training(files), labels, files.names


@recorded
def evaluation(root):
    files, labels = fn.readers.file(file_list=root / "list.txt")
    images = fn.resize(fn.decoders.image(files), resize_shorter=20, interpolation_type="cubic")
    return fn.center_crop(images, crop=16), labels, fn.peek_image_shape(files)


@recorded
def uneven_shards(root):
    files, labels = photos(root, shard_id=1, num_shards=3, shuffle_seed=4)
    return training(files), labels


@recorded
def filled_rotating_shards(root):
    options = {"last_batch_policy": "fill", "pad_last_batch": False, "stick_to_shard": False}
    return photos(root, shard_id=0, num_shards=2, **options)


@recorded
def sampling_on_the_decoder(root):
    files, labels = fn.readers.file(root / "photos")
    options = {"random_shuffle": True, "shard_id": 1, "num_shards": 2, "shard_size": 8}
    return fn.decoders.image_random_crop(files, file_root=root / "photos", **options), labels


@recorded
def skipping(root):
    files, _ = fn.readers.file(root / "damaged", random_shuffle=True, last_batch_policy="drop")
    return training(files), files.names


@recorded
def scaled_decode(root):
    options = {"max_decoded_width": 30, "max_decoded_height": 30, "output_type": "GRAY"}
    return fn.pad(fn.decoders.image(photos(root)[0], **options), align=8)


@recorded
def files_at_a_url(root):
    files, labels = fn.readers.file((root / "photos").as_uri(), random_shuffle=True)
    return training(files), labels


@recorded
def branches(root):
    images = fn.resize(fn.decoders.image(photos(root)[0]), size=(16, 20))
    images = fn.one_of(images, [fn.invert, fn.equalize, lambda x: fn.rotate(x, angle=20), None])
    return fn.random_apply(images, fn.blur, probability=0.5)


@recorded
def heavy(root):
    files, labels = photos(root)
    images = fn.trivial_augment(fn.random_resized_crop(fn.decoders.image(files), size=16))
    return fn.cutmix_or_mixup(fn.random_erasing(images), labels, num_classes=3)


@recorded
def two_views(root):
    images = fn.decoders.image(photos(root)[0])
    small = fn.jitter(fn.random_resized_crop(images, size=8))
    return fn.color_twist(fn.random_resized_crop(images, size=16)), small


@recorded
def python_function(root):
    def shifted(image, rng):
        return image // 2 + np.uint8(rng.integers(100))

    images = fn.decoders.image(photos(root)[0])
    images = fn.python_function(images, function=shifted, pass_rng=True)
    return fn.resize(images, size=(9, 9))


@recorded
def mask_images(root):
    images = fn.decoders.image(fn.readers.file(root / "mixed", random_shuffle=True)[0])
    masks = fn.decoders.image(fn.readers.file(root / "masks")[0], output_type="RAW")
    images = fn.flip(fn.random_resized_crop(images, size=16), horizontal=fn.random.coin_flip())
    return images, fn.follow(images, masks)


@recorded
def detection(root):
    files, boxes, labels = coco(root, aspect_ratio_grouping=True)
    images = fn.random_resized_crop(fn.decoders.image(files), size=24)
    images = fn.flip(images, horizontal=fn.random.coin_flip())
    followed = fn.follow(images, boxes, labels, files.masks, files.keypoints)
    return images, *followed, files.image_ids


@recorded
def ssd(root):
    files, boxes, labels = fn.readers.coco(root / "coco/annotations.json", skip_empty=True)
    anchor, shape, boxes, labels = fn.random_bbox_crop(boxes, labels)
    images = fn.decoders.image_slice(files, anchor, shape, file_root=root / "coco")
    images = fn.resize(images, size=(20, 20))
    anchors = [[x, y, x + 10, y + 10] for x in (0, 5, 10) for y in (0, 5, 10)]
    return images, *fn.box_encoder(*fn.follow(images, boxes, labels), anchors=anchors)


@recorded
def tfrecord(root):
    records = fn.readers.tfrecord(root / "records", random_shuffle=True)
    return training(records["image"]), records["label"], records["labels"], records.names


@recorded
def compressed_raw_tfrecord(root):
    records = fn.readers.tfrecord(root / "zipped.gz", features={"raw": bytes, "name": str})
    return fn.decoders.image_raw(records["raw"], height=6, width=8), records["name"]


@recorded
def rocal_tfrecord(root):
    key_map = {"image/encoded": "image", "image/class/label": "labels"} | {s: s for s in SIDES}
    records = fn.readers.tfrecord(root / "records", key_map, reader_type=1)
    images = fn.resize(fn.decoders.image(records["image/encoded"]), size=(16, 16))
    return images, *fn.follow(images, records.boxes, records.labels)


@recorded
def webdataset(root):
    samples = fn.readers.webdataset(
        root / "shards", missing_components_behavior="empty", random_shuffle=True
    )
    return training(samples["jpg"]), samples["cls"], samples["txt"], samples["__key__"]


@recorded
def rocal_webdataset(root):
    files = fn.readers.webdataset(root / "shards", "", [{"jpg", "cls", "txt"}], "skip")
    return training(files), files.labels


@recorded
def shards_at_a_url(root):
    samples = fn.readers.webdataset((root / "shards").as_uri(), random_shuffle=True)
    return training(samples["jpg"]), samples["cls"]


@recorded
def numpy_images(root):
    arrays = fn.readers.numpy(root / "arrays", output_layout="NHWC", random_shuffle=True, seed=9)
    return fn.resize(arrays, size=(12, 12)), arrays.names


@recorded
def numpy_lists(root):
    arrays = fn.readers.numpy(root / "vectors")
    return arrays * 2 + fn.random.uniform(), fn.shapes(arrays)


@recorded
def cifar10(root):
    images = fn.readers.cifar10(root / "cifar", random_shuffle=True)
    padded = fn.pad(images, border=4)
    return fn.crop(padded, crop=32, crop_pos_x=fn.random.uniform(range=(0, 1))), images.labels


@recorded
def sequences(root):
    clips = fn.readers.sequence_reader(root / "frames", 3, step=1, random_shuffle=True)
    images = fn.sequence_rearrange(fn.random_resized_crop(clips, size=8), new_order=[2, 0])
    return images, clips.frame_numbers, clips.labels


@recorded
def sliding_video(root):
    clips, labels = fn.readers.video_resize(2, 12, 10, file_root=root / "videos", stride=2)
    return clips, labels, clips.timestamps


@recorded
def videos_in_step(root):
    options = {"file_root": root / "videos", "sampling": "random", "random_shuffle": True}
    clips, grey = fn.readers.video(3, **options), fn.readers.video(3, image_type="GRAY", **options)
    return fn.flip(clips, horizontal=None), grey, grey.frame_numbers


@recorded
def python_data_set(root):
    rows = [{"file": str(root / f"mixed/{n}.jpg"), "words": ["a"] * n} for n in range(COUNT)]
    fields = fn.external_source(samples=rows, random_shuffle=True, kinds={"words": "text"})
    return training(fields["file"]), fn.random.normal()


@recorded
def python_iterable(root):
    def samples():
        return ((pixels(n), np.float32([[2, 3, 20 + n, 30]])) for n in range(COUNT))

    images, boxes = fn.external_source(samples=samples, shard_id=1, num_shards=2)
    boxes, images = fn.as_boxes(images, boxes), fn.rotate(images, angle=None)
    return images, fn.follow(images, boxes)
