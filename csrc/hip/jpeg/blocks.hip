// Phase 7: decode the blocks that the window needs into planes of samples. A thread takes one block
// from its bits to its 64 samples, so coefficients never reach global memory.
#include "hip/jpeg/dc.hip"
#include "hip/jpeg/planes.h"

namespace rocal {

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
  load_quantizers(job.file, component, tables.quantizers);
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
    coefficients[position * kBlockThreads] =
        dequantize(quantized, tables.quantizers[position], energy);
  };
  store(0, dc);
  StreamReader reader(job.stream(), bit);
  for (u32 position = 0; position < 63;) {
    const u32 next = reader.next();
    const Symbol symbol = decode(tables.symbols, tables.code, next, true);
    position += symbol.advance();
    // The end of a block has the value 0. libjpeg too keeps a run past the end in the last place.
    store(lesser(position, 63u), symbol.value(next));
    reader.skip(symbol.bits());
  }
  return energy;
}

ROCAL_INLINE void decode_blocks(const Job& job) {
  constexpr Zigzag kZigzag;
  __shared__ BlockTables tables;
  __shared__ uint4 coefficient_vectors[8 * kBlockThreads];
  if (job.progress.unfinished) return;
  const WindowBlock place(job.image, job.group);
  const JpegComponent& component = job.image.components[place.c];
  const u32 number =
      block_number(job.image, component, component.first_block[kY] + (place.needed ? place.y : 0),
                   component.first_block[kX] + place.x);
  const u32 bit = job.array<u32>(job.image.block_starts)[number];
  const int dc = dc_of(job, component, number);
  load_block_tables(job, component, tables);
  ROCAL_UNROLL
  for (int i = 0; i < 8; ++i)
    coefficient_vectors[i * kBlockThreads + threadIdx.x] = uint4{0, 0, 0, 0};
  __syncthreads();
  if (!place.needed) return;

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
  transform_into(job.array<u8>(component.plane), place, block);
}
ROCAL_DECODE_KERNEL(jpeg, decode_blocks, kBlockThreads)

}  // namespace rocal
