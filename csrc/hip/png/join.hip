// Phase 1: join the file's chunks of compressed data into one stream. A group copies one part.
#include "hip/png/phase.h"

namespace rocal {

ROCAL_INLINE void join_chunks(const Job& job) {
  const PngPart part = reinterpret_cast<const PngPart*>(job.details)[job.group];
  const u8* const source = job.file + part.in_file;
  u8* const target = job.array<u8>(job.image.stream) + part.in_stream;
  for (u32 i = threadIdx.x; i < part.bytes; i += kPngThreads) target[i] = source[i];
}
ROCAL_DECODE_KERNEL(png, join_chunks, kPngThreads)

}  // namespace rocal
