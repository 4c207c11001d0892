// The PNG decoder's phases, in the order that they run. docs/gpu-png.md explains them.
// clang-format off
#include "hip/png/join.hip"
#include "hip/png/inflate.hip"
#include "hip/png/matches.hip"
#include "hip/png/checksum.hip"
#include "hip/png/unfilter.hip"
#include "hip/png/pixels.hip"
// clang-format on
