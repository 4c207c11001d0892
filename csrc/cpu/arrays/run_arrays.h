// Runs the kernels on arrays on the CPU, where one thread makes all of a sample.
#pragma once

#include "ops/array_kernels.h"

namespace rocal {

#define ROCAL_ENUMERATOR(name) name,
enum class ArrayKernel { ROCAL_FOR_EACH_ARRAY_KERNEL(ROCAL_ENUMERATOR) };
#undef ROCAL_ENUMERATOR

// As `run_tiles`. `work` is aligned to 64 bytes.
void run_array_kernel(ArrayKernel kernel, const i64* row, const u64 (&bases)[1 + kMaxSources],
                      u8* work);

// Gives the same walk longer runs: joins the axes that can be one, and moves a long one last.
void simplify_walk(WalkAxis* axes, int rank);

}  // namespace rocal
