"""What rocAL's iterators share, whatever kind of array they yield."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from rocal._copy_out import region_of
from rocal._dtypes import Array
from rocal.compat.conversion import Conversion
from rocal.compat.pipeline import Pipeline
from rocal.compat.tensor import PaddedTensor
from rocal.errors import ArgumentError
from rocal.graph.arguments import flag, integer
from rocal.graph.info import is_planar
from rocal.graph.node import Edge
from rocal.types import DType, LastBatch, Layout


class BatchIterator(Iterator[Any], ABC):
    """Yields (outputs, labels). Each batch is new memory, which later ones never overwrite.

    Images are converted as the arguments say, or else as the pipeline was told.
    """

    _resets_itself = False  # Whether the end of an epoch starts the next, without a `reset()`.
    _yields_labels = True

    def __init__(
        self,
        pipeline: Pipeline,
        tensor_layout: Layout | str | None = None,
        reverse_channels: bool | None = None,
        multiplier: Sequence[float] | None = None,
        offset: Sequence[float] | None = None,
        tensor_dtype: DType | str | None = None,
        device: str | None = "cpu",
        device_id: int = 0,
        display: bool = False,
    ) -> None:
        engine = pipeline.engine
        self.loader = pipeline
        self.batch_size = engine.settings.batch_size
        wanted = pipeline.compat.conversion.override(
            tensor_layout, tensor_dtype, reverse_channels, multiplier, offset
        )
        self._conversions = [wanted.left_to_do(node) for node in engine.program.outputs]
        self._cuts_filler = engine.sampler.sampling.last_batch_policy == LastBatch.PARTIAL
        self._max_steps = math.inf
        self._use_device(device, device_id)
        self._display = flag("display", display)
        if self._display and not any(Edge(node).info.channels for node in engine.program.outputs):
            raise ArgumentError("display=True needs an output that is images")

    def __len__(self) -> int:
        return int(min(len(self.loader), self._max_steps))

    def __iter__(self) -> "BatchIterator":
        if self._has_ended():
            self.reset()
        return self

    def __next__(self) -> Any:
        if self._has_ended() or (batch := self.loader.compat.advance(self._current)) is None:
            if self._resets_itself:
                self.reset()
            raise StopIteration
        return batch

    def next(self) -> Any:
        return self.__next__()

    def reset(self) -> None:
        self.loader.rocal_reset_loaders()

    def _current(self) -> Any:
        """What to yield for the current batch, which does not count as taken yet."""
        engine, rows = self.loader.engine, self.batch_size
        tensors = self.loader.get_output_tensors()
        if self._cuts_filler:
            rows -= engine.sampler.padding(engine.cursor.step)
        pairs = zip(tensors, self._conversions, strict=True)
        outputs = [self._deliver(tensor, conversion)[:rows] for tensor, conversion in pairs]
        if self._display:
            _write_pictures(next(tensor for tensor in tensors if tensor.info.channels), rows)
        return (outputs, *self._targets(rows)) if self._yields_labels else outputs

    def _use_device(self, device: object, device_id: int) -> None:
        """Notes where batches are to go, for a framework that has devices."""

    def _end_after(self, size: int) -> None:
        if (size := integer("size", size or 0)) > 0:  # Scripts say 0 or -1 for the whole shard.
            self._max_steps = -(-size // self.batch_size)

    def _has_ended(self) -> bool:
        return self.loader.engine.cursor.step >= self._max_steps or self.loader.is_empty()

    def _targets(self, rows: int) -> tuple[Any, ...]:
        """What follows the outputs in a batch."""
        if "labels" not in self.loader.compat.published:
            return (None,)
        one_hot = self.loader.compat.one_hot_labels()
        labels = self.loader.compat.labels()[:rows] if one_hot is None else one_hot[None, :rows]
        return (self._from_numpy(labels),)

    def _deliver(self, tensor: PaddedTensor, conversion: Conversion) -> Any:
        if not (images := tensor._output.images):
            values = tensor.numpy()
            return values if tensor.info.dtype == DType.STR else self._from_numpy(values)
        if not conversion.changes(tensor.info) and (shared := self._share(tensor)) is not None:
            return shared
        assert conversion.layout
        assert conversion.dtype
        array = self._empty(tensor._padded_shape(conversion.layout), conversion.dtype)
        scaling = conversion.scaling(images.format.channels)
        tensor._copy_images(region_of(array), conversion.layout, *scaling)
        return array

    @abstractmethod
    def _share(self, tensor: PaddedTensor) -> Any:
        """The padded batch without a copy, or None if it is on another device."""

    @abstractmethod
    def _empty(self, shape: tuple[int, ...], dtype: DType) -> Any:
        """A new array of the framework's, for converted images to be written into."""

    @abstractmethod
    def _from_numpy(self, values: Array) -> Any:
        """An array of the host's as the framework's own, on the iterator's device."""


class ClassificationIterator(BatchIterator):
    """Takes the arguments that rocAL's iterators for classification have in every framework."""

    def __init__(
        self,
        pipelines: Pipeline | Sequence[Pipeline],
        size: int = 0,
        auto_reset: bool = False,
        fill_last_batch: bool = True,
        dynamic_shape: bool = False,
        last_batch_padded: bool = False,
        display: bool = False,
        device: str = "cpu",
        device_id: int = 0,
    ) -> None:
        """`fill_last_batch=False` cuts the filler off, and `size` ends an epoch with the batch that
        reaches so many samples. `auto_reset`, `dynamic_shape` and `last_batch_padded` are ignored.
        """
        pipelines = [pipelines] if isinstance(pipelines, Pipeline) else pipelines
        if len(pipelines) != 1:
            raise ArgumentError(f"an iterator takes one pipeline, not {len(pipelines)}")
        super().__init__(pipelines[0], device=device, device_id=device_id, display=display)
        self._cuts_filler = self._cuts_filler or not flag("fill_last_batch", fill_last_batch)
        self._end_after(size)


def _write_pictures(images: PaddedTensor, rows: int) -> None:
    """For display=True: saves each image as ROW_train.png in the working directory.

    A sequence's frames go one below another.
    """
    import cv2

    for row in range(rows):
        channel_axis = -4 if images.info.layout == Layout.NCFHW else -3
        pixels = images[row]
        if is_planar(images.info.layout):
            pixels = np.moveaxis(pixels, channel_axis, -1)
        pixels = pixels.reshape(-1, *pixels.shape[-2:])
        if pixels.dtype != np.uint8:
            pixels = cv2.normalize(
                pixels.astype(np.float32), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U
            )
        _, picture = cv2.imencode(".png", np.atleast_3d(pixels)[..., ::-1])
        Path(f"{row}_train.png").write_bytes(picture.tobytes())
