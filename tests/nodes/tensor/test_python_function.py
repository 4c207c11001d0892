"""fn.python_function."""

import functools
import io
import pickle

import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, pipeline, run, samples, save_images
from support.coco_files import scenes

from rocal import DataError, GraphError, RocalError, fn
from rocal.plugin._form import Form, form_of

PICTURES = [picture(9 + n, 16 - n) for n in range(5)]
BOXES = np.array([[2, 1, 9, 5]], np.float32)
NUMBER = {"shape": (), "dtype": "float32"}


@pytest.fixture
def folder(tmp_path):
    return save_images(tmp_path, PICTURES)


def over(folder, ops, **options):
    return pipeline(lambda: ops(fn.decoders.image(fn.readers.file(folder)[0])), **options)


def same(*values):
    return values[0] if len(values) == 1 else values


def scribble(image, labels):
    result = image[::2].copy()
    image[:], labels[:] = 0, 0
    return result


def noisy(image, rng, most=255):
    return image ^ rng.integers(most, size=image.shape, dtype=np.uint8)


def test_between_image_ops_and_leaving_its_inputs_alone(folder, backend):
    def ops(images):
        flipped, shapes = fn.flip(images, horizontal=1, vertical=0), fn.shapes(images)
        halved = fn.python_function(flipped, shapes, function=scribble)
        gain = fn.python_function(halved, function=lambda x: len(x), outputs=NUMBER)
        return fn.flip(halved, horizontal=0, vertical=1) * gain, flipped, shapes, images * gain

    batches = list(over(folder, ops, **backend))
    made, flipped, shapes, scaled = ([s for b in batches for s in b[i]] for i in range(4))
    assert_same(made, [x[::2, ::-1][::-1] * np.float32(len(x[::2])) for x in PICTURES])
    assert_same(flipped, [x[:, ::-1] for x in PICTURES])
    assert_same(shapes, [x.shape for x in PICTURES])
    assert_same(scaled, [x * np.float32(len(x[::2])) for x in PICTURES])


def test_later_ops_fuse_with_its_result(folder):
    pipe = over(folder, lambda x: fn.resize(fn.python_function(x, function=same), size=(4, 4)) + 1)
    assert "stage    python_function.0 + resize + add" in pipe.explain()


def test_a_function_may_reuse_its_result(folder):
    kept = np.zeros(3)

    def corner(image):
        kept[:] = image[0, 0]
        return kept

    said = {"shape": (3,), "dtype": "float32"}
    made = run(folder, lambda x: fn.python_function(x, function=corner, outputs=said))
    assert_same(made, [x[0, 0] for x in PICTURES])


def test_files_text_and_lists(folder, device):
    def decode(file, name, label):
        assert (type(name), type(label)) == (str, np.int64)
        grey = Image.open(io.BytesIO(file)).convert("L")
        return grey, name.upper(), label + 1, [[1, 2]] * int(name[3]), list(name[: int(name[3])])

    def graph():
        files, labels = fn.readers.file(folder)
        said = [{"shape": (None, None, 1), "layout": "NHWC"}, {}, {}]
        said += [{"shape": (None, 2), "dtype": "int32"}, {"shape": (None,), "dtype": "str"}]
        return fn.python_function(files, files.names, labels, function=decode, outputs=said)

    greys, names, labels, pairs, letters = map(list, next(iter(pipeline(graph, 5, device))))
    assert_same(greys, [np.array(Image.fromarray(x).convert("L"))[..., None] for x in PICTURES])
    assert (names[3], labels, letters[:3]) == ("0003.PNG", [1] * 5, [[], ["0"], ["0", "0"]])
    assert_same(pairs, [np.tile([1, 2], (n, 1)) for n in range(5)])


def test_a_readers_masks(tmp_path, device):
    dataset = scenes(tmp_path)

    def graph():
        files = fn.readers.coco(dataset.path, file_root=tmp_path, masks=True)[0]
        return files.masks, fn.python_function(files.masks, function=lambda masks: masks[::-1])

    masks, turned = map(list, next(iter(pipeline(graph, device=device))))
    assert any(each.any() for each in masks)
    assert_same(turned, [each[::-1] for each in masks])


def test_bfloat16_and_layouts(folder):
    def halve(image):
        assert image.dtype == np.float32
        return image.transpose(2, 0, 1) / 2

    def ops(images):
        images = fn.cast(images, "bfloat16")
        return fn.python_function(images, function=halve, outputs={"layout": "NCHW"})

    pipe = over(folder, ops)
    assert str(next(iter(pipe))[0].info) == "bfloat16 NCHW, any size"
    assert_same(samples(pipe), [x.transpose(2, 0, 1) / 2 for x in PICTURES])


def test_sequences(tmp_path):
    clips = [np.stack([picture(6 + n, 9, f) for f in range(3)]) for n in range(3)]
    for index, clip in enumerate(clips):
        np.save(tmp_path / f"{index}.npy", clip)

    def graph(ragged):
        frames = fn.readers.numpy(tmp_path, output_layout="NFHWC")
        if ragged:
            frames = fn.crop(frames, crop_w=fn.random.uniform(frames, range=[1, 9], per_frame=True))
        said = {"shape": (2, None, None, 3), "layout": "NFHWC"}
        return fn.python_function(frames, function=lambda x: x[1:, 2:], outputs=said) + 1

    assert_same(samples(pipeline(lambda: graph(False))), [x[1:, 2:] + 1.0 for x in clips])
    with pytest.raises(DataError, match=r"python_function.*\.npy.*frames .* differ in size"):
        samples(pipeline(lambda: graph(True)))


def test_whole_batches(folder):
    def function(ragged, dense, shapes):
        assert (type(ragged), dense.shape[1:], shapes.ndim) == (list, (4, 5, 3), 2)
        dense[:] = 7
        return [x[1:] for x in ragged], dense

    def ops(images):
        dense = fn.resize(images, size=(4, 5))
        inputs = images, dense, fn.shapes(images)
        return *fn.python_function(
            *inputs, function=function, num_outputs=2, batch_processing=True
        ), dense

    pipe = over(folder, ops)
    assert_same(samples(pipe), [x[1:] for x in PICTURES])
    assert_same(samples(pipe, 1), np.full((5, 4, 5, 3), 7))
    assert_same(samples(pipe, 2), run(folder, lambda x: fn.resize(x, size=(4, 5))))


def test_draws_depend_on_seed_epoch_sample_and_node_alone(folder):
    def draws(batched=False, name=None, shard=(0, 1), epoch=0, **options):
        def graph():
            labels = fn.readers.file(folder, shard_id=shard[0], num_shards=shard[1])[1]
            draw = (lambda rng: [r.random() for r in rng]) if batched else lambda rng: rng.random()
            said = {"outputs": NUMBER, "batch_processing": batched, "name": name}
            return fn.python_function(function=draw, pass_rng=True, **said), labels

        pipe = pipeline(graph, **{"seed": 1} | options)
        pipe.set_epoch(epoch)
        return {i: float(x) for batch in pipe for i, x in zip(batch.indices, batch[0], strict=True)}

    first = draws()
    assert len(set(first.values())) == 5
    assert first == draws(batch_size=2) == draws(batched=True)
    assert first == draws(shard=(0, 2)) | draws(shard=(1, 2))
    for other in (draws(seed=2), draws(epoch=1), draws(name="other")):
        assert not set(first.values()) & set(other.values())


def test_pickling_and_resuming(folder):
    def make(function):
        return over(
            folder, lambda x: fn.python_function(x, function=function, pass_rng=True), seed=3
        )

    pipe, again = (make(functools.partial(noisy, most=9)) for _ in range(2))
    expected = samples(pickle.loads(pickle.dumps(pipe)))
    next(iter(pipe))
    again.load_state_dict(pipe.state_dict())
    assert_same(samples(again), expected[4:])
    with pytest.raises(RocalError, match="graph"):
        make(same).load_state_dict(pipe.state_dict())


def third(wrong):
    return lambda image: wrong(image) if len(image) == 11 else image


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        (lambda x: {}["key"], "raised KeyError"),
        (lambda x: next(iter(())), "raised StopIteration"),
        (lambda x: None, "NoneType, where uint8"),
        (lambda x: x / 255, "float64, where uint8"),
        (lambda x: x.astype(int) + 300, "do not fit uint8"),
        (lambda x: x[..., :2], r"\[11, 14, 2\], where \[None, None, 3\]"),
        (lambda x: x[:0], "no pixels"),
        (lambda x: [x, 1], "no array"),
        (lambda x: x[1:], "though it keeps_geometry"),
    ],
)
def test_bad_samples(folder, wrong, message):
    def ops(images):
        return fn.python_function(images, function=third(wrong), keeps_geometry=True)

    with pytest.raises(DataError, match=rf"node 'python_function.*0002\.png.*{message}") as caught:
        run(folder, ops)
    if "raised" in message:
        assert type(caught.value.__cause__).__name__ == message.split()[1]
    batch = next(iter(over(folder, ops, on_error="skip")))
    assert batch.valid.tolist() == [True, True, False, True]
    assert_same(list(batch[0]), [PICTURES[index] for index in batch.indices])


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda batch: 1 / 0, r"samples \[0, 1, 2, 3\].*ZeroDivisionError"),
        (lambda batch: batch[1:], "list of 4 samples"),
        (lambda batch: list(map(third(np.float32), batch)), "sample 2.*float32"),
    ],
)
def test_a_batch_is_never_skipped(folder, function, message):
    with pytest.raises(DataError, match=f"node 'python_function'.*{message}"):
        run(
            folder,
            lambda x: fn.python_function(x, function=function, batch_processing=True),
            on_error="skip",
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"function": 3}, "callable"),
        ({"num_outputs": 2}, "output 1: no input is in its place"),
        ({"outputs": {"type": "int32"}}, "dict of dtype"),
        ({"outputs": {"dtype": "int32"}}, "dtype of images"),
        ({"outputs": {"shape": (None, None, 4), "layout": "NHWC"}}, "1 or 3 channels"),
        ({"outputs": {"layout": "NFHWC"}}, "frames"),
    ],
)
def test_wrong_graphs(folder, options, message):
    with pytest.raises(GraphError, match=message):
        run(folder, lambda x: fn.python_function(x, **{"function": same} | options))


def annotated(ops):
    def graph():
        images, boxes = fn.external_source(samples=[(PICTURES[0], BOXES)])
        return ops(images, fn.as_boxes(images, boxes))

    return [tensor[0] for tensor in next(iter(pipeline(graph)))]


def mirror(images):
    return fn.flip(images, horizontal=1, vertical=0)


def test_annotations_follow_a_function_that_keeps_geometry():
    def ops(images, boxes):
        result = fn.python_function(mirror(images), function=np.invert, keeps_geometry=True)
        result = fn.resize(result, size=(18, 32))
        return result, fn.follow(result, boxes)

    assert annotated(ops)[1].tolist() == [[14, 2, 28, 10]]


def test_annotations_that_it_returns_follow_its_images():
    def cut(image, boxes, mask):
        return image[:, 2:], boxes - [2, 0, 2, 0], mask[:, 2:]

    def ops(images, boxes):
        images, boxes, mask = fn.python_function(images, boxes, images, function=cut, num_outputs=3)
        return (images := mirror(images)), *fn.follow(images, boxes, mask)

    image, boxes, mask = annotated(ops)
    assert boxes.tolist() == [[7, 1, 14, 5]]
    assert_same([image, mask], [PICTURES[0][:, :1:-1]] * 2)


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        (lambda x, boxes: (fn.python_function(x, function=same), boxes), "would not match"),
        (lambda x, boxes: fn.follow(fn.python_function(x, function=same), boxes), "keeps_geometry"),
        (
            lambda x, b: fn.python_function(mirror(x), b, function=same, num_outputs=2),
            "moves pixels",
        ),
    ],
)
def test_annotations_that_would_not_match(ops, message):
    with pytest.raises(GraphError, match=message):
        annotated(ops)


def test_forms(folder):
    def ops(images):
        images = fn.resize(images, size=(4, 5))
        said = [{}, {"keeps_geometry": True}, {"outputs": {"shape": (2, 2, 1), "layout": "NHWC"}}]
        forms = [form_of(fn.python_function(images, function=same, **each).node) for each in said]
        assert forms == [
            Form(True, (None, None, 3)),
            Form(False, (4, 5, 3)),
            Form(False, (2, 2, 1)),
        ]
        return images

    over(folder, ops)


def test_in_a_branch(folder):
    def ops(images):
        return fn.one_of(images, [mirror, lambda x: fn.python_function(x, function=np.invert)])

    made = run(folder, ops, seed=1)
    inverted = [np.array_equal(a, ~x) for a, x in zip(made, PICTURES, strict=True)]
    assert 0 < sum(inverted) < 5
    assert_same(made, [~x if i else x[:, ::-1] for x, i in zip(PICTURES, inverted, strict=True)])


def test_rocals_call_refuses_an_input_that_is_no_edge():
    with pytest.raises(GraphError, match="its inputs must be edges"):
        pipeline(lambda: fn.python_function(3, function=abs, output_dims=[1])).build()
