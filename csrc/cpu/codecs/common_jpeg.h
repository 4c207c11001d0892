// Decodes the commonest JPEG files without libjpeg, on processors with AVX2. The pixels are exactly
// libjpeg's.
#pragma once

#include "cpu/codecs/image_header.h"
#include "ops/decode_sample.h"

namespace rocal {

// Decodes a baseline or progressive file at full size, if it is grey, 4:4:4, 4:2:2 or 4:2:0.
// Returns false for any other file, or if anything in the data is unexpected. The caller then asks
// libjpeg for the pixels or the error.
bool decode_common_jpeg(Bytes file, const ImageHeader& header, const DecodeSample& sample,
                        Color color, u8* target);

}  // namespace rocal
