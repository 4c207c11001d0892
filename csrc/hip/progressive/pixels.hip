// Phase 4: apply the inverse DCT to the blocks that the window needs, and turn them into pixels,
// with the baseline decoder's code.
#include "hip/jpeg/color.h"
#include "hip/jpeg/planes.h"
#include "hip/progressive/coefficients.h"

namespace rocal {

ROCAL_INLINE void transform_blocks(const Job& job) {
  constexpr Zigzag kZigzag;
  __shared__ int quantizers[64];
  const WindowBlock place(job.image, job.group);
  const JpegComponent& component = job.image.components[place.c];
  load_quantizers(job.file, component, quantizers);
  __syncthreads();
  if (!place.needed) return;

  const uint4* const vectors =
      job.array<uint4>(job.image.coded[place.c].coefficients) + 8 * i64{place.index};
  int block[64];
  u32 energy = 0;
  ROCAL_UNROLL
  for (int i = 0; i < 8; ++i) {
    const uint4 vector = vectors[i];
    const u32 pairs[4] = {vector.x, vector.y, vector.z, vector.w};
    ROCAL_UNROLL
    for (int k = 8 * i; k < 8 * i + 8; ++k) {
      const u16 kept = pairs[k / 2 % 4] >> k % 2 * 16;
      const int size = kept % kNegative, value = k == 0             ? i16(kept)
                                                 : kept & kNegative ? -size
                                                                    : size;
      block[kZigzag.natural[k]] = dequantize(value, quantizers[k], energy);
    }
  }
  if (energy > kMaxEnergy) {
    job.progress.irregular = 1;
  } else {
    transform_into(job.array<u8>(component.plane), place, block);
  }
}
ROCAL_DECODE_KERNEL(progressive, transform_blocks, kBlockThreads)

ROCAL_INLINE void write_pixels(const Job& job) {
  write_patch(job.image, job.group, job.scratch, job.target);
}
ROCAL_DECODE_KERNEL(progressive, write_pixels, kJpegThreads)

}  // namespace rocal
