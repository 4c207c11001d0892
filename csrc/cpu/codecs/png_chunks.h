// The parts of a PNG file that its pixels depend on.
#pragma once

#include "cpu/codecs/image_header.h"
#include "cpu/runtime/scratch.h"

namespace rocal {

// The error for a PNG file that gives no pixels.
BadSample damaged_png(const std::string& why);

// What the first chunk says of the samples.
struct PngFormat {
  // Throws BadSample if PNG has no such format.
  explicit PngFormat(Bytes file);

  bool is_colored() const { return samples >= 3; }
  i64 row_bytes(i64 pixels) const { return divide_up<i64>(pixels * samples * bits, 8); }

  int bits;     // Of a sample.
  int samples;  // In a pixel: an index or a grey level or RGB, and then perhaps alpha.
  bool has_palette, is_interlaced;
};

struct PngContents {
  Bytes palette = {nullptr, 0};  // RGB.
  Bytes stream = {nullptr, 0};   // The compressed rows, from all of their chunks.
};

// Verifies the checksums of all those chunks, which finds damage that is outside a window too.
// The stream lies in the file, or in `scratch`.
PngContents read_png_contents(Bytes file, const ImageHeader& header, Scratch& scratch);

}  // namespace rocal
