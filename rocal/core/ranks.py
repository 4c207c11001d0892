"""This process's place in a distributed job, as its framework or its launcher gives it."""

import os
import re
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from rocal._interrupts import reraise_interrupt
from rocal.backends.gpu.device import count_gpus
from rocal.errors import ArgumentError, RocalError


class Rank(NamedTuple):
    """A process's number among those that share a data set."""

    number: int = 0
    total: int = 1

    def __str__(self) -> str:
        return f"rank {self.number} of {self.total}"


class _Launcher(NamedTuple):
    """The names of the environment variables that a launcher sets for each process."""

    rank: str
    total: str
    local_rank: str
    local_total: str


_TORCHRUN = _Launcher("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE")
_OPEN_MPI = _Launcher(
    *(f"OMPI_COMM_WORLD_{name}" for name in ("RANK", "SIZE", "LOCAL_RANK", "LOCAL_SIZE"))
)
_MPICH = _Launcher("PMI_RANK", "PMI_SIZE", "MPI_LOCALRANKID", "MPI_LOCALNRANKS")
# Not SLURM_NTASKS, which sbatch also sets for the one process that runs its script.
_SRUN = _Launcher(
    "SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE"
)
# The innermost first, as srun may start torchrun or mpirun on each machine.
_LAUNCHERS = (_TORCHRUN, _OPEN_MPI, _MPICH, _SRUN)
_VISIBLE_GPUS = ("HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES")


@dataclass(frozen=True)
class Group:
    """The processes that share a data set. Unlike torch's groups, it can be pickled."""

    members: tuple[int, ...] | None = None  # Their ranks in the whole job. None is all.

    @classmethod
    def parse(cls, distributed: Any) -> Self | None:
        if isinstance(distributed, bool | None):
            return cls() if distributed else None
        if dist := _initialised_torch():
            if isinstance(distributed, dist.ProcessGroup):
                return cls(tuple(dist.get_process_group_ranks(distributed)))
            if distributed is dist.GroupMember.NON_GROUP_MEMBER:
                raise ArgumentError(f"distributed is a group that rank {dist.get_rank()} is not in")
        raise ArgumentError(
            f"distributed must be True, False or a torch process group, not {distributed!r}"
        )

    def find_rank(self) -> Rank | None:
        """None outside any job."""
        rank = _framework_rank() or _launcher_rank()
        if rank is None or self.members is None:
            return rank
        if rank.number not in self.members:
            raise RocalError(
                f"the pipeline is for the group of ranks {list(self.members)}, and this process "
                f"is rank {rank.number}"
            )
        return Rank(self.members.index(rank.number), len(self.members))


def count_ranks() -> int:
    """How many processes the job has, which is 1 outside any."""
    if rank := _framework_rank():
        return rank.total
    return next((_number(each.total) or 1 for each in _launchers()), 1)


def count_local_ranks() -> int:
    """How many of the job's processes run on this machine, as far as can be told."""
    if worker := _ray_train_worker():
        return worker.get_local_world_size()
    for launcher in _launchers():
        if count := _tasks_on_this_node() if launcher is _SRUN else _number(launcher.local_total):
            return count
    on_one_machine = os.environ.get("MASTER_ADDR") in ("localhost", "127.0.0.1", "::1")
    return count_ranks() if on_one_machine else 1


def own_gpu() -> int:
    """The number of this process's GPU, among those that it can see."""
    if (assigned := _gpu_from_ray()) is not None:
        return assigned
    stated = (_number(launcher.local_rank) for launcher in _launchers())
    local = next((number for number in stated if number is not None), None)
    if local is None and (jax := _initialised_jax()):
        local = jax.local_devices()[0].local_hardware_id or 0
    if local is None:
        local = rank.number if (rank := _framework_rank()) else _number("RANK") or 0
    # A launcher may show each rank only its own GPU.
    return local and local % max(count_gpus(), 1)


def _framework_rank() -> Rank | None:
    """rocal imports none of these frameworks: it asks those that the user has set up."""
    if dist := _initialised_torch():
        return Rank(dist.get_rank(), dist.get_world_size())
    if worker := _ray_train_worker():
        return Rank(worker.get_world_rank(), worker.get_world_size())
    if jax := _initialised_jax():
        return Rank(jax.process_index(), jax.process_count())
    return None


def _initialised_torch() -> Any:
    dist = sys.modules.get("torch.distributed")
    return dist if dist and dist.is_available() and dist.is_initialized() else None


def _initialised_jax() -> Any:
    distributed = sys.modules.get("jax.distributed")
    return sys.modules["jax"] if distributed and distributed.is_initialized() else None


def _ray_train_worker() -> Any:
    """Ray Train's context, if this process is one of its workers."""
    try:
        return sys.modules["ray.train"].get_context()
    except (KeyError, RuntimeError) as error:
        reraise_interrupt(error)
        return None


def _gpu_from_ray() -> int | None:
    """Ray Train shows each worker the GPUs of all the machine's workers, in no fixed order."""
    ray = sys.modules.get("ray")
    if not (ray and ray.is_initialized() and (assigned := ray.get_gpu_ids())):
        return None
    lists = (os.environ.get(name, "").split(",") for name in _VISIBLE_GPUS)
    return next((ids.index(str(assigned[0])) for ids in lists if str(assigned[0]) in ids), None)


def _launchers() -> list[_Launcher]:
    """Those that started this process. `srun --pty` starts one shell, whatever it reserves."""
    found = [each for each in _LAUNCHERS if os.environ.get(each.total)]
    return [each for each in found if each is not _SRUN or "SLURM_PTY_PORT" not in os.environ]


def _launcher_rank() -> Rank | None:
    launcher = _TORCHRUN if os.environ.get(_TORCHRUN.rank) else next(iter(_launchers()), None)
    if launcher is None:
        return None
    number, total = _required(launcher.rank), _required(launcher.total)
    if number >= total:
        raise RocalError(
            f"{launcher.rank} must be below {launcher.total}, which is {total}, not {number}"
        )
    return Rank(number, total)


def _tasks_on_this_node() -> int | None:
    """Slurm writes "4(x2),3" for two machines with four tasks each, and then one with three."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", os.environ.get(_SRUN.local_total, ""))
    counts = [int(tasks) for tasks, machines in runs for _ in range(int(machines or 1))]
    node = _number("SLURM_NODEID") or 0
    return counts[node] if node < len(counts) else None


def _number(name: str) -> int | None:
    value = os.environ.get(name, "")
    return int(value) if value.isdecimal() else None


def _required(name: str) -> int:
    if (number := _number(name)) is None:
        raise RocalError(
            f"a distributed pipeline needs a whole number in the environment variable {name}, "
            f"not {os.environ.get(name, '')!r}. Start it with torchrun, srun or mpirun, or call "
            "init_process_group() first"
        )
    return number
