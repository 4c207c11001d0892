// Measures the part of a sample that a stage copies.
#pragma once

#include "cpu/stage/rows.h"

namespace rocal {

// Lanes take turns with a row's values, so that adding them vectorises.
class LaneTotals {
 public:
  LaneTotals() {
    for (int lane = 0; lane < kLanes; ++lane) set(lane, Totals::none());
  }

  void add(const float* __restrict values, int count, float black) {
    const auto add_lanes = [&](int start, int lanes) {
      for (int lane = 0; lane < lanes; ++lane) {
        Totals totals = get(lane);
        totals.add(Totals::of(values[start + lane] - black));
        set(lane, totals);
      }
    };
    int x = 0;
    for (; x + kLanes <= count; x += kLanes) add_lanes(x, kLanes);
    add_lanes(x, count - x);
  }

  Totals total() const {
    Totals all = Totals::none();
    for (int lane = 0; lane < kLanes; ++lane) all.add(get(lane));
    return all;
  }

 private:
  static constexpr int kLanes = 32;

  Totals get(int i) const { return {sums_[i], squares_[i], lows_[i], highs_[i]}; }
  void set(int i, const Totals& totals) {
    sums_[i] = totals.sum, squares_[i] = totals.squares;
    lows_[i] = totals.low, highs_[i] = totals.high;
  }

  double sums_[kLanes], squares_[kLanes];
  float lows_[kLanes], highs_[kLanes];
};

// `row` is working memory of the sample's width.
template <int kChannels, class Simd>
void measure(const StageCall& call, Row row, Statistics& statistics) {
  const StageSample& sample = call.sample;
  const auto wanted = *reinterpret_cast<const Measuring*>(call.args + call.stage.measuring_arg);
  if (!wanted.summarises && !wanted.equalizes) return;
  LaneTotals lanes[kChannels];
  u32 histograms[kChannels][kLevels] = {};
  std::vector<u8> bins(kChannels * row.width);
  const u8* const source = call.source + leftmost(sample) * column_bytes(call.stage.source);
  for (int i = 0; i < sample.count[kY]; ++i) {
    const i64 y = sample.first[kY] + i * sample.direction[kY];
    load_pixels<kChannels, Simd>(call.stage.source, source + y * sample.source_row_bytes,
                                 sample.source_plane_bytes, row);
    for (int c = 0; c < kChannels && wanted.summarises; ++c) {
      lanes[c].add(row.channel(c).values, row.width, wanted.black);
    }
    if (!wanted.equalizes) continue;
    for (int c = 0; c < kChannels; ++c) {
      const float* __restrict const values = row.channel(c).values;
      u8* __restrict const own = &bins[c * row.width];
      for (int x = 0, width = row.width; x < width; ++x) own[x] = wanted.bin(values[x]);
    }
    for (int x = 0; x < row.width; ++x) {
      for (int c = 0; c < kChannels; ++c) ++histograms[c][bins[c * row.width + x]];
    }
  }

  const u32 pixels = sample.count[kY] * sample.count[kX];
  Totals totals[kChannels];
  for (int c = 0; c < kChannels; ++c) {
    totals[c] = lanes[c].total();
    if (wanted.equalizes) statistics.equalize(c, histograms[c], pixels);
  }
  statistics.summarise(totals, pixels);
}

}  // namespace rocal
