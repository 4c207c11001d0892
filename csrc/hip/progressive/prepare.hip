// Phase 1: clear the masks and the coefficients, and make each scan one plain stream of bits.
#include "hip/progressive/phase.h"

namespace rocal {

ROCAL_INLINE void clear(const Job& job) {
  const i64 start = i64{job.group} * kClearedBytes;
  clear_vectors<kJpegThreads>(job.array<u8>(start),
                              lesser<i64>(job.image.cleared_bytes - start, kClearedBytes));
}
ROCAL_DECODE_KERNEL(progressive, clear, kJpegThreads)

// A group takes one scan, and drops the 0 that follows each 0xff byte.
ROCAL_INLINE void unstuff(const Job& job) {
  constexpr u32 kOwnBytes = 16;
  const u32 start = job.scan(job.group).start, end = job.scan(job.group).end;
  u8* const stream = reinterpret_cast<u8*>(job.stream(job.group));
  u32 written = 0;
  for (u32 tile = start; tile < end; tile += kOwnBytes * kJpegThreads) {
    const u32 first = tile + threadIdx.x * kOwnBytes;
    u32 bytes[1 + kOwnBytes], kept = 0;  // The one before its own comes first.
    ROCAL_UNROLL
    for (u32 i = 0; i <= kOwnBytes; ++i) bytes[i] = job.file[lesser(first + i, end) - 1];
    ROCAL_UNROLL
    for (u32 i = 0; i < kOwnBytes; ++i) {
      if (first + i >= end) continue;
      if (bytes[i] != 0xff) {
        kept |= 1 << i;
      } else if (bytes[i + 1]) {  // A restart marker, in a scan that should have none.
        job.progress.irregular = 1;
      }
    }
    u32 total, at = written + sum_before<kJpegThreads>(__popc(kept), total);
    ROCAL_UNROLL
    for (u32 i = 0; i < kOwnBytes; ++i) {
      if (kept >> i & 1) stream[at++ ^ 3] = bytes[i + 1];  // A word's first byte goes highest.
    }
    written += total;
  }
  if (threadIdx.x == 0) job.stream_bits(job.group) = 8 * written;
}
ROCAL_DECODE_KERNEL(progressive, unstuff, kJpegThreads)

}  // namespace rocal
