"""random_apply and one_of."""

import pickle

import numpy as np
import pytest
from support import assert_same, oracle, outputs, picture, run, samples, save_images
from support.oracle import apply, over, pictures

from rocal import fn
from rocal.backends.cpu import CpuBackend
from rocal.backends.gpu import sub_batches
from rocal.backends.tasks import StageTask
from rocal.errors import DataError, GraphError

DOTS = [np.zeros((1, 1, 1), np.uint8)] * 2000


def add(amount):
    return lambda x: fn.brightness(x, brightness=1, brightness_shift=amount)


def drawn(op, count=2000):
    return np.ravel(apply(DOTS[:count], op))


def shrink(images):
    return fn.resize(images, size=(5, 7))


def blur(images):
    return fn.gaussian_blur(images, kernel_size=3, sigma=1)


def test_probabilities():
    oracle.assert_frequencies(drawn(lambda x: fn.random_apply(x, add(1), probability=0.2)), [4, 1])
    oracle.assert_frequencies(drawn(lambda x: fn.one_of(x, [None, add(1), add(2)])), [1, 1, 1])
    weights = [0, 3, 0, 1, 0]
    oracle.assert_frequencies(
        drawn(lambda x: fn.one_of(x, [add(n) for n in range(5)], weights=weights)), weights
    )
    for chance in (0, 1):
        assert (
            drawn(lambda x, p=chance: fn.random_apply(x, add(1), probability=p)) == chance
        ).all()


def test_chained_and_nested_choices_are_independent():
    def inner(x):
        return fn.one_of(x, [add(2), lambda x: fn.random_apply(add(4)(x), add(2))])

    found = drawn(lambda x: fn.random_apply(fn.random_apply(x, add(1)), inner))
    oracle.assert_frequencies(found, [4, 4, 2, 2, 1, 1, 1, 1])


BRANCHES = [
    fn.invert,
    shrink,
    blur,
    fn.sharpness,
    fn.equalize,
    lambda x: fn.pad(x, size=0, border=2),
]


def by_bits(images, *bits):
    for branch, bit in zip(BRANCHES, bits, strict=True):
        images = fn.random_apply(images, branch, probability=bit)
    return images


def random_bits(count):
    return np.random.default_rng(0).integers(0, 2, (len(BRANCHES), count)).tolist()


@pytest.mark.parametrize("dtype", oracle.DTYPES)
@pytest.mark.parametrize("optimize", [True, False])
def test_a_chain_gives_each_sample_its_own_ops(dtype, optimize):
    expected = images = pictures(dtype)
    bits = random_bits(len(images))
    for branch, taken in zip(BRANCHES, bits, strict=True):
        expected = [
            pair[bit] for *pair, bit in zip(expected, apply(expected, branch), taken, strict=True)
        ]
    assert_same(apply(images, by_bits, *bits, optimize=optimize, batch_size=3), expected)


def nested(images):
    def inner(x):
        return fn.one_of(x, [None, shrink, lambda x: fn.random_apply(x, fn.invert)])

    return fn.random_apply(fn.random_apply(images, inner, probability=0.8), fn.invert)


def test_same_everywhere():
    oracle.assert_same_everywhere(nested, pictures())


def test_gpu_gives_the_same_bits(gpu, monkeypatch):
    expected = apply(pictures(), nested)
    for max_bytes, batch_size in [(sub_batches.MAX_BYTES, 20), (1, 20), (2000, 20), (2000, 1)]:
        monkeypatch.setattr(sub_batches, "MAX_BYTES", max_bytes)
        assert_same(apply(pictures(), nested, device=gpu, batch_size=batch_size), expected)


def test_straight_after_a_decoder(tmp_path, device):
    """Each branch reads its own window of the decoded images."""
    save_images(tmp_path, [picture(60 + n, 70, n) for n in range(12)], "jpg")
    whole = run(tmp_path, device=device)
    crops = [
        lambda x, at=at: fn.crop(x, crop=(9, 20), crop_pos_x=at, crop_pos_y=at) for at in (0, 1)
    ]
    for branches in (crops, [None, *crops]):
        actual = run(tmp_path, lambda x, b=branches: fn.one_of(x, b), seed=5, device=device)
        assert_same(actual, apply(whole, lambda x, b=branches: fn.one_of(x, b)))


def test_an_input_and_a_branch_that_are_outputs_too():
    def graph(x, bit):
        x = fn.invert(x)
        small = shrink(x)
        return x, small, fn.random_apply(x, lambda _: small, probability=bit)

    bits = random_bits(len(oracle.SIZES))[0]
    inverted, small, chosen = outputs(over(pictures(), graph, bits))
    assert_same(inverted, [255 - image for image in pictures()])
    assert_same(small, apply(inverted, shrink))
    assert_same(chosen, [pair[bit] for *pair, bit in zip(inverted, small, bits, strict=True)])


def test_a_branch_checks_the_samples_that_pass_it_over():
    def graph(x):
        return fn.random_apply(x, lambda x: fn.blend(x, shrink(x)), probability=0)

    with pytest.raises(DataError, match=r"node 'blend'.*it is 1x1"):
        apply(pictures(), graph)


def test_mixing_in_a_branch():
    images, bits = [picture(6, 7, seed) for seed in range(8)], [0, 1, 1, 0] * 2

    def mix(x):
        return fn.mixup(fn.invert(x), fn.random.coin_flip(), num_classes=2)[0]

    actual = apply(images, lambda x, bit: fn.random_apply(x, mix, probability=bit), bits)
    assert_same(
        actual, [pair[bit] for *pair, bit in zip(images, apply(images, mix), bits, strict=True)]
    )


def test_frames_go_together_unless_each_has_a_probability(tmp_path):
    frames = [picture(5, 7, seed) for seed in range(24)]
    save_images(tmp_path / "clip", frames)
    actual = samples(oracle.clips(tmp_path, nested))
    for frame in range(3):
        assert_same([clip[frame] for clip in actual], apply(frames[frame::3], nested))

    def each_frame(x):
        bits = fn.random.coin_flip(x, per_frame=True)
        return fn.random_apply(x, fn.invert, probability=bits), bits

    actual, bits = map(np.concatenate, outputs(oracle.clips(tmp_path, each_frame)))
    assert_same(
        actual, [255 - frame if bit else frame for frame, bit in zip(frames, bits, strict=True)]
    )


def test_a_branch_can_reorder_frames(tmp_path):
    frames = np.array([picture(5, 7, seed) for seed in range(24)])
    save_images(tmp_path / "clip", frames)

    def backwards(x):
        bit = fn.random.coin_flip()
        return fn.random_apply(
            x, lambda x: fn.sequence_rearrange(x, new_order=[2, 1, 0]), probability=bit
        ), bit

    actual, bits = outputs(oracle.clips(tmp_path, backwards))
    assert_same(
        actual, [clip[:: 1 - 2 * bit] for clip, bit in zip(np.split(frames, 8), bits, strict=True)]
    )


@pytest.fixture
def work(monkeypatch):
    """For each stage that the first batch runs, which of its rows have any pixels to make."""
    batches, original = [], CpuBackend.run

    def spy(self, tasks, *rest):
        stages = [task.samples for task in tasks if isinstance(task, StageTask)]
        batches.append(
            [
                (each["count"].any(axis=1) | each["target_size"].any(axis=1)).tolist()
                for each in stages
            ]
        )
        return original(self, tasks, *rest)

    monkeypatch.setattr(CpuBackend, "run", spy)
    return lambda: batches[0]


def test_a_chain_does_no_work_for_the_samples_that_it_passes_over(work):
    bits = random_bits(len(oracle.SIZES))
    bits[2] = [0] * len(bits[2])
    apply(pictures(), by_bits, *bits)
    # A branch that no sample takes is not run at all. The one whole pass packs the output.
    assert work() == [*bits[:2], *bits[3:], [1] * len(bits[0])]


def test_every_stage_of_a_nested_branch_passes_them_over(work):
    outer, inner, *_ = random_bits(len(oracle.SIZES))

    def graph(x, outer, inner):
        def branch(x):
            return blur(fn.random_apply(blur(x), lambda x: blur(shrink(x)), probability=inner))

        return fn.random_apply(x, branch, probability=outer)

    apply(pictures(), graph, outer, inner)
    both = np.logical_and(outer, inner).tolist()
    assert work() == [outer, both, both, outer, [1] * len(outer)]


def test_pickling_needs_no_pickle_of_the_functions():
    pipe = over(pictures(), nested)
    assert_same(samples(pickle.loads(pickle.dumps(pipe))), samples(pipe))


def test_golden_draws():
    ops = [lambda x: fn.random_apply(x, add(1)), lambda x: fn.one_of(x, [None, add(1), add(2)])]
    assert [drawn(op, 6).tolist() for op in ops] == [[1, 0, 1, 1, 0, 1], [1, 2, 2, 1, 2, 1]]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (lambda x: fn.random_apply(x, fn.invert(x)), "a branch must be a function"),
        (lambda x: fn.random_apply(x, lambda x: None), "a branch's result must be images"),
        (lambda x: fn.random_apply(fn.invert(x), lambda _: x), "not made from its input"),
        (lambda x: fn.random_apply(x, fn.crop_mirror_normalize), "same kind of images"),
        (lambda x: fn.random_apply(x, fn.invert, probability=2), "probability must be"),
        (lambda x: fn.one_of(x, []), "needs a list of functions"),
        (lambda x: fn.one_of(x, [None, None], weights=[1]), "a number for each of 2"),
        (lambda x: fn.one_of(x, [None, None], weights=[0, 0]), "cannot all be 0"),
        (lambda x: fn.one_of(x, [None, None], weights=[2, -1]), "weights must be"),
        (lambda x: fn.one_of(x, [None, None], weights=[1e308, 1e308]), "weights must be"),
    ],
)
def test_wrong_arguments(op, message):
    with pytest.raises(GraphError, match=rf"test_choice.py:\d+.*{message}"):
        apply(pictures(), op)
