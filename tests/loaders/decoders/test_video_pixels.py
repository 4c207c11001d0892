"""Deep video, HDR and pixels that are not square, beside the standards' formulas in NumPy."""

from fractions import Fraction

import numpy as np
import pytest
from support import assert_same, outputs, pipeline
from support.video_files import decoded, error, frames_of, signal_of, write_video
from support.video_sources import table_of

from rocal import fn

pytestmark = pytest.mark.usefixtures("quick_workers")

PQ, HLG = 16, 18
BT2020_TO_BT709 = [
    [1.6605, -0.5876, -0.0728],
    [-0.1246, 1.1329, -0.0083],
    [-0.0182, -0.1006, 1.1187],
]


def tone_mapped(signal, transfer):
    """BT.2100's curves, BT.2087's matrix, and then the curve that the manual gives."""
    signal = signal.clip(0, 1)
    if transfer == PQ:
        root = signal ** (1 / 78.84375)
        nits = 10000 * ((root - 0.8359375).clip(0) / (18.8515625 - 18.6875 * root)) ** (
            1 / 0.1593017578125
        )
    else:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        scene = np.where(signal <= 0.5, signal**2 / 3, bright)
        nits = 1000 * (scene @ [0.2627, 0.678, 0.0593])[..., None] ** 0.2 * scene
    light = (nits / 203 @ np.transpose(BT2020_TO_BT709)).clip(0)
    most = light.max(axis=-1, keepdims=True).clip(0.5)
    squeezed = 0.5 + (most - 0.5) / (1 + (most - 0.5) * (2 - 1 / (1000 / 203 - 0.5)))
    return (light * squeezed.clip(max=1) / most) ** (1 / 2.4)


def hdr(path, transfer):
    tags = {"colorspace": 9, "color_primaries": 9, "color_trc": transfer}
    return write_video(path, 2, (33, 47), "ffv1", pixels="yuv420p10le", tags=tags)


def assert_near_in_light(found, expected):
    """The rounded matrix above is off by 5e-5 of the light, which is many levels beside black."""
    np.testing.assert_allclose(found**2.4, expected**2.4, atol=5e-4)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_hdr_is_tone_mapped(tmp_path, backend, transfer):
    path = hdr(tmp_path / "a.mkv", transfer)
    signal = np.array([signal_of(frame) for frame in decoded(path)])
    precise = frames_of(path, output_dtype="float32", pipe=backend)
    assert_near_in_light(precise, tone_mapped(signal, transfer))
    assert error(frames_of(path, pipe=backend), np.rint(255 * precise)) == 0
    untouched = frames_of(path, output_dtype="float32", tone_map=False, pipe=backend)
    np.testing.assert_allclose(untouched, signal.clip(0, 1), atol=1e-6)


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_both_devices_give_the_same_bits_in_any_colours(tmp_path, gpu, transfer):
    path = hdr(tmp_path / "a.mkv", transfer)
    colour, bgr, grey = (
        [
            frames_of(path, output_dtype="float32", image_type=kind, pipe={"device": d})
            for d in ("cpu", gpu)
        ]
        for kind in ("RGB", "BGR", "GRAY")
    )
    assert all(np.array_equal(*pair) for pair in (colour, bgr, grey))
    np.testing.assert_array_equal(bgr[0], colour[0][..., ::-1])
    np.testing.assert_allclose(grey[0][..., 0], colour[0] @ [0.2126, 0.7152, 0.0722], atol=1e-6)


def test_reference_greys_land_where_sdr_has_them():
    """BT.2408 gives the signals of a grey card and of a white wall in PQ and in HLG."""
    for transfer, signals in [(PQ, [0.38, 0.58]), (HLG, [0.38, 0.75])]:
        greys = tone_mapped(np.repeat(signals, 3).reshape(2, 3), transfer)
        np.testing.assert_allclose(greys, [[0.425] * 3, [0.895] * 3], atol=0.01)


def test_real_hdr_is_not_washed_out(data):
    path = data("video") / "hevc_10bit_rotated_phone.MOV"
    [frame, *_] = decoded(path)
    expected = np.rot90(tone_mapped(signal_of(frame), frame.color_trc), -1)
    mapped, plain = (frames_of(path, output_dtype="uint16", tone_map=on)[0] for on in (True, False))
    assert_near_in_light(mapped / 65535, expected)
    assert np.ptp(mapped, axis=-1).mean() > 1.3 * np.ptp(plain, axis=-1).mean()


DEPTHS = [
    {"pixels": "yuv420p10le", "display": (90,)},
    {"pixels": "yuv422p10le", "tags": {"color_range": 2, "colorspace": 1}},
    {"pixels": "yuv444p16le", "codec": "ffv1", "size": (33, 47)},
    {"pixels": "yuv420p"},
]


def test_uint16_and_float32_keep_all_the_bits(tmp_path, backend):
    paths = [write_video(tmp_path / f"{n}.mkv", 1, **options) for n, options in enumerate(DEPTHS)]
    for dtype, white, tolerance in [("uint16", 65535, 0.52), ("float32", 1, 1e-6)]:

        def graph(dtype=dtype):
            clips = fn.readers.video(1, file_root=tmp_path, output_dtype=dtype)
            return fn.crop(clips, crop=(21, 23), crop_pos_x=1, crop_pos_y=1)

        [clips] = outputs(pipeline(graph, num_threads=1, **backend))
        for path, [found] in zip(paths, clips, strict=True):
            [frame] = decoded(path)
            expected = np.rot90(white * signal_of(frame).clip(0, 1), round(frame.rotation / 90))
            assert found.dtype == dtype
            np.testing.assert_allclose(found, expected[-21:, -23:], atol=tolerance, rtol=0)


def test_deep_rgb_video_keeps_its_bits(tmp_path):
    path = write_video(tmp_path / "a.mkv", 1, codec="ffv1", pixels="gbrp16le")
    assert error(frames_of(path, output_dtype="uint16")[0], decoded(path)[0].to_ndarray()) == 0


def test_float_frames_are_from_0_to_1_for_later_ops(tmp_path):
    def graph():
        clips = fn.readers.video(
            1, file_root=write_video(tmp_path / "a.mp4", 1), output_dtype="float32"
        )
        return clips, fn.invert(clips)

    [plain], [inverted] = outputs(pipeline(graph))
    np.testing.assert_allclose(inverted, 1 - plain, atol=1e-6)


@pytest.mark.parametrize("degrees", [0, 90])
def test_pixels_that_are_not_square(tmp_path, backend, degrees):
    tags = {"sample_aspect_ratio": Fraction(4, 3)}
    (
        write_video(tmp_path / "a.mp4", 2, tags=tags, display=(degrees,)),
        write_video(tmp_path / "b.mp4", 2),
    )
    size = (64, 32) if degrees else (32, 64)

    def graph():
        stored, shown = (
            fn.readers.video(2, file_root=tmp_path, square_pixels=on) for on in (False, True)
        )
        return stored, shown, fn.resize(stored, size=size), shown.pixel_aspect_ratio

    stored, shown, resized, ratios = outputs(pipeline(graph, **backend))
    assert ratios == pytest.approx([3 / 4 if degrees else 4 / 3, 1])
    assert shown[0].shape == (2, *size, 3) != stored[0].shape
    assert error(shown[0], resized[0]) == error(shown[1], stored[1]) == 0


def test_any_window_has_the_bits_of_the_whole_frame_on_both_devices(tmp_path, gpu):
    """The CPU converts wide windows in groups of 32 pixels, and narrow ones another way."""
    path = write_video(tmp_path / "a.webm", 1, (18, 101), "libvpx-vp9")
    windows = np.array(
        [(left, width) for left in (0, 1, 2, 3) for width in (1, 33, 34, 35, 64, 65, 97, 98)]
    )

    def graph():
        rows = table_of(path, left=windows[:, 0], width=windows[:, 1])
        return fn.slice(
            fn.decoders.video(rows["video"], 1),
            anchor=[rows["left"]],
            shape=[rows["width"]],
            axes=[2],
        )

    whole = frames_of(path, pipe={"device": gpu})
    assert_same(
        outputs(pipeline(graph))[0], [whole[:, :, left : left + width] for left, width in windows]
    )
