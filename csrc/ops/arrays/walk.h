// Goes through several arrays together, along any number of axes and with any strides.
#pragma once

#include "ops/arrays/call.h"
#include "ops/arrays/numbers.h"

namespace rocal {

constexpr int kWalkedArrays = 4;  // The target, and then up to three sources.

struct WalkAxis {
  i64 size;
  i64 low, high;               // The places along it that the sources have. The others are padding.
  i64 strides[kWalkedArrays];  // In numbers. A source that is broadcast has 0.
};

// Where a run starts in each array. Its numbers from `low` up to `high` are not padding.
struct WalkPlace {
  i64 firsts[kWalkedArrays];
  const WalkAxis& along;
  int low, high;

  ROCAL_INLINE Run run(const ArrayCall& call, int array, int start, int end) const {
    const i64 stride = along.strides[array];
    return {call.arrays[array], call.types[array], firsts[array] + start * stride, stride,
            end - start};
  }
  ROCAL_INLINE Run run(const ArrayCall& call, int array) const {
    return run(call, array, low, high);
  }
};

// A walk visits the numbers in runs along its last axis. It always has at least one axis.
struct Walk {
  const WalkAxis* axes;
  i64 rank;

  ROCAL_INLINE i64 count() const {
    i64 product = 1;
    for (int axis = 0; axis < rank; ++axis) product *= axes[axis].size;
    return product;
  }

  ROCAL_INLINE i64 row() const { return axes[rank - 1].size; }

  ROCAL_INLINE WalkPlace locate(i64 index, int length) const {
    WalkPlace place = {{}, axes[rank - 1], 0, length};
    for (int axis = rank - 1; axis >= 0; --axis) {
      const WalkAxis& each = axes[axis];
      const i64 rest = index < each.size ? 0 : index / each.size, at = index - rest * each.size;
      ROCAL_UNROLL
      for (int i = 0; i < kWalkedArrays; ++i) place.firsts[i] += at * each.strides[i];
      if (axis == rank - 1) {
        place.low = clamp<i64>(each.low - at, 0, length);
        place.high = clamp<i64>(each.high - at, place.low, length);
      } else if (at < each.low || at >= each.high) {
        place.high = place.low;
      }
      index = rest;
    }
    return place;
  }

  // Calls `visit(place, length)` for each run of a tile.
  template <class Team, class Visit>
  ROCAL_INLINE void each_run(i64 tile, Visit visit) const {
    each_run_in_tile<Team>(tile, count(), row(),
                           [&](i64 first, int length) { visit(locate(first, length), length); });
  }
};

}  // namespace rocal
