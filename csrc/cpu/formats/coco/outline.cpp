#include "cpu/formats/coco/outline.h"

#include <algorithm>
#include <cmath>
#include <stdexcept>

namespace rocal {
namespace {

// A point on the fine grid. A pixel's centre is between its grid lines kCentre and kCentre + 1.
struct Point {
  int x, y;
};
constexpr int kCentre = kPolygonGrid / 2;

// Adds a half and truncates. For a negative number that is not the nearest integer, but COCO's
// masks depend on it.
int rounded(double value) { return static_cast<int>(value + 0.5); }

Point snapped(const float* vertex) {
  const auto snap = [](double value) {
    return rounded(kPolygonGrid * std::fmin(std::fmax(value, -kMaxCoordinate), kMaxCoordinate));
  };
  return {snap(vertex[0]), snap(vertex[1])};
}

// The first of `size` pixels whose centre is past a grid line, or else `size`.
int pixel_after(int line, int size) {
  return std::clamp((line - kCentre + kPolygonGrid - 1) / kPolygonGrid, 0, size);
}

// An edge is a line of grid points, one for each step along its longer axis. Calls cross(y, x) for
// each column x whose centre it passes, with the first row below it. The work depends on the
// image's width, and not on how far outside it the ends are.
template <class Cross>
void cross_columns(Point a, Point b, Size size, Cross cross) {
  const bool steep = std::abs(b.y - a.y) > std::abs(b.x - a.x);
  if (steep ? a.y > b.y : a.x > b.x) std::swap(a, b);
  const int dx = b.x - a.x, dy = b.y - a.y;
  if (dx == 0) return;
  const double slope = steep ? double(dx) / dy : double(dy) / dx;
  const int end = pixel_after(std::max(a.x, b.x), size.width);
  for (int x = pixel_after(std::min(a.x, b.x), size.width); x < end; ++x) {
    const int line = x * kPolygonGrid + kCentre;
    int y;
    if (steep) {
      const auto passed = [&](int step) {
        return (rounded(a.x + slope * step) > line) == (dx > 0);
      };
      int step = std::clamp(static_cast<int>((line + 0.5 - a.x) / slope), 0, dy - 1);
      while (step > 0 && passed(step)) --step;
      while (step < dy - 1 && !passed(step + 1)) ++step;
      y = a.y + step;
    } else {
      const int step = line - a.x;
      y = std::min(rounded(a.y + slope * step), rounded(a.y + slope * (step + 1)));
    }
    cross(pixel_after(y, size.height), x);
  }
}

Patch patch_around(const float* vertices, i64 begin, i64 end, Size size) {
  if (begin == end) return {{}, {}};
  Point low = snapped(vertices + 2 * begin), high = low;
  for (i64 i = begin; i < end; ++i) {
    const Point point = snapped(vertices + 2 * i);
    low = {std::min(low.x, point.x), std::min(low.y, point.y)};
    high = {std::max(high.x, point.x), std::max(high.y, point.y)};
  }
  return {{pixel_after(low.y, size.height), pixel_after(high.y, size.height)},
          {pixel_after(low.x, size.width), pixel_after(high.x, size.width)}};
}

// On entry, a 1 marks each pixel where the mask changes on the way down a column. This turns those
// marks into the mask.
void accumulate(Patch& patch) {
  const i64 width = patch.columns.length();
  for (i64 y = 1; y < patch.rows.length(); ++y) {
    u8* __restrict row = patch.pixels.data() + y * width;
    const u8* __restrict above = row - width;
    for (i64 x = 0; x < width; ++x) row[x] ^= above[x];
  }
}

void toggle(Patch& patch, int y, int x) {
  if (patch.rows.has(y)) patch.pixels[patch.offset(y, x)] ^= 1;
}

Patch fill_polygon(const float* vertices, i64 begin, i64 end, Size size) {
  Patch patch = patch_around(vertices, begin, end, size);
  for (i64 i = begin, previous = end - 1; i < end; previous = i++) {
    cross_columns(snapped(vertices + 2 * previous), snapped(vertices + 2 * i), size,
                  [&](int y, int x) { toggle(patch, y, x); });
  }
  accumulate(patch);
  return patch;
}

// Calls use(x, rows) for each vertical run of ones. A run that wraps into the next column is split.
template <class Use>
void for_each_column_run(const u32* runs, i64 count, Size size, Use use) {
  const i64 pixels = i64{size.height} * size.width;
  for (i64 i = 0, start = 0; i < count; ++i) {
    const i64 end = std::min(start + runs[i], pixels);
    while (i % 2 && start < end) {
      const int top = start % size.height;
      const int length = std::min<i64>(end - start, size.height - top);
      use(static_cast<int>(start / size.height), Range{top, top + length});
      start += length;
    }
    start = end;
  }
}

Range hull(Range a, Range b) {
  return a.length() ? Range{std::min(a.begin, b.begin), std::max(a.end, b.end)} : b;
}

}  // namespace

Patch fill_polygons(const float* vertices, const i64* starts, i64 count, Size size) {
  if (count == 1) return fill_polygon(vertices, starts[0], starts[1], size);
  Patch all = patch_around(vertices, starts[0], starts[count], size);
  for (i64 i = 0; i < count; ++i) {
    const Patch one = fill_polygon(vertices, starts[i], starts[i + 1], size);
    const int left = one.columns.begin, width = one.columns.length();
    for (int y = one.rows.begin; y < one.rows.end; ++y) {
      u8* const target = all.pixels.data() + all.offset(y, left);
      const u8* const source = one.pixels.data() + one.offset(y, left);
      for (int x = 0; x < width; ++x) target[x] |= source[x];
    }
  }
  return all;
}

Patch fill_runs(const u32* runs, i64 count, Size size) {
  Range rows, columns;
  for_each_column_run(runs, count, size, [&](int x, Range run) {
    rows = hull(rows, run), columns = hull(columns, {x, x + 1});
  });
  Patch patch(rows, columns);
  for_each_column_run(runs, count, size, [&](int x, Range run) {
    toggle(patch, run.begin, x), toggle(patch, run.end, x);
  });
  accumulate(patch);
  return patch;
}

// Each character, counted from '0', has 5 bits of a two's complement number, lowest first, and a
// bit that says more follow. From the fourth on, a number is added to the run two before it.
std::vector<i64> unpack_runs(std::string_view text) {
  constexpr int kBits = 5, kMore = 1 << kBits, kSign = kMore / 2, kMaxBits = 7 * kBits;
  std::vector<i64> runs;
  i64 value = 0;
  int bits = 0;
  for (const char character : text) {
    const int code = character - '0';
    if (code < 0 || code >= 2 * kMore || bits == kMaxBits) {
      throw std::invalid_argument("its counts are not a compressed RLE");
    }
    value |= i64{code % kMore} << bits;
    bits += kBits;
    if (code & kMore) continue;
    if (code & kSign) value -= i64{1} << bits;
    if (runs.size() > 2) value += runs[runs.size() - 2];
    if (value < 0 || value > kMaxPixels) {
      throw std::invalid_argument("it has a run of " + std::to_string(value) + " pixels");
    }
    runs.push_back(value);
    value = bits = 0;
  }
  if (bits) throw std::invalid_argument("its counts stop in the middle of a number");
  return runs;
}

}  // namespace rocal
