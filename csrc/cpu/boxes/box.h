// Boxes, and how much they overlap.
#pragma once

#include "ops/portable.h"

namespace rocal {

struct Box {
  float left, top, right, bottom;

  float width() const { return right - left; }
  float height() const { return bottom - top; }
  float area() const { return width() * height(); }
  float centre_x() const { return 0.5f * (left + right); }
  float centre_y() const { return 0.5f * (top + bottom); }
};

// One sample's boxes.
struct Boxes {
  const Box* items;
  int count;

  const Box* begin() const { return items; }
  const Box* end() const { return items + count; }
};

// The length that two intervals have in common.
ROCAL_INLINE float common(float start, float end, float other_start, float other_end) {
  return greater(lesser(end, other_end) - greater(start, other_start), 0.0f);
}

ROCAL_INLINE float intersection(const Box& a, const Box& b) {
  return common(a.left, a.right, b.left, b.right) * common(a.top, a.bottom, b.top, b.bottom);
}

// In torchvision's order of operations, so that the same pairs tie. Not a number if both are empty.
ROCAL_INLINE float iou(const Box& a, const Box& b) {
  const float shared = intersection(a, b);
  return shared / (a.area() + b.area() - shared);
}

}  // namespace rocal
