// Describes baseline JPEG files to the decoder in csrc/hip/jpeg.
#include "cpu/gpu/decoders/jpeg_frame.h"

namespace rocal {
namespace {

enum Split { kChunks, kPairs, kPieceGroups, kImages, kLocators, kComponents, kBlocks, kPatches };

// A block that starts inside the stream is at most 64 symbols of 31 bits, and readers look ahead.
constexpr i64 kStreamSlackBytes = 512;
// One thread decodes each restart interval. Past this mean length the host is quicker.
constexpr i64 kMaxMeanIntervalBytes = 64 << 10;

i64 mcu_count(const ImageHeader& header) {
  return mcus_along(header, header.scan, kY) * mcus_along(header, header.scan, kX);
}

// An upper bound on the scratch memory that `share_out` will reserve.
i64 max_scratch_bytes(const ImageFile& file) {
  constexpr i64 kPadding = 4096;  // Of all its arrays.
  const JpegScan& scan = file.header.scan;
  const int *const full = scan.components[0].sampling, *const size = file.sample.size;
  const bool transposed = file.sample.orientation >= 5;
  // Its stream, its pieces and its chunks' counts.
  i64 bytes = file.bytes.size() + file.bytes.size() / 28 + sizeof(HuffmanTables) + kPadding;
  i64 blocks_of_an_mcu = 0;
  for (int c = 0; c < scan.component_count; ++c) {
    const int* const own = scan.components[c].sampling;
    blocks_of_an_mcu += own[kY] * own[kX];
    // A plane has whole blocks, around the window's samples and their neighbours.
    const auto side = [&](int axis) {
      return i64{size[axis ^ transposed] >> (full[axis] / 2 - own[axis] / 2)} + 18;
    };
    if (c < file.type.channels()) bytes += side(kY) * side(kX);
  }
  // Each block has its start and its DC sum, and each MCU may start a restart interval.
  return bytes + mcu_count(file.header) * (6 * blocks_of_an_mcu + 4);
}

std::optional<Estimate> estimate(const ImageFile& file) {
  if (!is_plain_jpeg(file) || !file.header.scan.start) return {};
  if (const i64 interval = file.header.scan.restart_interval) {
    const i64 intervals = divide_up(mcu_count(file.header), interval);
    if (intervals > 1 && file.bytes.size() / intervals > kMaxMeanIntervalBytes) return {};
  }
  return Estimate{max_scratch_bytes(file)};
}

// Shifts the scan's positions, for a file whose start has been moved back by `lead` bytes to align
// it.
JpegScan moved(JpegScan scan, u32 lead) {
  scan.start += lead;
  for (JpegScan::Component& component : scan.components) {
    component.quantization_at += lead;
    for (u32& at : component.huffman_at) at += lead;
  }
  return scan;
}

// Components that use the same Huffman tables share a pair.
void describe_coding(const JpegScan& scan, JpegImage& image) {
  for (int c = 0; c < scan.component_count; ++c) {
    const JpegScan::Component& coded = scan.components[c];
    int pair = 0;
    while (pair < image.pairs && (image.huffman_at[2 * pair] != coded.huffman_at[0] ||
                                  image.huffman_at[2 * pair + 1] != coded.huffman_at[1])) {
      ++pair;
    }
    image.pairs = greater(image.pairs, pair + 1);
    image.huffman_at[2 * pair] = coded.huffman_at[0];
    image.huffman_at[2 * pair + 1] = coded.huffman_at[1];
    image.components[c].pair = pair;
    for (int i = 0; i < coded.sampling[kY] * coded.sampling[kX]; ++i) {
      image.slot_pairs |= pair << 2 * (image.components[c].first_slot + i);
    }
  }
  // With one pair nothing in the data tells the slots apart, so no decoder may need to know.
  image.slot_period = image.pairs == 1 ? 1 : image.mcu_blocks;
}

void describe_extent(const ImageHeader& header, JpegImage& image) {
  // libjpeg reads up to one row of MCUs past the window. Damage there must be found here too.
  const int mcu_height = 8 * header.scan.components[0].sampling[kY];
  const i64 window_rows = divide_up(image.window.start[kY] + image.window.size[kY], mcu_height);
  const i64 mcus = mcu_count(header);
  image.needed_blocks = lesser((window_rows + 1) * image.mcus_across, mcus) * image.mcu_blocks;
  const int interval = header.scan.restart_interval < mcus ? header.scan.restart_interval : 0;
  image.interval_blocks = interval * image.mcu_blocks;
  image.intervals = interval ? divide_up(image.needed_blocks, image.interval_blocks) : 1;
}

void share_out(JpegImage& image, Needs& needs) {
  const i64 scan_bytes = image.scan_limit + 1 - image.scan_start;
  const i64 chunks = divide_up<i64>(scan_bytes + image.scan_start % kBytesPerThread, kChunkBytes);
  const i64 pieces = divide_up<i64>(scan_bytes, 4 * kPieceWords);
  image.chunk_counts = needs.reserve(chunks * sizeof(u32));
  image.stream = needs.reserve(scan_bytes + kStreamSlackBytes);
  image.tables = needs.reserve(sizeof(HuffmanTables));
  image.block_starts = needs.reserve(i64{image.needed_blocks} * sizeof(u32));
  image.dc_sums = needs.reserve(i64{image.needed_blocks} * sizeof(u16));
  needs.groups[kChunks] = chunks;
  needs.groups[kPairs] = image.pairs;
  if (image.interval_blocks) {
    image.interval_starts = needs.reserve((i64{image.intervals} + 1) * sizeof(u32));
    needs.groups[kLocators] = divide_up<i64>(image.intervals, kJpegThreads);
  } else {
    image.pieces = needs.reserve(pieces * sizeof(Piece));
    needs.groups[kPieceGroups] =
        divide_up<i64>(greater<i64>(pieces - kLeadPieces, 1), kGroupPieces);
    needs.groups[kImages] = 1;
    needs.groups[kLocators] = divide_up<i64>(pieces, kJpegThreads);
  }
  needs.groups[kComponents] = image.component_count;
  const PixelGroups groups = reserve_planes(image, needs);
  needs.groups[kBlocks] = groups.of_blocks, needs.groups[kPatches] = groups.of_patches;
}

bool describe(const ImageFile& file, GpuImage& any_image, GpuProgress& progress, Needs& needs) {
  JpegImage& image = static_cast<JpegImage&>(any_image);
  const u32 lead = image.file % kFileAlignment;  // As in a file that lies inside a record.
  const JpegScan scan = moved(file.header.scan, lead);
  image.file -= lead;
  image.scan_start = scan.start;
  image.scan_limit = lead + file.bytes.size() - 1;  // The last byte cannot start a marker.
  describe_frame(file, scan, image);
  describe_coding(scan, image);
  describe_extent(file.header, image);
  share_out(image, needs);
  progress.unfinished = image.intervals;
  static_cast<JpegProgress&>(progress).scan_end = image.scan_limit;
  return true;
}

}  // namespace

const GpuDecoder kBaselineJpeg = {
    "hip/jpeg/decoder.hip",
    {
        {"jpeg_count_bytes", kChunks, kJpegThreads},
        {"jpeg_compact_bytes", kChunks, kJpegThreads},
        {"jpeg_build_tables", kPairs, kJpegThreads},
        {"jpeg_synchronize", kPieceGroups, kJpegThreads},
        {"jpeg_join_seams", kImages, kJpegThreads},
        {"jpeg_locate_blocks", kLocators, kJpegThreads},
        {"jpeg_sum_dc", kComponents, kJpegThreads},
        {"jpeg_decode_blocks", kBlocks, kBlockThreads},
        {"jpeg_write_pixels", kPatches, kJpegThreads},
    },
    sizeof(JpegImage),
    sizeof(JpegProgress),
    /*is_slow=*/false,
    estimate,
    describe,
};

}  // namespace rocal
