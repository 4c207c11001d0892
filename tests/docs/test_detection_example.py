"""The detection example runs as a user would run it."""

import os
import re
import subprocess
import sys

import pytest
from support import ROOT


def test_it_learns_to_find_the_generated_shapes(tmp_path):
    pytest.importorskip("torch")
    pytest.importorskip("pycocotools")
    command = [sys.executable, ROOT / "examples/detection.py", "--device", "cpu", "--epochs", "2"]
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    scores = re.findall(r"([\d.]+)% at an IoU of 0.5", result.stdout)
    assert len(scores) == 2
    assert float(scores[-1]) > 80
