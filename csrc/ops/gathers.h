// Which source pixels a warp or a convolution reads. Resampling is in taps.h.
#pragma once

#include "ops/maths.h"
#include "ops/stage_sample.h"

namespace rocal {

// `least`, `greatest` and `median` are in ranks.h, and `jpeg` is in compression.h.
#define ROCAL_FOR_EACH_GATHER(X) \
  X(copy) X(resample) X(convolve) X(warp) X(least) X(greatest) X(median) X(jpeg)

#define ROCAL_ENUMERATOR(name) name,
enum class Gather { ROCAL_FOR_EACH_GATHER(ROCAL_ENUMERATOR) };
#undef ROCAL_ENUMERATOR

// What lies outside the source. For a warp, `hard` fills every pixel whose top-left tap is outside,
// and `soft` lets the picture fade into the fill. The gathers that read a pixel's neighbours
// can also `reflect` the image about its outermost pixels, or `repeat` those.
enum class Edges { hard, soft, reflect, repeat };

constexpr int kMaxConvolution = 127;

// The position that is read for a neighbour that may be outside the source; -1 for the fill.
ROCAL_INLINE int tap_position(Edges edges, int position, int size) {
  if (u32(position) < u32(size)) return position;
  if (edges == Edges::repeat) return position < 0 ? 0 : size - 1;
  if (edges != Edges::reflect) return -1;
  const int period = greater(2 * size - 2, 1), far = greater(position, -position);
  const int phase = far < period ? far : far % period;
  return lesser(phase, period - phase);
}

// Pixel centres are at whole positions.
struct Point {
  float y, x;
};

constexpr Point kNowhere = {-2, -2};

// A map takes a position in the result to one in a source of the given size. `table` is row y of
// the stage's second image, if it has one.
#define ROCAL_MAP(name)                                                                   \
  ROCAL_INLINE Point name([[maybe_unused]] int y, int x, [[maybe_unused]] int height,     \
                          [[maybe_unused]] int width, [[maybe_unused]] const float* args, \
                          [[maybe_unused]] const u8* table = nullptr)

ROCAL_INLINE float matrix_row(const float* row, int y, int x) {
  return multiply_add(row[0], x, multiply_add(row[1], y, row[2]));
}

// args: a matrix's rows for x and for y, to be applied to (x, y, 1).
ROCAL_MAP(affine_map) { return {matrix_row(args + 3, y, x), matrix_row(args, y, x)}; }

// Whether a point lies on one of the source's pixels, each of which is a square of side 1.
ROCAL_INLINE bool is_on_source(Point point, int height, int width) {
  return (point.y >= -0.5f) & (point.y < height - 0.5f) & (point.x >= -0.5f) &
         (point.x < width - 0.5f);
}

// args: the same. With a linear filter and hard edges it gives Pillow's rim, where the outermost
// pixels keep their values as far as their squares reach.
ROCAL_MAP(clamped_affine_map) {
  const Point point = affine_map(y, x, height, width, args);
  const float column = saturate(point.x, 0, width - 1);
  return {saturate(point.y, 0, height - 1),
          is_on_source(point, height, width) ? column : kNowhere.x};
}

// args: the same, and the row for the divisor.
ROCAL_MAP(projective_map) {
  const float divisor = matrix_row(args + 6, y, x), scale = 1 / divisor;
  const Point point = affine_map(y, x, height, width, args);
  return {point.y * scale, divisor > 0 ? point.x * scale : kNowhere.x};
}

ROCAL_MAP(fish_eye_map) {
  const float down = (2 * y - height) * (1.0f / height), across = (2 * x - width) * (1.0f / width);
  const float squared = down * down + across * across, radius = square_root(squared);
  const float read = (radius + 1 - square_root(greater(1 - squared, 0.0f))) / 2;
  const float scale = read / greater(radius, 1e-30f);
  const float column = floor_of((across * scale + 1) * (0.5f * width));
  return {floor_of((down * scale + 1) * (0.5f * height)), squared <= 1 ? column : kNowhere.x};
}

// Brown and Conrady's model. args: fx, cx, fy, cy, k1, k2, p1, p2, k3.
ROCAL_MAP(lens_map) {
  const float u = (x - args[1]) * (1 / args[0]), v = (y - args[3]) * (1 / args[2]);
  const float squared = u * u + v * v, p1 = args[6], p2 = args[7];
  const float radial = polynomial(squared, 1.0f, args[4], args[5], args[8]);
  return {args[3] + args[2] * (v * radial + p1 * (squared + 2 * v * v) + 2 * p2 * u * v),
          args[1] + args[0] * (u * radial + p2 * (squared + 2 * u * u) + 2 * p1 * u * v)};
}

// args: fx, cx, fy, cy, the strength, the zoom.
ROCAL_MAP(barrel_map) {
  const float across = x - args[1], down = y - args[3];
  const float u = across * (1 / args[0]), v = down * (1 / args[2]);
  const float scale = args[5] * arctangent_ratio(args[4] * square_root(u * u + v * v));
  return {args[3] + down * scale, args[1] + across * scale};
}

// args: two draws, the side of the neighbourhood.
ROCAL_MAP(jitter_map) {
  const u32 bits = Noise(args).bits(y, x), side = int(args[2]);
  const int down = (bits >> 16) * side >> 16, across = (bits & 0xffff) * side >> 16;
  const int half = (side - 1) / 2;
  return {float(clamp(y + down - half, 0, height - 1)),
          float(clamp(x + across - half, 0, width - 1))};
}

// args: the amplitude, the turns for each pixel and the turns at 0, first for x and then for y.
ROCAL_MAP(water_map) {
  return {multiply_add(args[3], sine_of_turns(multiply_add(args[4], x, args[5])), y),
          multiply_add(args[0], sine_of_turns(multiply_add(args[1], y, args[2])), x)};
}

// The second image is of Points.
ROCAL_MAP(table_map) { return reinterpret_cast<const Point*>(table)[x]; }

// clang-format off
#define ROCAL_FOR_EACH_MAP(X)                                                       \
  X(affine_map) X(clamped_affine_map) X(projective_map) X(fish_eye_map) X(lens_map) \
  X(barrel_map) X(jitter_map) X(water_map) X(table_map)
// clang-format on

constexpr u32 kOutside = ~0u;

// The source pixels around a point. Without `linear`, the nearest alone is at `top` and `left`.
struct WarpTaps {
  int top, left;
  float down, across;  // The shares of the second row and of the second column.

  static ROCAL_INLINE WarpTaps at(Point point, bool linear, int height, int width) {
    const float y = saturate(point.y, -2, height + 1), x = saturate(point.x, -2, width + 1);
    const float top = linear ? floor_of(y) : nearest(y), left = linear ? floor_of(x) : nearest(x);
    return {int(top), int(left), y - top, x - left};
  }

  // In bytes, or kOutside. The four corners are in reading order.
  ROCAL_INLINE u32 offset(int corner, Edges edges, int height, int width, u32 row_bytes,
                          u32 column_bytes) const {
    const int y = top + corner / 2, x = left + corner % 2;
    const bool hard = edges == Edges::hard;
    if (u32(hard ? top : y) >= u32(height) || u32(hard ? left : x) >= u32(width)) return kOutside;
    return lesser(y, height - 1) * row_bytes + lesser(x, width - 1) * column_bytes;
  }

  ROCAL_INLINE float blend(float top_left, float top_right, float bottom_left,
                           float bottom_right) const {
    return interpolate(interpolate(top_left, top_right, across),
                       interpolate(bottom_left, bottom_right, across), down);
  }
};

// The 4x4 source pixels around a point, as Pillow's bicubic transform takes them. Taps past an edge
// repeat it, and a point that is not `inside` takes the fill, whatever the warp's Edges.
struct CubicTaps {
  static constexpr int kTaps = 4;

  bool inside;
  int top, left;
  float down[kTaps], across[kTaps];  // The weights of the rows and of the columns.

  static ROCAL_INLINE CubicTaps at(Point point, int height, int width) {
    const float y = saturate(point.y, -2, height + 1), x = saturate(point.x, -2, width + 1);
    const float row = floor_of(y), column = floor_of(x);
    CubicTaps taps = {is_on_source(point, height, width), int(row) - 1, int(column) - 1, {}, {}};
    weigh(y - row, taps.down);
    weigh(x - column, taps.across);
    return taps;
  }

  // In bytes, for the tap in row k and column j.
  ROCAL_INLINE u32 offset(int k, int j, int height, int width, u32 row_bytes,
                          u32 column_bytes) const {
    return clamp(top + k, 0, height - 1) * row_bytes + clamp(left + j, 0, width - 1) * column_bytes;
  }

  // `tap(k, j)` is the value in row k and column j.
  template <class Tap>
  ROCAL_INLINE float blend(Tap tap) const {
    float value = 0;
    ROCAL_UNROLL_FEW
    for (int j = 0; j < kTaps; ++j) {
      float sum = 0;
      ROCAL_UNROLL_FEW
      for (int k = 0; k < kTaps; ++k) sum = multiply_add(down[k], tap(k, j), sum);
      value = multiply_add(across[j], sum, value);
    }
    return value;
  }

 private:
  // Keys' kernel with a = -1, which is sharper than the one that Pillow resizes with. The point is
  // `t` of the way from the second tap to the third.
  static ROCAL_INLINE void weigh(float t, float* weights) {
    const float rest = 1 - t, both = t * rest;
    weights[0] = -both * rest, weights[1] = multiply_add(both, rest, rest);
    weights[2] = multiply_add(both, t, t), weights[3] = -both * t;
  }
};

}  // namespace rocal
