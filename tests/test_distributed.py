"""Pipeline(distributed=...), from a launcher's variables and under torchrun itself."""

import json
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from manual import blocks
from support import class_folders, picture, pipeline, save_images
from video_files import write_video

from rocal import ArgumentError, DeviceError, GraphError, Pipeline, RocalError, _ranks, fn

ROOT = Path(__file__).parents[1]
COUNT = 13  # No number of ranks here divides it.


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    class_folders(folder / "images", COUNT)
    save_images(folder / "frames/stream", [picture(8, 8)] * (COUNT + 1))
    write_video(folder / "video.mp4", COUNT + 1)
    return folder


@pytest.fixture(autouse=True)
def become(monkeypatch):
    """Sets the variables that torchrun would. With no arguments, it leaves the job."""

    def become(*values):
        for name, value in zip(
            ["RANK", "WORLD_SIZE", "LOCAL_RANK"], [*values, "", "", ""], strict=False
        ):
            monkeypatch.setenv(name, str(value))

    become()
    return become


def numbers():
    yield from range(COUNT)


READERS = {
    "file": lambda root, **given: fn.readers.file(root / "images", **given)[1],
    "video": lambda root, **given: (
        fn.readers.video(2, file_root=root / "video.mp4", step=1, **given).labels
    ),
    "sequence": lambda root, **given: (
        fn.readers.sequence_reader(root / "frames", 2, step=1, **given).labels
    ),
    "indexed": lambda root, **given: fn.external_source(samples=list(range(COUNT)), **given),
    "iterable": lambda root, **given: fn.external_source(samples=numbers, **given),
}


def reading(root, reader="file", distributed=True, device="cpu", device_id=None, **given):
    options = {"device": device, "device_id": device_id, "distributed": distributed}
    return pipeline(lambda: READERS[reader](root, **given), 2, **options)


def epoch(pipe):
    return [batch.indices[batch.valid].tolist() for batch in pipe]


def assert_shared_out(ranks):
    assert len({len(steps) for steps in ranks}) == 1
    assert sorted(i for steps in ranks for batch in steps for i in batch) == list(range(COUNT))


@pytest.mark.parametrize("reader", READERS)
def test_every_kind_of_reader_is_sharded(root, become, reader):
    ranks = []
    for rank in range(3):
        become(rank, 3)
        ranks.append(epoch(reading(root, reader)))
        assert ranks[-1] == epoch(reading(root, reader, False, shard_id=rank, num_shards=3))
    assert_shared_out(ranks)


def test_there_is_one_shard_outside_a_job_or_unless_asked(root, become):
    assert_shared_out([epoch(reading(root))])
    become(1, 2, 1)
    plain = pipeline(lambda: READERS["file"](root))
    assert_shared_out([epoch(plain)])
    assert plain._device_id == 0


@pytest.mark.parametrize("reader", READERS)
def test_a_readers_own_shard_has_to_agree(root, become, reader):
    become(1, 3)
    for given in ({"shard_id": 1, "num_shards": 3}, {"num_shards": 3}):
        assert epoch(reading(root, reader, **given)) == epoch(reading(root, reader))
    for name, value in [("shard_id", 0), ("num_shards", 1), ("num_shards", 4)]:
        with pytest.raises(GraphError, match=rf"distributed\.py:\d+.*{name}={value}.*rank 1 of 3"):
            epoch(reading(root, reader, **{name: value}))


def test_a_decoders_own_shard_has_to_agree(root, become):
    become(1, 3)

    def graph():
        return fn.decoders.image(fn.readers.file(root / "images")[0], shard_id=0, num_shards=1)

    with pytest.raises(GraphError, match=r"decoders\.image.*shard_id=0.*rank 1 of 3"):
        len(pipeline(graph, distributed=True))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ((0,), "variable WORLD_SIZE"),
        (("", 2), "variable RANK"),
        ((-1, 2), "variable RANK, not '-1'"),
        ((0, 2, "first"), "variable LOCAL_RANK"),
        ((2, 2), "RANK must be below WORLD_SIZE"),
    ],
)
def test_wrong_variables(root, become, values, message):
    become(*values)
    with pytest.raises(RocalError, match=message):
        len(reading(root))


@pytest.mark.parametrize("value", ["nccl", 4, [0, 1]])
def test_wrong_argument(value):
    with pytest.raises(ArgumentError, match="distributed must be True, False or a torch process"):
        Pipeline(2, distributed=value)


def test_the_rank_is_found_on_first_use_and_may_not_change(root, become):
    early, late = reading(root), reading(root)
    assert len(early) == 7
    become(1, 2)
    assert len(late) == 4
    with pytest.raises(RocalError, match=r"built as rank 0 of 1.*become rank 1 of 2"):
        iter(early)


@pytest.mark.parametrize("reader", ["file", "iterable"])
def test_a_copy_takes_the_rank_of_its_process(root, become, reader):
    become(0, 2)
    original = reading(root, reader)
    batches = iter(original)
    next(batches)
    original.load_state_dict(original.state_dict())
    pickled, rest = pickle.dumps(original), epoch(original)

    become(1, 2)
    assert epoch(pickle.loads(pickled)) == epoch(reading(root, reader))[1:]
    become()
    assert epoch(pickle.loads(pickled)) == rest
    become(2, 3)
    copy = pickle.loads(pickled)
    with pytest.raises(RocalError, match="mid-epoch from rank 0 of 2"):
        iter(copy)
    copy.set_epoch(1)
    assert epoch(copy) == epoch(reading(root, reader))


@pytest.mark.parametrize(
    ("variables", "visible", "device_id", "expected"),
    [
        ((6, 8, 2), 4, None, 2),
        ((6, 8, 2), 8, None, 2),
        ((6, 8, 2), 1, None, 0),
        ((6, 8, 2), 0, None, 0),
        ((6, 8), 4, None, 2),
        ((6, 8, 2), 4, 0, 0),
        ((6, 8, 2), 4, 3, 3),
    ],
)
def test_which_gpu_is_opened(root, become, monkeypatch, variables, visible, device_id, expected):
    def open_gpu(device_id):
        raise DeviceError(f"asked for GPU {device_id}")

    monkeypatch.setattr(_ranks, "count_gpus", lambda: visible)
    monkeypatch.setattr("rocal.backends.open_gpu", open_gpu)
    become(*variables)
    pipe = reading(root, device="auto", device_id=device_id)
    assert pipe._device_id == expected
    with pytest.raises(DeviceError, match=f"asked for GPU {expected}"):
        pipe.build()


def test_a_rank_that_sees_one_gpu_uses_it(root, become, emulated_gpu):
    assert _ranks.count_gpus() == 1
    become(3, 4, 3)
    assert "gpu:0" in repr(next(iter(reading(root, device="gpu")))[0])


def test_the_manuals_code_runs_without_importing_torch(tmp_path, become):
    class_folders(tmp_path / "data/train", COUNT)
    code = blocks("docs/distributed.md", "python")[0].text
    code += "import sys; assert 'torch' not in sys.modules; print(pipe.state_dict()['shard_id'])"
    become(1, 2)
    command = [
        sys.executable,
        "-c",
        code.replace("distributed=True", "distributed=True, device='cpu'"),
    ]
    assert subprocess.check_output(command, cwd=tmp_path, text=True).split()[-1] == "1"


@pytest.fixture
def torchrun(tmp_path, monkeypatch):
    """Runs a script in several processes on the loopback interface."""
    pytest.importorskip("torch")
    for name, value in {
        "OMP_NUM_THREADS": 1,
        "GLOO_SOCKET_IFNAME": "lo",
        "TMPDIR": tmp_path,
    }.items():
        monkeypatch.setenv(name, str(value))

    def torchrun(ranks, code, *arguments, succeeds=True):
        (tmp_path / "script.py").write_text(code)
        command = [
            *(sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"),
            *("--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--rdzv-conf=is_host=1"),
            *("--local-addr=127.0.0.1", "script.py", *map(str, arguments)),
        ]
        result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        assert (result.returncode == 0) == succeeds, result.stdout + result.stderr
        return result.stdout if succeeds else result.stderr

    return torchrun


GROUPS = """
import json, os, pickle, sys
import torch, torch.distributed as dist
from rocal import RocalError, fn, pipeline_def

@pipeline_def(batch_size=2, device="cpu", num_threads=1, seed=int(os.environ["RANK"]))
def labels():
    return fn.readers.file(sys.argv[1], random_shuffle=True)[1]

def epochs(make, group=None):
    try:
        pipe, found = make(), [[], []]
        for steps in found:
            for batch in pipe:
                dist.all_reduce(torch.ones(1), group=group)  # As a training step would.
                steps.append(batch.indices[batch.valid].tolist())
        return found
    except RocalError as error:
        return str(error)

early = labels(distributed=True).build()
dist.init_process_group("gloo")
found = {"early": epochs(lambda: early)}
for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK"):  # Now torch.distributed alone can tell.
    del os.environ[name]
found["world"] = epochs(lambda: labels(distributed=True))
for members in ([1, 3], [0, 2, 3], [0, 1, 2, 3]):
    group = dist.new_group(members)
    found[f"group of {len(members)}"] = epochs(lambda: labels(distributed=group), group)
    sent = [labels(distributed=group).build() if dist.get_rank() == 3 else None]
    dist.broadcast_object_list(sent, src=3)
    found[f"copy for {len(members)}"] = epochs(lambda: sent[0], group)
with open(f"{dist.get_rank()}.json", "w") as file:
    json.dump(found, file)
dist.barrier()
dist.destroy_process_group()
"""


def test_groups_of_two_three_and_four_under_torchrun(root, tmp_path, torchrun):
    torchrun(4, GROUPS, root / "images")
    found = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(4)]
    members_of = {"2": [1, 3], "3": [0, 2, 3]}
    assert len(found[0]) == 8
    for case in found[0]:
        members = members_of.get(case[-1], range(4))
        for number in range(2):
            assert_shared_out([found[rank][case][number] for rank in members])
        for rank in set(range(4)) - set(members):
            assert f"rank {rank}" in found[rank][case]


# Runs the example as it is, but counts its steps and dies after the one that is named.
TRAINING = f"""
import os, runpy, signal, sys
from torch.optim.optimizer import register_optimizer_step_post_hook

fatal_step, steps = int(sys.argv.pop(1)), 0

def count(*_):
    global steps
    steps += 1
    if steps == fatal_step:
        os.kill(os.getpid(), signal.SIGKILL)

register_optimizer_step_post_hook(count)
runpy.run_path({str(ROOT / "examples/train_classifier.py")!r}, run_name="__main__")
print(f"took {{steps}} steps")
"""


def test_the_example_killed_and_resumed_ends_with_the_same_weights(tmp_path, torchrun):
    import torch

    def train(checkpoint, fatal_step=0):
        options = ["--device=cpu", "--epochs=3", "--batch-size=64", "--save-every=5"]
        return torchrun(
            2, TRAINING, fatal_step, *options, "--checkpoint", checkpoint, succeeds=not fatal_step
        )

    # 1,437 digits make shards of 718 and 719, and 12 steps an epoch.
    unbroken = train("unbroken.pt")
    assert unbroken.count("took 36 steps") == 2
    assert "SIGKILL" in train("broken.pt", fatal_step=19)
    position = torch.load(tmp_path / "broken.pt", weights_only=True)["data"]
    assert (position["epoch"], position["step"], position["num_shards"]) == (1, 5, 2)
    resumed = train("broken.pt")
    assert resumed.count("took 19 steps") == 2

    expected, actual = (
        torch.load(tmp_path / name, weights_only=True)["model"]
        for name in ("unbroken.pt", "broken.pt")
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    scores = [re.findall(r"accuracy ([\d.]+)%", output) for output in (unbroken, resumed)]
    assert scores[1] == scores[0][1:]
    assert float(scores[1][-1]) > 85  # Chance is 10.


def test_the_example_leaves_filler_out(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.syspath_prepend(ROOT / "examples")
    import train_classifier

    # Each sample is its own logits. The last is the one that is wrong, and filler repeats it.
    logits, labels = np.float32([[2, 0], [0, 1], [3, 0]]), [0, 1, 1]

    def graph():
        pairs = list(zip(logits, labels, strict=True))
        return fn.external_source(samples=pairs, last_batch_policy="fill")

    model = torch.nn.Linear(2, 2)
    model.load_state_dict({"weight": torch.eye(2), "bias": torch.zeros(2)})
    assert train_classifier.accuracy(model, pipeline(graph, 5)) == 2 / 3
    optimizer = torch.optim.SGD(model.parameters())
    (loss,) = train_classifier.train(model, pipeline(graph, 5), optimizer)
    assert loss == pytest.approx(np.log1p(np.exp([-2, -1, 3])).sum() / 5)
