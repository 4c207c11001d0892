"""Works out the sizes of one batch's images, where they lie, and the tasks that make them."""

import weakref
from collections import defaultdict
from collections.abc import Iterable
from functools import reduce

import numpy as np

from rocal import _native, limits
from rocal._dtypes import Array
from rocal.backends.base import Backend
from rocal.backends.stage_plan import StagePlan, TilePlan, pair_with
from rocal.backends.tasks import ConvertTask, DecodeTask, Images, LoadTask, Task
from rocal.compiler.launches import DecodeLaunch, StageLaunch, Target, Wave
from rocal.compiler.lowering import LoweredStage
from rocal.compiler.program import Program
from rocal.compiler.rewrites import StagePass
from rocal.errors import GraphError
from rocal.graph.actions import Cached, Choose, Decode, ImageAction, Load, Ready, Transform
from rocal.graph.info import frames_in_a_plane, uneven_sequences
from rocal.graph.moves import Crop, Flip, Neighbours, Pad, Pair, Rearrange, Resample, Warp
from rocal.graph.node import Node
from rocal.graph.ordering import inputs_first
from rocal.graph.rows import Rows

Roi = tuple[Array, Array]  # Start and size.
Mask = Array | np.bool_  # A bool for each image, or one for all.
_ALL = np.True_


class ImagePlan:
    """One batch's images: first each node's sizes, and then the tables of each launch."""

    def __init__(self, program: Program, backend: Backend, rows: Rows) -> None:
        self.images: dict[Node, Images] = {}
        self.rois: dict[Node, Roi] = {}  # Of the images that have padding.
        self.work_rows = len(rows.samples) * program.frames_apart
        self._program = program
        self._backend = backend
        self._rows = rows
        self._windows: dict[Node, tuple[Array, Array, Array | int, Array | int]] = {}
        self._window_starts: dict[Node, Array] = {}  # Of the images that leave pixels out.
        self._plans: dict[Node, StagePlan] = {}
        self._choices: dict[Node, Array] = {}

    def sizes(self, node: Node, action: ImageAction) -> Array:
        """Plans a node, after its inputs."""
        rows = self._rows
        if isinstance(action, Transform):
            source = action.images.node
            if tile := action.tile:
                cells = tile.cells(rows, rows.values[source])
                self._plans[node] = TilePlan(rows.values[source], cells)
                return self._within_limits(cells.whole)
            fused = node in self._program.fused_with_input
            plan = self._plans[source] if fused else StagePlan(rows.values[source])
            self._plans[node] = plan
            if roi := self._apply_moves(action, plan, self.rois.get(source)):
                self.rois[node] = roi
            return plan.target_size
        if isinstance(action, Decode):
            self._windows[node] = action.plan(rows)
            return self._windows[node][1]
        if isinstance(action, Load):
            self.images[node] = action.evaluate(rows)
            if isinstance(action, Ready) and (roi := action.roi(rows)):
                self.rois[node] = roi
            elif isinstance(action, Cached) and action.images.node in self.rois:
                self.rois[node] = self.rois[action.images.node]
            return self.images[node].sizes
        return self._choose(node, action)

    def tasks(self, wave: Wave) -> list[Task]:
        """Fills in the wave's launches for this batch. A stage that no row takes is left out."""
        needed = self._needed_rows(wave) if self._choices else {}
        tasks: list[Task] = []
        for launch in wave.launches:
            if isinstance(launch, StageLaunch):
                node = launch.target.node
                if readers := launch.stage.fused.readers:
                    self._confine(node, readers)
                sizes, made = self._plans[node].target_size, needed.get(node, _ALL)
                target = self._lay_out(launch.target, sizes if made is _ALL else sizes * made)
                if made is _ALL or np.count_nonzero(made):
                    tasks.append(self._stage_task(launch, target))
                elif launch.stage.takes_numbers:  # A bad value must be found in any batch.
                    launch.stage.args.evaluate(self._rows, len(target.offsets))
            elif isinstance(launch, DecodeLaunch):
                tasks.append(self._decode_task(launch))
            else:
                tasks.append(LoadTask(self.images[launch.node]))
        return tasks

    def _apply_moves(self, action: Transform, plan: StagePlan, roi: Roi | None) -> Roi | None:
        """Adds an op's moves to its stage. Returns the ROI, which is lost once pixels move."""
        rows = self._rows
        for move in action.placing_moves:
            sizes = plan.target_size
            if isinstance(move, Crop):
                plan.crop(*move.window(rows, sizes))
            elif isinstance(move, Flip):
                plan.flip(move.flipped(rows))
            elif isinstance(move, Resample | Warp):
                size = self._within_limits(move.size(rows, sizes))
                plan.gather(size, resamples=isinstance(move, Resample))
            elif isinstance(move, Pad):
                margin, padded = move.place(rows, sizes)
                plan.pad(margin, self._within_limits(padded))
                return (margin + roi[0], roi[1]) if roi else (margin, sizes)
            elif isinstance(move, Rearrange):
                plan.select(images := move.images(len(rows.samples)))
                roi = roi and (roi[0][:, images], roi[1][:, images])
            elif isinstance(move, Neighbours):
                plan.gather(sizes, resamples=False)
            elif isinstance(move, Pair):
                self._check_pair(move, sizes)
            if roi and isinstance(move, Crop | Flip | Resample | Warp) and not action.in_place:
                roi = None
        return roi

    def _within_limits(self, sizes: Array) -> Array:
        allowed, longest = limits.current(), int(sizes.max())
        if allowed._passed_by(longest, longest):
            causes = {
                row: f"at {width}x{height} the result is past {limit}"
                for row, (height, width) in enumerate(sizes.T.tolist())
                if (limit := allowed._passed_by(height, width))
            }
            if causes:
                extent = self._rows.node.extent(False)
                fixed = extent.fixed and bool((sizes == extent.sizes[:, :1]).all())
                self._rows.refuse(causes, "Ask the op for a smaller size", graph_at_fault=fixed)
        return sizes

    def _check_pair(self, pair: Pair, sizes: Array) -> None:
        assert pair.other is not None
        rows = self._rows
        others = rows[pair.other][:, pair.partners(rows)] if pair.partners else rows[pair.other]
        if pair.partners and (others != sizes).any():  # No other sample would cure that.
            raise GraphError(f"{rows.node} needs images of one size: resize or crop them first")
        rows.refuse_unlike(
            sizes,
            others,
            "it is {}, and the image to go with it is {}",
            "Resize or crop the two to one size first",
            graph_at_fault=None not in (rows.node.info.shape, pair.other.info.shape),
        )

    def _choose(self, node: Node, action: Choose) -> Array:
        rows = self._rows
        choice = self._choices[node] = action.choice(rows).astype(int)

        def chosen(pairs: Iterable[Array]) -> Array:
            return np.array(list(pairs))[choice, :, np.arange(len(rows))].T

        sizes = [rows[branch] for branch in action.branches]
        if self.rois and any(branch.node in self.rois for branch in action.branches):
            starts, extents = zip(
                *(self.rois.get(b.node, (0 * rows[b], rows[b])) for b in action.branches),
                strict=True,
            )
            self.rois[node] = chosen(starts), chosen(extents)
        return sizes[0] if all(each is sizes[0] for each in sizes) else chosen(sizes)

    def _needed_rows(self, wave: Wave) -> dict[Node, Mask]:
        """Which images of each stage reach the end of the wave."""
        needed: dict[Node, Mask] = defaultdict(np.bool_, dict.fromkeys(self._program.held, _ALL))

        def need(node: Node, rows: Mask) -> None:
            needed[node] = needed[node] | rows if node in needed else rows

        for each in wave.backwards:
            if isinstance(each, LoweredStage):
                rows, (source, *others) = needed[each.fused.result], each.fused.reads
                need(source, _ALL if each.fused.rearranges else rows)
                for other in others:
                    need(other, rows)
            else:
                rows, choice = needed[each.result], self._choices.get(each.result)
                for number, read in enumerate(each.reads):
                    if choice is None:
                        need(read, rows)
                    else:
                        need(read, choice == number if rows is _ALL else rows & (choice == number))
        return needed

    def _located(self, node: Node) -> Images:
        """Where a node's images are. Those of a view are where the ones that it reads are."""
        if node not in self.images:
            reads = self._program.views
            for view in inputs_first(node, lambda v: [n for n in reads[v] if n not in self.images]):
                options = [self.images[read] for read in reads[view]]
                choice = self._choices.get(view)
                self.images[view] = options[0] if choice is None else Images.chosen(options, choice)
        return self.images[node]

    def _stage_task(self, launch: StageLaunch, target: Images) -> Task:
        stage = launch.stage
        fused, args = stage.fused, stage.args.evaluate(self._rows, len(target.offsets))
        source, start = self._located(fused.source), self._window_starts.get(fused.source)
        task = self._plans[fused.result].task(stage.spec, args, source, target, start)
        task.launch = launch.number
        if fused.pair:
            node, pair = fused.pair
            assert pair.other is not None
            partners = pair.partners(self._rows.seen_by(node)) if pair.partners else None
            pair_with(task, self._located(pair.other.node), partners)
        return task

    def _confine(self, node: Node, readers: Iterable[StagePass]) -> None:
        """Has a mosaic make only the window that some stages read."""
        plan = self._plans[node]
        assert isinstance(plan, TilePlan)
        starts, ends = zip(*map(self._window_read, readers), strict=True)
        start = self._window_starts[node] = reduce(np.minimum, starts)
        plan.crop(start, np.maximum(reduce(np.maximum, ends) - start, 0))

    def _window_read(self, stage: StagePass) -> tuple[Array, Array]:
        """The start and the end of what a stage reads of its source."""
        start, size = self._plans[stage.result].source_window()
        for node, move in stage.moves:
            if isinstance(move, Warp):
                first, end = move.reach(self._rows.seen_by(node), size)
                return start + first, start + end
        return start, start + size

    def _decode_task(self, launch: DecodeLaunch) -> Task:
        node, action = launch.target.node, launch.action
        start, size, eighths, orientation = self._windows[node]
        if launch.readers:
            (used_start, size), *others = (self._plans[r].source_window() for r in launch.readers)
            for other_start, other_size in others:
                end = np.maximum(used_start + size, other_start + other_size)
                used_start = np.minimum(used_start, other_start)
                size = end - used_start
            start, self._window_starts[node] = start + used_start, used_start
        target = self._lay_out(launch.target, size)
        samples = np.empty(size.shape[1], _native.DECODE_SAMPLE)
        samples["target_offset"], samples["target_row_bytes"] = target.offsets, target.row_bytes
        samples["start"], samples["size"] = start.T, size.T
        samples["eighths"], samples["orientation"] = eighths, orientation
        encoded = self._rows[action.files]
        if action.spec is None:
            return ConvertTask(encoded, samples, target)
        # The garbage collector cannot see through a native job, so none may hold on to the graph.
        return DecodeTask(str(node), weakref.proxy(action.spec), encoded, samples, target)

    def _lay_out(self, target: Target, sizes: Array) -> Images:
        images = self._backend.lay_out(target.format, sizes, self.work_rows, is_output=target.held)
        if target.held and (frames := frames_in_a_plane(target.node.info)) > 1:
            check_frames(self._rows, target.node, sizes)
            images.join_planes(frames)
        if self._rows.batches > 1 and target.node in self._program.outputs:
            images.store_apart(self._rows.batches, self._backend.new_buffer)
        self.images[target.node] = images
        return images


def check_frames(rows: Rows, node: Node, sizes: Array) -> None:
    """Refuses the sequences whose frames differ in size."""
    if len(uneven := uneven_sequences(sizes, len(rows.samples))):
        rows = rows.seen_by(node)
        causes = dict.fromkeys(uneven * rows.frames, f"the frames from {node} differ in size")
        rows.refuse(causes, "Resize or pad them")
