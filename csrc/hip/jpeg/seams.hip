// Phase 4: prove that the pieces are in sync, and number their blocks. A group takes one image.
//
// The first piece starts in the true state. So if every piece starts in the state that the previous
// one ends in, all of them are right. This check seldom fails, and then only at a seam between two
// thread groups of phase 3.
#include "hip/jpeg/walker.h"

namespace rocal {

constexpr int kMaxRepairs = 16;
constexpr u32 kStale = ~0u;  // As a piece's count of blocks.

ROCAL_INLINE bool mark_stale_pieces(Piece* pieces, u32 count) {
  bool any = false;
  for (u32 i = threadIdx.x + 1; i < count; i += kJpegThreads) {
    if (pieces[i].start == pieces[i - 1].end) continue;
    pieces[i].start = pieces[i - 1].end;
    pieces[i].blocks = kStale;
    any = true;
  }
  return __syncthreads_or(any);
}

ROCAL_INLINE void join_seams(const Job& job) {
  Piece* const pieces = job.array<Piece>(job.image.pieces);
  const u32 count = piece_count(job);
  const SkipTable* tables = nullptr;
  for (int repairs = 0; mark_stale_pieces(pieces, count); ++repairs) {
    if (repairs == kMaxRepairs) {
      job.progress.unreadable = 1;
      return;
    }
    if (repairs == 0) tables = load_skip_tables(job);
    for (u32 i = threadIdx.x + 1; i < count; i += kJpegThreads) {
      if (pieces[i].blocks == kStale) pieces[i] = walk_piece(job, tables, i, pieces[i].start);
    }
    __syncthreads();
  }

  u32 earlier = 0;
  for (u32 first = 0; first < count; first += kJpegThreads) {
    const u32 i = first + threadIdx.x;
    u32 total;
    const u32 before = sum_before<kJpegThreads>(i < count ? pieces[i].blocks : 0, total);
    if (i < count) pieces[i].blocks = earlier + before;
    earlier += total;
  }
}
ROCAL_DECODE_KERNEL(jpeg, join_seams, kJpegThreads)

}  // namespace rocal
