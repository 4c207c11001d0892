// The part of a file's description that baseline and progressive JPEG have in common.
#pragma once

#include "cpu/gpu/decoders/gpu_decoder.h"

namespace rocal {

// Whether libjpeg-turbo would decode the file at full size, with no work left for Python.
inline bool is_plain_jpeg(const ImageFile& file) {
  return file.header.format == kJpeg && file.sample.eighths == 8 && !file.type.raw &&
         !file.type.wide;
}

i64 mcus_along(const ImageHeader& header, const JpegScan& scan, int axis);

// Describes the colour components, and which of their blocks the window needs. A component that is
// not wanted gets no blocks.
void describe_frame(const ImageFile& file, const JpegScan& scan, JpegFrame& frame);

// How many groups of threads turn those blocks into planes of samples, and how many turn the planes
// into pixels.
struct PixelGroups {
  u32 of_blocks, of_patches;
};
PixelGroups reserve_planes(JpegFrame& frame, Needs& needs);

}  // namespace rocal
