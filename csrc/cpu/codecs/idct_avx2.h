// The inverse discrete cosine transform, to the bits of libjpeg's default method.
//
// hip/jpeg/idct.h has that method's steps. Here they are multiplied out into a matrix, because one
// instruction multiplies two neighbouring 16-bit values by two constants and adds the products.
#pragma once

#include <immintrin.h>

#include "ops/portable.h"

#define ROCAL_IDCT [[gnu::target("avx2")]] inline

namespace rocal {

// Two 16-bit constants in each 32-bit lane.
ROCAL_IDCT __m256i both(int low, int high) { return _mm256_set1_epi32(u16(low) | u32(high) << 16); }

class Idct {
 public:
  // A block is stored as four vectors. Each has two rows, and a lane has one column of both. Rows
  // and columns are paired as the matrix takes them: 0 and 4, 2 and 6, 1 and 3, 5 and 7.
  static constexpr int place(int row, int column) {
    constexpr int kRank[8] = {0, 4, 2, 5, 1, 6, 3, 7};
    return kRank[row] / 2 * 16 + 2 * kRank[column] + kRank[row] % 2;
  }

  // Turns a block into 8 rows of 8 samples, and zeroes it. Both arrays are aligned to 32 bytes.
  ROCAL_IDCT void transform(i16* block, const i16* quantizers, u8* samples, i64 row_bytes) {
    __m256i pairs[4], lines[8];
    for (int i = 0; i < 4; ++i) {
      __m256i& coefficients = reinterpret_cast<__m256i*>(block)[i];
      pairs[i] = _mm256_mullo_epi16(coefficients, reinterpret_cast<const __m256i*>(quantizers)[i]);
      coefficients = __m256i{};
    }
    note_magnitudes(pairs);
    pass<kBits - kSpareBits, 0>(pairs, lines);
    transpose(lines, pairs);
    pass<kBits + kSpareBits + 3, 128>(pairs, lines);  // Each pass gains sqrt(8).
    store(lines, samples, row_bytes);
  }

  // False if libjpeg-turbo's 16-bit sums could have overflowed in some block so far.
  ROCAL_IDCT bool is_exact() const {
    const __m256i excess = _mm256_subs_epu16(largest_, both(kMaxColumn, kMaxColumn));
    return _mm256_testz_si256(excess, excess);
  }

 private:
  static constexpr int kBits = 13;      // Of the constants' fractions.
  static constexpr int kSpareBits = 2;  // Kept between the two passes.
  // If a column's magnitudes add up to at most this, the first pass gives values below 2^14, and
  // any two of them have a 16-bit sum. Samples from 0 to 255 reach 2,896.
  static constexpr int kMaxColumn = (1 << (14 + kBits - kSpareBits)) / 11363 - 1;

  ROCAL_IDCT void note_magnitudes(const __m256i (&pairs)[4]) {
    __m256i sums = _mm256_abs_epi16(pairs[0]);
    for (int i = 1; i < 4; ++i) sums = _mm256_adds_epu16(sums, _mm256_abs_epi16(pairs[i]));
    largest_ = _mm256_max_epu16(largest_, _mm256_adds_epu16(sums, _mm256_srli_epi32(sums, 16)));
  }

  // Transforms eight lines at once, one in each lane. Adds kBias and drops kShift bits, rounding.
  template <int kShift, int kBias>
  ROCAL_IDCT static void pass(const __m256i (&pairs)[4], __m256i (&lines)[8]) {
    // 2^13 * sqrt(2) * cos(k * pi / 16), as libjpeg's sums of rounded constants come out.
    constexpr int kOdd[4][4] = {{11363, 9633, 6437, 2260},
                                {9633, -2259, -11362, -6436},
                                {6437, -11362, 2261, 9633},
                                {2260, -6436, 9633, -11363}};
    const __m256i added = _mm256_set1_epi32((kBias << kShift) + (1 << (kShift - 1)));
    const __m256i sum = _mm256_add_epi32(_mm256_madd_epi16(pairs[0], both(8192, 8192)), added);
    const __m256i difference =
        _mm256_add_epi32(_mm256_madd_epi16(pairs[0], both(8192, -8192)), added);
    const __m256i outer = _mm256_madd_epi16(pairs[1], both(10703, 4433));
    const __m256i inner = _mm256_madd_epi16(pairs[1], both(4433, -10704));
    const __m256i even[4] = {_mm256_add_epi32(sum, outer), _mm256_add_epi32(difference, inner),
                             _mm256_sub_epi32(difference, inner), _mm256_sub_epi32(sum, outer)};
#pragma GCC unroll 4
    for (int i = 0; i < 4; ++i) {
      const __m256i odd =
          _mm256_add_epi32(_mm256_madd_epi16(pairs[2], both(kOdd[i][0], kOdd[i][1])),
                           _mm256_madd_epi16(pairs[3], both(kOdd[i][2], kOdd[i][3])));
      lines[i] = _mm256_srai_epi32(_mm256_add_epi32(even[i], odd), kShift);
      lines[7 - i] = _mm256_srai_epi32(_mm256_sub_epi32(even[i], odd), kShift);
    }
  }

  // From a vector for each row, to one for each pair of columns.
  ROCAL_IDCT static void transpose(const __m256i (&rows)[8], __m256i (&pairs)[4]) {
    __m256 firsts[2], seconds[2];  // Of the two pairs in each half of a row, for four rows.
    for (int i = 0; i < 2; ++i) {
      const __m256 upper = _mm256_castsi256_ps(_mm256_packs_epi32(rows[4 * i], rows[4 * i + 1]));
      const __m256 lower =
          _mm256_castsi256_ps(_mm256_packs_epi32(rows[4 * i + 2], rows[4 * i + 3]));
      firsts[i] = _mm256_shuffle_ps(upper, lower, 0x88);
      seconds[i] = _mm256_shuffle_ps(upper, lower, 0xdd);
    }
    pairs[0] = _mm256_castps_si256(_mm256_permute2f128_ps(firsts[0], firsts[1], 0x20));
    pairs[1] = _mm256_castps_si256(_mm256_permute2f128_ps(seconds[0], seconds[1], 0x20));
    pairs[2] = _mm256_castps_si256(_mm256_permute2f128_ps(firsts[0], firsts[1], 0x31));
    pairs[3] = _mm256_castps_si256(_mm256_permute2f128_ps(seconds[0], seconds[1], 0x31));
  }

  // From a vector for each column, to rows of saturated bytes.
  ROCAL_IDCT static void store(const __m256i (&columns)[8], u8* samples, i64 row_bytes) {
    const __m256i by_row = _mm256_broadcastsi128_si256(
        _mm_setr_epi8(0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15));
    __m256i sides[2];
    for (int i = 0; i < 2; ++i) {
      const __m256i* const four = columns + 4 * i;
      const __m256i bytes = _mm256_packus_epi16(_mm256_packs_epi32(four[0], four[1]),
                                                _mm256_packs_epi32(four[2], four[3]));
      sides[i] = _mm256_shuffle_epi8(bytes, by_row);
    }
    const __m256i outer = _mm256_unpacklo_epi32(sides[0], sides[1]);
    const __m256i inner = _mm256_unpackhi_epi32(sides[0], sides[1]);
    const __m128i twos[4] = {_mm256_castsi256_si128(outer), _mm256_castsi256_si128(inner),
                             _mm256_extracti128_si256(outer, 1),
                             _mm256_extracti128_si256(inner, 1)};
    for (const __m128i two : twos) {
      _mm_storel_pi(reinterpret_cast<__m64*>(samples), _mm_castsi128_ps(two));
      _mm_storeh_pi(reinterpret_cast<__m64*>(samples + row_bytes), _mm_castsi128_ps(two));
      samples += 2 * row_bytes;
    }
  }

  alignas(32) __m256i largest_ = {};
};

}  // namespace rocal
