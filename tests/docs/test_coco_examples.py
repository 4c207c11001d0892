"""The COCO example runs as a user would run it."""

import re

import numpy as np
import pytest
from PIL import Image
from test_examples import ROOT, python


def test_mask_rcnn_trains_and_draws_a_batch(tmp_path, monkeypatch):
    pytest.importorskip("torchvision")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    options = ["--shorter", 72, "--longer", 120, "--regions", 8, "--steps", 2, "--device", "cpu"]
    output = python(tmp_path, ROOT / "examples/train_mask_rcnn.py", *options)
    assert len(re.findall(r"images \[2, 3, 96, 96\], loss \d+\.\d+", output)) == 2
    sheet = np.array(Image.open(tmp_path / "instances.png"))
    assert sheet.shape == (100, 198, 3)
    assert sheet.max() > 128
