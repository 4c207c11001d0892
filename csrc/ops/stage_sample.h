// What a stage does to one sample. Python fills a table of these for each batch.
#pragma once

#include "ops/portable.h"

namespace rocal {

enum Axis { kY, kX };

// The most channels that a stage takes. Imaging spectrometers have a few hundred.
constexpr int kMaxChannels = 1024;

// Along each axis, the gather resizes the source to `scaled_size`, or leaves its size alone. For
// each i below `count`, target position `margin + i` then gets position `first + i * direction` of
// the gathered image. The rest of the target is padding. A sample that skips the stage has no
// target, and a count of 0.
struct StageSample {
  i64 source_offset;  // Bytes from the start of the buffer to the first pixel.
  i64 source_row_bytes;
  i64 source_plane_bytes;  // Between channels, in a planar layout.
  i64 other_offset;        // The second image, if there is one, has the size `count`.
  i64 other_row_bytes;
  i64 other_plane_bytes;
  i64 target_offset;
  i64 target_row_bytes;
  i64 target_plane_bytes;
  i64 taps_offset;  // Words from the start of the GPU's tap tables to this sample's.
  int source_branch, other_branch;  // Which buffer, if samples took different branches.
  int source_size[2];
  int scaled_size[2];
  int taps[2];  // Source pixels under each resampled pixel.
  int first[2];
  int direction[2];  // 1, or -1 when flipped.
  int count[2];
  int margin[2];
  int target_size[2];
};

}  // namespace rocal
