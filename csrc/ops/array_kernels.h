// Every kernel on arrays. ops/arrays/call.h says what one is.
#pragma once

#include "ops/arrays/pointwise.h"
#include "ops/arrays/summarize.h"
#include "ops/audio/features.h"
#include "ops/audio/resample.h"
#include "ops/audio/spectrogram.h"
#include "ops/audio/waveform.h"

#define ROCAL_FOR_EACH_ARRAY_KERNEL(X) \
  X(Copy)                              \
  X(Arithmetic)                        \
  X(Standardize)                       \
  X(Summarize)                         \
  X(Preemphasis)                       \
  X(WhiteNoise)                        \
  X(Repeat)                            \
  X(AddNoise)                          \
  X(NonsilentRegion)                   \
  X(ResamplingTaps)                    \
  X(Resample)                          \
  X(Spectrogram)                       \
  X(Project)                           \
  X(Decibels)                          \
  X(MaskBands)

namespace rocal {

// Makes every `step`-th tile of a sample. `bases` are what the row's offsets count from.
template <class Kernel, class Team>
ROCAL_INLINE void run_tiles(const i64* row, const u64 (&bases)[1 + kMaxSources], u8* work,
                            i64 first, i64 step) {
  const ArraySample* const sample = reinterpret_cast<const ArraySample*>(row);
  ArrayCall call = {{}, sample->types, work};
  ROCAL_UNROLL
  for (int i = 0; i <= kMaxSources; ++i) {
    call.arrays[i] = reinterpret_cast<u8*>(bases[i] + sample->offsets[i]);
  }
  const Kernel& kernel = *after<Kernel>(sample);
  for (i64 tile = first, tiles = kernel.tiles(); tile < tiles; tile += step) {
    kernel.template run<Team>(call, tile);
  }
}

}  // namespace rocal
