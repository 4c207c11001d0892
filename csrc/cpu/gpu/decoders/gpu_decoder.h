// The host's view of one of the GPU decoders in csrc/hip: its kernels, the files that it takes, and
// how to describe such a file to the kernels.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "cpu/codecs/image_header.h"
#include "cpu/codecs/pixel_type.h"
#include "ops/gpu_image.h"

namespace rocal {

// A file, and the pixels that are wanted of it.
struct ImageFile {
  Bytes bytes;
  const ImageHeader& header;
  const DecodeSample& sample;
  PixelType type;

  StoredWindow window() const {
    return stored_window(sample, header.height, header.width, type.bytes());
  }
  i64 pixels() const { return i64{header.height} * header.width; }
  i64 window_pixels() const { return i64{sample.size[kY]} * sample.size[kX]; }
};

// Roughly how much memory and time a file will take, judging by its header.
struct Estimate {
  i64 scratch_bytes;                // A decoder that is not slow gets no more than this.
  float host_seconds, gpu_seconds;  // Alone: on one core, and on an idle GPU.
};

// A split is one way to divide an image's work among groups of threads, such as one group for each
// colour component. Each decoder numbers its own splits.
constexpr int kMaxSplits = 8;

// One of a decoder's kernels, with its split and the number of threads in each group.
struct Phase {
  const char* kernel;
  int split;
  u32 threads;
};

// What one image needs on the GPU: scratch memory, a number of thread groups for each split, and
// any list of details that its kernels read.
struct Needs {
  // Returns where the bytes will be in the image's scratch memory. It leaves room after them for a
  // reader of whole words.
  i64 reserve(i64 bytes) {
    const i64 offset = scratch_bytes;
    scratch_bytes += divide_up<i64>(bytes + 16, 128) * 128;
    return offset;
  }

  template <class Detail>
  void set_details(const std::vector<Detail>& list) {
    const u8* const start = reinterpret_cast<const u8*>(list.data());
    details.assign(start, start + list.size() * sizeof(Detail));
  }

  i64 scratch_bytes = 0;
  std::array<u32, kMaxSplits> groups{};
  std::vector<u8> details;
};

// One decoder. To add another, define it in this folder and list it in kGpuDecoders.
struct GpuDecoder {
  const char* source;  // In csrc.
  std::vector<Phase> phases;
  i64 image_bytes, progress_bytes;  // Of its own kinds of GpuImage and GpuProgress.
  // Whether its kernels take so long that the host may be the better place. The host must then also
  // look through the whole file to describe it, so worker threads do that.
  bool is_slow;

  // Returns nothing if the header shows that this decoder cannot take the file.
  std::optional<Estimate> (*estimate)(const ImageFile& file);
  // Fills in `image` and `progress`, which start as zeros except for `image.file`. Returns false if
  // this decoder turns out to be unable to take the file.
  bool (*describe)(const ImageFile& file, GpuImage& image, GpuProgress& progress, Needs& needs);
};

// Each has a file of its own in this folder.
extern const GpuDecoder kBaselineJpeg, kProgressiveJpeg, kPlainPng;

// A file goes to the first decoder that can take it.
constexpr std::array<const GpuDecoder*, 3> kGpuDecoders = {&kBaselineJpeg, &kProgressiveJpeg,
                                                           &kPlainPng};

// Kernels load aligned words. So they may be given the bytes before a file, back to a multiple of
// this.
constexpr i64 kFileAlignment = 64;

}  // namespace rocal
