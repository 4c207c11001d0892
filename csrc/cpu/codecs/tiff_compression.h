// The two TIFF compressions that tifffile and Python's standard library leave out.
#pragma once

#include "cpu/runtime/bytes.h"

namespace rocal {

// Each unpacks the first `wanted` bytes of a strip or a tile. They return false for damaged data
// that libtiff would refuse too.
bool unpack_lzw(Bytes strip, u8* target, i64 wanted);
bool unpack_packbits(Bytes strip, u8* target, i64 wanted);

}  // namespace rocal
