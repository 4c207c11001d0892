// A stage that distorts as JPEG does. A block takes a square of the source at a time, with a thread
// for each pixel.
#include "hip/stage_io.h"
#include "ops/compression.h"

namespace rocal {

static_assert(kSquareSide * kSquareSide == kStageThreads);

ROCAL_INLINE void make_square(const BlockWork& work, int top, int left) {
  __shared__ JpegSquare<kChannels> square;
  const StageSample& sample = work.sample;
  const int row = threadIdx.x / kSquareSide, column = threadIdx.x % kSquareSide;
  ROCAL_UNROLL
  for (int c = 0; c < kChannels; ++c) {
    square.pixels[c][row][column] = work.load(lesser(top + row, sample.source_size[kY] - 1),
                                              lesser(left + column, sample.source_size[kX] - 1), c);
  }
  __syncthreads();
  const auto& how = *reinterpret_cast<const Compression*>(work.args + Stage::kGatherArg);
  square.compress(how, [](int rows, auto visit) {
    for (int i = threadIdx.x; i < 8 * rows; i += kStageThreads) visit(i / 8, i % 8);
    __syncthreads();
  });
  const int y = work.in_target(kY, top + row), x = work.in_target(kX, left + column);
  if (work.is_content(kY, y) && work.is_content(kX, x)) {
    Pixel<kChannels> pixel;
    ROCAL_UNROLL
    for (int c = 0; c < kChannels; ++c) pixel[c] = square.pixels[c][row][column];
    work.finish(pixel, y, x);
  }
}

ROCAL_INLINE void make_padding(const BlockWork& work) {
  const u32 width = work.sample.target_size[kX], pixels = width * work.sample.target_size[kY];
  for (u32 i = work.block * kStageThreads + threadIdx.x; i < pixels;
       i += work.blocks * kStageThreads) {
    if (work.is_content(kY, i / width) && work.is_content(kX, i % width)) continue;
    Pixel<kChannels> unused = {};
    work.finish(unused, i / width, i % width);
  }
}

extern "C" __global__ void __launch_bounds__(kStageThreads) jpeg_stage(ROCAL_STAGE_PARAMETERS) {
  const BlockWork work = ROCAL_BLOCK_WORK;
  const StageSample& sample = work.sample;
  make_padding(work);
  if (!sample.count[kY] || !sample.count[kX]) return;
  int first[2], squares[2];
  ROCAL_UNROLL
  for (int axis = 0; axis < 2; ++axis) {
    const int least = work.least_gathered(axis, sample.margin[axis], sample.count[axis]);
    first[axis] = least / kSquareSide * kSquareSide;
    squares[axis] = divide_up(least + sample.count[axis] - first[axis], kSquareSide);
  }
  for (int i = work.block; i < squares[kY] * squares[kX]; i += work.blocks) {
    make_square(work, first[kY] + i / squares[kX] * kSquareSide,
                first[kX] + i % squares[kX] * kSquareSide);
  }
}

}  // namespace rocal
