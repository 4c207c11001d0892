// What the GPU's JPEG decoder is told about each image. docs/gpu-jpeg.md explains the phases.
#pragma once

#include "ops/gpu_image.h"

namespace rocal {

constexpr int kJpegThreads = 256;
constexpr int kBlockThreads = 128;  // Of the phase that decodes 8x8 blocks, which needs registers.

constexpr int kBytesPerThread = 32;  // When unstuffing.
constexpr int kChunkBytes = kBytesPerThread * kJpegThreads;

// The compressed data is cut into pieces, and each thread decodes one.
constexpr int kPieceWords = 64;
// A group of threads also decodes this many pieces before its own, to fall into sync.
constexpr int kLeadPieces = 8;
constexpr int kGroupPieces = kJpegThreads - kLeadPieces;

// When converting colours, a thread makes this many rows of four pixels.
constexpr int kColorRows = 4;

// One lookup decodes nearly every Huffman code. A table's head is indexed by the next kHeadBits
// bits. Longer codes start with many ones, so its tail has the highest 16-bit prefixes one by one.
constexpr int kHeadBits = 10;
constexpr int kTailSize = 512;
constexpr int kTailStart = (1 << 16) - kTailSize;  // As a prefix.
constexpr int kHeadSize = kTailStart >> (16 - kHeadBits);
constexpr int kLookupSize = kHeadSize + kTailSize;

// The codes of each length are consecutive numbers, and longer codes follow shorter ones.
struct alignas(16) CanonicalCode {
  u32 limit[17];  // By length: the first 16-bit prefix that starts a longer code.
  int base[17];   // By length: what to add to a code to get its index in `symbols`.
  u8 symbols[256];
};

// A table for skipping symbols without reading their values. hip/jpeg/walker.h describes its
// entries.
struct SkipTable {
  u32 entries[kLookupSize];
  CanonicalCode code;
};

// Each pair is a DC table and then an AC table.
struct HuffmanTables {
  SkipTable skips[6];
  u32 symbols[6][kLookupSize];
};

// What one thread has found out about its piece of the compressed data.
struct Piece {
  u16 start, end;  // The decoder's state at each end.
  u32 blocks;      // How many blocks end in the piece. Later, how many end before it.
};

// One colour component: Y, Cb or Cr.
struct JpegComponent {
  u32 quantization_at;   // In the file: the byte that gives the table's precision.
  int pair;              // Of Huffman tables, in a baseline file.
  int first_slot;        // Among the blocks of a minimum coded unit (MCU).
  int sampling_log2[2];  // Of its blocks in an MCU.
  int shrink_log2[2];    // Of pixels to a sample.
  int size[2];           // In samples.
  int first_block[2];    // The rectangle of blocks that the window needs.
  int blocks[2];
  u32 first_group;  // Of the image's groups of threads in the phase that decodes blocks.
  i64 plane;        // In scratch memory: those blocks' samples.
};

// What baseline and progressive files have in common.
struct JpegFrame : GpuImage {
  int mcu_blocks;
  int mcus_across;
  int component_count;  // 1 if only luma is there, or wanted.
  JpegComponent components[3];
  StoredWindow window;
  Color color;
};

// A baseline file.
struct JpegImage : JpegFrame {
  u32 scan_start, scan_limit;  // In the file: the compressed data lies between these.
  u32 huffman_at[6];           // In the file: each table's counts of codes by length.
  int pairs;
  u32 slot_pairs;   // Two bits for each block of an MCU: its pair.
  int slot_period;  // After how many blocks that pattern repeats.

  u32 needed_blocks;    // In file order, down to the bottom of the window.
  u32 interval_blocks;  // From one restart marker to the next, or 0.
  u32 intervals;        // That hold needed blocks.

  // Bytes from the start of its scratch memory.
  i64 chunk_counts;     // u32 for each chunk.
  i64 stream;           // The compressed data alone, as words whose high bit comes first.
  i64 interval_starts;  // u32 bit positions.
  i64 tables;           // HuffmanTables.
  i64 pieces;
  i64 block_starts;  // u32 bit positions.
  i64 dc_sums;       // u16 for each block.
};

// An interval is `unfinished` until all of its blocks have been found. An image is `irregular` if
// some coefficients are larger than any real image's.
struct JpegProgress : GpuProgress {
  u32 scan_end;  // In the file.
  u32 stream_bits;
  u32 restarts;
  u32 unreadable;  // A restart marker is out of order, or the pieces never fell into sync.
};

}  // namespace rocal
