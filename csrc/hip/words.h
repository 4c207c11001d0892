// Moves runs of elements between memory and registers as whole words.
#pragma once

#include "ops/element.h"

namespace rocal {

// Element number `index` of a word.
template <class Element>
ROCAL_INLINE float unpack(u32 word, int index) {
  using Stored = typename Element::Stored;
  return Element::load(static_cast<Stored>(word >> index * 8 * sizeof(Stored)));
}

template <>
ROCAL_INLINE float unpack<float32>(u32 word, int) {
  return float_from(word);
}

// The byte becomes the low bits of 2^23. That is several times quicker than a conversion.
template <>
ROCAL_INLINE float unpack<uint8>(u32 word, int index) {
  return float_from(__byte_perm(word, bits_of(0x1p23f), 0x7650 + index)) - 0x1p23f;
}

// Four bytes from any address. It touches the word after them, as load_packed may.
ROCAL_INLINE u32 load_word(const u8* address) {
  const u32 misalignment = reinterpret_cast<u64>(address) & 3;
  const u32* aligned = reinterpret_cast<const u32*>(address - misalignment);
  return __funnelshift_r(aligned[0], aligned[1], 8 * misalignment);
}

// Four levels, saturated to bytes.
ROCAL_INLINE u32 pack_levels(const int* levels) {
#if defined(__CUDACC_RTC__) && __CUDA_ARCH__ >= 720  // Older GPUs, such as the V100, lack it.
  u32 high, word;
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, 0;" : "=r"(high) : "r"(levels[3]), "r"(levels[2]));
  asm("cvt.pack.sat.u8.s32.b32 %0, %1, %2, %3;"
      : "=r"(word)
      : "r"(levels[1]), "r"(levels[0]), "r"(high));
#else
  u32 word = 0;
  ROCAL_UNROLL
  for (int i = 0; i < 4; ++i) word |= u32(clamp(levels[i], 0, 255)) << 8 * i;
#endif
  return word;
}

// Reads kCount elements, a whole number of words, from any element's address. It may touch the
// word after the last element, which every device buffer has room for.
template <class Element, int kCount>
ROCAL_INLINE void load_packed(const u8* address, float (&values)[kCount]) {
  using Stored = typename Element::Stored;
  constexpr int kPerWord = 4 / sizeof(Stored), kWords = kCount / kPerWord;
  const u32 misalignment = kPerWord == 1 ? 0 : reinterpret_cast<u64>(address) & 3;
  const u32* aligned = reinterpret_cast<const u32*>(address - misalignment);
  u32 words[kWords + 1];
  if (kWords % 4 == 0 && reinterpret_cast<u64>(address) % 16 == 0) {
    ROCAL_UNROLL
    for (int i = 0; i < kWords / 4; ++i) {
      const uint4 four = reinterpret_cast<const uint4*>(aligned)[i];
      words[4 * i] = four.x, words[4 * i + 1] = four.y;
      words[4 * i + 2] = four.z, words[4 * i + 3] = four.w;
    }
  } else {
    ROCAL_UNROLL
    for (int i = 0; i < kWords; ++i) words[i] = aligned[i];
  }
  if (misalignment) {
    words[kWords] = aligned[kWords];
    ROCAL_UNROLL
    for (int i = 0; i < kWords; ++i) {
      words[i] = __funnelshift_r(words[i], words[i + 1], 8 * misalignment);
    }
  }
  ROCAL_UNROLL
  for (int i = 0; i < kCount; ++i) values[i] = unpack<Element>(words[i / kPerWord], i % kPerWord);
}

// An int64 fills two words, so there is nothing to unpack.
template <class Element, int kCount>
ROCAL_INLINE void load_run(const u8* address, float (&values)[kCount]) {
  using Stored = typename Element::Stored;
  if constexpr (sizeof(Stored) <= sizeof(u32)) {
    load_packed<Element>(address, values);
  } else {
    ROCAL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      values[i] = Element::load(reinterpret_cast<const Stored*>(address)[i]);
    }
  }
}

// Writes kCount elements, a multiple of 4, as widely as the address allows.
template <class Element, int kCount>
ROCAL_INLINE void store_run(const float (&values)[kCount], u8* address) {
  using Stored = typename Element::Stored;
  struct alignas(4 * sizeof(Stored)) Four {
    Stored elements[4];
  };
  if (reinterpret_cast<u64>(address) % sizeof(Four) == 0) {
    ROCAL_UNROLL
    for (int i = 0; i < kCount; i += 4) {
      reinterpret_cast<Four*>(address)[i / 4] = {
          {Element::store(values[i]), Element::store(values[i + 1]), Element::store(values[i + 2]),
           Element::store(values[i + 3])}};
    }
  } else {
    ROCAL_UNROLL
    for (int i = 0; i < kCount; ++i) {
      reinterpret_cast<Stored*>(address)[i] = Element::store(values[i]);
    }
  }
}

}  // namespace rocal
