// Upsamples the planes, converts their colours and writes the window upright, for the baseline and
// the progressive decoder. A thread makes a patch of kColorRows rows of four pixels.
#pragma once

#include "hip/jpeg/upsample.h"

namespace rocal {

// JFIF's formula, in libjpeg's 16-bit fixed point.
ROCAL_INLINE void convert_color(int luma, int cb, int cr, bool bgr, int* pixel) {
  constexpr int kHalf = 1 << 15;
  const int red = luma + ((91881 * (cr - 128) + kHalf) >> 16);
  const int blue = luma + ((116130 * (cb - 128) + kHalf) >> 16);
  pixel[0] = bgr ? blue : red;
  pixel[1] = luma + ((-22554 * (cb - 128) - 46802 * (cr - 128) + kHalf) >> 16);
  pixel[2] = bgr ? red : blue;
}

// Writes the first `count` of four packed pixels, `stride` bytes apart.
template <int kChannels>
ROCAL_INLINE void store_pixels(const u32 (&words)[kChannels], int count, u8* target, i64 stride) {
  if (count >= 4 && stride == kChannels && reinterpret_cast<u64>(target) % 4 == 0) {
    ROCAL_UNROLL
    for (int i = 0; i < kChannels; ++i) reinterpret_cast<u32*>(target)[i] = words[i];
    return;
  }
  ROCAL_UNROLL
  for (int i = 0; i < 4 * kChannels; ++i) {
    if (i / kChannels < count)
      target[i / kChannels * stride + i % kChannels] = words[i / 4] >> 8 * (i % 4);
  }
}

ROCAL_INLINE void write_patch(const JpegFrame& image, u32 group, const u8* scratch, u8* target) {
  const StoredWindow window = image.window;
  const u32 index = group * kJpegThreads + threadIdx.x, across = divide_up(window.size[kX], 4);
  const int top = index / across * kColorRows, left = index % across * 4;
  if (top >= window.size[kY]) return;
  const Patch patch = {window.start[kY] + top, window.start[kX] + left,
                       window.start[kY] + window.size[kY] - 1,
                       window.start[kX] + window.size[kX] - 1};

  u32 words[3][kColorRows];
  ROCAL_UNROLL
  for (int c = 0; c < 3; ++c) {
    ROCAL_UNROLL
    for (int row = 0; row < kColorRows; ++row) words[c][row] = 0x80808080;  // No colour.
  }
  Upsampler(scratch, image.components[0]).read_whole(patch, words[0]);
  if (image.component_count == 3) {
    Upsampler(scratch, image.components[1]).read(patch, words[1]);
    Upsampler(scratch, image.components[2]).read(patch, words[2]);
  }

  const Color color = image.color;
  const int count = window.size[kX] - left;
  target += window.origin + top * window.stride[kY] + left * window.stride[kX];
  ROCAL_UNROLL
  for (int row = 0; row < kColorRows; ++row, target += window.stride[kY]) {
    if (top + row == window.size[kY]) break;
    if (color == Color::gray) {
      store_pixels<1>({words[0][row]}, count, target, window.stride[kX]);
      continue;
    }
    int levels[12];
    ROCAL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const auto sample = [&](int c) { return words[c][row] >> 8 * i & 0xff; };
      convert_color(sample(0), sample(1), sample(2), color == Color::bgr, levels + 3 * i);
    }
    store_pixels<3>({pack_levels(levels), pack_levels(levels + 4), pack_levels(levels + 8)}, count,
                    target, window.stride[kX]);
  }
}

}  // namespace rocal
