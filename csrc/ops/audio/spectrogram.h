// The short-time Fourier transform of a mono waveform. A tile is kLanes frames.
#pragma once

#include "ops/audio/fft.h"

namespace rocal {

// The sources are the waveform, the window's weights, and exp(-2 pi i k / nfft) for k below nfft.
struct Spectrogram {
  i64 length, frames;
  i64 nfft, window_length, window_step;
  i64 lead;  // How far before the waveform the first frame starts.
  i64 reflects, power;
  i64 bin_stride, frame_stride;

  ROCAL_INLINE i64 tiles() const { return divide_up<i64>(frames, kLanes); }

  // An even number of real points is transformed as half as many complex ones.
  template <class Team>
  ROCAL_INLINE void run(const ArrayCall& call, i64 tile) const {
    const bool paired = nfft % 2 == 0;
    const int points = paired ? nfft / 2 : nfft, bins = nfft / 2 + 1;
    float* const work = reinterpret_cast<float*>(call.work);
    Fft<Team> fft = {points, call.source<Complex<float>>(2), paired ? 2 : 1, work,
                     work + points * 2 * kLanes};
    const int count = lesser<i64>(frames - tile * kLanes, kLanes);
    if (!paired || window_length < nfft || count < kLanes) {
      Team::each(points * 2 * kLanes, [&](i64 i) { work[i] = 0; });
      Team::sync();
    }
    for (int lane = 0; lane < count; ++lane) {
      load_frame<Team>(call, tile * kLanes + lane, work + lane, paired ? kLanes : 2 * kLanes);
    }
    fft.run();

    using C = typename Fft<Team>::C;
    Team::each_of_lanes(bins, [&](int bin, int lane) {
      C value = C::load(fft.source, bin == points ? 0 : bin, lane);
      if (paired) {
        const C mirrored = C::load(fft.source, bin ? points - bin : 0, lane).conjugate();
        const C odd = (value - mirrored).times_minus_i().times(fft.roots[bin]);
        value = (value + mirrored + odd) * 0.5f;
      }
      *reinterpret_cast<typename Team::Lanes*>(fft.spare + bin * kLanes + lane) =
          value.real * value.real + value.imaginary * value.imaginary;
    });
    Team::sync();
    store<Team>(fft.spare, bins, count, call.target<float>() + tile * kLanes * frame_stride);
    Team::sync();
  }

 private:
  template <class Team>
  ROCAL_INLINE void load_frame(const ArrayCall& call, i64 frame, float* target, int stride) const {
    const float *const sound = call.source<float>(0), *const weights = call.source<float>(1);
    const i64 start = frame * window_step - lead;
    if (start >= 0 && start + window_length <= length) {
      Team::each(window_length, [&](i64 i) { target[i * stride] = sound[start + i] * weights[i]; });
      return;
    }
    Team::each(window_length, [&](i64 i) {
      const i64 time = reflects ? reflected(start + i) : start + i;
      target[i * stride] = time >= 0 && time < length ? sound[time] * weights[i] : 0;
    });
  }

  // The ends are not repeated, and a short waveform is reflected again and again.
  ROCAL_INLINE i64 reflected(i64 time) const {
    const i64 period = greater<i64>(2 * (length - 1), 1), place = greater(time, -time) % period;
    return place < length ? place : period - place;
  }

  template <class Team>
  ROCAL_INLINE void store(float* powers, int bins, int count, float* target) const {
    if (power == 1) Team::each(bins * kLanes, [&](i64 i) { powers[i] = square_root(powers[i]); });
    Team::sync();
    const i64 down = bin_stride, across = frame_stride;
    if (count == kLanes && across == 1) {
      Team::each(bins, [&](i64 bin) {
        Team::each_lane([&](int i) { target[bin * down + i] = powers[bin * kLanes + i]; });
      });
      return;
    }
    for (int i = 0; i < count; ++i) {
      Team::each(bins,
                 [&](i64 bin) { target[bin * down + i * across] = powers[bin * kLanes + i]; });
    }
  }
};

}  // namespace rocal
