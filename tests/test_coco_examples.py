"""The COCO example and the manual's code run as a user would run them."""

import re

import numpy as np
import pytest
from coco_files import scenes
from PIL import Image
from test_examples import ROOT, python, python_blocks


def test_mask_rcnn_trains_and_draws_a_batch(tmp_path, monkeypatch):
    pytest.importorskip("torchvision")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    options = ["--shorter", 72, "--longer", 120, "--regions", 8, "--steps", 2, "--device", "cpu"]
    output = python(tmp_path, ROOT / "examples/train_mask_rcnn.py", *options)
    assert len(re.findall(r"images \[2, 3, 96, 96\], loss \d+\.\d+", output)) == 2
    sheet = np.array(Image.open(tmp_path / "instances.png"))
    assert sheet.shape == (100, 198, 3)
    assert sheet.max() > 128


def test_manual_code_runs(tmp_path, monkeypatch):
    monkeypatch.delenv("ROCM_PATH", raising=False)  # Or the emulated GPU would be chosen.
    for folder in ("train2017", "annotations"):
        (tmp_path / "coco" / folder).mkdir(parents=True)
    dataset = scenes(tmp_path / "coco/train2017")
    for kind in ("instances", "person_keypoints"):
        (tmp_path / f"coco/annotations/{kind}_train2017.json").symlink_to(dataset.path)
    assert "person" in python(tmp_path, "-c", "\n".join(python_blocks("docs/coco.md")))
