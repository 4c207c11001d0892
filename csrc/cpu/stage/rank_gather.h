// Makes a sample's rows of the least, the greatest or the median values around each pixel.
#pragma once

#include <cstring>
#include <optional>
#include <utility>

#include "cpu/stage/rows.h"
#include "ops/ranks.h"

namespace rocal {

// Filters rows of `Value`s. Those are either floats, with a separate run for each channel, or the
// source's own bytes, of which four times as many fit in a vector.
template <class Value, class Simd>
class RankedRows {
 public:
  // A row has `runs` runs, and a pixel has `spacing` values in each.
  RankedRows(const StageCall& call, int runs, int spacing)
      : call_(call),
        side_(call.stage.gather.taps_down),
        runs_(runs),
        spacing_(spacing),
        margin_(side_ / 2 * spacing),
        stride_(i64{call.sample.source_size[kX]} * spacing + 2 * margin_ + 2 * kLanes),
        values_((side_ * runs + 1) * stride_),
        held_(side_, kNoRow) {}

  i64 stride() const { return stride_; }

  // Writes the sample's columns of row y from left to right, and may write a vector more.
  // `load(y, values)` fetches a source row, with its runs `stride()` apart.
  template <class Load>
  void make(int y, Load load, Value* target, i64 target_stride) {
    const Value* rows[kMaxConvolution];
    for (int k = 0; k < side_; ++k) {
      rows[k] = padded_row(y + k - side_ / 2, load) + leftmost(call_.sample) * spacing_;
    }
    for (int run = 0; run < runs_; ++run, target += target_stride) {
      const Gather kind = call_.stage.gather.kind;
      if (kind == Gather::least) extremes<false>(rows, target);
      if (kind == Gather::greatest) extremes<true>(rows, target);
      if (kind == Gather::median) medians<kMaxMedianSide>(rows, target);
      for (int k = 0; k < side_; ++k) rows[k] += stride_;
    }
  }

 private:
  static constexpr int kLanes = 32 / sizeof(Value), kNoRow = -kMaxConvolution;
  typedef Value Vector __attribute__((vector_size(32)));

  static Vector at(const Value* values) {
    Vector vector;
    std::memcpy(&vector, values, sizeof vector);
    return vector;
  }

  template <class Make>
  static void fill_run(Value* target, i64 count, Make make) {
    for (i64 x = 0; x < count; x += kLanes) {
      const Vector vector = make(x);
      std::memcpy(target + x, &vector, sizeof vector);
    }
  }

  i64 count() const { return i64{call_.sample.count[kX]} * spacing_; }

  // Source rows are fetched once, into a ring, with what lies beside them.
  template <class Load>
  const Value* padded_row(int y, Load load) {
    const Stage::Gathering& gather = call_.stage.gather;
    const int slot = (y + side_) % side_, width = call_.sample.source_size[kX];
    Value* const row = &values_[(1 + slot * runs_) * stride_];
    if (std::exchange(held_[slot], y) == y) return row;
    const Value fill = call_.args[gather.first_arg];
    const int read = tap_position(gather.edges, y, call_.sample.source_size[kY]);
    read < 0 ? void(std::fill_n(row, runs_ * stride_, fill)) : load(read, row + margin_);
    for (int i = 1; i <= side_ / 2; ++i) {
      for (const int x : {-i, width - 1 + i}) {
        const int from = tap_position(gather.edges, x, width);
        for (int c = 0; c < runs_ * spacing_; ++c) {
          Value* const channel = row + margin_ + (spacing_ == 1 ? c * stride_ : c);
          channel[x * spacing_] = from < 0 ? fill : channel[from * spacing_];
        }
      }
    }
    return row;
  }

  // Down the columns, and then along the row.
  template <bool kGreatest>
  void extremes(const Value* const* rows, Value* target) {
    const auto with_side = [=, spacing = spacing_, columns = values_.data()](int side) {
      fill_run(columns, count() + 2 * margin_, [=](i64 x) {
        return extreme_of<kGreatest>(side, [=](int k) { return at(rows[k] + x); });
      });
      fill_run(target, count(), [=](i64 x) {
        return extreme_of<kGreatest>(side, [=](int j) { return at(columns + x + j * spacing); });
      });
    };
    // The usual sides are worth loops of their own.
    Simd::apart([&] { side_ == 3 ? with_side(3) : side_ == 5 ? with_side(5) : with_side(side_); });
  }

  template <int kSide>
  void medians(const Value* const* rows, Value* target) {
    if constexpr (kSide > 3) {
      if (side_ < kSide) return medians<kSide - 2>(rows, target);
    }
    Simd::apart([=, spacing = spacing_] {
      fill_run(target, count(), [=](i64 x) {
        if constexpr (sizeof(Value) == 1 && kSide >= kMinCountedSide) {
          return median_of_bytes<kSide>(
              [=](int k, int j) { return at(rows[k] + x + j * spacing); });
        } else {
          return median_of<kSide * kSide>(
              [=](int i) { return at(rows[i / kSide] + x + i % kSide * spacing); });
        }
      });
    });
  }

  const StageCall& call_;
  const int side_, runs_, spacing_, margin_;
  const i64 stride_;
  std::vector<Value> values_;  // The extremes of one run's columns, and then the ring.
  std::vector<int> held_;      // Which row each of the ring's slots has.
};

template <int kChannels, class Simd>
class RankGather {
 public:
  explicit RankGather(const StageCall& call)
      : call_(call), channels_(channel_count<kChannels>(call.stage.source)) {
    const Stage::Format& format = call.stage.source;
    if (format.element == ElementId::uint8 && interleaved_channels(format) == kChannels &&
        channels_ == kChannels) {
      bytes_.emplace(call, 1, kChannels);
      ranked_.resize(i64{call.sample.count[kX]} * kChannels + kSpare);
    } else {
      floats_.emplace(call, channels_, 1);
    }
  }

  bool picks() const { return bytes_ && call_.sample.direction[kX] > 0; }

  void pick(int y, u8* row) {
    rank_bytes(y);
    std::memcpy(row, ranked_.data(), ranked_.size() - kSpare);
  }

  void operator()(int y, Row row) {
    const StageSample& sample = call_.sample;
    if (bytes_) {
      rank_bytes(y);
      kChannels == 3 ? Simd::load_rgb(ranked_.data(), row) : Simd::load_grey(ranked_.data(), row);
    } else {
      const auto load = [&](int read, float* values) {
        load_pixels<kChannels, Simd>(call_.stage.source, source_row(read),
                                     sample.source_plane_bytes,
                                     {values, floats_->stride(), sample.source_size[kX]});
      };
      floats_->make(y, load, row.values, row.plane);
    }
    if (sample.direction[kX] < 0) reverse_row(row, channels_);
  }

 private:
  static constexpr int kSpare = 32;

  const u8* source_row(int y) const { return call_.source + y * call_.sample.source_row_bytes; }

  void rank_bytes(int y) {
    const auto load = [&](int read, u8* values) {
      std::memcpy(values, source_row(read), i64{call_.sample.source_size[kX]} * kChannels);
    };
    bytes_->make(y, load, ranked_.data(), 0);
  }

  const StageCall& call_;
  const int channels_;
  std::optional<RankedRows<u8, Simd>> bytes_;
  std::optional<RankedRows<float, Simd>> floats_;
  std::vector<u8> ranked_;
};

}  // namespace rocal
