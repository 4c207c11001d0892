// Loops over one row of pixels, written so that the compiler vectorises them.
#pragma once

#include <algorithm>

#include "cpu/stage/simd.h"
#include "cpu/stage/stage.h"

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

inline bool is_rgb_bytes(const Stage::Format& format) {
  return format.element == ElementId::uint8 && format.channels == 3 && !format.planar;
}

// A row's passes take turns at memory and at arithmetic. Asking ahead lets the two overlap.
inline void prefetch_row(const Stage::Format& format, const u8* row, i64 plane_bytes, int width) {
  constexpr i64 kLineBytes = 64, kMostBytes = 1024;  // The processor takes a longer run from there.
  const i64 bytes = std::min(width * column_bytes(format), kMostBytes);
  for (int c = 0; c < (format.planar ? format.channels : 1); ++c) {
    for (i64 at = 0; at < bytes; at += kLineBytes) {
      __builtin_prefetch(row + c * plane_bytes + at);
      asm volatile("");  // Or GCC takes the loop for one that does nothing, and drops it.
    }
  }
}

// A buffer for each channel of a row. Loops may run on to the end of a block.
class RowBuffer {
 public:
  RowBuffer(int channels, int width)
      : width_(width),
        plane_(divide_up(width + kColumnGroup, kSumBlock) * kSumBlock + kSumBlock),
        values_(channels * plane_ + kLine) {}

  Row row() {
    const i64 misalignment = reinterpret_cast<u64>(values_.data()) / sizeof(float) % kLine;
    return {values_.data() + kLine - misalignment, plane_, width_};
  }

 private:
  static constexpr i64 kLine = 16;  // Floats in a cache line.

  int width_;
  i64 plane_;
  std::vector<float> values_;
};

template <int kChannels, class Simd>
ROCAL_INLINE void load_pixels(const Stage::Format& format, const u8* source, i64 plane_bytes,
                              Row row) {
  if (kChannels == 3 && is_rgb_bytes(format)) return Simd::load_rgb(source, row);
  with_element(format.element, [&](auto element) {
    using Element = decltype(element);
    if (kChannels == 3 && !format.planar) return load_row<Element, 3>(source, row);
    for (int c = 0; c < kChannels; ++c) {
      load_row<Element, 1>(source + c * plane_bytes, row.channel(c));
    }
  });
}

template <class Simd>
ROCAL_INLINE void store_pixels(const Stage::Format& format, Row row, u8* target, i64 plane_bytes) {
  if (is_rgb_bytes(format)) return Simd::store_rgb(row, target);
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

inline bool applies(const Stage::Step& step, const float* args) {
  return step.when_arg == kNoArg || args[step.when_arg];
}

template <int kChannels>
ROCAL_INLINE void apply_step(const Stage::Step& step, Row row, const float* args,
                             const RowPlace& place) {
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
