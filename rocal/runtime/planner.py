"""Takes one batch through a program: it starts the reads, plans the tasks, and has them run."""

import time
from collections.abc import Generator, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from rocal import limits
from rocal._dtypes import STORAGE, Array
from rocal.backends.base import Backend
from rocal.backends.memory import Buffer
from rocal.backends.some_rows import EarlierTry, outputs_of
from rocal.backends.tasks import BadSamples, Files, Images, PixelTask, PlaceTask, Task
from rocal.backends.waiting import Work
from rocal.compiler.caches import CachePlan
from rocal.compiler.program import Program
from rocal.errors import GraphError
from rocal.graph.actions import (
    Call,
    Compute,
    Dataset,
    FileField,
    FilesInRecords,
    ImageAction,
    Interleave,
    Read,
)
from rocal.graph.array_steps import ArrayValue
from rocal.graph.branches import Made, shares_of
from rocal.graph.info import sample_shapes
from rocal.graph.node import Edge, Node
from rocal.graph.ragged import Masks, Ragged, batch_bounds
from rocal.graph.rows import Rows
from rocal.graph.walk import ancestry, with_parts
from rocal.runtime.array_plan import ArrayPlan
from rocal.runtime.caching import Cache, Found
from rocal.runtime.image_plan import ImagePlan, check_frames
from rocal.runtime.outputs import Output
from rocal.runtime.scheduler import Stalled
from rocal.types import DType

_MADE = "made"  # A key of `Rows.kept`.


class _FirstWave(NamedTuple):
    """The images that a batch's first wave has made."""

    ids: Array  # The sample that each row holds, or -1.
    outputs: list[Images]
    largest: list[bytes]  # The sizes that it was padded to. If they change, all rows do.


class BatchPlan:
    """One try at a batch. It goes through the program's waves: each is planned, and then run."""

    def __init__(self, program: Program, backend: Backend, rows: Rows) -> None:
        self._program = program
        self._backend = backend
        self._rows = rows
        rows.unturned = program.unturned
        self._plan = ImagePlan(program, backend, rows)
        self._arrays = ArrayPlan(backend, rows, self._plan.images)
        self._placed: dict[Node, PlaceTask] = {}

    def run(self) -> Work[list[tuple[Output, ...]]]:
        """The outputs of each batch that the rows hold."""
        yield from self._run_waves(placing=True)
        return list(zip(*map(self._outputs, self._program.outputs), strict=True)) or [()]

    def _run_waves(self, placing: bool) -> Work[None]:
        """With `placing`, the numbers among the outputs go to the back end's device."""
        program, rows, plan = self._program, self._rows, self._plan
        for node, cache in program.caches.items():
            rows.turn_to(node)
            rows.values[node] = yield from self._look_up(cache)
        for wave in program.waves:
            for node, action in wave.planned:
                rows.turn_to(node)
                if node in program.arrays.on_device:
                    rows.values[node] = self._plan_on_device(node)
                elif isinstance(action, Compute):
                    drawing = action.drawing if node in program.only_outputs else None
                    rows.values[node] = (drawing or action.evaluate)(rows)
                elif isinstance(action, Read | FileField):
                    rows.values[node] = yield from action.read(self._backend, rows)
                elif isinstance(action, Call):
                    rows.values[node] = yield from self._call(node, action)
                elif isinstance(action, Interleave):
                    rows.values[node] = yield from self._run_branches(action)
                else:
                    assert isinstance(action, ImageAction)
                    rows.values[node] = plan.sizes(node, action)
            is_last = wave is program.waves[-1]
            arrays = wave.fetched + self._outputs_on_device() if is_last else wave.fetched
            if arrays:
                arrays = yield from self._arrays.prepare(arrays)
            self._backend.begin(rows.batches)
            tasks = plan.tasks(wave)
            tasks += self._arrays.tasks(arrays, is_last) if arrays else ()
            if is_last:
                for check in program.checks:
                    check(rows)
                for node in program.outputs if placing else ():
                    is_planned = isinstance(node.action, Compute) and node not in arrays
                    if is_planned and node.action.info.dtype != DType.STR:
                        self._placed[node] = yield from self._place_task(node)
            yield from self._run_wave([*tasks, *self._placed.values()], wave is program.waves[0])
            for node in wave.fetched:
                rows.values[node] = yield from self._on_host(node)
        rows.kept.pop(_MADE, None)

    def _plan_on_device(self, node: Node) -> ArrayValue:
        assert node.on_device
        value = node.on_device.step(self._rows)
        value.node = node
        if node not in self._program.arrays.narrowable:
            value.narrowed = None
        return value

    def _outputs_on_device(self) -> list[Node]:
        outputs = self._program.outputs if self._program.arrays.on_device else ()
        return [node for node in outputs if isinstance(self._rows.values[node], ArrayValue)]

    def _look_up(self, plan: CachePlan) -> Work[Found]:
        def make(rows: Rows) -> Work[Images]:
            misses = BatchPlan(plan.program, self._backend, rows)
            yield from misses._run_waves(placing=False)
            return misses._plan.images[plan.program.outputs[0]]

        cache = self._backend.service(plan, lambda: Cache(plan, self._backend))
        return cache.look_up(self._rows, make)

    def _run_branches(self, action: Interleave) -> Work[Made]:
        made: Made = []
        for share in shares_of(action.tables, self._rows):
            branch = BatchPlan(self._program.branches[share.branch], self._backend, share.rows)
            try:
                made.append((share, (yield from branch._run_as_branch())))
            except BadSamples as failure:
                raise share.in_batch(failure) from failure.__cause__
            except Stalled as stalled:
                raise stalled.for_node(share.rows.node) from None
        return made

    def _run_as_branch(self) -> Work[dict[Node, Any]]:
        """Each output's value. Images stay on the device, and come with their ROI."""
        yield from self._run_waves(placing=False)
        values: dict[Node, Any] = {}
        for node in self._program.outputs:
            if images := self._plan.images.get(node):
                values[node] = images, self._plan.rois.get(node)
            elif isinstance(files := self._rows.values[node], Files):
                values[node] = files
            else:
                values[node] = yield from self._on_host(node)
        return values

    def _run_wave(self, tasks: list[Task], is_first: bool) -> Work[None]:
        """In the first wave no row reads another, so a later try need not make it again."""
        rows, frames = self._rows, self._program.frames_apart
        outputs = outputs_of([task for task in tasks if isinstance(task, PixelTask)])
        earlier = None
        kept = rows.kept.pop(_MADE, None) if is_first else None
        if kept and kept.largest == rows.largest_seen:
            earlier = EarlierTry((kept.ids == rows.sample_ids).repeat(frames), kept.outputs)
        faults = {}
        try:
            yield from self._backend.run(tasks, self._plan.work_rows, earlier, rows.batches)
        except BadSamples as bad:
            faults = bad.by_sequence(frames).faults
        if is_first and (faults or len(self._program.waves) > 1):
            rows.kept[_MADE] = _FirstWave(rows.sample_ids.copy(), outputs, rows.largest_seen.copy())
            rows.kept[_MADE].ids[list(faults)] = -1
        if faults:
            raise BadSamples(faults)

    def _call(self, node: Node, action: Call) -> Work[object]:
        inputs = []
        for edge in action.inputs:
            inputs.append((yield from self._on_host(edge.node)))
        started = time.perf_counter()
        try:
            made = action.evaluate(self._rows, inputs, self._backend)
        finally:
            self._backend.call_seconds[node.name] += time.perf_counter() - started
        return (yield from made) if isinstance(made, Generator) else made

    def _place_task(self, node: Node) -> Work[PlaceTask]:
        value, count = self._rows.values[node], self._rows.batches
        if isinstance(value, np.ndarray):
            return PlaceTask(value, [value.nbytes // count * number for number in range(count + 1)])
        bounds = (batch_bounds(value.shapes, count) * STORAGE[node.info.dtype].itemsize).tolist()
        if not (self._backend.on_gpu and hasattr(value, "packed_job")):
            return PlaceTask((yield from self._numbers(node)), bounds)
        self._drawn_bytes(node)
        pixels = value.shapes[:, 1:].prod(axis=1).repeat(value.shapes[:, 0])
        bits = self._backend.host_memory.take(int(((pixels + 7) // 8).sum()))
        yield from self._backend.run_job(cast(Masks, value).packed_job(bits.address), [str(node)])
        return PlaceTask(bits, bounds, pixels)

    def _numbers(self, node: Node) -> Work[Array | Buffer]:
        value = self._rows.values[node]
        if isinstance(value, np.ndarray):
            return value
        if isinstance(value, Ragged):
            return value.flat
        buffer = self._backend.host_memory.take(self._drawn_bytes(node))
        yield from self._backend.run_job(value.job(buffer.address), [str(node)])
        return buffer

    def _drawn_bytes(self, node: Node) -> int:
        """The size of a Drawing, such as a batch of masks. Samples past the limit are refused."""
        value = self._rows.values[node]
        sizes = value.shapes.prod(axis=1) * STORAGE[node.info.dtype].itemsize
        if len(over := np.flatnonzero(sizes > limits.current().target_bytes)):
            cause = "a result of shape {} is past " + limits.current()._describe("target_bytes")
            self._rows.seen_by(node).refuse(
                {int(row): cause.format(value.shapes[row].tolist()) for row in over},
                "Make the result smaller",
                graph_at_fault=node.info.shape is not None,
            )
        return int(sizes.sum())

    def _on_host(self, node: Node) -> Work[Array | Ragged]:
        info, value = Edge(node).info, self._rows.values[node]
        if isinstance(value, Files):
            return _packed(value)
        if isinstance(value, ArrayValue):
            return self._arrays.on_host(node)
        if images := self._plan.images.get(node):
            assert images.buffer
            check_frames(self._rows, node, images.sizes)
            data, shapes = self._backend.on_host(images.buffer), sample_shapes(info, images.sizes)
        elif isinstance(value, np.ndarray | Ragged):
            return value
        else:
            data, shapes = np.asarray((yield from self._numbers(node))), value.shapes
        return Ragged(data.view(STORAGE[info.dtype]), shapes)

    def _outputs(self, node: Node) -> list[Output]:
        """A node's Output for each batch of the group."""
        info, value, count = node.info, self._rows.values[node], self._rows.batches
        if images := self._plan.images.get(node):
            outputs = [
                Output.of_images(info, own, self._backend) for own in images.batches or [images]
            ]
            if roi := self._plan.rois.get(node):
                starts, sizes = (np.hsplit(each, count) for each in roi)
                for output, start, size in zip(outputs, starts, sizes, strict=True):
                    output.roi = start, size
            return outputs
        value = _packed(value) if isinstance(value, Files) else value
        shapes: Sequence[Any]
        if isinstance(value, np.ndarray):
            shapes = [(len(value) // count, *value.shape[1:])] * count
        elif info.shape is not None and not isinstance(value, Ragged):
            shapes = [(len(value.shapes) // count, *info.shape)] * count
        else:
            shapes = [*value.shapes.reshape(count, len(value.shapes) // count, -1)]
        if placed := self._placed.get(node):
            parts = placed.placed
        elif isinstance(value, ArrayValue):
            parts = self._arrays.batches(node)
        elif isinstance(value, Ragged):
            parts = [each.flat for each in value.split(count)]
        else:
            parts = [*np.split(value, count)]
        return [Output(info, *pair) for pair in zip(parts, shapes, strict=True)]


def value_after(node: Node, rows: Rows) -> Any:
    """Works out numbers for a finished batch, though they are not among its outputs."""
    for each in with_parts(ancestry(node)):
        if each in rows.values or isinstance(each.action, Dataset):
            continue
        if not isinstance(each.action, Compute | FilesInRecords):
            raise GraphError(f"{node} needs {each}, {rows.why_absent}")
        if any(isinstance(rows.values.get(source), ArrayValue) for source in each.inputs):
            raise GraphError(f"{node} needs numbers that only a kernel has seen. Make it an output")
        rows.values[each] = each.action.evaluate(rows.seen_by(each))
    return rows.values[node]


def _packed(files: Files) -> Ragged:
    return Ragged.of_arrays([files[row] for row in range(len(files.samples))])
