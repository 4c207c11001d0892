"""examples/finetune_kfold.py runs offline, as a user would run it."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
from PIL import Image
from support import ROOT

COLOURS = {"red": (220, 20, 20), "green": (20, 220, 20), "blue": (20, 20, 220)}


def test_each_file_is_predicted_once_by_name(tmp_path):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"id": [f"{n:03}, a.png" for n in rng.permutation(24)]})
    table["colour"] = rng.permutation([*COLOURS] * 8)
    (tmp_path / "images").mkdir()
    for file, colour in table.itertuples(index=False):
        pixels = COLOURS[colour] + rng.integers(-20, 20, (20, 24, 3))
        Image.fromarray(pixels.astype(np.uint8)).save(tmp_path / "images" / file)
    table.to_csv(tmp_path / "train.csv", index=False)

    arguments = "--csv train.csv --file-root images --image-column id --label-column colour --small"
    arguments += " --folds 2 --epochs 8 --batch-size 5 --device cpu"
    command = [sys.executable, ROOT / "examples/finetune_kfold.py", *arguments.split()]
    environment = os.environ | {"OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)

    found = pd.read_json(tmp_path / "predictions.jsonl", lines=True)
    assert found["file"].tolist() == table["id"].tolist()
    assert found["prediction"].tolist() == found["label"].tolist() == table["colour"].tolist()
    assert found.groupby(["fold", "label"]).size().tolist() == [4] * 6
