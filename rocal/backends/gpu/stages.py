"""Writes a stage's kernel and adds it to a launch list."""

from collections.abc import Sequence

from rocal import _native
from rocal.backends.gpu.device import Gpu
from rocal.backends.gpu.launches import Launches
from rocal.backends.tasks import NO_ARG, PixelFormat, StageSpec, StageTask, StepSpec

_RANKS = ("least", "greatest", "median")


def _kernel(spec: StageSpec) -> str:
    """The name of the kernel, and of its file. Grey and RGB images have one for most gathers."""
    has_own = spec.source.channels in (1, 3) and spec.gather.kind not in _RANKS
    return f"{spec.gather.kind}_stage" if has_own else "any_channels"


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
  static constexpr bool kPaired = {spec.paired:d};
  static constexpr Gather kGather = Gather::{gather.kind};
  static constexpr Filter kFilter = Filter::{gather.filter};
  static constexpr bool kAntialias = {gather.antialias:d};
  static constexpr Edges kEdges = Edges::{gather.edges};
  static constexpr int kTapsDown = {gather.taps[0]}, kTapsAcross = {gather.taps[1]};
  static constexpr int kArgs = {spec.arg_count};
  static constexpr int kGatherArg = {gather.first_arg}, kMeasuringArg = {spec.measuring_arg};
  static ROCAL_MAP(map) {{ return {gather.map}(y, x, height, width, args, table); }}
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


def add_stages(launches: Launches, tasks: Sequence[StageTask]) -> None:
    """One launch for some stages that have the same spec, and do not read each other."""
    gpu, place, spec = launches.gpu, launches.place, tasks[0].spec
    stage = gpu.stages.get(spec) or gpu.stages.setdefault(spec, _compiled(gpu, spec))
    parts = [
        (
            task.samples,
            task.args,
            task.tap_words,
            [*map(place, task.sources)],
            [*map(place, task.others)],
            place(task.target),
        )
        for task in tasks
    ]
    launches.work.add_stages(stage, parts)
    launches.stages.append(tasks[0])


def _compiled(gpu: Gpu, spec: StageSpec) -> _native.GpuStage:
    module, kernel = gpu.module(spec, lambda: stage_source(spec)), _kernel(spec)
    measures, channels = spec.measuring_arg != NO_ARG, spec.source.channels
    return _native.GpuStage(
        module.kernel(kernel),
        module.kernel("measure") if measures else 0,
        module.kernel("summarise_channels") if measures and kernel == "any_channels" else 0,
        module.kernel("weigh_taps") if spec.gather.kind == "resample" else 0,
        kernel in ("resample_stage", "convolve_stage"),
        channels // _step_channels(spec),
        channels,
        spec.arg_count,
    )
