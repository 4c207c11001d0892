// From rows of a JPEG file's components to pixels, with libjpeg's arithmetic.
#pragma once

#include <immintrin.h>

#include "cpu/codecs/idct_avx2.h"

namespace rocal {

// These loops make groups of this many pixels. So rows need that much room after their end.
constexpr int kPixelGroup = 32;

// Makes two pixels of each of `count` samples. A pixel is 3/4 of the nearest sample and 1/4 of the
// next nearest, along the row and between the rows `near` and `far`. Both are read from index -1 to
// `count`. Even and odd pixels round differently, so that the errors cancel.
[[gnu::target("avx2")]] inline void upsample(const u8* near, const u8* far, int count,
                                             u16 even_rounding, u16 odd_rounding, u8* pixels) {
  using Words = u16 __attribute__((vector_size(32)));
  for (int x = 0; x < count; x += kPixelGroup / 2) {
    Words sums[3];
    for (int i = 0; i < 3; ++i) {
      const __m128i own = _mm_loadu_si128(reinterpret_cast<const __m128i*>(near + x + i - 1));
      const __m128i other = _mm_loadu_si128(reinterpret_cast<const __m128i*>(far + x + i - 1));
      sums[i] = 3 * Words(_mm256_cvtepu8_epi16(own)) + Words(_mm256_cvtepu8_epi16(other));
    }
    const Words even = (3 * sums[1] + sums[0] + even_rounding) >> 4;
    const Words odd = (3 * sums[1] + sums[2] + odd_rounding) >> 4;
    _mm256_storeu_si256(reinterpret_cast<__m256i*>(pixels + 2 * x), __m256i(even | odd << 8));
  }
}

// JFIF's formula for 16 pixels. The multipliers round as libjpeg's 16-bit fractions do.
[[gnu::target("avx2")]] inline void to_rgb(__m256i luma, __m256i cb, __m256i cr,
                                           __m256i (&rgb)[3]) {
  cb = _mm256_sub_epi16(cb, _mm256_set1_epi16(128));
  cr = _mm256_sub_epi16(cr, _mm256_set1_epi16(128));
  __m256i greens[2] = {_mm256_unpacklo_epi16(cb, cr), _mm256_unpackhi_epi16(cb, cr)};
  for (__m256i& green : greens) {
    green = _mm256_madd_epi16(green, both(-11277, -23401));
    green = _mm256_srai_epi32(_mm256_add_epi32(green, _mm256_set1_epi32(1 << 14)), 15);
  }
  rgb[0] = _mm256_add_epi16(cr, _mm256_mulhrs_epi16(cr, _mm256_set1_epi16(13175)));
  rgb[1] = _mm256_packs_epi32(greens[0], greens[1]);
  rgb[2] =
      _mm256_add_epi16(_mm256_add_epi16(cb, cb), _mm256_mulhrs_epi16(cb, _mm256_set1_epi16(-7471)));
  for (__m256i& channel : rgb) channel = _mm256_add_epi16(channel, luma);
}

// For each third of 16 interleaved pixels and each channel, the shuffle that puts its bytes there.
struct Interleaving {
  alignas(32) u8 shuffles[3][3][32] = {};

  constexpr Interleaving() {
    for (int at = 0; at < 48; ++at) {
      for (int c = 0; c < 3; ++c) {
        u8* const shuffle = shuffles[at / 16][c];
        shuffle[at % 16] = shuffle[16 + at % 16] = at % 3 == c ? at / 3 : 0x80;
      }
    }
  }
};

// Writes kPixelGroup pixels, from a vector of bytes for each channel.
[[gnu::target("avx2")]] inline void store_interleaved(const __m256i (&channels)[3], u8* pixels) {
  static constexpr Interleaving kInterleaving;
  __m128i* const thirds = reinterpret_cast<__m128i*>(pixels);
  for (int third = 0; third < 3; ++third) {
    const auto* shuffles = reinterpret_cast<const __m256i*>(kInterleaving.shuffles[third]);
    __m256i bytes = {};
    for (int c = 0; c < 3; ++c) bytes |= _mm256_shuffle_epi8(channels[c], shuffles[c]);
    _mm256_storeu2_m128i(thirds + 3 + third, thirds + third, bytes);
  }
}

// Converts kPixelGroup pixels, from `x` on, of the rows of Y, Cb and Cr.
template <bool kBgr>
[[gnu::target("avx2")]] inline void convert_group(const u8* const (&rows)[3], i64 x, u8* pixels) {
  __m256i low[3], high[3];
  for (int c = 0; c < 3; ++c) {
    const __m256i bytes = _mm256_loadu_si256(reinterpret_cast<const __m256i*>(rows[c] + x));
    low[c] = _mm256_unpacklo_epi8(bytes, __m256i{}),
    high[c] = _mm256_unpackhi_epi8(bytes, __m256i{});
  }
  to_rgb(low[0], low[1], low[2], low);
  to_rgb(high[0], high[1], high[2], high);
  __m256i channels[3];
  for (int c = 0; c < 3; ++c) channels[kBgr ? 2 - c : c] = _mm256_packus_epi16(low[c], high[c]);
  store_interleaved(channels, pixels + 3 * x);
}

// Writes `width` pixels, or one group if that is more.
template <bool kBgr>
[[gnu::target("avx2")]] inline void convert_row(const u8* luma, const u8* cb, const u8* cr,
                                                int width, u8* pixels) {
  const int last = greater(width - kPixelGroup, 0);  // This group overlaps the one before.
  for (int x = 0; x < width; x += kPixelGroup) {
    convert_group<kBgr>({luma, cb, cr}, lesser(x, last), pixels);
  }
}

}  // namespace rocal
