"""Hands batches to PyTorch: with TorchLoader, or through rocAL's iterators.

Those yield (outputs, labels), with each output at its padded size. For them, any `device` but "cpu"
puts the tensors on a GPU: the one that it names, as "cuda:1" does, or else `device_id`.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from rocal._dlpack import HOST
from rocal._dtypes import Array
from rocal._public import publish
from rocal.compat.conversion import Conversion
from rocal.compat.iterator import BatchIterator, ClassificationIterator
from rocal.compat.tensor import PaddedTensor
from rocal.errors import ArgumentError
from rocal.graph.ragged import Ragged
from rocal.pipeline import Pipeline
from rocal.plugin import _lightning
from rocal.plugin._form import Form
from rocal.plugin._loader import Loader, from_gpu, may_share_gpu_memory
from rocal.tensor import Tensor
from rocal.types import DType

__all__ = [
    "ROCALAudioIterator",
    "ROCALClassificationIterator",
    "ROCALGenericIterator",
    "ROCALNumpyIterator",
    "TorchLoader",
]
publish(__name__)


class TorchLoader(Loader):
    """Takes a DataLoader's place: it yields a tuple with a torch.Tensor for each output.

    The tensors share the batch's memory, and may be used on any stream. An output whose samples
    may differ in shape is a list of views of one block, and text is a list of str.

    Args:
        names: A key for each output, to yield dicts.
        valid: Adds a last item, or the key "valid": a bool for each row, as in `Batch.valid`.
        shapes: For each output, None or a sample's shape, with None for the sides that vary.
            It says what the graph cannot, such as that all of a source's arrays are alike.
        device: Where to put the tensors. By default they stay on the pipeline's device, or go to
            the CPU if this PyTorch cannot use a GPU.
    """

    batch_sampler = None  # Lightning expects it of anything with a sampler.
    # Whether a loaded state's step has a new number, because the ranks or the batch size changed.
    _renumbered = False
    # Under Lightning: this rank's seeds when they were compared, and whether all ranks had them.
    _compared_seeds: tuple[int, int | None] | None = None
    _shared_seed: bool | None = None

    @property
    def sampler(self) -> Any:
        """Has `set_epoch`, which Lightning and distributed scripts call here."""
        try:
            len(self)
        except TypeError:  # Lightning has by then taken a batch, which set_epoch would lose.
            return None
        return SimpleNamespace(set_epoch=self._begin_epoch)

    def state_dict(self) -> dict[str, Any]:
        state = super().state_dict()
        if self._shared_seed is not None and self._compared_seeds == self._seeds():
            state["shared_seed"] = self._shared_seed
        return state

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._renumbered = self.pipeline.engine.cursor.step != int(state["step"])

    def _begin_epoch(self, epoch: int) -> None:
        """Lightning calls this on every rank before each epoch, and after it has loaded a state."""
        self.set_epoch(epoch)
        trainer = _lightning.calling_trainer()
        if trainer is None or not trainer.training:
            return
        if self._renumbered and trainer.fit_loop.restarting:
            _lightning.correct_batch_count(trainer, self.pipeline)
        self._renumbered = False
        # Lightning saves only rank 0's state, so that must say whether the ranks share its seeds.
        if self._compared_seeds is None:
            self._compared_seeds = self._seeds()
            self._shared_seed = _lightning.ranks_agree(trainer, self.pipeline, self._seeds())

    def _seeds(self) -> tuple[int, int | None]:
        engine = self.pipeline.engine
        return engine.settings.seed, engine.sampler.sampling.order_seed

    def _checked_device(self, device: Any) -> Any:
        try:
            return torch.device("cuda" if device == "gpu" else device)
        except (RuntimeError, TypeError):
            raise ArgumentError(f"device must name a torch.device, not {device!r}") from None

    def _value(self, tensor: Tensor, form: Form) -> Any:
        if tensor.info.dtype == DType.STR:
            return tensor._texts
        if tensor.__dlpack_device__() != HOST and torch.cuda.is_available():
            block = from_gpu(
                tensor._flattened() if form.ragged else tensor, _shared, _finished_copy
            )
        else:
            block = torch.from_numpy(tensor._elements()).view(getattr(torch, tensor.info.dtype))
            block = block if form.ragged else block.view(tensor._shape())
        if self._device is not None:
            block = block.to(self._device)
        if not form.ragged:
            return block
        shapes = tensor.shapes
        pieces = block.split(shapes.prod(axis=1).tolist())
        return [piece.view(shape) for piece, shape in zip(pieces, shapes.tolist(), strict=True)]

    def _from_numpy(self, values: Array) -> Any:
        device, backend = self._device, self.pipeline.engine.backend
        if device is None and backend.on_gpu and torch.cuda.is_available():
            device = torch.device("cuda", backend.device[1])
        # Pageable memory is read before this returns, and the stream is not waited for.
        return torch.from_numpy(values).to(device, non_blocking=True)


def _shared(tensor: Tensor) -> Any:
    """Takes a batch as a capsule. It is complete already, so PyTorch need not name a stream."""
    return torch.from_dlpack(tensor.__dlpack__())


def _finished_copy(shared: Any) -> Any:
    copied = shared.clone()
    torch.cuda.current_stream(copied.device).synchronize()
    return copied


def _padded_items(lists: list[Array], width: int) -> Array:
    """Some samples' lists as one array of [samples, the longest list, width], padded with zeros."""
    items = Ragged.of_arrays([each.reshape(-1, width) for each in lists])
    return items.padded(items.shapes.max(axis=0), 0)


class _TorchIterator(BatchIterator):
    """Delivers torch tensors, on the device that it was given."""

    _resets_itself = True

    def _use_device(self, device: object, device_id: int) -> None:
        kind, _, index = str(device).partition(":")
        self._gpu = None if kind == "cpu" else int(index or device_id)
        self._device = torch.device("cpu") if self._gpu is None else torch.device("cuda", self._gpu)

    def _targets(self, rows: int) -> tuple[Any, ...]:
        if any(name.startswith("ascii.") for name in self.loader.compat.published):
            return ([samples[:rows] for samples in self.loader.get_ascii_datas()],)
        if "padded_boxes" in self.loader.compat.published:
            boxes = _padded_items(self.loader.get_bounding_box_cords(), 4)
            labels = _padded_items(self.loader.get_bounding_box_labels(), 1).astype(np.int64)
            return self._from_numpy(boxes[:rows]), self._from_numpy(labels[:rows])
        return super()._targets(rows)

    def _share(self, tensor: Tensor) -> Any:
        device = tensor.__dlpack_device__()
        there = self._gpu == (None if device == HOST else device[1])
        shareable = there and (device == HOST or may_share_gpu_memory())
        return torch.from_dlpack(tensor) if shareable else None

    def _empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        return torch.empty(shape, dtype=getattr(torch, dtype), device=self._device)

    def _from_numpy(self, values: Array) -> Any:
        return torch.from_numpy(values).to(self._device, non_blocking=True)


class ROCALGenericIterator(_TorchIterator):
    """Yields (outputs, labels). Images are converted as its arguments say, or else as the
    pipeline's do."""


class ROCALClassificationIterator(ClassificationIterator, _TorchIterator):
    """Yields (outputs, labels). Images are converted as the pipeline's arguments say."""


class ROCALNumpyIterator(_TorchIterator):
    """Yields the outputs without labels."""

    _yields_labels = False

    def __init__(self, pipeline: Pipeline, device: str = "cpu", device_id: int = 0) -> None:
        super().__init__(pipeline, device=device, device_id=device_id)


class ROCALAudioIterator(_TorchIterator):
    """Yields (outputs, labels, sizes). Each output is padded with zeros to the batch's largest.

    `sizes` is int32 [N, 2], for the last output: its samples and channels, or its bins and frames.
    `size` ends an epoch with the batch that reaches so many samples. As in rocAL, `tensor_dtype`
    is not used, so it must be float32. `auto_reset` is ignored.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        tensor_dtype: DType | str = DType.FLOAT32,
        size: int = -1,
        auto_reset: bool = False,
        device: str = "cpu",
        device_id: int = 0,
    ) -> None:
        DType._parse(tensor_dtype, "tensor_dtype", [DType.FLOAT32])
        super().__init__(pipeline, device=device, device_id=device_id)
        self._end_after(size)

    def _deliver(self, tensor: PaddedTensor, conversion: Conversion) -> Any:
        if not tensor.info.is_numbers:
            return super()._deliver(tensor, conversion)
        flat, shapes = tensor._flattened(), tensor.shapes
        block = self._share(flat)
        block = self._from_numpy(flat.numpy()) if block is None else block
        largest = shapes.max(axis=0).tolist()
        if (shapes == largest).all():
            return block.view(len(shapes), *largest)
        padded = block.new_zeros(len(shapes), *largest)
        pieces = block.split(shapes.prod(axis=1).tolist())
        for target, piece, shape in zip(padded, pieces, shapes.tolist(), strict=True):
            target[tuple(map(slice, shape))] = piece.view(shape)
        return padded

    def _targets(self, rows: int) -> tuple[Any, ...]:
        shapes = self.loader.get_output_tensors()[-1].shapes[:rows, :2]
        sizes = np.ones((rows, 2), np.int32)
        sizes[:, : shapes.shape[1]] = shapes
        return *super()._targets(rows), torch.from_numpy(sizes)
