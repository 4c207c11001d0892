"""The limits on input, and what input can never do: write outside the cache, or run a pickle."""

import gzip
import json
import pickle
import re
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, pipeline
from support.coco_files import write
from support.every_source import FILES, source, write_sources
from support.recipes import decoding, python, record
from support.record_files import encoded, tar_bytes

import rocal
from rocal import ArgumentError, DataError, GraphError, fn, limits


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_sources(tmp_path_factory.mktemp("limits"))


@pytest.fixture(autouse=True)
def defaults(tmp_path, monkeypatch):
    monkeypatch.setenv("ROCAL_CACHE_DIR", str(tmp_path / "cache"))
    yield
    limits.reset()


def past(name, value):
    return rf"past the limit of {value} [a-z ]+, set by rocal\.limits\.change\({name}=\.\.\.\)"


@pytest.mark.parametrize("kind", ["file", "tfrecord", "webdataset", "numpy", "paths", "iterable"])
@pytest.mark.parametrize(("name", "value"), [("image_pixels", 24 * 32 - 1), ("image_side", 31)])
def test_an_image_past_a_limit(root, kind, name, value):
    limits.change(**{name: value})
    with pytest.raises(DataError, match="32x24.* " + past(name, value)):
        list(source(kind, root))


@pytest.mark.parametrize("kind", ["file", "numpy", "iterable"])
def test_an_image_at_the_limits(root, kind):
    expected = record(source(kind, root))
    limits.change(image_pixels=24 * 32, image_side=32)
    assert record(source(kind, root)) == expected


def test_the_longest_error_about_a_header_is_whole(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 2147483647 2147483647 255 ")
    with pytest.raises(DataError, match=past("image_side", 2**20)):
        list(decoding(tmp_path))


def test_an_ops_result_past_a_limit(root):
    limits.change(image_pixels=1000)
    message = "40x30 the result is " + past("image_pixels", 1000)
    with pytest.raises(DataError, match=message):
        list(decoding(root / "images", lambda images: fn.resize(images, resize_shorter=30)))
    with pytest.raises(GraphError, match=message):  # Every sample would have this size.
        list(decoding(root / "images", lambda images: fn.resize(images, size=(30, 40))))


@pytest.mark.parametrize("kind", [*sorted(FILES.keys() - {"video"}), "cifar10"])
def test_a_file_or_record_past_the_limit(root, kind):
    if kind != "cifar10":  # Which is read whole when the pipeline is built.
        len(pipe := source(kind, root))
    limits.change(file_bytes=100)
    with pytest.raises(DataError, match=past("file_bytes", 100)):
        list(source(kind, root) if kind == "cifar10" else pipe)


def test_the_limit_on_files_can_be_raised(tmp_path):
    """The array is refused by its header alone, so it needs no data."""
    with open(tmp_path / "a.npy", "wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": (2**30 + 1,)}
        np.lib.format.write_array_header_1_0(file, header)
        file.truncate(file.tell() + 2**30 + 1)
    with pytest.raises(DataError, match=past("file_bytes", 2**30)):
        len(pipeline(lambda: fn.readers.numpy(tmp_path)))
    limits.change(file_bytes=2**30 + 1)
    assert len(pipeline(lambda: fn.readers.numpy(tmp_path), 1)) == 1


def test_decompressed_size(root, tmp_path):
    plain = (root / "a.tar").read_bytes()
    (tmp_path / "a.tar").write_bytes(gzip.compress(plain))
    limits.change(inflated_bytes=len(plain) - 1)
    with pytest.raises(DataError, match=past("inflated_bytes", len(plain) - 1)):
        len(source("webdataset", tmp_path))
    limits.change(inflated_bytes=len(plain))
    assert len(source("webdataset", tmp_path)) == 3


def test_sequence_length(root):
    def clips():
        return fn.readers.video(2**14 + 1, file_root=root / "videos", short_videos="pad")

    with pytest.raises(GraphError, match=past("sequence_length", 2**14)):
        len(pipeline(clips, 1))
    limits.change(sequence_length=2**14 + 1)
    assert len(pipeline(clips, 1)) == 1


def test_masks_past_the_limit(tmp_path):
    data = write(tmp_path, [(24, 32)], [{"segmentation": [[1, 1, 9, 1, 9, 9]]}])
    limits.change(target_bytes=24 * 32 - 1)
    with pytest.raises(DataError, match=past("target_bytes", 24 * 32 - 1)):
        data.read("masks")


def test_limits_reach_video_workers_and_cached_indexes(root, tmp_path):
    def refused():
        for name, value in {"video_frames": 5, "image_pixels": 32 * 48 - 1}.items():
            limits.change(**{name: value})
            with pytest.raises(DataError, match=past(name, value)):
                list(source("video", root))
            limits.reset()
        return len(list((tmp_path / "cache/video-index-v3").iterdir()))

    assert refused() == 0
    limits.change(video_frames=6, image_pixels=32 * 48)
    assert len(source("video", root)) == 3
    assert refused() == 1


def test_a_pickled_pipeline_brings_the_limits_that_were_changed(root):
    limits.change(image_side=31)
    pickled = pickle.dumps(source("file", root))
    limits.reset()
    limits.change(video_frames=7)
    copy = pickle.loads(pickled)
    assert limits.current() == limits.Limits(video_frames=7)  # Until it is used.
    with pytest.raises(DataError, match=past("image_side", 31)):
        list(copy)
    assert limits.current() == limits.Limits(image_side=31, video_frames=7)


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"image_pixels": 2**28 + 1}, "image_pixels cannot be 268435457.*at most 268435456"),
        ({"image_side": 2**20 + 1}, "at most 1048576"),
        ({"file_bytes": 2**31}, "at most 2147483647"),
        ({"file_bytes": 0}, "file_bytes must be a whole number"),
        ({"file_bytes": float("inf")}, "file_bytes must be a whole number"),
        ({"file_bytes": None}, "file_bytes must be a whole number"),
        ({"pixels": 5}, "no limit 'pixels'.*image_pixels"),
    ],
)
def test_a_wrong_change_changes_nothing(wrong, message):
    with pytest.raises(ArgumentError, match=message):
        limits.change(video_frames=5, **wrong)
    assert limits.current() == limits.Limits()


def test_the_manual_has_every_default():
    page = (ROOT / "docs/failures.md").read_text()
    digits = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")
    rows = re.findall(r"^\| `(\w+)` \| 2([⁰¹²³⁴⁵⁶⁷⁸⁹]+) \|", page, re.MULTILINE)
    assert {name: 2 ** int(n.translate(digits)) for name, n in rows} == asdict(limits.Limits())


def files_under(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_input_writes_only_to_the_cache_and_loads_no_pickle(root, tmp_path):
    """The second round reads what the first has cached. Workers' writes show in the listing."""
    data, cache = tmp_path / "deep/er/data", tmp_path / "cache"
    for folder in (data, cache):
        folder.mkdir(parents=True)
    names = ["../up", "../../upper", "a/../../../../top", f"{tmp_path}/absolute"]
    (data / "a").mkdir()
    for name in names:
        (data / f"{name}.jpg").write_bytes(encoded(0))
        (data / f"{name}.mp4").write_bytes((root / FILES["video"]).read_bytes())
    for kind in ("jpg", "mp4"):
        (data / f"{kind}.txt").write_text("".join(f"{name}.{kind} 0\n" for name in names))
    images = [
        {"id": id, "file_name": f"{name}.jpg", "height": 24, "width": 32}
        for id, name in enumerate(names)
    ]
    boxes = [{"id": i, "image_id": i, "category_id": 1, "bbox": [1, 1, 2, 2]} for i in range(4)]
    coco = {"images": images, "annotations": boxes, "categories": [{"id": 1, "name": "../x"}]}
    (data / "coco.json").write_text(json.dumps(coco))
    members = [(f"{name}-member.jpg", encoded(0)) for name in names]
    (data / "a.tgz").write_bytes(gzip.compress(tar_bytes(members)))
    np.save(data / "objects.npy", np.array([Path()]), allow_pickle=True)
    code = """
        import json, os, sys
        from support.every_source import KINDS, source
        from rocal import DataError, fn
        from rocal.loaders.formats.coco import cache
        from rocal.loaders.formats.records import index
        from support import pipeline
        cache._WORTH_CACHING = index.CACHED_FROM_BYTES = 0
        root, data, folder = sys.argv[1:]
        os.chdir(data)

        def audit(event, arguments):
            if event.startswith("pickle."):
                print("loaded", arguments)
            writes = event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)
            if writes or event in ("os.mkdir", "os.rename", "os.remove", "os.link", "os.symlink"):
                path = arguments[event in ("os.rename", "os.link", "os.symlink")]
                if not isinstance(path, int) and path != os.devnull:
                    inside = os.path.realpath(path).startswith(folder)
                    print("cached" if inside else f"wrote {path}")

        sys.addaudithook(audit)
        graphs = [
            lambda: fn.readers.file(data, file_list="jpg.txt")[0],
            lambda: fn.readers.video(6, file_list=f"{data}/mp4.txt"),
            lambda: fn.readers.coco("coco.json", file_root=data)[0],
            lambda: fn.readers.webdataset("a.tgz")["jpg"],
        ]
        for _ in range(2):
            pipes = [pipeline(graph, 1, num_threads=1) for graph in graphs]
            for pipe in [*pipes, *(source(kind, root) for kind in KINDS if kind != "video")]:
                pipe.load_state_dict(json.loads(json.dumps(pipe.state_dict())))
                assert len(list(pipe)) >= 3
        try:
            list(pipeline(lambda: fn.readers.numpy(data)))
        except DataError:
            print("refused")
    """
    before = files_under(tmp_path)
    lines = python(code, root, data, cache, PYTHONDONTWRITEBYTECODE=1).splitlines()
    assert set(lines) == {"cached", "refused"}
    changed = {path for path, _ in files_under(tmp_path).items() ^ before.items()}
    assert [path for path in changed if not path.is_relative_to(cache)] == []
    assert len(list(cache.iterdir())) == 5  # Four kinds of index, and plain copies.


def test_the_source_loads_no_pickle_from_a_file():
    """Covers the video workers too, which the audit hook does not see."""
    modules = "_?pickle|cloudpickle|dill|joblib|marshal|multiprocessing|shelve"
    loads = rf"^\s*(import|from) ({modules})\b|\b(np|numpy|torch)\.load\(|(?<![\w.])(eval|exec)\("
    paths = list(Path(rocal.__file__).parent.rglob("*.py"))
    assert len(paths) > 100
    found = {path.name for path in paths if re.search(loads, path.read_text(), re.MULTILINE)}
    # These pickle only what they send to rocal's own fetchers, workers and Ray actors.
    assert found == {"processes.py", "fork_messages.py", "settings.py", "_ray_actor.py"}
