"""This process's place in a distributed job, as torch.distributed or its launcher gives it."""

import os
import sys
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from rocal.backends.gpu.device import count_gpus
from rocal.errors import ArgumentError, RocalError


class Rank(NamedTuple):
    number: int = 0
    total: int = 1
    local: int = 0  # Among the processes of this machine.

    def __str__(self) -> str:
        return f"rank {self.number} of {self.total}"

    def gpu(self) -> int:
        """Counts round the visible GPUs, of which a launcher may show each rank only its own."""
        return self.local and self.local % max(count_gpus(), 1)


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
        if dist := _initialised_torch():
            number, total = dist.get_rank(), dist.get_world_size()
        elif os.environ.get("RANK") or os.environ.get("WORLD_SIZE"):
            number, total = _variable("RANK"), _variable("WORLD_SIZE")
            if number >= total:
                raise RocalError(f"RANK must be below WORLD_SIZE, which is {total}, not {number}")
        else:
            return None
        local = _variable("LOCAL_RANK") if os.environ.get("LOCAL_RANK") else number
        if self.members is None:
            return Rank(number, total, local)
        if number not in self.members:
            raise RocalError(
                f"the pipeline is for the group of ranks {list(self.members)}, and this process "
                f"is rank {number}"
            )
        return Rank(self.members.index(number), len(self.members), local)


def _initialised_torch() -> Any:
    """torch.distributed, if the user has imported it and made a process group."""
    dist = sys.modules.get("torch.distributed")
    return dist if dist and dist.is_available() and dist.is_initialized() else None


def _variable(name: str) -> int:
    if not (value := os.environ.get(name, "")).isdecimal():
        raise RocalError(
            f"a distributed pipeline needs a whole number in the environment variable {name}, "
            f"not {value!r}. Start it with torchrun, or call init_process_group() first"
        )
    return int(value)
