// Fourier transforms of any length, of kLanes frames at once.
//
// This is Stockham's form, whose passes go back and forth between two buffers and need no final
// reordering. A buffer is [point][real, imaginary][lane], so that the CPU's vectors hold one number
// of each frame and no pass has to shuffle them.
#pragma once

#include "ops/arrays/call.h"

namespace rocal {

template <class Lanes>
struct Complex {
  Lanes real, imaginary;

  static ROCAL_INLINE Complex load(const float* buffer, int point, int lane) {
    const float* const start = buffer + point * 2 * kLanes + lane;
    return {*reinterpret_cast<const Lanes*>(start),
            *reinterpret_cast<const Lanes*>(start + kLanes)};
  }
  ROCAL_INLINE void store(float* buffer, int point, int lane) const {
    float* const start = buffer + point * 2 * kLanes + lane;
    *reinterpret_cast<Lanes*>(start) = real, *reinterpret_cast<Lanes*>(start + kLanes) = imaginary;
  }

  ROCAL_INLINE Complex operator+(const Complex& other) const {
    return {real + other.real, imaginary + other.imaginary};
  }
  ROCAL_INLINE Complex operator-(const Complex& other) const {
    return {real - other.real, imaginary - other.imaginary};
  }
  ROCAL_INLINE Complex operator*(float factor) const { return {real * factor, imaginary * factor}; }
  ROCAL_INLINE Complex times(const Complex<float>& by) const {
    return {real * by.real - imaginary * by.imaginary, real * by.imaginary + imaginary * by.real};
  }
  ROCAL_INLINE Complex times_minus_i() const { return {imaginary, -real}; }
  ROCAL_INLINE Complex conjugate() const { return {real, -imaginary}; }
};

// The transforms of 2, 3, 4 and 5 points, in place.
template <class C>
ROCAL_INLINE void butterfly(C (&x)[2]) {
  const C sum = x[0] + x[1];
  x[1] = x[0] - x[1], x[0] = sum;
}

template <class C>
ROCAL_INLINE void butterfly(C (&x)[3]) {
  const C sum = x[1] + x[2], even = x[0] - sum * 0.5f;
  const C odd = (x[1] - x[2]).times_minus_i() * 0.86602540f;
  x[0] = x[0] + sum, x[1] = even + odd, x[2] = even - odd;
}

template <class C>
ROCAL_INLINE void butterfly(C (&x)[4]) {
  const C a = x[0] + x[2], b = x[0] - x[2], c = x[1] + x[3], d = (x[1] - x[3]).times_minus_i();
  x[0] = a + c, x[1] = b + d, x[2] = a - c, x[3] = b - d;
}

template <class C>
ROCAL_INLINE void butterfly(C (&x)[5]) {
  // Of a fifth and of two fifths of a turn.
  constexpr float kCos1 = 0.30901699f, kCos2 = -0.80901699f, kSin1 = 0.95105652f,
                  kSin2 = 0.58778525f;
  const C sum1 = x[1] + x[4], sum2 = x[2] + x[3];
  const C rise1 = (x[1] - x[4]).times_minus_i(), rise2 = (x[2] - x[3]).times_minus_i();
  const C even1 = x[0] + (sum1 * kCos1 + sum2 * kCos2), odd1 = rise1 * kSin1 + rise2 * kSin2;
  const C even2 = x[0] + (sum1 * kCos2 + sum2 * kCos1), odd2 = rise1 * kSin2 - rise2 * kSin1;
  x[0] = x[0] + (sum1 + sum2);
  x[1] = even1 + odd1, x[2] = even2 + odd2, x[3] = even2 - odd2, x[4] = even1 - odd1;
}

template <class Team>
struct Fft {
  using C = Complex<typename Team::Lanes>;

  int points;
  const Complex<float>* roots;  // exp(-2 pi i k / points) is at k * root_step.
  int root_step;
  float *source, *spare;

  // The result is then in `source`.
  ROCAL_INLINE void run() {
    for (int done = 1, radix; done < points; done *= radix) {
      const int left = points / done;
      for (radix = left % 4 ? 2 : 4; left % radix;) ++radix;
      Team::sync();
      if (radix == 2) pass<2>(done);
      if (radix == 3) pass<3>(done);
      if (radix == 4) pass<4>(done);
      if (radix == 5) pass<5>(done);
      if (radix > 5) slow_pass(done, radix);
      float* const result = spare;
      spare = source, source = result;
    }
    Team::sync();
  }

 private:
  // Joins transforms of `done` points, kRadix at a time.
  template <int kRadix>
  ROCAL_INLINE void pass(int done) const {
    const int count = points / kRadix, step = count / done * root_step;
    Team::each_of_lanes(count, [&](int i, int lane) {
      const int k = i % done;
      C x[kRadix];
      ROCAL_UNROLL_ALL
      for (int q = 0; q < kRadix; ++q) {
        x[q] = C::load(source, i + q * count, lane);
        if (q && done > 1) x[q] = x[q].times(roots[q * k * step]);
      }
      butterfly(x);
      ROCAL_UNROLL_ALL
      for (int q = 0; q < kRadix; ++q) x[q].store(spare, (i - k) * kRadix + k + q * done, lane);
    });
  }

  // The same for any prime, by the transform's definition.
  ROCAL_INLINE void slow_pass(int done, int radix) const {
    const int count = points / radix, joined = done * radix, step = count / done * root_step;
    Team::each_of_lanes(points, [&](int point, int lane) {
      const int k = point % joined, first = point / joined * done + k % done;
      C sum = C::load(source, first, lane);
      for (int q = 1, root = k; q < radix; ++q) {
        sum = sum + C::load(source, first + q * count, lane).times(roots[root * step]);
        root += k - (root + k >= joined ? joined : 0);
      }
      sum.store(spare, point, lane);
    });
  }
};

}  // namespace rocal
