// Phase 7: decode the blocks that the window needs into planes of samples. A thread takes one block
// from its bits to its 64 samples, so coefficients never reach global memory.
#include "hip/jpeg/dc.hip"
#include "hip/jpeg/idct.h"
#include "hip/words.h"

namespace rocal {

// libjpeg-turbo's transform has 16-bit sums, which cannot overflow while the squares of a block's
// coefficients add up to less than this. Samples from 0 to 255 reach about a quarter of it.
constexpr u32 kMaxEnergy = 2000 * 2000;

struct BlockTables {
  alignas(16) u32 symbols[kLookupSize];
  CanonicalCode code;
  int quantizers[64];  // In zigzag order.
};

ROCAL_INLINE void load_block_tables(const Job& job, const JpegComponent& component,
                                    BlockTables& tables) {
  const int ac = 2 * component.pair + 1;
  copy_vectors<kBlockThreads>(tables.symbols, job.tables().symbols[ac], sizeof tables.symbols);
  copy_vectors<kBlockThreads>(&tables.code, &job.tables().skips[ac].code, sizeof tables.code);
  if (const u32 i = threadIdx.x; i < 64) {
    const u8* table = job.file + component.quantization_at;
    const bool wide = table[0] >> 4;
    tables.quantizers[i] = wide ? table[1 + 2 * i] << 8 | table[2 + 2 * i] : table[1 + i];
  }
}

// The number in file order of the component's block at (y, x).
ROCAL_INLINE u32 block_number(const JpegImage& image, const JpegComponent& component, u32 y,
                              u32 x) {
  const u32 down = component.sampling_log2[kY], across = component.sampling_log2[kX];
  const u32 mcu = (y >> down) * image.mcus_across + (x >> across);
  const u32 slot = (y % (1u << down) << across) + x % (1u << across);
  return mcu * image.mcu_blocks + component.first_slot + slot;
}

// Writes a block's dequantised coefficients, in zigzag order and kBlockThreads apart, over zeros.
// Returns the sum of their squares.
ROCAL_INLINE u32 read_coefficients(const Job& job, const BlockTables& tables, u32 bit, int dc,
                                   i16* coefficients) {
  u32 energy = 0;
  const auto store = [&](u32 position, int quantized) {
    const int value = clamp(quantized * tables.quantizers[position], -4096, 4096);
    coefficients[position * kBlockThreads] = value;
    energy += value * value;
  };
  store(0, dc);
  const u32* words = job.stream() + bit / 32;
  u32 first = words[0], second = words[1], third = words[2];  // Loaded a word before it is needed.
  for (u32 position = 0; position < 63;) {
    const u32 next = peek(first, second, bit);
    const Symbol symbol = decode(tables.symbols, tables.code, next, true);
    position += symbol.advance();
    // The end of a block has the value 0. libjpeg too keeps a run past the end in the last place.
    store(lesser(position, 63u), symbol.value(next));
    if ((bit ^ (bit + symbol.bits())) & 32) first = second, second = third, third = (++words)[2];
    bit += symbol.bits();
  }
  return energy;
}

ROCAL_INLINE void decode_blocks(const Job& job) {
  constexpr Zigzag kZigzag;
  __shared__ BlockTables tables;
  __shared__ uint4 coefficient_vectors[8 * kBlockThreads];
  if (job.progress.unlocated) return;
  const JpegComponent* components = job.image.components;
  int c = job.image.component_count - 1;
  while (components[c].first_group > job.group) --c;
  const JpegComponent& component = components[c];
  const u32 index = (job.group - component.first_group) * kBlockThreads + threadIdx.x;
  const u32 across = component.blocks[kX], y = index / across, x = index - y * across;
  const bool needed = y < component.blocks[kY];

  const u32 number =
      block_number(job.image, component, component.first_block[kY] + (needed ? y : 0),
                   component.first_block[kX] + x);
  const u32 bit = job.array<u32>(job.image.block_starts)[number];
  const int dc = dc_of(job, component, number);
  load_block_tables(job, component, tables);
  ROCAL_UNROLL
  for (int i = 0; i < 8; ++i)
    coefficient_vectors[i * kBlockThreads + threadIdx.x] = uint4{0, 0, 0, 0};
  __syncthreads();
  if (!needed) return;

  // Two 16-bit columns share a bank, so neighbouring threads take every other one.
  const u32 column = 2 * threadIdx.x % kBlockThreads + 2 * threadIdx.x / kBlockThreads;
  i16* const coefficients = reinterpret_cast<i16*>(coefficient_vectors) + column;
  if (read_coefficients(job, tables, bit, dc, coefficients) > kMaxEnergy) {
    job.progress.irregular = 1;
    return;
  }
  int block[64];
  ROCAL_UNROLL
  for (int i = 0; i < 64; ++i) block[kZigzag.natural[i]] = coefficients[i * kBlockThreads];
  idct(block);

  uint2* const rows = job.array<uint2>(component.plane) + (8 * y * across + x);
  ROCAL_UNROLL
  for (int row = 0; row < 8; ++row) {
    rows[row * across] = uint2{pack_levels(block + 8 * row), pack_levels(block + 8 * row + 4)};
  }
}
ROCAL_JPEG_KERNEL(decode_blocks, kBlockThreads)

}  // namespace rocal
