// What a host decoder is to write for each pixel, and how a row of a file's samples becomes that.
#pragma once

#include "ops/decode_sample.h"

namespace rocal {

struct PixelType {
  Color color;
  bool raw;    // Palette indices and grey levels as they are stored. The colour is then gray.
  bool wide;   // uint16 in place of uint8. No value is scaled for that.
  bool alpha;  // Keep alpha. The file must be a PNG file with alpha and with this colour.

  int channels() const { return (color == Color::gray ? 1 : 3) + alpha; }
  int bytes() const { return channels() * (wide ? 2 : 1); }
};

// Converts `count` pixels to `color`. A source pixel has kSamples samples: grey or RGB, and then
// perhaps alpha, which is dropped.
template <int kSamples, class Sample, class Value>
void convert_pixels(const Sample* __restrict samples, i64 count, Color color,
                    Value* __restrict pixels) {
  constexpr int kGreen = kSamples >= 3, kBlue = 2 * kGreen;
  const auto in_order = [&](int first, int last) {
    for (i64 x = 0; x < count; ++x) {
      const Sample* const own = samples + kSamples * x;
      pixels[3 * x] = own[first], pixels[3 * x + 1] = own[kGreen], pixels[3 * x + 2] = own[last];
    }
  };
  if (color == Color::rgb) return in_order(0, kBlue);
  if (color == Color::bgr) return in_order(kBlue, 0);
  for (i64 x = 0; x < count; ++x) {
    const Sample* const own = samples + kSamples * x;
    pixels[x] = luma_of(own[0], own[kGreen], own[kBlue]);
  }
}

}  // namespace rocal
