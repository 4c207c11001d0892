// A stage that resamples. `Stage` also gives kFilter and kAntialias.
//
// A block makes a tile of kTileRows by kStageThreads target pixels. It blends source rows into
// shared memory, then each thread blends one column of the tile from there. Taps are summed in the
// CPU's order, whatever the tiling.
#include "hip/stage_io.h"

namespace rocal {

constexpr int kTileRows = 8;
// Source elements of a row in shared memory at once. A wider span takes several chunks.
constexpr int kChunk = 4 * kStageThreads;
// Leaves room to round a chunk's start down to a word.
constexpr int kChunkPixels = (kChunk - 3) / kChannels;

// One axis of a sample's tap tables: a first source position for each written position, then the
// weights, tap by tap, so that neighbouring threads read neighbouring words.
struct TapTable {
  ROCAL_INLINE TapTable(float* tables, const StageSample& sample, int axis)
      : count(sample.count[axis]), taps(sample.taps[axis]) {
    float* words = tables + sample.taps_offset;
    if (axis == kX) words += i64{sample.count[kY]} * (sample.taps[kY] + 1);
    firsts = reinterpret_cast<int*>(words);
    weights = words + count;
  }

  int count, taps;
  int* firsts;
  float* weights;
};

// One block for each axis of each sample.
extern "C" __global__ void __launch_bounds__(kStageThreads)
    weigh_taps(const StageSample* samples, float* tables) {
  const StageSample& sample = samples[blockIdx.x / 2];
  const int axis = blockIdx.x % 2;
  const AxisFilter filter(Stage::kFilter, Stage::kAntialias, sample, axis);
  const TapTable table(tables, sample, axis);
  for (int i = threadIdx.x; i < table.count; i += kStageThreads) {
    const int position = sample.first[axis] + i * sample.direction[axis];
    table.firsts[i] = filter.weigh(position, table.weights + i, table.count);
  }
}

struct alignas(16) Sums {
  float values[4];
};

// Blends four neighbouring elements of the source rows for each row of the tile.
// `load(row, values)` reads them from one source row.
template <class Load>
ROCAL_INLINE void blend_rows(const TapTable& rows, const int (&row_indices)[kTileRows], Load load,
                             Sums (&chunk)[kTileRows][kStageThreads]) {
  Sums sums[kTileRows] = {};
  int firsts[kTileRows];
  ROCAL_UNROLL
  for (int r = 0; r < kTileRows; ++r) firsts[r] = rows.firsts[row_indices[r]];
  for (int k = 0; k < rows.taps; ++k) {
    ROCAL_UNROLL
    for (int r = 0; r < kTileRows; ++r) {
      const float weight = rows.weights[k * rows.count + row_indices[r]];
      float values[4];
      load(firsts[r] + k, values);
      ROCAL_UNROLL
      for (int i = 0; i < 4; ++i) {
        sums[r].values[i] = multiply_add(weight, values[i], sums[r].values[i]);
      }
    }
  }
  ROCAL_UNROLL
  for (int r = 0; r < kTileRows; ++r) chunk[r][threadIdx.x] = sums[r];
}

// Fills the chunk with source columns [left, right), interleaved. Returns where `left` starts in
// it.
ROCAL_INLINE int fill_chunk(const StageSample& sample, const u8* source, const TapTable& rows,
                            const int (&row_indices)[kTileRows], int left, int right,
                            Sums (&chunk)[kTileRows][kStageThreads]) {
  const int elements = (right - left) * kChannels, mine = 4 * threadIdx.x;
  const int row_bytes = sample.source_row_bytes;
  const bool interleaved = !Stage::kSourcePlanar || kChannels == 1;

  // Decoded images take this path: bytes whose rows all start at the same place in a word.
  if (sizeof(Stage::Source::Stored) == 1 && interleaved && row_bytes % 4 == 0) {
    const u8* start = source + left * kChannels;
    const int skipped = reinterpret_cast<u64>(start) & 3;
    const auto load = [=](int row, float (&values)[4]) {
      const u32 word = *reinterpret_cast<const u32*>(start - skipped + mine + i64{row} * row_bytes);
      ROCAL_UNROLL
      for (int i = 0; i < 4; ++i) values[i] = unpack<Stage::Source>(word, i);
    };
    if (mine < skipped + elements) blend_rows(rows, row_indices, load, chunk);
    return skipped;
  }

  const auto load = [&](int row, float (&values)[4]) {
    ROCAL_UNROLL
    for (int i = 0; i < 4; ++i) {
      const int element = lesser(mine + i, elements - 1);
      const i64 offset = source_offset(sample, left + element / kChannels, element % kChannels);
      values[i] = load_element(source + i64{row} * row_bytes + offset);
    }
  };
  if (mine < elements) blend_rows(rows, row_indices, load, chunk);
  return 0;
}

ROCAL_INLINE void make_tile(const StageSample& sample, const float* args, float* tables,
                            const u8* source, u8* target, int tile_y, int tile_x) {
  __shared__ Sums chunk[kTileRows][kStageThreads];
  const TapTable rows(tables, sample, kY), columns(tables, sample, kX);
  // Padding takes the nearest pixel's place in the tables, and drops what it gathers.
  const auto table_index = [&](int axis, int position) {
    return clamp(position - sample.margin[axis], 0, sample.count[axis] - 1);
  };
  int row_indices[kTileRows];
  ROCAL_UNROLL
  for (int r = 0; r < kTileRows; ++r) row_indices[r] = table_index(kY, tile_y + r);

  const int x = tile_x + threadIdx.x, column = table_index(kX, x);
  const bool in_target = x < sample.target_size[kX];
  const int first = columns.firsts[column];
  const int one_end = columns.firsts[table_index(kX, tile_x)];
  const int other_end = columns.firsts[table_index(kX, tile_x + kStageThreads - 1)];
  const int span_right = greater(one_end, other_end) + columns.taps;

  Pixel<kChannels> pixels[kTileRows] = {};
  for (int left = lesser(one_end, other_end); left < span_right; left += kChunkPixels) {
    const int right = lesser(left + kChunkPixels, span_right);
    const int skipped = fill_chunk(sample, source, rows, row_indices, left, right, chunk);
    __syncthreads();
    const int end = in_target ? lesser(columns.taps, right - first) : 0;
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
    const bool content = is_content(sample, kY, y) && is_content(sample, kX, x);
    finish_pixel(sample, args, pixels[r], content, target + y * sample.target_row_bytes, x);
  }
}

// The blocks of one sample stride over its tiles together.
extern "C" __global__ void __launch_bounds__(kStageThreads)
    resample_stage(const StageSample* __restrict__ samples, const float* __restrict__ all_args,
                   const u8* __restrict__ source, u8* __restrict__ target, u64 blocks_per_sample,
                   float* __restrict__ tables) {
  const u32 blocks = blocks_per_sample, index = blockIdx.x / blocks;
  const StageSample& sample = samples[index];
  const u32 across = divide_up(sample.target_size[kX], kStageThreads);
  const u32 tiles = across * divide_up(sample.target_size[kY], kTileRows);
  for (u32 tile = blockIdx.x % blocks; tile < tiles; tile += blocks) {
    make_tile(sample, all_args + index * Stage::kArgs, tables, source + sample.source_offset,
              target + sample.target_offset, tile / across * kTileRows,
              tile % across * kStageThreads);
  }
}

}  // namespace rocal
