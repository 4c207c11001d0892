"""Values to try for each argument of each op."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rocal import fn
from support import picture
from support.annotated import given, read, read_masks
from support.trial_data import COUNT


class Made(NamedTuple):
    """A value that is made in the pipeline, from its Inputs."""

    make: Callable[[Any], Any]


class Rejected(NamedTuple):
    """The argument has no other value that works."""

    value: Any


def at(path):
    return Made(lambda inputs: inputs.root / path)


class Inputs:
    """The edges that the ops of one pipeline can take."""

    def __init__(self, root):
        self.root = root

    @cached_property
    def objects(self):
        return read(self.root / "objects")

    @cached_property
    def images(self):
        return fn.decoders.image(self.objects[0], adjust_orientation=True)

    def numbers(self, *shape, high=30, dtype=np.float32):
        rng = np.random.default_rng(0)
        return given(tuple(rng.integers(1, high, (COUNT, *shape)).astype(dtype)))

    @cached_property
    def table(self):
        return fn.readers.table(self.root / "a/table.csv")

    def masks(self, folder="objects/masks"):
        return fn.readers.file(self.root / folder)[0]

    def branches(self, *folders):
        return [
            fn.readers.file(self.root / folder / "images", random_shuffle=True)[1]
            for folder in folders
        ]

    def videos(self, folder):
        return fn.readers.file(self.root / folder / "videos", file_filters="0.mp4")[0]

    def sounds(self, folder="a"):
        return fn.readers.file(self.root / folder / "sounds", media="audio")[0]

    def sound(self, folder="a"):
        return fn.decoders.audio(self.sounds(folder), downmix=True)

    def sequences(self):
        return fn.readers.sequence_reader(self.root / "a/streams", 3)


class Batches:
    """A source of rocAL's kind."""

    n = COUNT - 1

    def __init__(self, root, order=1):
        self.paths = sorted(map(str, (root / "a/images").glob("*/*")))[::order][: self.n]

    def __iter__(self):
        self.left = iter([(self.paths[:4], [0, 1, 2, 3]), (self.paths[4:], [4, 5])])
        return self

    def __next__(self):
        return next(self.left)


def square(side):
    return [(0, 0), (side, 0), (side, 60), (0, 60)]


def all_but_the_first(fields):
    return np.arange(len(fields.unreadable)) > 0


def label(inputs, probability=0.5):
    return fn.cast(fn.random.coin_flip(inputs.images, probability=probability), "int64")


FILES = Made(lambda i: i.objects[0])
IMAGES = Made(lambda i: i.images)
SMALL = Made(lambda i: fn.resize(i.images, size=(12, 16)))
SEQUENCES = Made(Inputs.sequences)
BOXES, LABELS = Made(lambda i: i.objects[1]), Made(lambda i: i.objects[2])
OTHER_BOXES = Made(lambda i: fn.as_boxes(i.objects[0], i.numbers(2, 4), format="xywh"))
RAW = Made(lambda i: fn.readers.file(i.root / "a/raw")[0])
SAMPLES = [(picture(3, 3, n), n) for n in range(COUNT)]
ANCHORS = [[x, y, x + 25, y + 25] for x in range(0, 70, 9) for y in range(0, 70, 9)]
SOUND = Made(Inputs.sound)
SPECTRA = Made(lambda i: fn.spectrogram(i.sound(), nfft=64, window_step=32))
INVERTED = Made(lambda i: fn.invert(i.images))
WINDOWS = [1, 2, 3, 4] * 4
KEY_MAP = {"image/encoded": "image", "image/class/label": "label"}

# What a call starts from. A key is a pattern for ops, and all that match apply, the last winning.
GIVEN = {
    ".*": {"images": IMAGES, "data": IMAGES, "like": IMAGES},
    "(?!random|schedule).*": {"sound": SOUND, "spectra": SPECTRA, "values": SPECTRA},
    r"decoders\..*|peek_image_shape|random_bbox_crop": {"files": FILES},
    "decoders.image_raw": {"files": RAW},
    "decoders.mask": {"files": Made(Inputs.masks)},
    "decoders.numpy": {"files": Made(lambda i: i.table["file"])},
    "decoders.video": {"files": Made(lambda i: i.videos("a"))},
    "readers.paired": {"files": FILES, "file_root": at("objects/masks")},
    "readers.table": {"data": at("a/table.csv")},
    "readers.voc": {"root": at("a/voc")},
    "readers.yolo": {"data": at("a/yolo")},
    "class_ids": {"classes": Made(lambda i: i.table["class"])},
    "interleave": {"branches": Made(lambda i: i.branches("a", "b"))},
    r"readers\.(cifar10|numpy)": {"file_root": at("a")},
    "readers.coco": {"annotations_file": at("coco/annotations.json"), "file_root": at("coco")},
    "readers.file": {"file_root": at("a/images")},
    "readers.sequence_reader": {"file_root": at("a/streams"), "sequence_length": 2},
    "readers.tfrecord": {"path": at("a/all.tfrecord")},
    "readers.webdataset": {"path": at("a/all.tar"), "fields": ["jpg", "cls"]},
    "readers.video.*": {"file_root": at("a/videos"), "sequence_length": 2},
    "readers.video_resize": {"step": 1, "stride": 1},
    "as_boxes": {"boxes": Made(lambda i: i.numbers(2, 4)), "format": "xywh"},
    "as_keypoints": {"keypoints": Made(lambda i: i.numbers(12)), "num_joints": 2, "flip_pairs": []},
    ".*blend|tensor_add.*|bitwise_ops|magnitude|phase": {"other": INVERTED, "op": "xor"},
    "channel_permute": {"permutation": [2, 0, 1]},
    "color_cast": {"alpha": 0.5},
    "crop_and_patch": {"patches": INVERTED, "crop_roi": [1, 2, 9, 9]},
    "erase": {"anchor": [1, 2, 9, 9], "shape": [5, 5, 3, 3]},
    "remap": {
        "row_remap": [0.5, 3, 9, 500],
        "col_remap": [1.5, 0, 7, 2],
        "dest_width": 2,
        "dest_height": 2,
    },
    "ricap": {"permutation": [0, 1, 2, 3], "crop_rois": WINDOWS},
    "threshold": {"min": 20, "max": 200},
    "warp_perspective": {"perspective": [1.1, 0.2, 0, 0.1, 1.3, 0, 0, 0, 1]},
    "decoders.audio": {"files": Made(Inputs.sounds)},
    "resample": {"resample_rate": 9000},
    "gain": {"gain_db": 3},
    "add_noise": {"snr_db": 9},
    "audio_crop": {"length": 900},
    "mel_filter_bank|mfcc": {"nfilter": 8, "n_mfcc": 8},
    "readers.caffe": {"path": at("a/caffe"), "bbox": True},
    "readers.caffe2": {"path": at("a/caffe2"), "bbox": True},
    "readers.mxnet": {"path": at("a/mxnet"), "bbox": True},
    "box_.*": {"boxes": BOXES, "labels": LABELS, "anchors": ANCHORS},
    "cast": {"dtype": "float32"},
    "flip": {"vertical": 0},
    "follow": {
        "images": Made(lambda i: fn.pad(fn.crop(i.images, crop=40), border=2)),
        "annotations": Made(lambda i: [i.objects[1], read_masks(i.root / "objects")]),
    },
    "gaussian_blur": {"kernel_size": 5},
    "mixup|cutmix.*|one_hot": {"images": SMALL, "labels": Made(label), "num_classes": 2},
    "one_of": {"functions": [fn.invert, None]},
    "perspective": {"start_points": square(60), "end_points": square(40)},
    "pointwise": {"code": "pixel[0] *= gain;", "params": {"gain": 0.5}},
    "python_function": {"inputs": Made(lambda i: [i.images]), "function": lambda x: x // 2},
    "slice": {"shape": [20, 20, 3]},
    "transpose": {"perm": [1, 0, 2]},
    "random_apply": {"function": fn.invert},
    "random_bbox_crop|ssd_random_crop": {"boxes": BOXES, "labels": LABELS},
    "random_resized_crop": {"size": 9},
    "detection_mixup": {"images": SMALL},
    "letterbox": {"size": (30, 120)},
    "mosaic": {"size": 30},
    "padding_mask": {"images": Made(lambda i: fn.pad(i.images))},
    "random.choice": {"values": [1, 2, 3]},
    "schedule": {"values": {0: 1}},
    "sequence_rearrange": {"images": SEQUENCES, "new_order": [1, 0]},
    "snp_noise": {"p_noise": 0.5, "p_salt": 0.5, "noise_val": 1.0},
}

# Some arguments only matter beside others. An op tries each of these that it has the names for.
SETTINGS = [
    {},
    {"size": (9, 11)},
    {"resize_width": 9},
    {"resize_width": 9, "resize_height": 11},
    {"resize_shorter": 9},
    {"resize_longer": 9},
    {"crop": 20},
    {"crop": 150, "pad_if_needed": True},
    {"crop_h": 20},
    {"crop_w": 20},
    {"roi_w": 20, "roi_h": 20, "size": (9, 11)},
    {"matrix": [1.1, 0.2, 0, 0.1, 1.3, 0]},
    {"distortion_coeffs": [0.5, 0, 0, 0, 0]},
    {"strength": 1},
    {"shape": [120, 120, 3], "out_of_bounds_policy": "pad"},
    {"shape": [9, 12], "axes": [0, 1]},
    {"function": lambda x, rng=None: np.zeros_like(x) + (rng is None)},
    {"function": lambda x: [0 * each for each in x] if type(x) is list else x},
    {"offset": True},
    {"like": SEQUENCES},
    {"like": SEQUENCES, "per_frame": True},
    {"images": FILES, "relative": True},
    {"random_area": (0.7, 1)},
    {"crop_area_factor": (0.7, 1)},
    {"crop_shape": [30, 50], "shape_layout": "HW"},
    {"thresholds": [0.3], "all_boxes_above_threshold": False, "allow_no_crop": False},
    {"p_threshold": 0.1, "all_boxes_above_threshold": False, "allow_no_crop": False},
    {"anchors": np.divide(ANCHORS, 100).tolist()},
    {"max_decoded_width": 150, "max_decoded_height": 150},
    {"max_decoded_width": 6, "max_decoded_height": 4},
    {"height": 4, "width": 6},
    {
        "anchor": Made(lambda i: i.numbers(2, dtype=int)),
        "shape": Made(lambda i: i.numbers(2, dtype=int)),
    },
    {"samples": SAMPLES},
    {"source": Made(lambda i: Batches(i.root)), "last_batch_policy": "fill"},
    {"keeps_geometry": True},
    {"size": 120, "scale_up": True},
    {"images": Made(lambda i: fn.random_affine(i.images)), "min_warped_area": 0},
    {"skip_empty": True},
    {"source": Made(lambda i: Batches(i.root))},
    {"file_list": at("a/videos.txt"), "file_root": at("a")},
    {"file_root": at("a")},
    {"fields": ["txt"], "missing_components_behavior": "skip"},
    {"fields": None, "ext": [{"jpg", "cls"}]},
    {"user_feature_key_map": KEY_MAP},
    {"data": at("a/commas.csv"), "decimal": ","},
    {"data": at("a/bare.csv")},
    {"remap": {1: 9}},
    {"file_root": at("b/raw"), "missing": "skip"},
    {"split": "val", "one_based": True},
    {"frames": 1},
    {"timestamps": 0.04},
    {"sequence_length": 2, "sampling": "spaced", "clips_per_video": 2, "clip_index": 1},
    {"sequence_length": 2, "sampling": "spaced"},
    {"sample_rate": 9000},
    {"size": None, "resize_width": 9, "resize_height": 11},
    {"file_root": at("a/sounds"), "media": "audio"},
]
SAMPLING = [{"random_shuffle": True}, {"num_shards": 2, "shard_id": 0}]

# A value that differs from the default and from those above, or a set of several to try in turn.
# A flag with a default needs none.
TRIALS = {
    ".*": {
        **dict.fromkeys(["images", "data", "like"], SMALL),
        "output_dtype": "uint16",
        "output_layout": "NCHW",
        "roi_type": "LTRB",
        "device": "cpu",
        "dtype": "int32",
        "seed": 7,
        "max_bytes": 2000,
        # Sampling.
        "random_shuffle": True,
        "shuffle_seed": 5,
        "shuffle_block_size": 2,
        "shard_id": 1,
        "num_shards": 3,
        "shard_size": 2,
        "stick_to_shard": False,
        "last_batch_policy": "drop",
        "pad_last_batch": {False, True},
        "pad_last_batch_repeated": True,
        "subset": [0],
        "where": Made(lambda i: all_but_the_first),
        "sampler": [0, 0],
        "batch_sampler": [[0], [0, 0]],
        # Sizes and places.
        **dict.fromkeys(["resize_width", "resize_height", "resize_shorter", "resize_longer"], 14),
        **dict.fromkeys(["crop", "crop_h", "crop_w", "roi_w", "roi_h", "max_size"], 7),
        **dict.fromkeys(["dest_width", "dest_height", "align", "border", "fill_value"], 7),
        **dict.fromkeys(["crop_pos_x", "crop_pos_y", "crop_pos_z", "x_drift", "y_drift"], 0.1),
        **dict.fromkeys(["crop_pox_x", "crop_pox_y", "roi_pos_x", "roi_pos_y"], 0.1),
        **dict.fromkeys(["random_area", "crop_area_factor", "scaling"], (0.3, 0.4)),
        **dict.fromkeys(["random_aspect_ratio", "crop_aspect_ratio", "aspect_ratio"], (1.5, 1.6)),
        **dict.fromkeys(["horizontal", "vertical", "mirror", "num_attempts", "num_ops"], 1),
        **dict.fromkeys(["start_points", "end_points"], square(50)),
        "size": (14, 120),
        "crop_d": 2,
        "window_size": 5,
        "adjust_orientation": False,
        "flip_pairs": Rejected([(0, 1)]),
        "scaling_mode": "not_larger",
        "interpolation_type": {"nearest", "linear"},
        "antialias": False,
        "matrix": [1, 0, 3, 0, 1, 0],
        "camera_matrix": [50, 20, 50, 20],
        "distortion_coeffs": [0.2, 0, 0, 0, 0],
        # Amounts.
        **dict.fromkeys(["brightness", "contrast", "saturation", "hue", "exposure", "gamma"], 0.3),
        **dict.fromkeys(["intensity_factor", "gray_factor", "rain", "rain_transparency"], 0.9),
        **dict.fromkeys(["snow", "vignette", "p_noise", "p_salt", "noise_val", "salt_val"], 0.9),
        **dict.fromkeys(["probability", "cutmix_probability", "ratio", "distortion_scale"], 0.1),
        **dict.fromkeys(["alpha", "cutmix_alpha", "mixup_alpha", "sigma", "sharpness_factor"], 3),
        **dict.fromkeys(["mean", "std", "stddev", "on_value", "off_value", "value", "zoom"], 3),
        **dict.fromkeys(["kernel_size", "rain_width", "rain_height", "bits"], 3),
        **dict.fromkeys(["brightness_shift", "contrast_center", "adjustment_value", "angle"], 20),
        **dict.fromkeys(["pixelate_percent", "rain_slant_angle", "threshold", "magnitude"], 20),
        **dict.fromkeys(["num_magnitude_bins", "num_classes", "strength", "min_size"], 20),
        **dict.fromkeys(["red", "green", "blue", "min", "max", "quality", "tile_width"], 99),
        **dict.fromkeys(["amplitude_x", "amplitude_y", "frequency_x", "frequency_y", "rgb"], 3),
        **dict.fromkeys(["phase_x", "phase_y", "translate_x", "translate_y", "noise_factor"], 3),
        **dict.fromkeys(["brightness_coefficient", "grid_angle", "num_bits"], 3),
        **dict.fromkeys(["num_output_channels", "subpixel_layout", "dark_mode", "grid_ratio"], 1),
        "border_type": "constant",
        "media": "images",
        "output_datatype": "float16",
        "config": "rand-m9-p1",
        "max_count": 4,
        "range": (3, 4),
        # Boxes.
        **dict.fromkeys(["criteria", "high_threshold", "min_visibility"], 0.9),
        **dict.fromkeys(["low_threshold", "p_threshold"], 0.01),
        **dict.fromkeys(["means", "stds"], (0.5,) * 4),
        "boxes": OTHER_BOXES,
        "labels": Made(lambda i: fn.cast(i.objects[2], "int32")),
        "anchors": ANCHORS[::-1],
        "relative_anchors": False,
        "thresholds": [0.01],
        "threshold_type": "overlap",
        "crop_shape": [20, 20],
        "shape_layout": "WH",
        "total_num_attempts": 1,
        "bbox_layout": "xyXY",
        "input_shape": [9, 9],
        "format": "cxcywh",
        # Files.
        **dict.fromkeys(["output_type", "image_type", "color_format"], "GRAY"),
        **dict.fromkeys(["min_decoded_size", "max_decoded_width", "max_decoded_height"], 15),
        **dict.fromkeys(["max_width", "max_height"], 15),
        **dict.fromkeys(["sequence_length", "step", "stride", "frame_rate"], 3),
        **dict.fromkeys(["index_path", "index_paths"], "elsewhere"),
        "annotations_file": Rejected("elsewhere"),
        "storage_options": {"anon": True},
        "user_feature_key_map": KEY_MAP | {"image/class/label": "other"},
        "decode_size_policy": "user_given_size",
    },
    r"decoders\..*": {
        "files": Made(lambda i: fn.readers.file(i.root / "a/images")[0]),
        "file_root": Rejected("elsewhere"),
        **dict.fromkeys(["path", "file_list_path"], Rejected("elsewhere")),
        "decoder_type": "opencv",
        "channels": Rejected(4),  # test_unchanged.py has the files that it is for.
        "significant_bits": Rejected(17),  # test_bit_depth.py has the files that it changes.
        "adjust_orientation": False,
        **dict.fromkeys(["anchor", "shape"], Made(lambda i: i.numbers(2, high=9, dtype=int))),
    },
    "decoders.image_raw": {
        "files": Made(lambda i: fn.readers.file(i.root / "b/raw")[0]),
        "output_type": "RGB_PLANAR",
        **dict.fromkeys(
            ["height", "width", "max_decoded_height", "max_decoded_width"], Rejected(3)
        ),
    },
    "decoders.mask": {
        "files": Made(lambda i: i.masks("a/voc/SegmentationClass")),
        "remap": {0: 5},
        "colors": Rejected([(1, 2, 3)]),
        "threshold": 2,
        "other": 8,
        "adjust_orientation": Rejected("yes"),  # test_mask.py has the files that it turns.
    },
    "decoders.numpy": {
        "files": Made(lambda i: fn.readers.table(i.root / "b/table.csv")["file"]),
        "output_layout": "NHWC",
    },
    "readers.paired": {
        "files": Made(lambda i: fn.readers.file(i.root / "a/voc/JPEGImages", subset=[1])[0]),
        "file_root": at("objects/copies"),
        "pattern": Rejected("{stem}_mask.png"),  # test_paired.py has the files that it finds.
        "missing": Rejected("ignore"),  # test_paired.py has the samples that lack a partner.
    },
    "readers.table": {
        "data": at("b/table.csv"),
        "file_root": Rejected(7),  # test_table.py decodes the files that it leads to.
        "dtypes": {"number": "float32"},
        "column_names": ["b", "a"],
        "delimiter": {",", ";"},
        "decimal": ".",
        "encoding": "windows-1252",
    },
    "readers.(voc|yolo)": {
        "root": at("b/voc"),
        "data": at("b/yolo"),
        "split": "val",
        "class_names": ["b", "a"],
    },
    "class_ids": {
        "classes": Made(lambda i: i.table["number"]),
        "class_names": ["class2", "class1", "class0"],
    },
    "interleave": {
        "branches": Made(lambda i: i.branches("b", "a")),
        "weights": [1, 5],
        "num_samples": 5,
    },
    "peek_image_shape": {"files": Made(lambda i: fn.readers.file(i.root / "a/images")[0])},
    r"readers\.(cifar10|numpy)": {"file_root": at("b"), "filename_prefix": "test_batch"},
    "readers.numpy": {
        "files": ["1.npy"],
        "output_layout": "NHWC",
        "class_names": Rejected(["other"]),
    },
    "readers.coco": {
        "file_root": Rejected("elsewhere"),
        "ratio": Rejected(True),
        "skip_crowds": True,
        "skip_empty": True,
        "class_names": ["toothbrush", "person", "vélo"],
    },
    "readers.file": {
        "file_root": at("b/images"),
        "file_filters": "*1.jpg",
        "file_list": at("a/list.txt"),
        "class_names": ["class1", "class0"],
    },
    "readers.sequence_reader": {
        "file_root": at("b/streams"),
        "step": 1,
        "class_names": Rejected(["other"]),
    },
    "readers.tfrecord": {
        "path": at("b/all.tfrecord"),
        "features": {"label": int},
        "reader_type": Rejected(1),
    },
    "readers.webdataset": {
        "path": at("b/all.tar"),
        "ext": Rejected([{"png"}]),
        "fields": ["cls"],
        "missing_components_behavior": "empty",
    },
    "readers.video.*": {
        **dict.fromkeys(["enable_frame_num", "enable_timestamps", "skip_vfr_check"], True),
        **dict.fromkeys(["normalized", "file_list_include_preceding_frame"], Rejected(True)),
        "file_root": at("b/videos"),
        "file_list": at("b/whole.txt"),
        "file_list_frame_num": True,
        "sampling": "uniform",
        "class_names": Rejected(["other"]),
        "independent_clips": Rejected("yes"),  # test_video_in_step.py has two readers.
        "short_videos": "drop",
        "adjust_orientation": False,
        "decoder_mode": "software",
        "decoder_type": "video_ffmpeg_sw",
    },
    r"(readers|decoders)\.video.*": {
        **dict.fromkeys(["frames", "clips_per_video"], 3),
        **dict.fromkeys(["timestamps", "start", "end"], 0.12),
        "offsets": [1],
        "clip_index": 0,
        "tone_map": False,
        "square_pixels": True,
    },
    "decoders.video": {
        "files": Made(lambda i: i.videos("b")),
        "sampling": "segments",
        "short_videos": Rejected("drop"),
        "decoder_mode": "auto",
    },
    "external_source": {
        "samples": SAMPLES[::-1],
        "source": Made(lambda i: Batches(i.root, order=-1)),
        "kinds": ("planar_image", "array"),
        "dtypes": {1: "float32"},
        "num_workers": 1,
        "mode": Rejected("raw_uncompressed"),
    },
    "as_boxes|as_keypoints": {
        "images": SMALL,
        "boxes": Made(lambda i: i.numbers(1, 4)),
        "keypoints": Made(lambda i: i.numbers(6)),
        "num_joints": 4,
        "flip_pairs": [(0, 1)],
    },
    "decoders.audio": {
        "files": Made(lambda i: i.sounds("b")),
        "during": Rejected(3),  # test_audio.py has the videos that it is for.
        "dtype": "float16",
        **dict.fromkeys(["start", "duration"], 0.05),
        **dict.fromkeys(["max_decoded_samples", "max_decoded_channels"], 1),
    },
    ".*audio.*|resample|preemph.*|gain|add_noise|nonsil.*|spec.*|mel_.*|mfcc|to_dec.*": {
        **dict.fromkeys(
            ["sound", "noise"],
            Made(lambda i: fn.resample(fn.audio_crop(i.sound(), 999), resample_rate=16000)),
        ),
        **dict.fromkeys(["spectra", "values"], Made(lambda i: fn.spectrogram(i.sound(), nfft=32))),
        **dict.fromkeys(["output_dtype", "output_datatype"], "float16"),
        **dict.fromkeys(["sample_rate", "resample_rate", "input_rate"], 12000),
        **dict.fromkeys(["nfft", "window_length", "window_step", "length", "reset_interval"], 100),
        **dict.fromkeys(["freq_low", "freq_high", "resample_hint"], 1000),
        **dict.fromkeys(
            ["quality", "gain_db", "snr_db", "nfilter", "n_mfcc", "lifter", "top_db"], 5
        ),
        **dict.fromkeys(["frequency_masks", "frequency_width", "time_masks", "time_width"], 5),
        **dict.fromkeys(["multiplier", "reference", "power"], 1),
        "reference_power": 1e9,
        **dict.fromkeys(["preemph_coeff", "position", "time_share"], 0.1),
        "cutoff_db": -9,
        "border": "reflect",
        "window_fn": "hamming",
        "layout": "NTF",
        "mel_formula": "htk",
        "bytes_per_sample_hint": [9],
    },
    "readers.caffe": {"path": at("b/caffe")},
    "readers.caffe2": {"path": at("b/caffe2")},
    "readers.mxnet": {"path": at("b/mxnet")},
    "readers.(caffe2?|mxnet)": {"bbox": Rejected("yes")},  # test_legacy_records.py has both kinds.
    "bitwise_ops": {"op": "and"},
    "channel_permute": {"permutation": [1, 1, 0]},
    "crop_and_patch": {"patches": IMAGES, "crop_roi": [3, 3, 5, 5], "patch_roi": [4, 4, 0, 0]},
    "erase": {
        **dict.fromkeys(["anchor", "shape"], (4,) * 4),
        **dict.fromkeys(["anchor_box_info", "colors"], Rejected(IMAGES)),
        "num_boxes": [1, 0, 0, 1],
    },
    "remap": {
        "row_remap": [1] * 4,
        "col_remap": [1] * 4,
        **dict.fromkeys(["dest_width", "dest_height"], Rejected(3)),
    },
    "ricap": {"permutation": [3, 2, 1, 0], "crop_rois": [5] * 16},
    "tensor_stddev": {"mean_tensor": Made(lambda i: fn.tensor_max(i.images))},
    "warp_perspective": {"perspective": [1, 0, 3, 0, 1, 0, 0, 0, 1]},
    ".*blend|bitwise_ops|magnitude|phase": {
        "images": Made(lambda i: fn.blur(i.images)),
        "other": IMAGES,
    },
    "box_encoder": {
        "boxes": Made(lambda i: fn.as_boxes(i.objects[0], i.objects[1], format="xywh")),
        "scale": 300,
        "labels": Made(lambda i: i.objects[0].crowds),
    },
    "dilate|erode|.*n_filter": {"kernel_size": 5},
    "color_cast": {"rgb": [9, 99, 199]},
    "cast": {"dtype": "uint16"},
    "crop_mirror_normalize|resize_mirror_normalize": {"output_dtype": "float16"},
    "detection_mixup": {"images": Made(lambda i: fn.resize(i.images, size=(5, 5)))},
    "follow": {
        "annotations": Made(lambda i: [i.objects[1]]),
        "min_warped_area": 0.9,
        "max_aspect_ratio": 1.2,
    },
    "hsv_jitter": {"value": 0.9},
    "mosaic": {"size": 14, "antialias": True},
    "letterbox": {"antialias": True},
    "padding_mask": {"images": Made(lambda i: fn.pad(i.images, border=1))},
    "random_affine": {"degrees": 9, "translate": 0.3, "scale": 2, "shear": 9, "perspective": 0.005},
    "mixup|cutmix.*|one_hot": {
        "images": Made(lambda i: fn.resize(i.images, size=(5, 5))),
        "labels": Made(lambda i: label(i, 0.9)),
    },
    "one_of": {"functions": [fn.blur, None], "weights": [1, 9]},
    "pointwise": {"code": "pixel[1] *= gain;", "params": {"gain": 0.7}},
    "color_twist": {"hue": 30},
    "crop_offset": {"images": Made(lambda i: fn.crop(i.images, crop=9))},
    "resize": {"scale": 0.5},
    "normalize|log1p|tensor_.*": {
        "axes": [0, 1],
        "scale": 2,
        "shift": 2,
        "output_datatype": "float16",
    },
    "python_function": {
        "inputs": Made(lambda i: [fn.invert(i.images)]),
        "function": lambda x: x // 3,
        "num_outputs": Rejected(2),
        "keeps_geometry": Rejected(False),
        "num_workers": 1,
        "outputs": [{"dtype": "uint16"}],
        "dtype": "uint16",
        # test_rocal_keywords.py has the functions that these suit.
        **dict.fromkeys(["output_dims", "layout"], Rejected("?")),
    },
    "slice": {
        "anchor": [1, 2, 0],
        "shape": [9, 9, 3],
        "axes": [1, 0],
        "fill_values": 9,
        "out_of_bounds_policy": "trimtoshape",
        "rocal_tensor_output_type": "float32",
    },
    "tensor_.*": {"data": Made(lambda i: fn.invert(i.images)), "other": IMAGES, "scalar": 3},
    "transpose": {"perm": [2, 0, 1], "output_layout": Rejected("NCHW")},
    "random_apply": {"function": fn.blur},
    "random_bbox_crop": {"num_attempts": 9},
    "random.choice": {"values": [4, 5], "weights": [0, 0, 1]},
    "schedule": {"values": {0: 1, 1: 2}},
    "random_erasing": {"scale": (0.5, 0.6), "ratio": (1, 1)},
    r"(random\.)?(uniform|normal|coin_flip)": {
        "like": Made(lambda i: fn.sequence_rearrange(i.sequences(), new_order=[0]))
    },
    "sequence_rearrange": {"images": Made(lambda i: fn.invert(i.sequences())), "new_order": [2]},
}
