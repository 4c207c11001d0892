"""Writes a stage's kernel and launches it."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.gpu.queue import Queue
from rocal.backends.tasks import NO_ARG, Images, PixelFormat, StageSpec, StageTask, StepSpec

_THREADS = 256  # kStageThreads.
_MEASURE_THREADS = 512  # kMeasureThreads.
_TILE_ROWS = 8  # kTileRows.
_GROUPED_PIXELS_PER_BLOCK = 4 * 4 * _THREADS  # Four groups of four pixels to a thread.
# Every sample gets the same number of blocks. In a very uneven batch the largest samples take
# several turns, rather than having the others' idle blocks swamp the GPU.
_MAX_BLOCKS_OVER_MEAN = 16


def stage_source(spec: StageSpec) -> str:
    gather = spec.gather
    own_steps = "\n".join(dict.fromkeys(step.code for step in spec.steps if step.code))
    calls = "\n    ".join(map(_call, spec.steps))
    return (
        f"""\
#include "hip/format.h"
#include "ops/gathers.h"
#include "ops/steps.h"
#include "ops/taps.h"
namespace rocal {{
{own_steps}
struct Stage {{
  using Source = {_format(spec.source)};
  using Other = {_format(spec.other or spec.source)};
  using Target = {_format(spec.target)};
  static constexpr bool kSourcePadded = {spec.source_padded:d};
  static constexpr bool kPaired = {spec.other is not None:d};
  static constexpr Filter kFilter = Filter::{gather.filter};
  static constexpr bool kAntialias = {gather.antialias:d};
  static constexpr Edges kEdges = Edges::{gather.edges};
  static constexpr int kTapsDown = {gather.taps[0]}, kTapsAcross = {gather.taps[1]};
  static constexpr int kArgs = {spec.arg_count};
  static constexpr int kGatherArg = {gather.first_arg}, kMeasuringArg = {spec.measuring_arg};
  static ROCAL_MAP(map) {{ return {gather.map}(y, x, height, width, args); }}
  template <class Pixel, class Place>
  static ROCAL_INLINE void steps(Pixel& pixel, const float* args, const Place& at) {{
    {calls}
  }}
}};
}}
#include "hip/{gather.kind}_stage.hip"
"""
        + '#include "hip/measure.hip"\n' * (spec.measuring_arg != NO_ARG)
    )


def _format(format: PixelFormat) -> str:
    return f"Format<{format.dtype}, {format.planar:d}, {format.channels}>"


def _call(step: StepSpec) -> str:
    condition = "" if step.when_arg == NO_ARG else f"if (args[{step.when_arg}]) "
    return f"{condition}{step.name}(pixel, args + {step.first_arg}, at);"


def launch_stages(queue: Queue, tasks: Sequence[StageTask], target: int | None = None) -> None:
    """`target` is an address to write to, in place of the task's own."""
    if not tasks:
        return
    tables = [*map(_addressed, tasks), *(task.args for task in tasks)]
    starts = [
        *accumulate((table.nbytes for table in tables), initial=queue.upload(*tables).address)
    ]
    for task, samples, args in zip(tasks, starts, starts[len(tasks) :], strict=False):
        _launch(queue, task, samples, args, target or task.target.address)


def _addressed(task: StageTask) -> Array:
    """Its table of samples, with offsets that all count from the first part's address."""
    samples = task.samples
    for role, parts in (("source", task.sources), ("other", task.others)):
        if len(parts) > 1:
            samples = samples.view(np.uint8).copy().view(samples.dtype)  # Bytes copy faster.
            shifts = np.array([part.address - parts[0].address for part in parts])
            samples[f"{role}_offset"] += shifts[samples[f"{role}_part"]]
    return samples


def _launch(queue: Queue, task: StageTask, samples: int, args: int, target: int) -> None:
    spec, rows, kind = task.spec, len(task.samples), task.spec.gather.kind
    if not (blocks := _blocks(task.target, tiled=kind in ("resample", "convolve"))):
        return
    measures = spec.measuring_arg != NO_ARG
    statistics = queue.device(rows * _native.STATISTICS_BYTES).address if measures else 0
    source, other = task.sources[0].address, task.others[0].address if task.others else 0
    values = [samples, args, source, other, target, statistics]

    module = queue.gpu.module(spec, lambda: stage_source(spec))
    queue.lap(task)
    if measures:
        module.launch("measure", rows, _MEASURE_THREADS, queue.stream, *values, 1)
    values.append(blocks)
    if kind == "resample":
        values.append(tables := queue.device(4 * task.tap_words).address)
        module.launch("weigh_taps", 2 * rows, _THREADS, queue.stream, samples, tables)
    module.launch(f"{kind}_stage", rows * blocks, _THREADS, queue.stream, *values)
    queue.lap()


def _blocks(target: Images, *, tiled: bool) -> int:
    """For each sample. Kernels stride over their work, so any number gives the same result."""
    height, width, *_, largest, _ = np.maximum.reduce(target.table, axis=1).tolist()
    if tiled:
        needed = -(-height // _TILE_ROWS) * -(-width // _THREADS)
    else:
        needed = -(-height * width // _GROUPED_PIXELS_PER_BLOCK)
    mean = target.nbytes / len(target.offsets)
    return needed and math.ceil(needed * min(_MAX_BLOCKS_OVER_MEAN * mean / largest, 1))
