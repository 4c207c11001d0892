// Where a JPEG file keeps what our own decoders need.
#pragma once

#include <vector>

#include "cpu/runtime/bytes.h"
#include "ops/progressive_image.h"

namespace rocal {

constexpr int kMaxMcuBlocks = 10;  // The most that JPEG allows.

// Positions are bytes from the start of the file.
struct JpegScan {
  struct Component {
    int sampling[2];
    u32 quantization_at;
    u32 huffman_at[2];  // DC, then AC.
  };

  u32 start;  // Of the compressed data. 0 if the file is not one that they take.
  int restart_interval;
  int component_count;
  Component components[3];
};

// Accepts only single-scan grey or YCbCr files whose headers libjpeg would read in the same way and
// without complaint. libjpeg is the judge of all others.
JpegScan find_baseline_scan(Bytes file);

struct ProgressiveFile {
  JpegScan frame;                      // Only its components' sampling and quantization.
  std::vector<ProgressiveScan> scans;  // None if the file is not one that our decoder takes.
};

// As above. Each scan must also go on where the earlier ones have stopped.
ProgressiveFile find_progressive_scans(Bytes file);

}  // namespace rocal
