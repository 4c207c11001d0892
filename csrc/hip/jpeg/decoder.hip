// The JPEG decoder's phases, in the order that they run. docs/gpu-jpeg.md draws them.
// clang-format off
#include "hip/jpeg/unstuff.hip"
#include "hip/jpeg/tables.hip"
#include "hip/jpeg/synchronize.hip"
#include "hip/jpeg/seams.hip"
#include "hip/jpeg/locate.hip"
#include "hip/jpeg/dc.hip"
#include "hip/jpeg/blocks.hip"
#include "hip/jpeg/color.hip"
// clang-format on
