// Phase 6: work out each block's DC coefficient. A group takes one component of an image.
//
// The file gives each as a difference from the component's previous block, so this is a prefix sum.
// It runs straight through restart markers: `dc_of` takes off the sum so far at the last one.
#pragma once

#include "hip/jpeg/huffman.h"

namespace rocal {

constexpr int kDcBlocksPerThread = 7;  // Odd, so that runs start in different banks.
constexpr u32 kNone = ~0u;

ROCAL_INLINE int blocks_per_mcu_log2(const JpegComponent& component) {
  return component.sampling_log2[kY] + component.sampling_log2[kX];
}

ROCAL_INLINE void sum_dc(const Job& job) {
  if (job.progress.unfinished) return;
  const JpegComponent& component = job.image.components[job.group];
  const u32 log2 = blocks_per_mcu_log2(component), mcu_blocks = job.image.mcu_blocks;
  const u32 count = job.image.needed_blocks / mcu_blocks << log2, first_slot = component.first_slot;
  const u32* symbols = job.tables().symbols[2 * component.pair];
  const CanonicalCode& code = job.tables().skips[2 * component.pair].code;
  u32* const starts = job.array<u32>(job.image.block_starts);
  u16* const sums = job.array<u16>(job.image.dc_sums);
  const u32* stream = job.stream();

  // Neighbouring threads read and write neighbouring blocks, but each sums a run of its own.
  __shared__ u32 differences[kDcBlocksPerThread * kJpegThreads];
  u32* const my_run = differences + threadIdx.x * kDcBlocksPerThread;
  u32 earlier = 0;
  for (u32 round = 0; round < count; round += kDcBlocksPerThread * kJpegThreads) {
    // Each load is made for all of the thread's blocks before any result is needed.
    u32 blocks[kDcBlocksPerThread], bits[kDcBlocksPerThread], nexts[kDcBlocksPerThread];
    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) {
      const u32 nth = round + i * kJpegThreads + threadIdx.x;
      blocks[i] =
          nth < count ? (nth >> log2) * mcu_blocks + first_slot + nth % (1u << log2) : kNone;
      bits[i] = blocks[i] == kNone ? 0 : starts[blocks[i]];
    }
    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) {
      nexts[i] = peek(stream[bits[i] / 32], stream[bits[i] / 32 + 1], bits[i]);
    }
    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) {
      const Symbol symbol = decode(symbols, code, nexts[i], false);
      differences[i * kJpegThreads + threadIdx.x] = symbol.value(nexts[i]);
      bits[i] += symbol.bits();
    }
    __syncthreads();

    u32 sum = 0, total;
    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) sum += my_run[i];
    sum = earlier + sum_before<kJpegThreads>(sum, total);
    earlier += total;
    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) my_run[i] = sum += my_run[i];
    __syncthreads();

    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) {
      if (blocks[i] == kNone) break;
      sums[blocks[i]] = differences[i * kJpegThreads + threadIdx.x];
      starts[blocks[i]] = bits[i];  // Now where the block's AC coefficients start.
    }
  }
}
ROCAL_DECODE_KERNEL(jpeg, sum_dc, kJpegThreads)

// Wraps to 16 bits, as libjpeg's coefficients do.
ROCAL_INLINE i16 dc_of(const Job& job, const JpegComponent& component, u32 block) {
  const u16* sums = job.array<u16>(job.image.dc_sums);
  const u32 interval = job.image.interval_blocks;
  if (interval == 0 || block < interval) return sums[block];
  const u32 last_slot = component.first_slot + (1u << blocks_per_mcu_log2(component)) - 1;
  return sums[block] - sums[block / interval * interval - job.image.mcu_blocks + last_slot];
}

}  // namespace rocal
