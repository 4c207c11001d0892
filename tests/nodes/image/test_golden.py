"""The expected outputs that the authors of RPP, the kernel library under rocAL, publish."""

import json

import numpy as np
import pytest
from support import assert_same, pipeline, run, samples, save_images
from support.any_dtype import each

from rocal import fn

OPS = [
    "blend",
    "blur",
    "brightness",
    "color_temp",
    "color_twist",
    "contrast",
    "copy",
    "crop",
    "crop_mirror_normalize",
    "exposure",
    "flip",
    "gamma_correction",
    "lens_correction",
    "pixelate",
    "resize",
    "resize_crop_mirror",
    "resize_mirror_normalize",
    "rotate",
    "vignette",
]


@pytest.fixture
def root(data):
    return data("rpp-golden")


def image_cases(root):
    cases = json.loads((root / "cases.json").read_text())["cases"]
    return [case for case in cases if case["layout"] == "HWC"]


def apply(case, sizes, images, *others):
    """`sizes` has each input's width and height."""
    name, arguments, first = case["op"], dict(case["params"]), case["samples"][0]
    for key in first.get("params", {}):  # Each has a number for each channel.
        channels = np.transpose([sample["params"][key] for sample in case["samples"]])
        arguments[key] = [each(values) for values in channels]
    if name == "resize_crop_mirror":  # Its arguments give its window.
        arguments["interpolation_type"] = "LINEAR_INTERPOLATION"
    elif "src_roi_xywh" in first:
        windows = np.array([sample["src_roi_xywh"] for sample in case["samples"]])
        columns = np.hstack([windows[:, :2] / (sizes - windows[:, 2:]), windows[:, 2:]]).T
        names = ("crop_pos_x", "crop_pos_y", "crop_w", "crop_h")
        place = dict(zip(names, map(each, columns), strict=True))
        if name.startswith("crop"):
            arguments |= place
        else:
            images = fn.crop(images, **place)
    if "out_wh" in first:
        width, height = map(each, np.transpose([sample["out_wh"] for sample in case["samples"]]))
        arguments["size"] = (height, width)
    return getattr(fn, name)(images, *others, **arguments, output_dtype=case["dtype"])


def results(root, case, folder, backend):
    """A case's samples, run as one ragged batch."""
    stored = np.load(root / case["inputs_file"])
    keys = zip(*(sample["input_keys"] for sample in case["samples"]), strict=True)
    inputs = [[stored[key] for key in own] for own in keys]
    decode = {"output_type": "GRAY" if inputs[0][0].shape[2] == 1 else "RGB"}
    if case["op"] == "copy":  # It checks the JPEG decoder.
        return run((root / case["samples"][0]["input_files"][0]).parent, decode=decode, **backend)[
            :3
        ]

    def read(number, arrays):
        saved = save_images(folder / case["id"] / str(number), [a.squeeze() for a in arrays])
        images = fn.decoders.image(fn.readers.file(saved)[0], **decode)
        return fn.cast(images, "float32", rescale=True) if case["dtype"] == "float32" else images

    def graph():
        sizes = np.array([image.shape[1::-1] for image in inputs[0]])
        return apply(case, sizes, *(read(*pair) for pair in enumerate(inputs)))

    return samples(pipeline(graph, batch_size=len(inputs[0]), **backend))


def test_every_image_case_is_run(root):
    assert {case["op"] for case in image_cases(root)} == set(OPS)


@pytest.mark.parametrize("op", OPS)
def test_rpp_golden(root, tmp_path, backend, op):
    for case in (case for case in image_cases(root) if case["op"] == op):
        stored = np.load(root / case["expected_file"])
        ours = results(root, case, tmp_path, backend)
        for sample, actual in zip(case["samples"], ours, strict=True):
            expected = stored[sample["expected_key"]]
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if "edge_mask_key" in sample:  # RPP's bilinear filter never reads the last pixels.
                compared = ~stored[sample["edge_mask_key"]]
                actual, expected = actual[compared], expected[compared]
            assert_same([actual], [expected], case["tolerance"])  # RPP's own limits.
