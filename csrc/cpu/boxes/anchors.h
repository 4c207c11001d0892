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

  // Each anchor's best box, or the first of them: kBackground below `low`, and kIgnored below
  // `high`. With `spare_best`, an anchor that overlaps some box as no other does keeps its best
  // box.
  void match(Boxes boxes, float low, float high, bool spare_best, int* matches) const;

  // SSD's rule: each box takes its best anchor, and any other anchor its best box above `criteria`.
  // Later boxes and earlier anchors win ties.
  void assign(Boxes boxes, float criteria, int* matches) const;

  static constexpr int kLanes = 32;

  struct Block {
    float left[kLanes], top[kLanes], right[kLanes], bottom[kLanes];
  };

  // What all the anchors of each block have in common, as an array for each field.
  struct Summaries {
    std::vector<float> left, top, right, bottom, widest, tallest, least_area;
  };

 private:
  struct Overlap {
    int anchor;
    float iou;
  };

  // Finds at least the anchors that overlap the box by `floor` or more, and its best ones. Returns
  // their IoU.
  float overlaps(const Box& box, float floor, std::vector<Overlap>& found) const;

  std::vector<Box> boxes_;
  std::vector<int> order_;  // The anchor in each lane of each block.
  std::vector<Block> blocks_;
  Summaries summaries_;
};

}  // namespace rocal
