// Turns an HDR colour into an ordinary one. docs/video-decoding.md has the formula.
#pragma once

#include "ops/maths.h"

namespace rocal {

enum Transfer { kNotToneMapped, kPq, kHlg };

struct Rgb {
  float red, green, blue;
};

ROCAL_INLINE float weighted_sum(const float* weights, Rgb color) {
  return weights[0] * color.red + weights[1] * color.green + weights[2] * color.blue;
}

// In cd/m2. BT.2408 puts a white wall at the first. Most HDR video is graded up to the second.
constexpr float kReferenceWhite = 203, kPeakWhite = 1000;

// For x of at least 0.
ROCAL_INLINE float power(float x, float exponent) {
  return power_of_two(exponent * log_two(greater(x, 1e-30f)));
}

// BT.2100's PQ curve. Light is counted in reference whites, here and below.
ROCAL_INLINE float pq_light(float signal) {
  const float root = power(saturate(signal, 0, 1), 32.f / 2523);
  const float ratio = (root - 107.f / 128) / (2413.f / 128 - 2392.f / 128 * root);
  return 10000 / kReferenceWhite * power(ratio, 8192.f / 1305);
}

// BT.2100's HLG curve, as far as the light in the scene, from 0 to 1.
ROCAL_INLINE float hlg_scene_light(float signal) {
  constexpr float kA = 0.17883277f, kB = 0.28466892f, kC = 0.55991073f, kLog2OfE = 1.44269504f;
  signal = saturate(signal, 0, 1);
  const float bright = (power_of_two((signal - kC) * (kLog2OfE / kA)) + kB) / 12;
  return signal <= 0.5f ? signal * signal / 3 : bright;
}

template <int kTransfer>
ROCAL_INLINE Rgb light_of(Rgb signal) {
  if (kTransfer == kPq)
    return {pq_light(signal.red), pq_light(signal.green), pq_light(signal.blue)};
  const Rgb scene = {hlg_scene_light(signal.red), hlg_scene_light(signal.green),
                     hlg_scene_light(signal.blue)};
  const float luminance = 0.2627f * scene.red + 0.678f * scene.green + 0.0593f * scene.blue;
  const float gain = kPeakWhite / kReferenceWhite * power(luminance, 0.2f);
  return {gain * scene.red, gain * scene.green, gain * scene.blue};
}

// Light stays as it is up to the knee. Above that it is squeezed smoothly, so that the peak is 1.
// All three channels are scaled alike, which keeps the hue.
template <int kTransfer>
ROCAL_INLINE Rgb tone_mapped(Rgb signal, const float (&to_bt709)[3][3]) {
  constexpr float kKnee = 0.5f, kDisplayGamma = 2.4f;
  constexpr float kSqueeze = 1 / (1 - kKnee) - 1 / (kPeakWhite / kReferenceWhite - kKnee);
  const Rgb wide = light_of<kTransfer>(signal);
  const Rgb light = {weighted_sum(to_bt709[0], wide), weighted_sum(to_bt709[1], wide),
                     weighted_sum(to_bt709[2], wide)};
  const float brightest = greater(greater(light.red, light.green), greater(light.blue, kKnee));
  const float excess = brightest - kKnee;
  const float gain = lesser(kKnee + excess / (1 + excess * kSqueeze), 1.f) / brightest;
  return {power(gain * light.red, 1 / kDisplayGamma), power(gain * light.green, 1 / kDisplayGamma),
          power(gain * light.blue, 1 / kDisplayGamma)};
}

}  // namespace rocal
