// Fills the part of a sample's target that lies around its picture.
#pragma once

#include <cstring>

#include "cpu/stage/rows.h"

namespace rocal {

// One row of one plane of the target, if it were all padding.
inline std::vector<u8> padding_row(const StageCall& call, int plane) {
  const Stage::Format& format = call.stage.target;
  const i64 pixel_bytes = column_bytes(format);
  std::vector<u8> row(call.sample.target_size[kX] * pixel_bytes);
  with_element(format.element, [&](auto element) {
    auto* const pixel = reinterpret_cast<typename decltype(element)::Stored*>(row.data());
    for (int c = 0; c < interleaved_channels(format); ++c) {
      pixel[c] = element.store(call.args[plane + c]);
    }
  });
  for (size_t done = pixel_bytes; done < row.size(); done *= 2) {
    std::memcpy(&row[done], row.data(), std::min(done, row.size() - done));
  }
  return row;
}

inline void write_padding(const StageCall& call) {
  const StageSample& sample = call.sample;
  const Stage::Format& format = call.stage.target;
  if (std::equal(sample.count, sample.count + 2, sample.target_size)) return;
  const i64 left = sample.margin[kX] * column_bytes(format);
  const i64 right = left + sample.count[kX] * column_bytes(format);
  for (int plane = 0; plane < (format.planar ? format.channels : 1); ++plane) {
    const std::vector<u8> padding = padding_row(call, plane);
    for (int y = 0; y < sample.target_size[kY]; ++y) {
      u8* const row = target_row(call, plane, y);
      const bool has_picture = u32(y - sample.margin[kY]) < u32(sample.count[kY]);
      std::memcpy(row, padding.data(), has_picture ? left : padding.size());
      if (has_picture) std::memcpy(row + right, padding.data(), padding.size() - right);
    }
  }
}

}  // namespace rocal
