"""A table's images, as paths, URLs and embedded bytes, and the cache's copies of those."""

import contextlib
import io
import json
import os
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image
from support import FIXTURES, assert_same, outputs, pipeline
from support.remote_data import cache, web  # noqa: F401
from support.table_files import BINARY_FORMS, pixels, png, stored_as, table_pipeline, values_of
from support.web_server import WebServer

from rocal import DataError, GraphError, fn, limits
from rocal.loaders.formats.table import copies, sources

COUNT = 11
NUMBERS = list(range(COUNT))
PATHS = [f"images/{n:03}.png" for n in NUMBERS]
EMBEDDED = {"image": [png(n) for n in NUMBERS], "n": NUMBERS}
SKIPPING = {"on_error": "skip"}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images").mkdir()
    for n in NUMBERS:
        (tmp_path / PATHS[n]).write_bytes(png(n))
    return tmp_path


@pytest.fixture
def unpackings(monkeypatch):
    """The Parquet files whose images have been decompressed."""
    names, original = [], sources.FileSource.pieces

    def pieces(self, file, key, rows):
        names.extend([os.path.basename(file.path)] if key[0] == "image" else [])
        return original(self, file, key, rows)

    monkeypatch.setattr(sources.FileSource, "pieces", pieces)
    return names


def decoded(rows):
    return fn.decoders.image(rows["image"]), rows["n"]


def checked_numbers(pipe):
    """An epoch's numbers. Each must have come with its own image."""
    images, numbers = outputs(pipe)
    assert_same(images, [pixels(int(n)) for n in numbers])
    return list(map(int, numbers))


def read(data, graph=decoded, settings=None, **arguments):
    return checked_numbers(table_pipeline(data, graph, settings, **arguments))


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_paths_start_at_the_folder_of_the_table(form, folder):
    assert read(stored_as(form, {"image": PATHS, "n": NUMBERS}, folder)) == NUMBERS


def test_paths_may_be_absolute_or_from_windows_and_stay_text_for_other_ops(folder):
    paths = [str(folder / PATHS[0]), "images\\001.png", "./images/002.png"]
    data = {"image": paths, "n": [0, 1, 2]}
    assert read(data, file_root=folder) == [0, 1, 2]
    pipe = table_pipeline(data, lambda rows: (rows["image"], *decoded(rows)), file_root=folder)
    assert values_of(pipe)[0] == paths


def test_paths_may_lie_in_a_zip(folder):
    archive = shutil.make_archive(folder / "photos", "zip", folder, "images")
    assert read({"image": PATHS, "n": NUMBERS}, file_root=archive, random_shuffle=True) != NUMBERS


@pytest.mark.parametrize("form", ["csv", "parquet"])
@pytest.mark.parametrize("pattern", ["{part}/{id}.png", "images/{n:03d}.png"])
def test_paths_made_from_columns(form, pattern, folder):
    columns = {"id": [f"{n:03}" for n in NUMBERS], "part": ["images"] * COUNT, "n": NUMBERS}
    data = stored_as(form, columns, folder)
    assert read(data, lambda rows: (fn.decoders.image(rows.files(pattern)), rows["n"])) == NUMBERS


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        ("a{{b.png", "name in braces"),
        ("{m}.png", "no column 'm'"),
        ("{n:x}.png", "only format"),
        ("{n!r}.png", "only format"),
        ("{n.png", "expected '}'"),
        ("{image}.png", "cannot be part of a path"),
    ],
)
def test_a_wrong_pattern_is_named(pattern, cause):
    with pytest.raises(GraphError, match=cause):
        read(EMBEDDED, lambda rows: fn.decoders.image(rows.files(pattern)))


@pytest.mark.parametrize("zipped", [False, True])
def test_ids_find_files_with_any_extension(tmp_path, zipped):
    (root := tmp_path / "set/train").mkdir(parents=True)
    files = {"a.png": 0, "b.PNG": 1, "c.1.jpg": 2, "twice.png": 3, "twice.jpg": 3}
    for name, number in files.items():
        (root / name).write_bytes(png(number))
    (root / "a.txt").write_text("A caption.")
    root = shutil.make_archive(tmp_path / "set", "zip", root.parent) if zipped else root.parent
    table = {"id": ["a", "b", "c.1", "twice", "missing", "nowhere/a"], "n": list(range(6))}

    def graph():
        rows = fn.readers.table(table, root)
        return fn.decoders.image(rows.files("train/{id}.*")), rows["n"]

    pipe = pipeline(graph, 6, on_error="skip")
    (batch,) = pipe
    assert batch.valid.tolist() == [True] * 3 + [False] * 3
    assert_same(list(batch[0]), [pixels(number) for number in batch[1].numpy()])
    assert "twice.jpg or twice.png" in {each.index: each.reason for each in pipe.skipped}[3]


def test_a_wrong_root_is_an_error_at_build_even_when_skipping(folder):
    data = stored_as("csv", {"image": [f"{n:03}" for n in NUMBERS], "n": NUMBERS}, folder)
    with pytest.raises(DataError, match=r"cannot find the files .* file_root.* rows\.files"):
        read(data, settings=SKIPPING)


@pytest.mark.parametrize("form", BINARY_FORMS)
@pytest.mark.parametrize("as_pairs", [False, True])
def test_embedded_images(form, as_pairs, tmp_path):
    images = [{"bytes": each, "path": None} if as_pairs else each for each in EMBEDDED["image"]]
    order = read(stored_as(form, EMBEDDED | {"image": images}, tmp_path), random_shuffle=True)
    assert sorted(order) == NUMBERS != order


def test_the_images_of_a_shuffled_hugging_face_dataset():
    datasets = pytest.importorskip("datasets")
    dataset = datasets.Dataset.from_dict(EMBEDDED).cast_column("image", datasets.Image())
    dataset = dataset.shuffle(seed=0).select(range(7))
    assert read(dataset) == list(dataset["n"])


@pytest.fixture(
    params=["paths", "urls", "parquet", "memory", "mixed", "remote csv", "remote bytes"]
)
def flawed(request, folder):
    """A table whose row 2 has no image, and whose row 5 has a damaged one."""
    kind = request.param
    url = request.getfixturevalue("web").url if kind not in ("paths", "parquet", "memory") else ""
    (folder / PATHS[5]).write_bytes(cut := png(5)[:40])
    images = [cut if n == 5 else png(n) for n in NUMBERS]
    if kind in ("paths", "urls", "remote csv"):
        images = [f"{url}/{path}" if kind == "urls" else path for path in PATHS]
    elif kind == "mixed":
        images = [
            {"bytes": None if n % 3 else images[n], "path": [None, path, f"{url}/{path}"][n % 3]}
            for n, path in enumerate(PATHS)
        ]
    images[2] = None
    form = {"memory": "pyarrow", "paths": "csv", "remote csv": "csv"}.get(kind, "parquet")
    data = stored_as(form, {"image": images, "n": NUMBERS}, folder)
    return f"{url}/{data.name}" if kind.startswith("remote") else data


def test_shuffling_shards_skipping_and_resuming(flawed):
    def shard(rank):
        sampling = {"random_shuffle": True, "shard_id": rank, "num_shards": 2}
        return table_pipeline(flawed, decoded, SKIPPING | {"batch_size": 2}, **sampling)

    seen, skipped = [], {}
    for rank in range(2):
        with contextlib.closing(shard(rank)) as pipe:
            states, numbers = [], []
            for batch in pipe:
                states.append(json.dumps(pipe.state_dict()))
                numbers += batch[1].numpy().tolist()
                assert_same(list(batch[0]), [pixels(n) for n in batch[1].numpy()])
                seen += batch[1].numpy()[batch.valid].tolist()
            skipped |= {each.index: each.reason for each in pipe.skipped}
    (resumed := shard(1)).load_state_dict(json.loads(states[0]))
    assert checked_numbers(resumed) == numbers[2:]
    assert sorted(seen) == [n for n in NUMBERS if n not in (2, 5)] != seen
    assert sorted(skipped) == [2, 5]
    assert "no file in the column 'image'" in skipped[2]


def test_a_bad_image_is_named_by_its_path_or_its_row(folder):
    (folder / PATHS[3]).unlink()
    with pytest.raises(DataError, match=r"images/003\.png"):
        read({"image": PATHS, "n": NUMBERS}, file_root=folder)
    data = stored_as("parquet", {"image": [png(0), b"no image"], "n": [0, 1]}, folder)
    with pytest.raises(DataError, match=r"rows\.parquet, row 1"):
        read(data)


def test_a_dead_link_is_one_bad_sample(folder, web):  # noqa: F811
    (folder / PATHS[3]).unlink()
    data = {"image": [f"{web.url}/{path}?token=secret" for path in PATHS], "n": NUMBERS}
    assert 3 not in checked_numbers(pipe := table_pipeline(data, decoded, SKIPPING))
    assert [(each.index, "secret" in repr(each)) for each in pipe.skipped] == [(3, False)]


def test_credentials_go_only_to_the_server_that_the_user_named(folder, web):  # noqa: F811
    options = {"headers": {"Authorization": "Bearer mine"}}
    with contextlib.closing(WebServer(folder)) as other:
        urls = [f"{(web, other)[n % 2].url}/{PATHS[n]}" for n in NUMBERS]
        stored_as("csv", columns := {"image": urls, "n": NUMBERS}, folder)
        assert read(f"{web.url}/rows.csv", storage_options=options) == NUMBERS
        with pytest.raises(DataError, match="would go to several servers"):
            read(columns, storage_options=options)
    assert {headers["Authorization"] for _, headers, _ in web.requests} == {"Bearer mine"}
    assert {headers["Authorization"] for _, headers, _ in other.requests} == {None}


def test_parquet_is_decompressed_once_for_all_epochs_and_pipelines(tmp_path, unpackings):
    for part in range(2):
        half = {name: values[part::2] for name, values in EMBEDDED.items()}
        stored_as("parquet", half, tmp_path, f"part{part}")
    for _ in range(2):
        pipe = table_pipeline(tmp_path, decoded, random_shuffle=True)
        list(pipe)
        assert sorted(checked_numbers(pipe)) == NUMBERS
    assert sorted(unpackings) == ["part0.parquet", "part1.parquet"]


def test_images_that_are_not_used_are_not_decompressed(tmp_path, unpackings):
    data = stored_as("parquet", EMBEDDED, tmp_path)
    pipe = table_pipeline(data, lambda rows: rows["n"], where=lambda c: c["n"] > 8)
    assert (values_of(pipe), unpackings) == ([[9, 10]], [])


def flipped(data, place):
    return data[:place] + bytes([data[place] ^ 1]) + data[place:][1:]


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: flipped(data, 700),
        lambda data: flipped(data, -60),
        lambda data: flipped(data, -1),
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: b"",
    ],
    ids=["image", "index", "footer", "cut", "zeros", "empty"],
)
@pytest.mark.parametrize("after_build", [False, True])
def test_a_damaged_copy_is_made_again(damage, after_build, tmp_path, cache):  # noqa: F811
    read(data := stored_as("parquet", EMBEDDED, tmp_path))
    [copy] = cache.glob("columns-v1/*.plain")
    pipe = table_pipeline(data, decoded, SKIPPING)
    if after_build:
        len(pipe)
    copy.write_bytes(damage(sound := copy.read_bytes()))
    assert (checked_numbers(pipe), list(pipe.skipped)) == (NUMBERS, [])
    assert read(data) == NUMBERS
    assert copy.read_bytes() == sound


def test_the_cache_may_be_deleted_at_any_time(tmp_path, cache):  # noqa: F811
    len(pipe := table_pipeline(stored_as("parquet", EMBEDDED, tmp_path), decoded))
    shutil.rmtree(cache)
    assert checked_numbers(pipe) == NUMBERS


def test_a_new_file_with_the_old_size_and_time_gets_a_new_copy(tmp_path):
    def stored(first):
        pq.write_table(pa.table({"image": [first, b"bb"]}), path, compression="none")
        os.utime(path, ns=(1, 1))
        return values_of(table_pipeline(path, lambda rows: rows["image"]))[0][0]

    path = tmp_path / "a.parquet"
    assert [bytes(stored(each)) for each in (b"aa", b"ab")] == [b"aa", b"ab"]


def test_a_copy_stops_at_the_limit(tmp_path, cache):  # noqa: F811
    limits.change(inflated_bytes=1000)
    try:
        with pytest.raises(DataError, match=r"rows\.parquet inflates past"):
            read(stored_as("parquet", EMBEDDED, tmp_path))
    finally:
        limits.reset()
    assert not list(cache.glob("columns-v1/*.plain"))


def test_version_1_of_a_copy_is_still_written_and_read(tmp_path, cache, monkeypatch, unpackings):  # noqa: F811
    """The fixture's stamp stands in for that of a file, which differs from disk to disk."""
    monkeypatch.setattr(copies, "_stamp_of", lambda size, version: bytes(range(32)))
    data = stored_as("parquet", {"image": [b"first", None, b"", b"the last"]}, tmp_path)
    fixture = (FIXTURES / "columns-v1.bin").read_bytes()
    for _ in range(2):
        pipe = table_pipeline(data, lambda rows: rows["image"], subset=[3, 0])
        assert sorted(map(bytes, values_of(pipe)[0])) == [b"first", b"the last"]
        [copy] = cache.glob("columns-v1/*.plain")
        assert copy.read_bytes() == fixture
    assert len(unpackings) == 1


@pytest.mark.parametrize(
    "name", ["parquet/few-shot-cat.parquet", "parquet/pokemon-gba.parquet", "imagefolder/train"]
)
def test_real_images_are_those_that_pillow_decodes(name, data):
    if (path := data(f"tables/{name}")).is_dir():
        column = "file_name"
        files = [path / each for each in pd.read_json(path / "metadata.jsonl", lines=True)[column]]
    else:
        column = "image"
        files = [io.BytesIO(each["bytes"]) for each in pq.read_table(path)[column].to_pylist()]
    [images] = outputs(table_pipeline(path, lambda rows: fn.decoders.image(rows[column])))
    assert_same(images, [np.array(Image.open(file).convert("RGB")) for file in files])
