"""A pipeline's settings, and what they make of its graph."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Self

from rocal.compiler.program import Program
from rocal.core.ranks import Group
from rocal.loaders.formats.external.stream import Stream, StreamSampler
from rocal.loaders.sampling.sampler import Sampling, ShardSampler, groups_of
from rocal.types import Device

if TYPE_CHECKING:
    from rocal.views.roles import Role


@dataclass(frozen=True)
class Settings:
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


@dataclass(frozen=True)
class Built:
    program: Program
    sampler: ShardSampler | StreamSampler

    @classmethod
    def of(cls, program: Program, settings: Settings, sampling: Sampling) -> Self:
        source, groups = program.source, groups_of(program.sources.values())
        size, seed = settings.batch_size, settings.seed
        if isinstance(source, Stream):
            return cls(program, source.sampler(size, sampling))
        return cls(program, ShardSampler(len(source), size, seed, sampling, groups))

    @cached_property
    def roles(self) -> "list[Role]":
        from rocal.views.roles import find_roles

        return find_roles(self.program)
