#include "cpu/formats/coco/mask_mover.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numeric>

namespace rocal {
namespace {

// A resize can put a centre exactly between two pixels, and then takes the second. This is more
// than the rounding error, and less than any other centre's distance: 1 / (2 * kMaxSide).
constexpr double kTie = 1e-8;

// The pixel that holds a position, or -1 if the position is outside or is NaN.
int pixel_at(double position, int size) {
  position += kTie;
  return position >= 0 && position < size ? static_cast<int>(position) : -1;
}

// The positions whose source is within `wanted`. The sources are monotonic, so those positions form
// one range.
Range positions_of(const std::vector<int>& sources, Range wanted) {
  Range found = {0, static_cast<int>(sources.size())};
  while (found.length() && !wanted.has(sources[found.end - 1])) --found.end;
  while (found.length() && !wanted.has(sources[found.begin])) ++found.begin;
  return found;
}

// The pixels that some positions span, with one to spare at each end.
Range around(const double (&positions)[4], int size) {
  const auto [least, most] = std::minmax_element(positions, positions + 4);
  const auto inside = [size](double at) { return int(std::fmin(std::fmax(at, 0), size)); };
  return {inside(*least - 1), inside(*most + 2)};
}

}  // namespace

void MaskMover::add_motion(const double* matrix, Size size) {
  const auto at = [&](int row, int column) { return matrix[row % 3 * 3 + column % 3]; };
  InverseMotion back = {{}, target_};
  for (int i = 0; i < 3; ++i) {
    for (int j = 0; j < 3; ++j) {
      back.inverse[j * 3 + i] =
          at(i + 1, j + 1) * at(i + 2, j + 2) - at(i + 1, j + 2) * at(i + 2, j + 1);
    }
  }
  // That is the inverse times the determinant, whose sign would swap the sides of a horizon.
  if (at(0, 0) * back.inverse[0] + at(0, 1) * back.inverse[3] + at(0, 2) * back.inverse[6] < 0) {
    for (double& entry : back.inverse) entry = -entry;
  }
  motions_.insert(motions_.begin(), back);
  aligned_ &= at(0, 1) == 0 && at(1, 0) == 0 && at(2, 0) == 0 && at(2, 1) == 0;
  target_ = size;
}

void MaskMover::draw(const Patch& patch, u8* target) {
  std::memset(target, 0, target_bytes());
  const Window window = reached(patch);
  const Range rows = window.rows;
  if (!rows.length()) return;
  target += i64{rows.begin} * target_.width;
  aligned_ ? draw_aligned(patch, window, target) : draw_warped(patch, window, target);
}

void MaskMover::draw_packed(const Patch& patch, u8* target) {
  std::memset(target, 0, packed_bytes());
  const Window window = reached(patch);
  const Range rows = window.rows;
  if (!rows.length()) return;
  const i64 first = i64{rows.begin} * target_.width, end = i64{rows.end} * target_.width;
  std::vector<u64> eights(divide_up<i64>(end, 8) - first / 8);
  u8* const pixels = reinterpret_cast<u8*>(eights.data()) + first % 8;
  aligned_ ? draw_aligned(patch, window, pixels) : draw_warped(patch, window, pixels);
  target += first / 8;
  // The product has byte i's lowest bit at place 56 + i.
  for (const u64 eight : eights) *target++ = eight * 0x0102040810204080 >> 56;
}

MaskMover::Window MaskMover::reached(const Patch& patch) {
  if (patch.pixels.empty()) return {};
  if (aligned_) {
    std::call_once(traced_, [&] {
      source_columns_ = trace_axis(0, target_.width), source_rows_ = trace_axis(1, target_.height);
    });
    return {positions_of(source_rows_, patch.rows), positions_of(source_columns_, patch.columns)};
  }
  Window window = {patch.rows, patch.columns};
  for (auto motion = motions_.rbegin(); motion != motions_.rend(); ++motion) {
    const auto& m = motion->inverse;
    const Size size = motion + 1 == motions_.rend() ? target_ : motion[1].source;
    const double scale = m[8] / (m[0] * m[4] - m[1] * m[3]);
    if (m[6] != 0 || m[7] != 0 || !std::isfinite(scale)) {  // A perspective may reach anywhere.
      window = {{0, size.height}, {0, size.width}};
      continue;
    }
    double xs[4], ys[4];
    for (int corner = 0; corner < 4; ++corner) {
      const double u = (corner % 2 ? window.columns.end : window.columns.begin) - m[2] / m[8];
      const double v = (corner / 2 ? window.rows.end : window.rows.begin) - m[5] / m[8];
      xs[corner] = (m[4] * u - m[1] * v) * scale, ys[corner] = (m[0] * v - m[3] * u) * scale;
    }
    window = {around(ys, size.height), around(xs, size.width)};
  }
  return window;
}

// For each target position along an axis, the source position that it comes from, or -1. Axis 0 is
// x, as in the matrices.
std::vector<int> MaskMover::trace_axis(int axis, int length) const {
  std::vector<int> sources(length);
  std::iota(sources.begin(), sources.end(), 0);
  for (const auto& [m, source] : motions_) {
    const double scale = m[4 * axis] / m[8], shift = m[3 * axis + 2] / m[8];
    const int size = axis ? source.height : source.width;
    for (int& at : sources) at = at < 0 ? -1 : pixel_at((at + 0.5) * scale + shift, size);
  }
  return sources;
}

void MaskMover::draw_aligned(const Patch& patch, Window window, u8* target) const {
  const auto [rows, columns] = window;
  const int* const sources = source_columns_.data() + columns.begin;
  const u8* const pixels = patch.pixels.data();
  for (int y = rows.begin; y < rows.end; ++y) {
    u8* const row = target + i64{y - rows.begin} * target_.width + columns.begin;
    if (y > rows.begin && source_rows_[y] == source_rows_[y - 1]) {
      std::memcpy(row, row - target_.width, columns.length());
      continue;
    }
    const i64 start = patch.offset(source_rows_[y], 0);
    for (int x = 0; x < columns.length(); ++x) row[x] = pixels[start + sources[x]];
  }
}

void MaskMover::draw_warped(const Patch& patch, Window window, u8* target) const {
  for (int row = window.rows.begin; row < window.rows.end; ++row, target += target_.width) {
    for (int column = window.columns.begin; column < window.columns.end; ++column) {
      int x = column, y = row;
      for (const auto& [m, source] : motions_) {
        const double u = x + 0.5, v = y + 0.5, w = m[6] * u + m[7] * v + m[8];
        x = w > 0 ? pixel_at((m[0] * u + m[1] * v + m[2]) / w, source.width) : -1;
        y = pixel_at((m[3] * u + m[4] * v + m[5]) / w, source.height);
        if (x < 0 || y < 0) break;
      }
      if (patch.rows.has(y) && patch.columns.has(x))
        target[column] = patch.pixels[patch.offset(y, x)];
    }
  }
}

}  // namespace rocal
