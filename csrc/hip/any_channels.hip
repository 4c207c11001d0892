// A stage of any kind, for images that have neither 1 nor 3 channels. It also runs the minimum,
// maximum and median filters for all images.
//
// A thread makes one channel of one pixel, or the whole pixel if a step needs to see it whole. It
// reads every tap by itself, so neither shared memory nor registers limit the number of channels.
// Taps are summed in the CPU's order: down each column, and then along the row.
#include "hip/tap_tables.hip"
#include "hip/warp.h"
#include "ops/ranks.h"

namespace rocal {

ROCAL_INLINE float resample_channel(const BlockWork& work, float* tables, int y, int x, int c) {
  const TapTable rows(tables, work.sample, kY), columns(tables, work.sample, kX);
  const int row = table_index(work.sample, kY, y), column = table_index(work.sample, kX, x);
  const int top = rows.firsts[row], left = columns.firsts[column];
  float value = 0;
  for (int j = 0; j < columns.taps; ++j) {
    float sum = 0;
    for (int k = 0; k < rows.taps; ++k) {
      sum = multiply_add(rows.weights[k * rows.count + row], work.load(top + k, left + j, c), sum);
    }
    value = multiply_add(columns.weights[j * columns.count + column], sum, value);
  }
  return value;
}

// The gather's arguments are as in convolve_stage.hip.
ROCAL_INLINE float convolve_channel(const BlockWork& work, int centre_y, int centre_x, int c) {
  constexpr int kDown = Stage::kTapsDown, kAcross = Stage::kTapsAcross;
  const int height = work.sample.source_size[kY], width = work.sample.source_size[kX];
  const float fill = work.args[Stage::kGatherArg];
  const float *const down = work.args + Stage::kGatherArg + 1, *const across = down + kDown;
  float value = 0;
  ROCAL_KEEP_ROLLED
  for (int j = 0; j < kAcross; ++j) {
    const int x = tap_position(Stage::kEdges, centre_x + j - kAcross / 2, width);
    float sum = x < 0 ? fill : 0;
    for (int k = 0; k < kDown && x >= 0; ++k) {
      const int y = tap_position(Stage::kEdges, centre_y + k - kDown / 2, height);
      sum = multiply_add(down[k], y < 0 ? fill : work.load(y, x, c), sum);
    }
    value = multiply_add(across[j], sum, value);
  }
  return value;
}

// The gather's one argument is the fill.
template <Gather kKind>
ROCAL_INLINE float rank_channel(const BlockWork& work, int centre_y, int centre_x, int c) {
  constexpr int kSide = Stage::kTapsDown;
  const auto tap = [&](int k, int j) {
    const int y =
        tap_position(Stage::kEdges, centre_y + k - kSide / 2, work.sample.source_size[kY]);
    const int x =
        tap_position(Stage::kEdges, centre_x + j - kSide / 2, work.sample.source_size[kX]);
    return x < 0 || y < 0 ? work.args[Stage::kGatherArg] : work.load(y, x, c);
  };
  constexpr bool kBytes = kSame<Stage::Source::Element, uint8>;
  if constexpr (kKind == Gather::median && kBytes && kSide >= kMinCountedSide) {
    int values[kSide][kSide];
    ROCAL_UNROLL
    for (int i = 0; i < kSide * kSide; ++i)
      values[i / kSide][i % kSide] = tap(i / kSide, i % kSide);
    return median_of_bytes<kSide>([&](int k, int j) { return values[k][j]; });
  } else if constexpr (kKind == Gather::median) {
    return median_of<kSide * kSide>([&](int i) { return tap(i / kSide, i % kSide); });
  } else {
    constexpr bool kGreatest = kKind == Gather::greatest;
    return extreme_of<kGreatest>(kSide, [&](int j) {
      return extreme_of<kGreatest>(kSide, [&](int k) { return tap(k, j); });
    });
  }
}

constexpr bool kRanks = Stage::kGather == Gather::least || Stage::kGather == Gather::greatest ||
                        Stage::kGather == Gather::median;

// The value that one channel of a target position has before the steps.
ROCAL_INLINE float gather_channel(const BlockWork& work, float* tables, int y, int x, int c) {
  const int gathered_y = work.gathered(kY, y), gathered_x = work.gathered(kX, x);
  if constexpr (Stage::kGather == Gather::resample) {
    return resample_channel(work, tables, y, x, c);
  } else if constexpr (Stage::kGather == Gather::convolve) {
    return convolve_channel(work, gathered_y, gathered_x, c);
  } else if constexpr (kRanks) {
    return rank_channel<Stage::kGather>(work, gathered_y, gathered_x, c);
  } else if constexpr (Stage::kGather == Gather::warp) {
    return warp_channel(work, warp_taps(work, gathered_y, gathered_x), c);
  } else {
    return work.load(gathered_y, gathered_x, c);
  }
}

// `tables` is used only by a resample.
extern "C" __global__ void __launch_bounds__(kStageThreads)
    any_channels(ROCAL_STAGE_PARAMETERS, float* __restrict__ tables) {
  constexpr u32 kThreadsPerPixel = kImageChannels / kChannels;
  const BlockWork work = ROCAL_BLOCK_WORK;
  const u32 width = work.sample.target_size[kX], row_items = width * kThreadsPerPixel;
  const u32 items = row_items * work.sample.target_size[kY];
  for (u32 item = work.block * kStageThreads + threadIdx.x; item < items;
       item += work.blocks * kStageThreads) {
    // Neighbouring threads write neighbouring elements, in either layout.
    const u32 y = item / row_items, along = item % row_items;
    const int x = Stage::Target::kPlanar ? along % width : along / kThreadsPerPixel;
    const int channel = Stage::Target::kPlanar ? along / width : along % kThreadsPerPixel;
    Pixel<kChannels> pixel = {};
    if (work.is_content(kY, y) && work.is_content(kX, x)) {
      ROCAL_KEEP_ROLLED
      for (int c = 0; c < kChannels; ++c)
        pixel[c] = gather_channel(work, tables, y, x, channel + c);
    }
    work.finish(pixel, y, x, channel);
  }
}

}  // namespace rocal
