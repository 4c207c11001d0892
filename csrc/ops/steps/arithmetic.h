// Steps that treat values as plain numbers.
#pragma once

#include "ops/step.h"

namespace rocal {

// args: gain, shift, upper limit.
ROCAL_STEP(scale_shift) {
  for (float& value : pixel) value = saturate(args[0] * value + args[1], 0, args[2]);
}

// args: a multiplier for each channel, then an offset for each.
ROCAL_STEP(affine) {
  const float *const multipliers = args + at.channel, *const offsets = multipliers + at.channels;
  for (int c = 0; c < kChannels; ++c) pixel[c] = pixel[c] * multipliers[c] + offsets[c];
}

// args: a mean for each channel, then 1 / std for each.
ROCAL_STEP(normalize) {
  const float *const means = args + at.channel, *const gains = means + at.channels;
  for (int c = 0; c < kChannels; ++c) pixel[c] = (pixel[c] - means[c]) * gains[c];
}

// Normalises by the image's own statistics. A flat channel is not divided.
// args: whether channels are pooled, and 1 or 0 for whether to subtract, and whether to divide.
ROCAL_STEP(standardize) {
  for (int c = 0; c < kChannels; ++c) {
    const Summary &own = at.statistics[at.channel + c].own, &pooled = at.statistics->pooled;
    const float mean = interpolate(own.mean, pooled.mean, args[0]) * args[1];
    const float deviation = interpolate(own.deviation, pooled.deviation, args[0]) * args[2];
    pixel[c] = (pixel[c] - mean) * (1 / (deviation > 0 ? deviation : 1));
  }
}

// args: the amount.
ROCAL_STEP(add) {
  for (float& value : pixel) value += args[0];
}

ROCAL_STEP(add_other) {
  for (int c = 0; c < kChannels; ++c) pixel[c] += at.other[c];
}

ROCAL_STEP(times_other) {
  for (int c = 0; c < kChannels; ++c) pixel[c] *= at.other[c];
}

ROCAL_STEP(over_other) {
  for (int c = 0; c < kChannels; ++c) pixel[c] /= at.other[c];
}

// args: a dividend for each channel.
ROCAL_STEP(divide_into) {
  for (int c = 0; c < kChannels; ++c) pixel[c] = args[at.channel + c] / pixel[c];
}

ROCAL_STEP(log_one_plus) {
  for (float& value : pixel) value = log_two(1 + magnitude(value)) * 0.69314718f;
}

// Like a user's own step, this one is given all of a pixel's channels, however many there are.
ROCAL_STEP(reverse_channels) {
  for (int c = 0; c < kChannels / 2; ++c) {
    const float first = pixel[c];
    pixel[c] = pixel[kChannels - 1 - c];
    pixel[kChannels - 1 - c] = first;
  }
}

// args: the rounding error that a whole number may be short by.
ROCAL_STEP(round_down) {
  for (float& value : pixel) value = floor_of(value + args[0]);
}

// round_uint8 and its siblings do to a value what storing it between two nodes would.
#define ROCAL_ROUNDING_STEP(Element)                          \
  ROCAL_STEP(round_##Element) {                               \
    for (float& value : pixel) value = Element::round(value); \
  }
ROCAL_FOR_EACH_ELEMENT(ROCAL_ROUNDING_STEP)
#undef ROCAL_ROUNDING_STEP

}  // namespace rocal
