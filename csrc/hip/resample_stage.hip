// A stage that resamples.
//
// A block makes a tile of kTileRows by kStageThreads target pixels. It blends source rows into
// shared memory, then each thread blends one column of the tile from there. Taps are summed in the
// CPU's order, whatever the tiling.
#include "hip/tap_tables.hip"

namespace rocal {

constexpr int kTileRows = 8;
constexpr int kRowsAtOnce = 4;  // More would keep more loads in flight, but fewer threads.
// Source elements of a row in shared memory at once. A wider span takes several chunks.
constexpr int kChunk = 4 * kStageThreads;
// Leaves room to round a chunk's start down to a word.
constexpr int kChunkPixels = (kChunk - 3) / kChannels;

struct alignas(16) Sums {
  float values[4];
};

// Blends four neighbouring elements of the source rows for each row of the tile.
// `load(row, values)` reads them from one source row.
template <class Load>
ROCAL_INLINE void blend_rows(const StageSample& sample, const TapTable& rows, int tile_y, Load load,
                             Sums (&chunk)[kTileRows][kStageThreads]) {
  ROCAL_KEEP_ROLLED
  for (int top = 0; top < kTileRows; top += kRowsAtOnce) {
    Sums sums[kRowsAtOnce] = {};
    u32 indices[kRowsAtOnce], firsts[kRowsAtOnce];
    ROCAL_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) {
      indices[r] = table_index(sample, kY, tile_y + top + r);
      firsts[r] = rows.firsts[indices[r]];
    }
    ROCAL_KEEP_ROLLED
    for (int k = 0; k < rows.taps; ++k) {
      ROCAL_UNROLL
      for (int r = 0; r < kRowsAtOnce; ++r) {
        const float weight = rows.weights[k * rows.count + indices[r]];
        float values[4];
        load(firsts[r] + k, values);
        ROCAL_UNROLL
        for (int i = 0; i < 4; ++i) {
          sums[r].values[i] = multiply_add(weight, values[i], sums[r].values[i]);
        }
      }
    }
    ROCAL_UNROLL
    for (int r = 0; r < kRowsAtOnce; ++r) chunk[top + r][threadIdx.x] = sums[r];
  }
}

// Fills the chunk with source columns [left, right), interleaved. Returns where `left` starts.
ROCAL_INLINE int fill_chunk(const BlockWork& work, const TapTable& rows, int tile_y, int left,
                            int right, Sums (&chunk)[kTileRows][kStageThreads]) {
  const StageSample& sample = work.sample;
  const u8* const source = work.source;
  const int elements = (right - left) * kChannels, mine = 4 * threadIdx.x;
  const u32 row_bytes = sample.source_row_bytes;
  constexpr bool kInterleaved = !Stage::Source::kPlanar || kChannels == 1;

  // Decoded images take this path: bytes whose rows all start at the same place in a word.
  if constexpr (sizeof(Stage::Source::Stored) == 1 && kInterleaved && Stage::kSourcePadded) {
    const int skipped = reinterpret_cast<u64>(source + left * kChannels) & 3;
    const u8* start = source + (left * kChannels - skipped + mine);
    const auto load = [=](u32 row, float (&values)[4]) {
      const u32 word = *reinterpret_cast<const u32*>(start + u64{row} * row_bytes);
      ROCAL_UNROLL
      for (int i = 0; i < 4; ++i) values[i] = unpack<Stage::Source::Element>(word, i);
    };
    if (mine < skipped + elements) blend_rows(sample, rows, tile_y, load, chunk);
    return skipped;
  } else {
    const auto load = [&](u32 row, float (&values)[4]) {
      ROCAL_UNROLL
      for (int i = 0; i < 4; ++i) {
        const int element = lesser(mine + i, elements - 1);
        values[i] = work.load(row, left + element / kChannels, element % kChannels);
      }
    };
    if (mine < elements) blend_rows(sample, rows, tile_y, load, chunk);
    return 0;
  }
}

ROCAL_INLINE void make_tile(const BlockWork& work, float* tables, int tile_y, int tile_x) {
  const StageSample& sample = work.sample;
  __shared__ Sums chunk[kTileRows][kStageThreads];
  const TapTable rows(tables, sample, kY), columns(tables, sample, kX);
  const int x = tile_x + threadIdx.x, column = table_index(sample, kX, x);
  const bool in_target = x < sample.target_size[kX];
  const int first = columns.firsts[column];
  const int one_end = columns.firsts[table_index(sample, kX, tile_x)];
  const int other_end = columns.firsts[table_index(sample, kX, tile_x + kStageThreads - 1)];
  const int span_right = greater(one_end, other_end) + columns.taps;

  Pixel<kChannels> pixels[kTileRows] = {};
  for (int left = lesser(one_end, other_end); left < span_right; left += kChunkPixels) {
    const int right = lesser(left + kChunkPixels, span_right);
    const int skipped = fill_chunk(work, rows, tile_y, left, right, chunk);
    __syncthreads();
    const int end = in_target ? lesser(columns.taps, right - first) : 0;
    ROCAL_KEEP_ROLLED
    for (int k = greater(left - first, 0); k < end; ++k) {
      const float weight = columns.weights[k * columns.count + column];
      const float* tap = reinterpret_cast<float*>(chunk) + skipped + (first + k - left) * kChannels;
      ROCAL_UNROLL
      for (int r = 0; r < kTileRows; ++r) {
        ROCAL_UNROLL
        for (int c = 0; c < kChannels; ++c) {
          pixels[r][c] = multiply_add(weight, tap[r * kChunk + c], pixels[r][c]);
        }
      }
    }
    __syncthreads();
  }

  if (!in_target) return;
  ROCAL_UNROLL
  for (int r = 0; r < kTileRows; ++r) {
    const int y = tile_y + r;
    if (y >= sample.target_size[kY]) break;
    work.finish(pixels[r], y, x);
  }
}

extern "C" __global__ void __launch_bounds__(kStageThreads, 4)
    resample_stage(ROCAL_STAGE_PARAMETERS, float* __restrict__ tables) {
  const BlockWork work = ROCAL_BLOCK_WORK;
  const u32 across = divide_up(work.sample.target_size[kX], kStageThreads);
  const u32 tiles = across * divide_up(work.sample.target_size[kY], kTileRows);
  for (u32 tile = work.block; tile < tiles; tile += work.blocks) {
    make_tile(work, tables, tile / across * kTileRows, tile % across * kStageThreads);
  }
}

}  // namespace rocal
