"""The commands on tables, zip files, YOLO, VOC, masks and arrays, and on unusual pipelines."""

import json
import shutil
from collections import Counter
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image
from support import class_folders, picture
from support.cli import check, report_of, rocal
from support.record_files import encoded

from rocal.views.tiles import color_of

GREY = (90, 90, 90)
BREEDS = ["pug", "007", "pug", "akita", "pug", "007"]


pytestmark = pytest.mark.usefixtures("in_empty_folder")


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


def counts(report):
    return {each["name"]: each["count"] for each in report["classes"] if each["count"]}


def damage(report):
    return [f"{each['path']}: {each['reason']}" for each in report["damaged"]]


def put(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(contents, np.ndarray):
        Image.fromarray(contents).save(path)
    else:
        path.write_bytes(contents.encode() if isinstance(contents, str) else contents)
    return path


def grey():
    return np.full((40, 48, 3), GREY, np.uint8)


def zipped(folder):
    return shutil.make_archive(folder.parent / "packed", "zip", folder.parent, folder.name)


def colours_on_sheet(capsys, *arguments):
    report = report_of(capsys, "preview", *arguments, "--device", "cpu", "--size", 64, "--seed", 0)
    assert not report["skipped"]
    return {colour for _, colour in Image.open(report["output"]).getcolors(1 << 20)}


def tinted(number):
    return tuple((each + own) // 2 for each, own in zip(GREY, color_of(number), strict=True))


def csv_table(folder):
    pytest.importorskip("pyarrow")
    for n in range(len(BREEDS)):
        put(folder / f"train/{n:03}.jpg", encoded(n))
    rows = (f"{n:03},{breed}\n" for n, breed in enumerate(BREEDS))
    return put(folder / "train.csv", "id,breed\n" + "".join(rows))


def yolo(folder, line="1 0.5 0.5 0.5 0.5"):
    pytest.importorskip("yaml")
    for split, count in {"train": 4, "val": 2}.items():
        for n in range(count):
            put(folder / f"images/{split}/{n}.png", grey())
            put(folder / f"labels/{split}/{n}.txt", f"{line}\n" * (1 + n % 2))
    put(folder / "data.yaml", "train: images/train\nval: images/val\nnames: [cat, dog]\n")
    return folder


def voc(folder, images="JPEGImages", annotations="Annotations"):
    box = "<xmin>13</xmin><ymin>11</ymin><xmax>36</xmax><ymax>30</ymax>"
    for n, name in enumerate(["cat", "dog", "dog"]):
        put(folder / images / f"{n}.png", grey())
        found = f"<object><name>{name}</name><bndbox>{box}</bndbox></object>"
        put(folder / annotations / f"{n}.xml", f"<annotation>{found}</annotation>")
    return folder


def paired(folder, name="{}.png", mask=None):
    for n in range(4):
        put(folder / f"images/{n}.png", grey())
        own = np.full((40, 48), 3, np.uint8) if mask is None else mask
        put(folder / "masks" / name.format(n), own)
    return folder


def arrays(folder, make=lambda n: picture(20 + n, 30, seed=n)):
    for n in range(5):
        (folder / f"class{n % 2}").mkdir(exist_ok=True)
        np.save(folder / f"class{n % 2}/{n}.npy", make(n))
    return folder


def cifar(folder):
    for name, labels in {"data_batch_1": [0, 1, 1], "data_batch_2": [2], "test_batch": [2]}.items():
        put(folder / f"{name}.bin", b"".join(bytes([n]) + bytes([90]) * 3072 for n in labels))
    put(folder / "batches.meta.txt", "plane\ncar\nbird\n")
    return folder


@pytest.mark.parametrize(
    ("make", "format", "sound", "classes"),
    [
        (lambda folder: class_folders(folder, 4), "images", 4, {"class0": 2, "class1": 2}),
        (csv_table, "table", 6, Counter(BREEDS)),
        (yolo, "yolo", 4, {"dog": 6}),
        (voc, "voc", 3, {"cat": 1, "dog": 2}),
        (lambda folder: voc(folder, "train", "train"), "voc", 3, {"cat": 1, "dog": 2}),
        (paired, "paired", 4, {}),
        (arrays, "numpy", 5, {"class0": 3, "class1": 2}),
        (cifar, "cifar10", 4, {"plane": 1, "car": 2, "bird": 1}),
    ],
)
def test_every_command_takes_it_also_in_a_zip(capsys, folder, make, format, sound, classes):
    path = make(folder)
    in_zip = f"{zipped(folder)}/{path.name if path != folder else ''}".rstrip("/")
    for each in [path] if format == "cifar10" else [path, in_zip]:
        report = check(capsys, each)
        assert (report["data"]["format"], report["sound"]) == (format, sound)
        assert (counts(report), report["passed_over"]) == (classes, [])
        small = ("--device", "cpu", "--size", 16, "--batch-size", sound)
        assert sorted(report_of(capsys, "preview", each, *small)["indices"]) == [*range(sound)]
    assert report_of(capsys, "bench", each, *small, "--seconds", 0)["samples_per_second"] > 0


@pytest.mark.parametrize(("make", "sound"), [(yolo, 4), (voc, 3), (paired, 4), (arrays, 5)])
def test_folders_at_a_url(capsys, folder, make, sound):
    pytest.importorskip("fsspec")
    assert check(capsys, f"file://{make(folder)}")["sound"] == sound


def test_a_table_at_a_url(capsys, folder):
    pytest.importorskip("fsspec")
    csv_table(folder)
    put(folder / "named.csv", "file,class\ntrain/000.jpg,pug\ntrain/001.jpg,akita\n")
    assert counts(check(capsys, f"file://{folder}/named.csv")) == {"pug": 1, "akita": 1}


@pytest.mark.parametrize(
    ("text", "options", "format"),
    [
        ("path,label\ntrain/000.jpg,3\n", [], "image-list"),
        ("train/000.jpg,3\n", [], "image-list"),
        ("path,label\ntrain/000.jpg,3\n", ["--label-key", "label"], "table"),
        ("path,label\n000.jpg,3\n", [], "table"),
        ("path,label\ntrain/000.jpg,pug\n", [], "table"),
        ("path,fold,label\ntrain/000.jpg,0,3\n", [], "table"),
        ("\ufeffid;label\r\n000;3\r\n", [], "table"),
    ],
)
def test_a_csv_file_is_a_list_or_a_table(capsys, folder, text, options, format):
    report = check(capsys, put(csv_table(folder), text), *options)
    assert (report["data"]["format"], report["sound"], len(counts(report))) == (format, 1, 1)


def test_a_zip_names_its_damaged_and_unread_members(capsys, folder):
    class_folders(folder, 4)
    put(folder / "class0/cut.jpg", encoded(0)[:-200])
    put(folder / "class1/notes.txt", "Some words.")
    report = check(capsys, path := zipped(folder), damaged=True)
    assert [each["path"] for each in report["damaged"]] == [f"{path}/data/class0/cut.jpg"]
    assert [each["path"] for each in report["passed_over"]] == [f"{path}/data/class1/notes.txt"]
    assert "no file or folder" in rocal(capsys, "check", f"{path}/val", status=2).err
    assert "unpack it" in rocal(capsys, "check", zipped(cifar(folder)), status=2).err
    put(cut := folder / "cut.zip", b"PK\3\4")
    assert "no whole zip file" in rocal(capsys, "check", cut, status=2).err


@pytest.mark.parametrize("form", ["csv", "tsv", "csv.gz", "jsonl", "parquet", "arrow"])
def test_a_table_names_its_bad_rows(capsys, folder, form):
    pytest.importorskip("pyarrow")
    from support.table_files import stored_as

    names = [put(folder / f"images/{n}.jpg", encoded(n)).name for n in range(6)]
    (folder / "images/1.jpg").unlink()
    columns = {"fold": [0, 1] * 3, "photo": names, "label": [*BREEDS[:4], None, BREEDS[5]]}
    report = check(capsys, path := stored_as(form, columns, folder), damaged=True)
    guessed = [report["data"][key] for key in ("format", "image_key", "label_key", "root")]
    assert guessed == ["table", "photo", "label", str(folder / "images")]
    assert [each["path"] for each in report["damaged"]] == [
        str(folder / "images/1.jpg"),
        f"{path}, row 4",
    ]
    assert counts(report) == {"pug": 2, "akita": 1, "007": 1}
    assert counts(check(capsys, path, "--label-key", "fold", damaged=True)) == {"0": 3, "1": 2}
    assert check(capsys, path, "--label-key", "", damaged=True)["sound"] == 5


def test_columns_that_cannot_be_guessed(capsys, folder):
    pytest.importorskip("pyarrow")
    from support.table_files import stored_as

    def error(*arguments):
        return rocal(capsys, "check", *arguments, status=2).err

    columns = {"left": [encoded(0)] * 2, "right": [encoded(1), b"junk"], "label": [0.5, 1.5]}
    path = stored_as("parquet", columns, folder)
    assert "'left', 'right' holds the image: give --image-key" in error(path)
    assert "'left'" in error(path, "--image-key", "lfet")
    assert "'label'" in error(path, "--image-key", "left", "--label-key", "lable")
    assert check(capsys, folder, "--image-key", "left")["data"]["label_key"] is None
    report = check(capsys, path, "--image-key", "right", damaged=True)
    assert [each["path"] for each in report["damaged"]] == [f"{path}, row 1"]
    path.write_bytes(path.read_bytes()[:-9])
    assert [each["path"] for each in check(capsys, path, damaged=True)["damaged"]] == [str(path)]

    (table := csv_table(folder)).with_suffix("").rename(folder / "elsewhere")
    assert "such as '{id}.jpg'" in error(table)
    assert "000.jpg: give their folder as --root" in error(table, "--image-key", "{id}.jpg")
    assert check(capsys, table, "--root", folder / "elsewhere")["data"]["image_key"] == "{id}.jpg"


def test_hugging_face_folders(capsys, folder):
    datasets = pytest.importorskip("datasets")
    kinds = {"img": datasets.Image(), "label": datasets.ClassLabel(names=["zebra", "ant"])}

    def split(labels):
        images = [{"bytes": encoded(n), "path": None} for n in range(len(labels))]
        return datasets.Dataset.from_dict(
            {"img": images, "label": labels}, datasets.Features(kinds)
        )

    datasets.DatasetDict(train=split([0, 1, 1]), test=split([-1, -1])).save_to_disk("saved")
    for path in ("saved", "saved/train"):
        assert counts(check(capsys, path)) == {"zebra": 1, "ant": 2}
    assert check(capsys, "saved", "--split", "test")["sound"] == 2
    assert "'test', 'train'" in rocal(capsys, "check", "saved", "--split", "val", status=2).err

    rows = [{"file_name": put(folder / f"{n}.jpg", encoded(n)).name, "text": "A"} for n in range(3)]
    put(folder / "metadata.jsonl", "\n".join(map(json.dumps, rows[:2])))
    report = check(capsys, folder)
    assert (report["data"]["image_key"], report["sound"], counts(report)) == ("file_name", 2, {})


def test_yolo_names_a_bad_label_file_and_its_line(capsys, folder):
    put(yolo(folder) / "labels/val/1.txt", "0 0.5 0.5 0.2 0.2\n7 0.5 0.5 0.2 0.2\n")
    assert check(capsys, folder / "data.yaml")["data"]["split"] == "train"
    [found] = damage(check(capsys, folder, "--split", "val", damaged=True))
    assert "labels/val/1.txt" in found
    assert "line 2" in found
    assert "has no split" in rocal(capsys, "check", folder, "--split", "test", status=2).err


def test_voc_names_a_bad_xml_file_and_checks_masks_apart(capsys, folder):
    put(voc(folder) / "Annotations/2.xml", "<annotation><object>")
    put(folder / "ImageSets/Main/train.txt", "0\n2\n")
    put(folder / "ImageSets/Main/val.txt", "1\n")
    put(folder / "ImageSets/Segmentation/train.txt", "1\n")
    put(folder / "SegmentationClass/1.png", np.full((40, 48), 12, np.uint8))
    report = check(capsys, folder, damaged=True)
    assert ["Annotations/2.xml" in each for each in damage(report)] == [True]
    assert "--format voc-masks" in report["passed_over"][0]["reason"]
    assert counts(check(capsys, folder, "--split", "val")) == {"dog": 1}
    assert check(capsys, folder, "--format", "voc-masks")["sound"] == 1
    assert tinted(12) in colours_on_sheet(capsys, folder, "--format", "voc-masks")


@pytest.mark.parametrize(
    ("make", "colour"),
    [
        (yolo, color_of(1)),
        (voc, color_of(1)),
        (lambda folder: yolo(folder, "0 0 0 1 0 1 1 0 1"), tinted(1)),
        (paired, tinted(3)),
        (lambda folder: paired(folder, "{}_mask.jpg", np.full((40, 48), 255, np.uint8)), tinted(1)),
        (lambda folder: paired(folder, mask=np.full((40, 48, 3), (9, 0, 0), np.uint8)), tinted(1)),
    ],
    ids=["yolo", "voc", "polygons", "class ids", "black and white", "colour-coded"],
)
def test_preview_draws_boxes_and_masks(capsys, folder, make, colour):
    assert colour in colours_on_sheet(capsys, make(folder))


def test_masks_that_are_missing_cut_or_of_another_size(capsys, folder):
    paired(folder, "{}_seg.png")
    (folder / "masks/0_seg.png").unlink()
    put(cut := folder / "masks/1_seg.png", cut.read_bytes()[:-30])
    put(folder / "masks/2_seg.png", np.zeros((40, 20), np.uint8))
    report = check(capsys, folder, damaged=True)
    assert [f"{n}_seg.png" in each for n, each in enumerate(damage(report))] == [True] * 3
    assert "among the data" in rocal(capsys, "preview", folder, "-o", cut, status=2).err
    (folder / "masks").rename("truth")
    named = ("--masks", "truth", "--mask-pattern", "{stem}_s*")
    assert check(capsys, folder / "images", *named, damaged=True)["sound"] == 1


@pytest.mark.parametrize(
    ("shape", "dtype", "size"),
    [
        ((3, 8, 9), "float32", {"width": 9, "height": 8}),
        ((8, 9, 1), "uint16", {"width": 9, "height": 8}),
        ((8, 9, 3), "float64", None),
        ((4, 5, 6), "int16", None),
        ((7,), "int64", None),
        ((), "float32", None),
    ],
)
def test_arrays_of_any_kind(capsys, folder, shape, dtype, size):
    arrays(folder, lambda n: np.full(shape, n, dtype))
    put(cut := folder / "class0/0.npy", cut.read_bytes()[:-1])
    report = check(capsys, folder, damaged=True)
    assert [each["path"] for each in report["damaged"]] == [str(cut)]
    assert (report["sound"], report["bytes"]) == (4, 4 * np.zeros(shape, dtype).nbytes)
    assert (report["sizes"] and report["sizes"]["median"]) == size
    assert report["shapes"] == ([] if size else [{"shape": list(shape), "count": 4}])
    cut.unlink()
    assert check(capsys, folder / "class1/1.npy")["sound"] == 1
    rocal(capsys, "bench", folder, "--seconds", 0, "--batch-size", 2, "--device", "cpu")
    printed = rocal(capsys, "preview", folder, "--device", "cpu", status=0 if size else 2)
    assert bool(size) != ("no images to show" in printed.err)


def test_cifar_splits_and_a_batch_that_is_cut(capsys, folder):
    report = check(capsys, cifar(folder), "--split", "test")
    assert (counts(report), report["bytes"]) == ({"bird": 1}, 3072)
    assert GREY in colours_on_sheet(capsys, folder)
    put(folder / "data_batch_2.bin", bytes(3000))
    assert "data_batch_2.bin has 3000 bytes" in rocal(capsys, "check", folder, status=2).err


SCRIPT = """
from rocal import fn, pipeline_def, samplers

def crops(files):
    return fn.resize(fn.decoders.image(files), resize_width=32, resize_height=32)

@pipeline_def(batch_size=2, device="cpu")
def nested():
    files, boxes, labels = fn.readers.voc("voc")
    images = crops(files)
    boxes, labels = fn.follow(images, boxes, labels)
    return {"pixel_values": images, "target": {"boxes": boxes, "labels": labels}}

@pipeline_def(batch_size=2, device="cpu")
def interleaved():
    readers = [fn.readers.file(root) for root in ("folders", "voc/JPEGImages")]
    return fn.interleave([(crops(files), labels) for files, labels in readers], weights=[0.5, 0.5])

@pipeline_def(batch_size=2, device="cpu")
def balanced():
    files, labels = fn.readers.file("folders", sampler=samplers.Balanced())
    return crops(files), {"labels": labels}

@pipeline_def(batch_size=2, device="cpu")
def own_batches():
    return crops(fn.readers.file("folders", batch_sampler=[[3, 1], [0, 2]])[0])
"""


@pytest.mark.parametrize("name", ["nested", "interleaved", "balanced", "own_batches"])
def test_pipelines_with_nested_outputs_branches_and_samplers(capsys, tmp_path, name):
    voc(tmp_path / "voc")
    class_folders(tmp_path / "folders", 4)
    target = f"{put(tmp_path / 'own.py', SCRIPT)}:{name}"
    assert report_of(capsys, "bench", target, "--seconds", 0)["samples_per_second"] > 0
    report = report_of(capsys, "preview", target, "--graph", "graph.svg")
    assert len(report["indices"]) == 2
    if name == "own_batches":
        assert report["indices"] == [3, 1]
    colours = {colour for _, colour in Image.open(report["output"]).getcolors(1 << 20)}
    assert name != "nested" or color_of(1) in colours


def test_real_detection_sets_against_their_own_files(capsys, data):
    yaml = pytest.importorskip("yaml")
    for name in ("coco8", "coco8-seg", "coco8-pose"):
        names = yaml.safe_load(((top := data("detection") / name) / "data.yaml").read_text())[
            "names"
        ]
        images = list(top.glob("images/val/*"))
        texts = (top / f"labels/val/{each.stem}.txt" for each in images)
        lines = [line for text in texts for line in text.read_text().splitlines()]
        report = check(capsys, top, "--split", "val")
        assert report["sound"] == len(images)
        assert counts(report) == Counter(names[int(line.split()[0])] for line in lines)
    files = (top := data("detection") / "voc").glob("Annotations/*.xml")
    found = (each.text for file in files for each in ElementTree.parse(file).findall("object/name"))
    assert counts(check(capsys, top)) == Counter(found)


@pytest.mark.parametrize("name", ["pokemon-gba.parquet", "few-shot-cat.parquet"])
def test_real_tables_against_pyarrow(capsys, data, name):
    path = data("tables") / "parquet" / name
    images = pytest.importorskip("pyarrow.parquet").read_table(path)["image"].to_pylist()
    report = check(capsys, path)
    assert (report["sound"], report["bytes"]) == (len(images), sum(len(i["bytes"]) for i in images))
