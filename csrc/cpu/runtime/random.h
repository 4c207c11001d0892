// Counter-based randomness: each number is a pure function of a key and a position.
// Users' results depend on every constant here, so golden tests pin them.
#pragma once

#include <array>
#include <cmath>

#include "ops/portable.h"

namespace rocal {

// Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).
inline std::array<u32, 4> philox(u64 key, std::array<u32, 4> counter) {
  u32 key_low = key, key_high = key >> 32;
  for (int round = 0; round < 10; ++round) {
    const u64 first = u64{0xD2511F53} * counter[0];
    const u64 second = u64{0xCD9E8D57} * counter[2];
    counter = {u32(second >> 32) ^ counter[1] ^ key_low, u32(second),
               u32(first >> 32) ^ counter[3] ^ key_high, u32(first)};
    key_low += 0x9E3779B9;
    key_high += 0xBB67AE85;
  }
  return counter;
}

// Gives four uniform numbers in (0, 1). A sample's draws in one epoch come in numbered blocks of
// four.
inline void draw_block(u64 key, u32 epoch, u64 index, u32 block, double (&draws)[4]) {
  const auto words = philox(key, {u32(index), u32(index >> 32), epoch, block});
  for (int i = 0; i < 4; ++i) draws[i] = (words[i] + 0.5) * 0x1p-32;
}

// A draw from Beta(alpha, alpha), as X / (X + Y) for two gamma variates X and Y. Each is drawn for
// alpha + 1 by Marsaglia and Tsang's method, and then scaled down to alpha. That is done with
// logarithms, because it would underflow for a small alpha.
inline double symmetric_beta(u64 key, u32 epoch, u64 index, double alpha) {
  constexpr double kTurn = 6.283185307179586;
  const double d = alpha + 2.0 / 3, c = 1 / std::sqrt(9 * d);
  u32 block = 0;
  const auto log_gamma_variate = [&] {
    for (double draws[4];;) {
      draw_block(key, epoch, index, block++, draws);
      const double normal = std::sqrt(-2 * std::log(draws[0])) * std::cos(kTurn * draws[1]);
      const double root = 1 + c * normal, v = root * root * root;
      if (v > 0 && std::log(draws[2]) < normal * normal / 2 + d * (1 - v + std::log(v))) {
        return std::log(v) + std::log(draws[3]) / alpha;
      }
    }
  };
  const double first = log_gamma_variate();
  return 1 / (1 + std::exp(log_gamma_variate() - first));
}

struct Window {
  i64 top, left, height, width;
};

// The crop of Inception's training recipe: a uniform share of the area and a log-uniform ratio of
// width to height. If no attempt fits, the largest window within the limits is taken.
struct RandomWindows {
  std::array<double, 2> area, ratio;
  int attempts;

  Window draw(u64 key, u32 epoch, u64 index, i64 height, i64 width) const {
    const double pixels = static_cast<double>(height) * width;
    const auto place = [&](const double* draws, i64 rows, i64 columns) {
      return Window{i64(draws[2] * (height - rows + 1)), i64(draws[3] * (width - columns + 1)),
                    rows, columns};
    };
    double draws[4];
    for (int attempt = 0; attempt < attempts; ++attempt) {
      draw_block(key, epoch, index, attempt, draws);
      const double wanted = pixels * (area[0] + draws[0] * (area[1] - area[0]));
      const double aspect = ratio[0] * std::pow(ratio[1] / ratio[0], draws[1]);
      const i64 rows = std::llround(std::sqrt(wanted / aspect));
      const i64 columns = std::llround(std::sqrt(wanted * aspect));
      if (rows > 0 && rows <= height && columns > 0 && columns <= width) {
        return place(draws, rows, columns);
      }
    }
    draw_block(key, epoch, index, attempts, draws);
    const double aspect = clamp(static_cast<double>(width) / height, ratio[0], ratio[1]);
    const double rows =
        lesser(lesser<double>(height, width / aspect), std::sqrt(pixels * area[1] / aspect));
    return place(draws, clamp<i64>(std::llround(rows), 1, height),
                 clamp<i64>(std::llround(rows * aspect), 1, width));
  }
};

// A shuffle of [0, size) that needs no table, so any position costs the same to look up. A Feistel
// network permutes all numbers with enough bits to hold `size`. A result that is out of range is
// permuted again, until it is in range.
class Permutation {
 public:
  Permutation(u64 key, u64 size) : key_(key), size_(size) {
    while (u64{1} << 2 * half_bits_ < size) ++half_bits_;
  }

  u64 operator()(u64 position) const {
    const u64 mask = (u64{1} << half_bits_) - 1;
    do {
      u64 left = position >> half_bits_, right = position & mask;
      for (u64 round = 0; round < 8; round += 2) {
        left ^= mix(key_ + (round << 32 | right) * kGolden) & mask;
        right ^= mix(key_ + ((round + 1) << 32 | left) * kGolden) & mask;
      }
      position = left << half_bits_ | right;
    } while (position >= size_);
    return position;
  }

 private:
  static constexpr u64 kGolden = 0x9E3779B97F4A7C15;

  // SplitMix64's output function.
  static u64 mix(u64 x) {
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9;
    x = (x ^ x >> 27) * 0x94D049BB133111EB;
    return x ^ x >> 31;
  }

  u64 key_;
  u64 size_;
  int half_bits_ = 3;  // Narrower halves favour some orders over others.
};

}  // namespace rocal
