"""Scripts in rocAL's manner for its audio, its record formats, its newer ops and JAX."""

import io

import numpy as np
import pytest
from PIL import Image
from support import assert_same, picture, save_images
from support import legacy_records as records
from support.audio import save_sounds, speech_like, stft

import rocal.fn as fn
import rocal.types as types
from rocal.errors import ArgumentError
from rocal.pipeline import Pipeline
from rocal.plugin import pytorch

IMAGES = [picture(24, 32, n) for n in range(4)]
SOUNDS = [speech_like(3000 + 700 * n, seed=n) for n in range(4)]


def png(image):
    Image.fromarray(image).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def new_pipeline(device, **options):
    return Pipeline(
        batch_size=2, num_threads=1, device_id=0, seed=1, rocal_cpu=device == "cpu", **options
    )


@pytest.fixture
def speech(tmp_path):
    folder = save_sounds(tmp_path / "speech", SOUNDS)
    (listed := tmp_path / "list.txt").write_text("".join(f"{n:03}.wav {n + 5}\n" for n in range(4)))
    return str(folder), str(listed)


def decoded_speech(folder, listed):
    audio, _ = fn.readers.file(file_root=folder, file_list=listed)
    return fn.decoders.audio(
        audio,
        file_root=folder,
        file_list_path=listed,
        downmix=True,
        shard_id=0,
        num_shards=1,
        stick_to_shard=False,
    )


def test_the_audio_iterator_pads_with_zeros(speech, device):
    with new_pipeline(device) as pipe:
        sound = decoded_speech(*speech)
        pipe.set_outputs(
            sound,
            fn.spectrogram(
                sound, nfft=512, window_length=320, window_step=160, output_dtype=types.FLOAT
            ),
        )
    pipe.build()
    loader, window = (
        pytorch.ROCALAudioIterator(pipe, auto_reset=True),
        np.sin(np.pi * (np.arange(320) + 0.5) / 320) ** 2,
    )
    for _ in range(2):
        seen = []
        for (sounds, spectra), labels, roi in loader:
            for sound, spectrum, label, size in zip(sounds, spectra, labels, roi, strict=True):
                seen.append(int(label))
                own = SOUNDS[label - 5]
                expected = stft(own, 512, window, 160)
                assert size.tolist() == list(expected.shape)
                assert_same([sound.numpy()], [np.pad(own, [(0, len(sound) - len(own)), (0, 0)])])
                padding = [(0, 0), (0, spectrum.shape[1] - size[1])]
                assert_same([spectrum.numpy()], [np.pad(expected, padding)], 1e-5 * expected.max())
        assert seen == [5, 6, 7, 8]


def test_speech_recognition_features(speech, device):
    with new_pipeline(device) as pipe:
        sound = decoded_speech(*speech)
        rate = fn.random.uniform(sound, range=[0.85, 1.15]) * 16000.0
        sound = fn.resample(
            sound, resample_rate=rate, resample_hint=1.15 * 6000, output_datatype=types.FLOAT
        )
        begin, length = fn.nonsilent_region(sound, cutoff_db=-60)
        sound = fn.slice(sound, anchor=[begin], shape=[length], out_of_bounds_policy=types.PAD)
        sound = sound + fn.random.normal(sound, mean=0.0, stddev=1.0) * 0.00001
        spectra = fn.spectrogram(
            fn.preemphasis_filter(sound), nfft=512, window_length=320, window_step=160
        )
        mel = fn.mel_filter_bank(spectra, sample_rate=16000, nfilter=80)
        decibels = fn.to_decibels(
            mel, multiplier=np.log(10), reference=1.0, cutoff_db=np.log(1e-20)
        )
        pipe.set_outputs(fn.normalize(decibels, axes=[1]))
    pipe.build()
    batches = list(pytorch.ROCALAudioIterator(pipe))
    assert len(batches) == 2
    for [features], labels, roi in batches:
        for own, label, (bins, frames) in zip(features.numpy(), labels, roi.tolist(), strict=True):
            assert bins == 80
            assert 0.8 < frames * 160 / len(SOUNDS[label - 5]) < 1.25
            assert_same(
                [own[:, :frames].mean(axis=1), own[:, :frames].std(axis=1) - 1],
                np.zeros((2, 80)),
                1e-4,
            )
            assert not own[:, frames:].any()


@pytest.mark.parametrize("reader", ["caffe", "caffe2", "mxnet"])
def test_classification_from_records(tmp_path, reader, device):
    files, path = list(enumerate(map(png, IMAGES))), f"{tmp_path}/"
    if reader == "mxnet":
        records.write_recordio(
            tmp_path / "train.rec", [records.image_record(f, n) for n, f in files], [0, 1, 2, 3]
        )
    elif reader == "caffe":
        records.write_lmdb(tmp_path, [records.datum(f, n) for n, f in files])
    else:
        records.write_lmdb(
            tmp_path, [records.tensor(raw=f) + records.tensor(ints=[n]) for n, f in files]
        )
    with new_pipeline(device, tensor_layout=types.NHWC, tensor_dtype=types.UINT8) as pipe:
        jpegs = (
            fn.readers.mxnet(path=path)
            if reader == "mxnet"
            else getattr(fn.readers, reader)(path=path, bbox=False)[0]
        )
        images = fn.decoders.image(
            jpegs, path=path, output_type=types.RGB, shard_id=0, num_shards=1, random_shuffle=True
        )
        pipe.set_outputs(fn.resize(images, resize_width=32, resize_height=24))
    pipe.build()
    batches = [
        (images.numpy().copy(), labels.tolist())
        for [images], labels in pytorch.ROCALClassificationIterator(pipe)
    ]
    order = np.ravel([labels for _, labels in batches])
    assert sorted(order) == [0, 1, 2, 3]
    assert_same(np.concatenate([images for images, _ in batches]), [IMAGES[n] for n in order])


def test_detection_from_caffe(tmp_path, device):
    objects = [{3: [(0.25, 0.5, 0.5, 1)], 4: [(0, 0, 1, 0.25)]}, {7: [(0.5, 0.5, 0.75, 0.75)]}]
    records.write_lmdb(
        tmp_path,
        [records.annotated_datum(png(a), o) for a, o in zip(IMAGES, objects, strict=False)],
    )
    with new_pipeline(device) as pipe:
        jpegs, _, _ = fn.readers.caffe(path=str(tmp_path), bbox=True)
        images = fn.decoders.image(jpegs, path=str(tmp_path), output_type=types.RGB)
        pipe.set_outputs(fn.resize(images, resize_width=64, resize_height=48))
    pipe.build()
    [(_, boxes, labels)] = pytorch.ROCALClassificationIterator(pipe)
    assert boxes.tolist() == [[[16, 24, 32, 48], [0, 0, 64, 12]], [[32, 24, 48, 36], [0] * 4]]
    assert labels.tolist() == [[[3], [4]], [[7], [0]]]


def test_the_newer_augmentations_take_rocals_keywords(tmp_path, device):
    folder, stored = (
        str(save_images(tmp_path, IMAGES)),
        {"output_layout": types.NHWC, "output_dtype": types.UINT8},
    )
    rows, columns = np.mgrid[:24, :32]
    with new_pipeline(device, tensor_layout=types.NHWC, tensor_dtype=types.UINT8) as pipe:
        jpegs, _ = fn.readers.file(file_root=folder)
        x = fn.resize(fn.decoders.image(jpegs, file_root=folder), resize_width=32, resize_height=24)
        # Each pair of steps undoes itself, and each single one is set to change nothing.
        y = fn.lut(fn.bitwise_ops(x, op=types.BITWISE_NOT, **stored), **stored)
        y = fn.channel_permute(y, permutation=[0, 1, 2] * 2, **stored)
        y = fn.color_cast(y, alpha=1.0, rgb=[12.0, 0.0, 100.0], **stored)
        y = fn.median_filter(y, kernel_size=1, border_type=types.REPLICATE, **stored)
        y = fn.gaussian_noise(y, mean=0.0, stddev=0.0, seed=11, **stored)
        y = fn.warp_perspective(
            y,
            dest_width=32,
            dest_height=24,
            perspective=[1, 0, 0, 0, 1, 0, 0, 0, 1],
            interpolation_type=types.LINEAR_INTERPOLATION,
            **stored,
        )
        for _ in range(2):
            y = fn.remap(
                y,
                row_remap=rows.ravel().tolist(),
                col_remap=(31 - columns).ravel().tolist(),
                **stored,
            )
        y = fn.crop_and_patch(x, y, crop_roi=[2, 3, 9, 9], patch_roi=[2, 3, 9, 9], **stored)
        pipe.set_outputs(fn.non_linear_blend(x, y, stddev=5.0, **stored))
    pipe.build()
    results = [images.numpy().copy() for [images], _ in pytorch.ROCALClassificationIterator(pipe)]
    assert_same(np.concatenate(results), IMAGES)


def shard(folder, number=0, count=1, **options):
    with new_pipeline("cpu", tensor_layout=types.NHWC, tensor_dtype=types.UINT8) as pipe:
        jpegs, _ = fn.readers.file(file_root=folder)
        images = fn.decoders.image(
            jpegs, file_root=folder, shard_id=number, num_shards=count, **options
        )
        pipe.set_outputs(fn.resize(images, resize_width=32, resize_height=24))
    return pipe.build()


def test_the_jax_iterator(tmp_path):
    jax = pytest.importorskip("jax")
    from rocal.plugin.jax import ROCALJaxIterator

    for n, image in enumerate(IMAGES):
        save_images(tmp_path / str(n), [image])
    loader = ROCALJaxIterator(shard(str(tmp_path)))
    assert len(loader) == 2
    for _ in range(2):
        images, labels = map(np.concatenate, zip(*loader, strict=True))
        assert_same(images, IMAGES)
        assert (labels.tolist(), labels.dtype) == ([0, 1, 2, 3], np.int32)
        loader.reset()

    whole = jax.sharding.SingleDeviceSharding(jax.local_devices()[0])
    for sharding, lead in [(None, (2, 2)), (whole, (4,))]:
        [[images, labels]] = ROCALJaxIterator(
            [shard(str(tmp_path), n, 2) for n in (0, 1)], sharding
        )
        assert (images.shape, labels.shape) == ((*lead, 24, 32, 3), lead)
        assert sorted(labels.ravel().tolist()) == [0, 1, 2, 3]
        assert_same(np.reshape(images, (4, 24, 32, 3)), [IMAGES[n] for n in labels.ravel()])
    with pytest.raises(ArgumentError, match="batches of one size"):
        ROCALJaxIterator(shard(str(tmp_path), last_batch_policy=types.LAST_BATCH_PARTIAL))
