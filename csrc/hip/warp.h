// Warps one pixel. The gather's arguments are the fill for each channel, then the map's.
#pragma once

#include "hip/stage_io.h"

namespace rocal {

constexpr bool kLinearWarp = Stage::kFilter == Filter::triangle;

ROCAL_INLINE auto warp_taps(const BlockWork& work, int y, int x) {
  const int height = work.sample.source_size[kY], width = work.sample.source_size[kX];
  const float* const map_args = work.args + Stage::kGatherArg + kImageChannels;
  const u8* const table = work.other + y * work.sample.other_row_bytes;
  const Point point = Stage::map(y, x, height, width, map_args, table);
  if constexpr (Stage::kFilter == Filter::cubic) {
    return CubicTaps::at(point, height, width);
  } else {
    return WarpTaps::at(point, kLinearWarp, height, width);
  }
}

ROCAL_INLINE float warp_channel(const BlockWork& work, const WarpTaps& taps, int c) {
  const StageSample& sample = work.sample;
  const float* const fill = work.args + Stage::kGatherArg;
  const u8* const channel = work.source + work.source_offset(0, c);
  const auto corner = [&](int i) {
    const u32 offset = taps.offset(i, Stage::kEdges, sample.source_size[kY], sample.source_size[kX],
                                   sample.source_row_bytes, work.source_offset(1, 0));
    return offset == kOutside ? fill[c] : load_element<Stage::Source>(channel + offset);
  };
  return kLinearWarp ? taps.blend(corner(0), corner(1), corner(2), corner(3)) : corner(0);
}

ROCAL_INLINE float warp_channel(const BlockWork& work, const CubicTaps& taps, int c) {
  if (!taps.inside) return work.args[Stage::kGatherArg + c];
  const StageSample& sample = work.sample;
  const u8* const channel = work.source + work.source_offset(0, c);
  return taps.blend([&](int k, int j) {
    const u32 offset = taps.offset(k, j, sample.source_size[kY], sample.source_size[kX],
                                   sample.source_row_bytes, work.source_offset(1, 0));
    return load_element<Stage::Source>(channel + offset);
  });
}

}  // namespace rocal
