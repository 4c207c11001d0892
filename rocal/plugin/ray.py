"""Spreads a pipeline's batches over a pool of Ray actors."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from rocal.errors import ArgumentError, GraphError
from rocal.graph.arguments import integer, number
from rocal.loaders.sampling.sampler import StreamTable
from rocal.pipeline import Pipeline
from rocal.plugin._loader import check_is_pipeline
from rocal.plugin._ray_pool import ActorPool, PoolSettings
from rocal.types import Device

__all__ = ["RayPipeline"]


class RayPipeline(Pipeline):
    """A pipeline whose batches are made by Ray actors, on their CPUs, and arrive in host memory.

    It yields what `pipeline` would on the CPU, from the same position, and leaves `pipeline` where
    it is. The two share their parameters. The actors start on first use and end with `close()`.

    Args:
        actors: How many. They take turns, a batch each.
        threads_per_actor: Native threads in each, and the CPUs that it asks Ray for.
        start_timeout: Seconds to wait for Ray to start or restart an actor. None has no limit.
        ray_options: For each actor's `.options()`, such as `resources` or `runtime_env`.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        actors: int,
        *,
        threads_per_actor: int = 1,
        start_timeout: float | None = 600,
        ray_options: Mapping[str, Any] | None = None,
    ) -> None:
        check_is_pipeline(pipeline)
        if pipeline.engine.settings.device == Device.GPU:
            raise ArgumentError(
                "Ray's actors run on CPUs, and the pipeline asks for a GPU: make it with "
                'device="cpu", and move its batches afterwards'
            )
        if isinstance(pipeline.engine.program.table, StreamTable):
            raise GraphError(
                f"{pipeline.engine.program.reader} reads an iterable, which actors cannot share: "
                "give it a data set with __getitem__ and __len__"
            )
        if start_timeout is not None and number("start_timeout", start_timeout) <= 0:
            raise ArgumentError(f"start_timeout must be above 0, or None, not {start_timeout}")
        if not isinstance(ray_options, Mapping | None):
            raise ArgumentError(f"ray_options must be a dict, not {type(ray_options).__name__}")
        vars(self).update(pipeline.__getstate__())
        self._pool = PoolSettings(
            integer("actors", actors, 1, 4096),
            integer("threads_per_actor", threads_per_actor, 1, 4096),
            start_timeout,
            dict(ray_options or {}),
        )
        self.engine.closed, self.engine.new_maker = False, partial(ActorPool, self._pool)
        self.engine.settings = replace(self.engine.settings, device=Device.CPU)

    def explain(self) -> str:
        local, _, rest = super().explain().partition(";")
        return f"{self._pool}; here, {local};{rest}"
