// Converts the wanted window of each video frame, upright. The blocks of a frame stride over it.
#include "ops/yuv.h"

namespace rocal {

constexpr int kConvertThreads = 256;

ROCAL_INLINE int sample_at(const YuvFrame& frame, const YuvRow& row, int plane, int x) {
  if (plane) x = x >> frame.chroma_shift[kX] << frame.from_engine;
  if (frame.bits == 8) return row.planes[plane][x];
  const int sample = reinterpret_cast<const u16*>(row.planes[plane])[x];
  return frame.from_engine ? sample >> (16 - frame.bits) : sample;
}

ROCAL_INLINE void convert_pixel(const YuvFrame& frame, const YuvRow& row, int x, int channels,
                                int element_bytes, u8* pixel) {
  const int luma = sample_at(frame, row, 0, x), first = sample_at(frame, row, 1, x),
            second = sample_at(frame, row, 2, x);
  if (element_bytes == 1 && frame.transfer == kNotToneMapped) {
    for (int c = 0; c < channels; ++c) {
      pixel[c] =
          mix_planes(frame.matrix[c], rounded_to_byte(luma, frame.bits),
                     rounded_to_byte(first, frame.bits), rounded_to_byte(second, frame.bits));
    }
    return;
  }
  const Rgb color = frame.transfer == kPq    ? rgb_of<kPq>(frame, luma, first, second)
                    : frame.transfer == kHlg ? rgb_of<kHlg>(frame, luma, first, second)
                                             : rgb_of<kNotToneMapped>(frame, luma, first, second);
  for (int c = 0; c < channels; ++c) {
    const float value = channel_of(frame, c, color, white_of(element_bytes));
    if (element_bytes == 1) pixel[c] = uint8::store(value);
    if (element_bytes == 2) reinterpret_cast<u16*>(pixel)[c] = uint16::store(value);
    if (element_bytes == 4) reinterpret_cast<float*>(pixel)[c] = value;
  }
}

// The address of a frame that the host has decoded counts from `uploaded`.
extern "C" __global__ void __launch_bounds__(kConvertThreads)
    convert_frames(const YuvFrame* __restrict__ table, const DecodeSample* __restrict__ samples,
                   u64 uploaded, u8* __restrict__ target, u64 blocks_per_frame, u64 channels,
                   u64 element_bytes) {
  const u32 blocks = blocks_per_frame, index = blockIdx.x / blocks;
  const YuvFrame& frame = table[index];
  const u8* const start = reinterpret_cast<u8*>(frame.address + (frame.from_engine ? 0 : uploaded));
  const StoredWindow window =
      stored_window(samples[index], frame.size[kY], frame.size[kX], channels * element_bytes);
  for (int y = blockIdx.x % blocks; y < window.size[kY]; y += blocks) {
    const YuvRow row = yuv_row(frame, start, window.start[kY] + y);
    for (int i = threadIdx.x; i < window.size[kX]; i += kConvertThreads) {
      convert_pixel(frame, row, window.start[kX] + i, channels, element_bytes,
                    target + window.origin + y * window.stride[kY] + i * window.stride[kX]);
    }
  }
}

}  // namespace rocal
