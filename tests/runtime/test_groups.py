"""On a GPU, batches that are made together are the same as batches that are made one by one."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest
from support import class_folders, picture, pipeline, save_images
from support.audio import save_sounds, speech_like
from support.coco_files import scenes
from support.recipes import decoding, record, training

from rocal import DataError, Pipeline, _native, fn
from rocal.backends.gpu import backend as gpu_backend
from rocal.backends.gpu import sub_batches
from rocal.backends.gpu.driver import OutOfMemoryError
from rocal.backends.gpu.memory import GpuPool
from rocal.runtime import pacing
from rocal.runtime.batches import BatchMaker


@pytest.fixture
def groups(monkeypatch):
    """Groups have three batches from the start. This is the size of each that was made."""
    sizes, init, make = [], pacing.Pacing.__init__, BatchMaker.make

    def grouping(self, maker):
        init(self, maker)
        self.together = 3

    def counted(self, *arguments):
        made = yield from make(self, *arguments)
        sizes.append(len(made))
        return made

    monkeypatch.setattr(pacing.Pacing, "__init__", grouping)
    monkeypatch.setattr(pacing, "MAX_BATCHES", 3)
    monkeypatch.setattr(BatchMaker, "make", counted)
    return sizes


def whole(batches):
    return [
        [batch.epoch, batch.indices.tolist(), batch.valid.tolist()]
        + [(t.roi.tolist(), [(np.shape(s), np.asarray(s).tobytes()) for s in t]) for t in batch]
        for batch in batches
    ]


def test_every_recorded_pipeline(tmp_path, gpu, groups):
    recorded = pytest.importorskip("support.recorded_pipelines")
    root, grouped = recorded.write_data(tmp_path), []
    for name, graph in recorded.GRAPHS.items():
        groups.clear()
        pipes = [
            pipeline(lambda: graph(root), 2, on_error="skip", device=device)  # noqa: B023
            for device in ("cpu", gpu)
        ]
        expected, actual = ([*whole(pipe), pipe.skipped, pipe.state_dict()] for pipe in pipes)
        assert actual == expected, name
        grouped += [name] * (max(groups) > 1)
        for pipe in pipes:
            pipe.close()
    assert {"imagenet", "heavy", "skipping", "tfrecord", "numpy_lists"} <= set(grouped)


def test_arrays_that_kernels_make(tmp_path, gpu, groups):
    for name in "ab":
        save_sounds(tmp_path / name, [speech_like(900 + 70 * n, seed=ord(name)) for n in range(7)])
    save_images(tmp_path / "images", [picture(9 + n, 12, n) for n in range(13)])

    def heard(name):
        sound = fn.decoders.audio(fn.readers.file(tmp_path / name, random_shuffle=True)[0])
        return fn.gain(sound, gain_db=(-6, 6))

    def audio():
        sound = fn.interleave([heard("a"), heard("b")])
        power = fn.spectrogram(sound, nfft=64, window_step=50)
        return fn.pad(fn.to_decibels(power)), fn.audio_lengths(power), sound

    def statistics():
        images = fn.decoders.image(fn.readers.file(tmp_path / "images")[0])
        tables = np.arange(24).reshape(2, 3, 4) / 3
        return images, fn.tensor_mean(images), fn.remap(images, row_remap=tables, col_remap=tables)

    for graph in (audio, statistics):
        groups.clear()
        expected, actual = (whole(pipeline(graph, 2, device, seed=1)) for device in ("cpu", gpu))
        assert actual == expected
    assert max(groups) > 1


def padded(files, boxes, labels):
    images = fn.flip(fn.decoders.image(files), horizontal=fn.random.coin_flip())
    images = fn.pad(images, align=3)
    boxes, labels, masks = fn.follow(images, boxes, labels, files.masks)
    return images, fn.pad(boxes), fn.pad(labels, align=2), fn.pad(masks), masks, files


def mixed(files, boxes, labels):
    images = fn.resize(fn.decoders.image(files), size=(6, 5))
    classes = fn.cast(fn.random.uniform(range=(0, 4)), "int32")
    soft = fn.one_hot(classes, num_classes=5)
    return *fn.cutmix_or_mixup(images, classes, num_classes=5), *fn.mixup(images, soft)


def turned_masks(files, boxes, labels):
    images = fn.rotate(fn.random_resized_crop(fn.decoders.image(files), size=(37, 21)), angle=20)
    return images, *fn.follow(images, boxes, files.masks)


@pytest.mark.parametrize("ops", [padded, mixed, turned_masks])
@pytest.mark.parametrize("max_bytes", [sub_batches.MAX_BYTES, 20_000])
def test_ops_that_look_across_their_batch(tmp_path, gpu, groups, monkeypatch, ops, max_bytes):
    annotations = scenes(tmp_path).path
    monkeypatch.setattr(sub_batches, "MAX_BYTES", max_bytes)

    def graph():
        return ops(
            *fn.readers.coco(annotations, file_root=tmp_path, shard_size=20, pad_last_batch=False)
        )

    assert whole(pipeline(graph, 3, device=gpu)) == whole(pipeline(graph, 3))
    assert 3 in groups


def damaged_folder(root, places):
    save_images(root, [picture(16 + n, 30 - n, n) for n in range(24)], "png")
    for place in places:
        contents = (path := root / f"{place:04}.png").read_bytes()
        path.write_bytes(contents[:60] + bytes(len(contents) - 72) + contents[-12:])
    return root


def outcomes(pipe):
    loop, found = iter(pipe), []
    for _ in range(len(pipe)):
        try:
            found.append(whole([next(loop)]))
        except DataError as error:
            found.append(error.path)
        found.append((pipe.state_dict()["step"], [each.index for each in pipe.skipped]))
    return found


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_bad_sample_belongs_to_its_own_batch(tmp_path, gpu, groups, on_error):
    root = damaged_folder(tmp_path, [3, 14, 15])
    expected = outcomes(decoding(root, batch_size=2, on_error=on_error))
    assert outcomes(decoding(root, batch_size=2, on_error=on_error, device=gpu)) == expected
    assert 3 in groups


def test_resuming_and_parameters_keep_their_batch(tmp_path, gpu, groups):
    root = class_folders(tmp_path, 40)

    def run(device):
        gain = Pipeline.create_float_param(1.0)
        pipe = decoding(
            root, lambda x: fn.brightness(x, brightness=gain), batch_size=2, device=device
        )
        loop = iter(pipe)
        found = record(itertools.islice(loop, 2))
        state = pipe.state_dict()
        Pipeline.update_float_param(0.5, gain)
        found += record(itertools.islice(loop, 3))
        pipe.load_state_dict(state)
        return found + record(pipe)

    assert run(gpu) == run("cpu")
    assert 3 in groups


def test_rocals_getters_work_after_a_loop(tmp_path, gpu, groups):
    root = class_folders(tmp_path, 24)

    def sizes(device):
        next(iter(pipe := training(root, batch_size=2, device=device)))
        pipe.run()
        pipe.get_img_sizes(found := np.zeros(4, np.int32))
        return found.tolist(), pipe.get_image_labels().tolist()

    assert sizes(gpu) == sizes("cpu")


def test_each_batch_of_a_group_has_memory_of_its_own(tmp_path, gpu, groups):
    pipe = training(class_folders(tmp_path, 24), size=64, batch_size=2, device=gpu)
    kept = list(itertools.islice(pipe, 3))[1]
    pipe.close()
    assert 3 in groups  # A later batch that is made alone may be done first.
    assert pipe.stats()["device_bytes"] < 1.5 * kept[0].numpy().nbytes
    assert all(_native.inspect_dlpack(tensor.__dlpack__())[0] % 256 == 0 for tensor in kept)


@pytest.mark.parametrize("samples", [24, 2], ids=["a group", "a single batch among groups"])
def test_without_the_memory_batches_go_one_by_one(tmp_path, gpu, groups, monkeypatch, samples):
    root, allocate = class_folders(tmp_path, samples), GpuPool._allocate
    expected = record(single := training(root, batch_size=2, device=gpu, prefetch_queue_depth=1))
    single.close()
    pipe = training(root, batch_size=2, device=gpu)

    def scarce(pool, capacity):
        if pipe.engine.prefetcher.pacing.together > 1 and not pool._pinned:
            raise OutOfMemoryError("out of GPU memory")
        return allocate(pool, capacity)

    monkeypatch.setattr(GpuPool, "_allocate", scarce)
    assert record(pipe) == expected
    assert pipe.engine.prefetcher.pacing.together == 1


def test_views_share_their_launches(tmp_path, gpu, monkeypatch):
    root, counts, add = class_folders(tmp_path, 4), [], gpu_backend.add_stages

    def views():
        images = fn.decoders.image(fn.readers.file(root)[0])
        crops = [fn.random_resized_crop(images, size=size) for size in (12, 12, 6, 6, 6)]
        return tuple(
            fn.gaussian_blur(fn.color_jitter(x, contrast=0.4), kernel_size=3) for x in crops
        )

    monkeypatch.setattr(
        gpu_backend, "add_stages", lambda list, tasks: counts.append(len(tasks)) or add(list, tasks)
    )
    assert record(pipeline(views, device=gpu)) == record(pipeline(views))
    assert set(counts) == {2, 3}


GIB = 1 << 30


@pytest.mark.parametrize(
    ("rows", "host", "device", "share", "gpu_bytes", "expected"),
    [
        (32, 4e6, 42e6, 0.5, 80 * GIB, (32, 6)),
        (256, 31e6, 333e6, 0.5, 80 * GIB, (4, 6)),
        (256, 31e6, 333e6, 0.01, 80 * GIB, (1, 7)),  # The training step leaves time to spare.
        (32, 4e6, 42e6, 0.03, 80 * GIB, (6, 6)),
        (32, 4e6, 42e6, 0.5, 4 * GIB, (5, 4)),
        (32, 4e6, 42e6, 0.5, GIB, (1, 7)),  # The model leaves no memory to spare.
        (256, 1.2e9, 6e9, 0.5, 80 * GIB, (1, 2)),  # 12-megapixel photos.
    ],
)
def test_pacing_goes_by_time_and_bytes(rows, host, device, share, gpu_bytes, expected):
    clock = itertools.count().__next__
    backend = SimpleNamespace(on_gpu=True, free_bytes=lambda: gpu_bytes, steady_clock=clock)
    program = SimpleNamespace(waves=[None])
    maker = SimpleNamespace(backend=backend, program=program, depth=2, in_flight=7, can_group=True)
    paced = pacing.Pacing(maker)
    assert (paced.together, paced.flights) == (1, 2)
    for _ in range(20):
        count = paced.together
        paced.note(
            SimpleNamespace(bytes_taken=(count * host, count * device), seconds=share), count, rows
        )
    assert (paced.together, paced.flights) == expected
