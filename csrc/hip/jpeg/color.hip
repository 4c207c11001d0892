// Step 8: upsample the planes, convert their colours and write the window upright.
// A thread makes kColorRows rows of four pixels.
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

// Saturates and writes the first `count` of four pixels, `step` bytes apart.
template <int kChannels>
ROCAL_INLINE void store_pixels(const int (&levels)[4 * kChannels], int count, u8* target,
                               i64 step) {
  if (count >= 4 && step == kChannels && reinterpret_cast<u64>(target) % 4 == 0) {
    ROCAL_UNROLL
    for (int i = 0; i < kChannels; ++i)
      reinterpret_cast<u32*>(target)[i] = pack_levels(levels + 4 * i);
    return;
  }
  ROCAL_UNROLL
  for (int i = 0; i < 4 * kChannels; ++i) {
    if (i / kChannels < count)
      target[i / kChannels * step + i % kChannels] = clamp(levels[i], 0, 255);
  }
}

ROCAL_INLINE void write_pixels(const Job& job) {
  if (job.progress.unlocated) return;
  const JpegImage& image = job.image;
  const StoredWindow window = image.window;
  const u32 patch = job.part * kJpegThreads + threadIdx.x, across = divide_up(window.size[kX], 4);
  const int top = patch / across * kColorRows, left = patch % across * 4;
  const int x = window.start[kX] + left, count = window.size[kX] - left, last_x = x + count - 1;
  const bool colored = image.component_count == 3;
  const Color color = image.color;
  const Upsampler lumas(job, image.components[0]);
  const Upsampler blues(job, image.components[1]), reds(job, image.components[2]);

  for (int row = top; row < lesser(top + kColorRows, window.size[kY]); ++row) {
    const int y = window.start[kY] + row;
    u8* const target = job.target + window.origin + row * window.step[kY] + left * window.step[kX];
    int luma[4], cb[4] = {128, 128, 128, 128}, cr[4] = {128, 128, 128, 128}, levels[12];
    lumas.read(y, x, last_x, luma);
    if (color == Color::gray) {
      store_pixels<1>(luma, count, target, window.step[kX]);
      continue;
    }
    if (colored) {
      blues.read(y, x, last_x, cb);
      reds.read(y, x, last_x, cr);
    }
    ROCAL_UNROLL
    for (int i = 0; i < 4; ++i)
      convert_color(luma[i], cb[i], cr[i], color == Color::bgr, levels + 3 * i);
    store_pixels<3>(levels, count, target, window.step[kX]);
  }
}
ROCAL_JPEG_KERNEL(write_pixels, kJpegThreads)

}  // namespace rocal
