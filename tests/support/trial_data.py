"""The data sets that each op's arguments are tried on. See argument_trials.py."""

import shutil
from fractions import Fraction

import numpy as np

from support import class_folders, coco_files, picture, save_images
from support.annotated import save, scenes
from support.audio import save_sounds, speech_like
from support.legacy_records import annotated_datum, image_record, tensor, write_lmdb, write_recordio
from support.record_files import encoded, write_tar, write_tfrecord
from support.video_files import write_video

COUNT = 7  # No multiple of the batch size, or of the number of shards.
HDR_AND_WIDE = {"color_trc": 16, "sample_aspect_ratio": Fraction(2)}


def write_data(root):
    save(root / "objects", scenes((3, 1, 0, 4, 2, 4, 1)), "jpg", turned=True)
    shutil.copytree(root / "objects/images", root / "objects/copies")
    (root / "coco").mkdir()
    coco_files.scenes(root / "coco")
    for count, folder in [(COUNT, root / "a"), (COUNT - 1, root / "b")]:
        class_folders(folder / "images", count)
        (folder / "list.txt").write_text("class0/0001.jpg 5\n")
        (folder / "raw").mkdir()
        records, members, rows = [], [], []
        for n in range(count):
            np.save(folder / f"{n}.npy", picture(5, 6, n))
            (folder / "raw" / f"{n}.png").write_bytes(picture(4, 6, n).tobytes())
            save_images(folder / "streams" / str(n), [picture(8, 8, n + 9 * f) for f in range(4)])
            records.append({"image": encoded(n), "label": n, "other": n + 1})
            members += [(f"{n}.jpg", encoded(n)), (f"{n}.cls", b"%d" % n)]
            members += [(f"{n}.txt", b"text")] * (n > 0)
            rows.append(bytes([n]) + picture(32, 32, n).tobytes())
        write_tfrecord(folder / "all.tfrecord", records)
        write_tar(folder / "all.tar", members)
        (folder / "data_batch_1.bin").write_bytes(b"".join(rows))
        (folder / "test_batch.bin").write_bytes(rows[0])
        write_video(folder / "videos/0.mp4", count + 3, (16, 32), display=(90,), tags=HDR_AND_WIDE)
        write_video(folder / "videos/1.mp4", 1, (16, 32), display=(90,))
        (folder / "videos.txt").write_text("videos/0.mp4 0 0 4\n")
        (folder / "whole.txt").write_text("0.mp4 3\n")
        write_tables(folder, count)
        write_sounds(folder, count)
        write_legacy_records(folder, count)
        write_detection_sets(folder, count)
    return root


def write_sounds(folder, count):
    """Each is quiet at first. A picture lies among them."""
    swell = np.linspace(0, 1, 3000, dtype="f")[:, None] ** 4
    save_sounds(folder / "sounds", [swell * speech_like(3000, 2, n + count) for n in range(count)])
    (folder / "sounds/cover.jpg").write_bytes(encoded(0))


def write_legacy_records(folder, count):
    files, box = [encoded(n + count) for n in range(count)], [0.1, 0.2, 0.5, 0.9]
    write_lmdb(folder / "caffe", [annotated_datum(file, {1: [box]}) for file in files])
    labelled = [tensor(string=file) + tensor(ints=[1]) for file in files]
    write_lmdb(folder / "caffe2", [each + tensor(ints=[1, 2, 3, 4]) for each in labelled])
    records = [image_record(file, [2, 5, 1, *box]) for file in files]
    write_recordio(folder / "mxnet/all.rec", records)


def write_tables(folder, count):
    rows = [f'"{n}.npy",{n},class{n % 3},é' for n in range(count)]
    (folder / "table.csv").write_text("\n".join(["file,number,class,note", *rows]), "utf-8")
    (folder / "bare.csv").write_text("a;b,c\nd;e,f\n")
    (folder / "commas.csv").write_text('a;b\n"1,500";1\n"2,500";2\n')


def write_detection_sets(folder, count):
    """YOLO's and VOC's forms. The first image has no object."""
    pictures = [picture(20, 30, n) for n in range(count)]
    for split, own in [("train", pictures), ("val", pictures[::-1])]:
        save_images(folder / "yolo/images" / split, own)
        (labels := folder / "yolo/labels" / split).mkdir(parents=True)
        for n in range(1, count):
            (labels / f"{n:04}.txt").write_text(f"{n % 2} 0.5 0.5 0.2 0.{n}\n")
    (folder / "yolo/data.yaml").write_text("train: images/train\nval: images/val\nnames: [a, b]\n")
    voc = folder / "voc"
    save_images(voc / "JPEGImages", pictures, "jpg")
    for masks in ("SegmentationClass", "SegmentationObject"):
        save_images(voc / masks, [each[..., 0] // 100 for each in pictures])
    (voc / "Annotations").mkdir()
    for n in range(count):
        box = f"<xmin>2</xmin><ymin>3</ymin><xmax>{9 + n}</xmax><ymax>12</ymax>"
        thing = f"<name>{'ab'[n % 2]}</name><difficult>{n % 2}</difficult><bndbox>{box}</bndbox>"
        size = "<size><width>30</width><height>20</height></size>"
        objects = f"<object>{thing}</object>" * (n > 0)
        text = f"<annotation><filename>{n:04}.jpg</filename>{size}{objects}</annotation>"
        (voc / f"Annotations/{n:04}.xml").write_text(text)
    for task, names in [("Main", "0001\n0002\n0003\n"), ("Segmentation", "0001\n0002\n")]:
        (voc / "ImageSets" / task).mkdir(parents=True)
        (voc / "ImageSets" / task / "val.txt").write_text(names)
