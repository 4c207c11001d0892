// Picks the least, the greatest or the median of the values in a square.
//
// Nothing here branches on a value, so a `Value` may be a vector of them.
#pragma once

#include "ops/gathers.h"

namespace rocal {

constexpr int kMaxMedianSide = 9;

// The least or the greatest of tap(0) to tap(count - 1).
template <bool kGreatest, class Tap>
ROCAL_INLINE auto extreme_of(int count, Tap tap) {
  auto found = tap(0);
  for (int i = 1; i < count; ++i) {
    found = kGreatest ? greater(tap(i), found) : lesser(tap(i), found);
  }
  return found;
}

template <class Value>
ROCAL_INLINE void put_in_order(Value& low, Value& high) {
  const Value least = lesser(low, high);
  high = greater(high, low), low = least;
}

// The median of tap(0) to tap(kCount - 1), by forgetful selection. Of any kCount / 2 + 2 values,
// neither the least nor the greatest can be the median. So both go, the next value comes, and the
// same holds for those that are left.
template <int kCount, class Tap>
ROCAL_INLINE auto median_of(Tap tap) {
  constexpr int kKept = kCount / 2 + 2;
  decltype(tap(0)) kept[kKept];
  ROCAL_UNROLL_ALL
  for (int i = 0; i < kKept; ++i) kept[i] = tap(i);
  ROCAL_UNROLL_ALL
  for (int count = kKept; count >= 3; --count) {
    ROCAL_UNROLL_ALL
    for (int i = 0; i < count / 2; ++i) put_in_order(kept[i], kept[count - 1 - i]);
    ROCAL_UNROLL_ALL
    for (int i = 1; i < (count + 1) / 2; ++i) put_in_order(kept[0], kept[i]);
    ROCAL_UNROLL_ALL
    for (int i = count / 2; i < count - 1; ++i) put_in_order(kept[i], kept[count - 1]);
    if (count > 3) kept[0] = tap(2 * kKept - count);
  }
  return kept[1];
}

// From this side up, `median_of_bytes` takes fewer steps than `median_of`.
constexpr int kMinCountedSide = 7;

// The median of the whole numbers tap(row, column), which are from 0 to 255. It finds each bit in
// turn, by counting the values that reach a guess.
template <int kSide, class Tap>
ROCAL_INLINE auto median_of_bytes(Tap tap) {
  using Value = decltype(tap(0, 0));
  const Value one = Value{} + 1;
  Value median = {};
  ROCAL_KEEP_ROLLED
  for (u8 bit = 128; bit; bit /= 2) {
    const Value guess = median | bit;
    Value at_least = {};
    ROCAL_UNROLL
    for (int k = 0; k < kSide; ++k) {
      ROCAL_UNROLL_ALL
      for (int j = 0; j < kSide; ++j) at_least += tap(k, j) >= guess ? one : Value{};
    }
    median = at_least > kSide * kSide / 2 ? guess : median;
  }
  return median;
}

}  // namespace rocal
