// The element types of tensors. Kernels compute in float32, which holds every one of them exactly,
// but for an int64 past 2^24.
#pragma once

#include "ops/portable.h"

namespace rocal {

// Adding 1.5 * 2^23 pushes a float's fraction out of its mantissa. The sum is rounded half to even
// and holds the integer in its low bits, at the price of one addition instead of a conversion.
constexpr float kRoundingBias = 12582912.0f;

template <class T, int kLow, int kHigh>
struct Integer {
  using Stored = T;
  static ROCAL_INLINE float load(T stored) { return stored; }
  static ROCAL_INLINE T store(float value) { return static_cast<T>(bits_of(biased(value))); }
  static ROCAL_INLINE float round(float value) { return biased(value) - kRoundingBias; }

 private:
  static ROCAL_INLINE float biased(float value) {
    return saturate(value, kLow, kHigh) + kRoundingBias;
  }
};

using uint8 = Integer<u8, 0, 255>;
using int8 = Integer<i8, -128, 127>;
using uint16 = Integer<u16, 0, 65535>;

// For class ids, as losses take them.
struct int64 {
  using Stored = i64;
  static ROCAL_INLINE float load(i64 stored) { return stored; }
  static ROCAL_INLINE i64 store(float value) { return round(value); }
  // From 2^23 up a float has no fraction. Below that, adding 2^23 rounds it half to even.
  static ROCAL_INLINE float round(float value) {
    const float bounded = saturate(value, -0x1p62f, 0x1p62f), size = magnitude(bounded);
    const float whole = size < 0x1p23f ? size + 0x1p23f - 0x1p23f : size;
    return bounded < 0 ? 0 - whole : whole;
  }
};

struct float32 {
  using Stored = float;
  static ROCAL_INLINE float load(float stored) { return stored; }
  static ROCAL_INLINE float store(float value) { return value; }
  static ROCAL_INLINE float round(float value) { return value; }
};

// The high half of a float32, rounded half to even.
struct bfloat16 {
  using Stored = u16;
  static ROCAL_INLINE float load(u16 stored) { return float_from(u32{stored} << 16); }
  static ROCAL_INLINE u16 store(float value) {
    const u32 bits = bits_of(value);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
  static ROCAL_INLINE float round(float value) { return load(store(value)); }
};

struct float16 {
  using Stored = u16;
#if defined(__HIPCC_RTC__)
  static ROCAL_INLINE float load(u16 stored) { return __builtin_bit_cast(_Float16, stored); }
  static ROCAL_INLINE u16 store(float value) {
    return __builtin_bit_cast(u16, static_cast<_Float16>(value));
  }
#elif defined(__CUDACC_RTC__)
  static ROCAL_INLINE float load(u16 stored) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(stored));
    return value;
  }
  static ROCAL_INLINE u16 store(float value) {
    u16 stored;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(stored) : "f"(value));
    return stored;
  }
#else
  // Free of branches, so that the compiler vectorises these for any instruction set.
  static ROCAL_INLINE float load(u16 stored) {
    const u32 magnitude = (stored & 0x7fffu) << 13;
    const u32 finite = bits_of(float_from(magnitude) * 0x1p112f);  // Exponent bias 15 to 127.
    const u32 infinite = magnitude >= 0x7c00u << 13 ? 0x7f800000u : 0;
    return float_from(finite | infinite | (stored & 0x8000u) << 16);
  }
  static ROCAL_INLINE u16 store(float value) {
    const u32 magnitude = bits_of(value) & 0x7fffffffu;
    // Beside 0.5, a float32's last place is 2^-24: that of a float16 subnormal.
    const u32 subnormal = bits_of(float_from(magnitude) + 0.5f) - bits_of(0.5f);
    const u32 normal = (magnitude - (112u << 23) + 0xfff + (magnitude >> 13 & 1)) >> 13;
    const u32 too_large = magnitude > 0x7f800000u ? 0x7e00 : 0x7c00;
    const u32 finite = magnitude < bits_of(0x1p-14f) ? subnormal : normal;
    return (magnitude < bits_of(65536.0f) ? finite : too_large) | (bits_of(value) >> 16 & 0x8000);
  }
#endif
  static ROCAL_INLINE float round(float value) { return load(store(value)); }
};

// Named as Python names the dtypes.
#define ROCAL_FOR_EACH_ELEMENT(X) \
  X(uint8) X(int8) X(uint16) X(int64) X(float16) X(bfloat16) X(float32)

}  // namespace rocal
