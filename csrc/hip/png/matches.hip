// Phase 3: copy the matches. A group takes one image, a tile of its bytes at a time.
//
// A match may copy bytes that are copies themselves. So each byte of a tile notes how far back its
// source lies, and adds its source's distance to its own, until all lead to bytes that are final:
// plain ones, or those before the tile. Each round halves every chain.
#include "hip/png/phase.h"
#include "hip/words.h"

namespace rocal {

constexpr int kOwnCells = 32, kCells = kOwnCells * kInflateThreads;  // One word of marks a thread.
// The matches that start in a tile are copied whole, so it has cells beyond its end.
constexpr u32 kTileWords = (kCells - kLongestMatch) / 32;

// Notes the distances for the matches that start at these marks. False if one reaches too far back.
ROCAL_INLINE bool note_distances(const u8* inflated, u32 tile, u32 marks, u16* distances) {
  for (; marks; marks &= marks - 1) {
    const u32 first = 32 * threadIdx.x + __ffs(marks) - 1;
    const Match match = Match::unpack(load_word(inflated + tile + first));
    if (match.distance > tile + first) return false;
    // A match that overlaps itself repeats the bytes just before it, so it leads straight to them.
    for (u32 i = 0, distance = match.distance; i < match.length; ++i) {
      if (i == distance) distance += match.distance;
      distances[first + i] = distance;
    }
  }
  return true;
}

// `distances[-1]` is 0, and stands for every byte before the tile.
ROCAL_INLINE void shorten_chains(u16* distances, u32 (&own)[kOwnCells]) {
  ROCAL_UNROLL
  for (int i = 0; i < kOwnCells; ++i) own[i] = distances[i * kInflateThreads + threadIdx.x];
  for (;;) {
    u32 moved = 0;
    ROCAL_UNROLL
    for (int i = 0; i < kOwnCells; ++i) {
      const u32 further = distances[greater<int>(i * kInflateThreads + threadIdx.x - own[i], -1)];
      own[i] += further, moved |= further;
    }
    if (!__syncthreads_or(moved)) return;
    if (moved) {
      ROCAL_UNROLL
      for (int i = 0; i < kOwnCells; ++i) distances[i * kInflateThreads + threadIdx.x] = own[i];
    }
    __syncthreads();
  }
}

// No source is also a target, so a thread may load several bytes before it stores any.
ROCAL_INLINE void copy_bytes(u8* tile, const u32 (&own)[kOwnCells]) {
  constexpr int kAtOnce = 8;
  u8* const first = tile + threadIdx.x;
  ROCAL_UNROLL
  for (int start = 0; start < kOwnCells; start += kAtOnce) {
    u8 bytes[kAtOnce];
    ROCAL_UNROLL
    for (int i = start; i < start + kAtOnce; ++i) {
      bytes[i - start] = own[i] ? first[i * kInflateThreads - int(own[i])] : 0;
    }
    ROCAL_UNROLL
    for (int i = start; i < start + kAtOnce; ++i) {
      if (own[i]) first[i * kInflateThreads] = bytes[i - start];
    }
  }
}

ROCAL_INLINE void copy_matches(const Job& job) {
  __shared__ uint4 vectors[1 + kCells / 8];
  if (job.progress.unfinished) return;
  u16* const distances = reinterpret_cast<u16*>(vectors + 1);
  u8* const inflated = job.array<u8>(job.image.inflated);
  const u32 words = divide_up(job.image.inflated_bytes, 32u);
  const auto marks_from = [&](u32 first) {
    const bool has_word = threadIdx.x < kTileWords && first + threadIdx.x < words;
    return has_word ? job.array<u32>(job.image.marks)[first + threadIdx.x] : 0;
  };
  u32 next_marks = marks_from(0);
  for (u32 first = 0; first < words; first += kTileWords) {
    const u32 marks = next_marks;
    next_marks = marks_from(first + kTileWords);
    clear_vectors<kInflateThreads>(vectors, sizeof vectors);
    if (!__syncthreads_or(marks)) continue;
    if (__syncthreads_or(!note_distances(inflated, 32 * first, marks, distances))) {
      job.progress.irregular = 1;
      return;
    }
    u32 own[kOwnCells];
    shorten_chains(distances, own);
    copy_bytes(inflated + 32 * first, own);
  }
}
ROCAL_DECODE_KERNEL(png, copy_matches, kInflateThreads, 2)

}  // namespace rocal
