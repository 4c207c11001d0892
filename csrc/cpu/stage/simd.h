// The row loops that are beyond the compiler's vectoriser. avx2.h has them too, to the same bits.
#pragma once

#include "ops/gathers.h"
#include "ops/row.h"

namespace rocal {

// Columns are blended in groups of this many, so rows and tap tables are padded to a multiple.
constexpr int kColumnGroup = 8;

struct ColumnTaps {
  const int* firsts;     // For each column, where its first tap is among the sums.
  const float* weights;  // By group of columns, then by tap, then by column.
  int count;
};

// One channel, whose sums are `stride` apart.
ROCAL_INLINE void blend_columns(const float* sums, i64 stride, ColumnTaps taps, Row row) {
  for (i64 x = 0; x < row.width; x += kColumnGroup) {
    float values[kColumnGroup] = {};
    for (i64 k = 0; k < taps.count; ++k, taps.weights += kColumnGroup) {
      for (int i = 0; i < kColumnGroup; ++i) {
        values[i] = multiply_add(taps.weights[i], sums[taps.firsts[x + i] + k * stride], values[i]);
      }
    }
    for (int i = 0; i < kColumnGroup; ++i) row.values[x + i] = values[i];
  }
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

// Weighed sums are made in blocks of this many, so their rows are padded to a multiple.
constexpr int kSumBlock = 32;

struct PortableSimd {
  static ROCAL_INLINE void load_rgb(const u8* source, Row row) { load_row<uint8, 3>(source, row); }
  static ROCAL_INLINE void store_rgb(Row row, u8* target) { store_row<uint8, 3>(row, target); }

  static ROCAL_INLINE void blend_rgb(const float* sums, ColumnTaps taps, Row row) {
    for (int c = 0; c < 3; ++c) blend_columns(sums + c, 3, taps, row.channel(c));
  }

  // result[x] is the sum of weights[k] * rows[k][start + x].
  static ROCAL_INLINE void weigh(const float* const* rows, i64 start, const float* weights,
                                 int taps, Row result) {
    for (i64 x = 0; x < result.width; x += kSumBlock) {
      float sums[kSumBlock] = {};
      for (int k = 0; k < taps; ++k) {
        const float weight = weights[k], *const row = rows[k] + start + x;
        for (int i = 0; i < kSumBlock; ++i) sums[i] = multiply_add(weight, row[i], sums[i]);
      }
      for (int i = 0; i < kSumBlock; ++i) result.values[x + i] = sums[i];
    }
  }

  static ROCAL_INLINE void look_up(const u8* table, const u8* source, u8* target, i64 count) {
    for (i64 i = 0; i < count; ++i) target[i] = table[source[i]];
  }

  static ROCAL_INLINE void reverse_rgb(const u8* source, u8* target, i64 width) {
    for (i64 x = 0; x < width; ++x) {
      for (int c = 0; c < 3; ++c) target[3 * x + c] = source[3 * (width - 1 - x) + c];
    }
  }
};

}  // namespace rocal
