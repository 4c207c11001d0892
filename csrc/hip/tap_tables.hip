// The taps of a resample, which one kernel works out for the stage's own kernel to read.
#pragma once

#include "hip/stage_io.h"

namespace rocal {

// One axis of a sample's tap tables: a first source position for each written position, then the
// weights, tap by tap, so that neighbouring threads read neighbouring words.
struct TapTable {
  ROCAL_INLINE TapTable(float* tables, const StageSample& sample, int axis)
      : count(sample.count[axis]), taps(sample.taps[axis]) {
    float* words = tables + sample.taps_offset;
    if (axis == kX) words += i64{sample.count[kY]} * (sample.taps[kY] + 1);
    firsts = reinterpret_cast<int*>(words);
    weights = words + count;
  }

  int count, taps;
  int* firsts;
  float* weights;
};

// One block for each axis of each sample.
extern "C" __global__ void __launch_bounds__(kStageThreads)
    weigh_taps(const StageSample* samples, float* tables) {
  const StageSample& sample = samples[blockIdx.x / 2];
  const int axis = blockIdx.x % 2;
  const AxisFilter filter(Stage::kFilter, Stage::kAntialias, sample, axis);
  const TapTable table(tables, sample, axis);
  for (int i = threadIdx.x; i < table.count; i += kStageThreads) {
    const int position = sample.first[axis] + i * sample.direction[axis];
    table.firsts[i] = filter.weigh(position, table.weights + i, table.count);
  }
}

// The place in a tap table of a target position. Padding borrows the nearest pixel's.
ROCAL_INLINE int table_index(const StageSample& sample, int axis, int position) {
  return clamp(position - sample.margin[axis], 0, sample.count[axis] - 1);
}

}  // namespace rocal
