// Reads the lengths of a deflate block's codes, and makes its tables. The whole group calls these.
#pragma once

#include "hip/png/codes.h"
#include "hip/png/window.h"

namespace rocal {

constexpr u32 kHeaderWords = 76;  // Enough for 316 lengths of 7 bits, and what comes before them.

// Builds the fixed codes that RFC 1951 defines.
ROCAL_INLINE bool use_fixed_codes(BlockCodes& codes) {
  if (const u32 i = threadIdx.x; i < kAllSymbols) {
    codes.lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < kFirstSymbols ? 8 : 5;
  }
  __syncthreads();
  return codes.build();
}

// Lengths have a small code of their own. Its symbols are 0 to 15, and three that repeat a length.
constexpr u32 kLengthSymbols = 19, kLengthBits = 7;

// In these tokens, the high byte of the base is the least number of repeats, and the low byte is
// the length to repeat. kAsBefore in place of a length repeats the previous one.
constexpr u32 kAsBefore = 16;

ROCAL_INLINE Token length_token(u32 symbol, u32 code_bits) {
  if (symbol < 16) return Token::make(Token::kByte, code_bits, 1 << 8 | symbol);
  if (symbol == 16) return Token::make(Token::kByte, code_bits, 3 << 8 | kAsBefore, 2);
  return symbol == 17 ? Token::make(Token::kByte, code_bits, 3 << 8, 3)
                      : Token::make(Token::kByte, code_bits, 11 << 8, 7);
}

struct LengthRun {
  u8 length, count;
};

// One thread reads `count` lengths, and notes each run where it starts. Returns the bit after them,
// or 0 if they are flawed.
ROCAL_INLINE u32 read_lengths(WindowReader reader, const Token* lookup, u32 count,
                              LengthRun* runs) {
  u32 done = 0, length = kAsBefore;
  do {
    const u32 next = reader.next();
    const Token token = lookup[next % (1 << kLengthBits)];
    reader.skip(token.bits());
    const u32 repeats = (token.base() >> 8) + token.extra(next);
    length = token.base() & kAsBefore ? length : token.base() % 16;
    runs[done] = {u8(length), u8(repeats)};
    done += repeats;
  } while (done < count);
  return done == count && runs[0].length != kAsBefore ? reader.bit() : 0;
}

// For a block with codes of its own, whose header goes on at `bit` of the window. Returns the bit
// at which its data starts, or 0 if the header is flawed.
ROCAL_INLINE u32 read_own_codes(const Window& window, u32 bit, BlockCodes& codes) {
  u8* const lengths = codes.lengths;
  constexpr u8 kPlaces[kLengthSymbols] = {3, 17, 15, 13, 11, 9,  7, 5, 4, 6,
                                          8, 10, 12, 14, 16, 18, 0, 1, 2};
  __shared__ u8 of_lengths[kLengthSymbols];
  __shared__ LengthRun runs[kAllSymbols];
  __shared__ u32 data_start;
  const u32 me = threadIdx.x, counts = window.bits_at(bit);
  const u32 firsts = 257 + counts % 32, seconds = 1 + (counts >> 5) % 32,
            given = 4 + (counts >> 10) % 16;
  if (firsts > kFirstSymbols - 2 || seconds > kSecondSymbols - 2) return 0;
  bit += 14;
  if (me < kLengthSymbols)
    of_lengths[me] = kPlaces[me] < given ? window.bits_at(bit + 3 * kPlaces[me]) % 8 : 0;
  if (me < kAllSymbols) lengths[me] = runs[me].count = 0;
  __syncthreads();

  Code& code = codes.codes[0];  // The tables are free until the block's own codes are known.
  const auto token = [](u32 symbol, u32 bits) { return length_token(symbol, bits); };
  if (!code.build(of_lengths, kLengthSymbols, false, token)) return 0;
  code.fill<kLengthBits>(codes.lookup);
  __syncthreads();
  if (me == 0)
    data_start = read_lengths({window, bit + 3 * given}, codes.lookup, firsts + seconds, runs);
  __syncthreads();

  if (!data_start) return 0;

  // The file lists the second code's lengths straight after those that the first has.
  for (u32 i = me; me < kAllSymbols && i < me + runs[me].count; ++i) {
    lengths[i < firsts ? i : i - firsts + kFirstSymbols] = runs[me].length;
  }
  __syncthreads();
  return lengths[kEndSymbol] && codes.build() ? data_start : 0;
}

}  // namespace rocal
