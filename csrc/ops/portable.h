// The types and macros that let one function compile for the CPU, for hipRTC and for NVRTC.
//
// The run-time compilers have no standard library, so nothing in csrc/ops includes one. Every
// target is built without floating-point contraction: a fused multiply-add happens exactly where
// `multiply_add` is written, which is why fusion, the SIMD level and the device keep the same bits.
#pragma once

#if defined(__CUDACC_RTC__) || defined(__HIPCC_RTC__)
#define ROCAL_ON_GPU 1
#define ROCAL_INLINE __device__ __forceinline__
#define ROCAL_UNROLL _Pragma("unroll")
#define ROCAL_UNROLL_FEW ROCAL_UNROLL
#define ROCAL_UNROLL_ALL ROCAL_UNROLL
#define ROCAL_KEEP_ROLLED _Pragma("unroll 1")
#else
#define ROCAL_INLINE inline __attribute__((always_inline))
#define ROCAL_UNROLL
#define ROCAL_UNROLL_FEW _Pragma("GCC unroll 4")  // Or the loop around it would not vectorise.
#define ROCAL_UNROLL_ALL _Pragma("GCC unroll 16")
#define ROCAL_KEEP_ROLLED
#endif

namespace rocal {

using u8 = unsigned char;
using i8 = signed char;
using u16 = unsigned short;
using i16 = short;
using u32 = unsigned int;
using i64 = long long;
using u64 = unsigned long long;

template <class T>
ROCAL_INLINE T lesser(T a, T b) {
  return a < b ? a : b;
}

template <class T>
ROCAL_INLINE T greater(T a, T b) {
  return a > b ? a : b;
}

template <class T>
ROCAL_INLINE T clamp(T value, T low, T high) {
  return lesser(greater(value, low), high);
}

template <class T>
ROCAL_INLINE T divide_up(T count, T group) {
  return (count + group - 1) / group;
}

// `saturate` is `clamp` for floats: NaN becomes `low`.
#ifdef ROCAL_ON_GPU
ROCAL_INLINE float saturate(float x, float low, float high) { return fminf(fmaxf(x, low), high); }
ROCAL_INLINE float multiply_add(float a, float b, float c) { return fmaf(a, b, c); }
ROCAL_INLINE u32 bits_of(float value) { return __float_as_uint(value); }
ROCAL_INLINE float float_from(u32 bits) { return __uint_as_float(bits); }
ROCAL_INLINE float floor_of(float x) { return floorf(x); }
ROCAL_INLINE float magnitude(float x) { return fabsf(x); }
ROCAL_INLINE float square_root(float x) { return sqrtf(x); }
ROCAL_INLINE u64 bits_of(double value) { return __double_as_longlong(value); }
ROCAL_INLINE double double_from(u64 bits) { return __longlong_as_double(bits); }
ROCAL_INLINE double square_root_of_double(double x) { return sqrt(x); }
ROCAL_INLINE double sine(double x) { return sin(x); }
ROCAL_INLINE double exponential(double x) { return exp(x); }
ROCAL_INLINE double ceiling(double x) { return ceil(x); }
#else
#if defined(__x86_64__) && !defined(__clang__)
// GCC has one instruction for each limit only if it does not know the limit. With a constant it
// compares and blends. This call hides the constant, and is lifted out of loops.
[[gnu::const, gnu::noipa]] inline float hidden(float constant) { return constant; }
ROCAL_INLINE float saturate(float x, float low, float high) {
  return clamp(x, __builtin_constant_p(low) ? hidden(low) : low,
               __builtin_constant_p(high) ? hidden(high) : high);
}
#else
ROCAL_INLINE float saturate(float x, float low, float high) { return clamp(x, low, high); }
#endif
ROCAL_INLINE float multiply_add(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
ROCAL_INLINE u32 bits_of(float value) { return __builtin_bit_cast(u32, value); }
ROCAL_INLINE float float_from(u32 bits) { return __builtin_bit_cast(float, bits); }
ROCAL_INLINE float floor_of(float x) { return __builtin_floorf(x); }
ROCAL_INLINE float magnitude(float x) { return __builtin_fabsf(x); }
ROCAL_INLINE float square_root(float x) { return __builtin_sqrtf(x); }
ROCAL_INLINE u64 bits_of(double value) { return __builtin_bit_cast(u64, value); }
ROCAL_INLINE double double_from(u64 bits) { return __builtin_bit_cast(double, bits); }
ROCAL_INLINE double square_root_of_double(double x) { return __builtin_sqrt(x); }
ROCAL_INLINE double sine(double x) { return __builtin_sin(x); }
ROCAL_INLINE double exponential(double x) { return __builtin_exp(x); }
ROCAL_INLINE double ceiling(double x) { return __builtin_ceil(x); }
#endif

template <class A, class B>
constexpr bool kSame = false;
template <class A>
constexpr bool kSame<A, A> = true;

}  // namespace rocal
