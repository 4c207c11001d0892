// A stage that resamples.
//
// A block makes a tile of kTileRows by kStageThreads target pixels. It blends source rows into
// shared memory, then each thread blends one column of the tile from there. Taps are summed in the
// CPU's order, whatever the tiling.
#include "hip/stage_io.h"

namespace rocal {

constexpr int kTileRows = 8;
constexpr int kRowsAtOnce = 4;  // More would keep more loads in flight, but fewer threads.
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

// The place in a tap table of a target position. Padding borrows the nearest pixel's.
ROCAL_INLINE int table_index(const StageSample& sample, int axis, int position) {
  return clamp(position - sample.margin[axis], 0, sample.count[axis] - 1);
}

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
ROCAL_INLINE int fill_chunk(const Turn& turn, const TapTable& rows, int tile_y, int left, int right,
                            Sums (&chunk)[kTileRows][kStageThreads]) {
  const StageSample& sample = turn.sample;
  const u8* const source = turn.source;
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
        values[i] = turn.load(row, left + element / kChannels, element % kChannels);
      }
    };
    if (mine < elements) blend_rows(sample, rows, tile_y, load, chunk);
    return 0;
  }
}

ROCAL_INLINE void make_tile(const Turn& turn, float* tables, int tile_y, int tile_x) {
  const StageSample& sample = turn.sample;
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
    const int skipped = fill_chunk(turn, rows, tile_y, left, right, chunk);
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
    turn.finish(pixels[r], y, x);
  }
}

extern "C" __global__ void __launch_bounds__(kStageThreads, 4)
    resample_stage(ROCAL_STAGE_PARAMETERS, float* __restrict__ tables) {
  const Turn turn = ROCAL_TURN;
  const u32 across = divide_up(turn.sample.target_size[kX], kStageThreads);
  const u32 tiles = across * divide_up(turn.sample.target_size[kY], kTileRows);
  for (u32 tile = turn.block; tile < tiles; tile += turn.blocks) {
    make_tile(turn, tables, tile / across * kTileRows, tile % across * kStageThreads);
  }
}

}  // namespace rocal
