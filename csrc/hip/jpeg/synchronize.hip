// Phase 3: find the decoder's true state at the start of each piece.
//
// Every thread walks its piece from a guess. A Huffman decoder that starts out of sync soon falls
// into sync by chance, so most pieces end in the true state all the same. Each round then walks
// again the pieces whose start differs from the end of the piece before, until none does.
#include "hip/jpeg/walker.h"

namespace rocal {

// Photographs take a few rounds. Pure noise, and large flat areas, take one for every piece.
constexpr int kMaxRounds = 48;

ROCAL_INLINE void synchronize(const Job& job) {
  __shared__ Piece pieces[kJpegThreads];
  __shared__ u32 stale[kJpegThreads], stale_counts[2];
  const u32 me = threadIdx.x, first = job.group * kGroupPieces;
  const u32 lead = job.group == 0 ? 0 : kLeadPieces;
  if (first + lead >= piece_count(job)) return;
  const u32 count = lesser<u32>(piece_count(job) - first, kJpegThreads);
  pieces[me].start = 0;
  stale[me] = me;
  if (me < 2) stale_counts[me] = 0;
  const SkipTable* tables = load_skip_tables(job);

  // The pieces that must be walked again go to the first threads, so that the other warps can stay
  // idle.
  u32 stale_count = count;
  for (int round = 1;; ++round) {
    if (me < stale_count) {
      const u32 index = stale[me];
      pieces[index] = walk_piece(job, tables, first + index, pieces[index].start);
    }
    __syncthreads();
    if (round == kMaxRounds) break;
    if (me > 0 && me < count && pieces[me].start != pieces[me - 1].end) {
      pieces[me].start = pieces[me - 1].end;
      stale[atomicAdd(&stale_counts[round % 2], 1u)] = me;
    }
    if (me == 0) stale_counts[1 - round % 2] = 0;
    __syncthreads();
    stale_count = stale_counts[round % 2];
    if (stale_count == 0) break;
  }
  if (me >= lead && me < count) job.array<Piece>(job.image.pieces)[first + me] = pieces[me];
}
ROCAL_DECODE_KERNEL(jpeg, synchronize, kJpegThreads)

}  // namespace rocal
