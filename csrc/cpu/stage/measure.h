// Measures the window of a sample that a stage copies.
#pragma once

#include <array>

#include "cpu/stage/rows.h"

namespace rocal {

// Keeps 32 separate totals, each of every 32nd value, so that the loop vectorises.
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

using Histogram = std::array<u32, kLevels>;

// Counting does not vectorise, so it is compiled once. `bins` has `width` bytes for each channel.
template <int kChannels>
[[gnu::noinline]] void count_bins(const u8* bins, i64 width, Histogram* histograms) {
#pragma GCC unroll 4
  for (i64 x = 0; x < width; ++x) {
    for (int c = 0; c < kChannels; ++c) ++histograms[c][bins[c * width + x]];
  }
}

// Counts a row of kChannels channels. `bins` is working memory, with a byte for each value.
template <int kChannels>
void count_levels(Row row, Measuring wanted, u8* bins, Histogram* histograms) {
  for (int c = 0; c < kChannels; ++c) {
    const float* __restrict const values = row.channel(c).values;
    u8* __restrict const own = &bins[c * row.width];
    for (int x = 0, width = row.width; x < width; ++x) own[x] = wanted.bin(values[x]);
  }
  count_bins<kChannels>(bins, row.width, histograms);
}

// The statistics of each channel.
template <int kChannels, class Simd>
std::vector<Statistics> measure(const StageCall& call) {
  const StageSample& sample = call.sample;
  const int channels = channel_count<kChannels>(call.stage.source);
  std::vector<Statistics> statistics(channels);
  const auto wanted = *reinterpret_cast<const Measuring*>(call.args + call.stage.measuring_arg);
  if (!wanted.summarises && !wanted.equalizes) return statistics;
  RowBuffer buffer(channels, sample.count[kX]);
  const Row row = buffer.row();
  std::vector<LaneTotals> lanes(channels);
  std::vector<Histogram> histograms(channels);
  std::vector<u8> bins(kChannels * row.width);
  const u8* const source = call.source + leftmost(sample) * column_bytes(call.stage.source);
  for (int i = 0; i < sample.count[kY]; ++i) {
    const i64 y = sample.first[kY] + i * sample.direction[kY];
    load_pixels<kChannels, Simd>(call.stage.source, source + y * sample.source_row_bytes,
                                 sample.source_plane_bytes, row);
    for (int c = 0; c < channels && wanted.summarises; ++c) {
      lanes[c].add(row.channel(c).values, row.width, wanted.black);
    }
    for (int c = 0; c < channels && wanted.equalizes; c += kChannels) {
      count_levels<kChannels>(row.channel(c), wanted, bins.data(), &histograms[c]);
    }
  }

  const u32 pixels = sample.count[kY] * sample.count[kX];
  for (int c = 0; c < channels; ++c) {
    statistics[c].totals = lanes[c].total();
    if (wanted.equalizes) statistics[c].equalize(histograms[c].data(), pixels);
  }
  summarise(statistics.data(), channels, pixels);
  return statistics;
}

}  // namespace rocal
