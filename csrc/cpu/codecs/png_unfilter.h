// Undoes PNG's filters. A filtered row holds each byte's difference from a prediction, which is
// made from the bytes to the left, above, and above on the left.
#pragma once

#include <algorithm>
#include <utility>
#include <vector>

#include "cpu/codecs/png_chunks.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace rocal {

// Restores one row after another. No byte depends on those to its right, so `row_bytes` may cover
// only the left part of the image.
class Unfilter {
 public:
  enum Filter { kNone, kLeft, kUp, kAverage, kPaeth };

  Unfilter(i64 row_bytes, int pixel_bytes)
      : row_bytes_(row_bytes),
        pixel_bytes_(pixel_bytes),
        rows_(2 * (row_bytes + sizeof(Pixel))),
        above_(rows_.data()),
        own_(above_ + rows_.size() / 2) {}

  // `row` starts with its filter's number. Up to 8 bytes after its end are read.
  const u8* next(const u8* row) {
    std::swap(above_, own_);
    const u8* const differences = row + 1;
    switch (row[0]) {
      case kNone:
        std::copy_n(differences, row_bytes_, own_);
        break;
      case kLeft:
        by_pixels(differences, [](Pixel own, Pixel left, Pixel, Pixel) { return add(own, left); });
        break;
      case kUp:
        add_rows(differences, above_, own_, row_bytes_);
        break;
      case kAverage:
        by_pixels(differences, [](Pixel own, Pixel left, Pixel above, Pixel) {
          return add(own, (left + above) >> 1);
        });
        break;
      default:
        by_pixels(differences, paeth);
    }
    return own_;
  }

 private:
  // Each pixel depends on the one to its left, so pixels are restored one at a time. A pixel's
  // bytes are restored together, each in a 16-bit lane. The spare lanes write rubbish where later
  // pixels will go.
  using Pixel = i16 __attribute__((vector_size(16)));
  using PixelBytes = u8 __attribute__((vector_size(16)));

#ifdef __SSE2__
  static Pixel load(const u8* bytes) {
    const __m128i narrow = _mm_loadl_epi64(reinterpret_cast<const __m128i*>(bytes));
    return Pixel(_mm_unpacklo_epi8(narrow, __m128i{}));
  }
  static void store(Pixel pixel, u8* bytes) {
    _mm_storel_epi64(reinterpret_cast<__m128i*>(bytes),
                     _mm_packus_epi16(__m128i(pixel), __m128i{}));
  }
#else
  using Narrow = u8 __attribute__((vector_size(8), aligned(1), may_alias));
  static Pixel load(const u8* bytes) {
    return __builtin_convertvector(*reinterpret_cast<const Narrow*>(bytes), Pixel);
  }
  static void store(Pixel pixel, u8* bytes) {
    *reinterpret_cast<Narrow*>(bytes) = __builtin_convertvector(pixel, Narrow);
  }
#endif

  // Modulo 256.
  static Pixel add(Pixel a, Pixel b) { return Pixel(PixelBytes(a) + PixelBytes(b)); }
  static Pixel subtract(Pixel a, Pixel b) { return Pixel(PixelBytes(a) - PixelBytes(b)); }

  // Paeth's predictor is whichever neighbour is nearest to left + above - corner. That is the
  // corner if the corner's value is in the middle third between the other two, and otherwise the
  // one that is farther from it. It is arranged so that only five operations wait for `left`.
  static constexpr auto paeth = [](Pixel own, Pixel left, Pixel above, Pixel corner) {
    const Pixel low = left < above ? left : above, high = left < above ? above : left;
    const Pixel threshold = (3 * corner - above) - left;
    const Pixel to_low = subtract(low, corner) & ~(high > threshold);
    const Pixel to_high = subtract(high, corner) & ~(threshold > low);
    return add(add(own, corner), to_low | to_high);
  };

  template <class Restore>
  void by_pixels(const u8* differences, Restore restore) {
    const u8* const row_above = above_;
    u8* const row = own_;
    Pixel left = {}, corner = {};
    for (i64 at = 0, end = row_bytes_, step = pixel_bytes_; at < end; at += step) {
      const Pixel above = load(row_above + at);
      left = restore(load(differences + at), left, above, std::exchange(corner, above));
      store(left, row + at);
    }
  }

  static void add_rows(const u8* a, const u8* b, u8* __restrict sums, i64 count) {
    for (i64 at = 0; at < count; ++at) sums[at] = a[at] + b[at];
  }

  const i64 row_bytes_;
  const int pixel_bytes_;
  std::vector<u8> rows_;  // They start as zeros, which is what lies above the first row.
  u8 *above_, *own_;
};

}  // namespace rocal
