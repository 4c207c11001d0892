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

// ln |x|. The logarithm of 0 is that of the least float32 above it.
ROCAL_STEP(logarithm) {
  for (float& value : pixel) {
    const float size = value == 0 ? 0x1p-149f : magnitude(value);
    const bool tiny = size < 0x1p-100f;  // A subnormal's bits do not give its exponent.
    const float twos = log_two(size * (tiny ? 0x1p32f : 1)) - (tiny ? 32 : 0);
    value = size <= 0x1.fffffep127f ? twos * 0.69314718f : size;
  }
}

// The hypotenuse of a right triangle whose sides are this pixel and the other image's.
// args: the other's stored black, white.
ROCAL_STEP(hypotenuse) {
  for (int c = 0; c < kChannels; ++c) {
    const float other = at.other[c] - args[0];
    pixel[c] = lesser(square_root(pixel[c] * pixel[c] + other * other), args[1]);
  }
}

// The angle whose tangent is this pixel divided by the other image's. A right angle gives white.
// args: the other's stored black, white.
ROCAL_STEP(angle) {
  for (int c = 0; c < kChannels; ++c) {
    const float own = greater(pixel[c], 0.f), other = greater(at.other[c] - args[0], 0.f);
    const float tangent = lesser(own, other) / greater(greater(own, other), 1e-30f);
    const float share = tangent * arctangent_ratio(tangent) * 0.63661977f;
    pixel[c] = (own > other ? 1 - share : share) * args[1];
  }
}

// Bitwise AND, OR or XOR with the other image. args: the other's stored black, whether to set a bit
// that both images have, and whether to set a bit that only one has.
ROCAL_STEP(combine_bits) {
  const int if_both = -int(args[1]), if_one = -int(args[2]);
  for (int c = 0; c < kChannels; ++c) {
    const int own = pixel[c], other = at.other[c] - args[0];
    pixel[c] = (own & other & if_both) | ((own ^ other) & if_one);
  }
}

// Like a user's own step, this one is given all of a pixel's channels, however many there are.
ROCAL_STEP(reverse_channels) {
  for (int c = 0; c < kChannels / 2; ++c) {
    const float first = pixel[c];
    pixel[c] = pixel[kChannels - 1 - c];
    pixel[kChannels - 1 - c] = first;
  }
}

// Rounds down. args: a tolerance, so that a value just below a whole number counts as that number.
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
