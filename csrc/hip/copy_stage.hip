// A stage without resampling: crop, flip, steps, layout, dtype and padding in one pass.
#include "hip/stage_io.h"

namespace rocal {

// Four pixels are the shortest run that fills whole words in every dtype and layout.
constexpr int kGroup = 4;
using Group = Pixel<kChannels>[kGroup];

ROCAL_INLINE void load_group(const StageSample& sample, const u8* row, int x, Group& pixels) {
  constexpr int kRuns = Stage::kSourcePlanar ? kChannels : 1, kInterleaved = kChannels / kRuns;
  const bool flipped = sample.direction[kX] < 0;
  const int leftmost = flipped ? x - (kGroup - 1) : x;
  ROCAL_UNROLL
  for (int run = 0; run < kRuns; ++run) {
    float values[kGroup * kInterleaved];
    load_run<Stage::Source>(row + source_offset(sample, leftmost, run), values);
    ROCAL_UNROLL
    for (int i = 0; i < kGroup * kInterleaved; ++i) {
      const int pixel = i / kInterleaved, c = i % kInterleaved;
      pixels[pixel][run + c] =
          flipped ? values[(kGroup - 1 - pixel) * kInterleaved + c] : values[i];
    }
  }
}

ROCAL_INLINE void store_group(const StageSample& sample, const Group& pixels, u8* row, int x) {
  constexpr int kRuns = Stage::kTargetPlanar ? kChannels : 1, kInterleaved = kChannels / kRuns;
  ROCAL_UNROLL
  for (int run = 0; run < kRuns; ++run) {
    float values[kGroup * kInterleaved];
    ROCAL_UNROLL
    for (int i = 0; i < kGroup * kInterleaved; ++i) {
      values[i] = pixels[i / kInterleaved][run + i % kInterleaved];
    }
    store_run<Stage::Target>(values, row + target_offset(sample, x, run));
  }
}

// Makes the group of target pixels that starts at (y, x).
ROCAL_INLINE void copy_group(const StageSample& sample, const float* args, const u8* source,
                             u8* target, int y, int x) {
  const auto source_position = [&](int axis, int position) {
    return sample.first[axis] + (position - sample.margin[axis]) * sample.direction[axis];
  };
  const u8* source_row = source + source_position(kY, y) * sample.source_row_bytes;
  u8* target_row = target + y * sample.target_row_bytes;
  const bool content_row = is_content(sample, kY, y);

  if (content_row && is_content(sample, kX, x) && is_content(sample, kX, x + kGroup - 1)) {
    Group pixels;
    load_group(sample, source_row, source_position(kX, x), pixels);
    ROCAL_UNROLL
    for (int i = 0; i < kGroup; ++i) Stage::steps(pixels[i], args);
    return store_group(sample, pixels, target_row, x);
  }
  for (const int end = lesser(x + kGroup, sample.target_size[kX]); x < end; ++x) {
    const bool content = content_row && is_content(sample, kX, x);
    Pixel<kChannels> pixel = {};
    ROCAL_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      if (content) {
        pixel[c] = load_element(source_row + source_offset(sample, source_position(kX, x), c));
      }
    }
    finish_pixel(sample, args, pixel, content, target_row, x);
  }
}

// The blocks of one sample stride over its groups of pixels together.
extern "C" __global__ void __launch_bounds__(kStageThreads)
    copy_stage(const StageSample* __restrict__ samples, const float* __restrict__ all_args,
               const u8* __restrict__ source, u8* __restrict__ target, u64 blocks_per_sample) {
  const u32 blocks = blocks_per_sample, index = blockIdx.x / blocks;
  const StageSample sample = samples[index];
  float args[Stage::kArgs];
  ROCAL_UNROLL
  for (int i = 0; i < Stage::kArgs; ++i) args[i] = all_args[index * Stage::kArgs + i];

  const u32 row_groups = divide_up(sample.target_size[kX], kGroup);
  const u32 groups = row_groups * sample.target_size[kY];
  for (u32 group = blockIdx.x % blocks * kStageThreads + threadIdx.x; group < groups;
       group += blocks * kStageThreads) {
    const u32 y = group / row_groups;
    copy_group(sample, args, source + sample.source_offset, target + sample.target_offset, y,
               (group - y * row_groups) * kGroup);
  }
}

}  // namespace rocal
