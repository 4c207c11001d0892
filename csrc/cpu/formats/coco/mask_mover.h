// Takes masks through the motions of their image, nearest pixel by nearest pixel.
#pragma once

#include <array>
#include <mutex>

#include "cpu/formats/coco/outline.h"

namespace rocal {

// One for each sample. Threads may share it, once its motions are added.
class MaskMover {
 public:
  explicit MaskMover(Size size) : source_(size), target_(size) {}

  // `matrix` is 3x3 by rows, and takes the column (x, y, 1) to an image of `size`.
  void add_motion(const double* matrix, Size size);

  Size source() const { return source_; }
  i64 target_bytes() const { return i64{target_.height} * target_.width; }

  // Writes all of target_bytes().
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
  // A window of the target that holds all that becomes of a patch.
  Window reached(const Patch& patch);
  // These two write the ones of a window, of whose rows `target` is the first.
  void draw_aligned(const Patch& patch, Window window, u8* target) const;
  void draw_warped(const Patch& patch, Window window, u8* target) const;

  Size source_, target_;
  std::vector<InverseMotion> motions_;  // The last motion comes first.
  bool aligned_ = true;                 // Whether rows stay rows and columns stay columns.
  std::once_flag traced_;
  std::vector<int> source_rows_, source_columns_;  // For each of the target's, or -1.
};

}  // namespace rocal
