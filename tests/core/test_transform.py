"""rocal.transform."""

import gc
import io
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, pipeline, run, samples, save_images
from support.recipes import python
from support.record_files import encoded, pixels

import rocal
from rocal import ArgumentError, DataError, GraphError, RocalError, fn, limits


def eval_ops(files):
    images = fn.centre_crop(fn.resize(fn.decoders.image(files), resize_shorter=20), crop=16)
    return fn.crop_mirror_normalize(images, mean=120, std=60, output_layout="NCHW")


def train_ops(files):
    images = fn.random_resized_crop(fn.decoders.image(files), size=12)
    return fn.flip(images, horizontal=fn.random.coin_flip())


def decoding(**options):
    return rocal.transform(lambda files: fn.decoders.image(files, **options), device="cpu")


@pytest.fixture
def folder(tmp_path):
    return save_images(tmp_path, [picture(24 + 3 * n, 40 - n, n) for n in range(6)], "jpg")


def paths_in(folder):
    return sorted(folder.iterdir())


def test_every_kind_of_input_gives_the_bits_of_a_pipeline(backend, folder):
    expected = samples(pipeline(lambda: eval_ops(fn.readers.file(folder)[0]), **backend))
    kinds = [
        lambda path: path,
        str,
        lambda path: path.read_bytes(),
        lambda path: bytearray(path.read_bytes()),
        lambda path: np.fromfile(path, np.uint8),
        Image.open,
        lambda path: np.array(Image.open(path)),
        lambda path: np.array(Image.open(path)).transpose(2, 0, 1),
    ]
    paths, rng = paths_in(folder), np.random.default_rng(0)
    with rocal.transform(eval_ops, **backend) as prepare:
        for kind in kinds:
            assert_same(list(prepare([kind(paths[1])])), expected[1:2])
        for count in (2, 9, 5):
            chosen = rng.integers(0, len(paths), count)
            mixture = [kinds[rng.integers(len(kinds))](paths[n]) for n in chosen]
            assert_same(list(prepare(mixture)), [expected[n] for n in chosen])


def test_real_photos_give_the_bits_of_a_pipeline(data):
    root = data("imagenet-250")
    pipe = pipeline(lambda: (eval_ops(files := fn.readers.file(root)[0]), files.names), 50)
    prepare = rocal.transform(eval_ops, device="cpu")
    for images, names in pipe:
        assert_same([prepare([(root / name).read_bytes()])[0] for name in names], list(images))


def test_call_n_draws_as_epoch_n_does(device, folder):
    pipe = pipeline(lambda: train_ops(fn.readers.file(folder)[0]), seed=5)
    epochs = [samples(pipe) for _ in range(3)]
    prepare = rocal.transform(train_ops, seed=5, device=device)
    assert_same(list(prepare(paths_in(folder))), epochs[0])
    assert_same(list(prepare(paths_in(folder), call=2)), epochs[2])
    assert_same(list(prepare(paths_in(folder))), epochs[1])
    assert not np.array_equal(prepare(paths_in(folder), call=2**32).numpy(), epochs[0])


def test_an_op_that_is_no_decoder_gets_rgb_images():
    prepare = rocal.transform(lambda x: fn.flip(x, horizontal=1, vertical=0), device="cpu")
    image, file = picture(7, 9), encoded(1, "PNG")
    grey = image[..., 0]
    expected = [image, pixels(file), np.dstack([grey] * 3)]
    assert_same(list(prepare([image, file, grey])), [each[:, ::-1] for each in expected])
    assert_same(list(prepare(np.stack([image, ~image]))), [image[:, ::-1], ~image[:, ::-1]])


@pytest.mark.parametrize("mode", ["1", "L", "LA", "P", "RGB", "RGBA", "CMYK", "YCbCr"])
def test_a_pil_image_has_pillows_colours(mode):
    image = Image.fromarray(picture(9, 11)).convert(mode)
    assert_same(list(decoding()([image])), [np.array(image.convert("RGB"))])


def test_a_decoders_arguments_apply_to_arrays_and_pil_images(tmp_path):
    image, rng = picture(9, 11), np.random.default_rng(0)
    assert_same(list(decoding(output_type="BGR")([image])), [image[..., ::-1]])
    assert_same(list(decoding()([np.dstack([image, image[..., 0]])])), [image])
    palette = Image.fromarray(image).convert("P")
    assert_same(list(decoding(output_type="RAW")([palette])), [np.array(palette)[..., None]])
    for dtype in ("uint16", "float32"):
        values = (rng.random((9, 11, 3)) * 60000).astype(dtype)
        assert_same(list(decoding(output_dtype=dtype)([values])), [values])

    exif = Image.Exif()
    exif[0x0112] = 6
    turned = save_images(tmp_path, [image], "jpg", exif=exif)
    for turns in (True, False):
        actual = decoding(adjust_orientation=turns)([Image.open(turned / "0000.jpg")])
        assert_same(list(actual), run(turned, decode={"adjust_orientation": turns}))


def test_outputs_have_the_form_that_the_function_gave(device):
    def outputs(files):
        return {"images": eval_ops(files), "more": (fn.peek_image_shape(files), fn.shapes(files))}

    prepare = rocal.transform(outputs, device=device)
    result = prepare([encoded(0), picture(30, 25)])
    assert [each.numpy().tolist() for each in result["more"]] == [[[24, 32, 3], [30, 25, 3]]] * 2
    nothing = prepare([])
    assert len(nothing["images"]) == 0
    assert nothing["more"][0].numpy().shape == (0, 3)
    [images] = rocal.transform(lambda files: (train_ops(files),), device=device)([])
    assert (images.numpy().shape, images.numpy().dtype) == ((0, 12, 12, 3), np.uint8)


def test_one_error_names_every_bad_input(device, tmp_path):
    good, prepare = encoded(0), rocal.transform(eval_ops, device=device)
    expected = prepare([good]).numpy()
    cut = Image.open(io.BytesIO(encoded(0, "PNG")[:200]))
    bad = [tmp_path / "absent.jpg", b"", good[:-200], None, np.zeros((0, 4)), np.zeros(3), cut, 7]
    with pytest.raises(
        DataError, match=r"node 'inputs.*input 1 \(.*absent.jpg\).*8 inputs"
    ) as error:
        prepare([good, *bad, good])
    assert list(error.value.bad_inputs) == list(range(1, 9))
    assert pickle.loads(pickle.dumps(error.value)).bad_inputs == error.value.bad_inputs
    for each in bad:
        with pytest.raises(DataError, match="input 0"):
            prepare([each])
    assert np.array_equal(prepare([good]).numpy(), expected)


def test_an_array_past_a_limit_is_refused_before_it_is_copied():
    side = int(limits.current().image_pixels ** 0.5) + 1
    with pytest.raises(DataError, match="image_pixels"):
        decoding()([np.broadcast_to(np.uint8(0), (side, side, 3))])


@pytest.mark.parametrize("one", [b"file", "a.jpg", picture(4, 4), Image.new("L", (2, 2)), None])
def test_one_input_must_be_in_a_list(one):
    with pytest.raises(ArgumentError, match="Put it in a list"):
        decoding()(one)


def test_a_wrong_graph_is_refused_at_once(folder):
    with pytest.raises(GraphError, match="node 'resize'"):
        rocal.transform(fn.resize)
    with pytest.raises(GraphError, match="reads only its inputs"):
        rocal.transform(lambda files: (eval_ops(files), fn.readers.file(folder)[1]))
    with pytest.raises(GraphError, match="has no epochs"):
        rocal.transform(lambda images: fn.resize(images, resize_shorter=fn.schedule({0: 8})))


def test_a_cache_does_not_take_one_call_for_another():
    prepare = rocal.transform(lambda files: fn.cache(fn.decoders.image(files)), device="cpu")
    for seed in range(2):
        assert_same(list(prepare([picture(5, 6, seed)])), [picture(5, 6, seed)])


def test_four_threads_get_the_results_of_one(device, folder):
    files = [path.read_bytes() for path in paths_in(folder)] + paths_in(folder) + [picture(9, 9)]
    rng = np.random.default_rng(0)
    calls = [[files[n] for n in rng.integers(0, 13, rng.choice([1, 1, 3]))] for _ in range(40)]
    prepare = rocal.transform(train_ops, device=device)

    def result(number):
        return prepare(calls[number], call=number).numpy()

    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(result, range(40))), list(map(result, range(40))))
        numbered = pool.map(lambda _: prepare(files[:1]).numpy().tobytes(), range(12))
        assert sorted(numbered) == sorted(
            prepare(files[:1], call=n)[0].tobytes() for n in range(12)
        )


def test_a_call_that_waits_holds_up_neither_others_nor_closing(monkeypatch):
    from rocal.loaders.decoders import image

    waiting, go_on, decode = threading.Event(), threading.Event(), image.decode

    def slowly(*arguments):
        waiting.set()
        assert go_on.wait(10)
        return decode(*arguments)

    monkeypatch.setattr(image, "decode", slowly)
    prepare = decoding()
    with ThreadPoolExecutor(1) as pool:
        slow = pool.submit(prepare, [encoded(0, "BMP")])
        assert waiting.wait(10)
        quick = prepare([encoded(1)])
        prepare.close()
        go_on.set()
        assert_same(list(slow.result()), [pixels(encoded(0, "BMP"))])
    assert_same(list(quick), [pixels(encoded(1))])
    with pytest.raises(RocalError, match="closed"):
        prepare([encoded(1)])
    assert prepare.stats()["host_bytes"] < 10_000  # The two tensors, and nothing else.


def test_collecting_it_frees_its_memory(device):
    prepare = rocal.transform(eval_ops, device=device)
    backend = prepare([encoded(0)])._backend
    del prepare
    gc.collect()
    assert not any(backend.memory().values())


def test_a_copy_goes_on_from_the_same_call():
    prepare = rocal.transform(lambda files: train_ops(files), device="cpu")
    prepare([encoded(0)])
    assert_same(list(pickle.loads(pickle.dumps(prepare))([encoded(0)])), [*prepare([encoded(0)])])


def test_a_fork_may_call_it_and_the_program_may_end_without_closing_it():
    code = """
        import os, rocal
        from support.record_files import encoded
        prepare = rocal.transform(lambda x: rocal.fn.resize(x, size=(8, 8)), device="cpu")
        files = [encoded(seed) for seed in range(3)]
        before = prepare(files).numpy()
        if not os.fork():
            os._exit(int((prepare(files).numpy() != before).any()))
        print(os.wait()[1], (prepare(files).numpy() == before).all())
    """
    assert python(code).split() == ["0", "True"]


def test_memory_levels_off_over_many_batch_sizes():
    prepare = rocal.transform(lambda x: fn.resize(x, size=(64, 64)), device="cpu")
    file, rng = encoded(0), np.random.default_rng(0)
    for count in [*range(1, 100), *rng.integers(1, 100, 100)]:
        prepare([file] * count)
    # Blocks grow by a quarter or more, so they add up to a few times the largest.
    assert prepare.stats()["host_bytes"] < 8 * 100 * (64 * 64 * 3 + len(file))
