// Phase 8: upsample the planes, convert their colours and write the window upright.
#include "hip/jpeg/color.h"
#include "hip/jpeg/phase.h"

namespace rocal {

ROCAL_INLINE void write_pixels(const Job& job) {
  if (!job.progress.unfinished) write_patch(job.image, job.group, job.scratch, job.target);
}
ROCAL_DECODE_KERNEL(jpeg, write_pixels, kJpegThreads)

}  // namespace rocal
