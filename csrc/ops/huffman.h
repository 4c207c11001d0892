// JPEG's Huffman symbols. Each is a code, which tells how many bits of value follow it and, in
// an AC table, how many zero coefficients come first.
#pragma once

#include "ops/jpeg_image.h"

namespace rocal {

// Where each coefficient, in the order that they are coded, belongs in its block.
struct Zigzag {
  u8 natural[64] = {0,  1,  8,  16, 9,  2,  3,  10, 17, 24, 32, 25, 18, 11, 4,  5,
                    12, 19, 26, 33, 40, 48, 41, 34, 27, 20, 13, 6,  7,  14, 21, 28,
                    35, 42, 49, 56, 57, 50, 43, 36, 29, 22, 15, 23, 30, 37, 44, 51,
                    58, 59, 52, 45, 38, 31, 39, 46, 53, 60, 61, 54, 47, 55, 62, 63};
};

// The advance of the symbol that ends a block. No sum of other advances reaches this bit.
constexpr u32 kEndOfBlock = 128;

// A decoded code, packed so that it fits a lookup table. 0 stands for none.
struct Symbol {
  u32 packed;

  static ROCAL_INLINE Symbol make(u32 code_bits, u32 byte, bool ac) {
    const u32 value_bits = byte & 15, zeros = byte >> 4;
    const u32 advance = !ac ? 1 : value_bits || zeros == 15 ? zeros + 1 : kEndOfBlock;
    return {(code_bits + value_bits) | advance << 8 | value_bits << 16 | code_bits << 24};
  }

  // Invalid bits are read as the symbol 0 with a 16-bit code, so that a decoder always moves on.
  ROCAL_INLINE Symbol or_zero(bool ac) const { return packed ? *this : make(16, 0, ac); }

  ROCAL_INLINE u32 bits() const { return packed & 0xff; }          // Of the code and the value.
  ROCAL_INLINE u32 advance() const { return packed >> 8 & 0xff; }  // Along the zigzag.
  ROCAL_INLINE u32 skip() const { return packed & 0xffff; }        // Both of those.
  ROCAL_INLINE u32 code_bits() const { return packed >> 24; }

  // `next` is the 32 bits that start with the code. A value whose first bit is 0 is negative.
  ROCAL_INLINE int value(u32 next) const {
    const u32 digits = next << code_bits();
    const u32 negative = ~(static_cast<int>(digits) >> 31);
#ifdef ROCAL_ON_GPU
    return __funnelshift_l(digits, negative, packed >> 16) - negative;
#else
    return u32((u64{negative} << 32 | digits) << (packed >> 16) % 32 >> 32) - negative;
#endif
  }
};

// Finds a code of at least kShortest bits at the start of `next`, or none. `make(length, byte)`
// gives its Symbol.
template <int kShortest, class Make>
ROCAL_INLINE Symbol search_with(const CanonicalCode& code, u32 next, Make make) {
  const u32 prefix = next >> 16;
  if (prefix >= code.limit[16]) return {0};
  u32 length = kShortest;
  ROCAL_UNROLL
  for (int i = kShortest; i < 16; ++i) length += prefix >= code.limit[i];
  const u32 index = (prefix >> (16 - length)) + code.base[length];
  return make(length, code.symbols[index & 0xff]);
}

// The same in a baseline file.
template <int kShortest>
ROCAL_INLINE Symbol search(const CanonicalCode& code, u32 next, bool ac) {
  return search_with<kShortest>(
      code, next, [ac](u32 length, u32 byte) { return Symbol::make(length, byte, ac); });
}

}  // namespace rocal
