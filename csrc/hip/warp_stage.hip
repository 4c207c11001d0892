// A stage that warps.
#include "hip/group_stage.h"
#include "hip/warp.h"

namespace rocal {

struct Warping {
  static ROCAL_INLINE void pixel(const BlockWork& work, int y, int x, Pixel<kChannels>& pixel) {
    const auto taps = warp_taps(work, y, x);
    ROCAL_UNROLL
    for (int c = 0; c < kChannels; ++c) pixel[c] = warp_channel(work, taps, c);
  }

  static ROCAL_INLINE void group(const BlockWork& work, int y, int x, Group& pixels) {
    ROCAL_UNROLL
    for (int i = 0; i < kGroup; ++i) pixel(work, y, x + i * work.sample.direction[kX], pixels[i]);
  }
};

extern "C" __global__ void __launch_bounds__(kStageThreads) warp_stage(ROCAL_STAGE_PARAMETERS) {
  make_groups<Warping>(ROCAL_BLOCK_WORK);
}

}  // namespace rocal
