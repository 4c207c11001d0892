// The mean, deviation and extremes of an array along some of its axes.
#pragma once

#include "ops/arrays/walk.h"

namespace rocal {

struct ArraySummary {
  double mean, deviation, peak, least, sum;

  ROCAL_INLINE double mean_square() const { return mean * mean + deviation * deviation; }
};

// Reduces the team's first `count` partial results into the first of them. `count` is a power of
// two.
template <class Team, class Fold>
ROCAL_INLINE void fold_parts(int count, Fold fold) {
  Team::sync();
  for (int half = count / 2; half > 0; half /= 2) {
    Team::each(half, [&](i64 part) { fold(part, part + half); });
    Team::sync();
  }
}

// Makes an ArraySummary for each position along the kept axes. Every device adds in the same order,
// because number i always goes to partial sum i % kTeamSize.
struct Summarize {
  i64 needs_deviation;
  i64 kept_rank, reduced_rank;

  ROCAL_INLINE Walk kept() const { return {after<WalkAxis>(this), kept_rank}; }
  ROCAL_INLINE Walk reduced() const { return {after<WalkAxis>(this) + kept_rank, reduced_rank}; }
  ROCAL_INLINE i64 tiles() const { return kept().count(); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    double* __restrict const sums = reinterpret_cast<double*>(call.work);
    double* __restrict const lows = sums + kTeamSize;
    double* __restrict const highs = lows + kTeamSize;
    const WalkPlace group = kept().locate(tile, 1);
    const i64 count = reduced().count();
    int parts = 1;
    while (parts < lesser<i64>(count, kTeamSize)) parts *= 2;

    const auto each_number = [&](auto visit) {
      Team::each_run(0, count, reduced().row(), [&](i64 first, int length) {
        double values[Team::kRun];
        Run source = reduced().locate(first, length).run(call, 1);
        source.first += group.firsts[1];
        load<Team>(source, values);
        for (int i = 0; i < length; ++i) visit(first % kTeamSize + i, values[i]);
      });
    };
    const auto include = [&](i64 part, double sum, double low, double high) {
      sums[part] += sum;
      lows[part] = lesser(low, lows[part]), highs[part] = greater(high, highs[part]);
    };

    constexpr double kLargest = 0x1.fffffffffffffp1023;
    Team::each(parts, [&](i64 i) { sums[i] = 0, lows[i] = kLargest, highs[i] = -kLargest; });
    each_number([&](i64 part, double value) { include(part, value, value, value); });
    fold_parts<Team>(parts, [&](i64 to, i64 i) { include(to, sums[i], lows[i], highs[i]); });
    ArraySummary summary = {sums[0] / greater<i64>(count, 1), 0, highs[0], lows[0], sums[0]};
    const bool varies = lows[0] < highs[0];
    Team::sync();

    if (needs_deviation && varies) {
      Team::each(parts, [&](i64 part) { sums[part] = 0; });
      each_number([&](i64 part, double value) {
        sums[part] += (value - summary.mean) * (value - summary.mean);
      });
      fold_parts<Team>(parts, [&](i64 to, i64 from) { sums[to] += sums[from]; });
      summary.deviation = square_root_of_double(sums[0] / count);
      Team::sync();
    }
    Team::each(1, [&](i64) { call.target<ArraySummary>()[group.firsts[0]] = summary; });
  }
};

}  // namespace rocal
