"""fn.readers.voc, against a plain parse of the same files."""

import shutil
from xml.dom import minidom

import numpy as np
import pytest
from PIL import Image
from support import assert_same, outputs, picture, pipeline, remote_data

from rocal import DataError, fn

cache, web = remote_data.cache, remote_data.web

PASCAL = """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike
person pottedplant sheep sofa train tvmonitor""".split()  # noqa: SIM905
SIDES = ("xmin", "ymin", "xmax", "ymax")
OBJECTS = [("zèbre", (3, 4, 20, 15), 0), ("ant", (1, 1, 40, 20), 1)]
CLEAN = [[[2, 3, 20, 15], [0, 0, 40, 20]], [2, 1], [0, 1]]  # Their boxes, labels and `difficult`.
EDGES = ("boxes", "labels", "difficult")


def xml(objects=OBJECTS):
    def element(name, box, difficult):
        sides = "".join(f"<{side}>{x}</{side}>" for side, x in zip(SIDES, box, strict=True))
        return (
            f"<object>\n<name>{name}</name><difficult>{difficult}</difficult>\n"
            f"<bndbox>{sides}</bndbox>\n</object>\n"
        )

    size = "<size><width>40</width><height>20</height></size>"
    return f"<annotation>\n{size}\n{''.join(element(*each) for each in objects)}</annotation>\n"


def write(root, files):
    """Arrays are saved as images."""
    for name, contents in files.items():
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(contents, np.ndarray):
            Image.fromarray(contents).save(path)
        else:
            path.write_bytes(contents if isinstance(contents, bytes) else contents.encode())
    return root


def write_set(root, texts):
    """Every image has masks, and is in the split "train". A text of None has no XML file."""
    for number, text in enumerate(texts):
        files = {
            f"JPEGImages/{number:03}.jpg": picture(20, 40, number),
            f"SegmentationClass/{number:03}.png": picture(20, 40, number)[..., 0],
            f"SegmentationObject/{number:03}.png": picture(20, 40, number)[..., 1],
        }
        write(root, files | ({f"Annotations/{number:03}.xml": text} if text else {}))
    ids = "".join(f"{number:03}\n" for number in reversed(range(len(texts))))
    return write(root, {f"ImageSets/{kind}/train.txt": ids for kind in ("Main", "Segmentation")})


def random_set(root, count=8):
    rng = np.random.default_rng(0)

    def one():
        box = np.sort(rng.integers(1, [41, 21], (2, 2)), axis=0).ravel()
        return rng.choice(["b", "007", "a"]), box, rng.integers(2)

    return write_set(root, [xml([one() for _ in range(image % 4)]) for image in range(count)])


def reading(root, split="train", edges=EDGES, pipe=None, **reader):
    def graph():
        files, _, _ = fn.readers.voc(root, split, **reader)
        return tuple(
            fn.decoders.mask(getattr(files, edge)) if "masks" in edge else getattr(files, edge)
            for edge in edges
        )

    return pipeline(graph, **{"batch_size": 1, **(pipe or {})})


def listed(pipe):
    """The edges of one sample after another."""
    return [[np.asarray(x).tolist() for x in sample] for sample in zip(*outputs(pipe), strict=True)]


def parsed(root, split, names):
    def child(node, tag):
        return next(each for each in node.childNodes if each.nodeName == tag)

    def text(node, tag):
        return child(node, tag).firstChild.data

    for id in (root / f"ImageSets/Main/{split}.txt").read_text().split():
        objects = minidom.parse(f"{root}/Annotations/{id}.xml").getElementsByTagName("object")
        yield [
            [[int(text(child(o, "bndbox"), s)) - ("min" in s) for s in SIDES] for o in objects],
            [names.index(text(each, "name")) + 1 for each in objects],
            [int(text(each, "difficult")) for each in objects],
        ]


def masks_in(root, folder, ids):
    return [np.array(Image.open(root / folder / f"{id}.png")) for id in ids]


def test_a_generated_set(tmp_path):
    pipe = reading(random_set(tmp_path), pipe={"batch_size": 4})
    assert listed(pipe) == list(parsed(tmp_path, "train", ["007", "a", "b"]))


def test_the_real_set(data):
    root = data("detection/voc")
    assert listed(reading(root, "trainval")) == list(parsed(root, "trainval", PASCAL))
    [masks] = outputs(reading(root, "trainval", ["masks"], masks=True))
    assert_same(masks, masks_in(root, "SegmentationClass", ["2007_000063", "2007_000129"]))
    [masks] = outputs(reading(root, "trainval", ["object_masks"], masks=True, subset=[0]))
    assert_same(masks, masks_in(root, "SegmentationObject", ["2007_000063"]))


def test_arguments_are_honoured(tmp_path):
    write_set(tmp_path, [xml(), xml(OBJECTS[1:])])
    pipe = reading(
        tmp_path,
        ltrb=False,
        one_based=False,
        skip_difficult=True,
        skip_empty=True,
        class_names={5: "zèbre", 0: "ant"},
    )
    assert listed(pipe) == [[[[3, 4, 17, 11]], [5], [0]]]


def test_splits_in_folders_have_the_same_labels_and_their_own_images(tmp_path):
    files = {"train/1.xml": xml(), "valid/1.xml": xml(OBJECTS[:1]), "test/2.xml": xml()}
    write(
        tmp_path,
        files | dict.fromkeys(["train/1.jpg", "valid/1.png", "train/2.jpg"], picture(20, 40)),
    )
    assert listed(reading(tmp_path, "val", ["names", "labels"])) == [["valid/1.png", [2]]]
    with pytest.raises(DataError, match=r"2\.jpg.*No such file"):
        outputs(pipeline(lambda: fn.readers.voc(tmp_path, "test")[0]))
    with pytest.raises(DataError, match="has the splits test, train, valid"):
        listed(reading(tmp_path, None))
    with pytest.raises(DataError, match="no split 'trainval'"):
        listed(reading(tmp_path, "trainval"))


@pytest.mark.parametrize(
    ("file", "image"),
    [
        ("annotations/a.xml", "images/a.png"),
        ("Annotations/day/a.xml", "JPEGImages/day/a.JPG"),
        ("Annotations/renamed.xml", "JPEGImages/stated.jpg"),
    ],
)
def test_images_are_found(tmp_path, file, image):
    text = xml().replace("<size>", "<filename>C:\\photos\\stated.jpg</filename><size>")
    other = {"JPEGImages/night/a.jpg": b""} if "day" in file else {}
    write(tmp_path, {file: text, image: b"", "x/SegmentationClass/a.png": b"", **other})
    assert listed(reading(tmp_path, None, ["names"])) == [[image]]


@pytest.mark.parametrize(
    "text",
    [
        xml().replace("\n", "\r\n").encode("utf-8-sig"),
        xml().encode("utf-16"),
        ('<?xml version="1.0" encoding="windows-1252"?>' + xml()).encode("cp1252"),
        '\n<?xml version="1.0"?><!DOCTYPE annotation><!-- Checked. -->' + xml(),
        xml().replace("<annotation", '<annotation xmlns="urn:voc" verified="yes"'),
        xml().replace("zèbre", "\n <![CDATA[z]]>&#232;b<!-- -->re ").replace("object", "Object"),
        xml().replace(">20<", "> 20.0 <").replace("<difficult>1", "<difficult>True"),
        xml().replace("<difficult>0</difficult>", "<part><name>ear</name><bndbox/></part>"),
        xml().replace("<width>40", "<width>0"),
    ],
    ids=lambda text: "",
)
def test_xml_as_tools_write_it(tmp_path, text):
    assert listed(reading(write_set(tmp_path, [text]))) == [CLEAN]


@pytest.mark.parametrize(
    "text",
    [
        "002\r\n\r\n  000 \r\n".encode("utf-8-sig"),
        "002\r000".encode("utf-16"),
        '# Checked.\n"002"\n000.jpg',
        "002  1\n001 -1\n000  0\n",
    ],
)
def test_lists_as_tools_write_them(tmp_path, text):
    write(write_set(tmp_path, [xml()] * 3), {"ImageSets/Main/ant_val.txt": text})
    assert listed(reading(tmp_path, "ant_val", ["image_ids"])) == [["002"], ["000"]]


def test_an_empty_list_is_named(tmp_path):
    write(write_set(tmp_path, [xml()]), {"ImageSets/Main/val.txt": ""})
    with pytest.raises(DataError, match=r"Main/val\.txt lists no images"):
        listed(reading(tmp_path, "val"))


LAUGHS = "".join(f'<!ENTITY a{n + 1} "{f"&a{n};" * 10}">' for n in range(12))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            f'<!DOCTYPE a [<!ENTITY a0 "ha">{LAUGHS}]>' + xml().replace("ant", "&a12;"),
            "entity 'a0'",
        ),
        ('<!DOCTYPE a [<!ENTITY x SYSTEM "000.xml">]>' + xml().replace("ant", "&x;"), "entity 'x'"),
        ('<!DOCTYPE a SYSTEM "absent.dtd">' + xml().replace("ant", "&x;"), "entity 'x'"),
        (xml()[:-5], "not valid XML.*line 11"),
        (xml().encode("cp1252"), "not valid XML.*line 4"),
        (" ", "no element found"),
        ("<svg/>", "starts with <svg>"),
        (xml().replace("ant", ""), "has no <name>"),
        (xml().replace(">15<", ">15,5<"), "ymax> must be a number"),
        (xml().replace(">15<", ">1<"), "ends before it starts"),
        (xml().replace("<difficult>1", "<difficult>hard"), "must be 0 or 1"),
        (xml().replace("</bndbox>", "</bndbox><bndbox/>"), "has 2 <bndbox>"),
    ],
    ids=lambda text: "",
)
def test_bad_and_hostile_xml_is_named(tmp_path, text, cause):
    with pytest.raises(DataError, match=rf"Annotations/001\.xml: .*{cause}"):
        listed(reading(write_set(tmp_path, [xml(), text])))


def test_an_image_of_another_size_is_refused(tmp_path):
    write_set(tmp_path, [xml().replace("<width>40", "<width>80")])
    with pytest.raises(DataError, match=r"000\.jpg.*40x20.*80x20"):
        outputs(pipeline(lambda: fn.decoders.image(fn.readers.voc(tmp_path)[0])))


def test_an_image_without_xml_has_a_mask_and_is_not_taken_for_empty(tmp_path):
    write_set(tmp_path, [xml(), None])
    [masks] = outputs(reading(tmp_path, edges=["masks"], masks=True))
    assert_same(masks, masks_in(tmp_path, "SegmentationClass", ["001", "000"]))
    for skip_empty in (False, True):
        with pytest.raises(DataError, match=r"001\.jpg.*no XML file"):
            listed(reading(tmp_path, skip_empty=skip_empty))


@pytest.mark.filterwarnings("ignore")
def test_skipping(tmp_path):
    write_set(tmp_path, [xml(), "<annotation>"])
    assert listed(reading(tmp_path, pipe={"on_error": "skip"})) == [CLEAN] * 2


def test_shuffled_shards_with_masks_over_http_resume(tmp_path, web):
    root = random_set(tmp_path / "VOC")
    shutil.make_archive(root, "zip", tmp_path, "VOC")

    def shard(data, number):
        order = {"random_shuffle": True, "num_shards": 2, "shard_id": number}
        edges = ["image_ids", "masks", "object_masks", "boxes"]
        return reading(data, "train", edges, {"batch_size": 2, "seed": 1}, masks=True, **order)

    first, second = listed(shard(root, 0)), listed(shard(root, 1))
    ids, masks, object_masks, _ = zip(*first, *second, strict=True)
    assert sorted(ids) == [f"{n:03}" for n in range(8)] != list(ids[::-1])
    assert_same(masks_in(root, "SegmentationClass", ids), masks)
    assert_same(masks_in(root, "SegmentationObject", ids), object_masks)
    stopped, url = shard(root, 1), f"{web.url}/VOC.zip?token=secret"
    next(iter(stopped))
    (resumed := shard(url, 1)).load_state_dict(stopped.state_dict())
    assert listed(resumed) == second[2:]
    assert all(request[0].endswith("?token=secret") for request in web.requests)
