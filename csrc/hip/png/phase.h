// What every phase of the PNG decoder is given.
#pragma once

#include "hip/decoder.h"
#include "ops/png_image.h"

namespace rocal {

// An image is `unfinished` until its whole stream has been read without a flaw.
struct Job : DecodeJob<PngImage, PngProgress> {};

// A match is at least three bytes long, so until it is copied, its own place can describe it.
struct Match {
  static ROCAL_INLINE Match unpack(u32 bytes) {
    return {3 + bytes % 256, 1 + (bytes >> 8 & 0xffff)};
  }
  ROCAL_INLINE u32 pack() const { return (length - 3) | (distance - 1) << 8; }

  u32 length, distance;
};

constexpr u32 kLongestMatch = 258;

}  // namespace rocal
