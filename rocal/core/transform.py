"""rocal.transform: a graph of ops as a plain function, for serving and for single images."""

import os
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from rocal import limits
from rocal._dtypes import STORAGE
from rocal._interrupts import Finalize
from rocal.backends.base import Backend
from rocal.backends.waiting import Work
from rocal.compiler.program import Program
from rocal.core.devices import open_own_backend
from rocal.errors import DataError, GraphError, RocalError
from rocal.graph.arguments import flag, integer, number
from rocal.graph.graph import Graph
from rocal.graph.info import TensorInfo
from rocal.graph.node import Edge
from rocal.graph.outline import arrange_batch
from rocal.graph.rows import RowIds
from rocal.loaders.formats.external.inputs import Inputs, current_inputs, input_files
from rocal.runtime.calls import SharedBackend
from rocal.runtime.evaluate import BadSample, evaluate, leave_out
from rocal.runtime.outputs import Output
from rocal.tensor import Tensor
from rocal.types import Device, DType

# A call's number is its epoch, which has 32 bits. The higher bits count as repeats of the sample.
_EPOCHS = 2**32
_LAST_CALL = 2**59 - 1


def transform(
    function: Callable[[Edge], Any],
    *,
    device: Device | str = "auto",
    device_id: int | None = None,
    seed: int = 1,
    num_threads: int = 0,
    read_timeout: float | None = 600.0,
    optimize: bool = True,
) -> "Transform":
    """Turns a function of edges into a function of images, which gives the bits of a pipeline.

        prepare = rocal.transform(lambda files: fn.resize(fn.decoders.image(files), size=224))
        images = prepare([jpeg_bytes, "cat.png", pil_image, array])

    `function` is called once, with the edge of the inputs. A decoder takes that edge for files, and
    any other op takes it for RGB images. The other arguments are as for `Pipeline`. The device is
    opened by the first call. See docs/serving.md.
    """
    settings = _Settings(
        Device._parse(device, "device"),
        None if device_id is None else integer("device_id", device_id, 0),
        integer("seed", seed),
        integer("num_threads", num_threads, 0, 4096),
        flag("optimize", optimize),
    )
    timeout = np.inf if read_timeout is None else number("read_timeout", read_timeout, 1e-3)
    graph = Graph(timeout)
    with graph.aside():
        outputs = function(input_files())
    several = isinstance(outputs, tuple | list)
    graph.set_outputs(outputs if several else [outputs])
    graph.sealed = True
    return Transform(graph, settings, is_bare=isinstance(outputs, Edge))


@dataclass(frozen=True)
class _Settings:
    """The checked arguments of `transform`."""

    device: Device
    device_id: int | None
    seed: int
    num_threads: int
    optimize: bool


class Transform:
    """What `rocal.transform` returns. Any number of threads may call it at once."""

    def __init__(self, graph: Graph, settings: _Settings, is_bare: bool, calls: int = 0) -> None:
        graph.verify()
        self._graph, self._settings, self._is_bare = graph, settings, is_bare
        self._program = Program(graph.nodes, graph.outputs, optimize=settings.optimize)
        if other := next((n for n in self._program.tables if n is not graph.nodes[0]), None):
            raise GraphError(f"{other} is a reader, and a transform reads only its inputs")
        for node in self._program.declared:
            if node.by_epoch:
                raise GraphError("a transform has no epochs. Give the value to serve with").at(node)
            if node.arguments.get("num_workers") is not None:
                problem = "a transform runs on its caller's thread. Leave out num_workers"
                raise GraphError(problem).at(node)
        self._calls = calls
        self._closed = False
        # By process, as a fork has none of its parent's threads and may copy a held lock.
        self._backends: dict[int, SharedBackend] = {}
        self._locks: dict[int, threading.RLock] = {}
        self._close = Finalize(self, _close, self._backends, graph)

    def __call__(self, inputs: Iterable[Any], *, call: int | None = None) -> Any:
        """Returns a Tensor with a row for each input, or a tuple or a dict of them.

        An input is an encoded file, a path, a PIL image, or an array of [H, W], [H, W, C] or
        [C, H, W]. If any cannot be read, the DataError's `bad_inputs` has the cause for each.

        Calls are numbered from 0, unless `call` gives the number. Row r of call n has the draws of
        sample r in epoch n of a pipeline.
        """
        call = None if call is None else integer("call", call, 0, _LAST_CALL)
        given, process = Inputs(inputs), os.getpid()
        with self._locks.get(process) or self._locks.setdefault(process, threading.RLock()):
            if self._closed:
                raise RocalError("the transform is closed")
            shared = self._backends.get(process) or self._open(process)
            if call is None:
                call, self._calls = self._calls, self._calls + 1
        outer = current_inputs.set(given)
        try:
            work = self._make(shared.backend, len(given.files), call)
            outputs = shared.run(work, one_row=len(given.files) == 1, reads_storage=given.has_paths)
        finally:
            current_inputs.reset(outer)
        roles = zip(outputs, self._program.roles, strict=True)
        tensors = (Tensor(output, shared.backend, role) for output, role in roles)
        return next(tensors) if self._is_bare else arrange_batch(self._graph.outline, tensors)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has the same graph, limits and count of calls, and opens a device of its own."""
        state = self._graph, self._settings, self._is_bare, self._calls
        return _unpickled, (limits.current()._changes(), *state)

    def stats(self) -> dict[str, float]:
        """Counts, seconds and bytes so far. The keys may change in any release."""
        shared = self._backends.get(os.getpid())
        return {"calls": self._calls, **(shared.backend.stats() if shared else {})}

    def close(self) -> None:
        """Stops the threads and frees the memory, once the calls in progress have finished.
        Tensors stay valid."""
        self._closed = True
        self._close()

    def _open(self, process: int) -> SharedBackend:
        settings = self._settings
        backend = open_own_backend(settings.device, settings.device_id, settings.num_threads)
        shared = self._backends[process] = SharedBackend(backend, self._program.reader.read_timeout)
        if self._closed:  # Another thread closed it in the meantime.
            shared.close()
        return shared

    def _make(self, backend: Backend, count: int, call: int) -> Work[Iterable[Output]]:
        if not count:
            return [_no_rows(node.info, backend) for node in self._program.outputs]
        causes: list[BaseException] = []

        def go_on(ids: RowIds, bad: list[BadSample]) -> RowIds:
            """Goes on without the bad inputs, so that one error can name them all."""
            causes.extend(filter(None, [getattr(sys.exception(), "__cause__", None)]))
            return leave_out(ids, bad)

        lap, epoch = divmod(call, _EPOCHS)
        ids = RowIds(np.arange(count), np.full(count, lap) if lap else 0)
        seed = self._settings.seed
        result = yield from evaluate(self._program, backend, ids, go_on, seed=seed, epoch=epoch)
        if result.bad:
            raise _refusal(result.bad) from (causes.pop(0) if causes else None)
        return result.batches[0]


def _refusal(bad: list[BadSample]) -> DataError:
    first, *others = bad = sorted(bad, key=lambda each: each.sample)
    more = f". {len(bad)} inputs are bad in all" if others else ""
    error = DataError.in_file(first.path, first.cause + more, first.node)
    error.bad_inputs = {each.sample: each.cause for each in bad}
    return error


def _no_rows(info: TensorInfo, backend: Backend) -> Output:
    shape = (0, *(side or 0 for side in info.sides or ()))
    if info.dtype == DType.STR:
        return Output(info, np.empty(0, str), shape)
    return Output(
        info, backend.allocate(0) if backend.on_gpu else np.empty(0, STORAGE[info.dtype]), shape
    )


def _close(backends: dict[int, SharedBackend], graph: Graph) -> None:
    if shared := backends.get(os.getpid()):
        shared.close()
    graph.close()


def _unpickled(changed_limits: dict[str, int], *state: Any) -> Transform:
    limits.change(**changed_limits)
    return Transform(*state)
