// The parts of a PNG file that its pixels depend on.
#pragma once

#include <vector>

#include "cpu/codecs/image_header.h"
#include "cpu/codecs/pixel_type.h"

namespace rocal {

constexpr int kPngSignatureBytes = 8;
constexpr int kChunkFraming = 12;       // The bytes of a chunk's length, name and checksum.
constexpr i64 kBestCompression = 1032;  // Deflate needs two bits for a match of 258 bytes.

// The error for a PNG file that gives no pixels.
BadSample damaged_png(const std::string& why);

// The pixel format, from the IHDR chunk.
struct PngFormat {
  // Throws BadSample if PNG has no such format.
  explicit PngFormat(Bytes file);

  // Some conversions depend on whether all 16 bits are in use, or on whether every pixel is grey.
  // Those need the whole image.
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

// Whether the pixels depend on a chunk. PNG calls those critical, and starts their names with a
// capital. `chunk` starts at the name.
inline bool is_critical(Bytes chunk) { return !(chunk[0] & 0x20); }

// Finds the palette and the compressed rows. Throws BadSample if any critical chunk is damaged,
// even one that the window does not need.
PngChunks read_png_chunks(Bytes file, const ImageHeader& header);

// The number of colours in a palette. Throws BadSample if it is missing or malformed.
int colors_in(Bytes palette);

}  // namespace rocal
