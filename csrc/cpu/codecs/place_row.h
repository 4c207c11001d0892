#pragma once

#include <cstring>

#include "ops/portable.h"

namespace rocal {

// Writes a decoded row to a target whose pixels are `stride` bytes apart, which turns it upright.
inline void place_row(const u8* row, int width, int channels, u8* target, i64 stride) {
  if (stride == channels) {
    std::memcpy(target, row, i64{width} * channels);
    return;
  }
  for (int x = 0; x < width; ++x) {
    for (int c = 0; c < channels; ++c) target[x * stride + c] = row[x * channels + c];
  }
}

}  // namespace rocal
