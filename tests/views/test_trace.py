"""Pipeline.trace: its sums, and its file read back."""

import gc
import json
import os
import pickle
import weakref
from collections import Counter, defaultdict

import numpy as np
import pytest
from support import assert_same, class_folders, pipeline, samples
from support.video_files import reading, write_video

from rocal import RocalError, fn
from rocal.views import spans

ODD = 'a "name" \\ </script>\n é'
COUNT, BATCH = 12, 4


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("trace"), COUNT)


def recipe(root, last="normal", **options):
    def graph():
        files, labels = fn.readers.file(root, name="files")
        images = fn.resize(fn.decoders.image(files, name="jpeg"), size=(16, 16), name="small")
        return fn.crop_mirror_normalize(images, name=last), labels

    return pipeline(graph, BATCH, **{"num_threads": 2} | options)


def read_back(path):
    """The complete events, with their lanes' names, once the format's rules are checked."""
    events = json.loads(path.read_text())["traceEvents"]
    names = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert {e["ph"] for e in events} <= {"M", "X"}
    complete = [e | {"lane": names[e["tid"]]} for e in events if e["ph"] == "X"]
    open_ends = defaultdict(list)
    for event in complete:  # Spans of one thread must nest.
        assert event["pid"] == os.getpid()
        assert min(event["ts"], event["dur"]) >= 0
        start, ends = round(1000 * event["ts"]), open_ends[event["tid"]]
        while ends and ends[-1] <= start:
            ends.pop()
        ends.append(start + round(1000 * event["dur"]))
        assert ends == sorted(ends, reverse=True)
    return complete


def test_file_has_a_span_for_each_sample_and_stage(root, tmp_path):
    pipe = recipe(root, ODD)
    with pipe.trace(tmp_path / "trace.json") as trace:
        list(pipe)
    events = read_back(tmp_path / "trace.json")
    for name in ("read files", "decode jpeg", f"stage small + {ODD}"):
        own = [e for e in events if e["name"] == name]
        assert all(e["lane"].startswith("Native thread") for e in own)
        batches = Counter(e.get("args", {}).get("batch") for e in own)
        assert all(batches[step] >= BATCH for step in range(COUNT // BATCH))
    assert [e["args"]["batch"] for e in events if e["name"] == "next"] == [0, 1, 2]
    assert max(e["ts"] + e["dur"] for e in events) <= 1e6 * trace.wall_seconds

    sums = Counter()
    for event in events:
        sums[f"{event['cat']}: {event['name']}"] += event["dur"] / 1e6
    inside_next = sums.pop("python: next")
    assert trace.seconds() == pytest.approx(dict(sums))
    assert 0 < sum(s for key, s in sums.items() if key.startswith("python")) <= inside_next


def test_a_lone_surrogate_is_spelled_out(root, tmp_path):
    pipe = recipe(root, "\udcff")
    with pipe.trace(tmp_path / "trace.json"):
        next(iter(pipe))
    assert r"stage small + \udcff" in {e["name"] for e in read_back(tmp_path / "trace.json")}


def test_results_are_the_same_and_stages_are_named(root, tmp_path, backend):
    expected, pipe = samples(recipe(root, **backend)), recipe(root, **backend)
    with pipe.trace(tmp_path / "trace.json") as trace:
        assert_same(samples(pipe), expected)
    place = "gpu" if backend["device"] == "gpu" else "threads"
    stages = ["small + normal"] if backend["optimize"] else ["small", "normal"]
    wanted = {"python: plan", "threads: read files", f"{place}: decode jpeg"}
    wanted |= {f"{place}: stage {stage}" for stage in stages} | {
        *["gpu: upload"] * (place == "gpu")
    }
    assert {key for key in trace.seconds() if "wait for" not in key} == wanted
    assert min(trace.seconds().values()) > 0
    lanes = {e["lane"].rstrip(" 0123456789") for e in read_back(tmp_path / "trace.json")}
    assert lanes == {"Python", "Native thread", *["GPU stream"] * (place == "gpu")}


def test_the_stages_of_one_op_are_told_apart(root):
    def graph():
        images = fn.decoders.image(fn.readers.file(root)[0])
        return fn.rand_augment(images, name="policy")

    pipe = pipeline(graph, COUNT)
    with pipe.trace() as trace:
        list(pipe)
    assert {"threads: stage policy", "threads: stage policy (2)"} <= trace.seconds().keys()


def test_only_the_block_is_recorded(root, tmp_path, device):
    pipe = recipe(root, device=device)
    batches = iter(pipe)
    next(batches)
    with pipe.trace(tmp_path / "trace.json") as trace:
        next(batches)
    before = trace.seconds()
    list(batches), list(pipe)
    assert trace.seconds() == before
    events = read_back(tmp_path / "trace.json")
    assert [e["args"]["batch"] for e in events if e["name"] == "next"] == [1]


def test_an_error_or_a_close_still_leaves_a_file(root, tmp_path, device):
    pipe = recipe(root, device=device)
    with pytest.raises(RocalError, match="closed"), pipe.trace(tmp_path / "trace.json"):  # noqa: PT012
        next(iter(pipe))
        pipe.close()
        next(iter(pipe))
    assert "decode jpeg" in {e["name"] for e in read_back(tmp_path / "trace.json")}


def test_an_empty_block(root, tmp_path):
    with recipe(root).trace(tmp_path / "trace.json") as trace:
        pass
    assert trace.seconds() == {}
    assert read_back(tmp_path / "trace.json") == []


def test_spans_past_the_limit_are_only_summed(root, tmp_path, monkeypatch):
    monkeypatch.setattr(spans, "MAX_SPANS", 10)
    pipe = recipe(root)
    with pytest.warns(match="left out") as caught, pipe.trace(tmp_path / "trace.json") as trace:
        list(pipe)
    assert caught[-1].filename == __file__
    assert len(read_back(tmp_path / "trace.json")) == 10
    assert json.loads((tmp_path / "trace.json").read_text())["otherData"]["spans_left_out"] > COUNT
    assert "threads: stage small + normal" in trace.seconds()


def test_misuse_is_refused(root, tmp_path):
    pipe = recipe(root)
    with pytest.raises(FileNotFoundError), pipe.trace(tmp_path / "missing/trace.json"):
        pytest.fail("the block ran")
    with pipe.trace() as trace, pytest.raises(RocalError, match="already"), pipe.trace():
        pytest.fail("the block ran")
    with pytest.raises(RocalError, match="has been used"), trace:
        pytest.fail("the block ran")


def test_a_trace_neither_keeps_its_pipeline_nor_stops_a_copy(root):
    pipe = recipe(root)
    with pipe.trace() as trace:
        assert_same(samples(pickle.loads(pickle.dumps(pipe))), samples(pipe))
    backend = weakref.ref(pipe.engine.backend)
    del pipe
    gc.collect()
    assert backend() is None
    assert trace.seconds()


def test_skipped_samples(tmp_path):
    (class_folders(tmp_path, 8) / "class0/0001.jpg").write_bytes(b"\xff\xd8 no more")
    pipe = recipe(tmp_path, on_error="skip")
    with pipe.trace(tmp_path / "trace.json"):
        assert np.concatenate([batch.valid for batch in pipe]).sum() == 7
    assert read_back(tmp_path / "trace.json")


def test_video(tmp_path):
    """It takes many batches, as one may well be decoded before Python comes to wait for it."""
    write_video(tmp_path / "a.mp4", count=40)
    pipe = reading(tmp_path, 2, batch_size=1)
    with pipe.trace() as trace:
        list(pipe)
    pipe.close()
    assert {"python: wait for video", "threads: convert frames"} <= trace.seconds().keys()
