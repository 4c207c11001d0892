// What every phase of the JPEG decoder is given, and the tools that they share.
#pragma once

#include "ops/jpeg_image.h"

namespace rocal {

// What one group of threads does in a phase: its share of one image.
struct Job {
  const JpegImage& image;
  JpegProgress& progress;
  u32 group;  // Its number among the image's groups.
  const u8* file;
  u8* scratch;
  u8* target;

  template <class T>
  ROCAL_INLINE T* array(i64 offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }
  ROCAL_INLINE const u32* stream() const { return array<u32>(image.stream); }
  ROCAL_INLINE HuffmanTables& tables() const { return *array<HuffmanTables>(image.tables); }
};

// `firsts` has the number of each image's first group of threads.
ROCAL_INLINE u32 image_of_group(const u32* firsts, u32 count) {
  u32 image = 0;
  for (; count > 1; count -= count / 2) {
    if (firsts[image + count / 2] <= blockIdx.x) image += count / 2;
  }
  return image;
}

// Defines the kernel jpeg_<phase>, which calls `phase(job)`.
#define ROCAL_JPEG_KERNEL(phase, threads)                                                          \
  extern "C" __global__ void __launch_bounds__(threads) jpeg_##phase(                              \
      const u32* __restrict__ firsts, u64 count, const JpegImage* __restrict__ images,             \
      JpegProgress* __restrict__ progress, const u8* __restrict__ files, u8* __restrict__ scratch, \
      u8* __restrict__ target) {                                                                   \
    const u32 i = image_of_group(firsts, count);                                                   \
    phase({images[i], progress[i], blockIdx.x - firsts[i], files + images[i].file, scratch,        \
           target});                                                                               \
  }

// The sum of `value` over all earlier threads of the group, which must all call this.
ROCAL_INLINE u32 sum_before(u32 value, u32& total) {
  constexpr int kFan = 16;
  static_assert(kFan * kFan == kJpegThreads);
  __shared__ u32 values[kFan][kFan + 1], row_sums[kFan];  // The spare column spreads the banks.
  const int row = threadIdx.x / kFan, column = threadIdx.x % kFan;
  values[row][column] = value;
  __syncthreads();
  if (threadIdx.x < kFan) {
    u32 sum = 0;
    ROCAL_UNROLL
    for (int i = 0; i < kFan; ++i) {
      const u32 next = values[column][i];
      values[column][i] = sum;
      sum += next;
    }
    row_sums[column] = sum;
  }
  __syncthreads();
  u32 before = values[row][column];
  total = 0;
  ROCAL_UNROLL
  for (int i = 0; i < kFan; ++i) {
    if (i < row) before += row_sums[i];
    total += row_sums[i];
  }
  __syncthreads();
  return before;
}

// The group copies whole 16-byte vectors. The caller synchronises.
template <int kThreads>
ROCAL_INLINE void copy_vectors(void* target, const void* source, u32 bytes) {
  for (u32 i = threadIdx.x; i < bytes / sizeof(uint4); i += kThreads) {
    static_cast<uint4*>(target)[i] = static_cast<const uint4*>(source)[i];
  }
}

}  // namespace rocal
