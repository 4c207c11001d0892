"""fn.readers.caffe, caffe2 and mxnet."""

import contextlib
import io
import struct

import lmdb
import numpy as np
import pytest
from PIL import Image
from support import assert_same, outputs, picture, pipeline
from support.legacy_records import (
    MAGIC,
    annotated_datum,
    datum,
    image_record,
    in_parts,
    real,
    tensor,
    write_lmdb,
    write_recordio,
)
from support.web_server import WebServer

from rocal import DataError, _native, fn, samplers

pytestmark = pytest.mark.usefixtures("quick_workers")

IMAGES = [picture(20 + n, 30, n) for n in range(5)]


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


FILES = list(map(png, IMAGES))


def read(reader, path, *more, decode=None, pipe=None, **options):
    """The images, the reader's other results, and the edges that `more` names."""

    def graph():
        result = reader(path, **options)
        files, *rest = result if isinstance(result, tuple) else (result, result.labels)
        images = fn.decoders.image(files, **(decode or {}))
        return images, *rest, *(getattr(files, name) for name in more)

    return outputs(pipeline(graph, **(pipe or {})))


def test_caffe_has_bare_and_encoded_images(tmp_path, backend):
    grey = IMAGES[4][..., 0]
    values = [
        datum(IMAGES[0], 3),
        datum(FILES[1], -1),
        datum(picture(300, 200), 2**30),
        datum(grey),
    ]
    keys = [b"a", b"b.c.d", b"c\0\xff", "dé".encode()]
    folder = write_lmdb(tmp_path, values, keys)
    images, labels, names = read(fn.readers.caffe, folder, "names", pipe=backend)
    assert_same(images, [IMAGES[0], IMAGES[1], picture(300, 200), np.dstack([grey] * 3)])
    assert labels == [3, -1, 2**30, 0]
    assert names == ["a", "b.c.d", "c\\x00\\xff", "dé"]


@pytest.mark.parametrize("output_type", ["RGB", "BGR", "GRAY"])
def test_bare_pixels_are_decoded_as_a_file_of_them_is(tmp_path, output_type):
    pixels = [IMAGES[0], IMAGES[1][..., 1]]
    folder = write_lmdb(tmp_path, [datum(each) for each in (*pixels, *map(png, pixels))])

    def graph():
        images = fn.decoders.image(fn.readers.caffe(folder)[0], output_type=output_type)
        return fn.crop(images, crop=(7, 9), crop_pos_x=0.3)

    [images] = outputs(pipeline(graph))
    assert_same(images[:2], images[2:])


def test_caffe_boxes_of_every_class(tmp_path):
    groups = {7: [(0, 0.1, 0.5, 0.5), (0.5, 0.5, 1, 1)], 2: [(0.1, 0.2, 0.3, 0.4)]}
    folder = write_lmdb(
        tmp_path, [annotated_datum(FILES[0], groups), annotated_datum(IMAGES[1], {})]
    )
    images, boxes, labels = read(fn.readers.caffe, folder, bbox=True)
    assert_same(images, IMAGES[:2])
    assert_same(boxes, [[[0, 2, 15, 10], [15, 10, 30, 20], [3, 4, 9, 8]], np.zeros((0, 4))], 1e-5)
    assert [each.tolist() for each in labels] == [[7, 7, 2], []]

    def mirrored():
        files, boxes, _ = fn.readers.caffe(folder, bbox=True)
        images = fn.flip(fn.decoders.image(files), horizontal=1, vertical=0)
        return images, fn.follow(images, boxes)

    assert outputs(pipeline(mirrored))[1][0][0].tolist() == [15, 2, 30, 10]


def test_caffe2_images_and_labels(tmp_path, device):
    values = [
        tensor(string=FILES[0]) + tensor(ints=[5]),
        tensor(IMAGES[1].shape, raw=IMAGES[1][..., ::-1].tobytes())
        + tensor(ints=[6], packed=False),
        tensor(IMAGES[2].shape, raw=FILES[2]) + tensor([1], floats=[7]),
        tensor(raw=FILES[3]) + tensor(floats=[8], packed=False),
    ]
    images, labels = read(fn.readers.caffe2, write_lmdb(tmp_path, values), pipe={"device": device})
    assert_same(images, IMAGES[:4])
    assert labels == [5, 6, 7, 8]


def test_caffe2_boxes_in_both_forms(tmp_path):
    image = tensor(string=FILES[0])
    values = [
        image + tensor(ints=[4]) + tensor(ints=[1, 2, 3, 4]),
        image + tensor(ints=[4, 9]) + tensor([1, 2, 3, 4, 0, 0, 30, 20]),
        image + tensor() + tensor(),
    ]
    _, boxes, labels = read(fn.readers.caffe2, write_lmdb(tmp_path, values), bbox=True)
    assert [each.tolist() for each in boxes] == [[[2, 1, 6, 4]], [[1, 2, 4, 6], [0, 0, 30, 20]], []]
    assert [each.tolist() for each in labels] == [[4], [4, 9], []]


def test_several_labels_are_never_taken_for_one(tmp_path):
    path = write_recordio(
        tmp_path / "a.rec", [image_record(FILES[0], each) for each in ([0, 1, 1], 0.5)]
    )
    with pytest.raises(DataError, match=r"a\.rec, record 0: it has 3 labels.*label_values"):
        read(fn.readers.mxnet, path)
    with pytest.raises(DataError, match="record 1: its label is no whole number"):
        read(fn.readers.mxnet, path, subset=[1])
    with pytest.raises(DataError, match="not those of a record with boxes"):
        read(fn.readers.mxnet, path, bbox=True)
    [values] = outputs(pipeline(lambda: fn.readers.mxnet(path).label_values))
    assert [each.tolist() for each in values] == [[0, 1, 1], [0.5]]


def with_magic(image):
    """A BMP file whose pixels hold the magic number: twice in a row, and twice more."""
    pixels = image[:20, :28].copy()
    for place in (2, 6, 402, 1674):
        pixels[::-1, :, ::-1].flat[place : place + 4] = list(MAGIC)
    Image.fromarray(pixels).save(file := io.BytesIO(), "BMP")
    return pixels, file.getvalue()


@pytest.mark.parametrize("place", ["disk", "url"])
def test_mxnet_joins_split_records(tmp_path, monkeypatch, device, place):
    pixels, file = with_magic(IMAGES[0])
    records = [
        image_record(FILES[1], 3),
        image_record(file, [4]),
        image_record(FILES[2], 5, 0xCED7230A),
    ]
    assert [in_parts(each).count(MAGIC) for each in records] == [1, 5, 2]
    path = write_recordio(tmp_path / "set/a.rec", records, [2, 0, 1])
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))
    with contextlib.closing(WebServer(tmp_path)) as web:
        given = path.parent if place == "disk" else f"{web.url}/set/a.rec"
        images, labels, names = read(fn.readers.mxnet, given, "names", pipe={"device": device})
    assert_same(images, [IMAGES[1], pixels, IMAGES[2]])
    assert (labels, names) == ([3, 4, 5], ["a.rec:0", "a.rec:1", "a.rec:2"])


def test_mxnet_boxes_leave_out_padding(tmp_path):
    labels = [3, 6, 99, 2, 0.1, 0.1, 0.5, 1.5, 0, *[-1] * 6]
    path = write_recordio(
        tmp_path / "a.rec", [image_record(FILES[0], labels), image_record(FILES[1], [2, 5])], [0, 1]
    )
    _, boxes, classes = read(fn.readers.mxnet, path, bbox=True)
    assert_same(boxes, [[[3, 2, 15, 30]], np.zeros((0, 4))], 1e-5)
    assert [each.tolist() for each in classes] == [[2], []]


@pytest.mark.parametrize("index", ["none", "with ids", "without ids"])
@pytest.mark.parametrize("header_first", [True, False])
def test_insightface_gives_only_its_images(tmp_path, index, header_first):
    by_key = {0: (b"", [4, 6]), 4: (b"", [1, 3]), 5: (b"", [3, 4])}
    by_key |= {1: (FILES[0], [0, 1]), 2: (FILES[1], [0, 1]), 3: (FILES[2], 1)}
    keys = [0, 1, 2, 3, 4, 5] if header_first else [1, 2, 3, 0, 4, 5]
    records = [image_record(*by_key[key], 9 if index == "without ids" else key) for key in keys]
    path = write_recordio(tmp_path / "train.rec", records, None if index == "none" else keys)
    images, labels = read(fn.readers.mxnet, path)
    assert_same(images, IMAGES[:3])
    assert labels == [0, 0, 1]


def test_an_index_chooses_records_and_must_fit(tmp_path):
    records = [image_record(file, label) for label, file in enumerate(FILES)]
    path = write_recordio(tmp_path / "a.rec", records, [7, None, 3, None, 1])
    index, text = path.with_suffix(".idx"), path.with_suffix(".idx").read_text()
    for saved in (
        text.encode(),
        text.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        text.encode("utf-16"),
    ):
        index.write_bytes(saved)
        assert read(fn.readers.mxnet, path)[1] == [0, 2, 4]
    for wrong, message in {
        "": "not lines of",
        "0\tx": "not lines of",
        "# key offset": "not lines of",
        "0\t4\n1\t12": "not those of",
        "0\t999999": "cut short",
    }.items():
        index.write_text(wrong)
        with pytest.raises(DataError, match=rf"a\.idx.*{message}"):
            read(fn.readers.mxnet, path)


def test_samplers_see_the_labels(tmp_path):
    folder = write_lmdb(tmp_path, [datum(FILES[0], label) for label in [0] * 19 + [1]])
    assert read(fn.readers.caffe, folder, where=lambda fields: fields["label"] == 1)[1] == [1]
    assert 5 <= sum(read(fn.readers.caffe, folder, sampler=samplers.Balanced())[1]) <= 15


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (b"", "it holds no image"),
        (datum(FILES[0])[:50], "not a well-formed Caffe Datum"),
        (datum(IMAGES[0]) + b"\x10\x05", "1800 bytes for 30x5 pixels of 3 channels"),
        (datum(np.zeros((2, 2, 4), np.uint8)), "4 channels, and not 1 or 3"),
        (real(6, 0.5), "it holds floats"),
        (datum(FILES[0][:60]), "PNG"),
    ],
    ids=range(6),
)
def test_a_damaged_value_is_a_bad_sample(tmp_path, value, cause):
    folder = write_lmdb(tmp_path, [datum(FILES[0], 0), value, datum(FILES[2], 2)])
    with pytest.raises(DataError, match=rf"data\.mdb, record 1 \(00000001_1\.jpg\): .*{cause}"):
        read(fn.readers.caffe, folder)
    assert read(fn.readers.caffe, folder, pipe={"on_error": "skip"})[1][::2] == [0, 2]


@pytest.mark.parametrize("byte", range(8))
@pytest.mark.parametrize("record", [0, 2, 4])
def test_a_damaged_recordio_header_spoils_only_its_record(tmp_path, record, byte):
    framed = [bytearray(in_parts(image_record(file, n))) for n, file in enumerate(FILES)]
    framed[record][byte] ^= 0x40
    (path := tmp_path / "a.rec").write_bytes(b"".join(framed))

    def graph():
        files = fn.readers.mxnet(path)
        return fn.decoders.image(files), files.labels

    with contextlib.closing(pipeline(graph, 9, on_error="skip")) as pipe:
        batch = next(iter(pipe))
    assert batch[1].numpy()[batch.valid].tolist() == [n for n in range(5) if n != record]
    assert pipe.skipped


def test_files_of_other_kinds(tmp_path):
    (tmp_path / "a.rec").write_bytes(FILES[0])
    with pytest.raises(DataError, match=r"a\.rec: it is not a RecordIO file"):
        read(fn.readers.mxnet, tmp_path)
    with pytest.raises(DataError, match=r"a\.rec: .*not an LMDB file"):
        read(fn.readers.caffe, tmp_path / "a.rec")
    with pytest.raises(DataError, match="must be on a disk"):
        read(fn.readers.caffe, (tmp_path / "a.rec").as_uri())


def test_a_damaged_database_is_refused_and_crashes_nothing(tmp_path):
    path = write_lmdb(tmp_path, [datum(IMAGES[0][:8, :8], n) for n in range(200)]) / "data.mdb"
    clean, refused = path.read_bytes(), 0
    path.write_bytes(clean[: len(clean) // 2])
    with pytest.raises(DataError, match=r"data\.mdb: it is cut short"):
        read(fn.readers.caffe, tmp_path)
    for seed in range(3):
        pages = np.frombuffer(clean, np.uint8).reshape(-1, 4096).copy()
        pages[2:, 8 + 4 * seed : 40] = np.random.default_rng(seed).integers(0, 256, 32 - 4 * seed)
        path.write_bytes(pages.tobytes())
        try:
            read(fn.readers.caffe, tmp_path)
        except DataError as error:
            refused += "data.mdb" in str(error)
    assert refused == 3


@pytest.mark.parametrize("format", ["CAFFE", "CAFFE2", "RECORDIO"])
def test_fuzzed_records(format):
    """Run under AddressSanitizer, this also finds reads that are out of bounds."""
    small, native = IMAGES[0][:3, :4], getattr(_native, format)
    seeds = {
        "CAFFE": [datum(small, 3), annotated_datum(b"file", {1: [(0, 0, 1, 1)] * 2})],
        "CAFFE2": [
            tensor(small.shape, raw=small.tobytes()) + tensor(floats=[1]) + tensor([1, 2, 3, 4]),
            tensor(string=b"file") + tensor(ints=[1], packed=False) + tensor(ints=[1, 2, 3, 4]),
        ],
        "RECORDIO": [in_parts(image_record(MAGIC * 2 + b"file", [2, 5, 0, 0, 0, 1, 1])) * 2],
    }[format]
    rng, outcomes = np.random.default_rng(0), set()
    for _ in range(4000):
        data = bytearray(seeds[rng.integers(len(seeds))])
        for _ in range(rng.integers(1, 4)):
            at = rng.integers(len(data) + 1)
            data[at : at + rng.integers(3)] = (
                rng.choice([0, 1, 0x7F, 0xFF, rng.integers(256)], rng.integers(5))
                .astype(np.uint8)
                .tobytes()
            )
        data = bytes(data)
        try:
            if format == "RECORDIO":
                ranges = native.scan_fetched(len(data), lambda at, count, data=data: (0, data))[0]
                assert ranges[:, 1].sum() == len(data)
            outcomes.add("image" in {name.decode() for name in native.outline(data, 16)})
        except RuntimeError:
            outcomes.add("bad")
    assert outcomes == {True, "bad"}


def test_real_caffe_databases(data, device):
    folder = data("records/caffe-rgb")
    images, labels, names = read(fn.readers.caffe, folder, "names", pipe={"device": device})
    assert (labels, names[0]) == ([0, 0, 0, 0, 1, 1, 1, 1], "00000000_c7.jpg")
    source = np.array(Image.open(folder / "c8.jpeg").resize((256, 256), Image.BILINEAR), float)
    assert np.abs(images[1] - source).mean() < 0.3
    with lmdb.open(str(folder), readonly=True, lock=False) as database, database.begin() as reader:
        for image, (_, value) in zip(images, reader.cursor(), strict=True):
            assert image[..., ::-1].transpose(2, 0, 1).tobytes() in value

    options = {"decode": {"output_type": "GRAY"}, "pipe": {"batch_size": 250}}
    images, labels, names = read(fn.readers.caffe, data("records/caffe-gray"), "names", **options)
    assert [image.shape for image in images] == [(20, 20, 1)] * 1000
    assert (labels[:3], min(labels), max(labels)) == ([4, 18, 4], 0, 31)
    assert names[0] == "00000000_6\\248.jpg"


def test_real_recordio_files(data, device):
    folder, options = data("records/mxnet-classification"), {"device": device, "batch_size": 98}
    images, labels = read(fn.readers.mxnet, folder, decode={"output_type": "GRAY"}, pipe=options)
    assert [image.shape for image in images] == [(28, 28, 1)] * 392
    labels = list(map(int, labels))
    assert (labels[:4], len(set(labels)), min(labels), max(labels)) == ([23, 14, 8, 23], 20, 2, 34)
    stored = (folder / "val.rec").read_bytes()
    first = stored[32 : 8 + struct.unpack_from("<I", stored, 4)[0]]
    assert_same([images[0][..., 0]], [np.array(Image.open(io.BytesIO(first)).convert("L"))])

    folder = data("records/mxnet-detection")
    images, boxes, labels = read(fn.readers.mxnet, folder, bbox=True)
    sizes = [(780, 438), (800, 533), (533, 400), (800, 538)]
    assert [image.shape[1::-1] for image in images] == sizes
    assert [each.tolist() for each in labels] == [[0]] * 4
    listed = np.loadtxt(folder / "train.lst", usecols=range(6, 10))
    assert_same(
        boxes, [[shares * (size * 2)] for shares, size in zip(listed, sizes, strict=True)], 1e-3
    )
    assert boxes[0][0, 3] / 438 == pytest.approx(1.256, abs=1e-3)
