// Draws one COCO object's mask, from its polygons or its run-length encoding.
#pragma once

#include <string_view>
#include <vector>

#include "cpu/codecs/image_header.h"

namespace rocal {

// COCO's masks are defined by vertices that are rounded to a fifth of a pixel.
constexpr int kPolygonGrid = 5;
// Up to here float32 tells the grid's points apart.
constexpr i64 kMaxCoordinate = i64{1} << 21;

struct Size {
  int height, width;
};

// From `begin` up to `end`.
struct Range {
  int begin = 0, end = 0;

  int length() const { return end - begin; }
  bool has(int position) const { return begin <= position && position < end; }
};

// A rectangle of a mask. All the pixels outside it are 0.
struct Patch {
  Range rows, columns;
  std::vector<u8> pixels;

  Patch(Range rows, Range columns)
      : rows(rows), columns(columns), pixels(i64{rows.length()} * columns.length()) {}

  i64 offset(int y, int x) const {
    return i64{y - rows.begin} * columns.length() + x - columns.begin;
  }
};

// The union of `count` polygons. Polygon i has the x, y pairs from starts[i] up to starts[i + 1].
Patch fill_polygons(const float* vertices, const i64* starts, i64 count, Size size);

// Runs of 0 and 1 in turn, down each column. Any past the last pixel are ignored.
Patch fill_runs(const u32* runs, i64 count, Size size);

// The runs in the text of a compressed RLE. Throws std::invalid_argument if it is malformed.
std::vector<i64> unpack_runs(std::string_view text);

}  // namespace rocal
