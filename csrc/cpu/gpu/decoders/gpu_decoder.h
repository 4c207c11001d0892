// What the host knows of one of the GPU's decoders in csrc/hip: its kernels, the files that it
// takes, and how to describe one of those to it.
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

// What a file will roughly take, going by its header.
struct Estimate {
  i64 scratch_bytes;                // A decoder that is not slow gets no more than this.
  float host_seconds, gpu_seconds;  // Alone: on one core, and on an idle GPU.
};

// A split is a way to share out an image among groups of threads. Each decoder numbers its own.
constexpr int kMostSplits = 8;

struct Phase {
  const char* kernel;
  int split;
  u32 threads;
};

// What the GPU needs for one image.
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
  std::array<u32, kMostSplits> groups{};
  std::vector<u8> details;
};

struct GpuDecoder {
  const char* source;  // In csrc.
  std::vector<Phase> phases;
  i64 image_bytes, progress_bytes;  // Of its own kinds of GpuImage and GpuProgress.
  // Whether its kernels take so long that the host may be the better place. The host must then also
  // look through the whole file to describe it, so worker threads do that.
  bool is_slow;

  // Nothing if the header shows that it does not take the file.
  std::optional<Estimate> (*estimate)(const ImageFile& file);
  // Fills in an image and its progress, which are zeros but for `image.file`. False if the file
  // turns out to be one that it does not take.
  bool (*describe)(const ImageFile& file, GpuImage& image, GpuProgress& progress, Needs& needs);
};

// Each has a file of its own in this folder.
extern const GpuDecoder kBaselineJpeg, kProgressiveJpeg, kPlainPng;

// The first that takes a file gets it.
constexpr std::array<const GpuDecoder*, 3> kGpuDecoders = {&kBaselineJpeg, &kProgressiveJpeg,
                                                           &kPlainPng};

// Kernels load aligned words. So they may be given the bytes before a file, back to a multiple of
// this.
constexpr i64 kFileAlignment = 64;

}  // namespace rocal
