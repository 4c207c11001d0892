"""The pool of Ray actors behind a RayPipeline."""

import math
import threading
import time
import warnings
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import ray
from ray.core.generated.gcs_pb2 import ActorTableData

from rocal import limits
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.core.engine import Engine
from rocal.errors import ArgumentError, GraphError, RocalError
from rocal.loaders.sampling.sampler import Memory, Sampler
from rocal.nodes.tensor.parameter import parameters_in
from rocal.plugin._ray_actor import Actor, BatchRequest, PackedBatch, PipelineSpec, fingerprints_of
from rocal.runtime.batches import BatchMaker, MadeBatch, Position, RowSampler
from rocal.types import DType

_CHECK_SECONDS = 0.25  # Between looks at an actor that has yet to answer.
_WARN_SECONDS = 10
_OPTIONS = {
    "max_restarts": -1,
    # Finite, so that a batch that always kills its actor ends in an error. Ray also spends some
    # while it finds out that a machine is gone.
    "max_task_retries": 20,
    # Or the actors would join the caller's placement group, such as Ray Train's, which is full.
    "scheduling_strategy": "DEFAULT",
}


@dataclass(frozen=True)
class PoolSettings:
    """RayPipeline's own arguments, checked."""

    actors: int
    threads: int
    start_timeout: float | None
    options: dict[str, Any]

    def __str__(self) -> str:
        return f"{self.actors} Ray actors with {self.threads} threads each"


class _PendingCall:
    """A call to wait for. It also counts as done when it is time to check on its actor."""

    poll_seconds = 0.002

    def __init__(self, future: Future[Any]) -> None:
        self._future, self._until = future, time.monotonic() + _CHECK_SECONDS

    def done(self) -> bool:
        return self._future.done() or time.monotonic() > self._until


class ActorPool(BatchMaker):
    """Has Ray's actors make batches, in turn. A batch in flight is a call to one of them."""

    def __init__(self, pool: PoolSettings, engine: Engine, backend: Backend) -> None:
        if engine.prefetcher:
            raise RocalError("a RayPipeline that has started cannot be used in a forked process")
        settings = engine.settings
        depth = settings.prefetch_queue_depth
        super().__init__(engine.program, backend, depth, settings.skip, settings.batch_size)
        self._session = _session()
        if self._session is None:
            raise RocalError("Ray is not running: call ray.init() before using a RayPipeline")
        self._pool, self._warned = pool, False
        self._memory: tuple[Memory | None, list[Any]] = None, []  # As it was last sent.
        self._calls: dict[Future[Any], Any] = {}  # Those that may be unanswered.
        self.in_flight = pool.actors * settings.prefetch_queue_depth
        self._options: dict[str, Any] = {"num_cpus": pool.threads} | _OPTIONS | pool.options
        settings = replace(settings, num_threads=pool.threads)
        self._unsent = PipelineSpec(engine.graph, settings, [], limits.current(), engine.rank)
        self._send_spec()
        try:
            actor = ray.remote(Actor).options(**self._options)
            self._actors = [actor.remote() for _ in range(pool.actors)]
        except (TypeError, ValueError) as error:
            raise ArgumentError(f"Ray refuses ray_options: {error}") from None

    def hand_out(self, batch: MadeBatch) -> MadeBatch:
        """Copies its outputs to memory that the user may write to, and hold for good."""
        self._check_session()
        for output in batch.outputs:
            lent = np.asarray(output.data)
            if output.info.dtype == DType.STR:
                output.data = lent.copy()
                continue
            buffer = self.backend.allocate(lent.nbytes)
            output.data = buffer.array().view(lent.dtype).reshape(lent.shape)
            np.copyto(output.data, lent)
            if output.images:
                output.images.store_in(buffer)
        return batch

    def close(self) -> None:
        super().close()
        if threading.current_thread() is threading.main_thread():
            self._end_actors()
        else:  # The garbage collector can run on the thread that Ray needs for this.
            threading.Thread(target=self._end_actors).start()

    def _send_spec(self) -> None:
        try:
            pickled = ray.cloudpickle.dumps(
                self._unsent._replace(data=fingerprints_of(self.program))
            )
        except Exception as error:
            raise GraphError(f"the pipeline cannot be sent to Ray's actors: {error}") from error
        self._spec = ray.put(pickled)

    def _send_memory(self, sampler: Sampler, position: Position) -> list[Any]:
        """Puts the sampler's Memory in Ray's store if the actors need it, and returns a reference.

        The user's own samplers are asked only here, so that all the actors get the same epoch.
        """
        if sampler.settles_late:
            sampler.rows(position)
        if not (sampler.settles_late or sampler.memory.stints):
            return []
        if sampler.memory is not self._memory[0]:
            self._memory = sampler.memory, [ray.put(sampler.memory)]
        return self._memory[1]

    def _end_actors(self) -> None:
        actors, self._actors, self._spec = self._actors, [], None
        calls, self._calls = self._calls, {}
        if _session() == self._session:
            for call in calls.values():  # Or Ray would log that it retries them.
                ray.cancel(call)
            for actor in actors:
                ray.kill(actor)

    def make(
        self, sampler: RowSampler, seed: int, position: Position, count: int = 1
    ) -> Work[list[MadeBatch]]:
        self._check_session()
        if self.program.runs_user_code and position.step == 0:
            self._send_spec()  # The user may have changed that code since the last epoch.
        turn = position.epoch * sampler.steps + position.step
        actor = self._actors[turn % self._pool.actors]
        values = {
            name: each.value for name, each in parameters_in(self.program.all_declared).items()
        }
        assert isinstance(sampler, Sampler)
        memory = self._send_memory(sampler, position)
        request = BatchRequest(position, seed, sampler.memory.block_size, memory, values)
        # Ray can make a lost result again only while this reference lives.
        call = actor.make.remote([self._spec], self._pool.actors, request)
        future, last_seen = call.future(), time.monotonic()
        self._calls = {f: c for f, c in self._calls.items() if not f.done()} | {future: call}
        while not future.done():
            self._check_session()
            # Ray's public way to ask this needs its dashboard, and a call would wait in line.
            if actor._get_local_state() in (ActorTableData.ALIVE, ActorTableData.DEAD):
                last_seen = time.monotonic()
            self._check_absence(time.monotonic() - last_seen)
            yield _PendingCall(future)
        try:
            outcome: PackedBatch | RocalError = future.result()
        except ray.exceptions.RayError as error:
            raise RocalError(
                f"Ray could not make batch {position.step} of epoch {position.epoch}: {error}"
            ) from error
        if isinstance(outcome, RocalError):
            raise outcome
        return [outcome.unpack(self.program)]

    def _check_session(self) -> None:
        if _session() != self._session:
            raise RocalError("Ray was shut down, and the pipeline's actors with it")

    def _check_absence(self, seconds: float) -> None:
        if seconds > (self._pool.start_timeout or math.inf):
            raise RocalError(f"{self._absence(seconds)}. Ask for less, or raise start_timeout")
        if seconds > _WARN_SECONDS and not self._warned:
            self._warned = True
            warnings.warn(f"{self._absence(seconds)}. Still waiting", RuntimeWarning, stacklevel=1)

    def _absence(self, seconds: float) -> str:
        needs = {"CPU": self._options["num_cpus"], **(self._options.get("resources") or {})}
        free, total = ray.available_resources(), ray.cluster_resources()
        amounts = "; ".join(
            f"{amount} {name}, of which the cluster has {total.get(name, 0):g} with "
            f"{free.get(name, 0):g} free"
            for name, amount in needs.items()
        )
        return (
            f"Ray has not started all of the pipeline's {self._pool.actors} actors in "
            f"{seconds:.0f} s. Each needs {amounts}"
        )


def _session() -> tuple[str, str] | None:
    """Identifies the running Ray session, so that a shutdown or a restart can be noticed."""
    if not ray.is_initialized():
        return None
    context = ray.get_runtime_context()
    return context.get_node_id(), context.get_job_id()
