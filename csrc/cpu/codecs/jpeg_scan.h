// Where a baseline JPEG file keeps what our own decoders need.
#pragma once

#include "cpu/runtime/bytes.h"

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

}  // namespace rocal
