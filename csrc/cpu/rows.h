// Loops over one row of pixels, written so that the compiler vectorises them.
#pragma once

#include <algorithm>

#include "cpu/stage.h"

namespace rocal {

// Calls `use` with a value of the element's type.
template <class Use>
ROCAL_INLINE void with_element(ElementId id, Use use) {
#define ROCAL_CASE(name) \
  case ElementId::name:  \
    return use(name{});
  switch (id) { ROCAL_FOR_EACH_ELEMENT(ROCAL_CASE) }
#undef ROCAL_CASE
}

inline i64 column_bytes(const Stage::Format& format) {
  i64 bytes = 0;
  with_element(format.element,
               [&](auto element) { bytes = sizeof(typename decltype(element)::Stored); });
  return format.planar ? bytes : bytes * format.channels;
}

// The first column that a sample takes of its gathered image, whichever way round it takes them.
inline i64 leftmost(const StageSample& sample) {
  return sample.first[kX] - (sample.direction[kX] < 0 ? sample.count[kX] - 1 : 0);
}

template <class Element, int kChannels>
ROCAL_INLINE void load_row(const u8* source, Row row) {
  const auto* stored = reinterpret_cast<const typename Element::Stored*>(source);
#pragma GCC ivdep
  for (i64 x = 0; x < row.width; ++x) {
    for (int c = 0; c < kChannels; ++c) {
      row.values[c * row.plane + x] = Element::load(stored[x * kChannels + c]);
    }
  }
}

template <class Element, int kChannels>
ROCAL_INLINE void store_row(Row row, u8* target) {
  auto* stored = reinterpret_cast<typename Element::Stored*>(target);
#pragma GCC ivdep
  for (i64 x = 0; x < row.width; ++x) {
    for (int c = 0; c < kChannels; ++c) {
      stored[x * kChannels + c] = Element::store(row.values[c * row.plane + x]);
    }
  }
}

template <int kChannels>
ROCAL_INLINE void load_pixels(const Stage::Format& format, const u8* source, i64 plane_bytes,
                              Row row) {
  with_element(format.element, [&](auto element) {
    using Element = decltype(element);
    if (kChannels == 3 && !format.planar) return load_row<Element, 3>(source, row);
    for (int c = 0; c < std::min(kChannels, format.channels); ++c) {
      load_row<Element, 1>(source + c * plane_bytes, row.channel(c));
    }
  });
}

ROCAL_INLINE void store_pixels(const Stage::Format& format, Row row, u8* target, i64 plane_bytes) {
  with_element(format.element, [&](auto element) {
    using Element = decltype(element);
    if (format.channels == 3 && !format.planar) return store_row<Element, 3>(row, target);
    for (int c = 0; c < format.channels; ++c) {
      store_row<Element, 1>(row.channel(c), target + c * plane_bytes);
    }
  });
}

template <int kChannels>
ROCAL_INLINE void reverse_row(Row row) {
  for (int c = 0; c < kChannels; ++c) {
    std::reverse(row.channel(c).values, row.channel(c).values + row.width);
  }
}

template <int kChannels>
ROCAL_INLINE void apply_step(const Stage::Step& step, Row row, const float* args,
                             const RowPlace& place) {
  if (step.when_arg != kNoArg && !args[step.when_arg]) return;
  args += step.first_arg;
  if (step.compiled) return reinterpret_cast<RowStep>(step.compiled)(row, args, place);
#define ROCAL_CASE(name) \
  case StepId::name:     \
    return map_row<kChannels, name<kChannels>>(row, args, place);
  switch (step.id) { ROCAL_FOR_EACH_STEP(ROCAL_CASE) }
#undef ROCAL_CASE
}

// Adds kTaps weighted source rows to `sums`, or starts them if kFirst.
template <class Element, int kTaps, bool kFirst>
ROCAL_INLINE void add_rows(const u8* source, i64 row_bytes, const float* __restrict weights,
                           float* __restrict sums, i64 count) {
  for (i64 i = 0; i < count; ++i) {
    float sum = kFirst ? 0 : sums[i];
    for (int k = 0; k < kTaps; ++k) {
      const auto* row = reinterpret_cast<const typename Element::Stored*>(source + k * row_bytes);
      sum = multiply_add(weights[k], Element::load(row[i]), sum);
    }
    sums[i] = sum;
  }
}

// The vertical half of a resample. It needs no shuffles, so it goes first, where rows are longest.
template <class Element>
ROCAL_INLINE void blend_rows(const u8* source, i64 row_bytes, const float* weights, int taps,
                             float* sums, i64 count) {
  int k = taps == 1 ? 1 : 2 + taps % 2;
  if (k == 1) add_rows<Element, 1, true>(source, row_bytes, weights, sums, count);
  if (k == 2) add_rows<Element, 2, true>(source, row_bytes, weights, sums, count);
  if (k == 3) add_rows<Element, 3, true>(source, row_bytes, weights, sums, count);
  for (; k < taps; k += 2) {
    add_rows<Element, 2, false>(source + k * row_bytes, row_bytes, weights + k, sums, count);
  }
}

}  // namespace rocal
