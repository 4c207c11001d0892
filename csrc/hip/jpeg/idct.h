// The inverse discrete cosine transform of Loeffler, Ligtenberg and Moschytz, in the fixed-point
// arithmetic of libjpeg's default method. Any other rounding would change the pixels.
#pragma once

#include "ops/portable.h"

namespace rocal {

constexpr int kIdctBits = 13;      // Of the constants' fractions.
constexpr int kIdctSpareBits = 2;  // Kept between the two passes.

// Transforms eight values, kStride apart, in place. Adds kBias and drops kShift bits, rounding.
template <int kStride, int kShift, int kBias>
ROCAL_INLINE void idct_line(int* line) {
  // Multiples of ck = sqrt(2) * cos(k * pi / 16).
  constexpr int kC6 = 4433, kC2MinusC6 = 6270, kC2PlusC6 = 15137, kC3 = 9633;
  constexpr int kC3MinusC7 = 7373, kC1PlusC3 = 20995, kC3PlusC5 = 16069, kC3MinusC5 = 3196;
  constexpr int kOwn1 = 12299, kOwn3 = 25172, kOwn5 = 16819, kOwn7 = 2446;  // Sums of four ck.
  int in[8];
  ROCAL_UNROLL
  for (int i = 0; i < 8; ++i) in[i] = line[i * kStride];

  constexpr int kAdded = (kBias << kShift) + (1 << (kShift - 1));
  const int sum = (in[0] + in[4]) * (1 << kIdctBits) + kAdded;
  const int difference = (in[0] - in[4]) * (1 << kIdctBits) + kAdded;
  const int rotation = (in[2] + in[6]) * kC6;
  const int outer = rotation + in[2] * kC2MinusC6, inner = rotation - in[6] * kC2PlusC6;
  const int even[4] = {sum + outer, difference + inner, difference - inner, sum - outer};

  const int all = (in[1] + in[3] + in[5] + in[7]) * kC3;
  const int of_1_7 = (in[1] + in[7]) * -kC3MinusC7, of_3_5 = (in[3] + in[5]) * -kC1PlusC3;
  const int of_3_7 = all - (in[3] + in[7]) * kC3PlusC5, of_1_5 = all - (in[1] + in[5]) * kC3MinusC5;
  const int odd[4] = {in[1] * kOwn1 + of_1_7 + of_1_5, in[3] * kOwn3 + of_3_5 + of_3_7,
                      in[5] * kOwn5 + of_3_5 + of_1_5, in[7] * kOwn7 + of_1_7 + of_3_7};

  ROCAL_UNROLL
  for (int i = 0; i < 4; ++i) {
    line[i * kStride] = (even[i] + odd[i]) >> kShift;
    line[(7 - i) * kStride] = (even[i] - odd[i]) >> kShift;
  }
}

// Coefficients to levels around 128, not yet saturated.
ROCAL_INLINE void idct(int (&block)[64]) {
  ROCAL_UNROLL
  for (int column = 0; column < 8; ++column) {
    idct_line<8, kIdctBits - kIdctSpareBits, 0>(block + column);
  }
  ROCAL_UNROLL
  for (int row = 0; row < 8; ++row) {
    idct_line<1, kIdctBits + kIdctSpareBits + 3, 128>(block + 8 * row);  // Each pass gains sqrt(8).
  }
}

}  // namespace rocal
