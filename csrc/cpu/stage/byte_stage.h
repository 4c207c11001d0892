// Shortcuts for a sample that goes from bytes to bytes. They keep no rows of floats, and leave
// interleaved channels as they are. No bit differs from what the stage's own steps would give.
#pragma once

#include <cmath>
#include <cstring>
#include <numeric>

#include "cpu/stage/any_gather.h"
#include "cpu/stage/byte_convolution.h"

namespace rocal {

// For a row of a small image, calling memcpy costs a good part of the time.
inline void copy_row(const u8* source, u8* target, i64 count) {
  constexpr i64 kVector = 32, kShort = 1024;
  using Vector = u8 __attribute__((vector_size(kVector), aligned(1), may_alias));
  if (count < kVector || count > kShort) return void(std::memcpy(target, source, count));
  for (i64 next = 0; next < count; next += kVector) {
    const i64 at = lesser(next, count - kVector);
    *reinterpret_cast<Vector*>(target + at) = *reinterpret_cast<const Vector*>(source + at);
  }
}

// A lookup table that replaces the steps for one channel. It is made by running them on all 256
// levels.
class LevelTable {
 public:
  LevelTable() = default;  // Changes nothing.

  // `results` has the value that each of the levels became.
  explicit LevelTable(Row results) {
    store_row<uint8, 1>(results, levels_);
    flipped_ = levels_[0], kept_ = levels_[kLevels - 1] ^ flipped_;
    for (int level = 0; level < kLevels; ++level) {
      only_masks_ &= levels_[level] == ((level & kept_) ^ flipped_);
    }
  }

  bool operator==(const LevelTable& other) const {
    return std::memcmp(levels_, other.levels_, kLevels) == 0;
  }

  // `source` and `target` may be the same bytes.
  template <class Simd>
  void apply(const u8* source, u8* target, i64 count) const {
    const u8 kept = kept_, flipped = flipped_;  // The target could overlap the members.
    if (!only_masks_) {
      Simd::look_up(levels_, source, target, count);
    } else if (kept != 255 || flipped != 0) {
#pragma GCC ivdep
      for (i64 i = 0; i < count; ++i) target[i] = (source[i] & kept) ^ flipped;
    } else if (source != target) {
      copy_row(source, target, count);
    }
  }

 private:
  u8 levels_[kLevels] = {};
  // Some tables, such as those of invert and posterize, only mask and flip bits, which is quicker.
  bool only_masks_ = true;
  u8 kept_ = 255, flipped_ = 0;
};

// Whether a sample's source and target are bytes in the same order.
inline bool goes_from_bytes_to_bytes(const StageCall& call, int channels) {
  const Stage::Format &from = call.stage.source, &to = call.stage.target;
  return from.element == ElementId::uint8 && to.element == ElementId::uint8 &&
         from.channels == channels && to.channels == channels && from.planar == to.planar;
}

// The arguments of a lone `mix` step whose second image is stored as the first is, or else null.
inline const float* lone_mix(const StageCall& call, const std::vector<Stage::Step>& steps) {
  const float* const args = lone_step(call, steps, StepId::mix);
  const Stage::Format &own = call.stage.source, &other = call.stage.other;
  const bool alike =
      other.element == own.element && other.planar == own.planar && other.channels == own.channels;
  return args && alike && args[0] >= 0 && args[0] <= 1 && args[1] == 0 ? args : nullptr;
}

// Makes a table of the steps for each plane. False if they cannot be put into tables: a step looks
// at more than one value, or interleaved channels would need different tables.
template <int kChannels, class Simd>
bool tabulate(const StageCall& call, const std::vector<Stage::Step>& steps,
              const Statistics* statistics, LevelTable (&tables)[kChannels]) {
  for (const Stage::Step& step : steps) {
    if (step.compiled || !is_levelwise(step.id)) return false;
  }
  RowBuffer buffer(kChannels, kLevels);
  const Row levels = buffer.row();
  for (int c = 0; c < kChannels; ++c) {
    std::iota(levels.channel(c).values, levels.channel(c).values + kLevels, 0);
  }
  for (const Stage::Step& step : steps) {
    apply_step<kChannels, Simd>(step, levels, call.args, {0, 1, 0, kChannels, statistics, levels});
  }
  for (int c = 0; c < kChannels; ++c) tables[c] = LevelTable(levels.channel(c));
  return call.stage.source.planar || std::count(tables, tables + kChannels, tables[0]) == kChannels;
}

// The rows of one plane of a sample whose gather only moves pixels. That is all of the sample if
// its channels are interleaved.
template <int kChannels, class Simd>
class BytePlane {
 public:
  BytePlane(const StageCall& call, AnyGather<kChannels, Simd>& gather, int plane)
      : call_(call),
        sample_(call.sample),
        gather_(gather),
        plane_(plane),
        pixel_bytes_(interleaved_channels(call.stage.source)),
        row_bytes_(i64{sample_.count[kX]} * pixel_bytes_) {}

  void look_up(const LevelTable& table) {
    const bool is_one_run = call_.stage.gather.kind == Gather::copy && sample_.direction[kY] > 0 &&
                            sample_.direction[kX] > 0 && sample_.source_row_bytes == row_bytes_ &&
                            sample_.target_row_bytes == row_bytes_;
    if (is_one_run) return table.apply<Simd>(own(0), target(0), sample_.count[kY] * row_bytes_);
    for (int y = 0; y < sample_.count[kY]; ++y) table.apply<Simd>(own(y), target(y), row_bytes_);
  }

  // The mix step. Outside its box it blends, as in MixUp, or else copies, as in CutMix.
  void mix(const float* args) {
    const float share = args[0], *const box = args + 2;
    const auto offset_of = [&](float x) {
      return i64(saturate(std::ceil(x), 0, sample_.count[kX])) * pixel_bytes_;
    };
    const i64 begin = offset_of(box[1]), end = offset_of(greater(box[1], box[3]));
    const u8* other = call_.other + plane_ * sample_.other_plane_bytes;
    for (int y = 0; y < sample_.count[kY]; ++y, other += sample_.other_row_bytes) {
      share == 1 ? LevelTable().apply<Simd>(own(y), target(y), row_bytes_)
                 : Simd::mix_bytes(own(y), other, share, target(y), row_bytes_);
      if (y >= box[0] && y < box[2]) std::copy(other + begin, other + end, target(y) + begin);
    }
  }

  // The vignette step. A gain serves the four pixels that are equally far from the centre.
  void vignette(float strength) {
    const int height = sample_.count[kY], width = sample_.count[kX], centre = width / 2;
    RowBuffer of_pixels(1, 2 * centre + 1), of_bytes(1, row_bytes_);
    float* const right = of_pixels.row().values + centre;
    float* const gains = pixel_bytes_ == 1 ? right - centre : of_bytes.row().values;
    for (int down = height / 2; down >= 0; --down) {
      for (int x = 0; x < divide_up(centre + 1, kColumnGroup) * kColumnGroup; ++x) {
        right[x] = vignette_gain(down, x, height, width, strength);
      }
      std::reverse_copy(right + 1, right + 1 + centre, right - centre);
      if (pixel_bytes_ == 3) {
        store_row<float32, 3>({right - centre, 0, width}, reinterpret_cast<u8*>(gains));
      }
      const int above = height / 2 - down, below = height / 2 + down;
      Simd::scale_bytes(own(above), gains, target(above), row_bytes_);
      if (below > above && below < height) {
        Simd::scale_bytes(own(below, -1), gains, target(below), row_bytes_);
      }
    }
  }

 private:
  u8* target(int y) const { return target_row(call_, plane_, y); }

  // The gathered bytes for the target's row `y`. The result points into the source, unless the
  // bytes had to be picked or mirrored, in which case they are in that target row. Row `y + next`
  // will be asked for next, which guides prefetching.
  const u8* own(int y, int next = 1) {
    const i64 source_y = sample_.first[kY] + i64{y} * sample_.direction[kY];
    if (call_.stage.gather.kind != Gather::copy) {
      gather_.pick(source_y, target(y));
      return target(y);
    }
    const u8* const bytes = call_.source + plane_ * sample_.source_plane_bytes +
                            source_y * sample_.source_row_bytes + leftmost(sample_) * pixel_bytes_;
    constexpr int kRowsAhead = 4;
    const i64 source_step = next * sample_.direction[kY] * sample_.source_row_bytes;
    prefetch_bytes(bytes + kRowsAhead * source_step, row_bytes_);
    prefetch_bytes(target(y + kRowsAhead * next), row_bytes_);
    if (sample_.direction[kX] > 0) return bytes;
    if (pixel_bytes_ == 3) {
      Simd::reverse_rgb(bytes, target(y), sample_.count[kX]);
    } else {
      std::reverse_copy(bytes, bytes + row_bytes_, target(y));
    }
    return target(y);
  }

  const StageCall& call_;
  const StageSample sample_;
  AnyGather<kChannels, Simd>& gather_;
  const int plane_, pixel_bytes_;
  const i64 row_bytes_;
};

// Runs the stage by a shortcut. False, with nothing written, if none suits the sample.
template <int kChannels, class Simd>
bool run_on_bytes(const StageCall& call, AnyGather<kChannels, Simd>& gather,
                  const std::vector<Stage::Step>& steps, const Statistics* statistics) {
  if (!goes_from_bytes_to_bytes(call, kChannels)) return false;
  const int planes = call.stage.source.planar ? kChannels : 1;
  if (only_convolves(call, steps)) {
    const float* const slack = lone_step(call, steps, StepId::round_down);
    for (int plane = 0; plane < planes; ++plane) {
      Simd::apart([&] { convolve_bytes<Simd>(call, plane, slack); });
    }
    return true;
  }
  if (call.stage.gather.kind != Gather::copy && !gather.picks()) return false;
  const float* const mix = lone_mix(call, steps);
  const float* const vignette = lone_step(call, steps, StepId::vignette);
  const bool darkens = vignette && vignette[1] == 255;
  LevelTable tables[kChannels];
  if (!mix && !darkens && !steps.empty() &&
      !tabulate<kChannels, Simd>(call, steps, statistics, tables))
    return false;
  for (int plane = 0; plane < planes; ++plane) {
    const auto rows = [&] { return BytePlane<kChannels, Simd>(call, gather, plane); };
    if (mix) {
      Simd::apart([&] { rows().mix(mix); });
    } else if (darkens) {
      Simd::apart([&] { rows().vignette(vignette[0]); });
    } else {
      Simd::apart([&] { rows().look_up(tables[plane]); });
    }
  }
  return true;
}

}  // namespace rocal
