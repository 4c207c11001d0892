// What a stage can measure of an image before its steps run.
#pragma once

#include "ops/maths.h"

namespace rocal {

constexpr int kLevels = 256;

// A sample's arguments for measuring.
struct Measuring {
  float summarises, equalizes;  // Whether it wants the totals, and the tables.
  float black, white;           // A level is a stored value less `black`.

  ROCAL_INLINE int bin(float stored) const {
    return uint8::store((stored - black) * ((kLevels - 1) / white));
  }
};

// Of one channel. Sums of whole levels are exact, so their order does not matter.
struct Totals {
  double sum, squares;
  float low, high;

  static ROCAL_INLINE Totals none() {
    return {0, 0, float_from(0x7f800000), float_from(0xff800000)};
  }
  static ROCAL_INLINE Totals of(float level) {
    return {level, double{level} * level, level, level};
  }
  ROCAL_INLINE void add(const Totals& more) {
    sum += more.sum, squares += more.squares;
    low = lesser(more.low, low), high = greater(more.high, high);
  }
};

struct Summary {
  float low, high, mean, deviation;

  static ROCAL_INLINE Summary of(const Totals& totals, double count) {
    const double mean = totals.sum / count;
    const float variance = greater(totals.squares / count - mean * mean, 0.0);
    return {totals.low, totals.high, float(mean),
            totals.low < totals.high ? square_root(variance) : 0};
  }
};

// What is measured of one channel of an image.
struct Statistics {
  Totals totals;
  Summary own, pooled;  // Of this channel, and of all the image's channels together.
  float equalized[kLevels];

  // Pillow's rule: each output level stands for as many pixels, those of the top level aside.
  ROCAL_INLINE void equalize(const u32* histogram, u32 pixels) {
    int top = kLevels - 1;
    while (histogram[top] == 0) --top;
    const u32 step = (pixels - histogram[top]) / (kLevels - 1);
    u32 below = step / 2;
    for (u32 level = 0; level < kLevels; below += histogram[level++]) {
      equalized[level] = step ? lesser<u32>(below / step, kLevels - 1) : level;
    }
  }
};

// Fills in the summaries of an image's channels, once they all have their totals.
ROCAL_INLINE void summarise(Statistics* statistics, int channels, double pixels) {
  Totals all = Totals::none();
  for (int c = 0; c < channels; ++c) all.add(statistics[c].totals);
  const Summary pooled = Summary::of(all, pixels * channels);
  for (int c = 0; c < channels; ++c) {
    statistics[c].own = Summary::of(statistics[c].totals, pixels);
    statistics[c].pooled = pooled;
  }
}

}  // namespace rocal
