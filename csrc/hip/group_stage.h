// A stage in which each thread makes a few neighbouring pixels by itself.
#pragma once

#include "hip/stage_io.h"

namespace rocal {

// Four pixels are the shortest run that fills whole words in every dtype and layout.
constexpr int kGroup = 4;
using Group = Pixel<kChannels>[kGroup];

template <class Format>
ROCAL_INLINE void load_group(const u8* row, i64 plane_bytes, int x, bool flipped, Group& pixels) {
  constexpr int kRuns = Format::kPlanar ? kChannels : 1, kInterleaved = kChannels / kRuns;
  const int leftmost = flipped ? x - (kGroup - 1) : x;
  ROCAL_UNROLL
  for (int run = 0; run < kRuns; ++run) {
    float values[kGroup * kInterleaved];
    load_run<typename Format::Element>(row + element_offset<Format>(leftmost, run, plane_bytes),
                                       values);
    ROCAL_UNROLL
    for (int i = 0; i < kGroup * kInterleaved; ++i) {
      const int pixel = i / kInterleaved, c = i % kInterleaved;
      pixels[pixel][run + c] =
          flipped ? values[(kGroup - 1 - pixel) * kInterleaved + c] : values[i];
    }
  }
}

// Stores gathered pixels, none of them padding, after the steps.
ROCAL_INLINE void finish_group(const BlockWork& work, Group& pixels, int y, int x) {
  const StageSample& sample = work.sample;
  Group others = {};
  if constexpr (Stage::kPaired) {
    load_group<Stage::Other>(work.other + (y - sample.margin[kY]) * sample.other_row_bytes,
                             sample.other_plane_bytes, x - sample.margin[kX], false, others);
  }
  ROCAL_UNROLL
  for (int i = 0; i < kGroup; ++i) {
    Place<kChannels> at = work.place(y, x + i);
    ROCAL_UNROLL
    for (int c = 0; c < kChannels; ++c) at.other[c] = others[i][c];
    Stage::steps(pixels[i], work.args, at);
  }

  using Target = Stage::Target;
  constexpr int kRuns = Target::kPlanar ? Target::kChannels : 1;
  constexpr int kInterleaved = Target::kChannels / kRuns;
  u8* const row = work.target + y * sample.target_row_bytes;
  ROCAL_UNROLL
  for (int run = 0; run < kRuns; ++run) {
    float values[kGroup * kInterleaved];
    ROCAL_UNROLL
    for (int i = 0; i < kGroup * kInterleaved; ++i) {
      values[i] = pixels[i / kInterleaved][(run + i % kInterleaved) % kChannels];
    }
    store_run<Target>(values, row + element_offset<Target>(x, run, sample.target_plane_bytes));
  }
}

// `Gathering` has static functions `group` and `pixel`, from a position in the gathered image.
template <class Gathering>
ROCAL_INLINE void make_groups(const BlockWork& shared) {
  const StageSample sample = shared.sample;  // Copies stay in registers from group to group.
  float args[Stage::kArgs];
  ROCAL_UNROLL
  for (int i = 0; i < Stage::kArgs; ++i) args[i] = shared.args[i];
  const BlockWork work = {sample,       args,          shared.source,
                          shared.other, shared.target, shared.statistics};

  const u32 row_groups = divide_up(sample.target_size[kX], kGroup);
  const u32 groups = row_groups * sample.target_size[kY];
  for (u32 group = shared.block * kStageThreads + threadIdx.x; group < groups;
       group += shared.blocks * kStageThreads) {
    const int y = group / row_groups, left = (group - y * row_groups) * kGroup;
    const bool content_row = work.is_content(kY, y);
    if (content_row && work.is_content(kX, left) && work.is_content(kX, left + kGroup - 1)) {
      Group pixels;
      Gathering::group(work, work.gathered(kY, y), work.gathered(kX, left), pixels);
      finish_group(work, pixels, y, left);
      continue;
    }
    ROCAL_KEEP_ROLLED
    for (int x = left; x < lesser(left + kGroup, sample.target_size[kX]); ++x) {
      Pixel<kChannels> pixel = {};
      if (content_row && work.is_content(kX, x)) {
        Gathering::pixel(work, work.gathered(kY, y), work.gathered(kX, x), pixel);
      }
      work.finish(pixel, y, x);
    }
  }
}

}  // namespace rocal
