// Our own versions of some functions of the maths library. Unlike the library's, they vectorise and
// give the same bits on every device.
#pragma once

#include "ops/element.h"

namespace rocal {

template <class... Rest>
ROCAL_INLINE float polynomial(float x, float constant, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return constant;
  } else {
    return multiply_add(x, polynomial(x, rest...), constant);
  }
}

// The nearest whole number, half to even, for magnitudes below 2^22.
ROCAL_INLINE float nearest(float x) { return (x + kRoundingBias) - kRoundingBias; }

// 2^x, to a relative 2e-7. The coefficients are (ln 2)^n / n!.
ROCAL_INLINE float power_of_two(float x) {
  x = saturate(x, -127, 127);
  const float whole = nearest(x);
  return float_from(u32(int(whole) + 127) << 23) *
         polynomial(x - whole, 1.0f, 0.69314718f, 0.24022651f, 0.055504109f, 0.0096181291f,
                    0.0013333558f, 0.00015403530f);
}

// For x > 0. With the mantissa m between 0.71 and 1.41, ln m is 2 atanh((m - 1) / (m + 1)).
ROCAL_INLINE float log_two(float x) {
  const int exponent = int(bits_of(x) - bits_of(0.70710678f)) >> 23;
  const float mantissa = float_from(bits_of(x) - (u32(exponent) << 23));
  const float t = (mantissa - 1) / (mantissa + 1);
  const float series = polynomial(t * t, 2.8853901f, 0.96179669f, 0.57707802f, 0.41219858f);
  return multiply_add(t, series, exponent);
}

// sin(pi * x), for x from -0.5 to 0.5.
ROCAL_INLINE float sine_pi(float x) {
  return x * polynomial(x * x, 3.1415927f, -5.1677128f, 2.5501640f, -0.59926453f, 0.082145887f);
}

// sin(2 pi x).
ROCAL_INLINE float sine_of_turns(float x) {
  const float halves = 2 * (x - nearest(x)), rest = (halves < 0 ? -1 : 1) - halves;
  return sine_pi(magnitude(halves) > 0.5f ? rest : halves);
}

// atan(x) / x. Halving the angle three times leaves one for which a short series will do.
ROCAL_INLINE float arctangent_ratio(float x) {
  float ratio = 8;
  ROCAL_UNROLL_FEW
  for (int i = 0; i < 3; ++i) {
    const float shrink = 1 / (1 + square_root(1 + x * x));
    x *= shrink, ratio *= shrink;
  }
  return ratio * polynomial(x * x, 1.0f, -1.0f / 3, 1.0f / 5, -1.0f / 7);
}

ROCAL_INLINE float interpolate(float from, float to, float share) {
  return multiply_add(share, to - from, from);
}

// Random bits for each point of a grid. Users' results depend on every constant here.
class Noise {
 public:
  // `args` has two draws in (0, 1).
  ROCAL_INLINE explicit Noise(const float* args, u32 stream = 0)
      : row_key_(bits_of(args[0]) + stream * 0x9E3779B9u), column_key_(bits_of(args[1])) {}

  ROCAL_INLINE u32 bits(int y, int x) const {
    return mix(mix(mix(row_key_) + y) + column_key_ + x);
  }
  ROCAL_INLINE float uniform(int y, int x) const { return unit(bits(y, x)); }

  // By Box and Muller's transform. A sine takes each of its values once in half a turn.
  ROCAL_INLINE float normal(int y, int x) const {
    const u32 first = bits(y, x);
    return square_root(-1.3862944f * log_two(unit(first))) * sine_pi(unit(mix(~first)) - 0.5f);
  }

  // In (0, 1), from the high 23 bits.
  static ROCAL_INLINE float unit(u32 bits) { return (int(bits >> 9) + 0.5f) * 0x1p-23f; }

  // MurmurHash3's finaliser.
  static ROCAL_INLINE u32 mix(u32 x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
  }

 private:
  u32 row_key_, column_key_;
};

}  // namespace rocal
