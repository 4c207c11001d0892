"""How many threads a pipeline gets."""

import math
import os
from collections.abc import Iterator
from pathlib import Path

from rocal._interrupts import reraise_interrupt


def usable_cores(system_root: Path = Path("/"), *, ranks: int = 1) -> int:
    """The cores that this process may run on, less whatever its control groups' quotas deny it.

    With several `ranks` on the machine it is this one's share of what their launcher may use, and
    never more than the launcher has bound it to.
    """
    own = _allowed_cores(0)
    shared = own | _allowed_cores(os.getppid()) if ranks > 1 else own
    total = math.ceil(min([len(shared), *_quotas(system_root)]))
    return max(1, min(len(own), total // ranks))


def _allowed_cores(process: int) -> set[int]:
    try:
        return os.sched_getaffinity(process)
    except (ProcessLookupError, PermissionError):  # The launcher has ended, or is hidden.
        return set()


def _quotas(system_root: Path) -> Iterator[float]:
    for line in _read(system_root / "proc/self/cgroup").splitlines():
        _, controllers, group = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # Version 2 lists no controllers. A quota on any parent binds too.
        mount = system_root / "sys/fs/cgroup" / controllers
        if controllers and not os.path.exists(mount):
            mount = mount.with_name("cpu")
        path = Path(group.lstrip("/"))
        for folder in (mount / part for part in (path, *path.parents)):
            names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            fields = " ".join(_read(folder / name) for name in names).split()
            if len(fields) == 2 and fields[0].isdigit():
                yield int(fields[0]) / int(fields[1])


def _read(path: Path) -> str:
    try:
        return os.fsdecode(path.read_bytes())
    except OSError as error:
        reraise_interrupt(error)
        return ""
