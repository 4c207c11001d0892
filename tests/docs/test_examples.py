"""The examples run as a user would run them."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import ROOT, class_folders, save_images

from rocal.views.sheet import GAP

DEMO, TRAIN = ROOT / "examples/demo.py", ROOT / "examples/train_classifier.py"
TRAIN_VIDEO = ROOT / "examples/train_video_classifier.py"


def python(folder, *arguments, succeeds=True):
    command = [sys.executable, *map(str, arguments)]
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
    return result.stdout if succeeds else result.stderr


def tiles_of(folder, rows, columns):
    """The demo's images, without their gaps and captions."""
    sheet = np.array(Image.open(folder / "contact-sheet.png"))[GAP:, GAP:]
    cells = sheet.reshape(rows, -1, columns, 224 + GAP, 3).swapaxes(1, 2)
    return cells[:, :, :224, :224].reshape(-1, 224, 224, 3)


def last_accuracy(output):
    return float(re.findall(r"validation accuracy ([\d.]+)%", output)[-1])


@pytest.fixture(autouse=True)
def one_torch_thread(monkeypatch):
    """Other tests have the other cores, and PyTorch's threads spin while they wait for one."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A folder with some images, and no emulated GPU to choose."""
    class_folders(tmp_path / "data/train", count=40)
    if "emulator" in os.environ.get("ROCM_PATH", ""):
        monkeypatch.delenv("ROCM_PATH")
    return tmp_path


def test_demo_prints_plan_and_rate_and_draws_photos(project):
    output = python(project, DEMO, "--seconds", 0.1)
    assert "random_resized_crop + crop_mirror_normalize" in output
    assert re.search(r"Rate: [1-9][\d,]* images/s", output)
    assert len({tile.tobytes() for tile in tiles_of(project, rows=4, columns=8)}) == 32


def test_demo_keeps_the_colours_of_a_small_folder(tmp_path):
    colour = (200, 100, 30)
    folder = save_images(tmp_path / "images", [np.full((30, 40, 3), colour, np.uint8)])
    python(tmp_path, DEMO, "--data", folder, "--device", "cpu", "--seconds", 0.1)
    assert (tiles_of(tmp_path, rows=1, columns=1) == colour).all()


def test_demo_reports_a_missing_folder_without_a_traceback(tmp_path):
    message = python(tmp_path, DEMO, "--data", "nowhere", succeeds=False)
    assert message.startswith("DataError")
    assert "nowhere" in message


def test_training_learns_digits(tmp_path):
    assert last_accuracy(python(tmp_path, TRAIN)) >= 95  # Chance is 10.


def test_training_learns_ants_and_bees(data, tmp_path):
    output = python(tmp_path, TRAIN, "--data", data("ants-bees").resolve(), "--epochs", 1)
    assert last_accuracy(output) >= 85  # Chance is 50.


def test_training_learns_directions_of_motion(tmp_path):
    assert last_accuracy(python(tmp_path, TRAIN_VIDEO)) >= 90  # Chance is 25.
