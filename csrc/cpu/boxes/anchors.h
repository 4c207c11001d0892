// Matches a detector's anchors to one sample's boxes.
//
// Few pairs overlap enough to matter. Anchors are therefore kept in blocks of neighbours, and a
// bound on a box's IoU with a whole block rules out most blocks.
#pragma once

#include <array>
#include <vector>

#include "cpu/boxes/box.h"

namespace rocal {

constexpr int kBackground = -1;
constexpr int kIgnored = -2;

class Anchors {
 public:
  Anchors(const Box* boxes, int count);

  int size() const { return boxes_.size(); }
  const Box& operator[](int anchor) const { return boxes_[anchor]; }

  // Gives each anchor the box with the highest IoU, or the first of several that tie. It gives
  // kBackground instead if that IoU is below `low`, and kIgnored if it is below `high`. With
  // `spare_best`, an anchor that is some box's best match keeps its own best box, however low the
  // IoU.
  void match(Boxes boxes, float low, float high, bool spare_best, int* matches) const;

  // SSD's rule: each box takes its best anchor, and any other anchor its best box above `criteria`.
  // Later boxes and earlier anchors win ties.
  void assign(Boxes boxes, float criteria, int* matches) const;

  static constexpr int kLanes = 32;

  struct Block {
    float left[kLanes], top[kLanes], right[kLanes], bottom[kLanes];
  };

  // Bounds on the anchors of each block, as an array for each field.
  struct Summaries {
    std::vector<float> left, top, right, bottom, widest, tallest, least_area;
  };

 private:
  struct Overlap {
    int anchor;
    float iou;
  };

  // Lists every anchor whose IoU with the box is at least `floor`, and the box's best anchors, and
  // perhaps some others. Returns the best IoU.
  float overlaps(const Box& box, float floor, std::vector<Overlap>& found) const;

  std::vector<Box> boxes_;
  std::vector<int> order_;  // The anchor in each lane of each block.
  std::vector<Block> blocks_;
  Summaries summaries_;
};

}  // namespace rocal
