// A stage that warps. Its gather's arguments are the fill for each channel, then the map's.
#include "hip/group_stage.h"

namespace rocal {

struct Warping {
  static ROCAL_INLINE void pixel(const Turn& turn, int y, int x, Pixel<kChannels>& pixel) {
    constexpr bool kLinear = Stage::kFilter != Filter::nearest;
    const float* const fill = turn.args + Stage::kGatherArg;
    const int height = turn.sample.source_size[kY], width = turn.sample.source_size[kX];
    const Point point = Stage::map(y, x, height, width, fill + kChannels);
    const WarpTaps taps = WarpTaps::at(point, kLinear, height, width);
    ROCAL_UNROLL
    for (int c = 0; c < kChannels; ++c) {
      const u8* const channel = turn.source + turn.source_offset(0, c);
      const auto corner = [&](int i) {
        const u32 offset = taps.offset(i, Stage::kEdges, height, width,
                                       turn.sample.source_row_bytes, turn.source_offset(1, 0));
        return offset == kOutside ? fill[c] : load_element<Stage::Source>(channel + offset);
      };
      pixel[c] = kLinear ? taps.blend(corner(0), corner(1), corner(2), corner(3)) : corner(0);
    }
  }

  static ROCAL_INLINE void group(const Turn& turn, int y, int x, Group& pixels) {
    ROCAL_UNROLL
    for (int i = 0; i < kGroup; ++i) pixel(turn, y, x + i * turn.sample.direction[kX], pixels[i]);
  }
};

extern "C" __global__ void __launch_bounds__(kStageThreads) warp_stage(ROCAL_STAGE_PARAMETERS) {
  make_groups<Warping>(ROCAL_TURN);
}

}  // namespace rocal
