"""Writes a stage's kernel and launches it."""

from rocal.backends.gpu.queue import Queue
from rocal.backends.tasks import StageSpec, StageTask

_THREADS = 256  # kStageThreads.
_TILE_ROWS = 8  # kTileRows.
_COPY_PIXELS_PER_BLOCK = 4 * 4 * _THREADS  # Four groups of four pixels to a thread.
# Every sample gets the same number of blocks. In a very uneven batch the largest samples take
# several turns, rather than having the others' idle blocks swamp the GPU.
_MAX_BLOCKS_OVER_MEAN = 8


def stage_source(spec: StageSpec) -> str:
    steps = "".join(f"    {name}(pixel, args + {first});\n" for name, first in spec.steps)
    return f"""\
#include "ops/steps.h"
#include "ops/taps.h"
namespace rocal {{
struct Stage {{
  using Source = {spec.source.dtype};
  using Target = {spec.target.dtype};
  static constexpr int kChannels = {spec.source.channels};
  static constexpr bool kSourcePlanar = {spec.source.planar:d};
  static constexpr bool kSourcePadded = {spec.source_padded:d};
  static constexpr bool kTargetPlanar = {spec.target.planar:d};
  static constexpr Filter kFilter = Filter::{spec.filter or "nearest"};
  static constexpr bool kAntialias = {spec.antialias:d};
  static constexpr int kArgs = {spec.arg_count};
  static ROCAL_INLINE void steps(Pixel<kChannels>& pixel, const float* args) {{
{steps}  }}
}};
}}
#include "hip/{"resample" if spec.filter else "copy"}_stage.hip"
"""


def launch_stage(queue: Queue, task: StageTask, target: int) -> None:
    spec, rows = task.spec, len(task.samples)
    module = queue.gpu.module(spec, lambda: stage_source(spec))
    samples = queue.upload(task.samples, task.args).address
    heights, widths = task.target.sizes
    if spec.filter:
        needed = -(-heights // _TILE_ROWS) * -(-widths // _THREADS)
    else:
        needed = -(-heights * widths // _COPY_PIXELS_PER_BLOCK)
    blocks = min(int(needed.max()), _MAX_BLOCKS_OVER_MEAN * int(needed.sum()) // rows)
    args = (samples, samples + task.samples.nbytes, task.source.address, target, blocks)
    if spec.filter:
        tables = queue.device(4 * task.tap_words).address
        module.launch("weigh_taps", 2 * rows, _THREADS, queue.stream, samples, tables)
        module.launch("resample_stage", rows * blocks, _THREADS, queue.stream, *args, tables)
    else:
        module.launch("copy_stage", rows * blocks, _THREADS, queue.stream, *args)
