"""on_error="raise" and on_error="skip"."""

import errno
import re
from itertools import islice

import numpy as np
import pytest
from support import assert_same, class_folders, picture, pipeline, samples, save_images
from support.recipes import decoding, record, training

from rocal import DataError, fn
from rocal.loaders.decoders.image import ImageDecoder


def damage_the_middle(path):
    """The header and the end stay whole, so only decoding can tell."""
    data = path.read_bytes()
    start = data.index(b"\xff\xda") + 24
    path.write_bytes(data[:start] + b"\xff\x00" * 40 + data[start + 80 :])


DAMAGE = {
    "missing": lambda path: path.unlink(),
    "empty": lambda path: path.write_bytes(b""),
    "text": lambda path: path.write_text("<html>Not found</html>"),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-60]),
    "mid-stream": damage_the_middle,
}


@pytest.fixture(params=DAMAGE)
def damage(request):
    return DAMAGE[request.param]


@pytest.fixture
def root(tmp_path):
    return class_folders(tmp_path / "data", 10, classes=10)


def listed(root, **reader):
    """A reader's arguments, which name every file even after it is gone."""
    lines = [f"{path} {index}\n" for index, path in enumerate(sorted(root.glob("*/*")))]
    (root / "list.txt").write_text("".join(lines))
    return {"file_list": root / "list.txt", **reader}


def test_the_error_names_the_file_and_the_node_when_its_batch_comes(root, damage, device):
    pipe = decoding(root, reader=listed(root), device=device)
    damage(bad := root / "class5/0005.jpg")
    loop = iter(pipe)
    assert next(loop).indices.tolist() == [0, 1, 2, 3]
    message = rf"node '.+' \(recipes.py:\d+\) cannot read {re.escape(str(bad))}: \w.*on_error="
    with pytest.raises(DataError, match=message):
        next(loop)
    assert pipe.state_dict()["step"] == 1, "a checkpoint taken now would lose the batch"
    assert [batch.indices.tolist() for batch in loop] == [[8, 9]]


def test_skip_puts_a_whole_other_sample_in_its_place(root, damage, device):
    good = samples(decoding(root))
    pipe = decoding(root, reader=listed(root), device=device, on_error="skip")
    damage(bad := root / "class5/0005.jpg")
    for _ in range(2):
        batches = list(pipe)
        assert [ok for batch in batches for ok in batch.valid] == [i != 5 for i in range(10)]
        for batch in batches:
            assert batch[1].numpy().tolist() == batch.indices.tolist()
            assert_same(list(batch[0]), [good[index] for index in batch.indices])
    (skipped,) = pipe.skipped
    assert (skipped.path, skipped.index) == (str(bad), 5)
    assert re.fullmatch(r"node '.+' \(.+\): \w.+", skipped.reason)


def test_stand_ins_do_not_depend_on_the_batches_or_on_a_resume(root, damage, device):
    reader = listed(root)
    for index in (1, 2, 5, 8):
        damage(root / f"class{index}/000{index}.jpg")

    def make(**options):
        return decoding(root, reader=reader, on_error="skip", **options)

    assert samples(make(batch_size=3, num_threads=3, device=device), 1) == samples(make(), 1)
    first, resumed = make(device=device), make(device=device)
    list(islice(first, 1))
    resumed.load_state_dict(first.state_dict())
    assert record(resumed) == record(make(device=device))[1:]


@pytest.mark.parametrize("extension", ["jpg", "png"])
def test_truncation_is_seen_by_a_crop_that_never_reaches_it(tmp_path, extension):
    save_images(tmp_path, [picture(200, 200)], extension)
    DAMAGE["truncated"](tmp_path / f"0000.{extension}")
    pipe = decoding(tmp_path, lambda images: fn.crop(images, crop=(8, 8), crop_pos_y=0))
    with pytest.raises(DataError, match=f"0000.{extension}"):
        list(pipe)


def test_max_skipped_counts_distinct_samples(root):
    for index in (1, 8):
        DAMAGE["empty"](root / f"class{index}/000{index}.jpg")
    pipe = training(root, on_error="skip", max_skipped=2)
    assert [sum(batch.valid.sum() for batch in pipe) for _ in range(3)] == [8, 8, 8]
    assert pipe.stats()["skipped"] == 2
    for limit in (0, 1):
        with pytest.raises(DataError, match=rf"max_skipped is {limit}.*000[18].jpg"):
            list(training(root, on_error="skip", max_skipped=limit))


def test_the_only_good_sample_is_found(root, device):
    for path in sorted(root.glob("*/*"))[:-1]:
        DAMAGE["empty"](path)
    assert samples(decoding(root, device=device, on_error="skip"), 1) == [9] * 10


def test_an_all_bad_data_set_raises(root, damage, device):
    reader = listed(root)
    for path in root.glob("*/*"):
        damage(path)
    with pytest.raises(DataError, match="No readable sample"):
        list(decoding(root, reader=reader, device=device, on_error="skip"))


def test_a_bad_file_of_the_second_reader_replaces_the_pair(tmp_path):
    images = [picture(8, 8, seed) for seed in range(4)]
    folders = [save_images(tmp_path / name, images) for name in "ab"]
    DAMAGE["empty"](bad := tmp_path / "b/0002.png")

    def graph():
        return tuple(fn.decoders.image(fn.readers.file(folder)[0]) for folder in folders)

    ((first, second),) = pipe = pipeline(graph, on_error="skip")
    assert_same(list(first), list(second))
    assert [skipped.path for skipped in pipe.skipped] == [str(bad)]


SHORTAGES = [
    MemoryError(),
    OSError(errno.EMFILE, "Too many open files"),
    TimeoutError("timed out"),
    RuntimeError("can't start new thread"),
]


@pytest.mark.parametrize("error", SHORTAGES, ids=repr)
@pytest.mark.parametrize("place", ["function", "batched function", "data set", "iterable"])
def test_a_shortage_in_the_users_code_is_not_skipped_and_costs_no_batch(place, error):
    short = [True]

    def check(number):
        if short and 20 in np.ravel(number):
            raise error
        return number

    class Data:
        def __len__(self):
            return 32

        def __getitem__(self, index):
            return check(index)

    def graph():
        if "function" not in place:
            iterable = lambda: map(check, range(32))  # noqa: E731
            return fn.external_source(samples=Data() if place == "data set" else iterable)
        numbers = fn.external_source(samples=range(32))
        return fn.python_function(numbers, function=check, batch_processing="batched" in place)

    loop, seen = iter(pipe := pipeline(graph, on_error="skip")), []
    with pytest.raises(type(error)):
        seen.extend(batch[0].numpy() for batch in loop)
    short.clear()
    seen += [batch[0].numpy() for batch in loop]
    assert (np.concatenate(seen).tolist(), pipe.skipped) == (list(range(32)), [])


def test_a_file_that_is_back_before_its_batch_is_asked_for_costs_nothing(tmp_path):
    expected = record(decoding(class_folders(tmp_path), batch_size=2))
    len(pipe := decoding(tmp_path, batch_size=2, prefetch_queue_depth=8))
    file = sorted(tmp_path.rglob("*.jpg"))[-1]
    file.rename(away := tmp_path / ".away")
    loop = iter(pipe)
    found = [next(loop), next(loop)]
    away.rename(file)
    assert record([*found, *loop]) == expected


GRAPHS_TO_RETRY = {
    "own sizes": lambda images: (images, fn.blur(fn.blur(images))),
    "one size": lambda images: fn.random_resized_crop(images, size=8),
    "branches": lambda images: fn.trivial_augment(fn.resize(images, size=(8, 8))),
    "two waves": lambda images: fn.blur(fn.python_function(images, function=np.invert)),
}


@pytest.mark.parametrize("ops", GRAPHS_TO_RETRY.values(), ids=GRAPHS_TO_RETRY)
def test_skipping_decodes_only_the_stand_ins(tmp_path, monkeypatch, backend, ops):
    sound, damaged = (tmp_path / "sound", tmp_path / "damaged")
    pictures = [picture(20 + number, 40 - number, number) for number in range(16)]
    for folder in (sound, damaged):
        save_images(folder, pictures, "png")
    for path in sorted(damaged.iterdir())[1::3]:  # Their headers stay sound.
        contents = path.read_bytes()
        path.write_bytes(contents[:60] + bytes(len(contents) - 72) + contents[-12:])

    def made(root, **options):
        def graph():
            images = fn.decoders.image(fn.readers.file(root)[0])
            return ops(images)

        return pipeline(graph, 16, **backend, **options)

    (expected,) = made(sound)
    decoded, decode = [], ImageDecoder.decode
    # Without a pixel type every file goes through Python, where it can be counted.
    monkeypatch.setattr("rocal.loaders.decoders.image.pixel_type", lambda *_: None)
    monkeypatch.setattr(ImageDecoder, "decode", lambda *all: decoded.append(1) or decode(*all))
    pipe = made(damaged, on_error="skip")
    pipe.engine.open().maker.in_flight = 0  # So that only this batch is counted.
    stand_ins = []
    substitute = pipe.engine.sampler.substitute
    pipe.engine.sampler.substitute = lambda *all: stand_ins.append(1) or substitute(*all)
    (batch,) = pipe
    assert np.flatnonzero(~batch.valid).tolist() == [1, 4, 7, 10, 13]
    for tensor, whole in zip(batch, expected, strict=True):
        assert_same(list(tensor), [whole[index] for index in batch.indices])
    assert 16 < len(decoded) <= 16 + len(stand_ins)


def test_a_stand_in_changes_what_the_whole_batch_is_padded_to(tmp_path, device):
    save_images(tmp_path, [picture(9, 9), picture(40, 40), picture(12, 7)], "png")
    contents = (path := tmp_path / "0001.png").read_bytes()
    path.write_bytes(contents[:60] + bytes(len(contents) - 72) + contents[-12:])

    def ops(images):
        return fn.resize(fn.pad(images), size=(8, 8))

    (batch,) = decoding(tmp_path, ops, device=device, on_error="skip")
    files = [tmp_path / f"{index:04}.png" for index in batch.indices]
    (expected,) = pipeline(lambda: ops(fn.decoders.image(fn.external_source(samples=files))))
    assert_same(list(batch[0]), list(expected[0]))
