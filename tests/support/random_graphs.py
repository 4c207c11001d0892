"""Seeded random graphs of every image op, on ragged images of every dtype and layout."""

import contextlib
import random

import numpy as np
from catalog import OPS, parameters

from rocal import fn
from support import picture, pipeline, save_images

DTYPES = ["uint8", "int8", "uint16", "float16", "bfloat16", "float32"]
FILTERS = ["nearest", "linear", "cubic", "lanczos", "gaussian", "triangular"]
# Around a GPU's groups of 4, a CPU's vectors of 8 to 64, and tiles of 8 by 256.
HEIGHTS = [1, 1, 2, 3, 7, 8, 9, 17, 33, 50]
WIDTHS = [1, 1, 2, 3, 4, 5, 8, 15, 16, 17, 31, 33, 48, 65, 255, 257, 300]
SAMPLES, FRAMES, DATA_SETS = 5, 3, 6
CODE = "for (float& v : pixel) v = v * gain + float((x + 2 * y + width) % 3);"


def random_sizes(rng):
    return [(rng.choice(HEIGHTS), rng.choice(WIDTHS)) for _ in range(SAMPLES)]


def random_array(rng, size, dtype, channels, planar):
    levels = picture(*size, rng.randrange(100))[..., :channels].astype(np.int32)
    values = {"uint8": levels, "int8": levels - 128, "uint16": levels * 257}.get(
        dtype, levels / 255
    )
    return np.ascontiguousarray(values.transpose(2, 0, 1) if planar else values, dtype)


def write_data(root):
    """Folders of JPEG files, and of streams of JPEG frames."""
    rng = random.Random(0)
    for number in range(DATA_SETS):
        sizes, options = [*random_sizes(rng)[1:], (64, 90)], {"subsampling": number % 3}
        save_images(root / f"images{number}", [picture(*size) for size in sizes], "jpg", **options)
        for stream, size in enumerate(sizes):
            frames = [picture(*size, seed) for seed in range(FRAMES)]
            save_images(root / f"streams{number}" / str(stream), frames, "jpg", **options)
    return root


class RandomGraph:
    """Called in a pipeline, it declares its ops and returns their outputs."""

    def __init__(self, root, seed):
        self.root, self.rng, self.drawn = root, random.Random(seed), []
        self.pick = self.rng.choice
        self.depth = 0  # Of branches.

    def __call__(self):
        edges = [self.source()]
        for _ in range(self.rng.randint(2, 6)):
            edges.append(self.op(edges[-1] if self.chance(0.8) else self.pick(edges)))
        return edges[-1], *(self.pick(edges) for _ in range(self.pick([0, 0, 0, 1, 2])))

    def source(self):
        number, kind = self.rng.randrange(DATA_SETS), self.rng.random()
        colour = self.pick(["RGB", "RGB", "BGR", "GRAY", "RGB_PLANAR"])
        if kind < 0.2:
            return fn.readers.sequence_reader(self.root / f"streams{number}", FRAMES, colour)
        if kind < 0.6:
            decoder = self.pick([fn.decoders.image] * 3 + [fn.decoders.image_random_crop])
            return decoder(fn.readers.file(self.root / f"images{number}")[0], output_type=colour)
        dtype = self.pick([dtype for dtype in DTYPES if dtype != "bfloat16"])
        channels, planar = self.pick([1, 3, 3]), self.chance(0.3)
        sizes = random_sizes(self.rng)
        arrays = [(random_array(self.rng, size, dtype, channels, planar),) for size in sizes]
        return fn.external_source(samples=arrays, kinds=("planar_image" if planar else "image",))[0]

    def op(self, images):
        name = self.pick(list(ARGUMENTS) + OWN_WAY + COMMON * 3 + NESTING * 2 * (self.depth < 2))
        frames = images.info.sequence_length
        if frames and self.chance(0.2):
            name = "sequence_rearrange"
        if not self.suits(name, images):
            return self.op(images)
        self.drawn.append(name)
        if name in NESTING + OWN_WAY:
            return getattr(self, name)(images)
        if name in MIXES:
            labels = fn.cast(fn.random.coin_flip(), "int64")
            return OPS[name](self.resized(images), labels, num_classes=2, probability=0.8)[0]
        if name == "detection_mixup":
            images = self.resized(images)
        if name == "ricap":
            images = fn.resize(images, size=(9, 21))
        stored = {
            "output_dtype": self.pick([None] * 12 + DTYPES),
            "output_layout": self.pick([None] * 4 + ["NHWC", "NCHW"]),
        }
        stored = {key: value for key, value in stored.items() if key in parameters(name)}
        return OPS[name](images, **stored | ARGUMENTS[name](self, images))

    def suits(self, name, images):
        if name == "sequence_rearrange":
            return bool(images.info.sequence_length)
        floats = "float" in images.info.dtype
        if name in ON_LEVELS and floats and images.info.value_scale.leaves_unit_range:
            return False
        if name == "bitwise_ops":
            return not floats
        if name in ("color_temp", "channel_permute"):
            return images.info.channels == 3
        if name in ("ssd_random_crop", "mosaic", "detection_mixup", "ricap"):
            return not images.info.sequence_length
        return True

    def branch(self, images):
        """Some ops that end in the kind of images that they began with."""
        self.depth += 1
        result, wanted = images, images.info
        for _ in range(self.pick([1, 1, 2])):
            result = self.op(result)
        self.depth -= 1
        if result.info.channels != wanted.channels:
            result = fn.grayscale(result, num_output_channels=wanted.channels)
        if (result.info.dtype, result.info.layout) != (wanted.dtype, wanted.layout):
            result = fn.cast(result, wanted.dtype, output_layout=wanted.layout)
        return result

    def random_apply(self, images):
        return fn.random_apply(images, self.branch, probability=self.pick([0, 0.5, 0.5, 0.5, 1]))

    def one_of(self, images):
        return fn.one_of(images, [self.branch, self.branch, None][: self.pick([1, 2, 3])])

    def blend(self, images):
        if self.chance(0.4):
            pair = [images, self.pick([fn.hue, fn.blur, fn.rotate, lambda x: x])(images)]
        else:
            size = self.size()
            pair = [fn.resize(x, size=size) for x in (self.branch(images), self.branch(images))]
        self.rng.shuffle(pair)
        return fn.blend(*pair)

    def crop_and_patch(self, images):
        size = [self.side(), self.side()]
        return fn.crop_and_patch(
            self.resized(images), images, crop_roi=[1, 0, *size], patch_roi=[2, 1, *size]
        )

    def python_function(self, images):
        if images.info.dtype == "bfloat16":
            images = fn.cast(images, "float32")
        return fn.python_function(images, function=lambda image: image[..., ::-1, :])

    def tensor_add_tensor_float(self, images):
        images = fn.cast(images, "float32")
        return fn.tensor_add_tensor_float(images, fn.flip(images, horizontal=1))

    def transposing(self, images):
        first = int(bool(images.info.sequence_length))
        orders = [(1, 0, 2), (2, 0, 1), (2, 1, 0)]
        if images.info.layout.endswith("CHW"):
            orders = [(0, 2, 1), (1, 2, 0), (2, 1, 0)]
        perm = [0] * first + [first + axis for axis in self.pick(orders)]
        return {"perm": perm, "output_layout": None}

    def slicing(self, images):
        axes = [images.info.layout.index(axis) - 1 for axis in "HW"]
        anchor, policy = [self.pick([0, -1]), self.pick([0, 0, -2])], "pad"
        shape = [side + 2 for side in self.size()]
        return {"axes": axes, "anchor": anchor, "shape": shape, "out_of_bounds_policy": policy}

    def resized(self, images):
        return fn.resize(images, size=self.size())

    def chance(self, probability):
        return self.rng.random() < probability

    def side(self):
        return self.pick([1, 3, 8, 21, 40])

    def size(self):
        return self.side(), 300 if self.chance(0.15) else self.side()

    def number(self, low, high, like=None):
        """A constant, one for each sample, or with `like` perhaps one for each frame."""
        if self.chance(0.4):
            return self.rng.uniform(low, high)
        per_frame = bool(like is not None and like.info.sequence_length and self.chance(0.5))
        return fn.random.uniform(like, range=[low, high], per_frame=per_frame)

    def toss(self):
        return self.pick([0, 1, None, None])

    def filter(self):
        return {"interpolation_type": self.pick(FILTERS)}

    def resizing(self):
        rules = [{"size": self.size()}] * 3 + [
            {"resize_longer": self.side()},
            {"resize_shorter": self.side(), "max_size": 70},
            {"resize_width": fn.random.uniform(range=[1, 40]), "resize_height": self.side()},
        ]
        return self.pick(rules) | self.filter()

    def cropping(self):
        place = {"crop_pos_x": self.number(0, 1), "crop_pos_y": self.number(0, 1)}
        padding = self.pick([{}, {}, {"pad_if_needed": True, "fill_value": 1}])
        return {"crop": self.size(), **place, **padding}

    def normalizing(self, images):
        # A constant might be refused, as one that is meant for other units.
        mean = self.number(0, 4, images)
        return {
            "mean": -mean if isinstance(mean, float) else mean,
            "std": 0.9,
            "mirror": self.toss(),
        }

    def warping(self, images):
        kind = self.pick(["nearest", "linear", "cubic"])
        return {"interpolation_type": kind, "fill_value": self.number(0, 9, images)}

    def destination(self):
        return self.pick([{}, {}, {"dest_width": self.side()}, {"dest_height": self.side()}])

    def tables(self, images):
        shape = self.pick([(), (SAMPLES,)]) + self.size()
        down, across = np.random.default_rng(self.rng.randrange(9)).uniform(-2, 20, (2, *shape))
        return {"row_remap": down, "col_remap": across, **self.warping(images)}

    def border(self):
        return {"border_type": self.pick(["replicate", "constant", "reflect_no_edge"])}

    def order(self, images):
        frames = images.info.sequence_length
        count = frames if self.depth else self.rng.randint(1, 4)
        return [self.rng.randrange(frames) for _ in range(count)]


def defaults(graph, images):
    return {}


def with_other(**arguments):
    return lambda graph, images: {"other": fn.flip(images, vertical=1), **arguments}


def drawn(*names):
    """The op draws these itself."""
    return lambda graph, images: dict.fromkeys(names)


def can_rescale(images):
    scale = images.info.value_scale
    return not scale.leaves_unit_range or scale.range == (0, scale.white)


def one_box(images):
    return fn.as_boxes(images, [fn.random.uniform(range=[n, n]) for n in (0, 0, 1, 1)])


NESTING = ["random_apply", "one_of", "blend"]
OWN_WAY = ["crop_and_patch", "python_function", "tensor_add_tensor_float"]
MIXES = ["mixup", "cutmix", "cutmix_or_mixup"]
COMMON = ["resize", "crop", "flip", "pad", "grayscale", "cast"]  # They decide most of what fuses.
# These are refused on floats that are known not to run from 0 to 1.
ON_LEVELS = [
    *("brightness", "brightness_fixed", "contrast", "exposure", "gamma_correction", "color_twist"),
    *(
        "color_temp",
        "color_jitter",
        "hsv_jitter",
        "vignette",
        "snp_noise",
        "snow",
        "rain",
        "fog",
        "sharpness",
    ),
    *("invert", "solarize", "posterize", "autocontrast", "equalize"),
    *("trivial_augment", "rand_augment", "lut", "color_cast", "threshold", "magnitude", "phase"),
    *("gaussian_noise", "shot_noise", "spatter", "jpeg_compression_distortion"),
]
CORNERS = [(0, 0), (20, 0), (20, 20), (0, 20)]

# From the graph and the op's input to its other arguments.
ARGUMENTS = {
    **dict.fromkeys(MIXES, defaults),
    **dict.fromkeys(["autocontrast", "equalize", "invert", "blur", "fish_eye"], defaults),
    **dict.fromkeys(["brightness", "contrast", "hue", "jitter", "fog", "random_crop"], defaults),
    **dict.fromkeys(["copy", "nop", "log", "log1p", "lut", "spatter", "water"], defaults),
    **dict.fromkeys(["magnitude", "phase"], with_other()),
    **dict.fromkeys(["dilate", "erode"], lambda g, x: {"kernel_size": g.pick([1, 3, 9])}),
    "bitwise_ops": with_other(op="xor"),
    "channel_permute": lambda g, x: {"permutation": [2, 0, 0]},
    "color_cast": lambda g, x: {"alpha": g.number(0, 1, x), "rgb": [9, g.number(0, 255), 200]},
    "color_to_greyscale": lambda g, x: {"subpixel_layout": g.pick([0, 1])},
    "erase": lambda g, x: {"anchor": [1, 0, 9, 2], "shape": [3, 2, 30, 9], "fill_value": 1},
    "gaussian_filter": lambda g, x: {"kernel_size": g.pick([3, 7]), **g.border()},
    "gaussian_noise": lambda g, x: {"stddev": g.number(0, 1, x)},
    "grid_mask": lambda g, x: {"tile_width": 5, "grid_angle": g.number(0, 3, x)},
    "jpeg_compression_distortion": lambda g, x: {"quality": g.number(1, 100, x)},
    "median_filter": lambda g, x: {"kernel_size": g.pick([3, 5]), **g.border()},
    "non_linear_blend": with_other(stddev=6),
    "remap": RandomGraph.tables,
    "ricap": lambda g, x: {
        "permutation": [g.rng.randrange(SAMPLES) for _ in range(4 * SAMPLES)],
        "crop_rois": [1, 2, 5, 3, 0, 0, 17, 3, 4, 1, 5, 8, 2, 0, 17, 8],
    },
    "shot_noise": lambda g, x: {"noise_factor": g.number(0, 40, x)},
    "threshold": lambda g, x: {"min": 0.3, "max": 180},
    "warp_perspective": lambda g, x: {
        "perspective": [1, 0.1, 0, 0, 1, 2, g.number(0, 0.02, x), 0, 1],
        **g.warping(x),
        **g.destination(),
    },
    "normalize": lambda g, x: g.pick([{}, {"mean": g.number(-9, 0), "stddev": 2.5}]),
    "slice": RandomGraph.slicing,
    "tensor_mul_scalar_float": lambda g, x: {"scalar": 0.7},
    "transpose": RandomGraph.transposing,
    "brightness_fixed": lambda g, x: {"brightness": g.number(0.5, 1.5, x)},
    "cast": lambda g, x: {"dtype": g.pick(DTYPES), "rescale": g.chance(0.7) and can_rescale(x)},
    "center_crop": lambda g, x: {"crop": g.size()},
    "centre_crop": lambda g, x: {"crop_w": g.side()},
    "color_jitter": lambda g, x: {
        name: g.pick([0, 0.4]) for name in ("brightness", "contrast", "saturation", "hue")
    },
    "color_temp": drawn("adjustment_value"),
    "color_twist": drawn("brightness", "contrast", "hue", "saturation"),
    "crop": lambda g, x: g.cropping() if g.chance(0.7) else {},
    "crop_mirror_normalize": lambda g, x: g.cropping() | g.normalizing(x),
    "detection_mixup": lambda g, x: {"probability": 0.7},
    "exposure": drawn("exposure"),
    "flip": lambda g, x: {"horizontal": g.toss(), "vertical": g.toss()},
    "gamma_correction": drawn("gamma"),
    "gaussian_blur": lambda g, x: {"kernel_size": (g.pick([1, 3, 9]), g.pick([1, 5, 23]))},
    "grayscale": lambda g, x: {"num_output_channels": g.pick([None, 1, 3])},
    "hsv_jitter": lambda g, x: {"hue": g.number(0, 1, x)},
    "lens_correction": lambda g, x: (
        g.warping(x)
        | g.pick([{"strength": 1.5, "zoom": 1.1}, {"distortion_coeffs": [0.3, -0.1, 0.02, 0, 0.1]}])
    ),
    "letterbox": lambda g, x: {"size": g.size(), "stride": g.pick([None, 4]), **g.filter()},
    "mosaic": lambda g, x: {"size": g.side(), "probability": g.pick([0.6, 1]), **g.filter()},
    "pad": lambda g, x: {
        "size": g.pick([None, 0, g.size()]),
        "border": g.pick([0, (1, 2)]),
        "align": g.pick([1, 4]),
        "fill_value": g.number(0, 9, x),
    },
    "perspective": lambda g, x: {
        "start_points": CORNERS,
        "end_points": [(u + g.rng.uniform(-6, 6), v + g.rng.uniform(-6, 6)) for u, v in CORNERS],
        **g.warping(x),
    },
    "pixelate": lambda g, x: {"pixelate_percent": g.number(0, 100)},
    "pointwise": lambda g, x: {"code": CODE, "params": {"gain": g.number(0.5, 1, x)}},
    "posterize": lambda g, x: {"bits": g.rng.randint(0, 8)},
    "rain": lambda g, x: {"rain": 9, "rain_slant_angle": g.number(-60, 60, x)},
    "rand_augment": lambda g, x: {"num_ops": g.pick([0, 1, 2]), **g.warping(x)},
    "random_affine": lambda g, x: (
        g.warping(x)
        | g.pick([{}, {"size": g.size()}])
        | g.pick([{}, {}, {"degrees": 30, "shear": 9}, {"perspective": 0.005}])
    ),
    "random_erasing": lambda g, x: {"probability": 0.8, "value": g.pick([0, 1, "random"])},
    "random_perspective": RandomGraph.warping,
    "random_resized_crop": lambda g, x: {"size": g.size(), **g.filter()},
    "resize": lambda g, x: g.resizing() if g.chance(0.8) else {"scale": (0.3, 1.2), **g.filter()},
    "resize_crop": lambda g, x: g.resizing(),
    "resize_crop_mirror": lambda g, x: {"crop_w": g.side(), "mirror": g.toss(), **g.resizing()},
    "resize_mirror_normalize": lambda g, x: g.resizing() | g.normalizing(x),
    "roi_resize": lambda g, x: {"roi_w": g.side(), "roi_pos_x": g.number(0, 3), **g.resizing()},
    "rotate": lambda g, x: g.warping(x) | g.destination(),
    "saturation": lambda g, x: {"saturation": g.number(0, 2, x)},
    "sequence_rearrange": lambda g, x: {"new_order": g.order(x)},
    "sharpness": lambda g, x: {"sharpness_factor": g.number(0, 2, x)},
    "snow": lambda g, x: {"snow": None, "dark_mode": g.pick([None, True])},
    "snp_noise": drawn("p_noise", "p_salt", "noise_val", "salt_val"),
    "solarize": lambda g, x: {"threshold": g.number(1, 256, x)},
    "ssd_random_crop": lambda g, x: {"boxes": one_box(x), "p_threshold": 0},
    "trivial_augment": RandomGraph.warping,
    "vignette": lambda g, x: {"vignette": g.number(0, 9, x)},
    "warp_affine": lambda g, x: {
        "matrix": [g.number(middle - 0.4, middle + 0.4, x) for middle in (1, 0, 0, 0, 1, 0)],
        **g.warping(x),
        **g.destination(),
    },
}


def results(root, seed, **options):
    """Each output's images and ROIs, which are checked against its `max_shape`."""
    pipe = pipeline(RandomGraph(root, seed), SAMPLES, seed=seed, **{"num_threads": 1} | options)
    found = []
    with contextlib.closing(pipe):
        for tensor in next(iter(pipe)):
            if bound := tensor.info.max_shape:
                assert (tensor.shapes <= bound).all(), f"seed {seed} passes its max_shape"
            found += [*map(np.array, tensor), np.array(tensor.roi)]
    return found
