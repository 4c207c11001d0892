// Takes a box through the motions of its image. See Motion in rocal/graph/moves.py.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>

namespace rocal {

// The fields are those of Python's MovedBoxes.
struct MovedBox {
  using Corners = std::array<double, 4>;  // Left, top, right, bottom.

  struct Motion {
    const double* matrix;  // 3x3 by rows.
    double height, width;
    bool by_centres, warps;
    double nearest;  // The least divisor of a point that a perspective shows.
  };

  Corners corners;
  double visibility, least_share, warped_share = 1;

  explicit MovedBox(Corners given)
      : corners(given), visibility(area(given) > 0), least_share(visibility) {}

  void move(const Motion& motion) {
    const double before = area(corners);
    const Corners hull = hull_after(motion);
    for (int i = 0; i < 4; ++i) {
      corners[i] = std::min(std::max(hull[i], 0.0), i % 2 ? motion.height : motion.width);
    }
    const double share = area(corners) / std::max(area(hull), kTiny);
    visibility *= share;
    if (motion.by_centres) {
      const double x = (hull[0] + hull[2]) / 2, y = (hull[1] + hull[3]) / 2;
      visibility *= x >= 0 && x <= motion.width && y >= 0 && y <= motion.height;
    } else {
      least_share = std::min(least_share, share);
    }
    if (motion.warps) {
      const double zoomed = before * std::abs(determinant(motion.matrix));
      warped_share = std::min(warped_share, area(corners) / std::max(zoomed, kTiny));
    }
  }

 private:
  static constexpr double kTiny = 1e-30;

  static double area(const Corners& box) {
    return std::max(box[2] - box[0], 0.0) * std::max(box[3] - box[1], 0.0);
  }

  static double determinant(const double* m) {
    return m[0] * (m[4] * m[8] - m[5] * m[7]) - m[1] * (m[3] * m[8] - m[5] * m[6]) +
           m[2] * (m[3] * m[7] - m[4] * m[6]);
  }

  // Around the moved corners. A perspective first cuts the box at its horizon, and leaves zeros of
  // one that lies wholly past it.
  Corners hull_after(const Motion& motion) const {
    const double* const m = motion.matrix;
    if (m[1] == 0 && m[3] == 0 && m[6] == 0 && m[7] == 0 && m[8] == 1) {  // As most motions are.
      const double left = corners[0] * m[0] + m[2], top = corners[1] * m[4] + m[5];
      const double right = corners[2] * m[0] + m[2], bottom = corners[3] * m[4] + m[5];
      return {std::min(left, right), std::min(top, bottom), std::max(left, right),
              std::max(top, bottom)};
    }
    Corners hull = {INFINITY, INFINITY, -INFINITY, -INFINITY};
    const auto include = [&](double x, double y) {
      const double divisor = x * m[6] + y * m[7] + m[8];
      for (int axis = 0; axis < 2; ++axis) {
        const double at = (x * m[3 * axis] + y * m[3 * axis + 1] + m[3 * axis + 2]) / divisor;
        hull[axis] = std::min(hull[axis], at), hull[axis + 2] = std::max(hull[axis + 2], at);
      }
    };
    // In turn, around the box and back to the first.
    const double xs[] = {corners[0], corners[2], corners[2], corners[0], corners[0]};
    const double ys[] = {corners[1], corners[1], corners[3], corners[3], corners[1]};
    const auto clearance = [&](int i) {
      return m[6] == 0 && m[7] == 0 ? 1 : xs[i] * m[6] + ys[i] * m[7] + m[8] - motion.nearest;
    };
    for (int i = 0; i < 4; ++i) {
      const double own = clearance(i), next = clearance(i + 1);
      if (own > 0) include(xs[i], ys[i]);
      if ((own > 0) == (next > 0)) continue;
      const double share = own / (own - next);
      include(xs[i] + (xs[i + 1] - xs[i]) * share, ys[i] + (ys[i + 1] - ys[i]) * share);
    }
    return hull[0] <= hull[2] && hull[1] <= hull[3] ? hull : Corners{};
  }
};

}  // namespace rocal
