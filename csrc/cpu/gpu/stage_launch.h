// Launches a stage's kernels, for one stage or for several that differ only in their tables.
#pragma once

#include "cpu/gpu/launch_list.h"
#include "ops/stage_sample.h"

namespace rocal {

// A stage's compiled kernels, and the facts needed to launch them. A kernel that the stage does not
// use is 0.
struct GpuStage {
  u64 kernel, measure, summarise_channels, weigh_taps;
  bool in_tiles;
  int threads_per_pixel, channels, arg_count;
};

// One stage's tables, which must last until the list has run.
struct StageTables {
  const StageSample* samples;
  const float* args;
  i64 rows, tap_words;
  std::vector<GpuPlace> sources, others;  // Each sample says which of them it lies in.
  GpuPlace target;
};

// Adds one launch for several stages. None of them may read what another of them writes.
void add_stages(LaunchList& list, const GpuStage& stage, std::vector<StageTables> parts);

}  // namespace rocal
