// Decodes the commonest JPEG files without libjpeg, to the same bits, on processors with AVX2.
#pragma once

#include "cpu/codecs/image_header.h"
#include "ops/decode_sample.h"

namespace rocal {

// Takes baseline and progressive files at full size that are grey, 4:4:4, 4:2:2 or 4:2:0. False for
// any other, and if the data is irregular in any way: libjpeg then gives the pixels or the error.
bool decode_common_jpeg(Bytes file, const ImageHeader& header, const DecodeSample& sample,
                        Color color, u8* target);

}  // namespace rocal
