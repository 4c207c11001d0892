"""Effects, against formulas and OpenCV. The random ones are checked by their statistics."""

import cv2
import numpy as np
import pytest
from support import assert_same, picture, run, save_images
from support.any_dtype import (
    DTYPES,
    FORMATS,
    IMAGES,
    ROUNDING,
    assert_uniform,
    check,
    copies,
    each,
    flat,
    levels,
)

from rocal import fn

BLACK, GREY = flat(120, 160, 0), flat(120, 160, 100)
# Each pixel's red is its row, and its green is its column.
PLACES = np.dstack([*np.mgrid[:40, :50], np.zeros((40, 50))]).astype(np.uint8)
NOISY = {
    "jitter": lambda x, **seed: fn.jitter(x, kernel_size=3, **seed),
    "snp_noise": lambda x, **seed: fn.snp_noise(x, p_noise=0.3, p_salt=0.5, noise_val=1, **seed),
    "snow": fn.snow,
    "rain": lambda x: fn.rain(x, rain=3, rain_transparency=0.5),
    "fog": fn.fog,
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return save_images(tmp_path_factory.mktemp("effects"), IMAGES)


@pytest.mark.parametrize(("dtype", "colour"), FORMATS)
class TestFormulas:
    def test_vignette(self, folder, dtype, colour):
        def formula(x, index):
            down, across = (np.arange(side) - side // 2 for side in x.shape[:2])
            share = np.add.outer(down**2, across**2) / max(-down[0], -across[0], 1) ** 2
            return x * np.exp(-strengths[index % 4] * share / 4)[..., None]

        strengths = [6, 0.5, 60, -1]
        check(folder, lambda x: fn.vignette(x, vignette=each(strengths)), formula, dtype, colour)

    def test_blur(self, folder, dtype, colour):
        def formula(x, _):
            mean = cv2.blur(x, (3, 3), borderType=cv2.BORDER_CONSTANT).reshape(x.shape)
            return mean if "float" in dtype else np.floor(mean * steps + 1e-6) / steps

        steps = 257 if dtype == "uint16" else 1
        check(folder, fn.blur, formula, dtype, colour)

    def test_pixelate(self, folder, dtype, colour):
        def formula(x, index):
            sizes = np.array(x.shape[:2])
            small = np.maximum(sizes * (100 - percents[index % 4]) // 100, 1).astype(int)
            shrunk = cv2.resize(x, small[::-1]).reshape(*small, -1)
            down, across = (
                (2 * np.arange(n) + 1) * m // (2 * n) for n, m in zip(sizes, small, strict=True)
            )
            return shrunk[down][:, across]

        def op(x):
            return fn.pixelate(x, pixelate_percent=each(percents))

        percents = [87.5, 0, 30, 100]
        check(folder, op, formula, dtype, colour)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("name", NOISY)
def test_noise_is_the_same_in_every_dtype(folder, name, dtype):
    _, expected = levels(folder, NOISY[name], "float32")
    assert_same(levels(folder, NOISY[name], dtype)[1], expected, 2 * ROUNDING[dtype] + 0.002)


@pytest.mark.parametrize("name", NOISY)
def test_noise_differs_between_samples_epochs_and_seeds(name):
    def results(**options):
        return np.array(copies(picture(96, 96), NOISY[name], count=12, epochs=2, **options))

    first = results(seed=1)
    assert (first == results(seed=1)).all()
    noise = np.vstack([*first, *results(seed=2)]).reshape(48, -1)
    alike = np.corrcoef((noise - noise.mean(axis=0))[:, ::3])[np.triu_indices(48, 1)]
    assert abs(alike).max() < (0.97 if name == "fog" else 0.35)  # Fog has few clouds.


@pytest.mark.parametrize("name", ["jitter", "snp_noise"])
def test_another_seed_picks_other_pixels(name):
    first, second = (copies(PLACES, lambda x, s=s: NOISY[name](x, seed=s), 1)[0] for s in (1, 2))
    assert np.mean(first[..., 0] != second[..., 0]) > 0.3


@pytest.mark.parametrize("side", [1, 2, 3, 4, 7])
def test_jitter_picks_each_neighbour_equally(side):
    results = np.rint(copies(PLACES, lambda x: fn.jitter(x, kernel_size=side), 20)).astype(int)
    moves = (results - PLACES)[..., :2] + (side - 1) // 2
    assert (moves.min(), moves.max()) == (0, side - 1)
    counts = np.bincount((moves[:, 4:-4, 4:-4] @ [side, 1]).ravel(), minlength=side**2)
    assert abs(counts - counts.mean()).max() < 5 * counts.mean() ** 0.5


def test_jitter_draws_sides_from_2_to_5():
    sides = [round(np.ptp((x - PLACES)[..., 0])) + 1 for x in copies(PLACES, fn.jitter, 200)]
    found, counts = np.unique(sides, return_counts=True)
    assert found.tolist() == [2, 3, 4, 5]
    assert counts.min() > 25


def test_snp_noise():
    def op(x):
        return fn.snp_noise(x, p_noise=0.2, p_salt=0.25, noise_val=0.8, salt_val=0.2)

    results = np.rint(copies(GREY, op, 8))
    assert (results == results[..., :1]).all()
    found, counts = np.unique(results, return_counts=True)
    assert found.tolist() == [51, 100, 204]
    assert counts / results.size == pytest.approx([0.15, 0.8, 0.05], abs=0.004)
    hits = results[..., 0] != 100
    for pairs in (hits[:, 1:] & hits[:, :-1], hits[..., 1:] & hits[..., :-1]):
        assert pairs.mean() == pytest.approx(0.2**2, abs=0.003)


def white_share(image):
    return np.mean(image > 254)


@pytest.mark.parametrize(
    ("op", "arguments", "draw", "limits"),
    [
        (fn.snp_noise, {"p_noise": None, "salt_val": 1}, white_share, (0.1, 1, 0.04)),
        (fn.snp_noise, {"p_noise": 1, "p_salt": None, "noise_val": 1}, white_share, (0.1, 1, 0.04)),
        (fn.snp_noise, {"p_noise": 1, "p_salt": 1, "noise_val": None}, np.max, (25.5, 255)),
        (fn.snp_noise, {"p_noise": 1, "salt_val": None}, np.max, (0, 127.5)),
        (fn.rain, {"rain": 0}, lambda x: 1 - x.max() / 100, (0.2, 0.3)),
        (fn.vignette, {"vignette": None}, lambda x: -4 * np.log(x[25, 0, 0] / 100), (40, 60, 0.01)),
    ],
)
def test_none_draws_from_rocals_range(op, arguments, draw, limits):
    assert_uniform([*map(draw, copies(GREY[:50, :50], lambda x: op(x, **arguments), 200))], *limits)


@pytest.mark.parametrize(
    "op",
    [
        fn.snp_noise,
        lambda x: fn.snow(x, snow=0),
        lambda x: fn.rain(x, rain=1, rain_transparency=0),
        lambda x: fn.vignette(x, vignette=0),
    ],
)
def test_neutral_arguments_change_nothing(folder, op):
    assert_same(run(folder, op), IMAGES)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("amount", [0.1, 0.5, 1])
def test_snow_has_its_number_of_flakes(amount, channels):
    results = np.array(copies(GREY[..., :channels], lambda x: fn.snow(x, snow=amount), 40))
    assert results.min() == pytest.approx(100)
    # A flake's centre and the four pixels beside it are white. A few flakes overlap.
    assert np.mean(results > 254) / 5 == pytest.approx(amount * channels / 100, rel=0.12)


def test_a_flake_is_5_by_5():
    (result,) = copies(flat(200, 200, 0), lambda x: fn.snow(x, snow=0.03), 1)
    _, _, spots, _ = cv2.connectedComponentsWithStats((result[..., 0] > 0).astype(np.uint8))
    assert np.mean((spots[1:, 2:4] == 5).all(axis=1)) > 0.75


@pytest.mark.parametrize("edges", [False, True])
@pytest.mark.parametrize(
    ("width", "height", "angle", "size"),
    [(0, 0, 0, (1, 16)), (3, 7, 0, (3, 7)), (1, 10, 45, (10, 10)), (2, 10, -45, (11, 10))],
)
def test_rain_has_its_streaks(width, height, angle, size, edges):
    def op(x):
        given = {"rain_width": width, "rain_height": height, "rain_slant_angle": angle}
        given = {key: each([value]) if edges else value for key, value in given.items()}
        return fn.rain(x, rain=0.25, rain_transparency=0.5, **given)

    results = np.rint(copies(GREY, op, 60))
    assert np.unique(results).tolist() == [50, 150]
    wet = (results[..., 0] == 150).astype(np.uint8)
    assert wet.mean() == pytest.approx(0.001 * (width or 1) * (height or 16), rel=0.12)
    spots = np.vstack([cv2.connectedComponentsWithStats(own)[2][1:] for own in wet])
    assert tuple(np.median(spots[:, 2:4], axis=0)) == size
    below = np.roll(wet, (-1, -np.sign(angle)), axis=(1, 2))
    assert below[wet > 0].mean() > 0.8


def test_rain_draws_its_amount():
    results = copies(BLACK, lambda x: fn.rain(x, rain_height=1, rain_transparency=1), 200)
    assert_uniform([np.mean(x > 0) / 0.004 for x in results], 0.15, 0.95, slack=0.3)


def test_fog():
    def fogged(colour, intensity, grey):
        def op(x):
            return fn.fog(x, intensity_factor=intensity, gray_factor=grey)

        return np.array(copies(flat(60, 80, colour), op, 20))

    # The draws are the same for each colour, so a difference shows what is left of the image.
    dark = fogged(0, 0.3, 0)
    opacity = 1 - (fogged(255, 0.3, 0) - dark) / 255
    assert 0.3 <= opacity.min() < 0.35 < 0.65 < opacity.max() <= 0.7
    assert 0.75 * 255 <= (dark / opacity).min() < (dark / opacity).max() <= 0.95 * 255
    assert max(abs(np.diff(opacity, axis=axis)).max() for axis in (1, 2)) < 0.04
    left = 0.75 * np.array([200, 0, 50]) + 0.25 * (0.299 * 200 + 0.114 * 50)
    assert_same([fogged((200, 0, 50), 0.3, 0.25)], [dark + (1 - opacity) * left], 1e-3)
    assert_same([fogged(0, 1, 0)], [fogged(255, 1, 0)], 1e-3)
