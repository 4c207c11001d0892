"""TorchLoader, by itself and under Lightning. What all loaders share is tested here."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from support import assert_same, class_folders, picture, pipeline, samples, save_images
from support.plugin_data import BOXES, WORDS, detections, stream

from rocal import ArgumentError, DataError, GraphError, RocalError, fn

IMAGES = [picture(10 + index % 3, 12 + index, index) for index in range(5)]


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture
def make(tmp_path, torch):
    """A loader of (ops(images), labels), where each image is in a class of its own."""
    from rocal.plugin.pytorch import TorchLoader

    def build(
        ops=lambda x: fn.resize(x, size=(6, 8)), images=IMAGES, reader=None, pipe=None, **loader
    ):
        for label, image in enumerate(images):
            save_images(tmp_path / "data" / str(label), [image])

        def graph():
            files, labels = fn.readers.file(tmp_path / "data", **(reader or {}))
            return ops(fn.decoders.image(files)), labels

        return TorchLoader(pipeline(graph, 2, **(pipe or {})), **loader)

    return build


def labels_of(batches):
    return [label for batch in batches for label in batch[1].tolist()]


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "float16", "bfloat16", "float32"])
def test_kept_batches_hold_the_pipelines_values(torch, make, device, dtype):
    loader = make(
        lambda x: fn.cast(fn.resize(x, size=(6, 8)), dtype=dtype), pipe={"device": device}
    )
    batches = list(loader)
    expected = samples(loader.pipeline)
    assert (len(loader), loader.batch_size, type(batches[0])) == (3, 2, tuple)
    assert [tensor.dtype for tensor in batches[0]] == [getattr(torch, dtype), torch.int64]
    assert labels_of(batches) == [0, 1, 2, 3, 4]
    assert_same([x.cpu().float().numpy() for images, _ in batches for x in images], expected)


def test_tensors_share_the_batchs_memory(make):
    loader = make()
    batch = next(iter(loader.pipeline))
    assert loader._convert(batch)[0].data_ptr() == batch[0].numpy().ctypes.data


def test_unpadded_images_are_lists_of_views_even_in_a_batch_of_one(make, device):
    batches = [images for images, _ in make(lambda x: x, pipe={"device": device})]
    assert [type(images) for images in batches] == [list] * 3
    assert_same([image.cpu().numpy() for images in batches for image in images], IMAGES)
    first, second = batches[0]
    assert second.data_ptr() == first.data_ptr() + first.numel()


def test_a_ragged_batch_is_one_block_for_dlpack(make, device):
    images, _ = next(iter(make(lambda x: x, pipe={"device": device}).pipeline))
    block = images._flattened()
    assert block.__dlpack_device__() == images.__dlpack_device__()
    expected = np.concatenate([image.ravel() for image in IMAGES[:2]])
    np.testing.assert_array_equal(np.from_dlpack(block, device="cpu"), expected, strict=True)


def test_everything_stays_on_a_real_gpu(torch, make, real_gpu):
    loader = make(lambda x: x, pipe={"device": real_gpu}, valid=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        batch = next(iter(loader.pipeline))
        images, labels, valid = loader._convert(batch)
    assert {tensor.device.type for tensor in (*images, labels, valid)} == {"cuda"}
    assert images[0].data_ptr() == batch[0]._output.data.address


def side():
    return fn.random.uniform(range=(8, 9.9))


@pytest.mark.parametrize(
    ("ops", "stacked"),
    [
        (lambda x: fn.center_crop(fn.resize(x, resize_shorter=8), crop=6), True),
        (lambda x: fn.center_crop(fn.resize(x, resize_shorter=side()), crop=6), True),
        (lambda x: fn.invert(fn.random_resized_crop(x, size=5)), True),
        (lambda x: fn.resize(fn.resize(x, size=(9, 9)), resize_shorter=4), True),
        (lambda x: fn.pad(x), True),
        (lambda x: fn.pad(x, size=20, align=8), True),
        (lambda x: fn.pad(x, size=0, border=2), False),
        (lambda x: fn.resize(x, resize_shorter=8), False),
        (lambda x: fn.crop(fn.resize(x, size=(20, 20))), False),
        (lambda x: fn.crop(x, crop_h=4, crop_w=side()), False),
        (lambda x: fn.crop(x, crop_h=4), False),
    ],
)
def test_the_graph_decides_between_a_tensor_and_a_list(torch, make, ops, stacked):
    loader = make(ops)
    batches = [images for images, _ in loader]
    assert {type(images) for images in batches} == {torch.Tensor if stacked else list}
    loader.set_epoch(0)
    assert_same([x.numpy() for images in batches for x in images], samples(loader.pipeline))


@pytest.mark.parametrize(("last", "stacked"), [(0, True), (1, False)])
def test_images_that_no_op_sizes_are_stacked_if_all_files_agree(torch, make, last, stacked):
    loader = make(fn.copy, images=[IMAGES[0]] * 4 + [IMAGES[last]])
    assert {type(images) for images, _ in loader} == {torch.Tensor if stacked else list}


def test_an_image_too_small_for_its_crop_is_an_error(make):
    with pytest.raises(RocalError, match="differ in shape"):
        list(make(lambda x: fn.center_crop(x, crop=11)))


def test_frames_of_mixed_sizes_are_an_error(torch, tmp_path):
    from rocal.plugin.pytorch import TorchLoader

    save_images(tmp_path / "clip", IMAGES[:2])
    pipe = pipeline(lambda: fn.readers.sequence_reader(file_root=tmp_path, sequence_length=2))
    with pytest.raises(RocalError, match="frames of sample 0 differ"):
        list(TorchLoader(pipe))


def test_names_text_and_valid(torch, tmp_path):
    from rocal.plugin.pytorch import TorchLoader

    def graph():
        files, _ = fn.readers.file(save_images(tmp_path, IMAGES[:3]), last_batch_policy="fill")
        return files, files.names

    _, last = TorchLoader(pipeline(graph, 2), names=["file", "name"], valid=True)
    assert list(last) == ["file", "name", "valid"]
    assert last["file"][0].numpy().tobytes() == (tmp_path / "0002.png").read_bytes()
    assert last["name"] == ["0002.png"] * 2
    assert (last["valid"].dtype, last["valid"].tolist()) == (torch.bool, [True, False])


def test_lists_stay_lists_when_alike_or_empty(torch, device):
    from rocal.plugin.pytorch import TorchLoader

    batches = list(TorchLoader(detections(lambda boxes, words, _: (boxes, words), device)))
    assert {type(boxes) for boxes, _ in batches} == {list}
    assert_same([each.cpu().numpy() for boxes, _ in batches for each in boxes], BOXES)
    assert [each for _, words in batches for each in words] == WORDS


def test_padded_lists_and_stated_shapes_are_stacked(torch):
    from rocal.plugin.pytorch import TorchLoader

    pipe = detections(lambda boxes, _, matrix: (fn.cast(fn.pad(boxes), dtype="int32"), matrix))
    shapes = [[x.shape for x in batch] for batch in TorchLoader(pipe, shapes=[None, (2, 9)])]
    assert shapes == [[(2, 2, 4), (2, 2, 9)], [(2, 0, 4), (2, 2, 9)], [(1, 3, 4), (1, 2, 9)]]
    for wrong in [(9, 2), (18,), (None, 3)]:
        with pytest.raises(DataError, match=r"gave a sample of shape \[2, 9\]"):
            list(TorchLoader(pipe, shapes=[None, wrong]))


def test_coco_targets_match_the_pipelines(torch, data, device):
    from rocal.plugin.pytorch import TorchLoader

    def graph():
        root = data("coco")
        files, boxes, labels = fn.readers.coco(
            next(root.rglob("instances*.json")), file_root=next(root.rglob("*.jpg")).parent
        )
        images = fn.resize(fn.decoders.image(files, device="cpu"), resize_shorter=24)
        return images, *fn.follow(images, boxes, labels, files.masks)

    loader = TorchLoader(pipeline(graph, 3, device))
    actual = next(iter(loader))
    loader.set_epoch(0)
    for tensors, expected in zip(actual, next(iter(loader.pipeline)), strict=True):
        assert_same([tensor.cpu().numpy() for tensor in tensors], list(expected))


def test_device_moves_every_tensor(make):
    images, labels, valid = next(iter(make(lambda x: x, valid=True, device="meta")))
    assert {tensor.device.type for tensor in (*images, labels, valid)} == {"meta"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": ["image"]}, "list of 2 str"),
        ({"names": "xy"}, "list of 2 str"),
        ({"names": ["image", "valid"], "valid": True}, "same key twice"),
        ({"shapes": [None]}, "for each output"),
        ({"shapes": (6, 8)}, "tuple of ints"),
        ({"device": "abacus"}, "abacus"),
    ],
)
def test_wrong_arguments_are_refused(make, options, message):
    with pytest.raises(ArgumentError, match=message):
        make(**options)


def test_epochs_resume_and_pickle(make):
    shuffled = {"random_shuffle": True}
    reference = make(reader=shuffled).pipeline
    epochs = [[i for batch in reference for i in batch.indices] for _ in range(3)]
    loader, resumed = make(reader=shuffled), make(reader=shuffled)
    early, _spare = iter(loader), iter(loader)
    loader.sampler.set_epoch(1)
    assert labels_of([next(early)]) == epochs[1][:2]
    resumed.load_state_dict(loader.state_dict())
    assert labels_of(resumed) == epochs[1][2:]
    assert labels_of(pickle.loads(pickle.dumps(resumed))) == epochs[2]


def test_a_loop_goes_on_after_a_bad_file(make, tmp_path):
    batches = iter(make())
    (tmp_path / "data/0/0000.png").write_bytes(b"no image")
    with pytest.raises(DataError, match=r"0000\.png"):
        next(batches)
    assert labels_of(batches) == [2, 3, 4]


def test_rocal_imports_no_framework_and_works_before_torch(torch, tmp_path):
    code = f"""
import sys
from rocal import Pipeline, fn
with Pipeline(4, device="cpu") as pipe:
    pipe.set_outputs(fn.decoders.image(fn.readers.file({str(class_folders(tmp_path))!r})[0]))
expected = [image.sum() for images, in pipe for image in images]
assert not {{"torch", "tensorflow", "jax"}} & set(sys.modules)
from rocal.plugin.pytorch import TorchLoader
assert [image.sum().item() for images, in TorchLoader(pipe) for image in images] == expected
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture
def trainer(torch, tmp_path):
    """Runs a Trainer's method, and returns the (epoch, labels) of each training and other step."""
    lightning = pytest.importorskip("lightning")

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.weight = torch.nn.Parameter(torch.ones(()))
            self.trained, self.validated = [], []

        def training_step(self, batch):
            batch = batch["first"] if isinstance(batch, dict) else batch
            self.trained.append((self.current_epoch, batch[1].tolist()))
            return self.weight * batch[0].float().mean()

        def validation_step(self, batch):
            self.validated.append(batch[1].tolist())
            self.log("label", batch[1].float().mean())

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 1e-3)

    def run(method, *loaders, ckpt_path=None, save=None, **options):
        saver = save and lightning.pytorch.callbacks.ModelCheckpoint(
            tmp_path / "saved", "{step:02}", save_top_k=-1, **save
        )
        model = Model()
        trainer = lightning.Trainer(
            accelerator="cpu",
            max_epochs=3,
            logger=False,
            callbacks=saver,
            enable_checkpointing=bool(save),
            enable_progress_bar=False,
            enable_model_summary=False,
            **options,
        )
        model.result = getattr(trainer, method)(model, *loaders, ckpt_path=ckpt_path)
        return model

    return run


def steps_of(pipe, limit=None):
    return [(epoch, b.indices.tolist()) for epoch in range(3) for b in list(pipe)[:limit]]


@pytest.mark.parametrize("limit", [None, 2])
def test_lightning_sees_every_epoch_in_turn(trainer, make, limit):
    train, reference = (make(reader={"random_shuffle": True}) for _ in range(2))
    model = trainer("fit", train, make(), limit_train_batches=limit)
    assert model.trained == steps_of(reference.pipeline, limit)
    assert model.validated == [[0, 1], [2, 3]] + [[0, 1], [2, 3], [4]] * 3  # A sanity check first.


def test_lightning_trains_on_an_iterable_without_a_length(trainer):
    from rocal.plugin.pytorch import TorchLoader

    loader = TorchLoader(stream())
    with pytest.raises(TypeError):
        len(loader)
    expected = [(epoch, labels) for epoch in range(3) for labels in ([0, 1], [2, 3], [4])]
    assert trainer("fit", loader).trained == expected


def test_lightning_weighs_a_short_batch_by_its_size(trainer, make):
    assert trainer("validate", make()).result == [{"label": pytest.approx(2)}]


@pytest.mark.filterwarnings("ignore:Checkpoint directory")
@pytest.mark.parametrize("limit", [None, 2])
@pytest.mark.parametrize("validates", [False, True])
@pytest.mark.parametrize(
    "save",
    [{"every_n_train_steps": 1}, {"save_on_train_epoch_end": True}, {"every_n_epochs": 1}],
    ids=["each step", "epoch end", "default"],
)
def test_lightning_resumes_from_any_checkpoint(trainer, make, tmp_path, save, validates, limit):
    def fit(**options):
        loaders = [make(reader={"random_shuffle": True})] + [make()] * validates
        return trainer("fit", *loaders, limit_train_batches=limit, **options).trained

    whole = fit(save=save)
    checkpoints = sorted((tmp_path / "saved").iterdir())
    assert len(checkpoints) >= 3
    for path in checkpoints[:4]:
        assert fit(ckpt_path=path) == whole[int(path.stem[-2:]) :], path.name


def numbers(batch_size, **reader):
    """A loader of the numbers below 12, each with itself as its label."""
    from rocal.plugin.pytorch import TorchLoader

    rows = [(number, number) for number in range(12)]
    return TorchLoader(pipeline(lambda: fn.external_source(samples=rows, **reader), batch_size))


def by_epoch(trained):
    return [
        sorted(n for at, labels in trained if at == epoch for n in labels) for epoch in range(3)
    ]


@pytest.mark.filterwarnings("ignore:Checkpoint directory")
@pytest.mark.parametrize(
    ("before", "step", "after"),
    [(2, 1, 4), (2, 4, 5), (2, 6, 4), (4, 1, 2), (4, 3, 2)],
    ids=["larger", "past the new end", "larger at the end", "smaller", "smaller at the end"],
)
def test_lightning_resumes_with_another_batch_size(trainer, tmp_path, before, step, after):
    def fit(batch_size, **options):
        loaders = numbers(batch_size, random_shuffle=True), numbers(12)
        return trainer("fit", *loaders, num_sanity_val_steps=0, **options)

    stopped = fit(before, save={"every_n_train_steps": step}, max_steps=step)
    resumed = fit(after, ckpt_path=tmp_path / f"saved/step={step:02}.ckpt")
    assert by_epoch(stopped.trained + resumed.trained) == [list(range(12))] * 3
    # Lightning validates when its own count reaches the epoch's end.
    assert len(resumed.validated) == len({epoch for epoch, _ in resumed.trained})


@pytest.mark.filterwarnings("ignore:Checkpoint directory")
@pytest.mark.parametrize(("before", "after"), [(2, 4), (4, 2)])
def test_lightning_resumes_on_other_ranks(trainer, tmp_path, before, after):
    def fit(ranks, **options):
        shards = [{"shard_id": rank, "num_shards": ranks} for rank in reversed(range(ranks))]
        return [step for s in shards for step in trainer("fit", numbers(1, **s), **options).trained]

    save = {"every_n_train_steps": 2, "enable_version_counter": False}
    trained = fit(before, save=save, max_steps=2)
    trained += fit(after, ckpt_path=tmp_path / "saved/step=02.ckpt")
    assert by_epoch(trained) == [list(range(12))] * 3


@pytest.mark.parametrize(("before", "after"), [(1, 3), (3, 1)])
def test_lightning_keeps_its_limit_with_another_batch_size(trainer, tmp_path, before, after):
    trainer("fit", numbers(before), save={"every_n_train_steps": 1}, max_steps=1)
    saved = tmp_path / "saved/step=01.ckpt"
    trained = trainer("fit", numbers(after), ckpt_path=saved, limit_train_batches=3).trained
    assert (
        by_epoch(trained)
        == [list(range(before, before + 2 * after))] + [list(range(3 * after))] * 2
    )


def test_lightning_refuses_a_rest_that_it_cannot_count(trainer, tmp_path):
    def two(batch_size):
        return {"first": numbers(batch_size), "second": numbers(batch_size)}

    save = {"every_n_train_steps": 2, "enable_version_counter": False}
    saved = tmp_path / "saved/step=02.ckpt"
    trainer("fit", two(2), save=save, max_steps=2)
    with pytest.raises(RocalError, match="several training loaders"):
        trainer("fit", two(4), ckpt_path=saved)
    saved.unlink()
    trainer("fit", numbers(2), save=save, max_steps=2)
    with pytest.raises(RocalError, match="more batches are left"):
        trainer("fit", numbers(2, shard_size=4), ckpt_path=saved)


@pytest.mark.parametrize("one_seed", [True, False])
def test_lightnings_checkpoint_says_whether_the_ranks_had_one_seed(trainer, tmp_path, one_seed):
    from lightning.pytorch.strategies import SingleDeviceStrategy

    def first_of_two():
        strategy = SingleDeviceStrategy()
        strategy.world_size = 2
        strategy.reduce_boolean_decision = lambda own, all=True: own and one_seed
        return strategy

    def rank(number, **options):
        loader = numbers(2, random_shuffle=True, shard_id=number, num_shards=2)
        return trainer("fit", loader, max_steps=1, **options).trained

    def resume():
        loader = numbers(2, random_shuffle=True)
        return trainer("fit", loader, ckpt_path=tmp_path / "saved/step=01.ckpt").trained

    trained = rank(0, strategy=first_of_two(), save={"every_n_train_steps": 1}) + rank(1)
    if one_seed:
        assert by_epoch(trained + resume()) == [list(range(12))] * 3
    else:
        with pytest.raises(GraphError, match="ranks differ in their seeds"):
            resume()
