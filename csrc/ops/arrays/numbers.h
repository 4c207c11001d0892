// Loads and stores runs of numbers of any dtype. Conversions are those of `convert` in _dtypes.py.
#pragma once

#include "ops/element.h"

namespace rocal {

// Named as Python names the dtypes.
#define ROCAL_FOR_EACH_NUMBER_TYPE(X) \
  X(uint8, u8)                        \
  X(int8, i8)                         \
  X(uint16, u16)                      \
  X(int16, i16)                       \
  X(uint32, u32) X(int32, int) X(int64, i64) X(float16, Half) X(float32, float) X(float64, double)

#define ROCAL_ENUMERATOR(name, Stored) name,
enum class NumberType { ROCAL_FOR_EACH_NUMBER_TYPE(ROCAL_ENUMERATOR) };
#undef ROCAL_ENUMERATOR

struct Half {
  u16 bits;
};

template <class T>
constexpr bool kIsFloat = kSame<T, float> || kSame<T, double>;

// Rounds to the neighbour whose last bit is 1, so that a second rounding gives the right result.
ROCAL_INLINE float rounded_to_odd(double value) {
  const float near = value;
  const bool inexact = near < value || near > value;
  const bool too_far = value < 0 ? near < value : near > value;
  return float_from((bits_of(near) - too_far) | inexact);
}

// Half to even. From 2^52 up a double has no fraction.
ROCAL_INLINE double whole_number(double value) {
  const double size = value < 0 ? -value : value;
  const double whole = size < 0x1p52 ? size + 0x1p52 - 0x1p52 : size;
  return value < 0 ? -whole : whole;
}

// `From` is a float, a double or an i64. Integers are rounded and saturated, and NaN is the lowest.
template <class To, class From>
ROCAL_INLINE To converted(From value) {
  if constexpr (kSame<To, Half> && kSame<From, double>) {
    return {float16::store(rounded_to_odd(value))};
  } else if constexpr (kSame<To, Half>) {
    return {float16::store(value)};
  } else if constexpr (kIsFloat<To> || kSame<To, From>) {
    return value;
  } else if constexpr (kSame<To, i64>) {
    return whole_number(clamp<double>(value, -0x1p63, 0x1p63 - 1024));
  } else {
    constexpr bool kSigned = To(-1) < 0;
    constexpr i64 kHigh = (i64{1} << (8 * sizeof(To) - kSigned)) - 1;
    constexpr i64 kLow = kSigned ? -kHigh - 1 : 0;
    if constexpr (kIsFloat<From>) return whole_number(clamp<double>(value, kLow, kHigh));
    return clamp<i64>(value, kLow, kHigh);
  }
}

ROCAL_INLINE float widened(Half stored) { return float16::load(stored.bits); }
template <class Stored>
ROCAL_INLINE Stored widened(Stored stored) {
  return stored;
}

// Some numbers of an array, `stride` numbers apart.
struct Run {
  u8* array;
  i64 type, first, stride;
  int count;
};

template <class Stored, class Value>
ROCAL_INLINE void load_as(const Run& run, Value* __restrict values) {
  const Stored* const stored = reinterpret_cast<const Stored*>(run.array) + run.first;
  if (run.stride == 1) {
    for (int i = 0; i < run.count; ++i) values[i] = widened(stored[i]);
  } else if (run.stride == 0) {
    for (int i = 0; i < run.count; ++i) values[i] = widened(*stored);
  } else {
    for (int i = 0; i < run.count; ++i) values[i] = widened(stored[i * run.stride]);
  }
}

template <class Stored, class Value>
ROCAL_INLINE void store_as(const Run run, const Value* __restrict values) {
  Stored* const stored = reinterpret_cast<Stored*>(run.array) + run.first;
  if (run.stride == 1) {
    for (int i = 0; i < run.count; ++i) stored[i] = converted<Stored>(values[i]);
  } else {
    for (int i = 0; i < run.count; ++i) stored[i * run.stride] = converted<Stored>(values[i]);
  }
}

// On a GPU a run is one number. Saying so leaves out the loops above, which are slow to compile.
template <class Team>
ROCAL_INLINE Run as_known_to(const Run& run) {
  return Team::kRun == 1 ? Run{run.array, run.type, run.first, 1, 1} : run;
}

// These two take runs that are not empty. `Team::apart` keeps one copy of each of these on the CPU,
// where they are long.
template <class Team, class Value>
ROCAL_INLINE void load(const Run& run, Value* values) {
  Team::apart([&] {
#define ROCAL_CASE(name, Stored) \
  case NumberType::name:         \
    return load_as<Stored>(as_known_to<Team>(run), values);
    switch (NumberType(run.type)) { ROCAL_FOR_EACH_NUMBER_TYPE(ROCAL_CASE) }
#undef ROCAL_CASE
  });
}

template <class Team, class Value>
ROCAL_INLINE void store(const Run& run, const Value* values) {
  Team::apart([&] {
#define ROCAL_CASE(name, Stored) \
  case NumberType::name:         \
    return store_as<Stored>(as_known_to<Team>(run), values);
    switch (NumberType(run.type)) { ROCAL_FOR_EACH_NUMBER_TYPE(ROCAL_CASE) }
#undef ROCAL_CASE
  });
}

// Calls `work` with a zero of the type that holds every number of `type`.
template <class Work>
ROCAL_INLINE void with_value_type(i64 type, Work work) {
  switch (NumberType(type)) {
    case NumberType::float16:
    case NumberType::float32:
      return work(0.f);
    case NumberType::float64:
      return work(0.);
    default:
      return work(i64{0});
  }
}

}  // namespace rocal
