// Step 6: work out each block's DC coefficient. A group takes one component of an image.
//
// The file gives each as a difference from the component's previous block, so this is a prefix sum.
// It runs straight through restart markers: `dc_of` takes off the sum so far at the last one.
#pragma once

#include "hip/jpeg/huffman.h"

namespace rocal {

constexpr int kDcBlocksPerThread = 6;

ROCAL_INLINE int blocks_per_mcu_log2(const JpegComponent& component) {
  return component.sampling_log2[kY] + component.sampling_log2[kX];
}

ROCAL_INLINE void sum_dc(const Job& job) {
  if (job.progress.unlocated) return;
  const JpegComponent& component = job.image.components[job.part];
  const u32 log2 = blocks_per_mcu_log2(component), mcu_blocks = job.image.mcu_blocks;
  const u32 count = job.image.needed_blocks / mcu_blocks << log2, first_slot = component.first_slot;
  const u32* symbols = job.tables().symbols[2 * component.pair];
  const CanonicalCode& code = job.tables().skips[2 * component.pair].code;
  u32* const starts = job.array<u32>(job.image.block_starts);

  u32 earlier = 0;
  for (u32 round = 0; round < count; round += kDcBlocksPerThread * kJpegThreads) {
    const u32 mine = round + threadIdx.x * kDcBlocksPerThread;
    // Each load is made for all of the thread's blocks before any result is needed.
    u32 blocks[kDcBlocksPerThread], bits[kDcBlocksPerThread], nexts[kDcBlocksPerThread];
    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) {
      blocks[i] = ((mine + i) >> log2) * mcu_blocks + first_slot + (mine + i) % (1u << log2);
      bits[i] = mine + i < count ? starts[blocks[i]] : 0;
    }
    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) {
      nexts[i] = WordWindow(job.stream(), bits[i] / 32).peek(bits[i]);
    }
    u32 sum = 0, sums[kDcBlocksPerThread];
    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) {
      const Symbol symbol = decode(symbols, code, nexts[i], false);
      sums[i] = sum += symbol.value(nexts[i]);
      bits[i] += symbol.bits();
    }

    u32 total;
    const u32 before = earlier + sum_before(sum, total);
    earlier += total;
    ROCAL_UNROLL
    for (int i = 0; i < kDcBlocksPerThread; ++i) {
      if (mine + i >= count) break;
      job.array<u16>(job.image.dc_sums)[blocks[i]] = before + sums[i];
      starts[blocks[i]] = bits[i];  // Now where the block's AC coefficients start.
    }
  }
}
ROCAL_JPEG_KERNEL(sum_dc, kJpegThreads)

// Wraps to 16 bits, as libjpeg's coefficients do.
ROCAL_INLINE i16 dc_of(const Job& job, const JpegComponent& component, u32 block) {
  const u16* sums = job.array<u16>(job.image.dc_sums);
  const u32 interval = job.image.interval_blocks;
  if (interval == 0 || block < interval) return sums[block];
  const u32 last_slot = component.first_slot + (1u << blocks_per_mcu_log2(component)) - 1;
  return sums[block] - sums[block / interval * interval - job.image.mcu_blocks + last_slot];
}

}  // namespace rocal
