"""`rocal preview` and `rocal bench`, over DATA and over scripts. No test depends on a time."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import class_folders, coco_files, save_images
from support.cli import report_of, rocal
from support.remote_data import write_shards
from support.video_files import write_video

from rocal.cli import bench, verdict

SCRIPT = """
import sys
from dataclasses import dataclass
from pathlib import Path

from cli_sibling import SIDE
from rocal import Pipeline, fn, pipeline_def

print("loading with", sys.argv[1:])

@dataclass
class Settings:
    side: "int" = SIDE

@pipeline_def(batch_size=2, device="cpu")
def train(root, side=Settings.side, function=False):
    files, labels = fn.readers.file(root)
    images = fn.resize(fn.decoders.image(files), resize_width=side, resize_height=side)
    return fn.python_function(images, function=abs, name="own") if function else images, labels

@pipeline_def(batch_size=2, device="cpu")
def numbers():
    return fn.external_source(samples=lambda: iter(range(5)))

def typed(top: Path, name: "str"):
    return train(top / name.replace("1", "images")), "beside it"

@pipeline_def
def sizeless():
    return fn.readers.file("images")

def plain():
    return train("images")

def deaf(batch_size):
    return plain()

def nothing():
    pass

def broken():
    return 1 / 0

def leaving():
    sys.exit(0)

ready = plain()

if __name__ == "__main__":
    raise AssertionError("the program ran")
"""
QUICKLY = ("--seconds", 0)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "code").mkdir()
    (tmp_path / "code/cli_script.py").write_text(SCRIPT)
    (tmp_path / "code/cli_sibling.py").write_text("SIDE = 24")
    class_folders(tmp_path / "images", 6)
    yield
    for name in ("cli_script", "cli_sibling"):
        sys.modules.pop(name, None)


@pytest.fixture
def judged(monkeypatch):
    """The measurements that each verdict came from."""
    seen = []
    monkeypatch.setattr(bench, "judge", lambda m: seen.append(m) or verdict.judge(m))
    return seen


def sheet(capsys, *arguments):
    report = report_of(capsys, "preview", *arguments)
    pixels = np.array(Image.open(report["output"]))
    assert pixels.shape == (report["height"], report["width"], 3)
    return pixels


def test_preview_has_the_samples_own_colours(capsys, tmp_path):
    colours = [(200, 100, 30), (10, 60, 250)]
    save_images(tmp_path / "flat", [np.full((30, 40, 3), each, np.uint8) for each in colours])
    pixels = sheet(capsys, "flat", "--device", "cpu", "--size", 50, "-o", "out.png")
    assert [(pixels == each).all(axis=2).sum() for each in colours] == [50 * 50] * 2


def test_preview_follows_its_seed_and_batch_size(capsys):
    common = ("images", "--device", "cpu", "--size", 32)
    first, again, other = (sheet(capsys, *common, "--seed", seed) for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()
    assert len(report_of(capsys, "preview", *common, "--batch-size", 3)["indices"]) == 3
    assert len(report_of(capsys, "preview", *common, "--rows", 2, "--columns", 2)["indices"]) == 4


def test_preview_draws_annotations_and_the_graph(capsys, tmp_path):
    (folder := tmp_path / "coco").mkdir()
    coco_files.scenes(folder)
    for file in folder.glob("*.jpg"):
        Image.new("RGB", Image.open(file).size).save(file)
    pixels = sheet(capsys, folder, "--device", "cpu", "--graph", "graph.svg")
    assert (np.ptp(pixels, axis=2) > 60).mean() > 0.005  # Only annotations have colour.
    assert "random_resized_crop" in Path("graph.svg").read_text()


def test_preview_of_clips(capsys, tmp_path):
    write_video(tmp_path / "videos/a/0.mp4")
    arguments = ("videos", "--device", "cpu", "--frames", 3, "--size", 32, "--threads", 1)
    assert "NFCHW [1, 3, 3, 32, 32]" in rocal(capsys, "preview", *arguments).out


def test_bad_samples_are_skipped_and_named(capsys, tmp_path):
    (tmp_path / "images/class0/0000.jpg").write_bytes(b"")
    report = report_of(capsys, "preview", "images", "--device", "cpu")
    assert report["skipped"] == [{"path": "images/class0/0000.jpg", "reason": "the file is empty"}]


@pytest.mark.parametrize(
    ("arguments", "shape"),
    [
        ("train --arg images", "[2, 24, 24, 3]"),
        ("train --arg root=images --arg side=16 --batch-size 5 --threads 1", "[5, 16, 16, 3]"),
        ("typed --arg . --arg name=1", "[2, 24, 24, 3]"),
        ("plain", "[2, 24, 24, 3]"),
        ("ready", "[2, 24, 24, 3]"),
    ],
)
def test_scripts(capsys, arguments, shape):
    before = list(sys.path), list(sys.argv)
    result = rocal(capsys, "preview", *f"code/cli_script.py:{arguments}".split())
    assert shape in result.out
    assert result.err == "loading with []\n"
    assert (sys.path, sys.argv) == before


def test_a_module_in_the_current_folder(capsys, monkeypatch):
    monkeypatch.chdir("code")
    assert report_of(capsys, "preview", "cli_script:train", "--arg", "../images")["data"] is None


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "It has train, numbers, typed"),
        (":sizeless", "needs --batch-size"),
        (":trian", "has no 'trian'"),
        (":SIDE", "neither a Pipeline nor"),
        (":train", "missing a required argument: 'root'"),
        (":train --arg images --arg sied=3", "sied"),
        (":train --arg images --arg seed=1 --seed 2", "given both"),
        (":train --arg images --size 9", "--size is for DATA"),
        (":plain --batch-size 3", "batch_size"),
        (":deaf --batch-size 3", "its Pipeline has 2"),
        (":ready --threads 1", "already a Pipeline"),
        (":nothing", "returned NoneType"),
        (":leaving", "exited with 0"),
        (":numbers", "no images"),
        (":broken", "return 1 / 0"),
    ],
)
def test_scripts_that_cannot_be_used(capsys, arguments, message):
    result = rocal(capsys, "preview", *f"code/cli_script.py{arguments}".split(), status=2)
    assert message in result.err
    assert ("Traceback" in result.err) == (arguments == ":broken")
    assert "rocal/cli" not in result.err


def test_bench_measures_each_stage(capsys, tmp_path, device, judged):
    options = ("--device", device, "--threads", 2, "--batch-size", 3, "--size", 16)
    report = report_of(capsys, "bench", "images", *options, *QUICKLY, "--trace", "trace.json")
    assert (report["device"], report["threads"], report["batch_size"]) == (device, 2, 3)
    assert report["samples_per_second"] * report["seconds_per_batch"] == pytest.approx(3)
    stages = {(stage["place"], stage["kind"]): stage["name"] for stage in report["stages"]}
    place = "gpu" if device == "gpu" else "threads"
    assert stages.keys() >= {("python", "plan"), ("threads", "read"), (place, "decode")}
    assert stages[place, "stage"] == "stage random_resized_crop + crop_mirror_normalize"
    assert report["bottleneck"] == verdict.judge(judged[0]).bottleneck
    assert (judged[0].source, judged[0].jpeg_share, judged[0].output_pixels) == ("files", 1, 256)
    assert 24 * 32 <= judged[0].source_pixels <= 29 * 36
    assert json.loads((tmp_path / "trace.json").read_text())["traceEvents"]


def test_bench_tells_a_python_function_from_planning(capsys, judged):
    arguments = ("code/cli_script.py:train", "--arg", "images", "--arg", "function=True")
    text = rocal(capsys, "bench", *arguments, *QUICKLY).out
    assert "Python   call own" in text
    assert judged[0].spent("python", "call") > 0
    assert verdict.judge(judged[0]).advice[0] in text


def test_bench_knows_the_source(capsys, tmp_path, judged):
    rocal(capsys, "bench", "code/cli_script.py:numbers", *QUICKLY)
    shards = write_shards(tmp_path / "shards", count=2)
    rocal(capsys, "bench", shards, "--device", "cpu", "--size", 16, *QUICKLY)
    assert [measured.source for measured in judged] == ["python", "records"]
    assert judged[1].batch_size == 256  # Though there are four samples.
