// Decodes a window of a JPEG file. The pixels are exactly those that libjpeg-turbo gives for the
// whole file.
#pragma once

#include "cpu/codecs/image_header.h"
#include "ops/decode_sample.h"

namespace rocal {

// Throws BadSample if the data is damaged.
void decode_jpeg(Bytes file, const ImageHeader& header, const DecodeSample& sample, Color color,
                 u8* target);

}  // namespace rocal
