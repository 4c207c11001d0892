"""Turns the steps that one batch's ops on arrays have planned into tasks, as they are wanted."""

from collections.abc import Mapping, Sequence

import numpy as np

from rocal import _native, limits
from rocal._dtypes import STORAGE, Array
from rocal.backends.arrays import MAX_SOURCES, Arrays, ArrayTask, starts_of
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.tasks import Images
from rocal.backends.waiting import Work
from rocal.graph.array_steps import ArrayValue, HostArrays, ImageArrays, KernelStep, ReadStep
from rocal.graph.node import Node
from rocal.graph.ordering import inputs_first
from rocal.graph.ragged import Ragged
from rocal.graph.rows import Rows

_OPERANDS = 1 + MAX_SOURCES
_TYPES = {name: number for number, name in enumerate(_native.NUMBER_TYPES)}


class ArrayPlan:
    """The arrays of one batch that have been made, or will be by the present wave."""

    def __init__(self, backend: Backend, rows: Rows, images: Mapping[Node, Images]) -> None:
        self._backend, self._rows, self._images = backend, rows, images
        self._places: dict[ArrayValue, Arrays] = {}
        self._steps: list[KernelStep] = []  # For the wave to run, sources first.

    def prepare(self, wanted: Sequence[Node]) -> Work[list[Node]]:
        """Finds the steps that some nodes' results need, and waits for those that read.

        A result that is only read becomes its node's value now. Returns the other nodes.
        """
        self._steps, values = [], self._rows.values
        for node in dict.fromkeys(wanted):
            if (result := values[node]) not in self._places:
                for value in inputs_first(result, self._unplanned_sources):
                    self._places[value] = yield from self._lay_out(value)
            if (read := self._places[result].host) is not None:
                values[node] = _as_planned(node, read, result.shapes)
        return [node for node in dict.fromkeys(wanted) if isinstance(values[node], ArrayValue)]

    def tasks(self, wanted: Sequence[Node], is_last: bool) -> list[ArrayTask]:
        """A later wave may need any step again, so only the last uses scratch memory."""
        results = {self._rows.values[node] for node in wanted}
        for step in self._steps:
            if step in results or not is_last:
                self._store(self._places[step])
        return [self._task(step) for step in self._steps]

    def batches(self, node: Node) -> list[Array | Buffer]:
        """A finished result's bytes, for each batch."""
        buffers = self._places[self._rows.values[node]].buffers
        return [each if self._backend.on_gpu else each.array() for each in buffers]

    def on_host(self, node: Node) -> Array | Ragged:
        """A finished result, in the form that planning's own values have."""
        value = self._rows.values[node]
        parts = [self._backend.on_host(each) for each in self._places[value].buffers]
        flat = (np.concatenate(parts) if parts[1:] else parts[0]).view(STORAGE[value.dtype])
        return _as_planned(node, flat, value.shapes)

    def _lay_out(self, value: ArrayValue) -> Work[Arrays]:
        self._check_size(value)
        sample_bytes = value.counts * STORAGE[value.dtype].itemsize
        place = Arrays(starts_of(sample_bytes), sample_bytes)
        if isinstance(value, KernelStep):
            self._steps.append(value)
        elif isinstance(value, ReadStep):
            place.host = yield from value.read(self._backend)
        elif isinstance(value, ImageArrays):
            images = self._images[value.images]
            assert images.buffer
            place.offsets, place.buffers = images.address + images.offsets, [images.buffer]
        else:
            assert isinstance(value, HostArrays)
            place.host = np.ascontiguousarray(value.flat)
            if value.shared:
                place.offsets[:] = 0
        return place

    def _unplanned_sources(self, value: ArrayValue) -> list[ArrayValue]:
        sources = value.sources if isinstance(value, KernelStep) else ()
        for source in sources:
            source.node = source.node or value.node
        return [source for source in sources if source not in self._places]

    def _check_size(self, value: ArrayValue) -> None:
        assert value.node
        sizes = value.shapes.prod(axis=1, dtype=float) * STORAGE[value.dtype].itemsize
        if (too_large := sizes > limits.current().target_bytes).any():
            limit = limits.current()._describe("target_bytes")
            self._rows.seen_by(value.node).refuse_where(
                too_large,
                lambda row: f"an array of shape {value.shapes[row].tolist()} is past {limit}",
                "Make the result smaller",
                graph_at_fault=value.node.info.shape == tuple(value.shapes[0]),
            )

    def _store(self, place: Arrays) -> None:
        """Gives each batch of a group a buffer of its own."""
        shape = self._rows.batches, -1
        sizes, offsets = place.sample_bytes.reshape(shape).sum(axis=1), place.offsets.reshape(shape)
        place.buffers = [self._backend.new_buffer(nbytes) for nbytes in sizes.tolist()]
        offsets += np.array([[each.address] for each in place.buffers]) - offsets[:, :1]

    def _task(self, step: KernelStep) -> ArrayTask:
        widths = [
            each.shape[1] if np.ndim(each) == 2 else 1 for each in map(np.asarray, step.sizes)
        ]
        column = 2 * _OPERANDS + len(step.numbers)
        table = np.zeros((len(step.shapes), column + sum(widths)), np.int64)
        types = [_TYPES[each.dtype] for each in (step, *step.sources)]
        table[:, _OPERANDS : _OPERANDS + len(types)] = types
        for place, number in enumerate(step.numbers, 2 * _OPERANDS):
            table.view(np.float64)[:, place] = number
        for width, size in zip(widths, step.sizes, strict=True):
            table.T[column : column + width] = np.transpose(size)
            column += width
        sources = tuple(self._places[source] for source in step.sources)
        assert step.node
        target = self._places[step]
        return ArrayTask(step.node.name, step.kernel, table, sources, target, step.work_bytes)


def _as_planned(node: Node, flat: Array, shapes: Array) -> Array | Ragged:
    shape = node.info.shape
    return Ragged(flat, shapes) if shape is None else flat.reshape(len(shapes), *shape)
