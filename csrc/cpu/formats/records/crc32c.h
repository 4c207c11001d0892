// CRC-32C (Castagnoli), the checksum in TFRecord files.
#pragma once

#include "cpu/runtime/bytes.h"

namespace rocal {

// Uses the processor's instruction if it has one. `before` is the checksum of any earlier pieces.
u32 crc32c(Bytes data, u32 before = 0);
u32 portable_crc32c(Bytes data, u32 before = 0);

}  // namespace rocal
