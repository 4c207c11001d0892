// What the stage kernels share: addressing, the steps, and the store.
//
// Python writes a struct `Stage` ahead of these files. It gives the element types Source and
// Target, the constants kChannels, kSourcePlanar, kTargetPlanar and kArgs, and `steps(pixel,
// args)`.
#pragma once

#include "hip/words.h"
#include "ops/stage_sample.h"

namespace rocal {

constexpr int kChannels = Stage::kChannels;
constexpr int kStageThreads = 256;

template <class Element, bool kPlanar>
ROCAL_INLINE i64 element_offset(int x, int c, i64 plane_bytes) {
  constexpr int kBytes = sizeof(typename Element::Stored);
  return kPlanar ? c * plane_bytes + x * kBytes : (x * kChannels + c) * kBytes;
}

ROCAL_INLINE i64 source_offset(const StageSample& sample, int x, int c) {
  return element_offset<Stage::Source, Stage::kSourcePlanar>(x, c, sample.source_plane_bytes);
}

ROCAL_INLINE i64 target_offset(const StageSample& sample, int x, int c) {
  return element_offset<Stage::Target, Stage::kTargetPlanar>(x, c, sample.target_plane_bytes);
}

ROCAL_INLINE float load_element(const u8* address) {
  return Stage::Source::load(*reinterpret_cast<const Stage::Source::Stored*>(address));
}

// Whether a target position gets a pixel rather than padding.
ROCAL_INLINE bool is_content(const StageSample& sample, int axis, int position) {
  return u32(position - sample.margin[axis]) < u32(sample.count[axis]);
}

// Stores a gathered pixel after the steps, or else the padding, with which `args` starts.
ROCAL_INLINE void finish_pixel(const StageSample& sample, const float* args,
                               Pixel<kChannels>& pixel, bool content, u8* target_row, int x) {
  Stage::steps(pixel, args);
  ROCAL_UNROLL
  for (int c = 0; c < kChannels; ++c) {
    *reinterpret_cast<Stage::Target::Stored*>(target_row + target_offset(sample, x, c)) =
        Stage::Target::store(content ? pixel[c] : args[c]);
  }
}

}  // namespace rocal
