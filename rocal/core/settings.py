"""A pipeline's own arguments."""

from dataclasses import dataclass

from rocal.core.ranks import Group
from rocal.types import Device


@dataclass(frozen=True)
class Settings:
    """The arguments of `rocal.Pipeline`, after checking. Its docstring says what each means."""

    batch_size: int
    num_threads: int
    device: Device
    device_id: int | None
    seed: int
    prefetch_queue_depth: int
    skip: bool
    max_skipped: int | None
    read_timeout: float
    optimize: bool
    group: Group | None
    unsharded: bool  # Whether the user said that every rank is to read everything.
