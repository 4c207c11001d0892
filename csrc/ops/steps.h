// Pointwise steps: the maths of one pixel. Neighbouring steps share a pass on every device.
//
// To add one, write its function and list it at the bottom. `args` holds the sample's arguments in
// the order that the op's `Step` gives them.
#pragma once

#include "ops/element.h"

namespace rocal {

template <int kChannels>
using Pixel = float[kChannels];

// args: gain, shift, upper limit.
template <int kChannels>
ROCAL_INLINE void scale_shift(Pixel<kChannels>& pixel, const float* args) {
  for (float& value : pixel) value = saturate(args[0] * value + args[1], 0, args[2]);
}

// args: a multiplier for each channel, then an offset for each.
template <int kChannels>
ROCAL_INLINE void affine(Pixel<kChannels>& pixel, const float* args) {
  for (int c = 0; c < kChannels; ++c) pixel[c] = pixel[c] * args[c] + args[kChannels + c];
}

// args: a mean for each channel, then 1 / std for each.
template <int kChannels>
ROCAL_INLINE void normalize(Pixel<kChannels>& pixel, const float* args) {
  for (int c = 0; c < kChannels; ++c) pixel[c] = (pixel[c] - args[c]) * args[kChannels + c];
}

// args: the amount.
template <int kChannels>
ROCAL_INLINE void add(Pixel<kChannels>& pixel, const float* args) {
  for (float& value : pixel) value += args[0];
}

template <int kChannels>
ROCAL_INLINE void reverse_channels(Pixel<kChannels>& pixel, const float*) {
  const float first = pixel[0];
  pixel[0] = pixel[kChannels - 1];
  pixel[kChannels - 1] = first;
}

// round_uint8 and its siblings do to a value what storing it between two nodes would.
#define ROCAL_ROUNDING_STEP(Element)                                         \
  template <int kChannels>                                                   \
  ROCAL_INLINE void round_##Element(Pixel<kChannels>& pixel, const float*) { \
    for (float& value : pixel) value = Element::round(value);                \
  }
ROCAL_FOR_EACH_ELEMENT(ROCAL_ROUNDING_STEP)
#undef ROCAL_ROUNDING_STEP

// clang-format off
#define ROCAL_FOR_EACH_STEP(X) \
  X(scale_shift)               \
  X(affine)                    \
  X(normalize)                 \
  X(add)                       \
  X(reverse_channels)          \
  X(round_uint8)               \
  X(round_int8)                \
  X(round_uint16)              \
  X(round_float16)             \
  X(round_bfloat16)
// clang-format on

}  // namespace rocal
