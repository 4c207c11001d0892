// Converts the wanted window of a video frame, upright.
#pragma once

#include "ops/yuv.h"

namespace rocal {

void convert_frame(const YuvFrame& frame, const u8* frames, const DecodeSample& sample,
                   int channels, u8* target);

}  // namespace rocal
