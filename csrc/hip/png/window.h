// The part of the compressed stream that a group has in shared memory. Its low bits come first.
#pragma once

#include "hip/png/phase.h"

namespace rocal {

constexpr u32 kLongestSpan = 13;  // In words, for each thread.

struct Window {
  // A last symbol may start just before the end, and readers look ahead.
  static constexpr u32 kSpareWords = 6;

  // The whole group loads some words, from the one that has `bit`. Zeros follow the stream.
  ROCAL_INLINE void load(const Job& job, u32 bit, u32 count) {
    const u32* const stream = job.array<u32>(job.image.stream) + bit / 32;
    const u32 left = divide_up(job.image.stream_bytes, 4u) - bit / 32;
    __syncthreads();
    for (u32 i = threadIdx.x; i < count + kSpareWords; i += kInflateThreads) {
      words[i] = i < left ? stream[i] : 0;
    }
    __syncthreads();
  }

  // The 32 bits from one that counts from the window's start.
  ROCAL_INLINE u32 bits_at(u32 bit) const {
    return __funnelshift_r(words[bit / 32], words[bit / 32 + 1], bit);
  }

  u32 words[kInflateThreads * kLongestSpan + kSpareWords];
};

// Reads a window in order. It loads each word a word before it is needed.
class WindowReader {
 public:
  ROCAL_INLINE WindowReader(const Window& window, u32 bit)
      : words_(window.words + bit / 32),
        bit_(bit),
        first_(words_[0]),
        second_(words_[1]),
        third_(words_[2]) {}

  ROCAL_INLINE u32 bit() const { return bit_; }
  ROCAL_INLINE u32 next() const { return __funnelshift_r(first_, second_, bit_); }
  // At most 32.
  ROCAL_INLINE void skip(u32 bits) {
    const u32 before = bit_;
    bit_ += bits;
    if ((before ^ bit_) & 32) first_ = second_, second_ = third_, third_ = (++words_)[2];
  }

 private:
  const u32* words_;
  u32 bit_, first_, second_, third_;
};

}  // namespace rocal
