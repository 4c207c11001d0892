// What every phase of an image decoder is given, and the tools that phases share.
#pragma once

#include "ops/gpu_image.h"

namespace rocal {

// One group of threads' share of one image, in one phase. Each decoder derives its own `Job` from
// this.
template <class OwnImage, class OwnProgress>
struct DecodeJob {
  using Image = OwnImage;
  using Progress = OwnProgress;

  const Image& image;
  Progress& progress;
  u32 group;  // Its number among the image's groups.
  const u8* file;
  const u8* details;
  u8* scratch;
  u8* target;

  template <class T>
  ROCAL_INLINE T* array(i64 offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }
};

// Finds by binary search the image that this group of threads works on. `firsts` has the number of
// each image's first group.
ROCAL_INLINE u32 image_of_group(const u32* firsts, u32 count) {
  u32 image = 0;
  for (; count > 1; count -= count / 2) {
    if (firsts[image + count / 2] <= blockIdx.x) image += count / 2;
  }
  return image;
}

// Defines the kernel <format>_<phase>, which calls `phase(job)`. Its launch bounds come last.
#define ROCAL_DECODE_KERNEL(format, phase, ...)                                           \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) format##_##phase(             \
      const u32* __restrict__ firsts, u64 count, const Job::Image* __restrict__ images,   \
      Job::Progress* __restrict__ progress, const u8* __restrict__ files,                 \
      const u8* __restrict__ tables, u8* __restrict__ scratch, u8* __restrict__ target) { \
    const u32 i = image_of_group(firsts, count);                                          \
    const Job::Image& image = images[i];                                                  \
    phase(Job{{image, progress[i], blockIdx.x - firsts[i], files + image.file,            \
               tables + image.details, scratch + image.scratch, target}});                \
  }

// A prefix sum: returns the sum of `value` over all earlier threads of the group, and sets `total`
// to the sum over all of them. Every thread of the group must call it.
template <int kThreads>
ROCAL_INLINE u32 sum_before(u32 value, u32& total) {
  constexpr int kRows = 16, kColumns = kThreads / kRows;
  __shared__ u32 values[kRows][kColumns + 1], row_sums[kRows];  // The spare one spreads the banks.
  const int row = threadIdx.x / kColumns, column = threadIdx.x % kColumns;
  values[row][column] = value;
  __syncthreads();
  if (threadIdx.x < kRows) {
    u32 sum = 0;
    ROCAL_UNROLL
    for (int i = 0; i < kColumns; ++i) {
      const u32 next = values[threadIdx.x][i];
      values[threadIdx.x][i] = sum;
      sum += next;
    }
    row_sums[threadIdx.x] = sum;
  }
  __syncthreads();
  u32 before = values[row][column];
  total = 0;
  ROCAL_UNROLL
  for (int i = 0; i < kRows; ++i) {
    if (i < row) before += row_sums[i];
    total += row_sums[i];
  }
  __syncthreads();
  return before;
}

// The group copies, or clears, whole 16-byte vectors. The caller synchronises.
template <int kThreads>
ROCAL_INLINE void copy_vectors(void* target, const void* source, u32 bytes) {
  for (u32 i = threadIdx.x; i < bytes / sizeof(uint4); i += kThreads) {
    static_cast<uint4*>(target)[i] = static_cast<const uint4*>(source)[i];
  }
}

template <int kThreads>
ROCAL_INLINE void clear_vectors(void* target, u32 bytes) {
  for (u32 i = threadIdx.x; i < bytes / sizeof(uint4); i += kThreads) {
    static_cast<uint4*>(target)[i] = uint4{0, 0, 0, 0};
  }
}

}  // namespace rocal
