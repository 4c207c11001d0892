// The kernels that make each number of an array from one number of each source.
#pragma once

#include "ops/arrays/walk.h"

namespace rocal {

// Slices, pads, transposes and casts. The second source is the one number that padding has.
struct Copy {
  i64 source_start;  // Where the target's first number is in the source. It may lie outside.
  i64 rank;

  ROCAL_INLINE Walk walk() const { return {after<WalkAxis>(this), rank}; }
  ROCAL_INLINE i64 tiles() const { return tiles_for(walk().count()); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    walk().each_run<Team>(tile, [&](const WalkPlace& place, int length) {
      Run source = place.run(call, 1);
      source.first += source_start;
      copy<Team>(source, place.run(call, 0));
      pad<Team>(call, place, 0, place.low);
      pad<Team>(call, place, place.high, length);
    });
  }

 private:
  template <class Team>
  static ROCAL_INLINE void pad(const ArrayCall& call, const WalkPlace& place, int start, int end) {
    copy<Team>({call.arrays[2], call.types[2], 0, 0, end - start}, place.run(call, 0, start, end));
  }

  template <class Team>
  static ROCAL_INLINE void copy(const Run& source, const Run& target) {
    if (!source.count) return;
    with_value_type(source.type, [&](auto zero) {
      decltype(zero) values[Team::kRun];
      load<Team>(source, values);
      store<Team>(target, values);
    });
  }
};

// ln(x) + small, for a finite x that is not subnormal. With the mantissa m between 0.71 and 1.41,
// ln m is 2 atanh((m - 1) / (m + 1)).
ROCAL_INLINE double log_plus(double x, double small) {
  const int exponent = i64(bits_of(x) - bits_of(0.70710678118654752)) >> 52;
  const double mantissa = double_from(bits_of(x) - (u64(i64{exponent}) << 52));
  const double t = (mantissa - 1) / (mantissa + 1), square = t * t;
  double series = 0;
  ROCAL_UNROLL_ALL
  for (int power = 21; power > 1; power -= 2) series = (series + 2.0 / power) * square;
  return exponent * 0.69314718055994531 + (2 * t + (t * series + small));
}

constexpr double kLargestDouble = 0x1.fffffffffffffp1023;

// ln(1 + |x|).
ROCAL_INLINE double log_of_one_plus(double x) {
  x = x < 0 ? -x : x;
  const double sum = 1 + x, lost = (x - (sum - 1)) / sum;  // What rounding the sum has dropped.
  return x <= kLargestDouble ? log_plus(sum, lost) : x;
}

// ln |x|, but no less than that of the least float32 above 0.
ROCAL_INLINE double log_of_size(double x) {
  x = x < 0 ? -x : x;
  return x <= kLargestDouble ? log_plus(greater(x, 0x1p-149), 0) : x;
}

// An operation of NumPy's on two sources, or on one. Both are first converted to `working_type`.
struct Arithmetic {
  enum Operation { kAdd, kSubtract, kMultiply, kDivide, kLogOfOnePlus, kLog };

  i64 operation, working_type;
  i64 rank;

  ROCAL_INLINE Walk walk() const { return {after<WalkAxis>(this), rank}; }
  ROCAL_INLINE i64 tiles() const { return tiles_for(walk().count()); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    with_value_type(working_type, [&](auto zero) {
      walk().each_run<Team>(tile, [&](const WalkPlace& place, int length) {
        decltype(zero) left[Team::kRun], right[Team::kRun];
        load<Team>(place.run(call, 1), left);
        if (operation < kLogOfOnePlus) load<Team>(place.run(call, 2), right);
        apply(left, right, length);
        store<Team>(place.run(call, 0), left);
      });
    });
  }

 private:
  template <class Value>
  ROCAL_INLINE void apply(Value* left, const Value* right, int length) const {
    const auto each = [&](auto function) {
      for (int i = 0; i < length; ++i) left[i] = function(i);
    };
    // Integers wrap around, as NumPy's do.
    const auto operand = [](Value value) {
      if constexpr (kIsFloat<Value>)
        return value;
      else
        return u64(value);
    };
    if (operation == kAdd) each([&](int i) { return operand(left[i]) + operand(right[i]); });
    if (operation == kSubtract) each([&](int i) { return operand(left[i]) - operand(right[i]); });
    if (operation == kMultiply) each([&](int i) { return operand(left[i]) * operand(right[i]); });
    if constexpr (kIsFloat<Value>) {
      if (operation == kDivide) each([&](int i) { return left[i] / right[i]; });
      if (operation == kLogOfOnePlus) each([&](int i) { return log_of_one_plus(left[i]); });
      if (operation == kLog) each([&](int i) { return log_of_size(left[i]); });
    }
  }
};

// (x - mean) * (scale / deviation) + shift, from three sources. A deviation of 0 counts as 1.
struct Standardize {
  double scale, shift;
  i64 working_type;
  i64 deviation_start;  // The first deviation's place in its source.
  i64 rank;

  ROCAL_INLINE Walk walk() const { return {after<WalkAxis>(this), rank}; }
  ROCAL_INLINE i64 tiles() const { return tiles_for(walk().count()); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    if (NumberType(working_type) == NumberType::float64) return run_in<Team, double>(call, tile);
    run_in<Team, float>(call, tile);
  }

 private:
  template <class Team, class Value>
  ROCAL_INLINE void run_in(const ArrayCall& call, i64 tile) const {
    walk().each_run<Team>(tile, [&](const WalkPlace& place, int length) {
      double values[Team::kRun], means[Team::kRun], deviations[Team::kRun];
      Run spread = place.run(call, 3);
      spread.first += deviation_start;
      load<Team>(place.run(call, 1), values);
      load<Team>(place.run(call, 2), means);
      load<Team>(spread, deviations);
      Value results[Team::kRun];
      for (int i = 0; i < length; ++i) {
        const double gain = scale / (deviations[i] == 0 ? 1 : deviations[i]);
        results[i] = Value(Value(values[i] - means[i]) * gain) + Value(shift);
      }
      store<Team>(place.run(call, 0), results);
    });
  }
};

}  // namespace rocal
