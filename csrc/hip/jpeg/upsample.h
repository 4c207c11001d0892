// Reads a component at the image's full resolution, with libjpeg's arithmetic.
//
// Where samples are twice as far apart as pixels, a pixel is 3/4 of the nearest sample and 1/4 of
// the next nearest. In any other case it is the nearest sample.
#pragma once

#include "hip/words.h"
#include "ops/jpeg_image.h"

namespace rocal {

// One thread's pixels: kColorRows rows of four from (y, x), as far as the window goes.
struct Patch {
  int y, x, last_y, last_x;

  ROCAL_INLINE int row(int i) const { return lesser(y + i, last_y); }
};

class Upsampler {
 public:
  ROCAL_INLINE Upsampler(const u8* scratch, const JpegComponent& component)
      : row_bytes_(8 * component.blocks[kX]),
        samples_(scratch + component.plane -
                 8 * (component.first_block[kY] * row_bytes_ + component.first_block[kX])),
        shrink_y_(component.shrink_log2[kY]),
        shrink_x_(component.shrink_log2[kX]),
        last_y_(component.size[kY] - 1),
        last_x_(component.size[kX] - 1),
        smooth_x_(shrink_x_ == 1 && shrink_y_ <= 1 && last_x_ >= 2),
        smooth_y_(shrink_y_ == 1 && (shrink_x_ == 0 || smooth_x_)) {}

  // `read` for a component that is not stretched across, nor smoothed.
  ROCAL_INLINE void read_whole(const Patch& patch, u32 (&words)[kColorRows]) const {
    ROCAL_UNROLL
    for (int i = 0; i < kColorRows; ++i) words[i] = load_word(nearest_row(patch.row(i)) + patch.x);
  }

  // A word for each row of the patch. Rows and columns past its end may hold anything.
  ROCAL_INLINE void read(const Patch& patch, u32 (&words)[kColorRows]) const {
    const int first = (patch.x - 1) >> 1;  // Of the four samples that the pixels lie between.
    if (shrink_x_ == 0 && !smooth_y_) {
      read_whole(patch, words);
    } else if (smooth_x_ && first >= 0 && first + 3 <= last_x_) {
      ROCAL_UNROLL
      for (int i = 0; i < kColorRows; ++i) words[i] = between_samples(patch.row(i), patch.x, first);
    } else {
      ROCAL_UNROLL
      for (int i = 0; i < kColorRows; ++i) words[i] = pixel_by_pixel(patch.row(i), patch);
    }
  }

 private:
  ROCAL_INLINE const u8* nearest_row(int y) const {
    return samples_ + (y >> shrink_y_) * row_bytes_;
  }
  ROCAL_INLINE const u8* next_row(int y) const {
    return smooth_y_ ? samples_ + neighbour(y, last_y_) * row_bytes_ : nearest_row(y);
  }

  // Works on two 16-bit sums in each word: samples 0 and 2, and samples 1 and 3.
  ROCAL_INLINE u32 between_samples(int y, int x, int first) const {
    constexpr u32 kLowBytes = 0x00ff00ff, kBoth = 0x10001;
    const u32 near = load_word(nearest_row(y) + first), far = load_word(next_row(y) + first);
    const u32 sums02 = 3 * (near & kLowBytes) + (far & kLowBytes);
    const u32 sums13 = 3 * (near >> 8 & kLowBytes) + (far >> 8 & kLowBytes);
    const u32 sums01 = __byte_perm(sums02, sums13, 0x5410),
              sums12 = __byte_perm(sums02, sums13, 0x3254);
    const u32 sums23 = __byte_perm(sums02, sums13, 0x7632);
    // From an even x the pixels are nearest to samples 1, 1, 2, 2; from an odd x, to 0, 1, 1, 2.
    const u32 evens = (3 * sums12 + sums01 + kBoth * rounding(false)) >> 4;
    const u32 odds = (x % 2 ? 3 * sums01 + sums12 : 3 * sums12 + sums23) + kBoth * rounding(true);
    return __byte_perm(evens, odds >> 4, x % 2 ? 0x2604 : 0x6240);
  }

  ROCAL_INLINE u32 pixel_by_pixel(int y, const Patch& patch) const {
    const u8 *near = nearest_row(y), *far = next_row(y);
    const auto sum = [&](int sample) { return 3 * near[sample] + far[sample]; };
    u32 word = 0;
    ROCAL_KEEP_ROLLED
    for (int x = lesser(patch.x + 3, patch.last_x); x >= patch.x; --x) {
      word = word << 8 |
             (smooth_x_ ? (3 * sum(x >> 1) + sum(neighbour(x, last_x_)) + rounding(x % 2)) >> 4
                        : (sum(x >> shrink_x_) + 1 + y % 2) >> 2);
    }
    return word;
  }

  // The next nearest sample to a pixel. Edges repeat.
  static ROCAL_INLINE int neighbour(int pixel, int last) {
    return clamp((pixel >> 1) + (pixel % 2 ? 1 : -1), 0, last);
  }

  // Even and odd pixels round differently, so that the errors cancel.
  ROCAL_INLINE u32 rounding(bool odd) const { return smooth_y_ ? (odd ? 7 : 8) : (odd ? 8 : 4); }

  int row_bytes_;
  const u8* samples_;  // Where sample (0, 0) would be.
  int shrink_y_, shrink_x_, last_y_, last_x_;
  bool smooth_x_, smooth_y_;
};

}  // namespace rocal
