// The horizontal half of a resample. Its gathers are beyond the compiler's vectoriser.
#pragma once

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "cpu/rows.h"

namespace rocal {

// Columns are blended in groups of this many, so rows and tap tables are padded to a multiple.
constexpr int kColumnGroup = 8;

struct ColumnTaps {
  const int* firsts;     // For each column, where its first tap is among the sums.
  const float* weights;  // By group of columns, then by tap, then by column.
  int count;
};

// One channel, whose sums are kStride apart.
template <int kStride>
ROCAL_INLINE void blend_columns(const float* sums, ColumnTaps taps, Row row) {
  for (i64 x = 0; x < row.width; x += kColumnGroup) {
    float values[kColumnGroup] = {};
    for (i64 k = 0; k < taps.count; ++k, taps.weights += kColumnGroup) {
      for (int i = 0; i < kColumnGroup; ++i) {
        values[i] =
            multiply_add(taps.weights[i], sums[taps.firsts[x + i] + k * kStride], values[i]);
      }
    }
    for (int i = 0; i < kColumnGroup; ++i) row.values[x + i] = values[i];
  }
}

struct PortableColumns {
  static ROCAL_INLINE void blend_rgb(const float* sums, ColumnTaps taps, Row row) {
    for (int c = 0; c < 3; ++c) blend_columns<3>(sums + c, taps, row.channel(c));
  }
};

#ifdef __x86_64__
struct Avx2Columns {
  // Vector i holds columns i and i + 4 of a group: each a pixel and one ignored neighbour.
  [[gnu::target("avx2,fma")]] static void blend_rgb(const float* sums, ColumnTaps taps, Row row) {
    for (i64 x = 0; x < row.width; x += kColumnGroup) {
      const int* const firsts = taps.firsts + x;
      __m256 pixels[4] = {};
      const float* tap = sums;
      for (int k = 0; k < taps.count; ++k, tap += 3, taps.weights += kColumnGroup) {
        const __m256 all = _mm256_loadu_ps(taps.weights);
        const __m256 weights[4] = {_mm256_permute_ps(all, 0x00), _mm256_permute_ps(all, 0x55),
                                   _mm256_permute_ps(all, 0xaa), _mm256_permute_ps(all, 0xff)};
        for (int i = 0; i < 4; ++i) {
          const __m256 pair = _mm256_loadu2_m128(tap + firsts[i + 4], tap + firsts[i]);
          pixels[i] = _mm256_fmadd_ps(weights[i], pair, pixels[i]);
        }
      }
      const __m256 rg01 = _mm256_unpacklo_ps(pixels[0], pixels[1]);
      const __m256 rg23 = _mm256_unpacklo_ps(pixels[2], pixels[3]);
      const __m256 b01 = _mm256_unpackhi_ps(pixels[0], pixels[1]);
      const __m256 b23 = _mm256_unpackhi_ps(pixels[2], pixels[3]);
      _mm256_storeu_ps(row.channel(0).values + x, _mm256_shuffle_ps(rg01, rg23, 0x44));
      _mm256_storeu_ps(row.channel(1).values + x, _mm256_shuffle_ps(rg01, rg23, 0xee));
      _mm256_storeu_ps(row.channel(2).values + x, _mm256_shuffle_ps(b01, b23, 0x44));
    }
  }
};
#endif

}  // namespace rocal
