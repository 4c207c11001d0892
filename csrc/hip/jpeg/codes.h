// JPEG's bits and Huffman codes, for the baseline and the progressive decoder.
#pragma once

#include "ops/huffman.h"

namespace rocal {

// The 32 bits that start `offset % 32` bits into the first of two words.
ROCAL_INLINE u32 peek(u32 first, u32 second, u32 offset) {
  return __funnelshift_l(second, first, offset);
}

// Reads a stream in global memory. It loads each word a word before it is needed.
class StreamReader {
 public:
  ROCAL_INLINE StreamReader(const u32* stream, u32 bit)
      : words_(stream + bit / 32),
        bit_(bit),
        first_(words_[0]),
        second_(words_[1]),
        third_(words_[2]) {}

  ROCAL_INLINE u32 bit() const { return bit_; }
  ROCAL_INLINE u32 next() const { return peek(first_, second_, bit_); }
  // At most 32.
  ROCAL_INLINE void skip(u32 bits) {
    if ((bit_ ^ (bit_ + bits)) & 32) first_ = second_, second_ = third_, third_ = (++words_)[2];
    bit_ += bits;
  }

 private:
  const u32* words_;
  u32 bit_, first_, second_, third_;
};

// `definition` is 16 counts of codes by length, then their symbols. The host has checked it.
template <int kThreads>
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
  for (u32 i = threadIdx.x; i < sizeof code.symbols; i += kThreads) {
    code.symbols[i] = i < symbols ? definition[16 + i] : 0;
  }
}

}  // namespace rocal
