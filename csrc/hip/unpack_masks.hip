// Unpacks masks from one bit per pixel to one byte per pixel. They are uploaded as bits, because as
// bytes they would saturate the bus.
#include "ops/portable.h"

namespace rocal {

constexpr int kUnpackThreads = 256;

struct PackedMask {
  u8* target;
  i64 offset;  // Of its bits, the first pixel's lowest.
  i64 pixels;
};

ROCAL_INLINE u32 four_pixels(u32 bits) { return (bits & 15) * 0x00204081u & 0x01010101u; }

// The blocks of a mask stride over it. A thread writes 16 pixels, as one aligned store if it can.
extern "C" __global__ void __launch_bounds__(kUnpackThreads)
    unpack_masks(const PackedMask* __restrict__ masks, const u8* __restrict__ all_bits,
                 u64 blocks_per_mask) {
  const u32 blocks = blocks_per_mask;
  const PackedMask mask = masks[blockIdx.x / blocks];
  const u8* const bits = all_bits + mask.offset;
  const i64 lead = reinterpret_cast<u64>(mask.target) % 16;
  const i64 thread = blockIdx.x % blocks * kUnpackThreads + threadIdx.x;
  for (i64 first = 16 * thread - lead; first < mask.pixels;
       first += 16 * i64{blocks} * kUnpackThreads) {
    if (first < 0 || first + 16 > mask.pixels) {
      for (i64 i = greater<i64>(first, 0); i < lesser<i64>(first + 16, mask.pixels); ++i) {
        mask.target[i] = bits[i / 8] >> i % 8 & 1;
      }
      continue;
    }
    const u8* const own = bits + first / 8;
    const u32 run = (own[0] | own[1] << 8 | own[2] << 16) >> first % 8;
    *reinterpret_cast<uint4*>(mask.target + first) = {
        four_pixels(run), four_pixels(run >> 4), four_pixels(run >> 8), four_pixels(run >> 12)};
  }
}

}  // namespace rocal
