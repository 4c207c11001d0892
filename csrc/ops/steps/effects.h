// Steps that depend on where a pixel is. Their textures are functions of the position and of two
// draws, so they need no memory and suit any size.
#pragma once

#include "ops/steps/color.h"

namespace rocal {

// `box` is top, left, bottom and right, with the last two just outside.
template <int kChannels>
ROCAL_INLINE bool in_box(const Place<kChannels>& at, const float* box) {
  return (at.y >= box[0]) & (at.x >= box[1]) & (at.y < box[2]) & (at.x < box[3]);
}

// Blends with the other image, for MixUp and CutMix. args: this image's share, the other's stored
// black, and a box in which only the other shows.
ROCAL_STEP(mix) {
  const float own = args[0], share = in_box(at, args + 2) ? 0 : own;
  for (int c = 0; c < kChannels; ++c) {
    pixel[c] = share * pixel[c] + (1 - share) * (at.other[c] - args[1]);
  }
}

// Pillow's sharpness. The other image is the original, and this pixel is the mean of the 3x3 pixels
// around it. Pillow's smoothing gives the centre a weight of 5 in 13. args: the factor, the other's
// stored black, white.
ROCAL_STEP(sharpen) {
  const float inner[] = {1, 1, at.height - 1.0f, at.width - 1.0f};
  const float amount = (args[0] - 1) * (9.0f / 13), gain = in_box(at, inner) ? amount : 0;
  for (int c = 0; c < kChannels; ++c) {
    const float own = at.other[c] - args[1];
    pixel[c] = saturate(own + gain * (own - pixel[c]), 0, args[2]);
  }
}

// args: a box, a value for each channel.
ROCAL_STEP(erase) {
  const u32 inside = -u32{in_box(at, args)};
  for (int c = 0; c < kChannels; ++c) {
    const float value = args[4 + at.channel + c];
    pixel[c] = float_from((bits_of(value) & inside) | (bits_of(pixel[c]) & ~inside));
  }
}

// With standard normal values, by Box and Muller's transform. args: a box, two draws.
ROCAL_STEP(erase_with_noise) {
  const bool inside = in_box(at, args);
  ROCAL_UNROLL_FEW
  for (int c = 0; c < kChannels; ++c) {
    const u32 bits = Noise(args + 4, at.channel + c).bits(at.y, at.x);
    const float radius = square_root(-1.3862944f * log_two(Noise::unit(bits)));
    const float value = radius * sine_pi(Noise::unit(Noise::mix(bits)) - 0.5f);
    pixel[c] = inside ? value : pixel[c];
  }
}

// For the pixel that is so far down and across from (height / 2, width / 2), on either side.
ROCAL_INLINE float vignette_gain(float down, float across, int height, int width, float strength) {
  const float radius = greater(greater(height, width) / 2, 1);
  const float falloff = strength * (-1.4426950f / 4) / (radius * radius);
  return power_of_two(falloff * (down * down + across * across));
}

// args: the strength, white.
ROCAL_STEP(vignette) {
  const float gain =
      vignette_gain(at.y - at.height / 2, at.x - at.width / 2, at.height, at.width, args[0]);
  for (float& value : pixel) value = saturate(value * gain, 0, args[1]);
}

// args: two draws, the chance of a hit, the chance that a hit takes the first value, both values.
ROCAL_STEP(salt_and_pepper) {
  const float draw = Noise(args).uniform(at.y, at.x), first = args[4], second = args[5];
  const float hit = draw < args[2] * args[3] ? first : second;
  for (float& value : pixel) value = draw < args[2] ? hit : value;
}

// Each 5x5 cell may hold the centre of one flake, so four cells can reach a pixel.
// args: two draws, the flakes for each pixel, white.
ROCAL_STEP(snow) {
  constexpr int kCell = 5, kClear = 9;  // The squared distance at which a flake has faded out.
  const Noise noise(args);
  const u32 top = u32(at.y + 3) / kCell, left = int((at.x + 3.5f) * (1.0f / kCell));
  int least = kClear;
  ROCAL_UNROLL_FEW
  for (int i = 0; i < 4; ++i) {
    const int row = top + i / 2, column = left + i % 2;
    const u32 bits = noise.bits(row, column);
    const int down = (row - 1) * kCell + int((bits & 255) * kCell >> 8) - at.y;
    const int across = (column - 1) * kCell + int((bits >> 8 & 255) * kCell >> 8) - at.x;
    const int empty = Noise::unit(bits) >= args[2] * (kCell * kCell);
    least = lesser(least, down * down + across * across + empty * kClear);
  }
  const float cover = lesser(kClear - least, kClear - 1) * (1.0f / (kClear - 1));
  for (float& value : pixel) value = interpolate(value, args[3], cover);
}

// Slanted lanes are cut into cells of a streak's size, each lane from its own starting point.
// args: two draws, the streaks for each pixel, their height and width, the slant's tangent, the
// layer's opacity, a streak's level.
ROCAL_STEP(rain) {
  const Noise noise(args);
  const float height = args[3], width = args[4], level = args[7];
  const int lane = floor_of((at.x - nearest(at.y * args[5]) + 0.5f) * (1 / width));
  const int cell = (at.y + 0.5f + floor_of(noise.uniform(-1, lane) * height)) * (1 / height);
  const float layer = noise.uniform(cell, lane) < args[2] * height * width ? level : 0;
  for (float& value : pixel) value = interpolate(value, layer, args[6]);
}

// Value noise: interpolates smoothly between random values at whole positions.
ROCAL_INLINE float clouds(const Noise& noise, float y, float x) {
  const auto eased = [](float t) { return t * t * (3 - 2 * t); };
  const int top = y, left = x;
  const auto along = [&](int row) {
    return interpolate(noise.uniform(row, left), noise.uniform(row, left + 1), eased(x - left));
  };
  return interpolate(along(top), along(top + 1), eased(y - top));
}

// args: two draws, the intensity, the share of grey, white.
ROCAL_STEP(fog) {
  const float scale = 3.0f / greater(at.height, at.width), y = at.y * scale, x = at.x * scale;
  const float cloud =
      0.7f * clouds(Noise(args), y, x) + 0.3f * clouds(Noise(args, 1), 2.7f * y, 2.7f * x);
  const float opacity = saturate(0.4f * cloud + args[2], 0, 1), grey = luma(pixel);
  const float mist = args[4] * (0.75f + 0.2f * cloud);
  for (float& value : pixel) value = interpolate(interpolate(value, grey, args[3]), mist, opacity);
}

// Blots of a colour. args: two draws, the colour.
ROCAL_STEP(spatter) {
  const float scale = 14.0f / greater(at.height, at.width), y = at.y * scale, x = at.x * scale;
  const float cloud =
      0.7f * clouds(Noise(args), y, x) + 0.3f * clouds(Noise(args, 1), 3.1f * y, 3.1f * x);
  const float opacity = saturate((cloud - 0.68f) * 30, 0, 1);
  for (int c = 0; c < kChannels; ++c) pixel[c] = interpolate(pixel[c], args[2 + c], opacity);
}

// Blacks out a grid of squares. args: two matrix rows, which map a pixel to its position in tiles,
// and the share of a tile's side that is black.
ROCAL_STEP(grid_mask) {
  const auto is_early = [&](const float* row) {
    const float tiles = multiply_add(row[0], at.x, multiply_add(row[1], at.y, row[2]));
    return tiles - floor_of(tiles) < args[6];
  };
  const bool masked = is_early(args) & is_early(args + 3);
  for (float& value : pixel) value = masked ? 0 : value;
}

// The image's own share is 2 to the power of `falloff` times the squared distance from the pixel
// (height / 2, width / 2). args: the falloff, the other's stored black.
ROCAL_STEP(radial_mix) {
  const float down = at.y - at.height / 2, across = at.x - at.width / 2;
  const float share = power_of_two(args[0] * (down * down + across * across));
  for (int c = 0; c < kChannels; ++c)
    pixel[c] = interpolate(at.other[c] - args[1], pixel[c], share);
}

}  // namespace rocal
