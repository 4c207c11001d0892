"""Names that mean something else in later rocAL: its keywords work, or the call is refused."""

import numpy as np
import pytest
from support import assert_same, picture
from support.oracle import apply, over

from rocal import GraphError, fn, types

IMAGES = [picture(20 + n, 30 - n, n) for n in range(4)]
LENSES = [[0.1 * n, 0, 0, 0, 0] for n in range(4)]


@pytest.mark.parametrize(
    ("theirs", "ours"),
    [
        (lambda x: fn.posterize(x, num_bits=2), lambda x: fn.posterize(x, bits=2)),
        (
            lambda x: fn.random_resized_crop(
                x,
                resize_width=9,
                resize_height=7,
                crop_area_factor=[0.2, 0.5],
                crop_aspect_ratio=[1, 2],
            ),
            lambda x: fn.random_resized_crop(
                x, size=(7, 9), random_area=(0.2, 0.5), random_aspect_ratio=(1, 2)
            ),
        ),
    ],
)
def test_both_spellings_give_the_same_batches_and_states(theirs, ours):
    assert_same(apply(IMAGES, theirs), apply(IMAGES, ours))
    assert over(IMAGES, theirs).state_dict() == over(IMAGES, ours).state_dict()


def test_a_lens_for_each_place_in_the_batch(device):
    results = apply(
        IMAGES * 3,
        lambda x: fn.lens_correction(x, distortion_coeffs=LENSES),
        batch_size=4,
        device=device,
    )
    each = [
        apply([image], lambda x, lens=lens: fn.lens_correction(x, distortion_coeffs=lens))[0]
        for image, lens in zip(IMAGES, LENSES, strict=True)
    ]
    assert_same(results, each * 3)


def test_a_python_function_gets_the_padded_batch():
    def halved(batch):
        assert (batch.shape, batch[0, 20:].any()) == ((4, 23, 30, 3), False)
        return batch / np.float32(2)

    results = apply(
        IMAGES,
        lambda x: fn.python_function(x, function=halved, dtype=types.FLOAT, layout=types.NHWC),
    )
    assert_same(results, [image / 2 for image in IMAGES])
    corners = apply(
        IMAGES,
        lambda x: fn.python_function(
            x, function=lambda batch: batch[:, :5, :6], output_dims=(5, 6, 3)
        ),
    )
    assert_same(corners, [image[:5, :6] for image in IMAGES])


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda x: fn.solarize(x, threshold=0.5), "Multiply it by 255"),
        (lambda x: fn.solarize(x, threshold=fn.random.uniform(x, range=[0, 1])), "Multiply it"),
        (lambda x: fn.color_jitter(x, brightness=1.0, hue=40.0), "use fn.color_twist"),
        (lambda x: fn.posterize(x, bits=2, num_bits=2), "not both"),
        (lambda x: fn.random_resized_crop(x, resize_width=9), "both resize_width and"),
        (lambda x: fn.random_resized_crop(x, resize_width=0, resize_height=0), "from 1 to"),
        (lambda x: fn.lens_correction(x, distortion_coeffs=LENSES[:3]), "for 3 samples"),
    ],
)
def test_calls_that_would_go_wrong_are_refused(op, message):
    with pytest.raises(GraphError, match=message):
        apply(IMAGES, op)
