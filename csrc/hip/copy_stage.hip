// A stage that only copies: crop, flip, steps, layout, dtype and padding in one pass.
#include "hip/group_stage.h"

namespace rocal {

struct Copying {
  static ROCAL_INLINE void pixel(const Turn& turn, int y, int x, Pixel<kChannels>& pixel) {
    ROCAL_UNROLL
    for (int c = 0; c < kChannels; ++c) pixel[c] = turn.load(y, x, c);
  }

  static ROCAL_INLINE void group(const Turn& turn, int y, int x, Group& pixels) {
    const StageSample& sample = turn.sample;
    load_group<Stage::Source>(turn.source + y * sample.source_row_bytes, sample.source_plane_bytes,
                              x, sample.direction[kX] < 0, pixels);
  }
};

extern "C" __global__ void __launch_bounds__(kStageThreads) copy_stage(ROCAL_STAGE_PARAMETERS) {
  make_groups<Copying>(ROCAL_TURN);
}

}  // namespace rocal
