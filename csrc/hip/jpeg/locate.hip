// Phase 5: walk the stream from true states, and note the bit at which each block starts.
//
// A thread takes one piece. With restart markers it takes one interval instead, whose state is
// known, so those images skip phases 3 and 4. This is also where damaged data shows.
#include "hip/jpeg/walker.h"

namespace rocal {

// The bits that one thread walks, which are all or part of a restart interval. An image without
// restart markers counts as one interval.
struct Stretch {
  u32 word, end_word;
  State state;
  u32 block;               // The one in progress at the start.
  u32 end_block, end_bit;  // The interval's.
};

// This bit of `unfinished` marks damage. It stays set while the intervals are counted down.
constexpr u32 kSpoilt = 1u << 31;
constexpr u32 kMaxIntervalWords = 1 << 16;  // Bounds one thread's work.

ROCAL_INLINE Stretch piece_stretch(const Job& job, u32 index) {
  if (index >= piece_count(job)) return {};
  const Piece piece = job.array<Piece>(job.image.pieces)[index];
  return {index * kPieceWords, piece_end_word(job, index), piece.start,
          piece.blocks,        job.image.needed_blocks,    job.progress.stream_bits};
}

ROCAL_INLINE Stretch interval_stretch(const Job& job, u32 index) {
  const u32 restarts = job.progress.restarts, blocks = job.image.interval_blocks;
  if (index >= job.image.intervals || index > restarts) return {};
  const u32* starts = job.array<u32>(job.image.interval_starts);
  const u32 start = index == 0 ? 0 : starts[index];
  const u32 end = index == restarts ? job.progress.stream_bits : starts[index + 1];
  return {start / 32,
          lesser(divide_up(end, 32u), start / 32 + kMaxIntervalWords),
          static_cast<State>(start % 32),
          index * blocks,
          lesser((index + 1) * blocks, job.image.needed_blocks),
          end};
}

ROCAL_INLINE void locate_blocks(const Job& job) {
  if (job.progress.unreadable) return;
  const u32 index = job.group * kJpegThreads + threadIdx.x;
  const bool restarts = job.image.interval_blocks;
  const Stretch stretch = restarts ? interval_stretch(job, index) : piece_stretch(job, index);
  const bool needed = stretch.block < stretch.end_block;
  if (!__syncthreads_or(needed)) return;
  const SkipTable* tables = load_skip_tables(job);
  if (!needed) return;

  u32* const starts = job.array<u32>(job.image.block_starts);
  Walker walker(job, tables, stretch.word, stretch.state);
  u32 block = stretch.block;
  if (restarts || index == 0) starts[block] = walker.bit();
  walker.walk(stretch.end_word, [&](bool block_ended) {
    block += block_ended;
    if (block_ended && block < stretch.end_block) starts[block] = walker.bit();
    return block < stretch.end_block;
  });
  if (walker.stumbled()) {
    atomicOr(&job.progress.unfinished, kSpoilt);
  } else if (block == stretch.end_block && walker.bit() <= stretch.end_bit) {
    atomicSub(&job.progress.unfinished, 1u);
  }
}
ROCAL_DECODE_KERNEL(jpeg, locate_blocks, kJpegThreads)

}  // namespace rocal
