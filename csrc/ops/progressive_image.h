// What the GPU is told about a progressive JPEG file. docs/gpu-progressive.md explains the phases.
#pragma once

#include "ops/huffman.h"

namespace rocal {

constexpr int kRefineThreads = 128;
constexpr int kClearedBytes = 64 << 10;  // By one group of threads.
// A group takes this much of a refinement scan at a time, and may read that far past its end.
constexpr int kRoundBits = 8192;

// One scan of a progressive file. Positions are in bytes from the start of the file.
struct ProgressiveScan {
  u32 start, end;  // Of the compressed data.
  int restart_interval;
  int component_count, components[3];
  u32 huffman_at[3];  // For each of those. 0 if the scan needs no table.
  int first, last;    // The band of coefficients.
  int shift;          // So many of their low bits are still to come.
  bool refines;       // Whether it adds one bit to a band that an earlier scan has begun.
};

// The Symbol for a code, or none if it has no meaning in the scan. One that ends a block is
// followed by a count of further blocks, in place of a value.
ROCAL_INLINE Symbol progressive_symbol(const ProgressiveScan& scan, u32 length, u32 byte) {
  const u32 size = byte & 15, zeros = byte >> 4;
  if (scan.first == 0) return Symbol::make(length, byte, false);
  if (!size && zeros < 15) return {Symbol::make(length, 0, true).packed + zeros};
  const bool fits = scan.refines ? size <= 1 : size + scan.shift < 15;
  return fits ? Symbol::make(length, byte, true) : Symbol{0};
}

// A progressive file. Its `details` are a list of ProgressiveScan. Each i64 is an offset in bytes
// into its scratch memory.
struct ProgressiveImage : JpegFrame {
  int scan_count;
  struct Coded {
    int blocks[2];     // Those that hold pixels. MCUs may have more.
    i64 masks;         // A u64 for each of them. Bit k is set once coefficient k is not zero.
    i64 coefficients;  // 64 u16 for each block that the window needs, in zigzag order.
  } coded[3];
  i64 cleared_bytes;  // The masks and coefficients come first, and start as zeros.
  i64 streams;        // Each scan's data alone, as words whose high bit comes first.
  i64 stream_bits;    // u32 for each scan.
};

}  // namespace rocal
