// What the GPU is told about a PNG file. docs/gpu-png.md explains the phases.
#pragma once

#include "ops/gpu_image.h"

namespace rocal {

constexpr int kPngThreads = 256;
constexpr int kInflateThreads = 512;  // Of the two phases that inflate.

// What one group of threads takes, in the phases that share out an image.
constexpr int kPartBytes = 16 << 10;
constexpr int kSummedBytes = 64 << 10;
constexpr int kGroupPixels = 8 * kPngThreads;

// PNG's filters work on units. A unit is a pixel, or a byte if that holds several pixels. When
// unfiltering, each thread takes a run of this many bytes from each row, which is a whole number of
// both units and words.
ROCAL_INLINE constexpr int run_bytes(int unit_bytes) { return unit_bytes == 8 ? 16 : 12; }

// Inflating clears the rows in steps of this many bytes, whose marks make one vector.
constexpr int kClearingStep = 128;

// Some of the compressed stream, which lies in one chunk of the file.
struct PngPart {
  u32 in_file, in_stream, bytes;
};

// What a thread that has unfiltered its columns of a row passes to the thread on its right.
struct RowEdge {
  u32 low, high;  // Its last unit.
  u32 filter;
};

// A PNG file. Its `details` are a list of PngPart.
struct PngImage : GpuImage {
  u32 stream_bytes;  // With zlib's header and checksum.
  u32 row_bytes;     // With the filter's number.
  u32 inflated_bytes;
  int bits, samples;  // Of a sample, and in a pixel.
  u32 palette_at;     // In the file.
  u32 palette_size;   // 0 for any other kind of file.

  int unit_bytes;
  int first_run, end_run;  // The window's columns, in runs.

  StoredWindow window;
  Color color;
  bool raw, wide;  // As in PixelType.

  // Bytes from the start of its scratch memory.
  i64 stream;
  i64 inflated;
  i64 marks;       // A bit for each inflated byte, which is set where a match starts.
  i64 edges;       // A RowEdge for each row down to the window's last.
  i64 unfiltered;  // The window's rows of runs.
};

struct PngProgress : GpuProgress {
  u32 sum, weighted_sum;  // The two halves of Adler-32, before their last steps.
};

}  // namespace rocal
