// Deflate's Huffman codes, as RFC 1951 defines them, and the tables that decode them.
#pragma once

#include "hip/png/phase.h"

namespace rocal {

// A block has two Huffman codes. The first is for literal bytes, the lengths of matches and the end
// of the block. The second is for the distances of matches.
constexpr u32 kFirstSymbols = 288, kSecondSymbols = 32, kEndSymbol = 256;
constexpr u32 kAllSymbols = kFirstSymbols + kSecondSymbols, kLongestCode = 15;

// A decoded symbol, packed so that it fits a lookup table. 0 stands for none. Extra bits may follow
// its code, and add to its value.
struct Token {
  enum Kind : u32 {
    kByte = 1 << 9,
    kLength = 1 << 10,
    kDistance = 1 << 11,
    kEnd = 1 << 12,
    kInvalid = 1 << 13
  };

  static ROCAL_INLINE Token make(u32 kind, u32 code_bits, u32 base = 0, u32 extra_bits = 0) {
    return {(code_bits + extra_bits) | code_bits << 5 | kind | base << 16};
  }

  ROCAL_INLINE u32 bits() const { return packed & 31; }  // Of the code and the extra bits.
  ROCAL_INLINE u32 code_bits() const { return packed >> 5 & 15; }
  ROCAL_INLINE bool is(u32 kinds) const { return packed & kinds; }
  ROCAL_INLINE u32 base() const { return packed >> 16; }
  // `next` is the 32 bits that start with the code.
  ROCAL_INLINE u32 extra(u32 next) const { return (next & ~(~0u << bits())) >> code_bits(); }
  ROCAL_INLINE u32 value(u32 next) const { return base() + extra(next); }

  u32 packed;
};

ROCAL_INLINE Token first_token(u32 symbol, u32 code_bits) {
  if (symbol < kEndSymbol) return Token::make(Token::kByte, code_bits, symbol);
  if (symbol == kEndSymbol) return Token::make(Token::kEnd, code_bits);
  const u32 n = symbol - kEndSymbol - 1, extra_bits = n < 8 ? 0 : n / 4 - 1;
  if (n > 28) return Token::make(Token::kInvalid, code_bits);
  if (n == 28) return Token::make(Token::kLength, code_bits, kLongestMatch);
  return Token::make(Token::kLength, code_bits, 3 + (n < 8 ? n : (4 + n % 4) << extra_bits),
                     extra_bits);
}

ROCAL_INLINE Token second_token(u32 n, u32 code_bits) {
  if (n > 29) return Token::make(Token::kInvalid, code_bits);
  const u32 extra_bits = n < 4 ? 0 : n / 2 - 1;
  return Token::make(Token::kDistance, code_bits, 1 + (n < 4 ? n : (2 + n % 2) << extra_bits),
                     extra_bits);
}

// The codes of each length are consecutive numbers, and longer codes follow shorter ones.
struct Code {
  static constexpr u32 kPrefixes = 1 << kLongestCode;

  // The whole group builds the code from each symbol's length, which is 0 for an unused symbol.
  // Returns false unless the code is complete. As in zlib, `may_be_sparse` also allows a code with
  // one symbol or none.
  template <class MakeToken>
  ROCAL_INLINE bool build(const u8* lengths, u32 symbols, bool may_be_sparse,
                          MakeToken make_token) {
    const u32 me = threadIdx.x, length = me < symbols ? lengths[me] : 0;
    if (me < 16 * kUserWords) users[me / kUserWords][me % kUserWords] = 0;
    if (me < 16) counts[me] = 0;
    __syncthreads();
    if (length) atomicOr(&users[length][me / 32], 1u << me % 32), atomicAdd(&counts[length], 1u);
    __syncthreads();

    // Each thread adds up the shorter codes for itself: the first 16 for the tables too.
    u32 prefix = 0, index = 0, own_index = 0;
    ROCAL_UNROLL
    for (u32 bits = 1; bits <= kLongestCode; ++bits) {
      if (bits == length) own_index = index;
      if (bits == me) base[bits] = index - (prefix >> (kLongestCode - bits));
      prefix += counts[bits] << (kLongestCode - bits), index += counts[bits];
      if (bits == me) limit[bits] = prefix;
    }
    if (length) {
      for (u32 i = 0; i < me / 32; ++i) own_index += __popc(users[length][i]);
      own_index += __popc(users[length][me / 32] & ((1u << me % 32) - 1));
      tokens[own_index] = make_token(me, length);
    }
    const bool is_sparse = index == counts[1] && index <= 1;
    __syncthreads();
    return prefix == kPrefixes || (may_be_sparse && is_sparse);
  }

  // Finds the code at the start of `next`, which has at least kShortest bits.
  template <u32 kShortest>
  ROCAL_INLINE Token search(u32 next) const {
    const u32 prefix = __brev(next) >> (32 - kLongestCode);
    if (prefix >= limit[kLongestCode]) return Token::make(Token::kInvalid, 1);
    u32 bits = kShortest;
    ROCAL_UNROLL
    for (u32 i = kShortest; i < kLongestCode; ++i) bits += prefix >= limit[i];
    return tokens[base[bits] + (prefix >> (kLongestCode - bits))];
  }

  // The group fills a table that kBits bits index. Longer codes get none. The caller synchronises.
  template <u32 kBits>
  ROCAL_INLINE void fill(Token* lookup) const {
    for (u32 i = threadIdx.x; i < 1 << kBits; i += kInflateThreads) {
      const Token token = search<1>(i);
      lookup[i] = token.code_bits() <= kBits ? token : Token{0};
    }
  }

  static constexpr u32 kUserWords = kFirstSymbols / 32;
  alignas(16) u32 limit[16];  // By length: the first 15-bit prefix that starts a longer code.
  u32 base[16];               // By length: what to add to a code to get its index in `tokens`.
  Token tokens[kFirstSymbols];
  u32 counts[16], users[16][kUserWords];  // By length: how many symbols have it, and which.
};

// A block's two codes. They share one lookup table, so that a warp's threads do not diverge.
struct BlockCodes {
  static constexpr u32 kFirstBits = 11, kSecondBits = 8, kSecondStart = 1 << kFirstBits;

  // The whole group calls this, once `lengths` is filled in.
  ROCAL_INLINE bool build() {
    const auto first = [](u32 symbol, u32 bits) { return first_token(symbol, bits); };
    const auto second = [](u32 symbol, u32 bits) { return second_token(symbol, bits); };
    if (!codes[0].build(lengths, kFirstSymbols, false, first) ||
        !codes[1].build(lengths + kFirstSymbols, kSecondSymbols, true, second)) {
      return false;
    }
    codes[0].fill<kFirstBits>(lookup);
    codes[1].fill<kSecondBits>(lookup + kSecondStart);
    __syncthreads();
    return true;
  }

  ROCAL_INLINE Token decode(u32 next, bool is_distance) const {
    const Token common =
        lookup[is_distance ? kSecondStart + next % (1 << kSecondBits) : next % kSecondStart];
    return common.packed ? common : codes[is_distance].search<kSecondBits + 1>(next);
  }

  Token lookup[kSecondStart + (1 << kSecondBits)];
  Code codes[2];
  u8 lengths[kAllSymbols];  // The first code's, and then the second's.
};

}  // namespace rocal
