import io
import itertools
import json
import pickle
import random
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import DataError, GraphError, RocalError, fn, types
from rocal.graph.description import plain_value
from rocal.plugin.generic import ROCALClassificationIterator

IMAGES = [picture(16 + 3 * i, 33 - 2 * i, i) for i in range(7)]


def jpeg(image):
    Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def decoded(file):
    return np.array(Image.open(io.BytesIO(file)))


def source(values, ops=lambda edges: edges, reader=None, **options):
    return pipeline(lambda: ops(fn.external_source(samples=values, **reader or {})), **options)


def numbers(pipe):
    return [int(value) for value in samples(pipe)]


def rows(pipe):
    return [list(zip(b[0].numpy().tolist(), b.valid.tolist(), strict=True)) for b in pipe]


class Counting:
    """An iterable that can be pickled."""

    def __init__(self, count):
        self.count = count

    def __iter__(self):
        return iter(range(self.count))


@pytest.mark.parametrize(
    "form",
    [
        lambda file, path: file,
        lambda file, path: memoryview(file),
        lambda file, path: np.frombuffer(file, np.uint8),
        lambda file, path: path,
        lambda file, path: str(path),
        lambda file, path: {"bytes": file if len(file) % 2 else None, "path": str(path)},
    ],
)
def test_files_are_decoded_as_a_readers_are(tmp_path, backend, form):
    paths = sorted(save_images(tmp_path, IMAGES, "jpg").iterdir())

    def crop(images):
        return fn.random_resized_crop(images, size=12)

    values = [form(path.read_bytes(), path) for path in paths]
    pipe = source(values, lambda files: crop(fn.decoders.image(files)), **backend)
    assert_same(samples(pipe), run(tmp_path, crop, **backend))
    if backend["device"] == "gpu":
        assert pipe.stats()["decoded_on_gpu"] >= len(paths)


def test_arrays_and_pil_images_take_image_ops(tmp_path, backend):
    def ops(images):
        return fn.resize(fn.flip(images, horizontal=1), size=(9, 14), output_layout="NHWC")

    expected = run(save_images(tmp_path, IMAGES), ops, **backend)
    for form in (np.asfortranarray, Image.fromarray, lambda image: image.transpose(2, 0, 1)):
        assert_same(samples(source([form(image) for image in IMAGES], ops, **backend)), expected)


def test_pil_modes():
    rgb = Image.fromarray(IMAGES[0])
    mixed = [rgb.convert(mode) for mode in ("L", "P", "RGBA", "CMYK", "1", "RGB")]
    assert_same(samples(source(mixed)), [np.array(image.convert("RGB")) for image in mixed])
    masks = [rgb.convert("P"), rgb.convert("L")]
    ids = samples(source(masks, reader={"kinds": "mask"}))
    assert_same(ids, [np.array(mask)[..., None] for mask in masks])
    with pytest.raises(DataError, match=r"sample 8: .* images of \[H, W, 1\]"):
        list(source(masks[1:] * 8 + [rgb]))
    late = source(masks[1:] * 8 + [rgb], reader={"kinds": "rgb_image"})
    assert_same(samples(late)[-1:], IMAGES[:1])


def test_nested_fields_mirror_the_sample(device):
    def sample(i):
        objects = {"bbox": [[1, 2, 3, 4.5]] * (i // 9), "names": ["é"] * (i % 3)}
        return {"id": f"n{i}", "objects": objects, "pair": (np.float32(i), b"x"), "odd": object()}

    def outputs(edges):
        assert edges["objects"]["bbox"].info.item_shape == (4,)
        return edges["id"], *edges["objects"].values(), edges["pair"][0]

    values = [sample(i) for i in range(20)]
    ((ids, boxes, names, weights),) = source(values, outputs, batch_size=20, device=device)
    assert list(ids) == [value["id"] for value in values]
    assert_same(list(boxes), [np.reshape(value["objects"]["bbox"], (-1, 4)) for value in values])
    assert list(names) == [value["objects"]["names"] for value in values]
    assert (weights.info.dtype, weights.numpy().tolist()) == ("float32", list(range(20)))
    with pytest.raises(DataError, match=r"\['odd'\].* sample 0: it is an? object, which is not"):
        list(source(values, lambda edges: edges["odd"]))
    assert numbers(source([[np.zeros(2), 7]], lambda edges: edges[1])) == [7]


def test_kinds_and_dtypes():
    values = [(np.full((4, 5), i), np.ones((2, 17, 3), np.float32)) for i in range(3)]
    said = {"kinds": ("image", "list"), "dtypes": {0: "uint8"}}
    ((masks, points),) = source(values, reader=said)
    assert (masks.info.channels, masks.numpy().dtype, points.info.channels) == (1, "uint8", None)
    assert masks.numpy()[:, 0, 0, 0].tolist() == [0, 1, 2]
    with pytest.raises(GraphError, match=r"sample\[0\]: an image cannot be int64"):
        source(values, reader={"kinds": ["image"]})
    with pytest.raises(GraphError, match=r"kinds names sample\[2\]. The fields are sample\[0\]"):
        source(values, reader={"kinds": {2: "list"}})
    with pytest.raises(DataError, match=r"sample 1: .* does not fit the field's uint8"):
        list(source([255, 256], reader={"dtypes": np.uint8}))
    with pytest.raises(DataError, match=r"sample 8: .* does not fit the field's int64"):
        list(source([1] * 8 + [0.5]))
    assert samples(source([1] * 8 + [0.5], reader={"dtypes": "float32"}))[-1] == 0.5
    assert samples(source([1, 0.5])) == [1, 0.5]
    matrices = [np.ones((i, 9 - i)) for i in range(6)]
    assert_same(samples(source(matrices)), matrices)


@pytest.mark.parametrize("indexed", [True, False])
def test_a_source_may_reuse_its_buffers(indexed):
    image, file = np.zeros((2, 2, 3), np.uint8), bytearray(1)

    class Reusing:
        def __len__(self):
            return 30

        def __getitem__(self, index):
            image[:], file[0] = index, index
            return image, file

    pipe = source(Reusing() if indexed else lambda: (Reusing()[i] for i in range(30)))
    for output in (0, 1):
        assert [int(sample.max()) for sample in samples(pipe, output)] == list(range(30))


def test_a_map_style_source_is_sampled_as_files_are(tmp_path):
    save_images(tmp_path, [picture(2, 2)] * 11)
    order = {"random_shuffle": True, "shard_id": 1, "num_shards": 2}
    files = pipeline(lambda: fn.readers.file(tmp_path, **order)[1])
    pipe = source(range(11), reader=order)
    for _ in range(2):
        assert numbers(pipe) == [index for batch in files for index in batch.indices]


def test_torch_data_sets(backend):
    torch = pytest.importorskip("torch")
    data = torch.utils.data
    images = torch.rand(7, 3, 6, 5, generator=torch.Generator().manual_seed(0), requires_grad=True)
    dataset = data.Subset(data.TensorDataset(images, torch.arange(7), images.bfloat16()), range(6))
    pipe = source(dataset, lambda e: (fn.flip(e[0], horizontal=1), *e[1:]), **backend)
    for batch, (x, y, halves) in zip(pipe, data.DataLoader(dataset, 4), strict=True):
        assert np.array_equal(batch[0].numpy(), x.flip(3).detach())
        assert np.array_equal(batch[1].numpy(), y)
        assert np.array_equal(batch[2].numpy(), halves.float().detach())

    class Sized(Counting, data.IterableDataset):
        def __len__(self):
            return self.count

    pipe = source(Sized(9), **backend)
    assert (len(pipe), numbers(pipe)) == (3, list(range(9)))


def test_hugging_face_data_sets():
    datasets = pytest.importorskip("datasets")
    files = [jpeg(image) for image in IMAGES]
    columns = {"image": [{"bytes": file, "path": None} for file in files], "label": range(7)}
    table = datasets.Dataset.from_dict(columns).cast_column("image", datasets.Image())
    undecoded = table.cast_column("image", datasets.Image(decode=False))
    expected = [decoded(file) for file in files]
    assert_same(samples(source(table, lambda e: e["image"])), expected)
    for dataset in (undecoded, undecoded.to_iterable_dataset()):
        pipe = source(dataset, lambda e: fn.decoders.image(e["image"]))
        assert_same(samples(pipe), expected, tolerance=1)  # Pillow may have another libjpeg.
    pipe = source(undecoded, lambda e: fn.decoders.image(e["image"]))
    (images,), labels = next(ROCALClassificationIterator(pipe))
    assert (images.shape, labels.tolist()) == ((4, 34, 33, 3), [0, 1, 2, 3])


class Faulty:
    def __init__(self, *bad):
        self.bad = bad

    def __len__(self):
        return 20

    def __getitem__(self, index):
        if index in self.bad:
            raise KeyError("gone")
        return index


def test_an_exception_names_the_sample_and_the_node_and_is_chained():
    batches = iter(source(Faulty(5), reader={"name": "mine"}))
    assert next(batches).indices.tolist() == [0, 1, 2, 3]
    expected = r"'mine.*test_external_source.py:\d+\) cannot read sample 5: .*KeyError: 'gone'"
    with pytest.raises(DataError, match=expected) as caught:
        next(batches)
    assert isinstance(caught.value.__cause__, KeyError)
    assert next(batches).indices.tolist() == [8, 9, 10, 11]

    pipe = source(Faulty(0, 5), on_error="skip")
    assert [v for batch in rows(pipe) for v, valid in batch if valid] == [
        *range(1, 5),
        *range(6, 20),
    ]
    assert [record.path for record in pipe.skipped] == ["sample 0", "sample 5"]
    with pytest.raises(DataError, match=r"external_source.* sample 0") as caught:
        source(Faulty(*range(20)))
    assert isinstance(caught.value.__cause__, KeyError)


@pytest.mark.parametrize("wrap", [list, iter])
@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ((jpeg(IMAGES[0])[:-40], 0), "decoders.image.* sample 9: the JPEG data stops"),
        ((Path("absent.jpg"), 0), r"\[0\].* sample 9 \(absent.jpg\): No such file"),
        ((3.5, 0), r"\[0\].* sample 9: it is a float, not a file"),
        ((jpeg(IMAGES[0]), "cat"), r"\[1\].* sample 9: it is a str, and the field holds numbers"),
        ((jpeg(IMAGES[0]),), "sample 9: it has 1 items, and the first sample has 2"),
        (None, "sample 9: it has None where the first has a tuple"),
    ],
)
def test_a_bad_sample_is_named_or_skipped(wrap, bad, cause):
    values = [bad if i == 9 else (jpeg(IMAGES[i % 7]), i) for i in range(12)]

    def ops(edges):
        return edges[1], fn.decoders.image(edges[0])

    with pytest.raises(DataError, match=cause):
        list(source(wrap(values), ops))
    for batch_size in (1, 4):
        for batch in (pipe := source(wrap(values), ops, on_error="skip", batch_size=batch_size)):
            assert_same(list(batch[1]), [decoded(values[i][0]) for i in batch[0]], tolerance=1)
        assert [record.index for record in pipe.skipped] == [9]


def test_an_iterable_has_no_length_and_starts_afresh():
    epochs = []

    def values(epoch):
        epochs.append(epoch)
        yield from range(epoch, 10)

    pipe = source(values)
    with pytest.raises(TypeError, match="unknown length"):
        len(pipe)
    assert [len(batch[0]) for batch in list(pipe)] == [4, 4, 2]
    assert epochs == [0]  # Nothing was taken from the next epoch.
    next(iter(pipe))
    assert (numbers(pipe), epochs) == (list(range(2, 10)), [0, 1, 2])
    assert "external_source" in pipe.explain()


def test_an_iterable_is_sharded_as_a_list_of_rounds():
    rng = random.Random(0)
    for _ in range(80):
        count, shards, batch = rng.randint(1, 25), rng.randint(1, 4), rng.randint(1, 5)
        policy, size = rng.choice(["partial", "fill", "drop"]), rng.choice([-1, -1, 3, 11])
        repeats, rank = rng.random() < 0.5, rng.randrange(shards)
        repeats |= policy == "partial" and size < 0  # test_last_batch.py has those without filler.
        length = size if size > 0 else -(-count // shards)
        length -= length % batch * (policy == "drop")
        reader = {"shard_id": rank, "num_shards": shards, "shard_size": size}
        reader |= {"last_batch_policy": policy, "pad_last_batch": repeats}
        pipe = source(Counting(count), reader=reader, batch_size=batch)
        if not length:
            with pytest.raises(GraphError, match="leaves no batch"):
                list(pipe)
            continue
        own = list(range(rank, count, shards))[:length]
        filler = itertools.cycle((own[-1:] if repeats else own[:batch]) or [0])
        expected = [(value, True) for value in own]
        total = length + -length % batch * (policy == "fill")
        expected += [(next(filler), False) for _ in range(total - len(own))]
        steps = [expected[start : start + batch] for start in range(0, total, batch)]
        assert rows(pipe) == steps, (count, batch, reader)
        taken = rng.randint(1, len(steps))
        list(itertools.islice(pipe, taken))
        resumed = source(Counting(count), reader=reader, batch_size=batch)
        resumed.load_state_dict(json.loads(json.dumps(pipe.state_dict())))
        assert rows(resumed) == steps[taken:], (count, batch, reader, taken)


def test_shards_of_an_iterable_can_rotate():
    pipe = source(Counting(6), reader={"shard_id": 1, "num_shards": 3, "stick_to_shard": False})
    assert [numbers(pipe) for _ in range(3)] == [[1, 4], [2, 5], [0, 3]]


def test_a_one_shot_iterator_loses_nothing_and_says_when_it_is_used_up():
    pipe = source(value for value in range(50))
    seen = next(iter(pipe))[0].numpy().tolist()
    seen += pipe.run()[0].numpy().tolist()  # A filled batch drops those in flight.
    state = pipe.state_dict()
    assert seen + numbers(pipe) == list(range(50))
    pipe.rocal_reset_loaders()  # Scripts do this after their last epoch too.
    with pytest.raises(DataError, match="used up"):
        list(pipe)
    with pytest.raises(RocalError, match="cannot be replayed"):
        source(iter(range(50))).load_state_dict(state)
    with pytest.raises(TypeError, match="one-shot"):
        pickle.dumps(source(iter(range(50))))
    endless = source(itertools.count(), reader={"shard_size": 6})
    assert (len(endless), numbers(endless) + numbers(endless)) == (2, list(range(12)))


def test_an_iterator_that_rewinds_itself_is_not_one_shot():
    class Rewinding:
        def __iter__(self):
            self.values = iter(range(30))
            return self

        def __next__(self):
            return next(self.values)

    next(iter(pipe := source(Rewinding())))
    assert numbers(pipe) == numbers(pipe) == list(range(30))


@pytest.mark.parametrize("on_error", ["raise", "skip"])
@pytest.mark.parametrize("good", [3, 8, 14])
def test_an_iterator_that_raises_does_so_in_its_turn(on_error, good):
    def values():
        yield from range(good)
        raise OSError("cut off")

    batches = iter(source(values, on_error=on_error))
    assert numbers(itertools.islice(batches, good // 4)) == list(range(good - good % 4))
    with pytest.raises(DataError, match=f"external_source.* sample {good}: .*cut off") as caught:
        next(batches)
    assert isinstance(caught.value.__cause__, OSError)
    assert list(batches) == []


def test_ctrl_c_inside_a_generator_loses_nothing():
    interrupts = [KeyboardInterrupt()]

    def values():
        for value in range(60):
            if value == 41 and interrupts:
                raise interrupts.pop()
            yield value

    seen, batches = [], iter(source(values))
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        for batch in batches:
            seen += batch[0].numpy().tolist()
    assert seen + numbers(batches) == list(range(60))


@pytest.mark.parametrize("make", [lambda: list(range(18)), lambda: Counting(18)])
def test_pickling_and_resuming_keep_the_draws(make):
    def build():
        return source(make(), lambda edge: (fn.random.uniform(), edge))

    next(rest := iter(pipe := build()))
    resumed, copied = build(), pickle.loads(pickle.dumps(pipe))
    resumed.load_state_dict(pipe.state_dict())
    assert samples(resumed) == samples(rest)
    assert samples(copied) == samples(pipe)


def test_state_notices_another_source_but_not_another_address():
    state = source(range(9)).state_dict()
    with pytest.raises(DataError, match="another data set"):
        source(range(10)).load_state_dict(state)
    next(itertools.islice(pipe := source(Counting(40)), 8, None))
    (shorter := source(Counting(9))).load_state_dict(pipe.state_dict())
    with pytest.raises(DataError, match="ends before the saved position"):
        list(shorter)
    first, second = Counting(1), Counting(1)
    assert plain_value(first) == plain_value(second)


def test_refusals_say_why(tmp_path):
    with pytest.raises(GraphError, match="random_shuffle needs samples that can be taken by index"):
        source(Counting(3), reader={"random_shuffle": True}).build()
    save_images(tmp_path, IMAGES)
    with pytest.raises(GraphError, match="in step with another reader"):
        source(Counting(7), lambda edge: (edge, fn.readers.file(tmp_path)[1])).build()
    for wrong in ("folder", {"train": [1]}, 5):
        with pytest.raises(GraphError, match="samples must be a data set"):
            source(wrong)
    with pytest.raises(DataError, match="no samples"):
        source([])
    with pytest.raises(GraphError, match="Pass a list as `samples=`"):
        pipeline(lambda: fn.external_source([1, 2]))
    with pytest.raises(TypeError, match="mode does not go with samples"):
        source([1], reader={"mode": types.EXTSOURCE_FNAME})


class Cycling:
    """A source in rocAL's manner: batches of 3, round and round."""

    def __init__(self, paths, mode):
        self.paths, self.mode = paths, mode
        self.padded = np.zeros((3, 40, 40, 3), np.uint8)

    def __iter__(self):
        self.i, self.n = 0, len(self.paths)
        return self

    def __next__(self):
        labels = np.arange(self.i, self.i + 3, dtype=np.int32) % self.n
        self.i += 3
        paths = [self.paths[label] for label in labels]
        if self.mode == types.EXTSOURCE_FNAME:
            return list(map(str, paths)), labels
        if self.mode == types.EXTSOURCE_RAW_COMPRESSED:
            files = [np.frombuffer(path.read_bytes() + b"spare", np.uint8) for path in paths]
            return files, labels, [len(file) - 5 for file in files]
        images = [np.array(Image.open(path)) for path in paths]
        for padded, image in zip(self.padded, images, strict=True):
            padded[: image.shape[0], : image.shape[1]] = image
        heights, widths, _ = zip(*(image.shape for image in images), strict=True)
        return list(self.padded), labels, heights, widths, 40, 40


@pytest.mark.parametrize("mode", list(types.ExternalSourceMode))
def test_rocal_modes_through_its_iterator(tmp_path, device, mode):
    paths = sorted(save_images(tmp_path, IMAGES).iterdir())

    def graph():
        batches = Cycling(paths, mode)
        images, _ = fn.external_source(source=batches, mode=mode, max_width=40, max_height=36)
        return images

    iterator = ROCALClassificationIterator(pipeline(graph, batch_size=3, device=device).build())
    for _ in range(2):
        assert len(iterator) == 3
        epoch = list(iterator)
        assert [labels.tolist() for _, labels in epoch] == [[0, 1, 2], [3, 4, 5], [6, 0, 1]]
        for (images,), labels in epoch:
            padding = [((0, 36 - len(IMAGES[i])), (0, 7 + 2 * i), (0, 0)) for i in labels]
            assert_same(list(images), list(map(np.pad, (IMAGES[i] for i in labels), padding)))
        iterator.reset()


def test_rocal_pads_to_the_largest_image_if_it_can_be_found():
    assert source(IMAGES).run()[0].dimensions() == [4, 34, 33, 3]
    with pytest.raises(GraphError, match="nor scanned for the size"):
        source(iter(IMAGES)).run()[0].dimensions()


def test_rocal_iterator_over_an_iterable_of_unknown_length():
    values = ((image, label) for label, image in enumerate(IMAGES))
    pipe = source(values, lambda edges: fn.resize(edges[0], size=(4, 4)))
    batches = ROCALClassificationIterator(pipe, fill_last_batch=False)
    assert [labels.tolist() for _, labels in batches] == [[0, 1, 2, 3], [4, 5, 6]]


@pytest.mark.parametrize(("repeated", "filler"), [(True, 2), (False, 0)])
def test_pad_last_batch_repeated_is_another_name_for_pad_last_batch(repeated, filler):
    reader = {"last_batch_policy": "fill", "pad_last_batch_repeated": repeated}
    pipe = source([0, 1, 2], reader=reader, batch_size=2)
    assert rows(pipe)[-1] == [(2, True), (filler, False)]
    with pytest.raises(GraphError, match="differ: give one"):
        rows(source([0, 1, 2], reader=reader | {"pad_last_batch": not repeated}, batch_size=2))
