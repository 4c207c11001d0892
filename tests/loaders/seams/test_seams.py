"""A new store, format or decoder is one small file, and works with all the others."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from bands_decoder import bands, encoded_bands
from memory_store import DictStore
from pack_format import pack, packed
from support import assert_same, outputs, pipeline, samples
from support.recipes import record
from support.record_files import encoded, example, framed, pixels, tar_bytes

from rocal import DataError, fn
from rocal.graph.actions import Compute, Read
from rocal.graph.declare import op
from rocal.graph.info import Kind, TensorInfo
from rocal.graph.node import part
from rocal.graph.open_file import OnDisk
from rocal.types import DType

COUNT, BAD = 10, 4
LABELS = [n // 5 for n in range(COUNT)]
BANDS = [np.random.default_rng(n).integers(0, 2**16, (9 + n, 12, 5)) for n in range(COUNT)]
# For each decoder: the op, some files, and their pixels.
DECODERS = {
    "image": (fn.decoders.image, [encoded(n) for n in range(COUNT)], None),
    "bands": (bands, list(map(encoded_bands, BANDS)), BANDS),
}


def stored_as(format, files):
    """The files of a data set, by their paths from its root."""
    pairs = list(enumerate(zip(files, LABELS, strict=True)))
    if format == "folders":
        return {f"class{label}/{n}.jpg": file for n, (file, label) in pairs}
    if format == "tfrecord":
        records = [framed(example({"image": file, "label": label})) for _, (file, label) in pairs]
        return {"a.tfrecord": b"".join(records[:3]), "b.tfrecord": b"".join(records[3:])}
    if format == "tar":
        members = ([(f"{n}.jpg", file), (f"{n}.cls", b"%d" % label)] for n, (file, label) in pairs)
        return {"a.tar": tar_bytes([member for each in members for member in each])}
    return {"all.pack": packed(files, LABELS)}


def reader_of(format, store, files, folder):
    """A function from the sampling arguments to the edges of the files and their labels."""
    contents, root, options = stored_as(format, files), str(folder), None
    if store == "dict":
        root = "dict://data"
        options = {"files": {f"{root}/{path}": each for path, each in contents.items()}}
    for path, each in contents.items() if store != "dict" else ():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_bytes(each)
    root = folder.as_uri() if store == "url" else root

    def read(**sampling):
        sampling["storage_options"] = options
        if format == "folders":
            return fn.readers.file(root, **sampling)
        if format == "pack":
            return pack(f"{root}/all.pack", **sampling)
        if format == "tar":
            fields = fn.readers.webdataset(f"{root}/*.tar", **sampling)
            return fields["jpg"], fields["cls"]
        fields = fn.readers.tfrecord(root, features={"image": bytes, "label": int}, **sampling)
        return fields["image"], fields["label"]

    return read


@pytest.mark.parametrize("decoder", DECODERS)
@pytest.mark.parametrize("store", ["disk", "dict"])
@pytest.mark.parametrize("format", ["folders", "tfrecord", "tar", "pack"])
def test_any_decoder_works_behind_any_format_on_any_store(tmp_path, format, store, decoder):
    decode, files, expected = DECODERS[decoder]
    expected = expected or list(map(pixels, files))
    read = reader_of(format, store, [*files[:BAD], b"damaged", *files[BAD + 1 :]], tmp_path)

    def rank(number, **options):
        def graph():
            files, labels = read(random_shuffle=True, shard_id=number, num_shards=2)
            return decode(files), labels

        return pipeline(graph, 2, **options)

    ranks, seen = [rank(number, on_error="skip") for number in range(2)], []
    for batch in (batch for pipe in ranks for batch in pipe):
        assert_same(list(batch[0]), [expected[index] for index in batch.indices])
        assert batch[1].numpy().tolist() == [LABELS[index] for index in batch.indices]
        seen += batch.indices[batch.valid].tolist()
    assert seen != sorted(seen)
    assert sorted(seen) == [index for index in range(COUNT) if index != BAD]
    assert {each.index for pipe in ranks for each in pipe.skipped} == {BAD}
    with pytest.raises(DataError, match=rf"node 'decoders\.{decoder}' .* cannot read .*"):
        [list(rank(number)) for number in range(2)]

    stopped, resumed = (rank(0, on_error="skip") for _ in range(2))
    next(loop := iter(stopped))
    resumed.load_state_dict(stopped.state_dict())
    assert record(resumed) == record(loop)


def test_the_new_format_reads_at_a_url_and_can_be_pickled(tmp_path):
    read = reader_of("pack", "url", DECODERS["bands"][1], tmp_path)
    pipe = pickle.loads(pickle.dumps(pipeline(lambda: bands(read()[0]))))
    assert_same(samples(pipe), BANDS)


def test_five_channels_go_through_ops(tmp_path, backend):
    read = reader_of("pack", "dict", DECODERS["bands"][1], tmp_path)
    mean = np.arange(5) * 1000.0

    def graph():
        images = fn.crop(bands(read()[0]), crop=(6, 8), crop_pos_x=1, crop_pos_y=0)
        images = fn.resize(images, size=(12, 16), interpolation_type="nearest")
        return fn.crop_mirror_normalize(images, mirror=1, mean=mean, std=4096, output_layout="NCHW")

    doubled = [each[:6, 4:].repeat(2, 0).repeat(2, 1) for each in BANDS]
    expected = [((each[:, ::-1] - mean) / 4096).transpose(2, 0, 1) for each in doubled]
    assert_same(samples(pipeline(graph, **backend)), expected)


@op("decoders.byte")
def byte_at(files, places):
    """Reads one byte of each file, from a place that another edge works out."""

    open_files = files.node.opener()

    def read(backend, rows):
        found = []
        for file, place in zip((yield from open_files(backend, rows)), rows[places], strict=True):
            if isinstance(file, OnDisk):
                found.append(Path(file.path).read_bytes()[file.offset + place])
            else:
                [piece] = yield from file.read(backend, rows, np.array([[place, 1]], np.int64))
                found.append(piece.data[0])
        return np.array(found, np.uint8)

    found = part(Read(TensorInfo.opaque(Kind.RECORDS), read))
    return Compute(TensorInfo.numbers(DType.UINT8), lambda rows: rows[found])


@pytest.mark.parametrize("store", ["disk", "dict"])
@pytest.mark.parametrize("format", ["folders", "tar", "pack"])
def test_a_decoder_may_wait_for_computed_edges_and_read_only_a_part(tmp_path, format, store):
    files = DECODERS["image"][1]
    read = reader_of(format, store, files, tmp_path)

    def graph():
        places = fn.cast(fn.random.uniform(range=(0, 600)), "int32")
        return byte_at(read()[0], places), places

    len(pipe := pipeline(graph, prefetch_queue_depth=1))
    DictStore.bytes_read = 0
    found, places = outputs(pipe)
    assert found == [file[place] for file, place in zip(files, places, strict=True)]
    if (store, format) != ("dict", "tar"):  # A small record is read whole, for its headers.
        assert DictStore.bytes_read < 4 * COUNT


@pytest.mark.parametrize("name", ["memory_store", "pack_format", "bands_decoder"])
def test_each_is_under_80_lines(name):
    assert len(Path(__file__).with_name(f"{name}.py").read_text().splitlines()) < 80
