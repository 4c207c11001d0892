// What every phase of the progressive JPEG decoder is given.
#pragma once

#include "hip/decoder.h"
#include "ops/progressive_image.h"

namespace rocal {

// Each scan is `unfinished` until its last block has been read.
struct Job : DecodeJob<ProgressiveImage, GpuProgress> {
  ROCAL_INLINE const ProgressiveScan& scan(u32 number) const {
    return reinterpret_cast<const ProgressiveScan*>(details)[number];
  }
  // Streams are no longer than the data in the file, so they can keep its places.
  ROCAL_INLINE u32* stream(u32 number) const {
    return array<u32>(image.streams) + scan(number).start / 4;
  }
  ROCAL_INLINE u32& stream_bits(u32 number) const { return array<u32>(image.stream_bits)[number]; }

  // One thread calls this, with the bit after the scan's last block. Only padding may follow that.
  ROCAL_INLINE void finish_scan(u32 number, u32 bit) const {
    if (stream_bits(number) - bit < 8) {
      atomicSub(&progress.unfinished, 1u);
    } else {
      progress.irregular = 1;
    }
  }
};

}  // namespace rocal
