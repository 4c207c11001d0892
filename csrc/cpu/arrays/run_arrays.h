// Runs the kernels on arrays on the CPU, where one thread makes all of a sample.
#pragma once

#include "ops/array_kernels.h"

namespace rocal {

#define ROCAL_ENUMERATOR(name) name,
enum class ArrayKernel { ROCAL_FOR_EACH_ARRAY_KERNEL(ROCAL_ENUMERATOR) };
#undef ROCAL_ENUMERATOR

// Makes all the tiles of one sample: see `run_tiles`. `work` must be aligned to 64 bytes.
void run_array_kernel(ArrayKernel kernel, const i64* row, const u64 (&bases)[1 + kMaxSources],
                      u8* work);

// Rewrites a walk so that it visits the same numbers in longer runs. It merges neighbouring axes
// where it can, and moves the longest axis last if the last is short.
void simplify_walk(WalkAxis* axes, int rank);

}  // namespace rocal
