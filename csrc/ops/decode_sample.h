// Which pixels of an image file are wanted, and where they go.
#pragma once

#include "ops/stage_sample.h"

namespace rocal {

enum class Color { rgb, bgr, gray };

// BT.601 luma, rounded as OpenCV rounds it.
ROCAL_INLINE u32 luma_of(u32 red, u32 green, u32 blue) {
  return (9798 * red + 19235 * green + 3735 * blue + (1 << 14)) >> 15;
}

// One image's row of a decoder's table. Python fills it in.
struct DecodeSample {
  i64 target_offset;  // Bytes from the start of the buffer to the first pixel.
  i64 target_row_bytes;
  int start[2];  // The window, in the image once it is scaled and upright.
  int size[2];
  int eighths;      // The scale: 8 is full size.
  int orientation;  // EXIF's 1 to 8.
};

// A DecodeSample's window in the file's own rows and columns, and how to walk the target so that
// it comes out upright.
struct StoredWindow {
  int start[2];
  int size[2];
  i64 origin;     // The target offset of the window's first stored pixel.
  i64 stride[2];  // Bytes in the target from one stored row, and one stored column, to the next.

  ROCAL_INLINE int end(int axis) const { return start[axis] + size[axis]; }
};

ROCAL_INLINE StoredWindow stored_window(const DecodeSample& sample, int stored_height,
                                        int stored_width, int channels) {
  const int orientation = sample.orientation;
  const bool transposed = orientation >= 5;
  // Bit n is set if orientation n runs against the stored rows, or the stored columns.
  const int reversing_orientations[2] = {0b011011000, 0b110001100};
  const int extent[2] = {stored_height, stored_width};
  StoredWindow window = {{}, {}, sample.target_offset, {}};
  ROCAL_UNROLL
  for (int axis = kY; axis <= kX; ++axis) {
    const bool along_target_rows = (axis == kX) != transposed;
    const int start = along_target_rows ? sample.start[kX] : sample.start[kY];
    const int size = along_target_rows ? sample.size[kX] : sample.size[kY];
    const i64 stride = along_target_rows ? channels : sample.target_row_bytes;
    const bool reversed = reversing_orientations[axis] >> orientation & 1;
    window.start[axis] = reversed ? extent[axis] - start - size : start;
    window.size[axis] = size;
    window.stride[axis] = reversed ? -stride : stride;
    if (reversed) window.origin += (size - 1) * stride;
  }
  return window;
}

}  // namespace rocal
