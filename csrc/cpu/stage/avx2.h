// The loops of simd.h for AVX2.
#pragma once

#include <immintrin.h>

#include "cpu/stage/simd.h"

#define ROCAL_AVX2 [[gnu::target("avx2,fma")]] static

namespace rocal {

struct Avx2Simd {
  // Each half of a vector takes four pixels.
  ROCAL_AVX2 void load_rgb(const u8* source, Row row) {
    const __m256i reds =
        _mm256_or_si256(_mm256_setr_epi32(0, 3, 6, 9, 4, 7, 10, 13), _mm256_set1_epi32(0x80808000));
    i64 x = 0;
    for (; x + 8 <= row.width; x += 8) {
      const __m256i bytes = _mm256_loadu2_m128i(half(source + 3 * x + 8), half(source + 3 * x));
      for (int c = 0; c < 3; ++c) {
        const __m256i levels =
            _mm256_shuffle_epi8(bytes, _mm256_add_epi32(reds, _mm256_set1_epi32(c)));
        _mm256_storeu_ps(row.channel(c).values + x, _mm256_cvtepi32_ps(levels));
      }
    }
    PortableSimd::load_rgb(source + 3 * x, rest(row, x, 8));
  }

  ROCAL_AVX2 void store_rgb(Row row, u8* target) {
    const __m256i interleave = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 4, 8, 1, 5, 9, 2, 6, 10, 3, 7, 11, 0, 0, 0, 0));
    i64 x = 0;
    for (; x + 8 <= row.width; x += 8) {
      __m256i levels[3];
      for (int c = 0; c < 3; ++c) {
        // NaN passes the minimum and converts to the least integer, which packing takes to 0.
        const __m256 values = _mm256_loadu_ps(row.channel(c).values + x);
        levels[c] = _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255), values));
      }
      const __m256i planar = _mm256_packus_epi16(_mm256_packs_epi32(levels[0], levels[1]),
                                                 _mm256_packs_epi32(levels[2], levels[2]));
      const __m256i bytes = _mm256_shuffle_epi8(planar, interleave);
      const __m128i high = _mm256_extracti128_si256(bytes, 1);
      _mm_storeu_si128(half(target + 3 * x), _mm256_castsi256_si128(bytes));
      _mm_storel_epi64(half(target + 3 * x + 12), high);
      const u32 last = _mm_extract_epi32(high, 2);
      __builtin_memcpy(target + 3 * x + 20, &last, sizeof last);
    }
    PortableSimd::store_rgb(rest(row, x, 8), target + 3 * x);
  }

  // Vector i holds columns i and i + 4 of a group: each a pixel and one ignored neighbour.
  ROCAL_AVX2 void blend_rgb(const float* sums, ColumnTaps taps, Row row) {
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

  ROCAL_AVX2 void weigh(const float* const* rows, i64 start, const float* weights, int taps,
                        Row result) {
    i64 x = 0;
    for (; x + kSumBlock < result.width; x += 2 * kSumBlock) {
      weigh_block<2 * kSumBlock / 8>(rows, start + x, weights, taps, result.values + x);
    }
    if (x < result.width)
      weigh_block<kSumBlock / 8>(rows, start + x, weights, taps, result.values + x);
  }

  // A shuffle looks up 16 entries, and gives 0 for an index with its top bit set. Each sixteenth of
  // the table is stored as its difference from the one before, so the results telescope.
  ROCAL_AVX2 void look_up(const u8* table, const u8* source, u8* target, i64 count) {
    __m256i steps[16];
    for (int i = 0; i < 16; ++i) {
      const __m128i before = i % 8 ? _mm_loadu_si128(half(table + 16 * i - 16)) : __m128i{};
      steps[i] = _mm256_broadcastsi128_si256(_mm_loadu_si128(half(table + 16 * i)) ^ before);
    }
    i64 done = 0;
    for (; done + 32 <= count; done += 32) {
      const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(source + done));
      __m256i index = bytes & _mm256_set1_epi8(0x7f), low = {}, high = {};
#pragma GCC unroll 8
      for (int i = 0; i < 8; ++i) {
        low ^= _mm256_shuffle_epi8(steps[i], index);
        high ^= _mm256_shuffle_epi8(steps[8 + i], index);
        index = _mm256_sub_epi8(index, _mm256_set1_epi8(16));
      }
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(target + done),
                          _mm256_blendv_epi8(low, high, bytes));
    }
    PortableSimd::look_up(table, source + done, target + done, count - done);
  }

  // Five pixels at a time. The sixteenth byte is written again by the next five.
  ROCAL_AVX2 void reverse_rgb(const u8* source, u8* target, i64 width) {
    const __m128i reversed = _mm_setr_epi8(13, 14, 15, 10, 11, 12, 7, 8, 9, 4, 5, 6, 1, 2, 3, 0);
    for (; width > 5; width -= 5, target += 15) {
      const __m128i bytes = _mm_loadu_si128(half(source + 3 * width - 16));
      _mm_storeu_si128(half(target), _mm_shuffle_epi8(bytes, reversed));
    }
    PortableSimd::reverse_rgb(source, target, width);
  }

 private:
  static const __m128i* half(const u8* bytes) { return reinterpret_cast<const __m128i*>(bytes); }
  static __m128i* half(u8* bytes) { return reinterpret_cast<__m128i*>(bytes); }

  // What is left of a row after whole groups.
  static Row rest(Row row, i64 done, int group) {
    return {row.values + done, row.plane, row.width & (group - 1)};
  }

  template <int kVectors>
  ROCAL_AVX2 void weigh_block(const float* const* rows, i64 start, const float* weights, int taps,
                              float* result) {
    __m256 sums[kVectors] = {};
    for (int k = 0; k < taps; ++k) {
      const __m256 weight = _mm256_set1_ps(weights[k]);
#pragma GCC unroll 8
      for (int i = 0; i < kVectors; ++i) {
        sums[i] = _mm256_fmadd_ps(weight, _mm256_loadu_ps(rows[k] + start + 8 * i), sums[i]);
      }
    }
#pragma GCC unroll 8
    for (int i = 0; i < kVectors; ++i) _mm256_storeu_ps(result + 8 * i, sums[i]);
  }
};

}  // namespace rocal
