// The loops of simd.h for AVX2.
#pragma once

#include <immintrin.h>

#include "cpu/stage/simd.h"

#define ROCAL_AVX2 [[gnu::target("avx2,fma")]] static

namespace rocal {

struct Avx2Simd {
  template <class Work>
  [[gnu::noinline, gnu::flatten]] ROCAL_AVX2 auto apart(Work work) {
    return work();
  }

  ROCAL_AVX2 void load_grey(const u8* source, Row row) {
    i64 x = 0;
    for (; x + 8 <= row.width; x += 8) _mm256_storeu_ps(row.values + x, eight_floats(source + x));
    PortableSimd::load_grey(source + x, rest(row, x, 8));
  }

  ROCAL_AVX2 void store_grey(Row row, u8* target) {
    i64 x = 0;
    for (; x + 32 <= row.width; x += 32) {
      __m256i levels[4];
      for (int i = 0; i < 4; ++i) levels[i] = to_levels(_mm256_loadu_ps(row.values + x + 8 * i));
      store_levels(levels, target + x);
    }
    PortableSimd::store_grey(rest(row, x, 32), target + x);
  }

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
      for (int c = 0; c < 3; ++c) levels[c] = to_levels(_mm256_loadu_ps(row.channel(c).values + x));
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

  [[gnu::noinline, gnu::flatten]] ROCAL_AVX2 void blend_rgb(const float* sums, ColumnTaps taps,
                                                            Row row) {
    if (taps.count == 2) return blend_rgb_with<2>(sums, taps, row);
    if (taps.count == 3) return blend_rgb_with<3>(sums, taps, row);
    if (taps.count == 4) return blend_rgb_with<4>(sums, taps, row);
    blend_rgb_with<0>(sums, taps, row);
  }

  [[gnu::noinline]] ROCAL_AVX2 void interpolate_rgb(const u8* source, const u32* offsets,
                                                    const float* shares, Row row) {
    const __m256i firsts =
        _mm256_or_si256(_mm256_setr_epi32(0, 4, 8, 12, 0, 4, 8, 12), _mm256_set1_epi32(0x80808000));
    i64 x = 0;
    for (; x + 8 <= row.width; x += 8) {
      __m256 pairs[2];  // Those of columns 0, 1, 4 and 5, and then of 2, 3, 6 and 7.
      for (int i = 0; i < 2; ++i) {
        __m256d each[4];
        for (int k = 0; k < 4; ++k) {
          double bytes;
          __builtin_memcpy(&bytes, source + offsets[x + 2 * i + k % 2 + k / 2 * 4], sizeof bytes);
          each[k] = _mm256_set1_pd(bytes);
        }
        pairs[i] = _mm256_castpd_ps(_mm256_blend_pd(_mm256_blend_pd(each[0], each[1], 0xa),
                                                    _mm256_blend_pd(each[2], each[3], 0xa), 0xc));
      }
      const __m256i words[2] = {_mm256_castps_si256(_mm256_shuffle_ps(pairs[0], pairs[1], 0x88)),
                                _mm256_castps_si256(_mm256_shuffle_ps(pairs[0], pairs[1], 0xdd))};
      __m256 levels[6];
#pragma GCC unroll 6
      for (int byte = 0; byte < 6; ++byte) {
        const __m256i places = _mm256_add_epi32(firsts, _mm256_set1_epi32(byte % 4));
        levels[byte] = _mm256_cvtepi32_ps(_mm256_shuffle_epi8(words[byte / 4], places));
      }
      const __m256 share = _mm256_loadu_ps(shares + x);
      for (int c = 0; c < 3; ++c) {
        _mm256_storeu_ps(row.channel(c).values + x,
                         _mm256_fmadd_ps(share, levels[3 + c] - levels[c], levels[c]));
      }
    }
    PortableSimd::interpolate_rgb(source, offsets + x, shares + x, rest(row, x, 8));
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

  // In this loop and the next, a block of sums stays in registers for all of its taps. The last
  // block overlaps the one before.
  template <class RowAt>
  [[gnu::noinline]] ROCAL_AVX2 void weigh_bytes(RowAt row_at, const float* weights, int taps,
                                                float* sums, i64 count) {
    if (count < kBlock) return PortableSimd::weigh_bytes(row_at, weights, taps, sums, count);
    for (i64 next = 0; next < count; next += kBlock) {
      const i64 x = lesser(next, count - kBlock);
      __m256 block[kBlock / 8] = {};
      for (int k = 0; k < taps; ++k) {
        const __m256 weight = _mm256_set1_ps(weights[k]);
        const u8* const bytes = row_at(k) + x;
#pragma GCC unroll 8
        for (int i = 0; i < kBlock / 8; ++i) {
          block[i] = _mm256_fmadd_ps(weight, eight_floats(bytes + 8 * i), block[i]);
        }
      }
#pragma GCC unroll 8
      for (int i = 0; i < kBlock / 8; ++i) _mm256_storeu_ps(sums + x + 8 * i, block[i]);
    }
  }

  [[gnu::noinline]] ROCAL_AVX2 void weigh_to_bytes(RowTaps taps, const float* slack, u8* target,
                                                   i64 count) {
    if (count < kBlock) return PortableSimd::weigh_to_bytes(taps, slack, target, count);
    const __m256 added = _mm256_set1_ps(slack ? *slack : 0);
    for (i64 next = 0; next < count; next += kBlock) {
      const i64 x = lesser(next, count - kBlock);
      __m256 block[kBlock / 8] = {};
      const float* row = taps.first + x;
      for (int k = 0; k < taps.count; ++k, row += taps.spacing) {
        const __m256 weight = _mm256_set1_ps(taps.weights[k]);
#pragma GCC unroll 8
        for (int i = 0; i < kBlock / 8; ++i) {
          block[i] = _mm256_fmadd_ps(weight, _mm256_loadu_ps(row + 8 * i), block[i]);
        }
      }
      __m256i levels[kBlock / 8];
#pragma GCC unroll 8
      for (int i = 0; i < kBlock / 8; ++i) {
        // Truncating differs from rounding down only below 0.
        levels[i] = slack
                        ? _mm256_cvttps_epi32(_mm256_min_ps(_mm256_set1_ps(255), block[i] + added))
                        : to_levels(block[i]);
      }
      store_levels(levels, target + x);
      store_levels(levels + 4, target + x + 32);
    }
  }

  ROCAL_AVX2 void mix_bytes(const u8* own, const u8* other, float share, u8* target, i64 count) {
    i64 x = 0;
    for (; x + 32 <= count; x += 32) {
      __m256i levels[4];
      for (int i = 0; i < 4; ++i) {
        levels[i] = to_levels(share * eight_floats(own + x + 8 * i) +
                              (1 - share) * eight_floats(other + x + 8 * i));
      }
      store_levels(levels, target + x);
    }
    PortableSimd::mix_bytes(own + x, other + x, share, target + x, count - x);
  }

  ROCAL_AVX2 void scale_bytes(const u8* own, const float* gains, u8* target, i64 count) {
    i64 x = 0;
    for (; x + 32 <= count; x += 32) {
      __m256i levels[4];
      for (int i = 0; i < 4; ++i) {
        levels[i] = to_levels(eight_floats(own + x + 8 * i) * _mm256_loadu_ps(gains + x + 8 * i));
      }
      store_levels(levels, target + x);
    }
    PortableSimd::scale_bytes(own + x, gains + x, target + x, count - x);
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
        asm("" : "+x"(low), "+x"(high), "+x"(index));  // Or GCC reorders these, and spills them.
      }
      _mm256_storeu_si256(reinterpret_cast<__m256i*>(target + done),
                          _mm256_blendv_epi8(low, high, bytes));
    }
    PortableSimd::look_up(table, source + done, target + done, count - done);
  }

  // Separate loads, because the gather instruction is slow on many processors.
  ROCAL_AVX2 bool pick_rgb(const u8* source, const int* offsets, u32 limit, u8* target) {
    const __m256i all = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(offsets));
    const __m256i beyond = _mm256_cmpeq_epi32(_mm256_max_epu32(all, _mm256_set1_epi32(limit)), all);
    if (!_mm256_testz_si256(beyond, beyond)) return false;
    __m256i each[8];
    for (int i = 0; i < 8; ++i) {
      int word;
      __builtin_memcpy(&word, source + u32(offsets[i]), sizeof word);
      each[i] = _mm256_set1_epi32(word);
    }
    for (int i = 0; i < 8; i += 2) each[i] = _mm256_blend_epi32(each[i], each[i + 1], 0xaa);
    for (int i = 0; i < 8; i += 4) each[i] = _mm256_blend_epi32(each[i], each[i + 2], 0xcc);
    const __m256i words = _mm256_blend_epi32(each[0], each[4], 0xf0);
    const __m256i close_up = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0));
    const __m256i bytes = _mm256_shuffle_epi8(words, close_up);
    _mm_storeu_si128(half(target), _mm256_castsi256_si128(bytes));
    _mm_storeu_si128(half(target + 12), _mm256_extracti128_si256(bytes, 1));
    return true;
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
  static constexpr int kBlock = 64;

  static const __m128i* half(const u8* bytes) { return reinterpret_cast<const __m128i*>(bytes); }
  static __m128i* half(u8* bytes) { return reinterpret_cast<__m128i*>(bytes); }

  ROCAL_AVX2 __m256 eight_floats(const u8* bytes) {
    return _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(_mm_loadl_epi64(half(bytes))));
  }

  // NaN passes the minimum and converts to the least integer, which packing takes to 0.
  ROCAL_AVX2 __m256i to_levels(__m256 values) {
    return _mm256_cvtps_epi32(_mm256_min_ps(_mm256_set1_ps(255), values));
  }

  // Saturates the integers of four vectors to bytes.
  ROCAL_AVX2 void store_levels(const __m256i* levels, u8* target) {
    const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(levels[0], levels[1]),
                                              _mm256_packs_epi32(levels[2], levels[3]));
    const __m256i in_order = _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7);
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(target),
                        _mm256_permutevar8x32_epi32(bytes, in_order));
  }

  // What is left of a row after whole groups.
  static Row rest(Row row, i64 done, int group) {
    return {row.values + done, row.plane, row.width & (group - 1)};
  }

  // Vector i holds columns i and i + 4 of a group: each a pixel and one ignored neighbour. A kTaps
  // of 0 stands for any number.
  template <int kTaps>
  ROCAL_AVX2 void blend_rgb_with(const float* sums, ColumnTaps taps, Row row) {
    for (i64 x = 0; x < row.width; x += kColumnGroup) {
      const int* const firsts = taps.firsts + x;
      __m256 pixels[4] = {};
      const float* tap = sums;
#pragma GCC unroll 4
      for (int k = 0; k < (kTaps ? kTaps : taps.count);
           ++k, tap += 3, taps.weights += kColumnGroup) {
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

// Uses the same hand-written loops, but lets the compiler use AVX-512 for all the others.
struct Avx512Simd : Avx2Simd {
  template <class Work>
  [[gnu::noinline, gnu::flatten,
    gnu::target("avx2,fma,avx512f,avx512bw,avx512dq,avx512vl")]] static auto
  apart(Work work) {
    return work();
  }
};

}  // namespace rocal
