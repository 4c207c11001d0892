// Describes PNG files that are not interlaced to the decoder in csrc/hip/png.
#include "cpu/codecs/png_chunks.h"
#include "cpu/gpu/decoders/gpu_decoder.h"
#include "ops/png_image.h"

namespace rocal {
namespace {

enum Split { kParts, kImages, kSums, kPixels };

// One group inflates an image. This keeps it within about half a second, and positions in 31 bits.
constexpr i64 kMaxBytes = 192 << 20;  // Of the file, and of its rows.

// Measured on photographs, with a Xeon and an H100.
constexpr float kHostSecondsPerByte = 4.5e-9, kHostSecondsPerInflatedByte = 1.5e-9;
constexpr float kGpuSecondsPerByte = 1.7e-9, kGpuSecondsPerInflatedByte = 0.9e-9;

i64 row_bytes(const ImageFile& file, PngFormat format) {
  return 1 + format.row_bytes(file.header.width);
}

std::optional<Estimate> estimate(const ImageFile& file) try {
  if (file.header.format != kPng || file.sample.eighths != 8 || file.header.missing_end_at)
    return {};
  const PngFormat format(file.bytes);
  const i64 bytes = file.bytes.size(), inflated = row_bytes(file, format) * file.header.height;
  if (format.is_interlaced || format.needs_whole_image(file.type) ||
      greater(bytes, inflated) > kMaxBytes) {
    return {};
  }
  // Its stream, its rows with their marks and edges, and the window's unfiltered rows.
  return Estimate{bytes + inflated * 9 / 8 + i64{sizeof(RowEdge)} * file.header.height +
                      format.row_bytes(file.window_pixels()),
                  kHostSecondsPerByte * bytes + kHostSecondsPerInflatedByte * inflated,
                  kGpuSecondsPerByte * bytes + kGpuSecondsPerInflatedByte * inflated};
} catch (const BadSample&) {
  return {};
}

std::vector<PngPart> parts_of(Bytes file, const std::vector<Bytes>& chunks) {
  std::vector<PngPart> parts;
  u32 in_stream = 0;
  for (const Bytes chunk : chunks) {
    for (i64 at = 0; at < chunk.size(); at += kPartBytes) {
      const u32 bytes = lesser<i64>(chunk.size() - at, kPartBytes);
      parts.push_back({u32(chunk.data() + at - file.data()), in_stream, bytes});
      in_stream += bytes;
    }
  }
  return parts;
}

// Deflate, with a window of at most 32 KiB, no dictionary and the right check bits.
bool has_zlib_header(const std::vector<Bytes>& chunks) {
  const int method = chunks[0][0], flags = chunks[0].size() > 1 ? chunks[0][1] : chunks[1][0];
  return (method & 0x8f) == 8 && !(flags & 0x20) && (method << 8 | flags) % 31 == 0;
}

void describe_pixels(const ImageFile& file, PngFormat format, PngImage& image) {
  image.bits = format.bits, image.samples = format.samples;
  image.color = file.type.color, image.raw = file.type.raw, image.wide = file.type.wide;
  image.window = file.window();
  image.unit_bytes = format.row_bytes(1);
  const i64 run_pixels = 8 * run_bytes(image.unit_bytes) / (format.bits * format.samples);
  image.first_run = image.window.start[kX] / run_pixels;
  image.end_run = divide_up<i64>(image.window.start[kX] + image.window.size[kX], run_pixels);
}

void reserve_scratch(PngImage& image, Needs& needs) {
  const i64 run = run_bytes(image.unit_bytes), height = image.window.size[kY];
  const i64 cleared = divide_up<i64>(image.inflated_bytes, kClearingStep) * kClearingStep;
  image.stream = needs.reserve(image.stream_bytes);
  image.inflated = needs.reserve(cleared + run);  // A row's last run may reach past its end.
  image.marks = needs.reserve(cleared / 8);
  image.edges = needs.reserve((image.window.start[kY] + height) * sizeof(RowEdge));
  image.unfiltered = needs.reserve(height * (image.end_run - image.first_run) * run);
}

bool describe(const ImageFile& file, GpuImage& any_image, GpuProgress& progress, Needs& needs) {
  constexpr i64 kShortestStream = 8;
  const PngFormat format(file.bytes);
  const PngChunks chunks = read_png_chunks(file.bytes, file.header);
  const i64 inflated = row_bytes(file, format) * file.header.height,
            stream_bytes = chunks.stream_bytes();
  if (stream_bytes < kShortestStream || inflated > kBestCompression * stream_bytes ||
      !has_zlib_header(chunks.stream)) {
    return false;
  }
  PngImage& image = static_cast<PngImage&>(any_image);
  if (format.has_palette && !file.type.raw) {
    image.palette_size = colors_in(chunks.palette);
    image.palette_at = chunks.palette.data() - file.bytes.data();
  }
  image.stream_bytes = stream_bytes, image.inflated_bytes = inflated,
  image.row_bytes = row_bytes(file, format);
  describe_pixels(file, format, image);
  reserve_scratch(image, needs);
  progress.unfinished = 1;

  const std::vector<PngPart> parts = parts_of(file.bytes, chunks.stream);
  needs.set_details(parts);
  needs.groups[kParts] = parts.size();
  needs.groups[kImages] = 1;
  needs.groups[kSums] = divide_up<i64>(inflated, kSummedBytes);
  needs.groups[kPixels] = divide_up<i64>(file.window_pixels(), kGroupPixels);
  return true;
}

}  // namespace

const GpuDecoder kPlainPng = {
    "hip/png/decoder.hip",
    {
        {"png_join_chunks", kParts, kPngThreads},
        {"png_inflate", kImages, kInflateThreads},
        {"png_copy_matches", kImages, kInflateThreads},
        {"png_sum_bytes", kSums, kPngThreads},
        {"png_unfilter", kImages, kPngThreads},
        {"png_write_pixels", kPixels, kPngThreads},
    },
    sizeof(PngImage),
    sizeof(PngProgress),
    /*is_slow=*/true,
    estimate,
    describe,
};

}  // namespace rocal
