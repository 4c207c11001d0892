"""The expected outputs that the authors of RPP, the kernel library under rocAL, publish."""

import json

import numpy as np
import pytest
from support import assert_same, run, save_images

from rocal import fn

OPS = [
    "copy",
    "brightness",
    "crop",
    "flip",
    "resize",
    "crop_mirror_normalize",
    "resize_mirror_normalize",
]


def apply(case, sample, source_shape, images):
    if case["dtype"] == "float32":
        images = fn.cast(images, "float32", rescale=True)
    arguments = case["params"] | sample.get("params", {}) | {"output_dtype": case["dtype"]}
    if "src_roi_xywh" in sample:
        x, y, width, height = sample["src_roi_xywh"]
        place = {
            "crop": (height, width),
            "crop_pos_x": x / (source_shape[1] - width),
            "crop_pos_y": y / (source_shape[0] - height),
        }
        if case["op"].startswith("crop"):
            arguments |= place
        else:
            images = fn.crop(images, **place)
    if "out_wh" in sample:
        arguments["size"] = sample["out_wh"][::-1]
    return getattr(fn, case["op"])(images, **arguments)


def results(root, case, sample, folder, backend):
    """Ours and RPP's, both zero where the two treat edges differently."""
    source = np.load(root / case["inputs_file"])[sample["input_keys"][0]]
    stored = np.load(root / case["expected_file"])
    decode = {"output_type": "GRAY" if source.shape[2] == 1 else "RGB"}
    if case["op"] == "copy":
        index = int(sample["input_keys"][0][-1])
        actual = run((root / sample["input_files"][0]).parent, decode=decode, **backend)[index]
    else:
        save_images(folder, [source.squeeze()])
        (actual,) = run(folder, lambda i: apply(case, sample, source.shape, i), decode, **backend)
    compared = np.ones(actual.shape[:2], bool)
    if "edge_mask_key" in sample:  # RPP's bilinear filter never reads the last row or column.
        compared = ~stored[sample["edge_mask_key"]]
    return actual * compared[..., None], stored[sample["expected_key"]] * compared[..., None]


@pytest.mark.parametrize("op", OPS)
def test_rpp_golden(data, tmp_path, backend, op):
    root = data("rpp-golden")
    cases = [c for c in json.loads((root / "cases.json").read_text())["cases"] if c["op"] == op]
    assert cases
    for case in cases:
        for sample in case["samples"]:
            actual, expected = results(root, case, sample, tmp_path, backend)
            assert actual.dtype == expected.dtype
            assert_same([actual], [expected], case["tolerance"])  # RPP's own limits.
