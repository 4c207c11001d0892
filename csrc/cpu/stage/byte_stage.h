// A shortcut for a sample whose bytes are only moved, or all changed by one table. The table comes
// from running the stage's own steps on every level, so no bit differs.
#pragma once

#include <cmath>
#include <cstring>
#include <numeric>

#include "cpu/stage/any_gather.h"

namespace rocal {

// The box of a lone `mix` step that blends nothing, as in CutMix, or else null.
inline const float* pasted_box(const StageCall& call, const std::vector<Stage::Step>& steps) {
  if (steps.size() != 1 || steps[0].compiled || steps[0].id != StepId::mix) return nullptr;
  const Stage::Format &own = call.stage.source, &other = call.stage.other;
  const float* const args = call.args + steps[0].first_arg;
  const bool alike =
      other.element == own.element && other.planar == own.planar && other.channels == own.channels;
  return alike && args[0] == 1 && args[1] == 0 ? args + 2 : nullptr;
}

// False if the sample needs more than that.
template <int kChannels, class Simd>
bool run_on_bytes(const StageCall& call, AnyGather<kChannels, Simd>& gather,
                  const std::vector<Stage::Step>& steps, const Statistics& statistics) {
  const auto& [stage, sample, args, source, other, target] = call;
  const Stage::Format &from = stage.source, &to = stage.target;
  const int height = sample.count[kY], width = sample.count[kX];
  const auto levelwise = [](const Stage::Step& step) {
    return !step.compiled && is_levelwise(step.id);
  };
  const bool picks = gather.picks();
  const float* const box = pasted_box(call, steps);
  if (!(stage.gather.kind == Gather::copy || picks) || from.element != ElementId::uint8 ||
      to.element != ElementId::uint8 || from.planar != to.planar || to.channels != kChannels ||
      sample.target_size[kY] != height || sample.target_size[kX] != width ||
      !(box || std::all_of(steps.begin(), steps.end(), levelwise))) {
    return false;
  }

  u8 tables[kChannels][kLevels] = {};
  const bool changes = !steps.empty() && !box;
  if (changes) {
    RowBuffer buffer(kChannels, kLevels);
    const Row levels = buffer.row();
    for (int c = 0; c < kChannels; ++c)
      std::iota(levels.channel(c).values, levels.channel(c).values + kLevels, 0);
    for (const Stage::Step& step : steps) {
      apply_step<kChannels>(step, levels, args, {0, 1, &statistics, levels});
    }
    for (int c = 0; c < kChannels; ++c) {
      store_row<uint8, 1>(levels.channel(c), tables[c]);
      if (!from.planar && std::memcmp(tables[c], tables[0], kLevels)) return false;
    }
  }

  const i64 pixel_bytes = column_bytes(from), bytes = width * pixel_bytes;
  for (int plane = 0; plane < (from.planar ? kChannels : 1); ++plane) {
    // Some tables, such as those of invert and posterize, only mask and flip bits.
    const u8* const table = tables[plane];
    const u8 flipped = table[0], kept = table[kLevels - 1] ^ flipped;
    bool masks = true;
    for (int level = 0; level < kLevels; ++level)
      masks &= table[level] == ((level & kept) ^ flipped);
    for (i64 y = 0; y < height; ++y) {
      const i64 source_y = sample.first[kY] + y * sample.direction[kY];
      u8* const row = target + plane * sample.target_plane_bytes + y * sample.target_row_bytes;
      const u8* read = row;
      if (picks) {
        gather.pick(source_y, row);
      } else {
        read = source + plane * sample.source_plane_bytes + leftmost(sample) * pixel_bytes +
               source_y * sample.source_row_bytes;
      }
      if (!picks && sample.direction[kX] < 0) {
        prefetch_row(from, read + 2 * sample.direction[kY] * sample.source_row_bytes, 0, width);
        pixel_bytes == 3 ? Simd::reverse_rgb(read, row, width)
                         : void(std::reverse_copy(read, read + width, row));
        read = row;
      }
      if (!masks) {
        Simd::look_up(table, read, row, bytes);
      } else if (changes) {
#pragma GCC ivdep
        for (i64 i = 0; i < bytes; ++i) row[i] = (read[i] & kept) ^ flipped;
      } else if (read != row) {
        std::memcpy(row, read, bytes);
      }
      if (box && y >= box[0] && y < box[2]) {
        const auto edge = [&](float x) {
          return i64(saturate(std::ceil(x), 0, width)) * pixel_bytes;
        };
        const u8* const pasted =
            other + plane * sample.other_plane_bytes + y * sample.other_row_bytes;
        std::copy(pasted + edge(box[1]), pasted + edge(greater(box[1], box[3])),
                  row + edge(box[1]));
      }
    }
  }
  return true;
}

}  // namespace rocal
