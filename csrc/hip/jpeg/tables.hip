// Step 2: turn the file's Huffman tables into lookup tables. A group makes one DC and AC pair.
#include "hip/jpeg/huffman.h"

namespace rocal {

// `definition` is 16 counts of codes by length, then their symbols. The host has checked it.
ROCAL_INLINE void read_code(const u8* definition, CanonicalCode& code) {
  u32 next_code = 0, symbols = 0;
  for (int length = 1; length <= 16; ++length, next_code *= 2) {
    const u32 base = symbols - next_code;
    symbols += definition[length - 1];
    next_code += definition[length - 1];
    if (threadIdx.x == length) {
      code.base[length] = base;
      code.limit[length] = next_code << (16 - length);
    }
  }
  code.symbols[threadIdx.x] = threadIdx.x < symbols ? definition[16 + threadIdx.x] : 0;
}

// The step of the first symbol in `index` and of all the AC symbols whose codes follow within it.
ROCAL_INLINE u32 run_step(Symbol first, u32 index, const u32* ac_symbols) {
  u32 bits = first.bits(), advance = first.advance();
  while (first.packed && bits < kLookupBits && advance < kEndOfBlock) {
    const Symbol next = {ac_symbols[(index << bits) % kLookupSize]};
    const bool within = next.packed && bits + next.code_bits() <= kLookupBits;
    if (!within || (advance + next.advance()) % kEndOfBlock > 63) break;
    bits += next.bits();
    advance += next.advance();
  }
  return bits | advance << 8;
}

ROCAL_INLINE void build_tables(const Job& job) {
  static_assert(kJpegThreads == sizeof(CanonicalCode::symbols));
  __shared__ CanonicalCode codes[2];
  __shared__ u32 symbols[2][kLookupSize];
  const int first = 2 * job.part;
  for (int ac = 0; ac < 2; ++ac) read_code(job.file + job.image.huffman_at[first + ac], codes[ac]);
  __syncthreads();

  for (u32 i = threadIdx.x; i < 2 * kLookupSize; i += kJpegThreads) {
    const u32 ac = i / kLookupSize, index = i % kLookupSize;
    const Symbol symbol = search<1>(codes[ac], index << (32 - kLookupBits), ac);
    symbols[ac][index] = symbol.code_bits() <= kLookupBits ? symbol.packed : 0;
  }
  __syncthreads();

  HuffmanTables& tables = job.tables();
  for (u32 i = threadIdx.x; i < 2 * kLookupSize; i += kJpegThreads) {
    const u32 ac = i / kLookupSize, index = i % kLookupSize;
    const Symbol symbol = {symbols[ac][index]};
    tables.symbols[first + ac][index] = symbol.packed;
    tables.skips[first + ac].entries[index] = symbol.step() | run_step(symbol, index, symbols[1])
                                                                  << 16;
  }
  for (int ac = 0; ac < 2; ++ac) {
    copy_vectors<kJpegThreads>(&tables.skips[first + ac].code, &codes[ac], sizeof(CanonicalCode));
  }
}
ROCAL_JPEG_KERNEL(build_tables, kJpegThreads)

}  // namespace rocal
