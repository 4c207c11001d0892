// Finds where the blocks of an AC refinement scan start, for one round of a group's work.
//
// After each symbol comes a bit for every nonzero coefficient that it passes. So a symbol's length
// depends on its block, no guess falls into sync, and one thread must walk the whole scan. The
// others first fill in two tables, which leave that thread two lookups for each symbol.
#pragma once

#include "hip/progressive/table.h"

namespace rocal {

// 63 symbols of 17 bits and 63 corrections, and a count of ended blocks.
constexpr u32 kMaxBlockBits = 1200;
constexpr u32 kEnded = 1u << 31;  // Set in a block's start if an earlier block's symbol ended it.

struct Round {
  // For the symbol that would start at each bit, tabulates its advance and its bits.
  ROCAL_INLINE void tabulate_symbols(const ProgressiveScan& scan, const ScanTable& table) {
    for (u32 first = 4 * threadIdx.x; first < kRoundBits; first += 4 * kRefineThreads) {
      const u32 next = bits_at(first);
      u32 four_advances = 0, four_lengths = 0;
      ROCAL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const Symbol symbol = table.decode(scan, next << i).or_zero(true);
        const bool ends = symbol.advance() == kEndOfBlock;
        four_advances |= (symbol.advance() + (ends ? symbol.bits() - symbol.code_bits() : 0))
                         << 8 * i;
        four_lengths |= symbol.bits() << 8 * i;
      }
      *reinterpret_cast<u32*>(advances + first) = four_advances;
      *reinterpret_cast<u32*>(lengths + first) = four_lengths;
    }
  }

  // Tabulates the calling thread's block. `known` is its mask.
  ROCAL_INLINE void tabulate_block(u64 known, int first, int last) {
    u8* const own = passed[threadIdx.x];
    u32 zeros = 0, nonzeros = 0;
    for (int k = first; k <= last; ++k) {
      const u32 bit = known >> k & 1;
      own[zeros + 1] = nonzeros += bit;
      zeros += 1 - bit;
    }
    own[zeros + 1] = nonzeros;
    // A symbol that lands on the band's last coefficient ends the block too.
    ends[threadIdx.x] = zeros + (known >> last & 1);
  }

  // One thread finds the starts of up to `blocks` blocks, and returns how many it has found.
  // `ended` is how many blocks have no symbols left.
  ROCAL_INLINE u32 walk(u32 bit, u32 blocks, u32& ended) {
    u32 block = 0;
    for (; block < blocks && bit <= kRoundBits - kMaxBlockBits; ++block) {
      const u8* const own = passed[block];
      const u32 end = ends[block];
      starts[block] = ended ? bit | kEnded : bit;
      if (ended) {
        --ended, bit += own[end];
        continue;
      }
      u32 zeros = 0, advance, symbol_end, without_corrections = bit;
      do {
        advance = advances[bit], symbol_end = bit + lengths[bit];
        without_corrections += symbol_end - bit;
        zeros = lesser(zeros + advance, end);
        bit = without_corrections + own[zeros];
      } while (zeros < end);
      if (advance > kEndOfBlock) {
        const u32 digits = advance - kEndOfBlock;
        ended = ended_blocks(bits_at(symbol_end - digits), digits) - 1;
      }
    }
    starts[block] = bit;
    return block;
  }

  ROCAL_INLINE u32 bits_at(u32 bit) const {
    return peek(words[bit / 32], words[bit / 32 + 1], bit);
  }

  u32 words[kRoundBits / 32 + 1];
  // By bit. A symbol that ends blocks has kEndOfBlock plus the digits of its count.
  alignas(4) u8 advances[kRoundBits];
  alignas(4) u8 lengths[kRoundBits];
  // By block and n: the nonzero coefficients before its nth zero. 68 spreads blocks over the banks.
  u8 passed[kRefineThreads][68];
  u32 ends[kRefineThreads];  // By block: the n at which it is complete, and has passed them all.
  u32 starts[kRefineThreads + 1];
};

}  // namespace rocal
