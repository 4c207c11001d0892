// Every step. To add one, write its function in one of these files and list it below.
#pragma once

#include "ops/steps/arithmetic.h"
#include "ops/steps/color.h"
#include "ops/steps/effects.h"
#include "ops/steps/noise.h"

// clang-format off
// In these, each value that comes out depends on no other value and on no position.
#define ROCAL_FOR_EACH_LEVELWISE_STEP(X)                                            \
  X(scale_shift) X(affine) X(normalize) X(standardize) X(add) X(log_one_plus)       \
  X(round_down) X(round_uint8) X(round_int8) X(round_uint16) X(round_float16)       \
  X(round_bfloat16) X(round_int64) X(gamma) X(scale_from_mean) X(solarize)          \
  X(solarize_add) X(posterize) X(autocontrast) X(equalize) X(divide_into)           \
  X(logarithm)

#define ROCAL_FOR_EACH_STEP(X)                                                      \
  ROCAL_FOR_EACH_LEVELWISE_STEP(X)                                                  \
  X(add_other) X(reverse_channels) X(turn_hue) X(to_grey) X(scale_from_grey) X(mix) \
  X(sharpen) X(erase) X(erase_with_noise) X(vignette) X(salt_and_pepper) X(snow)    \
  X(rain) X(fog) X(times_other) X(over_other) X(change_hsv) X(hypotenuse)           \
  X(angle) X(combine_bits) X(permute_channels) X(within_limits) X(bleach)           \
  X(spatter) X(grid_mask) X(radial_mix) X(gaussian_noise) X(shot_noise)

// Of the steps above, these take a pixel for grey, or for red, green and blue. A graph that gives
// them any other number of channels is refused.
#define ROCAL_FOR_EACH_COLOR_STEP(X)                                                \
  X(turn_hue) X(to_grey) X(scale_from_grey) X(scale_from_mean) X(fog) X(change_hsv) \
  X(permute_channels) X(within_limits) X(bleach) X(spatter)
// clang-format on
