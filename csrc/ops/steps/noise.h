// Steps that add a sensor's noise, which is stronger where there is more light. Each value has its
// own draw, which is a function of its position and of two draws for the sample.
#pragma once

#include "ops/step.h"

namespace rocal {

// args: two draws, the mean, the deviation, white.
ROCAL_STEP(gaussian_noise) {
  const float white = args[4];
  ROCAL_UNROLL_FEW
  for (int c = 0; c < kChannels; ++c) {
    const float noise = args[2] + args[3] * Noise(args, at.channel + c).normal(at.y, at.x);
    const float level = saturate(pixel[c], 0, white);
    pixel[c] = saturate(multiply_add(square_root(level * white), noise, level), 0, white);
  }
}

// Counts how many of the distribution's sums `uniform` is past. For a mean of up to 4.
ROCAL_INLINE float small_poisson(float mean, float uniform) {
  float chance = power_of_two(-1.4426950f * mean), sum = 0, count = 0;
  ROCAL_UNROLL_ALL
  for (int k = 1; k <= 16; ++k) {
    sum += chance, chance *= mean * (1.0f / k);
    count += uniform > sum ? 1 : 0;
  }
  return count;
}

// Cornish and Fisher's expansion about a standard normal value. From a mean of 4 up, no count's
// chance is off by more than 0.001.
ROCAL_INLINE float large_poisson(float mean, float normal) {
  const float root = square_root(mean), squared = normal * normal;
  const float skew = (2 + squared) * (1.0f / 6 - normal / (72 * root));
  return greater(floor_of(multiply_add(root, normal, mean) + skew), 0.f);
}

// args: two draws, the levels that one photon gives, white.
ROCAL_STEP(shot_noise) {
  constexpr float kSmall = 4;
  const float photon = args[2], white = args[3];
  ROCAL_UNROLL_FEW
  for (int c = 0; c < kChannels; ++c) {
    const Noise noise(args, at.channel + c);
    const float mean = saturate(pixel[c], 0, white) / photon;
    const float few = small_poisson(lesser(mean, kSmall), noise.uniform(at.y, at.x));
    const float many = large_poisson(greater(mean, kSmall), noise.normal(at.y, at.x));
    pixel[c] = lesser((mean < kSmall ? few : many) * photon, white);
  }
}

}  // namespace rocal
