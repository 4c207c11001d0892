"""Warps stay inside their source whatever their numbers. `make sanitize` watches these closely."""

import numpy as np
import pytest
from support import assert_same, run, save_images

from rocal import _native, fn

NUMBERS = [0, 1, 0.5, 7, 1e-40, 1e-20, 2**23, 2**31, 2**32, 1e19, 3e38]
LEVEL, FILL = 200, 100
WARPS = {
    "warp_affine": lambda draw: {"matrix": draw(6)},
    "rotate": lambda draw: {"angle": draw(1)[0]},
    "perspective": lambda draw: {"start_points": draw(8), "end_points": draw(8)},
    "lens_correction": lambda draw: {
        "camera_matrix": [number or 1 for number in draw(4)],
        "distortion_coeffs": draw(5),
    },
}


@pytest.mark.filterwarnings("ignore:overflow encountered")
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("op", WARPS)
def test_a_warp_gives_only_its_source_and_its_fill(tmp_path, op, dtype):
    sizes = [(1, 1), (1, 9), (9, 1), (13, 19)]
    save_images(tmp_path, [np.full((*size, 3), LEVEL, np.uint8) for size in sizes])
    rng = np.random.default_rng(0)

    def draw(count):
        return (rng.choice(NUMBERS, count) * rng.choice([-1, 1], count)).tolist()

    def warped(arguments, level):
        _native.set_simd_level(level)
        try:
            return run(tmp_path, lambda x: getattr(fn, op)(fn.cast(x, dtype), **arguments))
        finally:
            _native.set_simd_level(_native.simd_levels()[0])

    for kind in ["nearest", "linear"] * 8:
        arguments = WARPS[op](draw) | {"interpolation_type": kind, "fill_value": FILL}
        images = warped(arguments, _native.simd_levels()[0])
        assert_same(warped(arguments, "portable"), images)
        for image in images:  # A blend may be off by float32's rounding.
            assert FILL - 0.01 <= image.min() <= image.max() <= LEVEL + 0.01, arguments
