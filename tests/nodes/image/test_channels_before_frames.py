"""The layout NCFHW, which 3-D networks take."""

import numpy as np
import pytest
from support import assert_same, outputs, picture, pipeline, save_images

from rocal import DataError, GraphError, fn

LAST_OPS = {
    "copy": lambda x, **layout: fn.copy(fn.crop(x, crop=(9, 7)), **layout),
    "normalize": lambda x, **layout: fn.crop_mirror_normalize(x, crop=(8, 12), std=64, **layout),
    "resize": lambda x, **layout: fn.resize(x, size=(7, 5), **layout),
    "ragged": lambda x, **layout: fn.rotate(x, angle=20, **layout),
    "blur": lambda x, **layout: fn.gaussian_blur(
        x, kernel_size=3, sigma=1, output_dtype="float16", **layout
    ),
    "pad": lambda x, **layout: fn.pad(x, **layout),
    "rearrange": lambda x, **layout: fn.sequence_rearrange(x, new_order=[2, 0], **layout),
}


@pytest.fixture
def streams(tmp_path):
    for stream in range(5):
        save_images(
            tmp_path / str(stream), [picture(11 + stream, 13, 3 * stream + n) for n in range(3)]
        )
    return tmp_path


@pytest.mark.parametrize("op", LAST_OPS)
def test_it_is_the_transpose_of_nfhwc(streams, backend, op):
    def graph():
        frames = fn.readers.sequence_reader(streams, 3)
        moved = LAST_OPS[op](frames, output_layout="NCFHW")
        return moved, LAST_OPS[op](frames), fn.flip(moved, horizontal=0, output_layout="NFHWC")

    moved, plain, back = outputs(pipeline(graph, **backend))
    assert_same(moved, [each.transpose(3, 0, 1, 2) for each in plain])
    assert_same(back, plain)


def test_batches_python_functions_and_copies_see_it(streams, device):
    def graph():
        plain = fn.resize(fn.readers.sequence_reader(streams, 3), size=(6, 8))
        moved = fn.transpose(plain, perm=[3, 0, 1, 2])
        return (
            plain,
            moved,
            fn.python_function(
                moved,
                function=lambda clip: clip[1].sum(axis=(1, 2), dtype=int),
                outputs=[{"shape": [3], "dtype": "int64"}],
            ),
        )

    plain, moved, sums = next(iter(pipeline(graph, device=device)))
    expected = plain.numpy().transpose(0, 4, 1, 2, 3)
    assert (moved.info.layout, moved.info.max_shape) == ("NCFHW", (3, 3, 6, 8))
    np.testing.assert_array_equal(moved.numpy(), expected)
    np.testing.assert_array_equal(list(sums), expected[:, 1].sum(axis=(2, 3)))
    np.testing.assert_array_equal(
        plain.copy_to(np.empty(expected.shape, np.uint8), layout="NCFHW"), expected
    )
    np.testing.assert_array_equal(
        moved.copy_to(np.empty_like(plain.numpy()), layout="NFHWC"), plain.numpy()
    )
    assert moved._repr_png_() is not None


def test_a_stand_in_leaves_the_other_rows_as_they_were(streams, device):
    def graph(layout):
        return fn.random_resized_crop(
            fn.readers.sequence_reader(streams, 3), size=6, output_layout=layout
        )

    next((streams / "1").iterdir()).write_bytes(next((streams / "1").iterdir()).read_bytes()[:200])
    moved, plain = (
        outputs(pipeline(lambda layout=layout: graph(layout), device=device, on_error="skip"))[0]
        for layout in ("NCFHW", "NFHWC")
    )
    assert_same(moved, [each.transpose(3, 0, 1, 2) for each in plain])


def test_frames_of_several_sizes_and_still_images_are_refused(streams):
    save_images(streams / "1", [picture(5, 5)])
    with pytest.raises(DataError, match=r"1/.*differ in size"):
        list(
            pipeline(
                lambda: fn.invert(fn.readers.sequence_reader(streams, 3), output_layout="NCFHW")
            )
        )
    with pytest.raises(GraphError, match="'NHWC', 'NCHW'"):
        pipeline(
            lambda: fn.invert(fn.decoders.image(fn.readers.file(streams)[0]), output_layout="NCFHW")
        ).build()


def test_a_python_function_may_return_it(streams, device):
    def graph():
        moved = fn.copy(fn.readers.sequence_reader(streams, 3), output_layout="NCFHW")
        return moved, fn.python_function(moved, function=lambda clip: clip[:, ::-1, 2:])

    moved, returned = outputs(pipeline(graph, device=device))
    assert_same(returned, [each[:, ::-1, 2:] for each in moved])
