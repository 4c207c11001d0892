// Phase 4: work out the stream's checksum, Adler-32, which the next phase compares.
//
// It has the sum of the bytes, and the sum of each byte times its distance from the end. So any
// group can add its share.
#pragma once

#include "hip/png/phase.h"

namespace rocal {

constexpr u32 kAdlerModulus = 65521;

ROCAL_INLINE void sum_bytes(const Job& job) {
  __shared__ u32 sums[2];
  if (job.progress.unfinished) return;
  if (threadIdx.x < 2) sums[threadIdx.x] = 0;
  __syncthreads();
  const u32 size = job.image.inflated_bytes, end = lesser((job.group + 1) * kSummedBytes, size);
  u32 sum = 0;
  u64 weighted_sum = 0;
  // Zeros follow the last byte.
  for (u32 at = job.group * kSummedBytes + 16 * threadIdx.x; at < end; at += 16 * kPngThreads) {
    const uint4 vector = *job.array<uint4>(job.image.inflated + at);
    const u32 words[4] = {vector.x, vector.y, vector.z, vector.w};
    u32 plain = 0, by_place = 0;
    ROCAL_UNROLL
    for (u32 i = 0; i < 16; ++i) {
      const u32 byte = words[i / 4] >> i % 4 * 8 & 0xff;
      plain += byte, by_place += i * byte;
    }
    sum += plain, weighted_sum += u64{size - at} * plain - by_place;
  }
  atomicAdd(&sums[0], sum), atomicAdd(&sums[1], u32(weighted_sum % kAdlerModulus));
  __syncthreads();
  if (threadIdx.x == 0) {
    atomicAdd(&job.progress.sum, sums[0] % kAdlerModulus);
    atomicAdd(&job.progress.weighted_sum, sums[1] % kAdlerModulus);
  }
}
ROCAL_DECODE_KERNEL(png, sum_bytes, kPngThreads)

// Adler-32 starts from a sum of 1, which counts once for each byte in the other half.
ROCAL_INLINE bool checksum_is_right(const Job& job) {
  const u8* const stated = job.array<u8>(job.image.stream) + job.image.stream_bytes - 4;
  const u32 weighted_sum = job.progress.weighted_sum + job.image.inflated_bytes % kAdlerModulus;
  return weighted_sum % kAdlerModulus == (stated[0] << 8 | stated[1]) &&
         (job.progress.sum + 1) % kAdlerModulus == (stated[2] << 8 | stated[3]);
}

}  // namespace rocal
