// What a kernel on arrays is given for one sample. docs/architecture.md describes such kernels.
//
// A kernel is a struct whose fields are its arguments: first any doubles, then the integers. It
// divides a sample into `tiles()` tiles, and `run<Team>` makes one of them. A team is one thread on
// the CPU, and a block of threads on a GPU. It has these members:
//
// - `each(count, visit)` calls visit(i) for each i below count, in any order.
// - `each_run(start, end, row, visit)` covers a range with calls of visit(first, count). Each run
//   has at most kRun numbers, and never crosses a multiple of `row`.
// - `each_of_lanes(count, visit)` calls visit(i, lane), which works on the `Lanes` at `lane`.
// - `each_lane(visit)` has the calling thread itself call visit(i) for each i below kLanes.
// - `apart(work)` calls work(). On the CPU, that is compiled as a separate function.
// - `sync()` waits until the whole team has come this far.
#pragma once

#include "ops/portable.h"

namespace rocal {

constexpr int kMaxSources = 4;
constexpr int kTeamSize = 256;  // A GPU's block. Sums have this many parts on every device.
constexpr int kTileNumbers = 4096;
constexpr int kLanes = 8;

// The start of a row of a task's table. The kernel's own arguments follow it.
struct ArraySample {
  i64 offsets[1 + kMaxSources];  // In bytes: the target's, then each source's.
  i64 types[1 + kMaxSources];    // Each is a NumberType.
};

// The addresses and dtypes of one sample's target and sources.
struct ArrayCall {
  u8* arrays[1 + kMaxSources];
  const i64* types;
  u8* work;  // The team's own memory, as much as the task asks for.

  template <class T>
  ROCAL_INLINE T* target() const {
    return reinterpret_cast<T*>(arrays[0]);
  }
  template <class T>
  ROCAL_INLINE const T* source(int number) const {
    return reinterpret_cast<const T*>(arrays[1 + number]);
  }
};

// For a kernel that makes its `count` numbers one by one.
template <class Team, class Visit>
ROCAL_INLINE void each_in_tile(i64 tile, i64 count, Visit visit) {
  const i64 start = tile * kTileNumbers;
  Team::each(lesser<i64>(count - start, kTileNumbers), [&](i64 i) { visit(start + i); });
}

template <class Team, class Visit>
ROCAL_INLINE void each_run_in_tile(i64 tile, i64 count, i64 row, Visit visit) {
  const i64 start = tile * kTileNumbers;
  Team::each_run(start, lesser(start + kTileNumbers, count), row, visit);
}

ROCAL_INLINE i64 tiles_for(i64 count) { return divide_up<i64>(count, kTileNumbers); }

// A list of any length, which follows a kernel's fixed arguments.
template <class Item, class Kernel>
ROCAL_INLINE const Item* after(const Kernel* kernel) {
  return reinterpret_cast<const Item*>(kernel + 1);
}

}  // namespace rocal
