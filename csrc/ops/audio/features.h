// Kernels on spectrograms, which are float32.
#pragma once

#include "ops/arrays/summarize.h"
#include "ops/maths.h"

namespace rocal {

// Multiplies each frame by a matrix, such as a mel filter bank. The sources are the spectrogram,
// matrices of [outputs, inputs], and for each of their rows the range that is not zero.
struct Project {
  i64 matrix, matrix_width;  // Which one this sample takes, and the room that each row has.
  i64 inputs, outputs, frames;
  i64 frames_first;

  ROCAL_INLINE i64 tiles() const { return tiles_for(outputs * frames); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    each_run_in_tile<Team>(tile, outputs * frames, frames, [&](i64 first, int length) {
      const i64 output = first / frames, frame = first - output * frames;
      const float* const source = call.source<float>(0);
      float* const target = call.target<float>();
      float sums[Team::kRun];
      if (frames_first) {
        add_up(call, output, source + frame * inputs, 1, inputs, sums, length);
        for (int i = 0; i < length; ++i) target[(frame + i) * outputs + output] = sums[i];
      } else {
        add_up(call, output, source + frame, frames, 1, sums, length);
        for (int i = 0; i < length; ++i) target[first + i] = sums[i];
      }
    });
  }

 private:
  ROCAL_INLINE void add_up(const ArrayCall& call, i64 output, const float* source, i64 input_stride,
                           i64 frame_stride, float* __restrict sums, int length) const {
    const i64 row = matrix * outputs + output;
    const int* const range = call.source<int>(2) + 2 * row;
    for (int i = 0; i < length; ++i) sums[i] = 0;
    for (int input = range[0]; input < range[1]; ++input) {
      const float weight = call.source<float>(1)[row * matrix_width + input];
      const float* const values = source + input * input_stride;
      for (int i = 0; i < length; ++i) {
        sums[i] = multiply_add(weight, values[i * frame_stride], sums[i]);
      }
    }
  }
};

// Converts to decibels. If the reference or the range depends on the peak, the second source is the
// ArraySummary of the first.
struct Decibels {
  double multiplier, cutoff;
  double reference;  // 0 for the peak.
  double range;      // How far below the peak the result may be. 0 for no limit.
  i64 count;

  ROCAL_INLINE i64 tiles() const { return tiles_for(count); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    const float peak = reference == 0 || range > 0 ? call.source<ArraySummary>(1)->peak : 0;
    const float unit = reference > 0 ? reference : peak > 0 ? peak : 1;
    const float gain = multiplier * 0.30102999566398120;  // log10(2).
    const auto level = [&](float value, float lowest) {
      const float ratio = value / unit;
      const float result = ratio >= 0x1p-126f ? greater(gain * log_two(ratio), lowest) : lowest;
      return value == value ? result : value;
    };
    const float lowest =
        range > 0 ? greater(level(peak, cutoff) - float(range), float(cutoff)) : cutoff;
    const float* const source = call.source<float>(0);
    float* const target = call.target<float>();
    each_in_tile<Team>(tile, count, [&](i64 i) { target[i] = level(source[i], lowest); });
  }
};

// Copies a matrix, and fills some bands of its rows and columns with a constant.
struct MaskBands {
  struct Band {
    i64 start, end;
  };

  double fill;
  i64 rows, columns;
  i64 row_bands, column_bands;

  ROCAL_INLINE i64 tiles() const { return tiles_for(rows * columns); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    each_run_in_tile<Team>(tile, rows * columns, columns, [&](i64 first, int length) {
      const i64 row = first / columns, column = first - row * columns;
      float* const target = call.target<float>() + first;
      for (int i = 0; i < length; ++i) target[i] = call.source<float>(0)[first + i];
      for (int number = 0; number < row_bands + column_bands; ++number) {
        const Band band = after<Band>(this)[number];
        const Band hidden = number >= row_bands ? Band{band.start - column, band.end - column}
                            : row >= band.start && row < band.end ? Band{0, length}
                                                                  : Band{0, 0};
        for (i64 i = greater<i64>(hidden.start, 0); i < lesser<i64>(hidden.end, length); ++i) {
          target[i] = fill;
        }
      }
    });
  }
};

}  // namespace rocal
