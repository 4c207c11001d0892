"""Pipeline and pipeline_def."""

import functools
import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any, overload

from rocal.compat.conversion import Conversion
from rocal.compat.pipeline import RocalPipeline
from rocal.core.ranks import Group
from rocal.core.settings import Settings
from rocal.errors import ArgumentError
from rocal.graph.arguments import flag, integer, number
from rocal.types import Device, DType, Layout, MemoryType

__all__ = ["Pipeline", "pipeline_def"]


class Pipeline(RocalPipeline):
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
    for rocAL's iterators and copy calls: see docs/migrating.md. The remaining arguments are hints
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
        settings = Settings(
            batch_size=integer("batch_size", batch_size, 1, 2**24),
            num_threads=integer("num_threads", num_threads, 0, 4096),
            device=chosen,
            device_id=device_id,
            seed=integer("seed", seed),
            prefetch_queue_depth=integer("prefetch_queue_depth", prefetch_queue_depth, 1, 1024),
            skip=on_error == "skip",
            max_skipped=None if max_skipped is None else integer("max_skipped", max_skipped, 0),
            read_timeout=math.inf
            if read_timeout is None
            else number("read_timeout", read_timeout, 1e-3),
            optimize=flag("optimize", optimize),
            group=Group.parse(distributed),
            unsharded=distributed is False,
        )
        conversion = Conversion.of_pipeline(
            tensor_layout, tensor_dtype, reverse_channels, mean, std
        )
        super().__init__(settings, conversion, output_memory_type)


Factory = Callable[..., Pipeline]


@overload
def pipeline_def(function: Callable[..., Any], /, **defaults: Any) -> Factory: ...
@overload
def pipeline_def(**defaults: Any) -> Callable[[Callable[..., Any]], Factory]: ...
def pipeline_def(
    function: Callable[..., Any] | None = None, /, **defaults: Any
) -> Factory | Callable[[Callable[..., Any]], Factory]:
    """Turns a function that declares a graph into one that returns its pipeline, not yet built.

    What the function returns becomes the outputs. The decorator's keywords go to Pipeline. A call's
    keywords go to the function if it names them, and else to Pipeline, over the decorator's.
    """
    if function is None:
        return lambda function: pipeline_def(function, **defaults)
    parameters = inspect.signature(function).parameters
    if any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values()):
        raise TypeError("a @pipeline_def function cannot take **kwargs: Pipeline gets those")

    @functools.wraps(function)
    def factory(*args: Any, **keywords: Any) -> Pipeline:
        own = {key: keywords.pop(key) for key in list(keywords) if key in parameters}
        options = defaults | keywords
        options.pop("debug", None)  # rocAL discards it too.
        with Pipeline(**options) as pipeline:
            outputs = function(*args, **own)
        if outputs is not None:
            pipeline.set_outputs(*(outputs if isinstance(outputs, tuple | list) else [outputs]))
        return pipeline

    return factory
