// Memory that a thread reuses from sample to sample, so that it stays mapped and in cache.
#pragma once

#include <memory>

#include "ops/portable.h"

namespace rocal {

class Scratch {
 public:
  // Returns uninitialised memory, which is valid until the next call.
  u8* take(i64 bytes) {
    if (kExact || bytes > capacity_ || (capacity_ > kKeptBytes && bytes < capacity_ / 4)) {
      memory_.reset();
      capacity_ = 0;
      memory_.reset(new u8[bytes]);
      capacity_ = bytes;
    }
    return memory_.get();
  }

 private:
  static constexpr i64 kKeptBytes = 64 << 20;  // One huge image must not pin its memory for good.
#ifdef __SANITIZE_ADDRESS__
  static constexpr bool kExact = true;  // So that an overrun shows.
#else
  static constexpr bool kExact = false;
#endif

  std::unique_ptr<u8[]> memory_;
  i64 capacity_ = 0;
};

}  // namespace rocal
