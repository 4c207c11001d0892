// A shortcut for a sample whose bytes are only moved, or all changed by one table. The table comes
// from running the stage's own steps on every level, so no bit differs.
#pragma once

#include <cmath>
#include <cstring>
#include <numeric>

#include "cpu/stage/any_gather.h"

namespace rocal {

// What the steps make of each level of one channel.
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
      std::memcpy(target, source, count);
    }
  }

 private:
  u8 levels_[kLevels] = {};
  // Some tables, such as those of invert and posterize, only mask and flip bits, which is quicker.
  bool only_masks_ = true;
  u8 kept_ = 255, flipped_ = 0;
};

// Whether a sample's source and target are bytes in the same order, with no padding. If this were
// inlined, GCC would guess that so many tests seldom all pass, and not vectorise the loops they
// guard.
[[gnu::noinline]] inline bool goes_from_bytes_to_bytes(const StageCall& call, int channels) {
  const Stage::Format &from = call.stage.source, &to = call.stage.target;
  const StageSample& sample = call.sample;
  return from.element == ElementId::uint8 && to.element == ElementId::uint8 &&
         from.channels == channels && to.channels == channels && from.planar == to.planar &&
         sample.target_size[kY] == sample.count[kY] && sample.target_size[kX] == sample.count[kX];
}

// The box of a lone `mix` step that blends nothing, as in CutMix, or else null.
inline const float* pasted_box(const StageCall& call, const std::vector<Stage::Step>& steps) {
  if (steps.size() != 1 || steps[0].compiled || steps[0].id != StepId::mix) return nullptr;
  const Stage::Format &own = call.stage.source, &other = call.stage.other;
  const float* const args = call.args + steps[0].first_arg;
  const bool alike =
      other.element == own.element && other.planar == own.planar && other.channels == own.channels;
  return alike && args[0] == 1 && args[1] == 0 ? args + 2 : nullptr;
}

// Makes a table of the steps for each plane. False if they cannot be put into tables: a step looks
// at more than one value, or interleaved channels would need different tables.
template <int kChannels>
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
    apply_step<kChannels>(step, levels, call.args, {0, 1, 0, kChannels, statistics, levels});
  }
  for (int c = 0; c < kChannels; ++c) tables[c] = LevelTable(levels.channel(c));
  return call.stage.source.planar || std::count(tables, tables + kChannels, tables[0]) == kChannels;
}

// The bytes that a copying stage takes from row `y` of one plane. They are the source's own, unless
// they had to be mirrored into `room`.
template <class Simd>
const u8* copied_bytes(const StageCall& call, int plane, i64 y, u8* room) {
  const StageSample& sample = call.sample;
  const int width = sample.count[kX], pixel_bytes = interleaved_channels(call.stage.source);
  const u8* const bytes = call.source + plane * sample.source_plane_bytes +
                          y * sample.source_row_bytes + leftmost(sample) * pixel_bytes;
  if (sample.direction[kX] > 0) return bytes;
  prefetch_row(call.stage.source, bytes + 2 * sample.direction[kY] * sample.source_row_bytes, 0,
               width);
  if (pixel_bytes == 3) {
    Simd::reverse_rgb(bytes, room, width);
  } else {
    std::reverse_copy(bytes, bytes + width, room);
  }
  return room;
}

// Copies what lies inside `box` of the second image's row `y` to the same place in `row`.
inline void paste_box(const StageCall& call, const float* box, int plane, i64 y, u8* row) {
  if (!(y >= box[0] && y < box[2])) return;
  const StageSample& sample = call.sample;
  const auto offset_of = [&](float x) {
    return i64(saturate(std::ceil(x), 0, sample.count[kX])) *
           interleaved_channels(call.stage.other);
  };
  const i64 begin = offset_of(box[1]), end = offset_of(greater(box[1], box[3]));
  const u8* const other =
      call.other + plane * sample.other_plane_bytes + y * sample.other_row_bytes;
  std::copy(other + begin, other + end, row + begin);
}

// Makes one plane of the target, which is all of it if its channels are interleaved.
template <int kChannels, class Simd>
void make_byte_plane(const StageCall& call, AnyGather<kChannels, Simd>& gather, int plane,
                     const LevelTable& table, const float* box) {
  const StageSample& sample = call.sample;
  const i64 row_bytes = i64{sample.count[kX]} * interleaved_channels(call.stage.target);
  const bool picks = gather.picks();
  for (i64 y = 0; y < sample.count[kY]; ++y) {
    const i64 source_y = sample.first[kY] + y * sample.direction[kY];
    u8* const row = call.target + plane * sample.target_plane_bytes + y * sample.target_row_bytes;
    if (picks) gather.pick(source_y, row);
    table.apply<Simd>(picks ? row : copied_bytes<Simd>(call, plane, source_y, row), row, row_bytes);
    if (box) paste_box(call, box, plane, y, row);
  }
}

// Runs the stage without floats. False, with nothing written, if the sample needs them.
template <int kChannels, class Simd>
bool run_on_bytes(const StageCall& call, AnyGather<kChannels, Simd>& gather,
                  const std::vector<Stage::Step>& steps, const Statistics* statistics) {
  const bool only_moves = call.stage.gather.kind == Gather::copy || gather.picks();
  if (!only_moves || !goes_from_bytes_to_bytes(call, kChannels)) return false;
  const float* const box = pasted_box(call, steps);
  LevelTable tables[kChannels];
  if (!box && !steps.empty() && !tabulate(call, steps, statistics, tables)) return false;
  for (int plane = 0; plane < (call.stage.source.planar ? kChannels : 1); ++plane) {
    make_byte_plane(call, gather, plane, tables[plane], box);
  }
  return true;
}

}  // namespace rocal
