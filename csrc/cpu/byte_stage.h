// A shortcut for a sample whose bytes are only moved, or all changed by one table. The table comes
// from running the stage's own steps on every level, so no bit differs.
#pragma once

#include <cstring>
#include <numeric>

#include "cpu/rows.h"

namespace rocal {

// False if the sample needs more than that.
template <int kChannels, class Simd>
bool run_on_bytes(const StageCall& call, const std::vector<Stage::Step>& steps,
                  const Statistics& statistics) {
  const auto& [stage, sample, args, source, other, target] = call;
  const Stage::Format &from = stage.source, &to = stage.target;
  const int height = sample.count[kY], width = sample.count[kX];
  const auto levelwise = [](const Stage::Step& step) {
    return !step.compiled && is_levelwise(step.id);
  };
  if (stage.gather.kind != Gather::copy || from.element != ElementId::uint8 ||
      to.element != ElementId::uint8 || from.planar != to.planar || to.channels != kChannels ||
      sample.target_size[kY] != height || sample.target_size[kX] != width ||
      !std::all_of(steps.begin(), steps.end(), levelwise)) {
    return false;
  }

  u8 tables[kChannels][kLevels] = {};
  if (!steps.empty()) {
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
      const u8* read = source + plane * sample.source_plane_bytes + leftmost(sample) * pixel_bytes +
                       (sample.first[kY] + y * sample.direction[kY]) * sample.source_row_bytes;
      u8* const row = target + plane * sample.target_plane_bytes + y * sample.target_row_bytes;
      if (sample.direction[kX] < 0) {
        prefetch_row(from, read + 2 * sample.direction[kY] * sample.source_row_bytes, 0, width);
        pixel_bytes == 3 ? Simd::reverse_rgb(read, row, width)
                         : void(std::reverse_copy(read, read + width, row));
        read = row;
      }
      if (!masks) {
        Simd::look_up(table, read, row, bytes);
      } else if (!steps.empty()) {
#pragma GCC ivdep
        for (i64 i = 0; i < bytes; ++i) row[i] = (read[i] & kept) ^ flipped;
      } else if (read != row) {
        std::memcpy(row, read, bytes);
      }
    }
  }
  return true;
}

}  // namespace rocal
