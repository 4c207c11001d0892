// Runs the array kernel that ROCAL_KERNEL names. A sample's thread blocks take its tiles in turn.
// ROCAL_SHARED_BYTES is the size of a block's working memory. If that is too large for shared
// memory, it is 0 and the block uses `work` instead.
#include "ops/array_kernels.h"

namespace rocal {

// The GPU's Team: one block of threads. See ops/arrays/call.h.
struct Block {
  using Lanes = float;
  static constexpr int kRun = 1;

  template <class Visit>
  static ROCAL_INLINE void each(i64 count, Visit visit) {
    for (i64 i = threadIdx.x; i < count; i += kTeamSize) visit(i);
  }
  template <class Visit>
  static ROCAL_INLINE void each_run(i64 start, i64 end, i64, Visit visit) {
    each(end - start, [&](i64 i) { visit(start + i, 1); });
  }
  template <class Visit>
  static ROCAL_INLINE void each_of_lanes(int count, Visit visit) {
    for (int i = threadIdx.x; i < count * kLanes; i += kTeamSize) visit(i / kLanes, i % kLanes);
  }
  template <class Visit>
  static ROCAL_INLINE void each_lane(Visit visit) {
    ROCAL_UNROLL
    for (int i = 0; i < kLanes; ++i) visit(i);
  }
  template <class Work>
  static ROCAL_INLINE void apart(Work work) {
    work();
  }
  static ROCAL_INLINE void sync() { __syncthreads(); }
};

extern "C" __global__ void __launch_bounds__(kTeamSize)
    run_on_arrays(const i64* __restrict__ table, u64 row_length, u64 blocks_per_sample, u8* work,
                  u64 work_bytes, u64 target, u64 first, u64 second, u64 third, u64 fourth) {
  __shared__ double shared[ROCAL_SHARED_BYTES / sizeof(double) + 1];
  const u32 blocks = blocks_per_sample;
  const u64 bases[] = {target, first, second, third, fourth};
  run_tiles<ROCAL_KERNEL, Block>(
      table + blockIdx.x / blocks * row_length, bases,
      ROCAL_SHARED_BYTES ? reinterpret_cast<u8*>(shared) : work + blockIdx.x * work_bytes,
      blockIdx.x % blocks, blocks);
}

}  // namespace rocal
