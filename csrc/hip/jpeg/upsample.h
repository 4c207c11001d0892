// Reads a component at the image's full resolution, with libjpeg's arithmetic.
//
// Where samples are twice as far apart as pixels, a pixel is 3/4 of the nearest sample and 1/4 of
// the next nearest. In any other case it is the nearest sample.
#pragma once

#include "hip/jpeg/step.h"
#include "hip/words.h"

namespace rocal {

class Upsampler {
 public:
  ROCAL_INLINE Upsampler(const Job& job, const JpegComponent& component)
      : row_bytes_(8 * component.blocks[kX]),
        samples_(job.array<u8>(component.plane) -
                 8 * (component.first_block[kY] * row_bytes_ + component.first_block[kX])),
        shrink_y_(component.shrink_log2[kY]),
        shrink_x_(component.shrink_log2[kX]),
        last_y_(component.size[kY] - 1),
        last_x_(component.size[kX] - 1),
        smooth_x_(shrink_x_ == 1 && shrink_y_ <= 1 && last_x_ >= 2),
        smooth_y_(shrink_y_ == 1 && (shrink_x_ == 0 || smooth_x_)) {}

  // The pixels (y, x) to (y, x + 3). Those past `last_x` may be anything.
  ROCAL_INLINE void read(int y, int x, int last_x, int (&pixels)[4]) const {
    const u8* near = samples_ + (y >> shrink_y_) * row_bytes_;
    if (shrink_x_ == 0 && !smooth_y_) return unpack_bytes(load_word(near + x), pixels);

    // Each `sum` below is four times a sample that has been blended vertically.
    const u8* far = smooth_y_ ? samples_ + neighbour(y, last_y_) * row_bytes_ : near;
    const int first = (x - 1) >> 1;
    if (smooth_x_ && first >= 0 && first + 3 <= last_x_) {
      int sums[4], fars[4];
      unpack_bytes(load_word(near + first), sums);
      unpack_bytes(load_word(far + first), fars);
      ROCAL_UNROLL
      for (int i = 0; i < 4; ++i) sums[i] = 3 * sums[i] + fars[i];
      // The five pixels from 2 * first + 1 on lie between these four samples.
      const int between[5] = {blend(sums[0], sums[1], 1), blend(sums[1], sums[0], 0),
                              blend(sums[1], sums[2], 1), blend(sums[2], sums[1], 0),
                              blend(sums[2], sums[3], 1)};
      ROCAL_UNROLL
      for (int i = 0; i < 4; ++i) pixels[i] = x % 2 ? between[i] : between[i + 1];
      return;
    }
    ROCAL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int column = lesser(x + i, last_x);
      const auto sum = [&](int sample) { return 3 * near[sample] + far[sample]; };
      pixels[i] = smooth_x_ ? blend(sum(column >> 1), sum(neighbour(column, last_x_)), column % 2)
                            : (sum(column >> shrink_x_) + 1 + y % 2) >> 2;
    }
  }

 private:
  // The next nearest sample to a pixel. Edges repeat.
  static ROCAL_INLINE int neighbour(int pixel, int last) {
    return clamp((pixel >> 1) + (pixel % 2 ? 1 : -1), 0, last);
  }

  // Even and odd pixels round differently, so that the errors cancel.
  ROCAL_INLINE int blend(int nearest, int next, bool odd) const {
    return (3 * nearest + next + (smooth_y_ ? (odd ? 7 : 8) : (odd ? 8 : 4))) >> 4;
  }

  int row_bytes_;
  const u8* samples_;  // Where sample (0, 0) would be.
  int shrink_y_, shrink_x_, last_y_, last_x_;
  bool smooth_x_, smooth_y_;
};

}  // namespace rocal
