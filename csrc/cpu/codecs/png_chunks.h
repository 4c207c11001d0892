// The parts of a PNG file that its pixels depend on.
#pragma once

#include <vector>

#include "cpu/codecs/image_header.h"
#include "cpu/codecs/pixel_type.h"

namespace rocal {

constexpr i64 kBestCompression = 1032;  // Deflate needs two bits for a match of 258 bytes.

// The error for a PNG file that gives no pixels.
BadSample damaged_png(const std::string& why);

// What the first chunk says of the samples.
struct PngFormat {
  // Throws BadSample if PNG has no such format.
  explicit PngFormat(Bytes file);

  // Whether all 16 bits are in use, or all pixels are grey, shows only in the whole image.
  bool needs_whole_image(PixelType type) const {
    return (bits == 16 && !type.wide) || (samples >= 3 && type.raw);
  }
  i64 row_bytes(i64 pixels) const { return divide_up<i64>(pixels * samples * bits, 8); }

  int bits;     // Of a sample.
  int samples;  // In a pixel: an index or a grey level or RGB, and then perhaps alpha.
  bool has_palette, is_interlaced;
};

struct PngChunks {
  i64 stream_bytes() const;

  Bytes palette = {nullptr, 0};  // RGB.
  std::vector<Bytes> stream;     // The compressed rows. None of its parts is empty.
};

// Whether pixels depend on a chunk, which is given from its name on. That then has a capital.
inline bool is_essential(Bytes chunk) { return !(chunk[0] & 0x20); }

// Throws BadSample if any of them is damaged, even outside a window.
PngChunks read_png_chunks(Bytes file, const ImageHeader& header);

// Throws BadSample if the palette is missing or malformed.
int colors_in(Bytes palette);

}  // namespace rocal
