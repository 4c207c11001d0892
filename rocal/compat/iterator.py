"""What rocAL's iterators share, whatever kind of array they yield."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from rocal._copy_out import copy_images, region_of
from rocal._dtypes import Array
from rocal.compat.conversion import Conversion
from rocal.compat.pipeline import RocalPipeline
from rocal.compat.tensor import PaddedTensor
from rocal.errors import ArgumentError
from rocal.graph.arguments import flag
from rocal.types import DType, LastBatch, Layout


def only(pipelines: RocalPipeline | Sequence[RocalPipeline]) -> RocalPipeline:
    if isinstance(pipelines, RocalPipeline):
        return pipelines
    if len(pipelines) != 1:
        raise ArgumentError(f"an iterator takes one pipeline, not {len(pipelines)}")
    return pipelines[0]


class BatchIterator(Iterator[Any], ABC):
    """Yields (outputs, labels). Each batch is new memory, which later ones never overwrite."""

    _resets_itself = False

    def __init__(
        self,
        pipeline: RocalPipeline,
        tensor_layout: Layout | str | None = None,
        reverse_channels: bool | None = None,
        multiplier: Sequence[float] | None = None,
        offset: Sequence[float] | None = None,
        tensor_dtype: DType | str | None = None,
        *,
        display: bool = False,
        fill_last_batch: bool = True,
    ) -> None:
        if display:
            raise ArgumentError("display=True is not supported: save the yielded images instead")
        self.loader = pipeline
        self.batch_size = pipeline._batch_size
        built = pipeline._verified()
        wanted = pipeline._conversion.override(
            tensor_layout, tensor_dtype, reverse_channels, multiplier, offset
        )
        self._conversions = [
            wanted.left_to_do(n, built.program.nodes) for n in built.program.outputs
        ]
        partial = built.sampler.sampling.last_batch_policy == LastBatch.PARTIAL
        self._cuts_filler = partial or not flag("fill_last_batch", fill_last_batch)

    def __len__(self) -> int:
        return len(self.loader)

    def __iter__(self) -> "BatchIterator":
        if self.loader.is_empty():
            self.reset()
        return self

    def __next__(self) -> Any:
        if (tensors := self.loader.run()) is None:
            if self._resets_itself:
                self.reset()
            raise StopIteration
        rows = self.batch_size
        if self._cuts_filler and self.loader.is_empty():
            rows -= self.loader.get_last_batch_padded_size()
        pairs = zip(tensors, self._conversions, strict=True)
        outputs = [self._deliver(tensor, conversion)[:rows] for tensor, conversion in pairs]
        one_hot = self.loader._one_hot_labels()
        labels = self.loader._labels()[:rows] if one_hot is None else one_hot[None, :rows]
        return outputs, self._from_numpy(labels)

    def next(self) -> Any:
        return self.__next__()

    def reset(self) -> None:
        self.loader.rocal_reset_loaders()

    def _deliver(self, tensor: PaddedTensor, conversion: Conversion) -> Any:
        if not (images := tensor._output.images):
            values = tensor.numpy()
            return values if tensor.info.dtype == DType.STR else self._from_numpy(values)
        if not conversion.changes(tensor.info) and (shared := self._share(tensor)) is not None:
            return shared
        assert conversion.layout
        assert conversion.dtype
        array = self._empty(tensor._padded_shape(conversion.layout), conversion.dtype)
        channels = images.format.channels
        copy_images(
            tensor._backend,
            images,
            region_of(array),
            conversion.layout,
            conversion.multiplier[:channels],
            conversion.offset[:channels],
            conversion.reverse_channels,
        )
        return array

    @abstractmethod
    def _share(self, tensor: PaddedTensor) -> Any:
        """The padded batch without a copy, or None if it is on another device."""

    @abstractmethod
    def _empty(self, shape: tuple[int, ...], dtype: DType) -> Any: ...

    @abstractmethod
    def _from_numpy(self, values: Array) -> Any: ...
