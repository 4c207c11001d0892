// Simulates JPEG compression on a square of 16x16 pixels. It subsamples the chroma, and quantises
// the cosine transform of each 8x8 block.
#pragma once

#include "ops/maths.h"

namespace rocal {

constexpr int kSquareSide = 16;

using Block8 = float[8][8];

// A sample's arguments for the `jpeg` gather.
struct Compression {
  float black, white;  // A level is a stored value less `black`.
  Block8 cosines, transposed_cosines;
  Block8 steps[2];  // Between the coefficients that are kept: of luma, and of chroma.
};

// `each(rows, visit)` calls visit(row, column) for eight columns of each row, in any order, and
// returns when all calls have.
template <int kChannels>
struct JpegSquare {
  static constexpr int kLumaBlocks = 4, kBlocks = kChannels == 3 ? 6 : 4;

  float pixels[kChannels][kSquareSide][kSquareSide];  // Stored values, before and after.

  template <class Each>
  ROCAL_INLINE void compress(const Compression& how, Each each) {
    to_blocks(how, each);
    each(8 * kBlocks, [&](int row, int x) {
      halfway[row / 8][row % 8][x] = product(how.cosines, blocks[row / 8], row % 8, x);
    });
    each(8 * kBlocks, [&](int row, int x) {
      const float step = how.steps[row / 8 >= kLumaBlocks][row % 8][x];
      const float coefficient = product(halfway[row / 8], how.transposed_cosines, row % 8, x);
      blocks[row / 8][row % 8][x] = nearest(coefficient / step) * step;
    });
    each(8 * kBlocks, [&](int row, int x) {
      halfway[row / 8][row % 8][x] = product(how.transposed_cosines, blocks[row / 8], row % 8, x);
    });
    each(8 * kBlocks, [&](int row, int x) {
      blocks[row / 8][row % 8][x] = product(halfway[row / 8], how.cosines, row % 8, x);
    });
    from_blocks(how, each);
  }

  // Working memory. The blocks are luma's four in reading order, then Cb's and Cr's.
  Block8 blocks[kBlocks], halfway[kBlocks];

 private:
  static ROCAL_INLINE float product(const Block8& left, const Block8& right, int y, int x) {
    float sum = 0;
    ROCAL_UNROLL_ALL
    for (int k = 0; k < 8; ++k) sum = multiply_add(left[y][k], right[k][x], sum);
    return sum;
  }

  template <class Value>
  static ROCAL_INLINE float luma_of(Value value) {
    if constexpr (kChannels == 1) return value(0);
    return 0.299f * value(0) + 0.587f * value(1) + 0.114f * value(2);
  }

  // JFIF's YCbCr on the scale of 0 to 255, about 0.
  template <class Each>
  ROCAL_INLINE void to_blocks(const Compression& how, Each each) {
    const float gain = 255 / how.white, black = how.black;
    each(2 * kSquareSide, [&](int half_row, int x) {
      const int y = half_row / 2, right = half_row % 2;
      const float luma = luma_of([&](int c) { return pixels[c][y][8 * right + x]; });
      blocks[y / 8 * 2 + right][y % 8][x] = (luma - black) * gain - 128;
    });
    if constexpr (kChannels == 3) {
      each(8, [&](int y, int x) {
        const auto sum = [&](int c) {
          const float *const top = pixels[c][2 * y], *const bottom = pixels[c][2 * y + 1];
          return (top[2 * x] + bottom[2 * x]) + (top[2 * x + 1] + bottom[2 * x + 1]);
        };
        const float luma = luma_of(sum);
        blocks[4][y][x] = (sum(2) - luma) * (gain * (0.25f / 1.772f));
        blocks[5][y][x] = (sum(0) - luma) * (gain * (0.25f / 1.402f));
      });
    }
  }

  template <class Each>
  ROCAL_INLINE void from_blocks(const Compression& how, Each each) {
    const float gain = how.white / 255, black = how.black;
    const auto stored = [&](float level) { return saturate(level, 0, 255) * gain + black; };
    if constexpr (kChannels == 3) {  // Each chroma value serves two columns.
      each(8, [&](int y, int x) {
        for (int c = 1; c < 3; ++c) {
          pixels[c][2 * y][2 * x] = pixels[c][2 * y][2 * x + 1] = blocks[3 + c][y][x];
          pixels[c][2 * y + 1][2 * x] = pixels[c][2 * y + 1][2 * x + 1] = blocks[3 + c][y][x];
        }
      });
    }
    each(2 * kSquareSide, [&](int half_row, int column) {
      const int y = half_row / 2, right = half_row % 2, x = 8 * right + column;
      const float luma = blocks[y / 8 * 2 + right][y % 8][column] + 128;
      if constexpr (kChannels == 3) {
        const float blue = pixels[1][y][x], red = pixels[2][y][x];
        pixels[0][y][x] = stored(luma + 1.402f * red);
        pixels[1][y][x] = stored(luma - 0.344136f * blue - 0.714136f * red);
        pixels[2][y][x] = stored(luma + 1.772f * blue);
      } else {
        pixels[0][y][x] = stored(luma);
      }
    });
  }
};

}  // namespace rocal
