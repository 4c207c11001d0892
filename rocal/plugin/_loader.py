"""What the loaders share, whatever framework they serve."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, cast

from rocal._dtypes import Array
from rocal.backends.memory import Buffer
from rocal.core.pipeline import Loop
from rocal.errors import ArgumentError, DataError, GraphError
from rocal.graph.arguments import flag
from rocal.graph.outline import Outline, arrange_batch, keys_of
from rocal.pipeline import Pipeline
from rocal.plugin._form import Form, form_of
from rocal.tensor import Batch, Tensor

Shapes = Sequence[Sequence[int | None] | None] | Mapping[Any, Any]


class Loader(ABC):
    """Loops over a pipeline, and gives each batch in a framework's own types."""

    def __init__(
        self,
        pipeline: Pipeline,
        *,
        names: Sequence[str] | None = None,
        valid: bool = False,
        shapes: Shapes | None = None,
        device: Any = None,
    ) -> None:
        check_is_pipeline(pipeline)
        self.pipeline = pipeline
        self.batch_size = pipeline.engine.settings.batch_size
        self._outputs = pipeline.engine.program.outputs
        self._valid = flag("valid", valid)
        outline = pipeline.engine.graph.outline
        self._outline = _with_keys(outline, names, self._valid)
        shapes = _shape_of_each(shapes, outline)
        self._stated = [None if shape is None else Form.stated(shape) for shape in shapes]
        self._forms: list[Form] = []
        self._device = None if device is None else self._checked_device(device)
        self._check_filler()

    def __len__(self) -> int:
        """The number of batches in an epoch."""
        return len(self.pipeline)

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Any]:
        """One epoch. Which one is settled when its first batch is taken."""
        return _Epoch(self.pipeline, self._convert)

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop this epoch. A position just loaded within it is kept."""
        self.pipeline.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        return self.pipeline.state_dict()

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.pipeline.load_state_dict(state)

    def _checked_device(self, device: Any) -> Any:
        """The framework's own object for a `device` that the user has given."""
        return device

    def _check_filler(self) -> None:
        """Refuses to repeat samples that the user has not asked for and could not tell apart."""
        sampler = self.pipeline.engine.sampler
        if sampler.forces_filler and not self._valid:
            raise GraphError(
                f"{self.pipeline.engine.program.reader} has too few samples to give each of its "
                f"{sampler.sampling.num_shards} shards one in every step, so some would come "
                "twice. Pass valid=True to the loader and leave those rows out of your metrics, or "
                "accept the repeats by giving the reader pad_last_batch=True. For training, "
                'last_batch_policy="drop" leaves that step out'
            )

    def _convert(self, batch: Batch) -> Any:
        self._check_filler()  # An iterable's length shows only at its end.
        for node, tensor, form in zip(self._outputs, batch, self._stated, strict=True):
            if form and (shape := form.first_mismatch(tensor.shapes)) is not None:
                raise DataError(
                    f"{node} gave a sample of shape {shape}, not {list(form.shape or ())}"
                )
        # A batch of mixed sizes settles the question without a look at every file.
        self._forms = self._forms or [
            form or form_of(node, scan=tensor._dense_shape is not None)
            for node, tensor, form in zip(self._outputs, batch, self._stated, strict=True)
        ]
        values = [self._value(*pair) for pair in zip(batch, self._forms, strict=True)]
        return self._pack(values + ([self._from_numpy(batch.valid)] if self._valid else []))

    def _pack(self, values: list[Any]) -> Any:
        return arrange_batch(self._outline, iter(values))

    @abstractmethod
    def _value(self, tensor: Tensor, form: Form) -> Any:
        """One output of a batch, in the framework's own types."""

    @abstractmethod
    def _from_numpy(self, values: Array) -> Any:
        """An array of the host's as the framework's tensor, on the loader's device."""


class _Epoch(Iterator[Any]):
    """A loop over one epoch, which begins only when its first batch is taken.

    Trainers make iterators early, and make some that they never use. Those must not move the
    pipeline.
    """

    def __init__(self, pipeline: Pipeline, convert: Callable[[Batch], Any]) -> None:
        self._pipeline, self._convert = pipeline, convert
        self._loop: Loop | None = None

    def __next__(self) -> Any:
        if self._loop is None:
            loop = cast(Loop, iter(self._pipeline))
            self._loop, loop.convert = loop, self._convert
        # With the built-in next(), a signal handler could run as it returns, and the batch would
        # be lost. See Engine.take.
        return self._loop.__next__()


def check_is_pipeline(pipeline: object) -> None:
    if not isinstance(pipeline, Pipeline):
        raise ArgumentError(f"expected a Pipeline, not {type(pipeline).__name__}")


def may_share_gpu_memory() -> bool:
    """Whether a loader on this thread may hand out the pipeline's GPU memory, and not a copy.

    Before it reuses shared memory, the pipeline asks whether all of the GPU's work is done. That
    would abort a CUDA graph that another thread is capturing, as XLA and torch.compile do on the
    main thread. So a loader on a background thread, which can afford to wait, hands out copies.
    """
    return threading.current_thread() is threading.main_thread()


def from_gpu(tensor: Tensor, share: Callable[[Tensor], Any], copy: Callable[[Any], Any]) -> Any:
    """A framework's array for a GPU tensor that has not been handed to the user.

    `share` takes the tensor by DLPack. `copy` copies the resulting array, and waits until that is
    done.
    """
    if may_share_gpu_memory():
        return share(tensor)
    copied, buffer = copy(share(tensor)), tensor._output.data
    assert isinstance(buffer, Buffer)
    buffer.shared = False  # Nothing can read this memory any more.
    return copied


def _with_keys(outline: Outline, names: Any, valid: bool) -> Outline:
    """The nesting of a loader's batches: that of the outputs, with any `names` and `valid`
    added."""
    assert outline is not None
    if names is None and not isinstance(outline, dict):
        return (*outline, None) if valid else outline
    if isinstance(outline, dict):
        if names is not None:
            raise ArgumentError("the pipeline's outputs are a dict already: leave out names")
        names, items = list(outline), list(outline.values())
    else:
        items = list(outline)
        all_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
        if not all_text or len(names) != len(items):
            raise ArgumentError(
                f"names must be a list of {len(items)} str, one an output, not {names!r}"
            )
    keys = [*names, "valid"] if valid else list(names)
    if len(set(keys)) < len(keys):
        raise ArgumentError(f"a batch cannot have the same key twice: {keys}")
    return dict(zip(keys, [*items, None], strict=False))


def _shape_of_each(shapes: Any, outline: Outline) -> Sequence[Any]:
    """A loader's `shapes`, as a shape or None for each output.

    A dict names each output by its own key, however deeply that output is nested.
    """
    last_keys = [key[-1] for key in keys_of(outline)]
    if isinstance(shapes, Mapping) and shapes.keys() <= set(last_keys):
        return [shapes.get(key) for key in last_keys]
    if shapes is None:
        return [None] * len(last_keys)
    if not isinstance(shapes, list | tuple) or len(shapes) != len(last_keys):
        raise ArgumentError(f"shapes must have a shape or None for each output, not {shapes!r}")
    return shapes
