// Scans of DC coefficients, which may hold several components.
#pragma once

#include "hip/progressive/coefficients.h"
#include "hip/progressive/table.h"

namespace rocal {

// The order of a DC scan's blocks. With one component, an MCU is one block.
class DcOrder {
 public:
  ROCAL_INLINE DcOrder(const Job& job, const ProgressiveScan& scan) : job_(job), scan_(scan) {
    for (int member = 0; member < scan.component_count; ++member) {
      const JpegComponent& component = job.image.components[scan.components[member]];
      const u32 blocks =
          alone() ? 1 : 1 << (component.sampling_log2[kY] + component.sampling_log2[kX]);
      for (u32 i = 0; i < blocks; ++i) members_ |= member << 2 * slots_++;
    }
  }

  ROCAL_INLINE u32 slots() const { return slots_; }  // The blocks of an MCU.
  ROCAL_INLINE u32 member(u32 slot) const { return members_ >> 2 * slot & 3; }

  ROCAL_INLINE u32 blocks() const {
    if (alone()) return block_count(job_, scan_.components[0]);
    const u32 luma_rows = job_.image.coded[0].blocks[kY];
    return divide_up(luma_rows, 1u << job_.image.components[0].sampling_log2[kY]) *
           job_.image.mcus_across * slots_;
  }

  ROCAL_INLINE Coefficients block(u32 number) const {
    if (alone()) return numbered_block(job_, scan_.components[0], number);
    const u32 mcu = number / slots_, slot = number % slots_, across = job_.image.mcus_across;
    u32 nth = 0;  // Among its component's blocks in the MCU.
    while (nth < slot && member(slot - nth - 1) == member(slot)) ++nth;
    const int c = scan_.components[member(slot)];
    const int* const log2 = job_.image.components[c].sampling_log2;
    return block_at(job_, c, (mcu / across << log2[kY]) + (nth >> log2[kX]),
                    (mcu % across << log2[kX]) + nth % (1u << log2[kX]));
  }

 private:
  ROCAL_INLINE bool alone() const { return scan_.component_count == 1; }

  const Job& job_;
  const ProgressiveScan& scan_;
  u32 slots_ = 0, members_ = 0;  // Two bits for each slot: which of the scan's components it has.
};

// Reads a first DC scan, for `read_in_pieces` in first_scans.hip. Its `place` is the block's slot
// in the MCU.
struct FirstDc {
  static constexpr int kTallies = 4;  // Blocks, and then each component's sum of differences.

  ROCAL_INLINE u32 blocks() const { return order.blocks(); }

  template <bool kWrites>
  ROCAL_INLINE u32 read_symbol(u32 next, u32& slot, u32 (&tallies)[kTallies]) const {
    const u32 member = order.member(slot);
    const Symbol found = tables[member].decode(scan, next), symbol = found.or_zero(false);
    int value = symbol.value(next);
    ROCAL_UNROLL
    for (u32 i = 0; i < 3; ++i) {  // An index would move the tallies out of registers.
      if (i == member) value = tallies[1 + i] += value;
    }
    if (kWrites) {
      if (!found.packed || value != i16(value)) job.progress.irregular = 1;
      order.block(tallies[0]).set(0, u32(value) << scan.shift);
    }
    ++tallies[0];
    slot = slot + 1 == order.slots() ? 0 : slot + 1;
    return symbol.bits();
  }

  const Job& job;
  const ProgressiveScan& scan;
  const ScanTable* tables;
  DcOrder order;
};

// A later DC scan is one plain bit for each block.
ROCAL_INLINE void refine_dc(const Job& job, const ProgressiveScan& scan) {
  const DcOrder order(job, scan);
  const u32* const stream = job.stream(job.group);
  const u32 blocks = order.blocks(), present = lesser(blocks, job.stream_bits(job.group));
  for (u32 i = threadIdx.x; i < present; i += kJpegThreads) {
    if (stream[i / 32] << i % 32 >> 31) order.block(i).set(0, 1 << scan.shift);
  }
  if (threadIdx.x == 0) job.finish_scan(job.group, blocks);
}

}  // namespace rocal
