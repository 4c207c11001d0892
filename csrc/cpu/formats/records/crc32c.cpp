#include "cpu/formats/records/crc32c.h"

#ifdef __x86_64__
#include <nmmintrin.h>
#endif

namespace rocal {
namespace {

constexpr u32 kPolynomial = 0x82f63b78;  // Bit-reversed.

u64 word_at(const u8* bytes) {
  u64 word;
  std::memcpy(&word, bytes, sizeof word);
  return word;
}

// Advances a checksum's state over `count` zero bytes. That is a linear function, so it takes one
// table lookup for each byte of the state.
class Zeros {
 public:
  explicit Zeros(int count) {
    for (int bit = 0; bit < 32; ++bit) {
      u32 state = 1u << bit;
      for (int i = 0; i < 8 * count; ++i) state = state >> 1 ^ (state & 1 ? kPolynomial : 0);
      for (int byte = 0; byte < 256; ++byte) {
        if (byte >> bit % 8 & 1) tables_[bit / 8][byte] ^= state;
      }
    }
  }

  u32 after(u32 state) const {
    return tables_[0][state & 255] ^ tables_[1][state >> 8 & 255] ^ tables_[2][state >> 16 & 255] ^
           tables_[3][state >> 24];
  }

 private:
  u32 tables_[4][256] = {};
};

#ifdef __x86_64__
// The instruction takes three cycles and one can start in each, so three runs go side by side.
[[gnu::target("sse4.2")]] u32 sse_crc32c(Bytes data, u32 before) {
  constexpr int kRunBytes = 1024;
  static const Zeros run(kRunBytes);
  const u8 *next = data.data(), *const end = next + data.size();
  u64 state = ~before;
  for (; end - next >= 3 * kRunBytes; next += 3 * kRunBytes) {
    u64 second = 0, third = 0;
#pragma GCC unroll 8
    for (int i = 0; i < kRunBytes; i += 8) {
      state = _mm_crc32_u64(state, word_at(next + i));
      second = _mm_crc32_u64(second, word_at(next + kRunBytes + i));
      third = _mm_crc32_u64(third, word_at(next + 2 * kRunBytes + i));
    }
    state = run.after(run.after(state) ^ second) ^ third;
  }
  for (; end - next >= 8; next += 8) state = _mm_crc32_u64(state, word_at(next));
  for (; next < end; ++next) state = _mm_crc32_u8(state, *next);
  return ~state;
}
#endif

}  // namespace

u32 portable_crc32c(Bytes data, u32 before) {
  static const Zeros one(1), four(4), eight(8);
  const u8 *next = data.data(), *const end = next + data.size();
  u32 state = ~before;
  for (; end - next >= 8; next += 8) {
    const u64 word = word_at(next);
    state = eight.after(state ^ word) ^ four.after(word >> 32);
  }
  for (; next < end; ++next) state = one.after(state ^ *next);
  return ~state;
}

u32 crc32c(Bytes data, u32 before) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("sse4.2")) return sse_crc32c(data, before);
#endif
  return portable_crc32c(data, before);
}

}  // namespace rocal
