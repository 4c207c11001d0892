// What a step is: the maths of one pixel. Neighbouring steps share a pass on every device.
#pragma once

#include "ops/statistics.h"

namespace rocal {

template <int kChannels>
using Pixel = float[kChannels];

// Where a pixel is.
template <int kChannels>
struct Place {
  int y, x, height, width;       // For a step that is declared `placed`.
  const Statistics* statistics;  // After a Measure.
  Pixel<kChannels> other;        // After a Pair: the second image's pixel.
};

// `args` holds the sample's arguments, in the order that the op's `Step` gives them.
#define ROCAL_STEP(name)                                                              \
  template <int kChannels>                                                            \
  ROCAL_INLINE void name(Pixel<kChannels>& pixel, [[maybe_unused]] const float* args, \
                         [[maybe_unused]] const Place<kChannels>& at)

}  // namespace rocal
