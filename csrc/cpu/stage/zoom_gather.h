// Makes a sample's rows by a linear warp that only zooms and shifts, as YOLO's does by default.
//
// Every row then reads the same columns, so a source row is blended across just once, for all the
// rows that need it. The arithmetic is WarpGather's, and no bit differs.
#pragma once

#include "cpu/stage/rows.h"

namespace rocal {

template <class Simd>
class ZoomGather {
 public:
  static bool suits(const StageCall& call) {
    const Stage::Gathering& gather = call.stage.gather;
    if (gather.map != MapId::affine_map || gather.filter != Filter::triangle) return false;
    if (!is_rgb_bytes(call.stage.source)) return false;
    const float* const matrix = call.args + gather.first_arg + 3;
    return matrix[1] == 0 && matrix[3] == 0;
  }

  explicit ZoomGather(const StageCall& call)
      : call_(call),
        fill_(call.args + call.stage.gather.first_arg),
        count_(call.sample.count[kX]),
        lefts_(count_),
        rights_(count_),
        shares_(count_),
        buffers_{{3, count_}, {3, count_}} {
    const int width = call.sample.source_size[kX];
    for (int x = 0; x < count_; ++x) {
      WarpTaps taps = taps_at(0, call.sample.first[kX] + x * call.sample.direction[kX]);
      taps.top = 0;
      lefts_[x] = taps.offset(0, call.stage.gather.edges, 1, width, 0, 3);
      rights_[x] = taps.offset(1, call.stage.gather.edges, 1, width, 0, 3);
      shares_[x] = taps.across;
    }
    // The columns rise or fall steadily, so those well inside the source are one run.
    const auto inside = [&](int x) { return i64{lefts_[x]} + 8 <= 3 * i64{width}; };
    while (begin_ < count_ && !inside(begin_)) ++begin_;
    for (end_ = begin_; end_ < count_ && inside(end_);) ++end_;
    for (int x = 0; x < count_; ++x) {
      const bool in_run = x >= begin_ && x < end_;
      if (!in_run && (lefts_[x] != kOutside || rights_[x] != kOutside)) on_edge_.push_back(x);
    }
    for (RowBuffer& buffer : buffers_) write_fill(buffer.row());
  }

  void operator()(int y, Row row) {
    WarpTaps taps = taps_at(y, 0);
    taps.left = 0;
    const auto offset = [&](int corner) {
      return taps.offset(corner, call_.stage.gather.edges, call_.sample.source_size[kY], 1,
                         call_.sample.source_row_bytes, 0);
    };
    const u32 top = offset(0), bottom = offset(2);
    const Row above = blended(top, bottom), below = blended(bottom, top);
    const float down = taps.down;
    for (int c = 0; c < 3; ++c) {
      const float *const from = above.channel(c).values, *const to = below.channel(c).values;
      float* const values = row.channel(c).values;
#pragma GCC ivdep
      for (int x = 0; x < row.width; ++x) values[x] = interpolate(from[x], to[x], down);
    }
  }

 private:
  WarpTaps taps_at(int y, int x) const {
    const int height = call_.sample.source_size[kY], width = call_.sample.source_size[kX];
    return WarpTaps::at(affine_map(y, x, height, width, fill_ + 3), true, height, width);
  }

  void write_fill(Row row) const {
    for (int c = 0; c < 3; ++c) std::fill_n(row.channel(c).values, count_, fill_[c]);
  }

  // The source row at an offset, blended across. It does not replace the row at `spared`.
  Row blended(u32 offset, u32 spared) {
    for (int i = 0; i < 2; ++i) {
      if (held_[i] == offset) return buffers_[i].row();
    }
    const int place = held_[0] == spared;
    const Row row = buffers_[place].row();
    held_[place] = offset;
    if (offset == kOutside) {
      write_fill(row);
      return row;
    }
    const u8* const source = call_.source + offset;
    Simd::interpolate_rgb(source, lefts_.data() + begin_, shares_.data() + begin_,
                          {row.values + begin_, row.plane, end_ - begin_});
    for (const int x : on_edge_) {
      for (int c = 0; c < 3; ++c) {
        const auto level = [&](u32 at) { return at == kOutside ? fill_[c] : source[at + c]; };
        row.channel(c).values[x] = interpolate(level(lefts_[x]), level(rights_[x]), shares_[x]);
      }
    }
    return row;
  }

  const StageCall& call_;
  const float* const fill_;  // The matrix comes after it.
  const int count_;
  std::vector<u32> lefts_, rights_;  // Each column's two taps, in bytes from the start of a row.
  std::vector<float> shares_;
  int begin_ = 0, end_ = 0;   // The columns from whose left tap on 8 bytes are within the row.
  std::vector<int> on_edge_;  // The others, unless they are all fill.
  RowBuffer buffers_[2];
  u32 held_[2] = {kOutside, kOutside};  // The offset of the row in each.
};

}  // namespace rocal
