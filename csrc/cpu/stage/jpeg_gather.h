// Makes a sample's rows as JPEG would distort them, a strip of squares at a time.
#pragma once

#include <cstring>

#include "cpu/stage/rows.h"
#include "ops/compression.h"

namespace rocal {

template <int kChannels, class Simd>
class JpegGather {
 public:
  explicit JpegGather(const StageCall& call)
      : call_(call),
        left_(leftmost(call.sample) / kSquareSide * kSquareSide),
        width_(divide_up<i64>(leftmost(call.sample) + call.sample.count[kX] - left_, kSquareSide) *
               kSquareSide),
        strip_(kSquareSide * kChannels, width_) {}

  void operator()(int y, Row row) {
    if (y / kSquareSide * kSquareSide != top_) make_strip(y / kSquareSide * kSquareSide);
    for (int c = 0; c < kChannels; ++c) {
      const float* const values = strip_row(y - top_).channel(c).values;
      std::copy_n(values + leftmost(call_.sample) - left_, row.width, row.channel(c).values);
    }
    if (call_.sample.direction[kX] < 0) reverse_row(row, kChannels);
  }

 private:
  Row strip_row(int y) { return strip_.row().channel(y * kChannels); }

  void make_strip(int top) {
    top_ = top;
    for (int y = 0; y < kSquareSide; ++y) load(y);
    Simd::apart([this] {
      for (int x = 0; x < width_; x += kSquareSide) compress(x);
    });
  }

  // Past the source's edges, its last pixels repeat.
  void load(int y) {
    const StageSample& sample = call_.sample;
    const i64 read = lesser(top_ + y, sample.source_size[kY] - 1);
    Row row = strip_row(y);
    row.width = lesser(width_, sample.source_size[kX] - left_);
    const u8* const source =
        call_.source + read * sample.source_row_bytes + left_ * column_bytes(call_.stage.source);
    load_pixels<kChannels, Simd>(call_.stage.source, source, sample.source_plane_bytes, row);
    for (int c = 0; c < kChannels; ++c) {
      float* const values = row.channel(c).values;
      std::fill(values + row.width, values + width_, values[row.width - 1]);
    }
  }

  void compress(int left) {
    JpegSquare<kChannels> square;
    const auto each_line = [&, strip = strip_.row()](auto visit) {
      for (int y = 0; y < kSquareSide; ++y) {
        for (int c = 0; c < kChannels; ++c) {
          visit(strip.channel(y * kChannels + c).values + left, square.pixels[c][y]);
        }
      }
    };
    each_line(
        [](float* strip, float* own) { std::memcpy(own, strip, sizeof square.pixels[0][0]); });
    const auto& how =
        *reinterpret_cast<const Compression*>(call_.args + call_.stage.gather.first_arg);
    square.compress(how, [](int rows, auto visit) {
      for (int row = 0; row < rows; ++row) {
#pragma GCC ivdep
#pragma GCC unroll 1
        for (int x = 0; x < 8; ++x) visit(row, x);
      }
    });
    each_line(
        [](float* strip, float* own) { std::memcpy(strip, own, sizeof square.pixels[0][0]); });
  }

  const StageCall& call_;
  const int left_, width_;
  int top_ = -1;
  RowBuffer strip_;
};

}  // namespace rocal
