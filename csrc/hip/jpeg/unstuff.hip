// Phase 1: make the compressed data one plain stream of bits.
//
// In the file, each 0xff byte of data is followed by a stuffed 0, restart markers interrupt the
// data, and any other marker ends it. One kernel counts what each chunk of the file keeps, which
// tells a second kernel where to put it.
#include "hip/jpeg/phase.h"

namespace rocal {

// A thread's 32 bytes of the file. In each mask, bit i is about byte i.
struct Span {
  u32 start;
  u32 words[kBytesPerThread / 4];
  u32 kept;
  u32 restarts;  // The 0xff bytes that start a restart marker.
  u32 ends;      // Those that start any other marker.

  // Kept bytes in the low half and restarts in the high half, so that one sum serves both.
  ROCAL_INLINE u32 counts() const { return __popc(kept) | __popc(restarts) << 16; }
};

ROCAL_INLINE u32 chunk_start(const Job& job) {
  return job.image.scan_start / kBytesPerThread * kBytesPerThread + job.group * kChunkBytes;
}

ROCAL_INLINE u32 first_bits(u32 count) { return count >= 32 ? ~0u : (1u << count) - 1; }

// A bit for each of the word's four bytes that is 0xff.
ROCAL_INLINE u32 ff_bytes(u32 word) {
  const u32 high_bits = ((word & 0x7f7f7f7f) + 0x01010101) & word & 0x80808080;
  return high_bits * 0x00204081 >> 28;  // The product lines the four bits up at the top.
}

ROCAL_INLINE Span read_span(const Job& job, u32 scan_end) {
  Span span = {chunk_start(job) + threadIdx.x * kBytesPerThread};
  if (span.start >= scan_end) return span;
  const u8* bytes = job.file + span.start;
  u32 ff = 0;
  ROCAL_UNROLL
  for (int i = 0; i < 2; ++i) {
    const uint4 four = reinterpret_cast<const uint4*>(bytes)[i];
    span.words[4 * i] = four.x, span.words[4 * i + 1] = four.y;
    span.words[4 * i + 2] = four.z, span.words[4 * i + 3] = four.w;
  }
  ROCAL_UNROLL
  for (int i = 0; i < kBytesPerThread / 4; ++i) ff |= ff_bytes(span.words[i]) << 4 * i;

  const u32 scan_start = job.image.scan_start;
  const u32 in_scan =
      first_bits(scan_end - span.start) & ~first_bits(greater(scan_start, span.start) - span.start);
  ff &= in_scan;
  for (u32 left = ff; left; left &= left - 1) {
    const u32 i = __ffs(left) - 1, follower = bytes[i + 1];
    if (job.image.interval_blocks && (follower & 0xf8) == 0xd0) {
      span.restarts |= 1u << i;
    } else if (follower != 0) {
      span.ends |= 1u << i;
    }
  }
  const u32 followers = ff << 1 | (span.start > scan_start && bytes[-1] == 0xff);
  span.kept = in_scan & ~followers & ~span.restarts;
  return span;
}

ROCAL_INLINE void count_bytes(const Job& job) {
  __shared__ u32 counts;
  if (threadIdx.x == 0) counts = 0;
  const Span span = read_span(job, job.image.scan_limit);
  if (span.ends) atomicMin(&job.progress.scan_end, span.start + __ffs(span.ends) - 1);
  __syncthreads();
  // Most threads keep all their bytes, and need not say so.
  if (span.kept != ~0u) atomicAdd(&counts, span.counts() - kBytesPerThread);
  __syncthreads();
  if (threadIdx.x == 0) job.array<u32>(job.image.chunk_counts)[job.group] = counts + kChunkBytes;
}
ROCAL_DECODE_KERNEL(jpeg, count_bytes, kJpegThreads)

// `byte` and `restart` are how many of each come before the span.
ROCAL_INLINE void note_restarts(const Job& job, const Span& span, u32 byte, u32 restart) {
  for (u32 left = span.restarts; left && restart < job.image.intervals; left &= left - 1) {
    const u32 i = __ffs(left) - 1;
    if (job.file[span.start + i + 1] % 8 != restart % 8) job.progress.unreadable = 1;
    job.array<u32>(job.image.interval_starts)[++restart] =
        8 * (byte + __popc(span.kept & first_bits(i)));
  }
}

ROCAL_INLINE void compact_bytes(const Job& job) {
  __shared__ u32 earlier_bytes, earlier_restarts, staged[kChunkBytes / 4 + 1];
  const u32 scan_end = job.progress.scan_end;
  if (chunk_start(job) >= scan_end) return;
  if (threadIdx.x == 0) earlier_bytes = earlier_restarts = 0;
  const Span span = read_span(job, scan_end);
  __syncthreads();
  for (u32 chunk = threadIdx.x; chunk < job.group; chunk += kJpegThreads) {
    const u32 counts = job.array<u32>(job.image.chunk_counts)[chunk];
    atomicAdd(&earlier_bytes, counts & 0xffff);
    if (counts >> 16) atomicAdd(&earlier_restarts, counts >> 16);
  }
  u32 total;
  const u32 before = sum_before<kJpegThreads>(span.counts(), total);
  note_restarts(job, span, earlier_bytes + (before & 0xffff), earlier_restarts + (before >> 16));

  // Bytes are gathered in shared memory and leave as words. `^ 3` puts a word's first byte highest.
  const u32 begin = earlier_bytes % 4, end = begin + (total & 0xffff);
  u8* const staged_bytes = reinterpret_cast<u8*>(staged);
  u32 at = begin + (before & 0xffff);
  ROCAL_UNROLL
  for (int i = 0; i < kBytesPerThread; ++i) {
    if (span.kept >> i & 1) staged_bytes[at++ ^ 3] = span.words[i / 4] >> 8 * (i % 4);
  }
  __syncthreads();
  u8* const stream = job.array<u8>(job.image.stream) + (earlier_bytes - begin);
  for (u32 i = 4 * threadIdx.x; i < end; i += 4 * kJpegThreads) {
    if (i >= begin && i + 4 <= end) {
      *reinterpret_cast<u32*>(stream + i) = staged[i / 4];
    } else {  // A neighbouring chunk writes the rest of this word.
      for (u32 j = greater(i, begin); j < lesser(i + 4, end); ++j)
        stream[j ^ 3] = staged_bytes[j ^ 3];
    }
  }
  if (threadIdx.x == 0 && chunk_start(job) + kChunkBytes >= scan_end) {
    job.progress.stream_bits = 8 * (earlier_bytes + (total & 0xffff));
    job.progress.restarts = earlier_restarts + (total >> 16);
  }
}
ROCAL_DECODE_KERNEL(jpeg, compact_bytes, kJpegThreads)

}  // namespace rocal
