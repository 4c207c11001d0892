// From a PNG file's unfiltered rows to the pixels that are wanted.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/codecs/pixel_type.h"
#include "cpu/codecs/place_row.h"
#include "cpu/codecs/png_chunks.h"

namespace rocal {

// `Value` is u8 or u16, as the pixel type says. 16-bit samples need u16.
template <class Value>
class PngPixels {
 public:
  // It converts up to `width` pixels at a time.
  PngPixels(PngFormat format, Bytes palette, PixelType type, i64 width)
      : format_(format),
        type_(type),
        looks_up_(!type.raw && (format.has_palette || format.bits < 8)),
        unpacked_(format.bits < 8 ? width : 0),
        wide_samples_(format.bits == 16 ? width * format.samples : 0),
        pixels_(width * type.channels()) {
    if (looks_up_) make_table(palette);
  }

  // Writes `count` pixels of a row, from `first` on, `stride` bytes apart.
  void write(const u8* row, i64 first, i64 count, u8* target, i64 stride) {
    const bool direct = stride == type_.bytes();
    Value* const pixels = direct ? reinterpret_cast<Value*>(target) : pixels_.data();
    if (format_.bits == 16) {
      convert(big_endian(row + format_.row_bytes(first), count * format_.samples), count, pixels);
    } else {
      const u8* const samples =
          format_.bits < 8 ? unpack(row, first, count) : row + first * format_.samples;
      looks_up_ ? look_up(samples, count, pixels) : convert(samples, count, pixels);
    }
    if (!direct) place_row(reinterpret_cast<u8*>(pixels), count, type_.bytes(), target, stride);
  }

 private:
  // Grey levels of few bits are stretched to 255. An index past the palette is black, as in Pillow.
  void make_table(Bytes palette) {
    u8 colors[256 * 3] = {};
    if (!format_.has_palette) {
      const int white = (1 << format_.bits) - 1;
      for (int level = 0; level <= white; ++level) {
        std::fill_n(colors + 3 * level, 3, level * 255 / white);
      }
    } else {
      std::copy_n(palette.data(), 3 * colors_in(palette), colors);
    }
    convert_pixels<3>(colors, 256, type_.color, table_);
  }

  void look_up(const u8* indices, i64 count, Value* __restrict pixels) const {
    if (type_.channels() == 1) {
      for (i64 x = 0; x < count; ++x) pixels[x] = table_[indices[x]];
    } else {
      for (i64 x = 0; x < count; ++x) std::copy_n(table_ + 3 * indices[x], 3, pixels + 3 * x);
    }
  }

  const u8* unpack(const u8* row, i64 first, i64 count) {
    const int bits = format_.bits;
    for (i64 x = 0, at = first * bits; x < count; ++x, at += bits) {
      unpacked_[x] = u8(row[at / 8] << at % 8) >> (8 - bits);
    }
    return unpacked_.data();
  }

  const u16* big_endian(const u8* bytes, i64 count) {
    u16* __restrict const samples = wide_samples_.data();
    for (i64 i = 0; i < count; ++i) samples[i] = bytes[2 * i] << 8 | bytes[2 * i + 1];
    return samples;
  }

  template <class Sample>
  void convert(const Sample* samples, i64 count, Value* pixels) const {
    if (format_.samples == type_.channels() && type_.color != Color::bgr) {
      std::copy_n(samples, count * format_.samples, pixels);
    } else if (format_.samples == 1) {
      convert_pixels<1>(samples, count, type_.color, pixels);
    } else if (format_.samples == 2) {
      convert_pixels<2>(samples, count, type_.color, pixels);
    } else if (format_.samples == 3) {
      convert_pixels<3>(samples, count, type_.color, pixels);
    } else {
      convert_pixels<4>(samples, count, type_.color, pixels);
    }
  }

  const PngFormat format_;
  const PixelType type_;
  const bool looks_up_;
  Value table_[256 * 3];  // The pixel for each index or grey level.
  std::vector<u8> unpacked_;
  std::vector<u16> wide_samples_;
  std::vector<Value> pixels_;
};

}  // namespace rocal
