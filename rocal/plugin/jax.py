"""Hands batches to JAX: with JaxLoader, or through rocAL's iterator."""

from collections.abc import Iterator, Sequence
from typing import Any

import jax
import numpy as np

from rocal._dlpack import HOST
from rocal._dtypes import Array
from rocal.errors import ArgumentError, DataError
from rocal.graph.ragged import Ragged
from rocal.pipeline import Pipeline
from rocal.plugin._form import Form
from rocal.plugin._loader import Loader, from_gpu
from rocal.plugin.generic import ROCALGenericIterator
from rocal.tensor import Tensor
from rocal.types import DType, LastBatch

__all__ = ["JaxLoader", "ROCALJaxIterator"]


class JaxLoader(Loader):
    """Yields a tuple with a jax.Array for each output. One loop is one epoch.

    An output whose samples may differ in shape is a list of arrays, and text is a list of str.
    Unless jax_enable_x64 is set, float64 becomes float32, and int64 becomes int32 or, if a value
    does not fit, raises DataError.

    Args:
        names: A key for each output, to yield dicts.
        valid: Adds a last item, or the key "valid": a bool for each row, as in `Batch.valid`.
        shapes: For each output, None or a sample's shape, with None for the sides that vary.
            It says what the graph cannot, such as that all of a source's arrays are alike.
        device: A jax.Device, or a Sharding of the batch axis. By default a GPU pipeline's arrays
            stay on its GPU, and others go to JAX's default device.
    """

    def _checked_device(self, device: Any) -> Any:
        if not isinstance(device, jax.Device | jax.sharding.Sharding):
            raise ArgumentError(f"device must be a jax.Device or a Sharding, not {device!r}")
        spans_processes = not getattr(device, "is_fully_addressable", True)
        if spans_processes and self.pipeline.engine.sampler.uneven:
            raise ArgumentError(
                "a global array needs as many rows from each process, and their last batches may "
                'differ. Give the reader last_batch_policy="fill" or "drop"'
            )
        return device

    def _value(self, tensor: Tensor, form: Form) -> Any:
        if tensor.info.dtype == DType.STR:
            return tensor._texts
        if form.ragged:
            return self._list(tensor)
        dtype = np.dtype(tensor.info.dtype.value)
        on_gpu = tensor.__dlpack_device__() != HOST and jax.default_backend() == "gpu"
        if on_gpu and jax.dtypes.canonicalize_dtype(dtype) == dtype:
            return self._placed(from_gpu(tensor, jax.dlpack.from_dlpack, _finished_copy))
        return self._from_numpy(tensor._elements().view(dtype).reshape(tensor._shape()))

    def _list(self, tensor: Tensor) -> Any:
        if isinstance(self._device, jax.sharding.Sharding) and len(self._device.device_set) > 1:
            raise ArgumentError(
                "an output whose samples differ in shape cannot be sharded: give them one shape"
            )
        # By way of the host, as slicing a jax.Array compiles a kernel for each new shape.
        elements = _narrowed(tensor._elements().view(tensor.info.dtype.value))
        return jax.device_put(Ragged(elements, tensor.shapes).arrays(), self._device)

    def _from_numpy(self, values: Array) -> Any:
        return self._placed(_narrowed(values))

    def _placed(self, array: Any) -> Any:
        if isinstance(self._device, jax.sharding.Sharding):
            return jax.make_array_from_process_local_data(self._device, array)
        return jax.device_put(array, self._device)


def _finished_copy(shared: Any) -> Any:
    return shared.copy().block_until_ready()


def _narrowed(values: Array) -> Array:
    """Converts to the dtype that JAX will hold. JAX itself would let large integers wrap around."""
    narrow = values.astype(jax.dtypes.canonicalize_dtype(values.dtype), copy=False)
    if narrow is not values and values.dtype.kind != "f" and (narrow != values).any():
        raise DataError(
            f"{values[narrow != values][0]} does not fit in {narrow.dtype}, which JAX uses for "
            f'{values.dtype}: call jax.config.update("jax_enable_x64", True)'
        )
    return narrow


class ROCALJaxIterator(Iterator[list[Any]]):
    """Yields a flat list of arrays: the outputs at their padded size, and then any int32 labels.

    One pipeline gives [N, ...]. Several give [pipelines, N, ...], with each one's part on a device
    of its own if there are enough. With a `sharding` they give [pipelines * N, ...], placed as it
    says. Batches go by way of the host, which JaxLoader avoids.
    """

    def __init__(self, pipelines: Pipeline | Sequence[Pipeline], sharding: Any = None) -> None:
        listed = [pipelines] if isinstance(pipelines, Pipeline) else list(pipelines)
        sizes = {(len(each), each._batch_size, len(each.engine.graph.outputs)) for each in listed}
        if len(sizes) != 1:
            raise ArgumentError("give pipelines with the same steps, batch size and outputs")
        policies = {each.engine.sampler.sampling.last_batch_policy for each in listed}
        if LastBatch.PARTIAL in policies:
            raise ArgumentError(
                "JAX needs batches of one size: use LAST_BATCH_FILL or LAST_BATCH_DROP"
            )
        if not isinstance(sharding, jax.sharding.Sharding | None):
            raise ArgumentError(f"sharding must be a jax.sharding.Sharding, not {sharding!r}")
        self._iterators, self._sharding = list(map(ROCALGenericIterator, listed)), sharding

    def __len__(self) -> int:
        return len(self._iterators[0])

    def __iter__(self) -> "ROCALJaxIterator":
        for each in self._iterators:
            iter(each)
        return self

    def __next__(self) -> list[Any]:
        batches = [next(each) for each in self._iterators]
        flat = [[*outputs, *_as_labels(labels)] for outputs, labels in batches]
        return [self._joined(list(map(_narrowed, parts))) for parts in zip(*flat, strict=True)]

    def next(self) -> list[Any]:
        return self.__next__()

    def reset(self) -> None:
        for each in self._iterators:
            each.reset()

    def _joined(self, parts: list[Array]) -> Any:
        if self._sharding is not None:
            return jax.make_array_from_process_local_data(self._sharding, np.concatenate(parts))
        if len(parts) == 1:
            return jax.device_put(parts[0])
        if len(devices := jax.local_devices()) < len(parts):
            return jax.device_put(np.stack(parts))
        mesh = jax.sharding.Mesh(np.array(devices[: len(parts)]), ("pipelines",))
        return jax.device_put(
            np.stack(parts), jax.NamedSharding(mesh, jax.sharding.PartitionSpec("pipelines"))
        )


def _as_labels(labels: Array | None) -> list[Array]:
    return [] if labels is None else [labels.astype(np.int32)]
