#include "cpu/stage/simd_levels.h"

#include <atomic>
#include <stdexcept>

namespace rocal {
namespace {

constexpr const char* kNames[] = {"avx512", "avx2", "portable"};

SimdLevel best_level() {
#ifdef __x86_64__
  __builtin_cpu_init();
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl")) {
    return SimdLevel::avx512;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) return SimdLevel::avx2;
#endif
  return SimdLevel::portable;
}

const SimdLevel best = best_level();
std::atomic<SimdLevel> chosen = best;

}  // namespace

SimdLevel chosen_simd_level() { return chosen; }

std::vector<std::string> simd_levels() { return {kNames + int(best), std::end(kNames)}; }

std::string simd_level() { return kNames[int(chosen.load())]; }

void set_simd_level(const std::string& name) {
  for (int level = int(best); level < int(std::size(kNames)); ++level) {
    if (name == kNames[level]) return void(chosen = SimdLevel(level));
  }
  throw std::invalid_argument("this processor cannot run " + name);
}

}  // namespace rocal
