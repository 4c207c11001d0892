// SSD's random crop (Liu et al., 2016), which draws windows until one overlaps the boxes enough.
#pragma once

#include <optional>
#include <vector>

#include "cpu/boxes/box.h"
#include "cpu/runtime/random.h"

namespace rocal {

// What `WindowRule::size` holds: a range of each side's share, a range of the area's share, or a
// width and a height.
enum class Sizing { kSides, kArea, kFixed };

// One sample's limits.
struct WindowRule {
  double size[2];
  double ratio[2];  // Of width to height.
  double place[2];  // Across and down, as a share of the room that is left. Negative: drawn.
};

struct BoxWindows {
  Sizing sizing;
  bool by_iou;     // Otherwise a threshold is for the share of a box that the window covers.
  bool all_boxes;  // Whether each box must reach the threshold, or any.
  bool allow_no_crop;
  int attempts;  // For one threshold, before another is drawn.
  int total_attempts;

  Window draw(u64 key, u32 epoch, u64 index, i64 height, i64 width, const WindowRule& rule,
              const double* thresholds, int threshold_count, Boxes boxes) const {
    Window fallback = {0, 0, height, width};
    double draws[4], threshold = 0;
    for (int attempt = 0; attempt < total_attempts; ++attempt) {
      if (attempt % attempts == 0) {
        draw_block(key, epoch, index, 2 * attempt + 1, draws);
        const int choice = draws[0] * (threshold_count + allow_no_crop);
        if (choice == threshold_count) return {0, 0, height, width};
        threshold = thresholds[choice];
      }
      draw_block(key, epoch, index, 2 * attempt, draws);
      const auto window = propose(draws, height, width, rule);
      if (window && suits(*window, threshold, boxes)) return *window;
      if (window && sizing == Sizing::kFixed) fallback = *window;
    }
    return fallback;
  }

 private:
  static double between(double low, double high, double draw) { return low + draw * (high - low); }

  std::optional<Window> propose(const double* draws, i64 height, i64 width,
                                const WindowRule& rule) const {
    const auto [low, high] = rule.size;
    const auto [narrowest, widest] = rule.ratio;
    double across = lesser<double>(low, width), down = lesser<double>(high, height);
    if (sizing == Sizing::kSides) {
      // Each side is drawn from the values that the ratio allows, so that a narrow range works too.
      const double least = low * greater<double>(width, height * narrowest);
      const double most = high * lesser<double>(width, height * widest);
      if (least > most) return {};
      across = between(least, most, draws[0]);
      down = between(greater(low * height, across / widest),
                     lesser(high * height, across / narrowest), draws[1]);
    } else if (sizing == Sizing::kArea) {
      const double area = between(low, high, draws[0]) * height * width;
      const double ratio = narrowest * std::pow(widest / narrowest, draws[1]);
      across = std::sqrt(area * ratio), down = std::sqrt(area / ratio);
    }
    const i64 rows = std::llround(down), columns = std::llround(across);
    if (rows < 1 || rows > height || columns < 1 || columns > width) return {};
    const auto start = [](double place, double draw, i64 room) {
      return i64(place < 0 ? draw * (room + 1) : std::nearbyint(place * room));
    };
    return Window{start(rule.place[1], draws[2], height - rows),
                  start(rule.place[0], draws[3], width - columns), rows, columns};
  }

  // Any window suits an image with no boxes. Otherwise it must hold the centre of one.
  bool suits(const Window& window, float threshold, Boxes boxes) const {
    const Box bounds = {float(window.left), float(window.top), float(window.left + window.width),
                        float(window.top + window.height)};
    int seen = 0, reached = 0, centred = 0;
    for (const Box& box : boxes) {
      if (!(box.area() > 0)) continue;
      ++seen;
      reached += (by_iou ? iou(box, bounds) : intersection(box, bounds) / box.area()) >= threshold;
      centred += bounds.left < box.centre_x() && box.centre_x() < bounds.right &&
                 bounds.top < box.centre_y() && box.centre_y() < bounds.bottom;
    }
    return !seen || (centred && reached >= (all_boxes ? seen : 1));
  }
};

}  // namespace rocal
