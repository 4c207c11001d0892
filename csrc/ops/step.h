// What a step is: the maths of one pixel. Neighbouring steps share a pass on every device.
#pragma once

#include "ops/statistics.h"

namespace rocal {

template <int kChannels>
using Pixel = float[kChannels];

// Where a pixel is.
//
// A step sees all of a grey or an RGB pixel. An image with any other number of channels goes
// through it one channel at a time, so a step with an argument for each channel takes that of
// `pixel[c]` from `args[at.channel + c]`.
template <int kChannels>
struct Place {
  int y, x, height, width;  // For a step that is declared `placed`.
  int channel, channels;    // Which of the image's channels pixel[0] is, and how many there are.
  const Statistics* statistics;  // After a Measure: one for each of the image's channels.
  Pixel<kChannels> other;        // After a Pair: the second image's pixel.
};

// `args` holds the sample's arguments, in the order that the op's `Step` gives them.
#define ROCAL_STEP(name)                                                              \
  template <int kChannels>                                                            \
  ROCAL_INLINE void name(Pixel<kChannels>& pixel, [[maybe_unused]] const float* args, \
                         [[maybe_unused]] const Place<kChannels>& at)

}  // namespace rocal
