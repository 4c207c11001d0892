// From a block's coefficients to its samples in a plane, for the baseline and the progressive
// decoder. A thread takes one block.
#pragma once

#include "hip/jpeg/idct.h"
#include "hip/words.h"
#include "ops/jpeg_image.h"

namespace rocal {

// libjpeg-turbo's transform has 16-bit sums, which cannot overflow while the squares of a block's
// coefficients add up to less than this. Samples from 0 to 255 reach about a quarter of it.
constexpr u32 kMaxEnergy = 2000 * 2000;

// The calling thread's block, among those that the window needs.
struct WindowBlock {
  ROCAL_INLINE WindowBlock(const JpegFrame& frame, u32 group) : c(frame.component_count - 1) {
    while (frame.components[c].first_group > group) --c;
    const JpegComponent& component = frame.components[c];
    index = (group - component.first_group) * kBlockThreads + threadIdx.x;
    across = component.blocks[kX], y = index / across, x = index - y * across;
    needed = y < component.blocks[kY];
  }

  int c;  // Its component, which is that of the whole group.
  u32 index, across, y, x;
  bool needed;  // A component's last group has spare threads.
};

// The group reads a component's table, in zigzag order. The caller synchronises.
ROCAL_INLINE void load_quantizers(const u8* file, const JpegComponent& component, int* quantizers) {
  if (const u32 i = threadIdx.x; i < 64) {
    const u8* table = file + component.quantization_at;
    const bool wide = table[0] >> 4;
    quantizers[i] = wide ? table[1 + 2 * i] << 8 | table[2 + 2 * i] : table[1 + i];
  }
}

// Adds the result's square to `energy`. The limits keep that sum from overflowing.
ROCAL_INLINE int dequantize(int quantized, int quantizer, u32& energy) {
  const int value = clamp(quantized * quantizer, -4096, 4096);
  energy += value * value;
  return value;
}

ROCAL_INLINE void transform_into(u8* plane, const WindowBlock& place, int (&coefficients)[64]) {
  idct(coefficients);
  uint2* const rows = reinterpret_cast<uint2*>(plane) + (8 * place.y * place.across + place.x);
  ROCAL_UNROLL
  for (int row = 0; row < 8; ++row) {
    const int* const levels = coefficients + 8 * row;
    rows[row * place.across] = uint2{pack_levels(levels), pack_levels(levels + 4)};
  }
}

}  // namespace rocal
