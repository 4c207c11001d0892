// Launches a stage's kernels, for one stage or for several that differ only in their tables.
#pragma once

#include "cpu/gpu/launch_list.h"
#include "ops/stage_sample.h"

namespace rocal {

// A stage's compiled kernels, which are 0 if it does not need them, and what launching them takes.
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

// No stage may read what another of them writes.
void add_stages(LaunchList& list, const GpuStage& stage, std::vector<StageTables> parts);

}  // namespace rocal
