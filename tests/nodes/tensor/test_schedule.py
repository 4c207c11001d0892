"""Values that hold for a whole batch: `fn.schedule`, and draws with `per_batch=True`."""

import itertools
import json
from functools import partial

import numpy as np
import pytest
from PIL import Image
from support import assert_same, class_folders, picture, pipeline, save_images

from rocal import GraphError, fn
from rocal.plugin.generic import ROCALNumpyIterator
from rocal.plugin.pytorch import TorchLoader
from rocal.runtime import pacing

SIDES = [8, 12, 16, 20]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return class_folders(tmp_path_factory.mktemp("sizes"), count=22)


def numbers(graph, count=8, batch_size=4, **options):
    def with_reader():
        fn.readers.table({"row": np.arange(count)})
        return graph()

    return pipeline(with_reader, batch_size, **options)


def epoch(pipe, output=0):
    return [batch[output].numpy() for batch in pipe]


def multi_scale(folder, batch_size=2, reader=None, seed=5, **options):
    def graph():
        files, _ = fn.readers.file(folder, random_shuffle=True, **reader or {})
        side = fn.random.choice(SIDES, per_batch=True) + fn.schedule({0: 0, 1: 1})
        return fn.random_resized_crop(fn.decoders.image(files), size=side), side

    return pipeline(graph, batch_size, seed=seed, **options)


def test_a_schedule_holds_each_value_until_the_next():
    def graph():
        return fn.schedule({3: 0.25, 0: 1, 1: 0.5}), fn.schedule({0: (2, 3), 2: np.array([4, 5])})

    pipe = numbers(graph)
    for share, pair in [(1, [2, 3]), (0.5, [2, 3]), (0.5, [4, 5]), (0.25, [4, 5]), (0.25, [4, 5])]:
        for shares, pairs in pipe:
            assert (shares.info.dtype, pairs.info.dtype) == ("float32", "int64")
            assert (shares.numpy().tolist(), pairs.numpy().tolist()) == ([share] * 4, [pair] * 4)
    pipe.set_epoch(1)
    assert epoch(pipe)[0][0] == 0.5


def test_scheduled_sizes_match_pillow(backend, tmp_path):
    images = [picture(20 + n, 31 - n, n) for n in range(5)]
    save_images(tmp_path, images)

    def graph():
        size = fn.schedule({0: (8, 11), 1: (25, 14)})
        return fn.resize(fn.decoders.image(fn.readers.file(tmp_path)[0]), size=size)

    pipe = pipeline(graph, 2, **backend)
    for size in [(11, 8), (14, 25)]:
        expected = [Image.fromarray(each).resize(size, Image.BILINEAR) for each in images]
        # Pillow rounds between its two passes.
        assert_same(list(np.concatenate(epoch(pipe))), list(map(np.array, expected)), 1)


@pytest.mark.parametrize(
    ("draw", "share_below"),
    [
        (lambda **o: fn.random.uniform(range=(0, 2), **o), 0.25),
        (lambda **o: fn.random.normal(mean=0.5, **o), 0.5),
        (lambda **o: fn.random.coin_flip(probability=0.2, **o), 0.8),
        (lambda **o: fn.random.choice([0, -1, 1], weights=[1, 0, 9], **o), 0.1),
    ],
)
def test_a_batch_shares_a_draw_from_the_same_distribution(draw, share_below):
    pipe = numbers(lambda: (draw(per_batch=True), draw()), count=1200, batch_size=3)
    shared, own = np.array([[each.numpy() for each in batch] for batch in pipe]).swapaxes(0, 1)
    assert (shared == shared[:, :1]).all()
    assert (own != own[:, :1]).any()
    for values in (shared[:, 0], own):  # Four standard errors of 400 draws are at most 0.1.
        assert abs((values < 0.5).mean() - share_below) < 0.1
        assert share_below != 0.1 or -1 not in values
    pipe.set_epoch(1)
    assert [b[0][0] for b in itertools.islice(pipe, 40)] != shared[:40, 0].tolist()


def test_ranks_with_one_seed_draw_the_same_at_each_step(folder):
    def sides(rank, seed):
        pipe = multi_scale(folder, reader={"shard_id": rank, "num_shards": 3}, seed=seed)
        return [each[0] for _ in range(2) for each in epoch(pipe, 1)]

    assert sides(0, 5) == sides(1, 5) == sides(2, 5) != sides(2, 6)
    assert len(set(sides(0, 5))) > 2


def test_resuming_gives_the_same_batches(folder):
    first, second = multi_scale(folder), multi_scale(folder)
    epoch(first)
    loop = iter(first)
    for _ in range(4):
        next(loop)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    assert_same(epoch(second) + epoch(second), [b[0].numpy() for b in loop] + epoch(first))


def test_groups_stand_ins_and_filler_keep_their_batchs_size(tmp_path, gpu, monkeypatch):
    class_folders(tmp_path, count=23)
    (tmp_path / "class0/0003.jpg").write_bytes(b"no image")
    groups, note = [], pacing.Pacing.note

    def in_threes(self, flight, batches, rows):
        note(self, flight, batches, rows)
        groups.append(batches)
        self.together = 3

    monkeypatch.setattr(pacing.Pacing, "note", in_threes)

    def batches(device):
        reader = {"last_batch_policy": "fill"}
        pipe = multi_scale(tmp_path, reader=reader, on_error="skip", device=device)
        loader = TorchLoader(pipe, valid=True, device="cpu")
        return [[each.numpy() for each in batch] for _ in range(2) for batch in loader]

    expected, actual = batches("cpu"), batches(gpu)
    assert max(groups) == 3
    assert sum((~valid).sum() for *_, valid in actual) == 4
    for step, (ours, theirs) in enumerate(zip(actual, expected, strict=True)):
        assert_same(ours, theirs)
        side = ours[1][0]
        assert ours[0].shape == (2, side, side, 3)
        assert side - step // 12 in SIDES


def test_the_branches_of_a_mixture_see_the_step():
    def graph():
        side = fn.random.uniform(per_batch=True)
        tables = [fn.readers.table({"row": np.arange(8)}) for _ in range(2)]
        return fn.interleave([side + 0 * table["row"] for table in tables])

    values = np.array(epoch(pipeline(graph)))
    assert (values == values[:, :1]).all()
    assert len(set(values[:, 0])) == 4


def fixed(images):
    return fn.resize(images, size=(24, 24))


def any_filter(images, size, other_size):
    cubic = partial(fn.random_resized_crop, size=other_size, interpolation_type="cubic")
    return fn.one_of(images, [partial(fn.random_resized_crop, size=size), cubic])


SIZED = {
    "branches": lambda x, s: any_filter(x, s, s),
    "branches_of_pairs": lambda x, s: any_filter(x, *[s * [1, 1]] * 2),
    "resize": lambda x, s: fn.resize(x, size=(s, s)),
    "cubic": lambda x, s: fn.resize(x, size=(s, s), interpolation_type="cubic"),
    "arithmetic": lambda x, s: fn.resize(x, size=fn.cast(s * [0.5, 0.5], "int32") * 2),
    "shorter": lambda x, s: fn.resize(fixed(x), resize_shorter=s),
    "shorter_cubic": lambda x, s: fn.resize(fixed(x), resize_shorter=s, interpolation_type="cubic"),
    "random_resized_crop": lambda x, s: fn.random_resized_crop(x, size=s),
    "augmented": lambda x, s: fn.random_erasing(fn.rand_augment(fn.random_resized_crop(x, size=s))),
    "crop": lambda x, s: fn.crop(x, crop=s),
    "crop_of_fixed": lambda x, s: fn.crop(fixed(x), crop=s),
    "center_crop": lambda x, s: fn.center_crop(fn.resize(x, resize_shorter=s + 4), crop=s),
    "normalized": lambda x, s: fn.crop_mirror_normalize(x, crop=s, mirror=None),
    "python": lambda x, s: fn.python_function(
        fn.crop(x, crop=s), function=abs, keeps_geometry=True
    ),
}


def sized(folder, ops, per_batch=True):
    def graph():
        files = fn.readers.file(folder, subset=range(7))[0]
        side = fn.random.choice(SIDES, per_batch=per_batch)
        images = ops(fn.decoders.image(files), side)
        return images, fn.follow(images, fn.decoders.image(files, output_type="GRAY")), side

    return pipeline(graph, 3)


@pytest.mark.parametrize("name", SIZED)
def test_torch_gets_stacked_images_and_masks(folder, name):
    for images, masks, sides in TorchLoader(sized(folder, SIZED[name])):
        assert images.shape == (len(sides), sides[0], sides[0], 3)
        assert masks.shape == (len(sides), sides[0], sides[0], 1)


def test_branches_with_different_sizes_give_lists(folder):
    loader = TorchLoader(sized(folder, lambda x, s: any_filter(x, s, s + 1)))
    pairs = [
        pair for images, _, sides in loader for pair in zip(images, sides.tolist(), strict=True)
    ]
    assert {len(image) - side for image, side in pairs} == {0, 1}


def test_each_frame_may_have_a_draw_that_its_batch_shares(tmp_path):
    save_images(tmp_path / "stream", [picture(4, 4)] * 12)

    def graph():
        clips = fn.readers.sequence_reader(tmp_path, 3)
        return fn.random.uniform(clips, per_frame=True, per_batch=True)

    values = np.array(epoch(pipeline(graph, 2)))
    assert (values[:, 0] == values[:, 1]).all()
    assert len(np.unique(values)) == 3 * len(values) > 3


def test_a_size_for_each_sample_still_gives_lists(folder):
    images, _, sides = next(iter(TorchLoader(sized(folder, SIZED["resize"], per_batch=False))))
    assert isinstance(images, list)
    assert [len(image) for image in images] == sides.tolist()


@pytest.mark.parametrize(("framework", "loader"), [("jax", "JaxLoader"), ("tf", "as_dataset")])
def test_other_frameworks_get_stacked_images(folder, framework, loader):
    pytest.importorskip({"tf": "tensorflow"}.get(framework, framework))
    load = getattr(pytest.importorskip(f"rocal.plugin.{framework}"), loader)
    for images, _, sides in load(sized(folder, SIZED["random_resized_crop"])):
        assert tuple(images.shape) == (len(sides), int(sides[0]), int(sides[0]), 3)


def test_rocals_iterators_pad_to_the_largest_size(folder):
    def graph():
        images = fn.decoders.image(fn.readers.file(folder)[0])
        return fn.random_resized_crop(images, size=fn.schedule({0: (8, 20), 5: (12, 10)}))

    [images] = next(iter(ROCALNumpyIterator(pipeline(graph))))
    assert images.shape == (4, 12, 20, 3)
    assert images.any(axis=(0, 2, 3)).tolist() == [True] * 8 + [False] * 4


def test_memory_levels_off_as_sizes_change(folder):
    def graph():
        side = fn.random.choice(range(32, 256), per_batch=True)
        return fn.random_resized_crop(fn.decoders.image(fn.readers.file(folder)[0]), size=side)

    pipe = pipeline(graph, 1)
    pool = pipe.engine.open().backend.host_memory
    most = max(pool.nbytes for _ in range(40) for _ in pipe)
    # A block for each of the 224 sizes would take as much as 85 batches of the largest.
    assert most < 20 * (256 * 256 * 3)


def test_the_buffers_of_an_earlier_size_are_freed(folder):
    def graph():
        images = fn.decoders.image(fn.readers.file(folder)[0])
        return fn.random_resized_crop(images, size=fn.schedule({0: 400, 1: 8}))

    pipe = pipeline(graph, 1)
    pool = pipe.engine.open().backend.host_memory
    held = [pool.nbytes for _ in range(30) for _ in pipe]
    assert held[-1] < 400 * 400 * 3 < held[20]


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (lambda: fn.schedule({1: 2}), "with a key 0"),
        (lambda: fn.schedule([0, 1]), "must be a dict"),
        (lambda: fn.schedule({0: 1, 2.5: 2}), "an epoch must be a whole number"),
        (lambda: fn.schedule({0: 1, 2: (2, 3)}), "lists of one length"),
        (lambda: fn.schedule({0: "large"}), "a value must be a number"),
        (lambda: fn.random.choice([]), "one or more"),
        (lambda: fn.random.choice([1, 2], weights=[1]), "a number for each of 2"),
        (lambda: fn.random.choice([1, 2], weights=[0, 0]), "cannot all be 0"),
        (lambda: fn.random.uniform(per_batch="yes"), "per_batch must be True or False"),
        (
            lambda: fn.random.coin_flip(probability=fn.schedule({0: 1, 90: 1.5})),
            "probability must be a number from 0 to 1, but node 'schedule.* has 1.5",
        ),
    ],
)
def test_mistakes_are_refused_before_the_first_batch(graph, message):
    with pytest.raises(GraphError, match=message):
        numbers(graph).build()
