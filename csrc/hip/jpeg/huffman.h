// Looking up Huffman symbols in the stream.
#pragma once

#include "hip/jpeg/codes.h"
#include "hip/jpeg/phase.h"

namespace rocal {

// The lookup table's index for the next 32 bits. The first term indexes the table's head and the
// second its tail. The second becomes the greater exactly where the tail starts.
ROCAL_INLINE int lookup_index(u32 next) {
  return greater<int>(next >> (32 - kHeadBits), (next >> 16) - (kTailStart - kHeadSize));
}

ROCAL_INLINE Symbol decode(const u32* symbols, const CanonicalCode& code, u32 next, bool ac) {
  const u32 packed = symbols[lookup_index(next)];
  return packed ? Symbol{packed} : search<kHeadBits + 1>(code, next, ac).or_zero(ac);
}

}  // namespace rocal
