"""Pipeline(distributed=...), from a launcher's variables and under torchrun itself."""

import json
import pickle
import re
import socket
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from support import ROOT, class_folders, picture, pipeline, save_images
from support.manual import blocks
from support.video_files import write_video

from rocal import ArgumentError, DeviceError, GraphError, Pipeline, RocalError, fn
from rocal.core import ranks as _ranks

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
    assert_shared_out([epoch(reading(root, distributed=False))])


@pytest.mark.parametrize("reader", READERS)
def test_ranks_that_would_all_read_the_same_are_refused(root, become, reader):
    early = reading(root, reader, distributed=None).build()
    become(0, 1)
    assert_shared_out([epoch(reading(root, reader, distributed=None))])
    become(1, 2)
    assert epoch(reading(root, reader, None, shard_id=1, num_shards=2))
    for pipe in (early, reading(root, reader, None), reading(root, reader, None, num_shards=1)):
        with pytest.raises(GraphError, match=r"2 ranks.*distributed=True.*distributed=False"):
            epoch(pipe)


def test_rocals_own_sources_share_themselves_out(become):
    class Batches:
        n = 2

        def __iter__(self):
            self.left = [([picture(4, 4)] * 2, [5, 6])]
            return self

        def __next__(self):
            return self.left.pop() if self.left else None

    become(1, 2)
    pipe = pipeline(lambda: fn.external_source(Batches(), mode="raw_uncompressed")[1], 2)
    assert [batch[0].numpy().tolist() for batch in pipe] == [[5, 6]]


@pytest.mark.parametrize("reader", READERS)
def test_num_shards_needs_shard_id_except_in_rocals_video_calls(root, become, reader):
    if reader in ("video", "sequence"):
        assert_shared_out([epoch(reading(root, reader, None, num_shards=2))])
        become(1, 2)
    with pytest.raises(GraphError, match="shard_id"):
        epoch(reading(root, reader, None, num_shards=2))


SRUN = "SLURM_PROCID=5 SLURM_STEP_NUM_TASKS=7 SLURM_LOCALID=1 SLURM_NODEID=2 "
SRUN += "SLURM_STEP_TASKS_PER_NODE=2(x2),3"
OPEN_MPI = " ".join(
    f"OMPI_COMM_WORLD_{each}" for each in ("RANK=2", "SIZE=4", "LOCAL_RANK=0", "LOCAL_SIZE=2")
)


@pytest.mark.parametrize(
    ("variables", "rank", "gpu", "local_ranks"),
    [
        (SRUN, (5, 7), 1, 3),
        (f"{SRUN} SLURM_PTY_PORT=1", None, 0, 1),
        ("SLURM_PROCID=0 SLURM_NTASKS=8 SLURM_LOCALID=0", None, 0, 1),  # An sbatch script.
        (f"{SRUN} {OPEN_MPI}", (2, 4), 0, 2),
        ("PMI_RANK=3 PMI_SIZE=4 MPI_LOCALRANKID=1 MPI_LOCALNRANKS=2", (3, 4), 1, 2),
        (f"{SRUN} RANK=11 WORLD_SIZE=16 LOCAL_RANK=3 LOCAL_WORLD_SIZE=8", (11, 16), 3, 8),
        ("RANK=1 WORLD_SIZE=2 MASTER_ADDR=localhost", (1, 2), 1, 2),
    ],
)
def test_each_launchers_variables(monkeypatch, variables, rank, gpu, local_ranks):
    monkeypatch.setattr(_ranks, "count_gpus", lambda: 8)
    for variable in variables.split():
        monkeypatch.setenv(*variable.split("="))
    assert _ranks.Group().find_rank() == rank
    assert _ranks.count_ranks() == (rank[1] if rank else 1)
    assert (_ranks.own_gpu(), _ranks.count_local_ranks()) == (gpu, local_ranks)


@pytest.mark.parametrize(
    ("own", "launchers", "threads"),
    [(range(16), range(16), 4), (range(8, 10), range(64), 2), (range(32), range(64), 16)],
    ids=["shared cores", "bound to its own", "bound to a socket"],
)
def test_the_default_threads_are_divided(root, become, monkeypatch, own, launchers, threads):
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: set(launchers if pid else own))
    monkeypatch.setattr("rocal.backends.threads._quotas", lambda root: [])
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    become(1, 8)
    assert f" {threads} threads" in reading(root).explain()


def test_a_ray_worker_opens_the_gpu_that_ray_gave_it(become, monkeypatch):
    ray = SimpleNamespace(is_initialized=lambda: True, get_gpu_ids=lambda: ["5"])
    monkeypatch.setitem(sys.modules, "ray", ray)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7,2,5")
    become(0, 3, 0)
    assert _ranks.own_gpu() == 2


JAX_RANK = """
import json, sys, jax
from rocal import RocalError, fn, pipeline_def
from rocal.plugin.jax import JaxLoader

jax.distributed.initialize(sys.argv[1], 2, int(sys.argv[2]), coordinator_bind_address=sys.argv[1])
numbers = pipeline_def(lambda: fn.external_source(samples=range(13)), batch_size=2, device="cpu")
everywhere = jax.NamedSharding(jax.sharding.Mesh(jax.devices(), "rows"), jax.P("rows"))
found = [[batch[0].tolist() for batch in JaxLoader(numbers(distributed=True))]]
for wrong in (numbers().build, lambda: JaxLoader(numbers(distributed=True), device=everywhere)):
    try:
        wrong()
    except RocalError as error:
        found.append(str(error))
print(json.dumps(found))
"""


def test_two_processes_of_jax_distributed(monkeypatch):
    pytest.importorskip("jax")
    monkeypatch.setenv("JAX_PLATFORMS", "cpu")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    commands = [[sys.executable, "-c", JAX_RANK, address, rank] for rank in "01"]
    ranks = [subprocess.Popen(command, stdout=subprocess.PIPE) for command in commands]
    found = [json.loads(rank.communicate()[0].splitlines()[-1]) for rank in ranks]
    assert_shared_out([steps for steps, _, _ in found])
    for _, unsharded, uneven in found:
        assert "this job has 2 ranks" in unsharded
        assert "last_batch_policy" in uneven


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
