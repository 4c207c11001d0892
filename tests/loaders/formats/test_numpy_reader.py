import io
import pickle

import numpy as np
import pytest
from support import assert_same, picture, pipeline, run, samples, save_images

from rocal import DataError, GraphError, fn
from rocal.plugin.generic import ROCALNumpyIterator


def save(folder, arrays, version=None):
    folder.mkdir(parents=True, exist_ok=True)
    for index, array in enumerate(arrays):
        (folder / f"{index:03}.npy").write_bytes(encoded(array, version))
    return folder


def encoded(array, version=None):
    np.lib.format.write_array(file := io.BytesIO(), array, version)
    return file.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode("latin1") + data


def reader(folder, ops=lambda arrays: arrays, layout=None, **options):
    return pipeline(lambda: ops(fn.readers.numpy(folder, output_layout=layout)), **options)


@pytest.mark.parametrize("dtype", ["?", "u1", "i1", "u2", "i2", "i4", "i8", "f2", "f4", "f8"])
def test_any_rank_order_and_version_matches_numpy(tmp_path, device, dtype):
    rng = np.random.default_rng(list(dtype.encode()))
    for rank in range(5):
        folder = tmp_path / str(rank)
        folder.mkdir()
        for index in range(12):
            values = np.asarray(rng.normal(0, 40, rng.integers(index > 2, 5, rank))).round()
            stored = np.dtype(dtype).newbyteorder("<>"[index % 2])
            array = np.array(values.astype(int), order="CF"[index // 2 % 2]).astype(stored)
            (folder / f"{index:03}.npy").write_bytes(encoded(array, (index % 3 + 1, 0)))
        actual = samples(reader(folder, device=device, batch_size=5))
        assert_same(actual, [np.load(path) for path in sorted(folder.iterdir())])
        assert actual[0].dtype == ("u1" if dtype == "?" else dtype)


@pytest.mark.parametrize("layout", ["NHWC", "NCHW"])
@pytest.mark.parametrize("channels", [1, 3])
def test_images_are_treated_as_decoded_ones_are(tmp_path, backend, layout, channels):
    images = [picture(9 + 3 * i, 21 - i, i)[..., :channels] for i in range(6)]
    pngs = save_images(tmp_path / "png", [image.squeeze() for image in images])
    stored = [image.transpose(2, 0, 1) if layout == "NCHW" else image for image in images]
    folder = save(tmp_path / "npy", stored)

    def ops(images):
        images = fn.random_resized_crop(images, size=(11, 13), output_layout="NHWC")
        return fn.flip(images, horizontal=fn.random.coin_flip())

    assert_same(samples(reader(folder, layout=layout, **backend)), stored)
    expected = run(pngs, ops, {"output_type": "RGB" if channels == 3 else "GRAY"}, **backend)
    assert_same(samples(reader(folder, ops, layout, **backend)), expected)


@pytest.mark.parametrize("dtype", ["int8", "uint16", "float16", "float32"])
def test_images_of_each_pixel_dtype(tmp_path, backend, dtype):
    images = [(picture(5 + i, 7 + 2 * i, i) // 2).astype(dtype) for i in range(5)]
    pipe = reader(save(tmp_path, images), lambda x: fn.flip(x, horizontal=1), "NHWC", **backend)
    assert_same(samples(pipe), [image[:, ::-1] for image in images])


def test_sequences_and_arrays_without_a_channel_axis(tmp_path, backend):
    clips = [np.stack([picture(6 + i, 9, 3 * i + f) for f in range(3)]) for i in range(5)]

    def mirror(images):
        return fn.flip(images, horizontal=1)

    pipe = reader(save(tmp_path / "clips", clips), mirror, "NFHWC", **backend)
    assert_same(samples(pipe), [clip[:, :, ::-1] for clip in clips])
    grey = [clip[0, ..., 0] for clip in clips]
    pipe = reader(save(tmp_path / "grey", grey), mirror, "NHWC", **backend)
    assert_same(samples(pipe), [image[:, ::-1, None] for image in grey])


@pytest.mark.parametrize(
    ("layout", "shape"), [("NCDHW", (1, 2, 3, 4)), ("NDHWC", (2, 3, 4, 1)), ("NHWC", (2, 3, 16))]
)
def test_other_layouts_are_kept_in_the_info(tmp_path, layout, shape):
    arrays = [np.full(shape, i, np.float32) for i in range(4)]
    (tensor,) = next(iter(reader(save(tmp_path, arrays), layout=layout)))
    assert (tensor.info.layout, tensor.info.channels) == (layout, None)
    assert np.array_equal(np.from_dlpack(tensor), arrays)
    with pytest.raises(GraphError, match="output_layout is NHW, but the first file's shape"):
        reader(tmp_path, layout="NHW").build()


GOOD = np.arange(6, dtype=np.float32).reshape(2, 3)
FLOATS = "{'descr': '<f4', 'fortran_order': False, 'shape': "
BAD = {
    "the file is empty": b"",
    "not a .npy file": b"PK\x03\x04" + bytes(200),
    "stops at byte 151 of 152": encoded(GOOD)[:-1],
    "stops at byte 40 of 128": encoded(GOOD)[:40],
    "version 4": encoded(GOOD).replace(b"NUMPY\x01", b"NUMPY\x04"),
    "Python objects": encoded(np.array([{}, 1], object)),
    "structured": encoded(np.zeros(2, [("a", "f4")])),
    "'c8'": encoded(GOOD.astype(np.complex64)),
    r"float64 \[2, 3\], unlike the first file's float32": encoded(GOOD.astype(float)),
    r"float32 \[6\], unlike": encoded(GOOD.ravel()),
    "array is past the limit": with_header(FLOATS + "(99999999999, 99999999999)}"),
    "header is past the limit": b"\x93NUMPY\x02\x00\xff\xff\xff\xff",
    "malformed": with_header(FLOATS + "(-1, 3)}"),
    "more than 32 axes": with_header(FLOATS + str((1,) * 33) + "}"),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_file_is_named_or_skipped(tmp_path, cause):
    save(tmp_path, [GOOD] * 4)
    (tmp_path / "002.npy").write_bytes(BAD[cause])
    with pytest.raises(DataError, match=rf"readers.numpy.* cannot read .*002.npy: .*{cause}"):
        list(reader(tmp_path))
    (batch,) = pipe = reader(tmp_path, on_error="skip")
    assert batch.valid.tolist() == [True, True, False, True]
    assert [record.index for record in pipe.skipped] == [2]


def test_bad_first_files_and_unlike_images(tmp_path):
    save(tmp_path, [picture(4, 4)] * 20 + [picture(4, 4)[..., :2], picture(4, 4)[:0]])
    for index in range(18):
        (tmp_path / f"{index:03}.npy").write_bytes(b"")
    pipe = reader(tmp_path, layout="NHWC", on_error="skip")
    assert [i for batch in pipe for i in batch.indices[batch.valid]] == [18, 19]
    with pytest.raises(DataError, match=r"000.npy, nor any other file: the file is empty"):
        pipeline(lambda: fn.readers.numpy(tmp_path, files=["000.npy", "001.npy"])).build()


def test_damaged_headers_never_give_other_values_than_numpy(tmp_path):
    rng, whole = np.random.default_rng(0), encoded(GOOD)
    files = [
        whole,
        with_header('{"shape":(2L,3L),"fortran_order":True,"descr":"=f4"}', whole[128:]),
    ]
    for _ in range(300):
        damaged = bytearray(whole)
        damaged[rng.integers(6, 72)] = rng.choice(list(b"0129(),' L>\xff\0"))
        files.append(bytes(damaged))
    for index, file in enumerate(files):
        (tmp_path / f"{index:03}.npy").write_bytes(file)
    (batch,) = reader(tmp_path, batch_size=len(files), on_error="skip")
    assert np.array_equal(batch[0][1], GOOD.reshape(3, 2).T)
    assert 2 < batch.valid.sum() < 100
    for row in np.flatnonzero(batch.valid[2:]) + 2:
        try:
            expected = np.load(io.BytesIO(files[row].replace(b"L", b" ")))
        except Exception:  # NumPy also refuses damage in the padding.
            expected = GOOD
        assert np.array_equal(batch[0][row], expected)


def test_labels_files_shards_and_resume(tmp_path):
    save(tmp_path / "a", [np.array([i]) for i in range(5)])
    save(tmp_path / "b", [np.array([i]) for i in range(5, 11)])

    def shard(rank):
        def graph():
            x = fn.readers.numpy(
                file_root=tmp_path, random_shuffle=True, shard_id=rank, num_shards=2, seed=rank
            )
            return x, x.labels

        return pipeline(graph, batch_size=2)

    seen = [
        (int(x[row][0]), int(y[row]))
        for rank in (0, 1)
        for batch in shard(rank)
        for x, y in [batch]
        for row in np.flatnonzero(batch.valid)
    ]
    assert sorted(seen) == [(i, int(i >= 5)) for i in range(11)]
    next(rest := iter(pipe := shard(0)))
    resumed = pickle.loads(pickle.dumps(shard(0)))
    resumed.load_state_dict(pipe.state_dict())
    assert_same(samples(resumed), samples(rest))
    listed = pipeline(lambda: fn.readers.numpy(tmp_path, files=["b/001.npy", "a/000.npy"]))
    assert_same(samples(listed), [[6], [0]])


def test_rocal_sees_one_padded_shape(tmp_path, device):
    arrays = [np.full((2, 1 + i, 6 - i, 3), i + 1, np.float32) for i in range(6)]
    padded = np.zeros((6, 2, 6, 6, 3), np.float32)
    for i, array in enumerate(arrays):
        padded[i, :, : 1 + i, : 6 - i] = array
    save(tmp_path, arrays)
    pipe = reader(tmp_path, lambda x: fn.cast(x, "int16"), "NDHWC", batch_size=2, device=device)
    (tensor,) = pipe.run()
    assert (tensor.dimensions(), tensor.roi_dims_size()) == ([2, 2, 6, 6, 3], 4)
    tensor.copy_roi(roi := np.zeros(16, np.int32))
    assert roi.reshape(2, 8).tolist() == [[0, 0, 0, 0, *array.shape] for array in arrays[:2]]
    tensor.copy_data(copied := np.ones(tensor.dimensions(), np.int16))
    assert np.array_equal(copied, padded[:2])
    assert np.array_equal(np.from_dlpack(tensor, device="cpu"), padded[:2])
    iterator = ROCALNumpyIterator(reader(tmp_path, layout="NDHWC", batch_size=2, device=device))
    assert np.array_equal(np.concatenate([outputs[0] for outputs in iterator]), padded)


def test_rocal_pads_images_to_the_largest(tmp_path):
    save(tmp_path, [picture(3 + i, 9 - i) for i in range(6)])
    assert reader(tmp_path, layout="NHWC", batch_size=2).run()[0].dimensions() == [2, 8, 9, 3]
