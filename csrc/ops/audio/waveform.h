// Small kernels on waveforms, which are float32 [samples, channels].
#pragma once

#include "ops/arrays/summarize.h"
#include "ops/maths.h"

namespace rocal {

// Subtracts from each sample the previous one times `coefficient`.
struct Preemphasis {
  double coefficient;
  i64 count, channels;
  i64 sample_before;  // Which sample stands in for the one before the start, or -1 for zero.

  ROCAL_INLINE i64 tiles() const { return tiles_for(count); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    const float* const source = call.source<float>(0);
    float* const target = call.target<float>();
    const float factor = coefficient;
    const i64 step = channels;
    each_in_tile<Team>(tile, count - step,
                       [&](i64 i) { target[i + step] = source[i + step] - factor * source[i]; });
    Team::each(tile ? 0 : step, [&](i64 i) {
      target[i] = source[i] - (sample_before < 0 ? 0 : factor * source[sample_before * step + i]);
    });
  }
};

// Fills the target with standard normal values.
struct WhiteNoise {
  double draws[2];
  i64 count;

  ROCAL_INLINE i64 tiles() const { return tiles_for(count); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    const float keys[] = {float(draws[0]), float(draws[1])};
    const Noise noise(keys);
    float* const target = call.target<float>();
    each_in_tile<Team>(tile, count, [&](i64 i) { target[i] = noise.normal(0, i); });
  }
};

// Repeats the source until the target is full. A mono source is copied to every channel.
struct Repeat {
  i64 count, channels, source_length, source_channels;

  ROCAL_INLINE i64 tiles() const { return tiles_for(count); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    const i64 period = source_length * channels, spread = channels / source_channels;
    each_run_in_tile<Team>(tile, count, period, [&](i64 first, int length) {
      const i64 start = first % period;
      for (int i = 0; i < length; ++i) {
        call.target<float>()[first + i] =
            call.source<float>(0)[spread == 1 ? start + i : (start + i) / spread];
      }
    });
  }
};

// Adds noise at a given level. The sources are the sound, the noise and an ArraySummary of each.
struct AddNoise {
  double level;  // The noise's amplitude over the sound's.
  i64 count;

  ROCAL_INLINE i64 tiles() const { return tiles_for(count); }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    const float *const sound = call.source<float>(0), *const noise = call.source<float>(1);
    float* const target = call.target<float>();
    const double sound_power = call.source<ArraySummary>(2)->mean_square();
    const double noise_power = call.source<ArraySummary>(3)->mean_square();
    const float gain =
        noise_power > 0 ? level * square_root_of_double(sound_power / noise_power) : 0;
    each_in_tile<Team>(tile, count, [&](i64 i) { target[i] = sound[i] + gain * noise[i]; });
  }
};

// Makes two int32: the start and the length of the part of a mono waveform that is loud enough.
struct NonsilentRegion {
  double cutoff;           // As a share of the reference.
  double reference_power;  // 0 for the peak.
  i64 length, window;

  ROCAL_INLINE i64 tiles() const { return 1; }

  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64) const {
    double* const peaks = reinterpret_cast<double*>(call.work);
    i64* const firsts = reinterpret_cast<i64*>(peaks + kTeamSize);
    i64* const lasts = firsts + kTeamSize;
    Team::each(kTeamSize, [&](i64 part) {
      double peak = reference_power * window;
      if (reference_power == 0) {
        each_energy(call, part, [&](i64, double energy) { peak = greater(energy, peak); });
      }
      peaks[part] = peak;
    });
    fold_parts<Team>(kTeamSize, [&](i64 to, i64 i) { peaks[to] = greater(peaks[to], peaks[i]); });

    const double threshold = peaks[0] * cutoff;
    Team::each(kTeamSize, [&](i64 part) {
      i64 first = length, last = -1;
      each_energy(call, part, [&](i64 time, double energy) {
        if (energy >= threshold) first = lesser(first, time), last = time;
      });
      firsts[part] = first, lasts[part] = last;
    });
    fold_parts<Team>(kTeamSize, [&](i64 to, i64 from) {
      firsts[to] = lesser(firsts[to], firsts[from]), lasts[to] = greater(lasts[to], lasts[from]);
    });
    Team::each(1, [&](i64) {
      const i64 start = lasts[0] < 0 ? 0 : greater<i64>(firsts[0] - (window - 1), 0);
      call.target<int>()[0] = start, call.target<int>()[1] = lasts[0] + 1 - start;
    });
  }

 private:
  // Visits one part's times, each with the sum of squares of the window that ends there.
  template <class Visit>
  ROCAL_INLINE void each_energy(const ArrayCall& call, i64 part, Visit visit) const {
    const auto square = [&](i64 time) {
      const double value = time < 0 ? 0 : call.source<float>(0)[time];
      return value * value;
    };
    const i64 each = greater(divide_up<i64>(length, kTeamSize), window);
    const i64 start = part * each, end = lesser(start + each, length);
    if (start >= end) return;
    double energy = 0;
    for (i64 time = greater<i64>(start - window, 0); time < start; ++time) energy += square(time);
    for (i64 time = start; time < end; ++time) {
      energy += square(time) - square(time - window);
      visit(time, energy);
    }
  }
};

}  // namespace rocal
