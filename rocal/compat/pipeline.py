"""The pipeline that users get: the core's, with rocAL's arguments and methods on top of it."""

import copy
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, NoReturn, Self

import numpy as np

from rocal.compat.conversion import Conversion
from rocal.compat.current import RocalState
from rocal.compat.detection import DetectionGetters
from rocal.compat.getters import BatchGetters
from rocal.compat.parameters import ParameterCalls
from rocal.compat.storing import StoringCalls
from rocal.compat.tensor import TensorList
from rocal.core.pipeline import CorePipeline
from rocal.core.ranks import Group
from rocal.core.settings import Settings
from rocal.errors import ArgumentError, GraphError
from rocal.graph.arguments import flag, integer, number
from rocal.graph.node import Edge
from rocal.tensor import Batch
from rocal.types import Device, DType, Layout, MemoryType, Status

_TIMING_COUNTERS = ("read_thread_seconds", "work_thread_seconds", "next_seconds", "copy_seconds")


class TimingInfo(NamedTuple):
    """In microseconds. The first two are summed over the threads."""

    load_time: int  # Reading files.
    decode_time: int  # Decoding on the CPU, and the ops that run there in the same pass.
    process_time: int  # The caller's planning of batches, and waiting for them.
    transfer_time: int  # Copying images out.


class Pipeline(CorePipeline, BatchGetters, DetectionGetters, ParameterCalls, StoringCalls):
    """A graph of ops, and the threads and device that run it. One loop over it is one epoch.

    Args:
        batch_size: Samples in a batch.
        num_threads: Native threads. 0 is one for each core that the process may use, divided among
            the ranks on its machine.
        device: "auto" (a GPU if one can be used), "cpu" or "gpu". `rocal_cpu` is rocAL's way to
            say the last two.
        device_id: Which GPU: by default the first, or in a distributed job the rank's own. A CPU
            pipeline uses it only for rocAL's copies to device addresses.
        seed: Decides random draws, and the order within a shard.
        prefetch_queue_depth: Batches to have ready. A few more are in the making.
        on_error: "raise", or "skip" to put another sample in a bad one's place.
        max_skipped: With "skip", how many distinct bad samples to bear before raising.
        read_timeout: Seconds to wait for a read that has stalled. None waits for ever.
        optimize: False runs each node on its own. The results are the same.
        distributed: True gives each rank of a job its own shard of every reader. A torch process
            group shares the data among its members, and False has each rank read all of it. A job
            of several ranks must give this or a reader's `shard_id`. See docs/distributed.md.

    `tensor_layout`, `tensor_dtype`, `reverse_channels`, `mean`, `std` and `output_memory_type` are
    for rocAL's iterators and copy calls: see docs/rocal-calls.md. The remaining arguments are hints
    that never affect results.
    """

    def __init__(
        self,
        batch_size: int = -1,
        num_threads: int = 0,
        device_id: int | None = None,
        seed: int = 1,
        exec_pipelined: bool = True,
        prefetch_queue_depth: int = 2,
        exec_async: bool = True,
        bytes_per_sample: int = 0,
        rocal_cpu: bool | None = None,
        max_streams: int = -1,
        default_cuda_stream_priority: int = 0,
        tensor_layout: Layout | str | None = None,
        reverse_channels: bool = False,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        tensor_dtype: DType | str | None = None,
        output_memory_type: MemoryType | str | None = None,
        *,
        enable_checkpointing: bool = False,
        device: Device | str = "auto",
        on_error: str = "raise",
        max_skipped: int | None = None,
        read_timeout: float | None = 600.0,
        optimize: bool = True,
        distributed: bool | object | None = None,
    ) -> None:
        chosen = Device._parse(device, "device")
        if rocal_cpu is not None:
            implied = Device.CPU if flag("rocal_cpu", rocal_cpu) else Device.GPU
            if chosen not in (Device.AUTO, implied):
                raise ArgumentError(f"rocal_cpu={rocal_cpu} contradicts device={device!r}")
            chosen = implied
        if on_error not in ("raise", "skip"):
            raise ArgumentError(f"on_error must be 'raise' or 'skip', not {on_error!r}")
        if max_skipped is not None and on_error != "skip":
            raise ArgumentError('max_skipped needs on_error="skip"')
        if device_id is not None:
            least_id = -math.inf if chosen == Device.CPU else 0  # Scripts say -1 for no GPU.
            device_id = max(integer("device_id", device_id or 0, least_id), 0)
        timeout = math.inf if read_timeout is None else number("read_timeout", read_timeout, 1e-3)
        settings = Settings(
            batch_size=integer("batch_size", batch_size, 1, 2**24),
            num_threads=integer("num_threads", num_threads, 0, 4096),
            device=chosen,
            device_id=device_id,
            seed=integer("seed", seed),
            prefetch_queue_depth=integer("prefetch_queue_depth", prefetch_queue_depth, 1, 1024),
            skip=on_error == "skip",
            max_skipped=None if max_skipped is None else integer("max_skipped", max_skipped, 0),
            read_timeout=timeout,
            optimize=flag("optimize", optimize),
            group=Group.parse(distributed),
            unsharded=distributed is False,
        )
        conversion = Conversion.of_pipeline(
            tensor_layout, tensor_dtype, reverse_channels, mean, std
        )
        super().__init__(settings)
        self.compat = RocalState(self.engine, conversion)
        self._memory_type = None
        if output_memory_type:
            self._memory_type = MemoryType._parse(output_memory_type, "output_memory_type")
        self._arguments = {
            "batch_size": settings.batch_size,
            "num_threads": settings.num_threads,
            "device": chosen,
            "device_id": device_id,
            "prefetch_queue_depth": settings.prefetch_queue_depth,
            "on_error": on_error,
            "max_skipped": settings.max_skipped,
            "read_timeout": None if read_timeout is None else timeout,
            "optimize": settings.optimize,
            "distributed": distributed if isinstance(distributed, bool | None) else "a group",
            "tensor_layout": conversion.layout,
            "tensor_dtype": conversion.dtype,
            "reverse_channels": conversion.reverse_channels,
            "mean": None if mean is None else np.ravel(mean).astype(float).tolist(),
            "std": None if std is None else np.ravel(std).astype(float).tolist(),
            "output_memory_type": self._memory_type,
        }
        # rocAL's scripts read these.
        self._batch_size = settings.batch_size
        self._multiplier = list(conversion.multiplier)
        self._offset = list(conversion.offset)
        self._reverse_channels = conversion.reverse_channels
        self._tensor_layout = conversion.layout or Layout.NCHW
        self._tensor_dtype = conversion.dtype or DType.FLOAT32

    def __getstate__(self) -> dict[str, Any]:
        """The state for a copy or a pickle. Even a shallow copy gets a position of its own."""
        engine = copy.copy(self.engine)
        return vars(self) | {"engine": engine, "compat": RocalState(engine, self.compat.conversion)}

    def __iter__(self) -> Iterator[Batch]:
        for node in self.engine.program.outputs:
            info = Edge(node).info
            if info.channels and self.compat.conversion.left_to_do(node).changes(info):
                raise GraphError(
                    "Pipeline's tensor_layout, tensor_dtype, reverse_channels, mean and std are "
                    f"for rocAL's iterators, and would change {node}. Give them to an op instead, "
                    "such as fn.crop_mirror_normalize"
                )
        return super().__iter__()

    def rocal_run(self) -> int:
        """Moves to the next batch, which is always full. Not 0 at the end of the epoch."""
        return Status.OK if self.compat.advance(lambda: True) else Status.RUNTIME_ERROR

    def run(self) -> TensorList | None:
        """The next batch's tensors, or None at the end of the epoch."""
        return self.compat.advance(self.get_output_tensors)

    def rocal_reset_loaders(self) -> None:
        """Starts the next epoch, unless the present one has not begun."""
        if self.engine.cursor.taken or self.is_empty():
            self.engine.seek(self.engine.cursor.epoch + 1, 0)

    def rocal_release(self) -> None:
        self.compat.latest = None
        self.close()

    def timing_info(self) -> TimingInfo:
        """Where the time has gone so far."""
        stats = self.stats()
        return TimingInfo(*(round(1e6 * stats.get(name, 0)) for name in _TIMING_COUNTERS))

    def get_handle(self) -> Self:
        """The pipeline itself: there is no C context behind it."""
        return self

    def define_graph(self) -> NoReturn:
        """Raises, as in rocAL."""
        raise NotImplementedError("declare ops inside `with pipe:`, or in a @pipeline_def function")

    def get_remaining_images(self) -> int:
        """The samples that are left in this epoch, filler included."""
        return (len(self) - self.engine.cursor.step) * self._batch_size

    def is_empty(self) -> bool:
        return self.engine.at_end()

    def get_last_batch_padded_size(self) -> int:
        return -self.engine.sampler.length % self._batch_size
