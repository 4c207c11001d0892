// The row loops that the compiler cannot vectorise well by itself. avx2.h has hand-written
// versions, which give exactly the same results.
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

// Adds kTaps weighted rows from row `first` on to `sums`, or starts them if kFirst.
template <class Element, int kTaps, bool kFirst, class RowAt>
ROCAL_INLINE void add_rows(RowAt row_at, int first, const float* __restrict weights,
                           float* __restrict sums, i64 count) {
  const typename Element::Stored* rows[kTaps];
  for (int k = 0; k < kTaps; ++k) {
    rows[k] = reinterpret_cast<const typename Element::Stored*>(row_at(first + k));
  }
#pragma GCC ivdep
  for (i64 i = 0; i < count; ++i) {
    float sum = kFirst ? 0 : sums[i];
    for (int k = 0; k < kTaps; ++k) {
      sum = multiply_add(weights[first + k], Element::load(rows[k][i]), sum);
    }
    sums[i] = sum;
  }
}

// The vertical half of a resample. It needs no shuffles, so it goes first, where rows are longest.
// `row_at(k)` gives the bytes of row k.
template <class Element, class RowAt>
ROCAL_INLINE void blend_rows(RowAt row_at, const float* weights, int taps, float* sums, i64 count) {
  int k = taps == 1 ? 1 : 2 + taps % 2;
  if (k == 1) add_rows<Element, 1, true>(row_at, 0, weights, sums, count);
  if (k == 2) add_rows<Element, 2, true>(row_at, 0, weights, sums, count);
  if (k == 3) add_rows<Element, 3, true>(row_at, 0, weights, sums, count);
  for (; k < taps; k += 2) {
    add_rows<Element, 2, false>(row_at, k, weights, sums, count);
  }
}

// A convolution along a row. Value x is the sum of weights[k] * first[x + k * spacing].
struct RowTaps {
  const float* first;
  i64 spacing;
  const float* weights;
  int count;
};

// Weighed sums are made in blocks of this many, so their rows are padded to a multiple.
constexpr int kSumBlock = 32;

struct PortableSimd {
  // Runs `work` in a function of its own, into which `flatten` inlines all that it calls. That
  // compiles the one source once per instruction set, and no code outside such functions can use an
  // instruction that the processor may lack. Each part of a stage is kept apart like this, because
  // in one huge function GCC is slow to compile and runs out of registers.
  template <class Work>
  [[gnu::noinline, gnu::flatten]] static auto apart(Work work) {
    return work();
  }

  static ROCAL_INLINE void load_grey(const u8* source, Row row) { load_row<uint8, 1>(source, row); }
  static ROCAL_INLINE void store_grey(Row row, u8* target) { store_row<uint8, 1>(row, target); }
  static ROCAL_INLINE void load_rgb(const u8* source, Row row) { load_row<uint8, 3>(source, row); }
  static ROCAL_INLINE void store_rgb(Row row, u8* target) { store_row<uint8, 3>(row, target); }

  static ROCAL_INLINE void blend_rgb(const float* sums, ColumnTaps taps, Row row) {
    for (int c = 0; c < 3; ++c) blend_columns(sums + c, 3, taps, row.channel(c));
  }

  // Column x lies shares[x] of the way from the RGB pixel at offsets[x] to the next one. It may
  // read two bytes more.
  static ROCAL_INLINE void interpolate_rgb(const u8* source, const u32* offsets,
                                           const float* shares, Row row) {
    for (i64 x = 0; x < row.width; ++x) {
      const u8* const pair = source + offsets[x];
      for (int c = 0; c < 3; ++c) {
        row.values[c * row.plane + x] = interpolate(pair[c], pair[3 + c], shares[x]);
      }
    }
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

  template <class RowAt>
  static ROCAL_INLINE void weigh_bytes(RowAt row_at, const float* weights, int taps, float* sums,
                                       i64 count) {
    blend_rows<uint8>(row_at, weights, taps, sums, count);
  }

  // With a `slack`, the sums go through the round_down step.
  static ROCAL_INLINE void weigh_to_bytes(RowTaps taps, const float* slack, u8* target, i64 count) {
    for (i64 x = 0; x < count; x += kSumBlock) {
      float sums[kSumBlock] = {};
      for (int k = 0; k < taps.count; ++k) {
        const float weight = taps.weights[k], *const row = taps.first + x + k * taps.spacing;
        for (int i = 0; i < kSumBlock; ++i) sums[i] = multiply_add(weight, row[i], sums[i]);
      }
      if (slack) {
        for (float& sum : sums) sum = floor_of(sum + *slack);
      }
      store_grey({sums, 0, int(lesser<i64>(count - x, kSumBlock))}, target + x);
    }
  }

  // The mix step. In this loop and the next, `own` and `target` may be the same bytes.
  static ROCAL_INLINE void mix_bytes(const u8* own, const u8* other, float share, u8* target,
                                     i64 count) {
#pragma GCC ivdep
    for (i64 i = 0; i < count; ++i) {
      target[i] = uint8::store(share * own[i] + (1 - share) * other[i]);
    }
  }

  static ROCAL_INLINE void scale_bytes(const u8* own, const float* gains, u8* target, i64 count) {
#pragma GCC ivdep
    for (i64 i = 0; i < count; ++i) target[i] = uint8::store(own[i] * gains[i]);
  }

  static ROCAL_INLINE void look_up(const u8* table, const u8* source, u8* target, i64 count) {
    for (i64 i = 0; i < count; ++i) target[i] = table[source[i]];
  }

  // Copies the 8 RGB pixels at `offsets`, if all are below `limit`. It may read one byte more of
  // each, and write 4 more. False if it leaves them to the caller, as it does without vectors.
  static ROCAL_INLINE bool pick_rgb(const u8*, const int*, u32, u8*) { return false; }

  static ROCAL_INLINE void reverse_rgb(const u8* source, u8* target, i64 width) {
    for (i64 x = 0; x < width; ++x) {
      for (int c = 0; c < 3; ++c) target[3 * x + c] = source[3 * (width - 1 - x) + c];
    }
  }
};

}  // namespace rocal
