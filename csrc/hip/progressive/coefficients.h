// Where scans put what they read.
//
// An AC coefficient is kept as a sign and a magnitude, and a DC coefficient in two's complement, as
// the file refines them. So every scan only sets bits, and never reads a coefficient.
#pragma once

#include "hip/progressive/phase.h"

namespace rocal {

constexpr u32 kNegative = 1 << 15;

ROCAL_INLINE u32 signed_magnitude(int value, int shift) {
  return value < 0 ? kNegative | -value << shift : value << shift;
}

// One block's coefficients. A block outside the window has none.
struct Coefficients {
  u32* pairs;

  ROCAL_INLINE void set(u32 k, u16 bits) const {
    if (pairs) atomicOr(pairs + k / 2, u32{bits} << k % 2 * 16);
  }
};

ROCAL_INLINE Coefficients block_at(const Job& job, int c, u32 y, u32 x) {
  const JpegComponent& component = job.image.components[c];
  y -= component.first_block[kY], x -= component.first_block[kX];
  if (y >= component.blocks[kY] || x >= component.blocks[kX]) return {nullptr};
  return {job.array<u32>(job.image.coded[c].coefficients) + 32 * i64{y * component.blocks[kX] + x}};
}

// A scan of one component codes its blocks row by row.
ROCAL_INLINE Coefficients numbered_block(const Job& job, int c, u32 number) {
  const u32 across = job.image.coded[c].blocks[kX];
  return block_at(job, c, number / across, number % across);
}

ROCAL_INLINE u32 block_count(const Job& job, int c) {
  return job.image.coded[c].blocks[kY] * job.image.coded[c].blocks[kX];
}

}  // namespace rocal
