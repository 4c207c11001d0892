// What a kernel sees of the emulated GPU. It is included ahead of the kernel's own source.
#pragma once

#define __global__
#define __device__
#define __launch_bounds__(...)
#define __shared__ static  // Blocks run one at a time.

struct Index {
  unsigned x;
};
extern "C" Index threadIdx, blockIdx;
extern "C" int __syncthreads_or(int);
inline void __syncthreads() { __syncthreads_or(0); }

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

// Threads take turns only at barriers, so plain arithmetic is atomic.
inline unsigned exchange(unsigned* at, unsigned value) {
  const unsigned old = *at;
  *at = value;
  return old;
}
inline unsigned atomicAdd(unsigned* at, unsigned value) { return exchange(at, *at + value); }
inline unsigned atomicSub(unsigned* at, unsigned value) { return exchange(at, *at - value); }
inline unsigned atomicOr(unsigned* at, unsigned value) { return exchange(at, *at | value); }
inline unsigned atomicMin(unsigned* at, unsigned value) {
  return exchange(at, *at < value ? *at : value);
}
inline unsigned atomicMax(unsigned* at, unsigned value) {
  return exchange(at, *at > value ? *at : value);
}

extern "C" float sqrtf(float), sinf(float), cosf(float), expf(float), powf(float, float);

inline int __popc(unsigned bits) { return __builtin_popcount(bits); }
inline unsigned __brev(unsigned bits) {
  unsigned reversed = 0;
  for (int i = 0; i < 32; ++i) reversed |= (bits >> i & 1) << (31 - i);
  return reversed;
}
inline unsigned __sad(int a, int b, unsigned sum) { return sum + (a > b ? a - b : b - a); }
inline int __ffs(unsigned bits) { return __builtin_ffs(bits); }

inline unsigned long long joined(unsigned low, unsigned high) {
  return static_cast<unsigned long long>(high) << 32 | low;
}
inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return joined(low, high) >> shift % 32;
}
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return joined(low, high) << shift % 32 >> 32;
}
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selectors) {
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) {
    result |= (joined(low, high) >> 8 * (selectors >> 4 * i & 7) & 0xff) << 8 * i;
  }
  return result;
}
