// The limits of rocal/limits.py that native code enforces, before it allocates memory.
#pragma once

#include <atomic>
#include <string>

#include "cpu/runtime/bytes.h"

namespace rocal {

// No limit can be raised past these: kernels and codecs index with 32 bits.
constexpr i64 kMaxPixels = i64{1} << 28;
constexpr i64 kMaxSide = i64{1} << 20;
constexpr i64 kMaxFileBytes = (i64{1} << 31) - 1;

// A limit that the user can change.
struct SizeLimit {
  const char* name;
  const char* unit;
  std::atomic<i64> value;

  std::string describe() const {
    return "the limit of " + std::to_string(value) + " " + unit + ", set by rocal.limits.change(" +
           name + "=...)";
  }
};

// Importing rocal.limits gives them their values.
inline SizeLimit pixel_limit = {"image_pixels", "pixels", 0};
inline SizeLimit side_limit = {"image_side", "pixels a side", 0};
inline SizeLimit file_limit = {"file_bytes", "bytes", 0};

inline void check_file_size(i64 bytes) {
  if (bytes <= file_limit.value) return;
  throw BadSample("at " + std::to_string(bytes) + " bytes it is past " + file_limit.describe());
}

}  // namespace rocal
