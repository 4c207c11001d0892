"""Spreads a pipeline's batches over a pool of Ray actors."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rocal import limits
from rocal.errors import ArgumentError, GraphError, RocalError
from rocal.graph.actions import Compute, Dataset
from rocal.graph.arguments import integer, number
from rocal.graph.node import Node
from rocal.graph.walk import ancestry, with_parts
from rocal.pipeline import Pipeline
from rocal.plugin._ray_actor import Recipe, data_of
from rocal.plugin._ray_pool import PoolExecutor, PoolSettings
from rocal.runtime.executor import Executor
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
        if not isinstance(pipeline, Pipeline):
            raise ArgumentError(f"expected a Pipeline, not {type(pipeline).__name__}")
        if pipeline._settings.device == Device.GPU:
            raise ArgumentError(
                "Ray's actors run on CPUs, and the pipeline asks for a GPU: make it with "
                'device="cpu", and move its batches afterwards'
            )
        if pipeline._stream():
            raise GraphError(
                f"{pipeline._reader()} reads an iterable, which actors cannot share: give it a "
                "data set with __getitem__ and __len__"
            )
        if start_timeout is not None and number("start_timeout", start_timeout) <= 0:
            raise ArgumentError(f"start_timeout must be above 0, or None, not {start_timeout}")
        if not isinstance(ray_options, Mapping | None):
            raise ArgumentError(f"ray_options must be a dict, not {type(ray_options).__name__}")
        vars(self).update(pipeline.__getstate__(), _closed=False)
        self._settings = replace(self._settings, device=Device.CPU)
        self._pool = PoolSettings(
            integer("actors", actors, 1, 4096),
            integer("threads_per_actor", threads_per_actor, 1, 4096),
            start_timeout,
            dict(ray_options or {}),
        )

    def explain(self) -> str:
        local, _, rest = super().explain().partition(";")
        return f"{self._pool}; here, {local};{rest}"

    def _new_executor(self, *arguments: Any, **keywords: Any) -> Executor:
        if self._executor:
            raise RocalError("a RayPipeline that has started cannot be used in a forked process")
        data = data_of(self._verified().program)
        recipe = Recipe(self._graph, self._settings, data, limits.current(), self._rank)
        return PoolExecutor(recipe, self._pool, *arguments, **keywords)

    def _value(self, node: Node) -> Any:
        values, needed = self._current().rows.values, with_parts(ancestry(node))
        if node in values or not all(isinstance(n.action, Dataset | Compute) for n in needed):
            return values[node]
        return super()._value(node)
