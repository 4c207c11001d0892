#pragma once

#include <cstring>

#include "ops/portable.h"

namespace rocal {

// Writes a decoded row to a target whose pixels are `step` bytes apart, which turns it upright.
inline void place_row(const u8* row, int width, int channels, u8* target, i64 step) {
  if (step == channels) {
    std::memcpy(target, row, i64{width} * channels);
    return;
  }
  for (int x = 0; x < width; ++x) {
    for (int c = 0; c < channels; ++c) target[x * step + c] = row[x * channels + c];
  }
}

}  // namespace rocal
