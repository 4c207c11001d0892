// Finds the tables and the compressed data in a JPEG file, for rocal's own decoders on the host and
// the GPU.
#pragma once

#include <vector>

#include "cpu/runtime/bytes.h"
#include "ops/progressive_image.h"

namespace rocal {

constexpr int kMaxMcuBlocks = 10;    // The most that JPEG allows.
constexpr int kMaxJpegSide = 65500;  // libjpeg's JPEG_MAX_DIMENSION.

// Positions are bytes from the start of the file.
struct JpegScan {
  struct Component {
    int sampling[2];
    u32 quantization_at;
    u32 huffman_at[2];  // DC, then AC.
  };

  u32 start;  // Of the compressed data. It is 0 if the file is left to libjpeg.
  int restart_interval;
  int component_count;
  Component components[3];
};

// Accepts only grey or YCbCr files with one scan, whose headers libjpeg would read in the same way
// and without a warning. All other files are left to libjpeg.
JpegScan find_baseline_scan(Bytes file);

struct ProgressiveFile {
  JpegScan frame;                      // Only its components' sampling and quantization.
  std::vector<ProgressiveScan> scans;  // None if the file is not one that our decoder takes.
};

// The same for a progressive file. Each scan must also continue exactly where the earlier ones
// stopped.
ProgressiveFile find_progressive_scans(Bytes file);

}  // namespace rocal
