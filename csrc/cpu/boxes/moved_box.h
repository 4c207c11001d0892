// Applies an image's crops, flips, resizes and warps to one of its boxes. See Motion in
// rocal/graph/moves.py.
#pragma once

#include <array>
#include <cmath>

#include "ops/portable.h"

namespace rocal {

class MovedBox {
 public:
  using Corners = std::array<double, 4>;  // Left, top, right, bottom.

  struct Motion {
    const double* matrix;  // 3x3 by rows.
    double height, width;
    bool by_centres, warps;
    double nearest;  // The least divisor of a point that a perspective shows.
  };

  explicit MovedBox(Corners given) : box_{{given[0], given[1]}, {given[2], given[3]}} {
    visibility = least_share = box_.area() > 0;
  }

  void move(const Motion& motion) {
    const Rectangle before = box_, hull = hull_after(motion);
    const Xy ends = {motion.width, motion.height};
    box_ = {least(most(hull.start, Xy{}), ends), least(most(hull.end, Xy{}), ends)};
    const double share = box_.area() / (hull.area() + kTiny);
    visibility *= share;
    if (motion.by_centres) {
      const Xy centre = (hull.start + hull.end) / 2;
      visibility *=
          centre[0] >= 0 && centre[0] <= ends[0] && centre[1] >= 0 && centre[1] <= ends[1];
    } else {
      least_share = lesser(least_share, share);
    }
    if (motion.warps) {
      const double zoomed = before.area() * std::abs(determinant(motion.matrix));
      warped_share = lesser(warped_share, box_.area() / (zoomed + kTiny));
    }
  }

  // These are as in Python's MovedBoxes.
  Corners corners() const { return {box_.start[0], box_.start[1], box_.end[0], box_.end[1]}; }
  double visibility, least_share, warped_share = 1;

 private:
  // With vectors, clipping needs no branches, which the processor could not predict.
  using Xy = double __attribute__((vector_size(16)));
  static Xy least(Xy a, Xy b) { return a < b ? a : b; }
  static Xy most(Xy a, Xy b) { return a > b ? a : b; }

  struct Rectangle {
    Xy start, end;

    double area() const {
      const Xy sides = most(end, start) - start;
      return sides[0] * sides[1];
    }
  };

  static constexpr double kTiny = 1e-300;  // Keeps an empty box's share at 0.

  static double determinant(const double* m) {
    return m[0] * (m[4] * m[8] - m[5] * m[7]) - m[1] * (m[3] * m[8] - m[5] * m[6]) +
           m[2] * (m[3] * m[7] - m[4] * m[6]);
  }

  Rectangle hull_after(const Motion& motion) const {
    const double* const m = motion.matrix;
    if (m[1] != 0 || m[3] != 0 || m[6] != 0 || m[7] != 0 || m[8] != 1) {
      return warped_hull(box_, motion);
    }
    const Xy scale = {m[0], m[4]}, shift = {m[2], m[5]};
    const Xy one = box_.start * scale + shift, other = box_.end * scale + shift;
    return {least(one, other), most(one, other)};
  }

  // The bounding box of a box's warped corners. For a perspective, the box is first cut off at the
  // horizon. A box that is wholly beyond the horizon gives zeros.
  [[gnu::noinline]] static Rectangle warped_hull(Rectangle box, const Motion& motion) {
    const double* const m = motion.matrix;
    const auto divisor = [m](Xy point) { return point[0] * m[6] + point[1] * m[7] + m[8]; };
    const auto clearance = [&](Xy point) {
      return m[6] == 0 && m[7] == 0 ? 1 : divisor(point) - motion.nearest;
    };
    Rectangle hull = {{INFINITY, INFINITY}, {-INFINITY, -INFINITY}};
    const auto include = [&](Xy point) {
      const Xy moved =
          (point[0] * Xy{m[0], m[3]} + point[1] * Xy{m[1], m[4]} + Xy{m[2], m[5]}) / divisor(point);
      hull = {least(moved, hull.start), most(moved, hull.end)};
    };
    // In turn, around the box and back to the first.
    const Xy points[] = {box.start, Xy{box.end[0], box.start[1]}, box.end,
                         Xy{box.start[0], box.end[1]}, box.start};
    for (int i = 0; i < 4; ++i) {
      const double own = clearance(points[i]), next = clearance(points[i + 1]);
      if (own > 0) include(points[i]);
      if ((own > 0) != (next > 0)) {
        include(points[i] + (points[i + 1] - points[i]) * (own / (own - next)));
      }
    }
    return hull.start[0] <= hull.end[0] && hull.start[1] <= hull.end[1] ? hull : Rectangle{};
  }

  Rectangle box_;
};

}  // namespace rocal
