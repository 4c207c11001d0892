#include "cpu/arrays/run_arrays.h"

#include <algorithm>

#include "cpu/stage/simd_levels.h"

namespace rocal {
namespace {

using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

// The CPU's Team: see ops/arrays/call.h.
template <class Simd>
struct OneThread {
  using Lanes = Vector;
  static constexpr int kRun = kTeamSize;

  template <class Visit>
  static ROCAL_INLINE void each(i64 count, Visit visit) {
#pragma GCC ivdep
    for (i64 i = 0; i < count; ++i) visit(i);
  }
  template <class Visit>
  static ROCAL_INLINE void each_run(i64 start, i64 end, i64 row, Visit visit) {
    for (i64 length; start < end; start += length) {
      length = std::min({end - start, kRun - start % kRun, row - start % row});
      visit(start, int(length));
    }
  }
  template <class Visit>
  static ROCAL_INLINE void each_of_lanes(int count, Visit visit) {
    for (int i = 0; i < count; ++i) visit(i, 0);
  }
  // Left as a loop, this becomes one vector instruction for each operation.
  template <class Visit>
  static ROCAL_INLINE void each_lane(Visit visit) {
#pragma GCC ivdep
#pragma GCC unroll 1
    for (int i = 0; i < kLanes; ++i) visit(i);
  }
  template <class Work>
  static ROCAL_INLINE void apart(Work work) {
    Simd::apart(work);
  }
  static ROCAL_INLINE void sync() {}
};

bool is_whole(const WalkAxis& axis) { return axis.low <= 0 && axis.high >= axis.size; }

// Whether a step along `outer` is as far, in every array, as all the steps along `inner`.
bool continues(const WalkAxis& outer, const WalkAxis& inner) {
  for (int i = 0; i < kWalkedArrays; ++i) {
    if (outer.strides[i] != inner.strides[i] * inner.size) return false;
  }
  return is_whole(inner);
}

}  // namespace

void run_array_kernel(ArrayKernel kernel, const i64* row, const u64 (&bases)[1 + kMaxSources],
                      u8* work) {
  with_simd_level([&](auto simd) {
    using Simd = decltype(simd);
#define ROCAL_CASE(name)  \
  case ArrayKernel::name: \
    return Simd::apart([&] { run_tiles<name, OneThread<Simd>>(row, bases, work, 0, 1); });
    switch (kernel) { ROCAL_FOR_EACH_ARRAY_KERNEL(ROCAL_CASE) }
  });
}

void simplify_walk(WalkAxis* axes, int rank) {
  constexpr WalkAxis kNone = {1, 0, 1, {}};
  constexpr int kShortRun = 16;
  int kept = rank;  // The axes from here on are the result so far.
  for (int axis = rank - 1; axis >= 0; --axis) {
    const WalkAxis outer = axes[axis];
    if (outer.size == 1 && is_whole(outer)) continue;
    if (kept < rank && continues(outer, axes[kept])) {
      WalkAxis& inner = axes[kept];
      inner.low = outer.low * inner.size, inner.high = outer.high * inner.size;
      inner.size *= outer.size;
    } else {
      axes[--kept] = outer;
    }
  }
  std::fill(axes, axes + kept, kNone);
  if (axes[rank - 1].size < kShortRun) {
    const auto shorter = [](const WalkAxis& a, const WalkAxis& b) { return a.size < b.size; };
    WalkAxis* const longest = std::max_element(axes, axes + rank, shorter);
    std::rotate(longest, longest + 1, axes + rank);
  }
}

}  // namespace rocal
