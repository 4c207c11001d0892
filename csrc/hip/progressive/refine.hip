// Phase 3: read the scans that refine AC coefficients. Each needs the masks that the one before it
// leaves, so a group takes all of one component's, in turn.
#include "hip/progressive/coefficients.h"
#include "hip/progressive/round.h"

namespace rocal {

// Reads the calling thread's block from its known start, and returns its new mask.
//
// A symbol says how many zeros to pass before one that becomes 1 or -1. Every nonzero coefficient
// on the way has a bit, which is the next of its magnitude.
ROCAL_INLINE u64 refine_block(const Job& job, const ProgressiveScan& scan, const ScanTable& table,
                              const Round& round, u64 mask, Coefficients coefficients) {
  const u32 start = round.starts[threadIdx.x], last = scan.last, shift = scan.shift;
  u32 bit = start & ~kEnded, zeros_left = start & kEnded ? kEndOfBlock : 0;
  int value = 0;
  for (u32 k = scan.first; k <= last; ++k) {
    if (zeros_left == 0) {
      const u32 next = round.bits_at(bit);
      const Symbol found = table.decode(scan, next), symbol = found.or_zero(true);
      if (!found.packed) job.progress.irregular = 1;
      bit += symbol.bits(), zeros_left = symbol.advance(), value = symbol.value(next);
    }
    u32 added = 0;
    if (mask >> k & 1) {
      added = round.bits_at(bit++) >> 31 << shift;
    } else if (--zeros_left == 0 && value) {
      added = signed_magnitude(value, shift), mask |= u64{1} << k;
    }
    if (added) coefficients.set(k, added);
  }
  if (zeros_left && zeros_left < kEndOfBlock - 63) job.progress.irregular = 1;  // Past the band.
  return mask;
}

ROCAL_INLINE void refine_scan(const Job& job, u32 number) {
  __shared__ ScanTable table;
  __shared__ Round round;
  __shared__ u32 found;
  const ProgressiveScan& scan = job.scan(number);
  const u32 me = threadIdx.x, c = job.group, blocks = block_count(job, c),
            bits = job.stream_bits(number);
  const u32* const stream = job.stream(number);
  u64* const masks = job.array<u64>(job.image.coded[c].masks);
  table.build<kRefineThreads>(scan, job.file + scan.huffman_at[0]);

  u32 done = 0, bit = 0, ended = 0;
  while (done < blocks && bit <= bits) {
    const u32 count = lesser<u32>(blocks - done, kRefineThreads);
    const u64 mask = me < count ? masks[done + me] : 0;
    for (u32 i = me; i <= kRoundBits / 32; i += kRefineThreads)
      round.words[i] = stream[bit / 32 + i];
    __syncthreads();
    round.tabulate_symbols(scan, table);
    round.tabulate_block(mask, scan.first, scan.last);
    __syncthreads();
    // Any thread will do. Groups that choose different ones share fewer of their schedulers.
    if (me == blockIdx.x * 32 % kRefineThreads) found = round.walk(bit % 32, count, ended);
    __syncthreads();
    if (me < found) {
      masks[done + me] =
          refine_block(job, scan, table, round, mask, numbered_block(job, c, done + me));
    }
    done += found, bit = bit / 32 * 32 + round.starts[found];
    __syncthreads();
  }
  if (me == 0) job.finish_scan(number, bit);
}

ROCAL_INLINE void refine(const Job& job) {
  for (int number = 0; number < job.image.scan_count; ++number) {
    const ProgressiveScan& scan = job.scan(number);
    if (scan.refines && scan.first && scan.components[0] == job.group) refine_scan(job, number);
  }
}
ROCAL_DECODE_KERNEL(progressive, refine, kRefineThreads)

}  // namespace rocal
