// Loops over one row of pixels, written so that the compiler vectorises them.
//
// Between its gather and its store a row is a float32 array per channel, small enough to stay in
// the first-level cache.
#pragma once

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

struct Row {
  float* values;
  i64 plane;  // Floats from one channel to the next.
  int width;

  Row channel(int c) const { return {values + c * plane, plane, width}; }
};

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

template <int kChannels, void (*kStep)(Pixel<kChannels>&, const float*)>
ROCAL_INLINE void map_row(Row row, const float* __restrict args) {
#pragma GCC ivdep
  for (i64 x = 0; x < row.width; ++x) {
    Pixel<kChannels> pixel;
    for (int c = 0; c < kChannels; ++c) pixel[c] = row.values[c * row.plane + x];
    kStep(pixel, args);
    for (int c = 0; c < kChannels; ++c) row.values[c * row.plane + x] = pixel[c];
  }
}

template <int kChannels>
ROCAL_INLINE void apply_step(StepId id, Row row, const float* args) {
#define ROCAL_CASE(name) \
  case StepId::name:     \
    return map_row<kChannels, name<kChannels>>(row, args);
  switch (id) { ROCAL_FOR_EACH_STEP(ROCAL_CASE) }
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
