// A scan's Huffman table, in shared memory.
#pragma once

#include "hip/jpeg/codes.h"
#include "hip/progressive/phase.h"

namespace rocal {

struct ScanTable {
  // The whole group must call this.
  template <int kThreads>
  ROCAL_INLINE void build(const ProgressiveScan& scan, const u8* definition) {
    read_code<kThreads>(definition, code);
    __syncthreads();
    for (u32 i = threadIdx.x; i < 1 << kHeadBits; i += kThreads) {
      const Symbol symbol = find<1>(scan, i << (32 - kHeadBits));
      symbols[i] = symbol.code_bits() <= kHeadBits ? symbol.packed : 0;
    }
    __syncthreads();
  }

  // The symbol that `next` starts with, or none.
  ROCAL_INLINE Symbol decode(const ProgressiveScan& scan, u32 next) const {
    const Symbol common = {symbols[next >> (32 - kHeadBits)]};
    if (common.packed || next >> 16 < code.limit[kHeadBits]) return common;
    return find<kHeadBits + 1>(scan, next);
  }

  template <int kShortest>
  ROCAL_INLINE Symbol find(const ProgressiveScan& scan, u32 next) const {
    return search_with<kShortest>(
        code, next, [&](u32 length, u32 byte) { return progressive_symbol(scan, length, byte); });
  }

  u32 symbols[1 << kHeadBits];  // By the next bits. 0 if those are no whole code.
  CanonicalCode code;
};

// How many blocks an end-of-band symbol ends, including the current one. `digits` starts with the
// `count` bits that follow the symbol's code.
ROCAL_INLINE u32 ended_blocks(u32 digits, u32 count) { return __funnelshift_l(digits, 1, count); }

}  // namespace rocal
