"""Works out one batch's numbers, sizes and tasks, for all of its samples at once."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rocal import _native
from rocal._dtypes import STORAGE, Array
from rocal.backends.base import Backend, Steps
from rocal.backends.memory import Buffer
from rocal.backends.stage_plan import StagePlan
from rocal.backends.tasks import (
    BadSamples,
    ConvertTask,
    DecodeTask,
    Files,
    Images,
    LoadTask,
    PlaceTask,
    Task,
)
from rocal.graph.actions import Compute, Decode, Load, Pick, Transform
from rocal.graph.info import TensorInfo, pixel_format
from rocal.graph.moves import Crop, Flip, Pad, Rearrange, Resample
from rocal.graph.node import Edge, Node
from rocal.graph.program import Program
from rocal.graph.ragged import Drawing, Ragged
from rocal.graph.rewrites import DecodePass
from rocal.graph.rows import Rows
from rocal.types import DType

_SAFE_SIDE = int(_native.MAX_PIXELS**0.5)
_MAX_DRAWN_BYTES = 2**32  # For one sample.


@dataclass(slots=True)
class Output:
    """One output of a finished batch."""

    info: TensorInfo
    data: Array | Buffer  # A Buffer is on the GPU. Images and files are packed bytes.
    shapes: Array | tuple[int, ...] | None = None  # A tuple is the whole batch's.
    images: Images | None = None
    roi: tuple[Array, Array] | None = None  # Start and size, if the images have padding.

    @classmethod
    def of_images(cls, info: TensorInfo, images: Images, backend: Backend) -> Self:
        assert images.buffer
        return cls(info, images.buffer if backend.on_gpu else images.buffer.array(), images=images)


class BatchPlan:
    def __init__(self, program: Program, backend: Backend, rows: Rows) -> None:
        """`rows` already holds the files."""
        self._program = program
        self._backend = backend
        self._rows = rows
        self._windows: dict[Node, tuple[Array, Array, Array | int, Array | int]] = {}
        self._rois: dict[Node, tuple[Array, Array]] = {}
        self._images: dict[Node, Images] = {}
        self._loads: list[Task] = []
        self._placed: dict[Node, PlaceTask] = {}
        self._drawings: list[tuple[Node, Drawing, Buffer]] = []
        self._plans: dict[Node, StagePlan] = {}
        for node in program.nodes:
            self._evaluate(node)
        self._work_rows = len(rows.samples) * program.frames_apart
        self._tasks = self._make_tasks()

    def run(self) -> Steps:
        for node, drawing, buffer in self._drawings:
            job = drawing.job(buffer.address)
            yield from self._backend.run_job(job, [str(node)], "work_thread_seconds")
        try:
            yield from self._backend.run(self._tasks, self._work_rows)
        except BadSamples as bad:
            raise bad.by_sequence(self._program.frames_apart) from None

    def outputs(self) -> list[Output]:
        """Call this once the tasks are done."""
        return [self._output(node) for node in self._program.outputs]

    def _evaluate(self, node: Node) -> None:
        rows, action = self._rows, node.action
        rows.turn_to(node)
        if isinstance(action, Compute | Pick):
            rows.values[node] = action.evaluate(rows)
        elif isinstance(action, Load):
            self._images[node] = action.evaluate(rows)
            self._loads.append(LoadTask(self._images[node]))
            rows.values[node] = self._images[node].sizes
        elif isinstance(action, Decode):
            self._windows[node] = action.plan(rows)
            rows.values[node] = self._windows[node][1]
        elif isinstance(action, Transform):
            source = action.images.node
            fused = node in self._program.fused_with_input
            plan = self._plans[source] if fused else StagePlan(rows.values[source])
            self._plans[node] = plan
            if roi := self._apply_moves(action, plan, self._rois.get(source)):
                self._rois[node] = roi
            rows.values[node] = plan.target_size

    def _apply_moves(
        self, action: Transform, plan: StagePlan, roi: tuple[Array, Array] | None
    ) -> tuple[Array, Array] | None:
        """Returns where the picture lies among padding. Moving pixels forgets that."""
        rows = self._rows
        for move in action.moves:
            sizes = plan.target_size
            if isinstance(move, Crop):
                plan.crop(*move.window(rows, sizes))
            elif isinstance(move, Flip):
                plan.flip(move.flipped(rows))
            elif isinstance(move, Resample):
                plan.resample(self._within_limits(move.size(rows, sizes)))
            elif isinstance(move, Rearrange):
                plan.select(images := move.images(len(rows.samples)))
                roi = roi and (roi[0][:, images], roi[1][:, images])
                continue
            elif isinstance(move, Pad):
                margin, padded = move.frame(rows, sizes)
                plan.pad(margin, self._within_limits(padded))
                return (margin + roi[0], roi[1]) if roi else (margin, sizes)
            else:
                continue
            roi = None
        return roi

    def _within_limits(self, sizes: Array) -> Array:
        if sizes.max() > _SAFE_SIDE:
            wrong = (sizes.max(axis=0) > _native.MAX_SIDE) | (
                sizes.prod(axis=0) > _native.MAX_PIXELS
            )
            if wrong.any():
                limit = f"the limit of {_native.MAX_PIXELS} pixels, or {_native.MAX_SIDE} a side"
                self._rows.refuse(
                    {
                        int(row): f"at {sizes[1, row]}x{sizes[0, row]} the result is past {limit}"
                        for row in np.flatnonzero(wrong)
                    }
                )
        return sizes

    def _make_tasks(self) -> list[Task]:
        tasks = self._loads.copy()
        window_starts: dict[Node, Array | None] = {}
        for decode in self._program.decodes:
            task, window_starts[decode.result] = self._decode_task(decode)
            tasks.append(task)
        for stage in self._program.stages:
            source, result = stage.fused.source, stage.fused.result
            plan, args = self._plans[result], stage.evaluate_args(self._rows)
            target = self._lay_out(result, plan.target_size)
            start = window_starts.get(source)
            tasks.append(plan.task(stage.spec, args, self._images[source], target, start))
        for node in self._program.outputs:
            if isinstance(node.action, Compute) and node.action.info.dtype != DType.STR:
                self._placed[node] = PlaceTask(self._numbers(node))
        return [*tasks, *self._placed.values()]

    def _numbers(self, node: Node) -> Array | Buffer:
        value = self._rows.values[node]
        if isinstance(value, np.ndarray):
            return value
        if isinstance(value, Ragged):
            return value.flat
        sizes = value.shapes.prod(axis=1) * STORAGE[Edge(node).info.dtype].itemsize
        if len(over := np.flatnonzero(sizes > _MAX_DRAWN_BYTES)):
            cause = f"a result of shape {{}} is past the limit of {_MAX_DRAWN_BYTES} bytes"
            self._rows.seen_by(node).refuse(
                {int(row): cause.format(value.shapes[row].tolist()) for row in over}
            )
        buffer = self._backend.host_memory.take(int(sizes.sum()))
        self._drawings.append((node, value, buffer))
        return buffer

    def _decode_task(self, decode: DecodePass) -> tuple[Task, Array | None]:
        """Also returns where the decoded pixels start in the node's images, if windowed."""
        node, action = decode.result, decode.result.action
        assert isinstance(action, Decode)
        start, size, eighths, orientation = self._windows[node]
        used_start = None
        if decode.windowed:
            readers = (s.fused.result for s in self._program.stages if s.fused.source is node)
            (used_start, size), *others = (self._plans[r].source_window() for r in readers)
            for other_start, other_size in others:
                end = np.maximum(used_start + size, other_start + other_size)
                used_start = np.minimum(used_start, other_start)
                size = end - used_start
            start = start + used_start
        target = self._lay_out(node, size)
        samples = np.empty(size.shape[1], _native.DECODE_SAMPLE)
        samples["target_offset"], samples["target_row_bytes"] = target.offsets, target.row_bytes
        samples["start"], samples["size"] = start.T, size.T
        samples["eighths"], samples["orientation"] = eighths, orientation
        encoded = self._rows[action.files]
        if action.spec is None:
            return ConvertTask(encoded, samples, target), used_start
        return DecodeTask(str(node), action.spec, encoded, samples, target), used_start

    def _lay_out(self, node: Node, sizes: Array) -> Images:
        format, is_output = pixel_format(Edge(node).info), node in self._program.outputs
        self._images[node] = self._backend.lay_out(
            format, sizes, self._work_rows, is_output=is_output
        )
        return self._images[node]

    def _output(self, node: Node) -> Output:
        info, value = Edge(node).info, self._rows.values[node]
        if node in self._images:
            output = Output.of_images(info, self._images[node], self._backend)
            output.roi = self._rois.get(node)
            return output
        if isinstance(value, Files):
            packed = np.concatenate([value[row] for row in range(len(value.samples))])
            return Output(info, packed, value.samples["size"][:, None].copy())
        data = self._placed[node].data if node in self._placed else self._numbers(node)
        return Output(info, data, value.shape if isinstance(value, np.ndarray) else value.shapes)
