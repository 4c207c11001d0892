// What the GPU is told alike of baseline and of progressive JPEG files.
#pragma once

#include "cpu/gpu/decoders/gpu_decoder.h"

namespace rocal {

// Whether libjpeg-turbo would decode the file at full size, with no work left for Python.
inline bool is_plain_jpeg(const ImageFile& file) {
  return file.header.format == kJpeg && file.sample.eighths == 8 && !file.type.raw &&
         !file.type.wide;
}

i64 mcus_along(const ImageHeader& header, const JpegScan& scan, int axis);

// The components, and their blocks that the window needs. One that is not wanted has none.
void describe_frame(const ImageFile& file, const JpegScan& scan, JpegFrame& frame);

// The groups of threads that turn those blocks into planes of samples, and those into pixels.
struct PixelGroups {
  u32 of_blocks, of_patches;
};
PixelGroups reserve_planes(JpegFrame& frame, Needs& needs);

}  // namespace rocal
