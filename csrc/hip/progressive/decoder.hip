// The progressive JPEG decoder's phases, in the order that they run. docs/gpu-progressive.md
// explains them.
// clang-format off
#include "hip/progressive/prepare.hip"
#include "hip/progressive/first_scans.hip"
#include "hip/progressive/refine.hip"
#include "hip/progressive/pixels.hip"
// clang-format on
