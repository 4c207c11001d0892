// What all of the GPU's image decoders are told about an image, and what they report back.
#pragma once

#include "ops/decode_sample.h"

namespace rocal {

// Each decoder's description of an image starts with this. All three are offsets in bytes.
struct GpuImage {
  i64 file;     // From the start of the batch's files.
  i64 scratch;  // From the start of the decoder's scratch memory to the image's own.
  i64 details;  // From the start of the launch's tables to a list, such as that of the scans.
};

// What the kernels report about an image. If either field is not 0 at the end, the host decodes the
// image again, and its pixels or its error are used instead.
struct GpuProgress {
  u32 unfinished;  // Parts of the data that have not been read to their end.
  u32 irregular;   // The data has something that a flawless file would not.
};

}  // namespace rocal
