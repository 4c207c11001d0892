// What the stage kernels share: addressing, the steps, and the store.
//
// Python writes a struct `Stage` ahead of these files, from a StageSpec: see stages.py.
#pragma once

#include "hip/words.h"
#include "ops/stage_sample.h"

namespace rocal {

constexpr int kImageChannels = Stage::Source::kChannels;
// How many channels the steps see at once: all of the image's, or 1 if they take them one at a
// time.
constexpr int kChannels = Stage::kStepChannels;
constexpr int kStageThreads = 256;

template <class Format>
ROCAL_INLINE i64 element_offset(int x, int c, i64 plane_bytes) {
  constexpr int kBytes = sizeof(typename Format::Stored);
  return Format::kPlanar ? c * plane_bytes + x * kBytes : (x * Format::kChannels + c) * kBytes;
}

template <class Format>
ROCAL_INLINE float load_element(const u8* address) {
  return Format::load(*reinterpret_cast<const typename Format::Stored*>(address));
}

// The parameters that every stage kernel starts with.
#define ROCAL_STAGE_PARAMETERS                                                              \
  const StageSample* __restrict__ samples, const float* __restrict__ all_args,              \
      const u8* __restrict__ source, const u8* __restrict__ other, u8* __restrict__ target, \
      Statistics* __restrict__ statistics, u64 blocks_per_sample

// What a block works on. The blocks of one sample stride over its pixels together.
struct BlockWork {
  const StageSample& sample;
  const float* args;  // They start with the padding's value for each channel.
  const u8 *source, *other;
  u8* target;
  Statistics* statistics;
  u32 block, blocks;

  static ROCAL_INLINE BlockWork of(ROCAL_STAGE_PARAMETERS) {
    const u32 blocks = blocks_per_sample, index = blockIdx.x / blocks;
    const StageSample& sample = samples[index];
    return {sample,
            all_args + index * Stage::kArgs,
            source + sample.source_offset,
            other + sample.other_offset,
            target + sample.target_offset,
            statistics + index * kImageChannels,
            blockIdx.x % blocks,
            blocks};
  }

  ROCAL_INLINE i64 source_offset(int x, int c) const {
    return element_offset<Stage::Source>(x, c, sample.source_plane_bytes);
  }

  ROCAL_INLINE float load(int y, int x, int c) const {
    return load_element<Stage::Source>(source + y * sample.source_row_bytes + source_offset(x, c));
  }

  // Whether a target position gets a pixel rather than padding.
  ROCAL_INLINE bool is_content(int axis, int position) const {
    return u32(position - sample.margin[axis]) < u32(sample.count[axis]);
  }

  // The position in the gathered image of a target position.
  ROCAL_INLINE int gathered(int axis, int position) const {
    return sample.first[axis] + (position - sample.margin[axis]) * sample.direction[axis];
  }

  // The target position of a position in the gathered image.
  ROCAL_INLINE int in_target(int axis, int gathered) const {
    return sample.margin[axis] + (gathered - sample.first[axis]) * sample.direction[axis];
  }

  // The least position in the gathered image of the `count` target positions from `start`.
  ROCAL_INLINE int least_gathered(int axis, int start, int count) const {
    return lesser(gathered(axis, start), gathered(axis, start + count - 1));
  }

  ROCAL_INLINE Place<kChannels> place(int y, int x, int channel = 0) const {
    return {y - sample.margin[kY],
            x - sample.margin[kX],
            sample.count[kY],
            sample.count[kX],
            channel,
            kImageChannels,
            statistics,
            {}};
  }

  // Stores a gathered pixel after the steps, or else the padding. pixel[0] is of `channel`.
  ROCAL_INLINE void finish(Pixel<kChannels>& pixel, int y, int x, int channel = 0) const {
    // A whole grey pixel may be stored as RGB, and a whole RGB pixel as grey.
    constexpr int kStored = kChannels == kImageChannels ? Stage::Target::kChannels : kChannels;
    const bool content = is_content(kY, y) && is_content(kX, x);
    Place<kChannels> at = place(y, x, channel);
    ROCAL_UNROLL
    for (int c = 0; c < kChannels && Stage::kPaired && content; ++c) {
      const i64 offset = element_offset<Stage::Other>(at.x, channel + c, sample.other_plane_bytes);
      at.other[c] = load_element<Stage::Other>(other + at.y * sample.other_row_bytes + offset);
    }
    Stage::steps(pixel, args, at);
    ROCAL_UNROLL
    for (int c = 0; c < kStored; ++c) {
      const i64 offset = element_offset<Stage::Target>(x, channel + c, sample.target_plane_bytes);
      *reinterpret_cast<Stage::Target::Stored*>(target + y * sample.target_row_bytes + offset) =
          Stage::Target::store(content ? pixel[c % kChannels] : args[channel + c]);
    }
  }
};

#define ROCAL_BLOCK_WORK \
  BlockWork::of(samples, all_args, source, other, target, statistics, blocks_per_sample)

}  // namespace rocal
