"""Writes a stage's kernel and launches it."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from rocal import _native
from rocal._dtypes import Array
from rocal.backends.gpu.queue import Queue
from rocal.backends.tasks import NO_ARG, PixelFormat, StageSpec, StageTask, StepSpec

_THREADS = 256  # kStageThreads.
_MEASURE_THREADS = 512  # kMeasureThreads.
_TILE_ROWS = 8  # kTileRows.
_PIXELS_PER_BLOCK = 16 * _THREADS  # For the kernels that do not work in tiles.
# Every sample gets the same number of blocks. In a very uneven batch the largest samples take
# several turns, rather than having the others' idle blocks swamp the GPU.
_MAX_BLOCKS_OVER_MEAN = 16


def _kernel(spec: StageSpec) -> str:
    """The name of the kernel, and of its file. Grey and RGB images have one for each gather."""
    return f"{spec.gather.kind}_stage" if spec.source.channels in (1, 3) else "any_channels"


def _step_channels(spec: StageSpec) -> int:
    """How many channels the steps see at once. See csrc/ops/step.h."""
    if spec.source.channels == 3:
        return 3
    need_all = any(step.code or step.name == "reverse_channels" for step in spec.steps)
    return spec.source.channels if need_all else 1


def stage_source(spec: StageSpec) -> str:
    gather, kernel = spec.gather, _kernel(spec)
    measuring = "" if spec.measuring_arg == NO_ARG else '#include "hip/measure.hip"'
    # No other kernel looks at this, so the others are compiled only once for both kinds of source.
    padded = spec.source_padded and kernel == "resample_stage"
    own_steps = "\n".join(dict.fromkeys(step.code for step in spec.steps if step.code))
    calls = "\n    ".join(map(_call, spec.steps))
    return f"""\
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
  static constexpr int kStepChannels = {_step_channels(spec)};
  static constexpr bool kSourcePadded = {padded:d};
  static constexpr bool kPaired = {spec.other is not None:d};
  static constexpr Gather kGather = Gather::{gather.kind};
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
#include "hip/{kernel}.hip"
{measuring}
"""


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
    """Its table of samples, with offsets that all count from the first branch's address."""
    samples = task.samples
    for role, branches in (("source", task.sources), ("other", task.others)):
        if len(branches) > 1:
            samples = samples.view(np.uint8).copy().view(samples.dtype)  # Bytes copy faster.
            shifts = np.array([each.address - branches[0].address for each in branches])
            samples[f"{role}_offset"] += shifts[samples[f"{role}_branch"]]
    return samples


def _launch(queue: Queue, task: StageTask, samples: int, args: int, target: int) -> None:
    spec, rows, kernel = task.spec, len(task.samples), _kernel(task.spec)
    if not (blocks := _blocks(task, kernel)):
        return
    measures, channels = spec.measuring_arg != NO_ARG, spec.source.channels
    statistics = queue.device(rows * channels * _native.STATISTICS_BYTES).address if measures else 0
    source, other = task.sources[0].address, task.others[0].address if task.others else 0
    values = [samples, args, source, other, target, statistics]

    module = queue.gpu.module(spec, lambda: stage_source(spec))
    queue.lap(task)
    if measures and kernel == "any_channels":
        module.launch("measure", rows * channels, _MEASURE_THREADS, queue.stream, *values, channels)
        module.launch("summarise_channels", rows, 1, queue.stream, *values, 1)
    elif measures:
        module.launch("measure", rows, _MEASURE_THREADS, queue.stream, *values, 1)
    tap_tables = 0
    if spec.gather.kind == "resample":
        tap_tables = queue.device(4 * task.tap_words).address
        module.launch("weigh_taps", 2 * rows, _THREADS, queue.stream, samples, tap_tables)
    # A kernel that has no parameter for the tap tables never reads the last argument.
    module.launch(kernel, rows * blocks, _THREADS, queue.stream, *values, blocks, tap_tables)
    queue.lap()


def _blocks(task: StageTask, kernel: str) -> int:
    """For each sample. Kernels stride over their work, so any number gives the same result."""
    spec, target = task.spec, task.target
    height, width, *_, largest, _ = np.maximum.reduce(target.table, axis=1).tolist()
    if kernel in ("resample_stage", "convolve_stage"):
        needed = -(-height // _TILE_ROWS) * -(-width // _THREADS)
    else:
        threads_per_pixel = spec.source.channels // _step_channels(spec)
        needed = -(-height * width * threads_per_pixel // _PIXELS_PER_BLOCK)
    mean = target.nbytes / len(target.offsets)
    return needed and math.ceil(needed * min(_MAX_BLOCKS_OVER_MEAN * mean / largest, 1))
