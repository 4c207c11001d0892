// A fast path for the commonest video frames: 8-bit samples to 8-bit colour, where two neighbouring
// pixels share their chroma. The chroma terms are computed once for both. The result is exactly
// that of `mix_planes`.
#pragma once

#include "cpu/codecs/ycbcr_avx2.h"
#include "ops/yuv.h"

namespace rocal {

inline bool is_usual_conversion(const YuvFrame& frame, int channels, int width) {
  const auto& matrix = frame.matrix;
  return frame.bits == 8 && frame.chroma_shift[kX] == 1 && channels == 3 &&
         width >= kPixelGroup + 2 && matrix[0][0] == matrix[1][0] && matrix[0][0] == matrix[2][0] &&
         __builtin_cpu_supports("avx2");
}

// Each channel of the 16 pixels from an even `x` on, as 16-bit numbers.
[[gnu::target("avx2"), gnu::always_inline]] inline void mix_pairs(const int (&matrix)[3][4],
                                                                  const YuvRow& row, i64 x,
                                                                  __m256i (&mixed)[3]) {
  using Ints = int __attribute__((vector_size(32)));
  const Ints pairs = Ints(
      _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(row.planes[0] + x))));
  const Ints even = (pairs & 255) * matrix[0][0], odd = (pairs >> 8) * matrix[0][0];
  const Ints first = Ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(row.planes[1] + x / 2)));
  const Ints second = Ints(_mm256_cvtepu8_epi32(_mm_loadu_si64(row.planes[2] + x / 2)));
  for (int c = 0; c < 3; ++c) {
    const Ints chroma = first * matrix[c][1] + second * matrix[c][2] + matrix[c][3];
    mixed[c] = _mm256_blend_epi16(__m256i((even + chroma) >> 16), __m256i(odd + chroma), 0xaa);
  }
}

// Writes the `width` pixels from `left` on.
[[gnu::target("avx2")]] inline void convert_usual_row(const YuvFrame& frame, const YuvRow row,
                                                      i64 left, i64 width, u8* pixels) {
  int matrix[3][4];  // A copy, which the compiler knows that no store changes.
  __builtin_memcpy(matrix, frame.matrix, sizeof(matrix));
  const i64 end = left + width, last = (end - kPixelGroup) & ~i64{1};
  for (i64 next = left + left % 2; next < last + kPixelGroup; next += kPixelGroup) {
    const i64 x = lesser(next, last);  // The last group overlaps the one before.
    __m256i low[3], high[3];
    mix_pairs(matrix, row, x, low), mix_pairs(matrix, row, x + kPixelGroup / 2, high);
    for (int c = 0; c < 3; ++c) {
      low[c] = _mm256_permute4x64_epi64(_mm256_packus_epi16(low[c], high[c]), 0b11'01'10'00);
    }
    store_interleaved(low, pixels + 3 * (x - left));
  }
  for (const i64 x : {left, end - 1}) {  // Either may be half of a pair.
    for (int c = 0; c < 3; ++c) {
      pixels[3 * (x - left) + c] =
          mix_planes(matrix[c], row.planes[0][x], row.planes[1][x / 2], row.planes[2][x / 2]);
    }
  }
}

}  // namespace rocal
