// Converts the wanted window of each video frame, upright. The blocks of a frame stride over it.
#include "ops/yuv.h"

namespace rocal {

constexpr int kConvertThreads = 256;

extern "C" __global__ void __launch_bounds__(kConvertThreads)
    convert_frames(const YuvFrame* __restrict__ table, const DecodeSample* __restrict__ samples,
                   const u8* __restrict__ frames, u8* __restrict__ target, u64 blocks_per_frame,
                   u64 channels) {
  const u32 blocks = blocks_per_frame, index = blockIdx.x / blocks;
  const YuvFrame frame = table[index];
  const StoredWindow window =
      stored_window(samples[index], frame.size[kY], frame.size[kX], channels);
  for (int y = blockIdx.x % blocks; y < window.size[kY]; y += blocks) {
    const YuvRow row = yuv_row(frame, frames, window.start[kY] + y);
    for (int i = threadIdx.x; i < window.size[kX]; i += kConvertThreads) {
      const int x = window.start[kX] + i, chroma_x = x >> frame.chroma_shift[kX];
      const int luma = row.luma[x], first = row.first_chroma[chroma_x],
                second = row.second_chroma[chroma_x];
      u8* const pixel = target + window.origin + y * window.stride[kY] + i * window.stride[kX];
      ROCAL_UNROLL
      for (int c = 0; c < 3; ++c) {
        if (c < channels) pixel[c] = mix_planes(frame.matrix[c], luma, first, second);
      }
    }
  }
}

}  // namespace rocal
