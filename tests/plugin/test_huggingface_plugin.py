"""accelerate and Trainer, on two real ranks and on simulated ones."""

import contextlib
import itertools
import json
import os
import runpy
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from support import ROOT, class_folders

from rocal import fn, pipeline_def, samplers
from rocal.errors import ArgumentError, DataError, GraphError, RocalError
from rocal.plugin.pytorch import TorchLoader

accelerate = pytest.importorskip("accelerate")
transformers = pytest.importorskip("transformers", "5.27")

from support import huggingface_job as job  # noqa: E402
from support.huggingface_job import TRAIN, VAL, Numbers, numbers, photos, trainer_for  # noqa: E402

from rocal.plugin.huggingface import AccelerateLoader  # noqa: E402

SHUFFLED = {"random_shuffle": True}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Only for these tests, as others may load pretrained weights."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)


@pytest.fixture(autouse=True)
def fresh_state():
    """accelerate keeps its state in globals."""
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    accelerate.state.GradientState._reset_state()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("huggingface")
    class_folders(root / "train", count=TRAIN, classes=3)
    class_folders(root / "val", count=VAL, classes=3)
    paths = sorted(class_folders(root / "spoilt", count=VAL, classes=3).glob("*/*"))
    for number in (1, 4, 5, 6, 7, 20):  # One of the second rank's batches has no real row.
        paths[number].write_bytes(b"no image")
    return root


@pytest.fixture(scope="module")
def ranks(root):
    """What each of two ranks saw. They start once, as importing transformers takes seconds."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    shared = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": "lo"}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    shared |= {"HF_HUB_OFFLINE": "1", "CUDA_VISIBLE_DEVICES": ""}  # Each rank would want a GPU.
    logs, processes = [root / f"rank{rank}.log" for rank in range(2)], []
    with contextlib.ExitStack() as stack:
        for rank, log in enumerate(logs):
            own = {"RANK": str(rank), "LOCAL_RANK": str(rank)}
            process = subprocess.Popen(
                [sys.executable, "-P", job.__file__, root],
                env=os.environ | shared | own,
                stdout=stack.enter_context(log.open("w")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(process.kill)
            processes.append(process)
        codes = [process.wait(timeout=240) for process in processes]
    assert codes == [0, 0], "\n".join(log.read_text()[-3000:] for log in logs)
    return [torch.load(root / f"rank{rank}.pt", weights_only=False) for rank in range(2)]


def joined(batches):
    return [index for batch in batches for index in batch]


def ids(loader):
    return [batch["id"].tolist() for batch in loader]


def epochs_of(pipe, count):
    """The order that a pipeline has in one process, with no plugin."""
    return [joined(batch.indices.tolist() for batch in pipe) for _ in range(count)]


def rows_of(batches):
    return sorted(row.numpy().tobytes() for batch in batches for row in batch)


def test_two_ranks(ranks, root, subtests):
    """It is one test so that the ranks start once, however pytest shares out the tests."""
    for check in CHECKS:
        with subtests.test(check.__name__):
            check(ranks, root)


def resumed_trainer_ends_with_the_same_weights(ranks, root):
    for found, (accumulation, stop) in itertools.product(ranks, [(1, 8), (1, 6), (4, 3)]):
        unbroken, resumed = found[accumulation, stop]
        assert torch.equal(unbroken["weights"], resumed["weights"])
        done = stop if accumulation == 1 else 6 + 4
        assert len(resumed["seen"]) == 18 - done
        assert all(map(torch.equal, unbroken["seen"][done:], resumed["seen"]))
        assert resumed["decoded"] == sum(map(len, resumed["seen"]))


def trainer_gives_each_sample_to_one_rank_in_each_epoch(ranks, root):
    alone = TorchLoader(photos(root / "train", True))
    for epoch in range(3):
        seen = [batch for found in ranks for batch in found[1, 8][0]["seen"][epoch * 6 :][:6]]
        assert rows_of(seen) == rows_of(batch["pixel_values"] for batch in alone)


def trainer_resumes_on_fewer_ranks(ranks, root):
    trainer = trainer_for(root, "alone", gradient_accumulation_steps=2)
    resumed = job.trained(trainer, root / "1-8/checkpoint-8")
    rest = [batch for found in ranks for batch in found[1, 8][0]["seen"][8:]]
    assert rows_of(resumed["seen"]) == rows_of(rest)
    assert trainer.state.global_step == 18
    other = shutil.copytree(root / "1-8/checkpoint-8", root / "own-seeds") / "rocal_state_1.json"
    other.write_text(json.dumps(json.loads(other.read_text()) | {"seed": 77}))
    with pytest.raises(GraphError, match="ranks differ in their seeds"):
        job.trained(trainer_for(root, "alone", gradient_accumulation_steps=2), other.parent)
    with pytest.raises(ArgumentError, match="8 samples in each update, and this run has 4"):
        trainer_for(root, "alone").train(str(root / "1-8/checkpoint-8"))


def metrics_are_exact_and_predictions_are_in_order(ranks, root):
    model = job.Classifier().eval()
    model.load_state_dict(ranks[0]["model"])
    for name in ("train", "val", "spoilt"):
        (rows,) = TorchLoader(
            photos(root / name, False, batch_size=64, on_error="skip"), valid=True
        )
        whole = {key: each[rows["valid"]] for key, each in rows.items()}
        with torch.no_grad():
            expected = model(whole["pixel_values"], whole["labels"])
        for found in ranks:
            logits, labels, loss = found[name]
            np.testing.assert_array_equal(labels, whole["labels"])
            # Sums in float32 depend a little on the size of the batch.
            np.testing.assert_allclose(logits, expected["logits"], atol=1e-5)
            assert loss == pytest.approx(expected["loss"].item(), rel=1e-5)
    for found in ranks:
        assert found["metrics"]["eval_count"] == 21
        assert found["metrics"]["eval_loss"] == found["val"][2]
        assert found["mean loss"] == pytest.approx(found["val"][2], rel=1e-5)


def gather_for_metrics_gives_each_sample_once_in_order(ranks, root):
    for found in ranks:
        for count, steps in found["in order"].items():
            assert joined(steps) == list(range(count))
        assert joined(found["stream"]) == list(range(VAL))
        assert list(map(joined, found["epochs"])) == epochs_of(numbers(Numbers(TRAIN), SHUFFLED), 3)


def accelerate_resumes_in_mid_epoch(ranks, root):
    for found in ranks:
        _, second, third = found["epochs"]
        assert found["loaded"] == found["loaded and skipped"] == (second[2:], third)


def skipped_batches_and_those_of_other_ranks_are_not_read(ranks, root):
    for rank, found in enumerate(ranks):
        steps, read = found["skipped"]
        assert steps == found["epochs"][1][2:]
        own = joined(step[rank * 4 :][:4] or step for step in steps)
        assert read == set(own)


def accumulation_syncs_at_the_end_of_each_epoch(ranks, root):
    for found in ranks:
        assert found["syncs"] == [False, False, False, True, False, True] * 2


def ranks_with_different_seeds_are_refused(ranks, root):
    for found in ranks:
        assert "differ in the pipeline's seed: 0, 1" in found["seeds"]


CHECKS = [
    resumed_trainer_ends_with_the_same_weights,
    trainer_gives_each_sample_to_one_rank_in_each_epoch,
    trainer_resumes_on_fewer_ranks,
    metrics_are_exact_and_predictions_are_in_order,
    gather_for_metrics_gives_each_sample_once_in_order,
    accelerate_resumes_in_mid_epoch,
    skipped_batches_and_those_of_other_ranks_are_not_read,
    accumulation_syncs_at_the_end_of_each_epoch,
    ranks_with_different_seeds_are_refused,
]


def loaders(count, make):
    """A loader for each rank of a job, all in this process."""
    accelerate.Accelerator(cpu=True)
    made = []
    for rank in range(count):
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (("process_index", rank), ("num_processes", count)):
                patch.setitem(accelerate.PartialState._shared_state, name, value)
            made.append(AccelerateLoader(make(), valid=True))
    return made


def steps_of(loader):
    """Each step's batch, and what accelerate is told of it."""
    state = accelerate.state.GradientState()
    for batch in loader:
        yield batch, state.end_of_dataloader, state.remainder


def gathered(ranks, most=None, equal=True):
    """What gather_for_metrics would give in all. The filler must be just what it cuts off."""
    rows = []
    for step in zip(*(list(itertools.islice(steps_of(r), most)) for r in ranks), strict=True):
        batches, ends, remainders = zip(*step, strict=True)
        assert len(set(ends)) == len(set(remainders)) == 1
        assert not equal or len({len(batch["id"]) for batch in batches}) == 1
        values, valid = (torch.cat([batch[key] for batch in batches]) for key in ("id", "valid"))
        kept = values[: remainders[0]] if ends[0] and remainders[0] else values
        assert kept.tolist() == values[valid].tolist()
        rows += kept.tolist()
    return rows


@pytest.mark.parametrize("seed", range(24))
def test_any_ranks_give_the_order_of_one_and_resume_on_any_others(seed):
    rng = np.random.default_rng(seed)
    count, size, before, after = rng.integers(1, [60, 5, 6, 6]).tolist()

    def make(size=size):
        if seed % 4 == 0:
            return numbers(lambda: ({"id": n} for n in range(count)), batch_size=size)
        weighted = {"sampler": samplers.Weighted(np.arange(count) + 1)}
        reader = [SHUFFLED, weighted, SHUFFLED | {"last_batch_policy": "fill"}][seed % 4 - 1]
        return numbers(Numbers(count), reader, batch_size=size)

    pipe = make()
    expected = [joined(b.indices[b.valid].tolist() for b in pipe) for _ in range(3)]
    first, steps = loaders(before, make), -(-count // (size * before))
    assert seed % 4 == 0 or {len(loader) for loader in first} == {steps}
    assert gathered(first) == expected[0]
    taken = gathered(first, most=int(rng.integers(steps)))
    (state,) = {json.dumps(loader.state_dict()) for loader in first}
    second = loaders(after, make)
    for loader in second:
        loader.load_state_dict(json.loads(state))
    assert taken + gathered(second) == expected[1]
    assert gathered(second) == expected[2]


def test_each_rank_prefetches_only_its_own_batches():
    sources = []

    def make():
        sources.append(Numbers(64))
        return numbers(sources[-1])

    for loader, source in zip(loaders(4, make), sources, strict=True):
        source.read.clear()  # Building a pipeline looks at its first samples.
        assert joined(ids(loader)) == source.read


def test_drop_leaves_out_the_step_that_some_rank_would_lack():
    ranks = loaders(2, lambda: numbers(Numbers(23), {"last_batch_policy": "drop"}))
    assert gathered(ranks) == gathered(ranks) == list(range(16))
    assert (len(ranks[0]), ranks[0].total_dataset_length, ranks[0].total_batch_size) == (2, 16, 8)
    with pytest.raises(GraphError, match="leaves no batch for each of 2 ranks"):
        ids(loaders(2, lambda: numbers(Numbers(7), {"last_batch_policy": "drop"}))[0])


def test_batches_of_several_sizes_keep_their_filler_at_the_end():
    batches = [[0, 1, 2], [3], [4, 5, 6, 7], [8, 9], [10, 11, 12]]
    ranks = loaders(3, lambda: numbers(Numbers(13), {"batch_sampler": batches}))
    assert gathered(ranks, equal=False) == list(range(13))


def test_a_state_from_the_last_step_starts_the_next_epoch():
    saver, loader = (loaders(1, lambda: numbers(Numbers(10), SHUFFLED))[0] for _ in range(2))
    states = [saver.state_dict() for _ in saver]
    loader.load_state_dict(states[-1])
    assert ids(loader) == ids(saver)


def test_a_loop_that_is_left_gives_way_to_the_next_epoch():
    (loader,) = loaders(1, lambda: numbers(Numbers(10), SHUFFLED))
    generator, old = torch.get_rng_state(), iter(loader)
    next(old)
    assert joined(ids(loader)) == epochs_of(numbers(Numbers(10), SHUFFLED), 2)[1]
    with pytest.raises(RocalError, match="this loop is over"):
        next(old)
    assert not accelerate.state.GradientState().in_dataloader
    assert torch.equal(generator, torch.get_rng_state())


def test_bad_files_are_named_or_listed_on_the_users_pipeline(tmp_path):
    (class_folders(tmp_path, count=8) / "class1/0005.jpg").write_bytes(b"no image")
    (loader,) = loaders(1, lambda: photos(tmp_path, False))
    with pytest.raises(DataError, match=r"0005\.jpg"):
        list(loader)
    assert loader.state_dict()["step"] == 1
    pipe = photos(tmp_path, False, on_error="skip")
    list(AccelerateLoader(pipe))
    assert [each.index for each in pipe.skipped] == [5]


@pytest.mark.parametrize(
    ("reader", "options", "message"),
    [
        ({}, {"distributed": False}, "distributed=False"),
        ({"shard_id": 0, "num_shards": 2}, {}, "shard_id and num_shards"),
        ({"shard_size": 4}, {}, "shard_size"),
        ({"sampler": torch.utils.data.DistributedSampler(range(9), 2, 0)}, {}, "the sampler"),
    ],
)
def test_a_pipeline_that_shards_in_its_own_way_is_refused(reader, options, message):
    with pytest.raises(GraphError, match=f"leave out {message}"):
        loaders(2, lambda: numbers(Numbers(9), reader, **options))


def test_the_accelerator_must_come_first():
    with pytest.raises(RocalError, match="make the Accelerator first"):
        AccelerateLoader(numbers(Numbers(9)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"per_device_train_batch_size": 2}, "batch_size=args.train_batch_size"),
        ({"per_device_eval_batch_size": 2, "eval_on_start": True}, "args.eval_batch_size"),
        ({"train_sampling_strategy": "sequential"}, "random_shuffle=True"),
        ({"train_sampling_strategy": "group_by_length"}, "give the reader a sampler"),
        ({"dataloader_drop_last": True}, 'last_batch_policy="drop"'),
        ({"data_seed": 5}, "data_seed is 5"),
        ({"accelerator_config": {"split_batches": True}}, "leave out split_batches"),
        ({"options": {"data_collator": list}}, "leave out data_collator"),
    ],
)
def test_trainer_refuses_arguments_that_a_pipeline_would_ignore(root, arguments, message):
    with pytest.raises(RocalError, match=message):
        trainer_for(root, "refused", **arguments).train()


def test_trainer_refuses_pipelines_that_it_would_misuse(root):
    with pytest.raises(GraphError, match="random_shuffle=True"):
        trainer_for(root, "refused", photos(root / "train", False)).train()
    trainer = trainer_for(root, "refused")
    with pytest.raises(GraphError, match="must return a dict"):
        trainer.evaluate(pipeline_def(lambda: fn.readers.file(root / "val")[1])(batch_size=4))
    with pytest.raises(GraphError, match="batches of several sizes"):
        trainer.evaluate(numbers(Numbers(5), {"batch_sampler": [[0], [1, 2, 3, 4]]}))


def samples_in(root):
    (whole,) = TorchLoader(photos(root, False, batch_size=64))
    pairs = zip(whole["pixel_values"].numpy(), whole["labels"].numpy(), strict=True)
    return [{"pixel_values": image.ravel(), "labels": label} for image, label in pairs]


def test_trainer_evaluates_pipelines_beside_other_data_sets(root):
    trainer, shuffled = trainer_for(root, "mixed"), photos(root / "val", True)
    sets = {"pipe": photos(root / "val", False), "list": samples_in(root / "val")}
    metrics = trainer.evaluate(sets)
    assert metrics["eval_pipe_count"] == metrics["eval_list_count"] == 21
    assert metrics["eval_pipe_loss"] == metrics["eval_list_loss"]
    assert trainer.evaluate(shuffled)["eval_loss"] == trainer.evaluate(shuffled)["eval_loss"]


def test_trainer_resumes_an_iterable_in_its_second_epoch(root):
    samples = samples_in(root / "val")

    @pipeline_def(batch_size=4, num_threads=1, device="cpu")
    def stream():
        sample = fn.external_source(samples=lambda: iter(samples))
        return {"pixel_values": fn.pad(sample["pixel_values"]), "labels": sample["labels"]}

    unbroken = job.trained(trainer_for(root, "stream", stream(), max_steps=14))
    for stop in (6, 8):
        trainer = trainer_for(root, "stream-resumed", stream(), max_steps=14)
        resumed = job.trained(trainer, root / f"stream/checkpoint-{stop}")
        assert torch.equal(unbroken["weights"], resumed["weights"])


def test_trainer_resumes_a_checkpoint_without_the_pipelines_state(root):
    unbroken = job.trained(trainer_for(root, "bare", num_train_epochs=2))
    (root / "bare/checkpoint-13/rocal_state_0.json").unlink()
    trainer = trainer_for(root, "bare-resumed", num_train_epochs=2)
    resumed = job.trained(trainer, root / "bare/checkpoint-13")
    assert torch.equal(unbroken["weights"], resumed["weights"])


def test_trainer_loads_weights_that_were_saved_under_older_names(root):
    def vit_trainer(output, **arguments):
        trainer = trainer_for(root, output, max_steps=4, **arguments)
        sizes = {"hidden_size": 12, "intermediate_size": 12, "num_hidden_layers": 1}
        config = transformers.ViTConfig(image_size=8, patch_size=4, num_labels=3, **sizes)
        model = transformers.ViTForImageClassification(config)
        return job.Trainer(model, trainer.args, None, trainer.train_dataset, trainer.eval_dataset)

    def assert_weights_of(trainer, checkpoint):
        saved = transformers.ViTForImageClassification.from_pretrained(checkpoint)
        torch.testing.assert_close(trainer.model.state_dict(), saved.state_dict(), rtol=0, atol=0)

    vit_trainer("vit").train()
    (resumed := vit_trainer("vit-resumed")).train(str(root / "vit/checkpoint-2"))
    assert_weights_of(resumed, root / "vit/checkpoint-4")

    resumed.state.best_model_checkpoint = str(root / "vit/checkpoint-1")
    resumed._load_best_model()
    assert_weights_of(resumed, root / "vit/checkpoint-1")


def test_trainer_leaves_stand_ins_out_of_an_evaluation(root):
    pipe = photos(root / "spoilt", False, on_error="skip")
    assert (
        trainer_for(root, "skipping").evaluate(pipe)["eval_count"] == VAL - len(pipe.skipped) == 15
    )


def test_the_example_teaches_a_tiny_vit_and_resumes(tmp_path, monkeypatch, capsys):
    rng = np.random.default_rng(0)
    for split, channel, number in itertools.product(("train", "val"), range(3), range(8)):
        pixels = rng.integers(0, 100, (40, 48, 3), np.uint8)
        pixels[..., channel] += 150
        (folder := tmp_path / split / "rgb"[channel]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{number}.jpg")
    script, output = str(ROOT / "examples/train_vit.py"), tmp_path / "run"
    options = ["--tiny", "--cpu", "--batch-size", "8", "--lr", "3e-3", "--output", str(output)]
    for epochs in (4, 5):
        monkeypatch.setattr(sys, "argv", [script, str(tmp_path), *options, f"--epochs={epochs}"])
        runpy.run_path(script, run_name="__main__")
        assert "validation accuracy 100.0%" in capsys.readouterr().out
        saved = json.loads((output / f"checkpoint-{epochs * 3}/rocal_state_0.json").read_text())
        assert (saved["epoch"], saved["step"]) == (epochs - 1, 3)


@pytest.mark.parametrize("version", ["4.57.1", "5.9.0", "5.26.0.dev0"])
def test_an_older_transformers_is_refused_at_once(monkeypatch, version):
    monkeypatch.setattr(sys.modules["transformers"], "__version__", version)
    with pytest.raises(RocalError, match=rf"transformers 5\.27 or later, not {version}: pip"):
        runpy.run_path(ROOT / "rocal/plugin/_trainer.py")
