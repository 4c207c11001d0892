// What every phase of the baseline JPEG decoder is given.
#pragma once

#include "hip/decoder.h"
#include "ops/jpeg_image.h"

namespace rocal {

struct Job : DecodeJob<JpegImage, JpegProgress> {
  ROCAL_INLINE const u32* stream() const { return array<u32>(image.stream); }
  ROCAL_INLINE HuffmanTables& tables() const { return *array<HuffmanTables>(image.tables); }
};

}  // namespace rocal
