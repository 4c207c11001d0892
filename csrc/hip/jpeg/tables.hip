// Phase 2: turn the file's Huffman tables into lookup tables. A group makes one DC and AC pair.
#include "hip/jpeg/huffman.h"

namespace rocal {

// The bits that lead to one entry of a lookup table.
struct Prefix {
  u32 bits;  // At the top of the word.
  u32 length;
};

ROCAL_INLINE Prefix prefix_of(u32 index) {
  if (index < kHeadSize) return {index << (32 - kHeadBits), kHeadBits};
  return {(index - kHeadSize + kTailStart) << 16, 16};
}

// The skip of the first symbol and of all the AC symbols whose codes follow within the prefix.
ROCAL_INLINE u32 run_skip(Symbol first, Prefix prefix, const u32* ac_symbols) {
  u32 bits = first.bits(), advance = first.advance();
  while (first.packed && bits < prefix.length && advance < kEndOfBlock) {
    const Symbol next = {ac_symbols[lookup_index(prefix.bits << bits)]};
    const bool within = next.packed && bits + next.code_bits() <= prefix.length;
    if (!within || (advance + next.advance()) % kEndOfBlock > 63) break;
    bits += next.bits();
    advance += next.advance();
  }
  return bits | advance << 8;
}

ROCAL_INLINE void build_tables(const Job& job) {
  __shared__ CanonicalCode codes[2];
  __shared__ u32 symbols[2][kLookupSize];
  const int first = 2 * job.group;
  for (int ac = 0; ac < 2; ++ac) {
    read_code<kJpegThreads>(job.file + job.image.huffman_at[first + ac], codes[ac]);
  }
  __syncthreads();

  for (u32 i = threadIdx.x; i < 2 * kLookupSize; i += kJpegThreads) {
    const u32 ac = i / kLookupSize, index = i % kLookupSize;
    const Symbol symbol = search<1>(codes[ac], prefix_of(index).bits, ac);
    symbols[ac][index] = symbol.code_bits() <= prefix_of(index).length ? symbol.packed : 0;
  }
  __syncthreads();

  HuffmanTables& tables = job.tables();
  for (u32 i = threadIdx.x; i < 2 * kLookupSize; i += kJpegThreads) {
    const u32 ac = i / kLookupSize, index = i % kLookupSize;
    const Symbol symbol = {symbols[ac][index]};
    tables.symbols[first + ac][index] = symbol.packed;
    tables.skips[first + ac].entries[index] =
        symbol.skip() | run_skip(symbol, prefix_of(index), symbols[1]) << 16;
  }
  for (int ac = 0; ac < 2; ++ac) {
    copy_vectors<kJpegThreads>(&tables.skips[first + ac].code, &codes[ac], sizeof(CanonicalCode));
  }
}
ROCAL_DECODE_KERNEL(jpeg, build_tables, kJpegThreads)

}  // namespace rocal
