// Applies an image's crops, flips, resizes and warps to its masks, with the nearest filter.
#pragma once

#include <array>
#include <mutex>

#include "cpu/formats/coco/outline.h"

namespace rocal {

// Moves the masks of one sample. Once all its motions have been added, several threads may draw
// with it.
class MaskMover {
 public:
  explicit MaskMover(Size size) : source_(size), target_(size) {}

  // Adds one geometric move. `matrix` is 3x3 and row-major, and maps the column (x, y, 1) into a
  // new image of `size`.
  void add_motion(const double* matrix, Size size);

  Size source() const { return source_; }
  i64 target_bytes() const { return i64{target_.height} * target_.width; }

  // Writes the moved mask, a byte for each pixel, to all target_bytes() bytes of `target`.
  void draw(const Patch& patch, u8* target);

  // The same with a bit for each pixel, the first pixel's lowest.
  i64 packed_bytes() const { return (target_bytes() + 7) / 8; }
  void draw_packed(const Patch& patch, u8* target);

 private:
  struct InverseMotion {
    std::array<double, 9> inverse;  // Up to a positive factor.
    Size source;
  };
  struct Window {
    Range rows, columns;
  };

  std::vector<int> trace_axis(int axis, int length) const;
  // A window of the target that contains the whole of the moved patch.
  Window reached(const Patch& patch);
  // These two draw the pixels of a window. `target` points to the start of the window's first row.
  void draw_aligned(const Patch& patch, Window window, u8* target) const;
  void draw_warped(const Patch& patch, Window window, u8* target) const;

  Size source_, target_;
  std::vector<InverseMotion> motions_;  // The last motion comes first.
  bool aligned_ = true;                 // Whether rows stay rows and columns stay columns.
  std::once_flag traced_;
  std::vector<int> source_rows_, source_columns_;  // For each of the target's, or -1.
};

}  // namespace rocal
