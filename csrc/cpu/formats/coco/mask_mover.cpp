#include "cpu/formats/coco/mask_mover.h"

#include <algorithm>
#include <cstring>
#include <numeric>

namespace rocal {
namespace {

// A resize can put a centre exactly between two pixels, and then takes the second. This is more
// than the rounding error, and less than any other centre's distance: 1 / (2 * kMaxSide).
constexpr double kTie = 1e-8;

// -1 if outside, or not a number.
int pixel_at(double position, int size) {
  position += kTie;
  return position >= 0 && position < size ? static_cast<int>(position) : -1;
}

// Where the sources are in `wanted`. They rise or fall steadily, so that is one range.
Range positions_of(const std::vector<int>& sources, Range wanted) {
  Range found = {0, static_cast<int>(sources.size())};
  while (found.length() && !wanted.has(sources[found.end - 1])) --found.end;
  while (found.length() && !wanted.has(sources[found.begin])) ++found.begin;
  return found;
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
  const Range rows = rows_reached(patch);
  if (!rows.length()) return;
  target += i64{rows.begin} * target_.width;
  aligned_ ? draw_aligned(patch, rows, target) : draw_warped(patch, target);
}

void MaskMover::draw_packed(const Patch& patch, u8* target) {
  std::memset(target, 0, packed_bytes());
  const Range rows = rows_reached(patch);
  if (!rows.length()) return;
  const i64 first = i64{rows.begin} * target_.width, end = i64{rows.end} * target_.width;
  std::vector<u64> eights(divide_up<i64>(end, 8) - first / 8);
  u8* const pixels = reinterpret_cast<u8*>(eights.data()) + first % 8;
  aligned_ ? draw_aligned(patch, rows, pixels) : draw_warped(patch, pixels);
  target += first / 8;
  // The product has byte i's lowest bit at place 56 + i.
  for (const u64 eight : eights) *target++ = eight * 0x0102040810204080 >> 56;
}

Range MaskMover::rows_reached(const Patch& patch) {
  if (patch.pixels.empty()) return {};
  if (!aligned_) return {0, target_.height};
  std::call_once(traced_, [&] {
    source_columns_ = trace_axis(0, target_.width), source_rows_ = trace_axis(1, target_.height);
  });
  return positions_of(source_rows_, patch.rows);
}

// Axis 0 is x, as in the matrices.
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

void MaskMover::draw_aligned(const Patch& patch, Range rows, u8* target) const {
  const Range columns = positions_of(source_columns_, patch.columns);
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

void MaskMover::draw_warped(const Patch& patch, u8* target) const {
  for (int row = 0; row < target_.height; ++row) {
    for (int column = 0; column < target_.width; ++column, ++target) {
      int x = column, y = row;
      for (const auto& [m, source] : motions_) {
        const double u = x + 0.5, v = y + 0.5, w = m[6] * u + m[7] * v + m[8];
        x = w > 0 ? pixel_at((m[0] * u + m[1] * v + m[2]) / w, source.width) : -1;
        y = pixel_at((m[3] * u + m[4] * v + m[5]) / w, source.height);
        if (x < 0 || y < 0) break;
      }
      if (patch.rows.has(y) && patch.columns.has(x)) *target = patch.pixels[patch.offset(y, x)];
    }
  }
}

}  // namespace rocal
