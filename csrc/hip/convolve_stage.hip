// A stage that convolves. Its gather's arguments are the fill, the weights down, and those across.
//
// A block makes a tile of kTileRows by kStageThreads target pixels. It sums down the columns into
// shared memory, then each thread sums along the rows for one column. The order is the CPU's.
#include "hip/stage_io.h"

namespace rocal {

constexpr int kTileRows = 8;
constexpr int kSpan = kStageThreads + Stage::kTapsAcross - 1;

ROCAL_INLINE void make_tile(const BlockWork& work, int tile_y, int tile_x) {
  constexpr int kDown = Stage::kTapsDown, kAcross = Stage::kTapsAcross;
  __shared__ float sums[kTileRows][kSpan * kChannels];
  const StageSample& sample = work.sample;
  const float fill = work.args[Stage::kGatherArg];
  const float *const down = work.args + Stage::kGatherArg + 1, *const across = down + kDown;
  const int columns = lesser(kStageThreads, sample.target_size[kX] - tile_x);
  const int top = work.least_gathered(kY, tile_y, kTileRows);
  const int left = work.least_gathered(kX, tile_x, columns);

  for (int i = threadIdx.x; i < (columns + kAcross - 1) * kChannels; i += kStageThreads) {
    const int x =
        tap_position(Stage::kEdges, left + i / kChannels - kAcross / 2, sample.source_size[kX]);
    float own[kTileRows] = {};
    ROCAL_UNROLL
    for (int k = 0; k < kDown + kTileRows - 1; ++k) {
      const int y = tap_position(Stage::kEdges, top + k - kDown / 2, sample.source_size[kY]);
      const float value = x < 0 || y < 0 ? fill : work.load(y, x, i % kChannels);
      ROCAL_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        if (k >= r && k - r < kDown) own[r] = multiply_add(down[k - r], value, own[r]);
      }
    }
    ROCAL_UNROLL
    for (int r = 0; r < kTileRows; ++r) sums[r][i] = x < 0 ? fill : own[r];
  }
  __syncthreads();

  const int x = tile_x + threadIdx.x, rows = lesser(kTileRows, sample.target_size[kY] - tile_y);
  ROCAL_KEEP_ROLLED
  for (int y = tile_y; y < tile_y + rows && x < sample.target_size[kX]; ++y) {
    const float* const taps =
        sums[work.gathered(kY, y) - top] + (work.gathered(kX, x) - left) * kChannels;
    Pixel<kChannels> pixel = {};
    ROCAL_UNROLL
    for (int i = 0; i < kAcross * kChannels; ++i) {
      pixel[i % kChannels] = multiply_add(across[i / kChannels], taps[i], pixel[i % kChannels]);
    }
    work.finish(pixel, y, x);
  }
  __syncthreads();
}

extern "C" __global__ void __launch_bounds__(kStageThreads) convolve_stage(ROCAL_STAGE_PARAMETERS) {
  const BlockWork work = ROCAL_BLOCK_WORK;
  const u32 across = divide_up(work.sample.target_size[kX], kStageThreads);
  const u32 tiles = across * divide_up(work.sample.target_size[kY], kTileRows);
  for (u32 tile = work.block; tile < tiles; tile += work.blocks) {
    make_tile(work, tile / across * kTileRows, tile % across * kStageThreads);
  }
}

}  // namespace rocal
