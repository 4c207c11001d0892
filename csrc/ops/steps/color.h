// Steps that change a pixel's colour wherever it is. Levels run from 0 to the argument `white`.
#pragma once

#include "ops/step.h"

namespace rocal {

// BT.601's weights.
template <int kChannels>
ROCAL_INLINE float luma(const Pixel<kChannels>& pixel) {
  if constexpr (kChannels == 1) {
    return pixel[0];
  } else {
    return 0.299f * pixel[0] + 0.587f * pixel[1] + 0.114f * pixel[2];
  }
}

// args: the exponent, white.
ROCAL_STEP(gamma) {
  const float white = args[1], log_white = log_two(white), black = args[0] == 0 ? white : 0;
  ROCAL_UNROLL_FEW
  for (int c = 0; c < kChannels; ++c) {
    const float exponent = args[0] * (log_two(saturate(pixel[c], 0, white)) - log_white);
    const float result = white * power_of_two(exponent);
    pixel[c] = pixel[c] > 0 ? result : black;
  }
}

// In HSV, where S is clamped to 1. args: sixths of a turn, the factor for S.
ROCAL_STEP(turn_hue) {
  if constexpr (kChannels == 3) {
    const float red = pixel[0], green = pixel[1], blue = pixel[2];
    const float value = greater(red, greater(green, blue));
    const float range = value - lesser(red, lesser(green, blue));
    const float along = value == red ? green - blue : value == green ? blue - red : red - green;
    const float sector = value == red ? 0 : value == green ? 2 : 4;
    const float hue = sector + along / greater(range, 1e-30f) + args[0];
    const float chroma = saturate(range * args[1], 0, value);
    for (int c = 0; c < 3; ++c) {
      const float turns = (hue - 2 * c) * (1.0f / 6);
      const float away = 6 * magnitude(turns - nearest(turns));  // From this channel's own hue.
      pixel[c] = value - chroma * saturate(away - 1, 0, 1);
    }
  }
}

// The same, and V is scaled and clamped to white. Hues are multiplied by the pixel's range here, so
// that nothing waits for a division. args: sixths of a turn from -3 to 3, the factors for S and V,
// white.
ROCAL_STEP(change_hsv) {
  if constexpr (kChannels == 3) {
    const float red = pixel[0], green = pixel[1], blue = pixel[2];
    const float value = greater(red, greater(green, blue));
    const float range = value - lesser(red, lesser(green, blue)), twice = range + range;
    const float top = lesser(value * args[2], args[3]);
    const float slope = top * lesser(range * args[1], value) / (value * range + 1e-30f);
    const float near_green = twice + (blue - red), near_blue = (red - green) - twice;
    const float own = value == red ? green - blue : value == green ? near_green : near_blue;
    const float turned = multiply_add(range, args[0], own), half_turn = twice + range;
    const float lap = args[0] < 0 ? 6 : -6;
    const float hue = magnitude(turned) > half_turn ? multiply_add(range, lap, turned) : turned;
    const float falls[] = {magnitude(hue) - range, twice - magnitude(hue + range),
                           twice - magnitude(hue - range)};
    for (int c = 0; c < 3; ++c) {
      pixel[c] = magnitude(multiply_add(-slope, saturate(falls[c], 0, range), top));
    }
  } else {
    pixel[0] = lesser(pixel[0] * args[2], args[3]);
  }
}

ROCAL_STEP(to_grey) {
  const float grey = luma(pixel);
  for (float& value : pixel) value = grey;
}

// args: the factor, white.
ROCAL_STEP(scale_from_grey) {
  const float grey = luma(pixel);
  for (float& value : pixel) value = saturate(interpolate(grey, value, args[0]), 0, args[1]);
}

// args: the factor, white.
ROCAL_STEP(scale_from_mean) {
  Pixel<kChannels> means;
  for (int c = 0; c < kChannels; ++c) means[c] = at.statistics[c].own.mean;
  const float mean = luma(means);
  for (float& value : pixel) value = saturate(interpolate(mean, value, args[0]), 0, args[1]);
}

// args: threshold, white.
ROCAL_STEP(solarize) {
  const float threshold = args[0], white = args[1];
  for (float& value : pixel) value = value >= threshold ? white - value : value;
}

// Brightens the values below a threshold. args: what is added, the threshold, white.
ROCAL_STEP(solarize_add) {
  const float added = args[0], threshold = args[1], white = args[2];
  for (float& value : pixel) value = lesser(value + (value < threshold ? added : 0), white);
}

// args: the distance between the levels that are left, a power of two, and the highest of them.
ROCAL_STEP(posterize) {
  for (float& value : pixel)
    value = saturate(floor_of(value * (1 / args[0])) * args[0], 0, args[1]);
}

// args: white.
ROCAL_STEP(autocontrast) {
  for (int c = 0; c < kChannels; ++c) {
    const Summary& own = at.statistics[at.channel + c].own;
    const float low = own.low, range = own.high - low, white = args[0];
    const float stretched = (pixel[c] - low) * (white / greater(range, 1e-30f));
    pixel[c] = saturate(range > 0 ? stretched : pixel[c], 0, white);
  }
}

// args: white.
ROCAL_STEP(equalize) {
  const Measuring scale = {0, 0, 0, args[0]};
  for (int c = 0; c < kChannels; ++c) {
    const Statistics& own = at.statistics[at.channel + c];
    pixel[c] = own.equalized[scale.bin(pixel[c])] * (args[0] / (kLevels - 1));
  }
}

}  // namespace rocal
