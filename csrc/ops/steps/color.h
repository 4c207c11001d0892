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

// Turns the hue and scales the saturation, in HSV. S is clamped to 1. args: the turn in sixths of a
// full turn, the factor for S.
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

// Like turn_hue, but also scales V, which is clamped to white. Hues are multiplied by the pixel's
// range here, so that nothing waits for a division. args: the turn in sixths from -3 to 3, the
// factor for S, the factor for V, white.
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

// args: the channel that each of the three is taken from.
ROCAL_STEP(permute_channels) {
  if constexpr (kChannels == 3) {
    const float first = pixel[0], second = pixel[1], third = pixel[2];
    for (int c = 0; c < 3; ++c) {
      const u32 is_first = -u32{args[c] == 0}, is_second = -u32{args[c] == 1};
      pixel[c] = float_from((bits_of(first) & is_first) | (bits_of(second) & is_second) |
                            (bits_of(third) & ~(is_first | is_second)));
    }
  }
}

// White if every channel is within its limits, and else black.
// args: the least value for each channel, the greatest for each, white.
ROCAL_STEP(within_limits) {
  const float white = args[2 * kChannels];
  bool within = true;
  for (int c = 0; c < kChannels; ++c) {
    within &= (pixel[c] >= args[c]) & (pixel[c] <= args[kChannels + c]);
  }
  for (float& value : pixel) value = within ? white : 0;
}

// Raises the lightness of dark pixels in HSL, but not that of a blue sky. args: the greatest
// lightness that is raised, the factor, the lightness below which a pixel is lifted first, white.
ROCAL_STEP(bleach) {
  constexpr float kLift = 1.5f / 0.392f, kFaint = 0.196f;
  const float limit = args[0], factor = args[1], dark = args[2], white = args[3];
  const float red = pixel[0], green = pixel[1 % kChannels], blue = pixel[2 % kChannels];
  const float high = greater(red, greater(green, blue)), low = lesser(red, lesser(green, blue));
  const float middle = (high + low) / 2, range = high - low, old = middle / white;
  const auto room = [](float lightness) { return 1 - magnitude(2 * lightness - 1); };
  const float lifted = old <= dark ? old * (2.5f - kLift * old) : old;
  // Blue is the highest channel between the hues of 0.514 and 0.63 turns.
  const float towards_green = green - red;
  const bool is_sky = (blue == high) & (towards_green <= 0.916f * range) &
                      (towards_green >= 0.22f * range) & (range >= kFaint * white * room(old)) &
                      (range > 0) & (lifted >= kFaint);
  const float lightness = lesser((lifted <= limit) & !is_sky ? lifted * factor : lifted, 1.f);
  const float gain = room(lightness) / greater(room(old), 1e-30f);
  for (float& value : pixel)
    value = saturate(lightness * white + (value - middle) * gain, 0, white);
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
