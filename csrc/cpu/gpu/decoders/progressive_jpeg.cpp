// Describes progressive JPEG files to the decoder in csrc/hip/progressive.
#include "cpu/gpu/decoders/jpeg_frame.h"

namespace rocal {
namespace {

enum Split { kClearing, kScans, kComponents, kBlocks, kPatches };

// One thread walks a component's scans. These keep any kernel within about half a second.
constexpr i64 kMaxProgressiveBytes = 16 << 20, kMaxCodedBlocks = 8 << 20;

// Measured on photographs, with a Xeon and an H100.
constexpr float kHostSecondsPerByte = 23e-9, kGpuSecondsPerByte = 44e-9, kGpuSecondsPerPixel = 2e-9;

std::optional<Estimate> estimate(const ImageFile& file) {
  const i64 bytes = file.bytes.size();
  if (!is_plain_jpeg(file) || file.header.scan.start || bytes > kMaxProgressiveBytes) return {};
  // Its streams, the window's coefficients and planes, and 8 bytes for each block.
  return Estimate{bytes + 3 * file.type.bytes() * file.window_pixels() + file.pixels() * 3 / 8,
                  kHostSecondsPerByte * bytes,
                  kGpuSecondsPerByte * bytes + kGpuSecondsPerPixel * file.pixels()};
}

i64 area(const int (&size)[2]) { return i64{size[kY]} * size[kX]; }

bool suits_gpu(const std::vector<ProgressiveScan>& scans, const ProgressiveImage& image) {
  i64 blocks = 0;
  for (const ProgressiveScan& scan : scans) {
    if (scan.restart_interval) return false;
    for (int i = 0; i < scan.component_count; ++i)
      blocks += area(image.coded[scan.components[i]].blocks);
  }
  return blocks <= kMaxCodedBlocks;
}

bool describe(const ImageFile& file, GpuImage& any_image, GpuProgress& progress, Needs& needs) {
  const auto [frame, scans] = find_progressive_scans(file.bytes);
  if (scans.empty()) return false;
  ProgressiveImage& image = static_cast<ProgressiveImage&>(any_image);
  describe_frame(file, frame, image);
  for (int c = 0; c < frame.component_count; ++c) {
    ProgressiveImage::Coded& coded = image.coded[c];
    for (const int axis : {kY, kX})
      coded.blocks[axis] = divide_up(image.components[c].size[axis], 8);
    coded.masks = needs.reserve(area(coded.blocks) * sizeof(u64));
    coded.coefficients = needs.reserve(area(image.components[c].blocks) * 64 * sizeof(u16));
  }
  if (!suits_gpu(scans, image)) return false;

  image.cleared_bytes = needs.scratch_bytes;
  image.streams = needs.reserve(scans.back().end + kRoundBits / 8);
  image.stream_bits = needs.reserve(scans.size() * sizeof(u32));
  progress.unfinished = image.scan_count = scans.size();
  needs.set_details(scans);
  needs.groups[kClearing] = divide_up<i64>(image.cleared_bytes, kClearedBytes);
  needs.groups[kScans] = scans.size();
  needs.groups[kComponents] = frame.component_count;
  const PixelGroups groups = reserve_planes(image, needs);
  needs.groups[kBlocks] = groups.of_blocks, needs.groups[kPatches] = groups.of_patches;
  return true;
}

}  // namespace

const GpuDecoder kProgressiveJpeg = {
    "hip/progressive/decoder.hip",
    {
        {"progressive_clear", kClearing, kJpegThreads},
        {"progressive_unstuff", kScans, kJpegThreads},
        {"progressive_read_first_scans", kScans, kJpegThreads},
        {"progressive_refine", kComponents, kRefineThreads},
        {"progressive_transform_blocks", kBlocks, kBlockThreads},
        {"progressive_write_pixels", kPatches, kJpegThreads},
    },
    sizeof(ProgressiveImage),
    sizeof(GpuProgress),
    /*is_slow=*/true,
    estimate,
    describe,
};

}  // namespace rocal
