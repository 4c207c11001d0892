// How the CPU runs a step: over a row, in a loop that the compiler vectorises.
//
// Between its gather and its store a row is a float32 array per channel, small enough to stay in
// the first-level cache.
#pragma once

#include "ops/step.h"

namespace rocal {

struct Row {
  float* values;
  i64 plane;  // Floats from one channel to the next.
  int width;

  Row channel(int c) const { return {values + c * plane, plane, width}; }
};

// Where a row is. The fields are those of a Place.
struct RowPlace {
  int y, height;
  int channel, channels;
  const Statistics* statistics;
  Row other;
};

using RowStep = void (*)(Row, const float*, const RowPlace&);

template <int kChannels, void (*kStep)(Pixel<kChannels>&, const float*, const Place<kChannels>&)>
ROCAL_INLINE void map_row(Row row, const float* __restrict args, const RowPlace& place) {
  const auto [y, height, given_channel, given_channels, statistics, other] = place;
  // A pixel of several channels is a whole one, and the compiler gains by knowing that.
  const int channel = kChannels == 1 ? given_channel : 0;
  const int channels = kChannels == 1 ? given_channels : kChannels;
#pragma GCC ivdep
  for (int x = 0; x < row.width; ++x) {
    Pixel<kChannels> pixel;
    Place<kChannels> at = {y, x, height, row.width, channel, channels, statistics, {}};
    for (int c = 0; c < kChannels; ++c) {
      pixel[c] = row.values[c * row.plane + x];
      at.other[c] = other.values[c * other.plane + x];
    }
    kStep(pixel, args, at);
    for (int c = 0; c < kChannels; ++c) row.values[c * row.plane + x] = pixel[c];
  }
}

}  // namespace rocal
