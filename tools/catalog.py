"""The public ops, and what their declarations say of their arguments."""

import inspect
import re
from collections.abc import Callable

from rocal import fn

Function = Callable[..., object]

# Every public op, by its name under `fn`. An op with two names is here under each.
OPS: dict[str, Function] = {
    f"{module.__name__}.{name}".removeprefix("rocal.fn."): value
    for module in (fn.readers, fn.decoders, fn.random, fn)
    for name, value in inspect.getmembers(module, callable)
    if not name.startswith("_")
}

_STATISTICS = r"tensor_(sum|mean|min|max|stddev)"

# The hints of the ops that do not make images of images.
_OTHER_HINTS = {
    r"decoders\..*": "decoder_type index_path user_feature_key_map",
    r"(readers|decoders)\.video.*": (
        "decoder_mode decoder_type enable_frame_num enable_timestamps skip_vfr_check "
        "storage_options"
    ),
    r"readers\.coco": "pixelwise_masks is_box_encoder is_box_iou_matcher",
    r"readers\.webdataset": "index_paths",
    r"crop.*|cent(er|re)_crop": "crop_d",
    r"readers\.(file|tfrecord|webdataset|table|paired|yolo|voc)": "storage_options",
    r"external_source|python_function": "num_workers",
    r"readers\.mxnet": "storage_options",
    r"decoders\.audio": (
        "decode_size_policy max_decoded_samples max_decoded_channels bytes_per_sample_hint seed"
    ),
    r"resample": "resample_hint",
    r"spectrogram|mel_filter_bank|to_decibels": "bytes_per_sample_hint seed",
    r"nonsilent_region": "reset_interval",
    _STATISTICS: "output_layout",
    r"box_encoder": "scale",
    r"random_bbox_crop": "bbox_layout ltrb input_shape",
    r"ssd_random_crop": "ltrb",
}


def parameters(name: str) -> dict[str, inspect.Parameter]:
    return dict(inspect.signature(OPS[name]).parameters)


def takes_images(name: str) -> bool:
    """Whether the op makes images of images."""
    first = next(iter(parameters(name)))
    on_annotations = name in ("follow", "as_boxes", "as_keypoints", "shapes", "crop_offset")
    on_annotations |= name in ("geometry", "padding_mask") or bool(re.fullmatch(_STATISTICS, name))
    is_reader = name.startswith("readers.")
    return first in ("images", "data", "inputs", "patches") and not on_annotations and not is_reader


def hints(name: str) -> list[str]:
    """The arguments that never affect results."""
    found = {"device"}
    # A decoder also leaves the reader's arguments out of a pipeline's state, and those do count.
    if takes_images(name):
        found.update(getattr(OPS[name], "hints", ()))
    for pattern, names in _OTHER_HINTS.items():
        found.update(names.split() if re.fullmatch(pattern, name) else ())
    return [argument for argument in parameters(name) if argument in found]
