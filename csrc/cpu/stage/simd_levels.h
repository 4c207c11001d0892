// The instruction sets that kernels are compiled for, and which of them is in use.
#pragma once

#include <string>
#include <vector>

#include "cpu/stage/simd.h"
#ifdef __x86_64__
#include "cpu/stage/avx2.h"
#endif

namespace rocal {

enum class SimdLevel { avx512, avx2, portable };

SimdLevel chosen_simd_level();

// Calls `work` with a PortableSimd, or with its like for a wider instruction set.
template <class Work>
void with_simd_level(Work work) {
#ifdef __x86_64__
  if (chosen_simd_level() == SimdLevel::avx512) return work(Avx512Simd{});
  if (chosen_simd_level() == SimdLevel::avx2) return work(Avx2Simd{});
#endif
  work(PortableSimd{});
}

// Those that this processor has, best first. All give the same bits.
std::vector<std::string> simd_levels();
std::string simd_level();
void set_simd_level(const std::string& name);

}  // namespace rocal
