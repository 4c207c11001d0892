"""What the commands share, and `rocal info`."""

import io
import json
import os
import subprocess
import sys

import av
import pytest
from support import class_folders
from support.cli import report_of, rocal

from rocal import _native
from rocal.backends.gpu.driver import NoGpuError
from rocal.cli import check, main, output


def test_info_agrees_with_the_libraries(capsys, monkeypatch):
    monkeypatch.setattr(_native, "LINKED", {"libjpeg-turbo"})
    report = report_of(capsys, "info")
    assert report["decoders"]["video"] == f"PyAV {av.__version__}"
    assert report["decoders"]["JPEG"] == "libjpeg-turbo"
    assert (report["decoders"]["PNG"], report["decoders"]["WebP"]) == ("zlib", "Pillow's libwebp")
    assert 1 <= report["cpu"]["cores"] <= len(os.sched_getaffinity(0))
    assert f"SIMD      {_native.simd_level()}" in rocal(capsys, "info").out


def test_info_names_the_gpu(capsys, emulated_gpu):
    report = report_of(capsys, "info")
    assert (report["gpus"][0]["vendor"], report["gpus"][0]["architecture"]) == ("AMD", "emulator")
    assert not [each for each in report["missing"] if "GPU" in each["feature"]]


def test_info_says_what_to_install(capsys, monkeypatch):
    monkeypatch.setattr(_native, "LINKED", set())
    monkeypatch.setattr("rocal.cli.info._version", lambda names: "1" if "av" in names else None)
    for vendor in ("cuda", "hip"):
        monkeypatch.setitem(sys.modules, f"rocal.backends.gpu.{vendor}", None)
    fixes = {each["feature"]: each["fix"] for each in report_of(capsys, "info")["missing"]}
    assert "rocal[cuda]" in fixes["NVIDIA GPU"]
    assert "rocal[hip]" in fixes["AMD GPU"]
    assert "rocal[remote]" in fixes["S3"]
    assert "libjpeg-dev" in fixes["Fast JPEG"]
    assert "libdeflate-dev" in fixes["Fast PNG"]
    assert "Video" not in fixes
    assert "none that rocal can use" in rocal(capsys, "info").out


def test_info_leaves_out_the_vendors_own_words(capsys, monkeypatch):
    def count_gpus(vendor):
        raise NoGpuError("the driver (any version) is missing", "dlopen failed")

    monkeypatch.setattr("rocal.backends.gpu.device.Vendor.count_gpus", count_gpus)
    reasons = {each["feature"]: each["reason"] for each in report_of(capsys, "info")["missing"]}
    assert reasons["AMD GPU"] == "the driver (any version) is missing"


def test_a_closed_pipe_ends_quietly_and_nothing_heavy_is_imported():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-X", "importtime", "-m", "rocal", "info"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert result.returncode == 141
    assert all(line.startswith("import time:") for line in result.stderr.splitlines())
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "rocal.cli" in imported
    assert not imported & {"av", "cv2", "tqdm", "torch", "PIL", "fsspec"}


@pytest.mark.parametrize("command", [[], ["info"], ["check"], ["preview"], ["bench"]])
def test_help(capsys, command):
    assert rocal(capsys, *command, "--help").out.startswith("usage: rocal")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required"),
        ("check nowhere", "there is no file or folder nowhere"),
        ("check notes.txt", "no data set that rocal recognises"),
        ("check empty", "No file is in it"),
        ("check images/class0/0000.jpg", "name their folder"),
        ("check images/class0/0000.jpg --format images", "is for a folder"),
        ("check arrays", "nor any other file"),
        ("check arrays --split val", "--split does not apply"),
        ("check images --masks nowhere", "there is no folder nowhere"),
        ("check images --format paired", "the masks' as --masks"),
        ("check images.zip/train", "there is no file or folder"),
        ("check list.txt", "such as class0/0000.jpg: give their folder as --root"),
        ("check train.py:pipe", "check takes DATA"),
        ("preview images -o images/new.png", "among the data"),
        ("preview list.txt --root images -o images/class0/0000.jpg", "one of the samples"),
        ("bench images --trace list.txt", "is no trace"),
        ("check empty --format images", "error: there are no images"),
        ("check images --device gpu", "unrecognized arguments"),
        ("check images --threads -1", "--threads"),
        ("check images --image-key jpg", "--image-key does not apply"),
        ("check images --root empty", "--root does not apply"),
        ("check images --storage-options {}", "only for URLs"),
        ("check images --annotations none.json", "there is no file none.json"),
        ("preview images --frames 4", "only for videos"),
        ("preview images --arg a=1", "--arg is for a function"),
        ("preview images -o sheet.txt", "--output must end in"),
        ("preview images -o nowhere/sheet.png", "there is no folder nowhere"),
        ("bench images --batch-size 0", "batch_size"),
        ("bench images --seconds nan", "--seconds"),
        ("selftest --timeout 0", "--timeout"),
        ("selftest --device-id -1", "--device-id"),
        (
            "bench images --trace empty --seconds 0 --batch-size 1 --device cpu",
            "cannot write empty",
        ),
    ],
)
def test_misuse(capsys, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    class_folders(tmp_path / "images", 2)
    (tmp_path / "empty").mkdir()
    (tmp_path / "notes.txt").write_text("Some words.\n")
    (tmp_path / "table.csv").write_text("path,label\n")
    (tmp_path / "list.txt").write_text("class0/0000.jpg 0\n")
    (tmp_path / "arrays/a").mkdir(parents=True)
    (tmp_path / "arrays/a/0.npy").touch()
    result = rocal(capsys, *arguments.split(), status=2)
    assert message in result.err
    assert "Traceback" not in result.err
    assert not result.out


def test_an_interrupt_ends_quietly(capsys, tmp_path, monkeypatch):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(check, "check_all", interrupted)
    assert rocal(capsys, "check", class_folders(tmp_path, 2), status=130) == ("", "")


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("stderr", [Terminal, io.StringIO])
def test_progress_is_only_for_a_terminal(capsys, tmp_path, monkeypatch, stderr):
    monkeypatch.setattr(output, "_PATIENCE_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", stream := stderr())
    assert main(["check", str(class_folders(tmp_path, 3)), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["samples"] == 3
    assert ("0/3" in stream.getvalue()) if stream.isatty() else not stream.getvalue()


def test_text_survives_an_ascii_stream():
    stream = io.TextIOWrapper(io.BytesIO(), "ascii")
    output.write(["vélo\u202e\udcff\t"], stream)
    assert stream.buffer.getvalue() == rb"v\xe9lo\u202e\xff\t" + b"\n"
