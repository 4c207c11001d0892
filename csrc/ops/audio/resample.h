// Changes a waveform's rate, by a sinc under a Hann window.
//
// An output sample lies some fraction of the way from one input sample to the next. A table has the
// taps for `phases` + 1 such fractions, and the results of the two nearest are blended.
#pragma once

#include "ops/arrays/call.h"
#include "ops/maths.h"

namespace rocal {

// Computes that table.
struct ResamplingTaps {
  double bandwidth;  // As a share of the input's. It is below 1 when the rate falls.
  i64 lobes, phases, taps;

  ROCAL_INLINE i64 tiles() const { return phases + 1; }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 phase) const {
    float* const target = call.target<float>() + phase * taps;
    const double first = 1 - taps / 2 - double(phase) / phases, scale = bandwidth;
    const float reach = lobes;
    Team::each(taps, [&](int tap) {
      const float x = (first + tap) * scale, whole = nearest(x);
      const float sine = (int(whole) & 1 ? -1 : 1) * sine_pi(x - whole);
      const float sinc = x == 0 ? 1 : sine / (3.1415927f * x), edge = sine_pi(x / (2 * reach));
      target[tap] = magnitude(x) < reach ? float(scale) * sinc * (1 - edge * edge) : 0;
    });
  }
};

// The sources are the waveform and its ResamplingTaps. Either waveform may be a part of the whole.
struct Resample {
  double source_rate, target_rate;
  i64 phases, taps;  // The taps are a multiple of kLanes.
  i64 channels;
  i64 source_start, source_length, target_start, target_length;

  ROCAL_INLINE i64 tiles() const { return tiles_for(target_length * channels); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    each_in_tile<Team>(tile, target_length * channels, [&](i64 i) {
      const i64 time = channels == 1 ? i : i / channels;
      const float* const channel = call.source<float>(0) + (i - time * channels);
      call.target<float>()[i] = value_at<Team>(channel, call.source<float>(1), target_start + time);
    });
  }

 private:
  template <class Team>
  ROCAL_INLINE float value_at(const float* channel, const float* table, i64 time) const {
    if (source_rate == target_rate) return channel[(time - source_start) * channels];
    const double place = time * source_rate / target_rate;
    const i64 before = place, first = before + 1 - taps / 2 - source_start;
    const double phase = (place - before) * phases;
    const i64 row = lesser<i64>(phase, phases - 1);
    const float* const weights = table + row * taps;
    const float share = phase - row;
    if (first < 0 || first + taps > source_length) {
      return blend<Team>(weights, share, [&](i64 tap) {
        const bool inside = first + tap >= 0 && first + tap < source_length;
        return inside ? channel[(first + tap) * channels] : 0;
      });
    }
    const float* const start = channel + first * channels;
    if (channels == 1) return blend<Team>(weights, share, [&](i64 tap) { return start[tap]; });
    return blend<Team>(weights, share, [&](i64 tap) { return start[tap * channels]; });
  }

  template <class Team, class Sample>
  ROCAL_INLINE float blend(const float* weights, float share, Sample sample) const {
    float low[kLanes] = {}, high[kLanes] = {};
    for (i64 tap = 0; tap < taps; tap += kLanes) {
      Team::each_lane([&](int i) {
        const float value = sample(tap + i);
        low[i] = multiply_add(weights[tap + i], value, low[i]);
        high[i] = multiply_add(weights[taps + tap + i], value, high[i]);
      });
    }
    Team::each_lane([&](int i) { low[i] = interpolate(low[i], high[i], share); });
    return ((low[0] + low[4]) + (low[2] + low[6])) + ((low[1] + low[5]) + (low[3] + low[7]));
  }
};

}  // namespace rocal
