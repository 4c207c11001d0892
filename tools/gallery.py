"""Writes docs/gallery.md and its sheets, from photos that ship inside scikit-image."""

import textwrap

import cv2
import numpy as np
from catalog import OPS, takes_images
from reference import DOCS, families, file_name, first_name, link

from rocal import Pipeline, fn

CREDITS = {
    "chelsea": "Stefan van der Walt, CC0",
    "coffee": "Rachel Michetti, CC0",
    "rocket": "SpaceX, public domain",
}
HEIGHT, WIDTH, CAPTION, GAP, COLUMNS = 108, 162, 20, 10, 3
CORNERS = [(0, 0), (WIDTH, 0), (WIDTH, HEIGHT), (0, HEIGHT)]
MIXES = ("mixup", "cutmix", "cutmix_or_mixup")
# Their work does not show in one picture.
UNSEEN = {"cast", "copy", "nop", "log1p", "normalize", "sequence_rearrange", "python_function"}
UNSEEN |= {"cache", "log"}
UNSEEN |= {"tensor_add_tensor_float", "tensor_mul_scalar_float"}

PAIRS = ("bitwise_ops", "blend", "crop_and_patch", "magnitude", "non_linear_blend", "phase")
ROWS, COLUMN_NUMBERS = np.mgrid[:HEIGHT, :WIDTH]

ARGUMENTS = {
    "bitwise_ops": {"op": "xor"},
    "blend": {"ratio": 0.5},
    "brightness": {"brightness": 1.5},
    "brightness_fixed": {"brightness": 0.6},
    "center_crop": {"crop": 80},
    "channel_permute": {"permutation": [2, 0, 1]},
    "color_cast": {"alpha": 0.6, "rgb": [0, 90, 255]},
    "color_jitter": {"brightness": 0.5, "contrast": 0.5, "saturation": 0.5, "hue": 0.2},
    "color_twist": {"hue": 120, "saturation": 0.6},
    "contrast": {"contrast": 1.8},
    "crop": {"crop": (70, 100), "crop_pos_x": 0},
    "crop_and_patch": {"crop_roi": [40, 20, 70, 50], "patch_roi": [5, 5, 70, 50]},
    "crop_mirror_normalize": {"crop": 90, "mirror": 1, "mean": 40, "std": 0.7},
    "dilate": {"kernel_size": 5},
    "erase": {"anchor": [20, 10, 90, 60], "shape": [40, 30, 50, 25], "fill_value": 128},
    "erode": {"kernel_size": 5},
    "flip": {"horizontal": 1},
    "gaussian_blur": {"kernel_size": 11, "sigma": 2.5},
    "gaussian_filter": {"kernel_size": 9, "stddev": 2},
    "gaussian_noise": {"stddev": 0.25},
    "grid_mask": {"tile_width": 30, "grid_angle": 0.3},
    "hsv_jitter": {"hue": 0.2},
    "hue": {"hue": 90},
    "jitter": {"kernel_size": 5},
    "jpeg_compression_distortion": {"quality": 4},
    "lens_correction": {"strength": 1.5},
    "letterbox": {"size": 100},
    "median_filter": {"kernel_size": 7},
    "mosaic": {"size": 50},
    "non_linear_blend": {"stddev": 35},
    "one_of": {"functions": [fn.invert, fn.solarize]},
    "pad": {"border": 12, "fill_value": 128},
    "perspective": {"start_points": CORNERS, "end_points": [(30, 20), (140, 0), *CORNERS[2:]]},
    "pixelate": {"pixelate_percent": 85},
    "pointwise": {"code": "if (y / 6 % 2) pixel[0] = 0;"},
    "posterize": {"bits": 2},
    "rain": {"rain": 0.9, "rain_slant_angle": 15},
    "rand_augment": {"magnitude": 20},
    "random_affine": {"degrees": 20, "shear": 10},
    "random_apply": {"function": fn.grayscale, "probability": 1},
    "random_erasing": {"probability": 1},
    "random_perspective": {"probability": 1},
    "random_resized_crop": {"size": 100},
    "remap": {"row_remap": ROWS, "col_remap": COLUMN_NUMBERS**2 / WIDTH},
    "resize": {"size": (60, 150)},
    "resize_crop": {"size": (100, 100)},
    "resize_crop_mirror": {"crop_w": 90, "crop_h": 70, "size": (100, 130), "mirror": 1},
    "resize_mirror_normalize": {"size": (100, 100), "mirror": 1, "mean": 40, "std": 0.7},
    "ricap": {
        "permutation": [0, 1, 2, 0],
        "crop_rois": [[30, 20, 100, 60], [50, 9, 62, 60], [30, 40, 100, 48], [0, 0, 62, 48]],
    },
    "roi_resize": {"roi_w": 60, "roi_h": 40, "size": (100, 150)},
    "rotate": {"angle": 20},
    "saturation": {"saturation": 0.3},
    "sharpness": {"sharpness_factor": 6},
    "shot_noise": {"noise_factor": 12},
    "slice": {"anchor": [10, 20], "shape": [70, 100], "axes": [0, 1]},
    "snp_noise": {"p_noise": 0.1, "p_salt": 0.5, "noise_val": 1},
    "ssd_random_crop": {"allow_no_crop": False, "p_threshold": 0.1},
    "threshold": {"min": 60, "max": 255},
    "transpose": {"perm": [1, 0, 2]},
    "vignette": {"vignette": 8},
    "warp_affine": {"matrix": [1, 0.4, 0, 0.1, 1, 0]},
    "warp_perspective": {"perspective": [1.2, 0, 0, 0, 1.2, 0, 0.004, 0, 1]},
    "water": {"amplitude_x": 3, "amplitude_y": 3, "frequency_x": 0.25, "frequency_y": 0.25},
}


def sheets() -> dict[str, list[str]]:
    def shown(name: str) -> bool:
        return takes_images(name) and name not in UNSEEN and first_name(name) == name

    found = {title: list(filter(shown, names)) for title, names in families().items()}
    return {title: names for title, names in found.items() if names}


def before_and_after(name: str, photos: list[np.ndarray]) -> list[np.ndarray]:
    with Pipeline(len(photos), device="cpu", seed=2) as pipe:
        samples = [(photo, n, np.array([40.0, 20, 120, 90])) for n, photo in enumerate(photos)]
        images, labels, boxes = fn.external_source(samples=samples)
        images = fn.resize(images, size=(HEIGHT, WIDTH))
        arguments = dict(ARGUMENTS.get(name, {}))
        others = [fn.flip(images, horizontal=1)] * (name in PAIRS)
        if name == "ssd_random_crop":
            arguments["boxes"] = fn.as_boxes(images, boxes)
        if name in MIXES:
            result, _ = OPS[name](images, labels, num_classes=len(photos))
        else:
            result = OPS[name](images, *others, **arguments)
        pipe.set_outputs(images, fn.cast(result, "uint8"))
    pair = [np.array(tensor[0]) for tensor in next(iter(pipe))]
    pipe.close()
    return pair


def draw(names: list[str], photos: list[np.ndarray]) -> np.ndarray:
    cell_height, cell_width = CAPTION + HEIGHT + GAP, 2 * (WIDTH + GAP)
    rows, columns = -(-len(names) // COLUMNS), min(len(names), COLUMNS)
    sheet = np.full((rows * cell_height, columns * cell_width, 3), 255, np.uint8)
    for place, name in enumerate(names):
        top, left = place // COLUMNS * cell_height + CAPTION, place % COLUMNS * cell_width
        cv2.putText(sheet, name, (left, top - 5), cv2.FONT_HERSHEY_SIMPLEX, 0.45, 0, 1, cv2.LINE_AA)
        turn = place % len(photos)
        for image in before_and_after(name, photos[turn:] + photos[:turn]):
            scale = min(HEIGHT / image.shape[0], WIDTH / image.shape[1], 1)
            image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
            sheet[top : top + image.shape[0], left : left + image.shape[1]] = np.atleast_3d(image)
            left += WIDTH + 3
    return sheet


def file_of(title: str) -> str:
    return f"gallery/{file_name(title)}.jpg"


def page() -> str:
    credits = "; ".join(f"`{photo}`, {credit}" for photo, credit in CREDITS.items())
    unseen = ", ".join(link(name) for name in OPS if name in UNSEEN)
    parts = [
        "# Gallery",
        "Each pair is an op's input and its result. `python tools/gallery.py` draws them, and has "
        f"the arguments. The photos are from `skimage.data`: {credits}.",
        f"These have nothing to show in one picture: {unseen}.",
    ]
    for title, names in sheets().items():
        links = ", ".join(link(name) for name in names)
        parts += [f"## {title}", f"![{title}: before and after]({file_of(title)})", links]
    return "\n\n".join(textwrap.fill(p, 100, break_on_hyphens=False) for p in parts) + "\n"


def main() -> None:
    from skimage import data  # Here, so that checking the page does not need it.

    photos = [getattr(data, name)() for name in CREDITS]
    (DOCS / "gallery").mkdir(exist_ok=True)
    for title, names in sheets().items():
        sheet = draw(names, photos)[..., ::-1]
        cv2.imwrite(str(DOCS / file_of(title)), sheet, [cv2.IMWRITE_JPEG_QUALITY, 80])
    (DOCS / "gallery.md").write_text(page())


if __name__ == "__main__":
    main()
