// Converts the wanted window of a video frame, upright.
#pragma once

#include "ops/yuv.h"

namespace rocal {

// The target is uint8, uint16 or float32, as `element_bytes` says. Software has decoded the frame.
void convert_frame(const YuvFrame& frame, const DecodeSample& sample, int channels,
                   int element_bytes, u8* target);

}  // namespace rocal
