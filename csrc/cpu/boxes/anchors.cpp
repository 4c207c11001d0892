#include "cpu/boxes/anchors.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#ifdef __x86_64__
#define ROCAL_VECTORIZED [[gnu::target_clones("avx2", "default")]]
#else
#define ROCAL_VECTORIZED
#endif

namespace rocal {
namespace {

constexpr int kLanes = Anchors::kLanes;
constexpr float kSlack = 1.001f;  // Keeps a bound above any rounding of the IoU itself.

// Orders anchors as the leaves of a k-d tree, so that each run of kLanes is alike in all four
// edges.
void group(const Box* boxes, int* first, int* last) {
  const int blocks = (last - first + kLanes - 1) / kLanes;
  if (blocks < 2) return;
  float Box::* widest = &Box::left;
  float spread = 0;
  for (const auto edge : {&Box::left, &Box::top, &Box::right, &Box::bottom}) {
    const auto [low, high] = std::minmax_element(
        first, last, [&](int a, int b) { return boxes[a].*edge < boxes[b].*edge; });
    if (boxes[*high].*edge - boxes[*low].*edge > spread) {
      spread = boxes[*high].*edge - boxes[*low].*edge, widest = edge;
    }
  }
  int* const middle = first + blocks / 2 * kLanes;
  std::nth_element(first, middle, last,
                   [&](int a, int b) { return boxes[a].*widest < boxes[b].*widest; });
  group(boxes, first, middle);
  group(boxes, middle, last);
}

ROCAL_VECTORIZED void bound_ious(const Box box, const Anchors::Summaries& blocks,
                                 float* __restrict bounds) {
  for (size_t i = 0, count = blocks.left.size(); i < count; ++i) {
    const float across = common(box.left, box.right, blocks.left[i], blocks.right[i]);
    const float down = common(box.top, box.bottom, blocks.top[i], blocks.bottom[i]);
    const float shared = lesser(across, blocks.widest[i]) * lesser(down, blocks.tallest[i]);
    bounds[i] = kSlack * shared / (box.area() + greater(blocks.least_area[i] - shared, 0.0f));
  }
}

// Returns how many reach `floor`.
ROCAL_VECTORIZED int block_ious(const Box box, const Anchors::Block& block, float floor,
                                float* __restrict ious) {
  int reached = 0;
#pragma GCC unroll 1
  for (int i = 0; i < kLanes; ++i) {
    ious[i] = iou(box, {block.left[i], block.top[i], block.right[i], block.bottom[i]});
    reached += ious[i] >= floor;
  }
  return reached;
}

}  // namespace

Anchors::Anchors(const Box* boxes, int count) : boxes_(boxes, boxes + count), order_(count) {
  std::iota(order_.begin(), order_.end(), 0);
  group(boxes, order_.data(), order_.data() + count);
  for (int start = 0; start < count; start += kLanes) {
    Block& block = blocks_.emplace_back();  // Lanes past the end are empty, and overlap nothing.
    Box hull = boxes[order_[start]];
    float widest = 0, tallest = 0, least_area = INFINITY;
    for (int i = 0; i < lesser(kLanes, count - start); ++i) {
      const Box& box = boxes[order_[start + i]];
      block.left[i] = box.left, block.top[i] = box.top;
      block.right[i] = box.right, block.bottom[i] = box.bottom;
      hull = {lesser(hull.left, box.left), lesser(hull.top, box.top),
              greater(hull.right, box.right), greater(hull.bottom, box.bottom)};
      widest = greater(widest, box.width()), tallest = greater(tallest, box.height());
      least_area = lesser(least_area, box.area());
    }
    summaries_.left.push_back(hull.left), summaries_.top.push_back(hull.top);
    summaries_.right.push_back(hull.right), summaries_.bottom.push_back(hull.bottom);
    summaries_.widest.push_back(widest), summaries_.tallest.push_back(tallest);
    summaries_.least_area.push_back(least_area);
  }
}

float Anchors::overlaps(const Box& box, float floor, std::vector<Overlap>& found) const {
  found.clear();
  if (!(box.area() > 0)) return 0;
  thread_local std::vector<float> storage;
  storage.resize(blocks_.size());
  float* const bounds = storage.data();
  bound_ious(box, summaries_, bounds);

  float best = 0;
  for (size_t block = 0; block < blocks_.size(); ++block) {
    const float wanted = greater(lesser(floor, best), 1e-30f);
    float ious[kLanes];
    if (bounds[block] < wanted || !block_ious(box, blocks_[block], wanted, ious)) continue;
    for (int i = 0; i < kLanes; ++i) {
      if (ious[i] < wanted) continue;
      found.push_back({order_[block * kLanes + i], ious[i]});
      best = greater(best, ious[i]);
    }
  }
  return best;
}

void Anchors::match(Boxes boxes, float low, float high, bool spare_best, int* matches) const {
  std::fill_n(matches, size(), !boxes.count || low > 0 ? kBackground : high > 0 ? kIgnored : 0);
  std::vector<Overlap> found;
  std::vector<int> spared;
  for (int box = 0; box < boxes.count; ++box) {
    const float best = overlaps(boxes.items[box], low, found);
    for (const auto [anchor, overlap] : found) {
      int& match = matches[anchor];
      if (overlap >= high) {
        if (match < 0 || !(overlap <= iou(boxes.items[match], boxes_[anchor]))) match = box;
      } else if (overlap >= low && match == kBackground) {
        match = kIgnored;
      }
      if (spare_best && overlap == best && match < 0) spared.push_back(anchor);
    }
  }
  for (const int anchor : spared) {
    if (matches[anchor] >= 0) continue;
    float best = 0;
    for (int box = 0; box < boxes.count; ++box) {
      const float overlap = iou(boxes.items[box], boxes_[anchor]);
      if (overlap > best) best = overlap, matches[anchor] = box;
    }
  }
}

void Anchors::assign(Boxes boxes, float criteria, int* matches) const {
  std::fill_n(matches, size(), kBackground);
  std::vector<Overlap> found;
  std::vector<int> best_anchors(boxes.count, size());
  for (int box = 0; box < boxes.count; ++box) {
    const float best = overlaps(boxes.items[box], criteria, found);
    for (const auto [anchor, overlap] : found) {
      int& match = matches[anchor];
      if (overlap > criteria && (match < 0 || overlap >= iou(boxes.items[match], boxes_[anchor]))) {
        match = box;
      }
      if (overlap == best) best_anchors[box] = lesser(best_anchors[box], anchor);
    }
  }
  for (int box = 0; box < boxes.count; ++box) {
    if (best_anchors[box] < size()) matches[best_anchors[box]] = box;
  }
}

}  // namespace rocal
