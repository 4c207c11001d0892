#include "cpu/codecs/jpeg_plan.h"

#include <cstring>

namespace rocal {
namespace {

// A block that starts inside the stream is at most 64 symbols of 31 bits, and readers look ahead.
constexpr i64 kStreamSlackBytes = 512;
// One thread decodes each restart interval. Past this mean length the host is quicker.
constexpr i64 kMaxMeanIntervalBytes = 64 << 10;

int log2_of(int sampling) { return sampling / 2; }  // It is 1, 2 or 4.

i64 mcus_along(const ImageHeader& header, int axis) {
  return divide_up(axis == kY ? header.height : header.width,
                   8 * header.scan.components[0].sampling[axis]);
}

bool suits_gpu(const EncodedSample& file, const DecodeSample& sample) {
  const ImageHeader& header = file.header;
  if (header.format != kJpeg || !header.scan.start || sample.eighths != 8) return false;
  const i64 mcus = mcus_along(header, kY) * mcus_along(header, kX);
  const int interval = header.scan.restart_interval;
  return interval == 0 || interval >= mcus ||
         file.size / divide_up<i64>(mcus, interval) <= kMaxMeanIntervalBytes;
}

// Kernels load aligned words. So a file inside a record is given the bytes before it, up to this.
constexpr i64 kFileAlignment = 64;

EncodedSample aligned(EncodedSample file) {
  const int lead = file.offset % kFileAlignment;
  file.offset -= lead, file.size += lead, file.header.scan.start += lead;
  for (JpegScan::Component& component : file.header.scan.components) {
    component.quantization_at += lead;
    for (u32& at : component.huffman_at) at += lead;
  }
  return file;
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

    JpegComponent& component = image.components[c];
    component.quantization_at = coded.quantization_at;
    component.pair = pair;
    component.first_slot = image.mcu_blocks;
    for (int i = 0; i < coded.sampling[kY] * coded.sampling[kX]; ++i) {
      image.slot_pairs |= pair << 2 * image.mcu_blocks++;
    }
  }
  // With one pair nothing in the data tells the slots apart, so no decoder may need to know.
  image.slot_period = image.pairs == 1 ? 1 : image.mcu_blocks;
}

void describe_blocks(const ImageHeader& header, const StoredWindow& window, int c,
                     JpegComponent& component) {
  for (const int axis : {kY, kX}) {
    component.sampling_log2[axis] = log2_of(header.scan.components[c].sampling[axis]);
    const int shrink = component.shrink_log2[axis] =
        log2_of(header.scan.components[0].sampling[axis]) - component.sampling_log2[axis];
    component.size[axis] = divide_up(axis == kY ? header.height : header.width, 1 << shrink);
    const int neighbours = shrink == 1;  // Smooth upsampling reads one more sample each way.
    const int first = greater((window.start[axis] >> shrink) - neighbours, 0);
    const int last = lesser(((window.start[axis] + window.size[axis] - 1) >> shrink) + neighbours,
                            component.size[axis] - 1);
    component.first_block[axis] = first / 8;
    component.blocks[axis] = last / 8 - first / 8 + 1;
  }
}

void describe_extent(const ImageHeader& header, JpegImage& image) {
  // libjpeg reads up to one row of MCUs past the window. Damage there must be found here too.
  const int mcu_height = 8 * header.scan.components[0].sampling[kY];
  const i64 window_rows = divide_up(image.window.start[kY] + image.window.size[kY], mcu_height);
  image.mcus_across = mcus_along(header, kX);
  const i64 mcus = mcus_along(header, kY) * image.mcus_across;
  image.needed_blocks = lesser((window_rows + 1) * image.mcus_across, mcus) * image.mcu_blocks;
  const int interval = header.scan.restart_interval < mcus ? header.scan.restart_interval : 0;
  image.interval_blocks = interval * image.mcu_blocks;
  image.intervals = interval ? divide_up(image.needed_blocks, image.interval_blocks) : 1;
}

}  // namespace

i64 JpegPlan::max_table_bytes(int rows) {
  return rows * (sizeof(JpegImage) + sizeof(JpegProgress) + kJpegSplits * sizeof(u32));
}

JpegPlan::JpegPlan(const EncodedSample* files, const DecodeSample* samples, int rows, Color color,
                   u8* table) {
  for (int row = 0; row < rows; ++row) {
    if (!suits_gpu(files[row], samples[row])) {
      host_rows_.push_back(row);
      continue;
    }
    const EncodedSample file = aligned(files[row]);
    files_start_ = gpu_rows_.empty() ? file.offset : lesser(files_start_, file.offset);
    files_end_ =
        greater(files_end_, file.offset + divide_up(file.size, kFileAlignment) * kFileAlignment);
    gpu_rows_.push_back(row);
  }
  const int count = gpu_rows_.size();
  // The GPU read this memory last. Clearing it in one sweep claims it for the cache several times
  // faster than the scattered writes below would.
  std::memset(table, 0, max_table_bytes(count));
  images_ = reinterpret_cast<JpegImage*>(table);
  progress_ = reinterpret_cast<JpegProgress*>(images_ + count);
  first_groups_ = reinterpret_cast<u32*>(progress_ + count);
  for (int i = 0; i < count; ++i) {
    for (int split = 0; split < kJpegSplits; ++split)
      first_groups_[split * count + i] = groups_[split];
    add_image(i, aligned(files[gpu_rows_[i]]), samples[gpu_rows_[i]], color);
  }
}

void JpegPlan::add_image(int index, const EncodedSample& file, const DecodeSample& sample,
                         Color color) {
  const ImageHeader& header = file.header;
  JpegImage& image = images_[index];
  image.file = file.offset - files_start_;
  image.scan_start = header.scan.start;
  image.scan_limit = file.size - 1;  // The last byte cannot start a marker.
  image.color = color;
  image.window = stored_window(sample, header.height, header.width, color == Color::gray ? 1 : 3);
  image.component_count = color == Color::gray ? 1 : header.scan.component_count;
  describe_coding(header.scan, image);
  describe_extent(header, image);
  progress_[index] = {image.scan_limit, 0, 0, 0, image.intervals, 0};

  const i64 scan_bytes = file.size - image.scan_start;
  const i64 chunks = divide_up<i64>(scan_bytes + image.scan_start % kBytesPerThread, kChunkBytes);
  const i64 pieces = divide_up<i64>(scan_bytes, 4 * kPieceWords);
  image.chunk_counts = reserve(chunks * sizeof(u32));
  image.stream = reserve(scan_bytes + kStreamSlackBytes);
  image.tables = reserve(sizeof(HuffmanTables));
  image.block_starts = reserve(i64{image.needed_blocks} * sizeof(u32));
  image.dc_sums = reserve(i64{image.needed_blocks} * sizeof(u16));
  groups_[kChunks] += chunks;
  groups_[kPairs] += image.pairs;
  if (image.interval_blocks) {
    image.interval_starts = reserve((i64{image.intervals} + 1) * sizeof(u32));
    groups_[kLocators] += divide_up<i64>(image.intervals, kJpegThreads);
  } else {
    image.pieces = reserve(pieces * sizeof(Piece));
    groups_[kPieceGroups] += divide_up<i64>(greater<i64>(pieces - kLeadPieces, 1), kGroupPieces);
    groups_[kImages] += 1;
    groups_[kLocators] += divide_up<i64>(pieces, kJpegThreads);
  }

  groups_[kComponents] += image.component_count;
  const u32 first_block_group = groups_[kBlocks];
  for (int c = 0; c < image.component_count; ++c) {
    JpegComponent& component = image.components[c];
    describe_blocks(header, image.window, c, component);
    const i64 blocks = i64{component.blocks[kY]} * component.blocks[kX];
    component.plane = reserve(64 * blocks);
    component.first_group = groups_[kBlocks] - first_block_group;
    groups_[kBlocks] += divide_up<i64>(blocks, kBlockThreads);
  }
  const i64 patches =
      i64{divide_up(image.window.size[kY], kColorRows)} * divide_up(image.window.size[kX], 4);
  groups_[kPixels] += divide_up<i64>(patches, kJpegThreads);
}

// Leaves room after each array for a reader of whole words.
i64 JpegPlan::reserve(i64 bytes) {
  const i64 offset = scratch_bytes_;
  scratch_bytes_ += divide_up<i64>(bytes + 16, 128) * 128;
  return offset;
}

std::pair<i64, i64> JpegPlan::progress_range() const {
  return {gpu_rows_.size() * sizeof(JpegImage), gpu_rows_.size() * sizeof(JpegProgress)};
}

std::array<std::pair<i64, u32>, kJpegSplits> JpegPlan::splits() const {
  const i64 start = progress_range().first + progress_range().second;
  std::array<std::pair<i64, u32>, kJpegSplits> splits;
  for (int split = 0; split < kJpegSplits; ++split) {
    splits[split] = {start + split * gpu_rows_.size() * sizeof(u32), groups_[split]};
  }
  return splits;
}

std::vector<int> JpegPlan::failed_rows() const {
  std::vector<int> rows;
  for (size_t i = 0; i < gpu_rows_.size(); ++i) {
    if (progress_[i].unlocated || progress_[i].irregular) rows.push_back(gpu_rows_[i]);
  }
  return rows;
}

}  // namespace rocal
