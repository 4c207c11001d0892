// A stage that only copies: crop, flip, steps, layout, dtype and padding in one pass.
#include "hip/group_stage.h"

namespace rocal {

struct Copying {
  static ROCAL_INLINE void pixel(const BlockWork& work, int y, int x, Pixel<kChannels>& pixel) {
    ROCAL_UNROLL
    for (int c = 0; c < kChannels; ++c) pixel[c] = work.load(y, x, c);
  }

  static ROCAL_INLINE void group(const BlockWork& work, int y, int x, Group& pixels) {
    const StageSample& sample = work.sample;
    load_group<Stage::Source>(work.source + y * sample.source_row_bytes, sample.source_plane_bytes,
                              x, sample.direction[kX] < 0, pixels);
  }
};

extern "C" __global__ void __launch_bounds__(kStageThreads) copy_stage(ROCAL_STAGE_PARAMETERS) {
  make_groups<Copying>(ROCAL_BLOCK_WORK);
}

}  // namespace rocal
