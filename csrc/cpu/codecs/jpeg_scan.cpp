#include "cpu/codecs/jpeg_scan.h"

#include "cpu/codecs/jpeg_markers.h"
#include "ops/stage_sample.h"

namespace rocal {
namespace {

using namespace std::string_view_literals;

constexpr i64 kMaxScanBytes = 128 << 20;  // Bit positions must fit 31 bits.
constexpr int kMaxJpegSide = 65500;       // libjpeg's limits.

// Each method reads one kind of segment, and returns false if the file is left to the host.
class HeaderReader {
 public:
  explicit HeaderReader(Bytes file) : file_(file) {}

  JpegScan read() {
    for (i64 at = 2; file_[at] == 0xff;) {
      const int marker = file_[at + 1];
      const Bytes segment = file_.slice(at + 4, file_.big_endian(at + 2, 2) - 2);
      at += 4 + segment.size();
      if (marker == kStartOfScan && read_scan(segment)) {
        scan_.start = at;
        return scan_;
      }
      if (!read_segment(marker, segment)) break;
    }
    return {};
  }

 private:
  bool read_segment(int marker, Bytes segment) {
    switch (marker) {
      case kBaselineFrame:
      case kExtendedFrame:
        return read_frame(segment);
      case kHuffmanTables:
        return read_huffman_tables(segment);
      case kQuantizationTables:
        return read_quantization_tables(segment);
      case kRestartInterval:
        scan_.restart_interval = segment.big_endian(0, 2);
        return segment.size() == 2;
      case kJfif:
        jfif_ |= segment.size() >= 14 && segment.has(0, "JFIF\0"sv);
        return true;
      case kAdobe:
        if (segment.size() >= 12 && segment.has(0, "Adobe")) adobe_transform_ = segment[11];
        return true;
      default:
        return marker == kComment || (marker >= kJfif && marker <= kLastApplication);
    }
  }

  bool read_frame(Bytes segment) {
    const int count = scan_.component_count = segment[5];
    if ((count != 1 && count != 3) || segment.size() != 6 + 3 * count) return false;
    if (greater(segment.big_endian(1, 2), segment.big_endian(3, 2)) > kMaxJpegSide) return false;
    int mcu_blocks = 0;
    for (int c = 0; c < count; ++c) {
      const Bytes entry = segment.slice(6 + 3 * c, 3);
      ids_[c] = entry[0];
      quantization_of_[c] = entry[2];
      const int sampling[2] = {entry[1] & 15, entry[1] >> 4};
      for (const int axis : {kY, kX}) {
        if (sampling[axis] != 1 && sampling[axis] != 2 && sampling[axis] != 4) return false;
        // A lone component is coded block by block, whatever its sampling says.
        scan_.components[c].sampling[axis] = count == 1 ? 1 : sampling[axis];
        if (c > 0 && sampling[axis] > scan_.components[0].sampling[axis]) return false;
      }
      mcu_blocks += scan_.components[c].sampling[kY] * scan_.components[c].sampling[kX];
    }
    return mcu_blocks <= kMaxMcuBlocks;
  }

  bool read_huffman_tables(Bytes segment) {
    while (segment.size() > 0) {
      const int kind = segment[0] >> 4, id = segment[0] & 15;
      int symbols = 0;
      for (int length = 1, next_code = 0; length <= 16; ++length, next_code *= 2) {
        symbols += segment[length];
        next_code += segment[length];
        if (next_code >= 1 << length) return false;  // No code may be all ones.
      }
      if (kind > 1 || id > 3 || symbols > 256) return false;
      for (int i = 0; kind == 0 && i < symbols; ++i) {
        if (segment[17 + i] > 15) return false;  // A DC symbol is a number of bits.
      }
      huffman_at_[kind][id] = position(segment) + 1;
      segment = segment.from(17 + symbols);
    }
    return true;
  }

  bool read_quantization_tables(Bytes segment) {
    while (segment.size() > 0) {
      const int wide = segment[0] >> 4, id = segment[0] & 15;
      if (wide > 1 || id > 3) return false;
      quantization_at_[id] = position(segment);
      segment = segment.from(1 + (64 << wide));
    }
    return true;
  }

  bool read_scan(Bytes segment) {
    const int count = scan_.component_count;
    if (count == 0 || segment[0] != count || segment.size() != 4 + 2 * count) return false;
    if (!segment.has(1 + 2 * count, "\x00\x3f\x00"sv)) return false;  // Every coefficient, whole.
    for (int c = 0; c < count; ++c) {
      const int dc = segment[2 + 2 * c] >> 4, ac = segment[2 + 2 * c] & 15;
      if (segment[1 + 2 * c] != ids_[c] || (dc | ac | quantization_of_[c]) > 3) return false;
      JpegScan::Component& component = scan_.components[c];
      component.quantization_at = quantization_at_[quantization_of_[c]];
      component.huffman_at[0] = huffman_at_[0][dc];
      component.huffman_at[1] = huffman_at_[1][ac];
      if (!component.quantization_at || !component.huffman_at[0] || !component.huffman_at[1]) {
        return false;
      }
    }
    return count == 1 ||
           (ids_[0] != ids_[1] && ids_[0] != ids_[2] && ids_[1] != ids_[2] && is_ycbcr());
  }

  bool is_ycbcr() const {
    if (jfif_) return true;
    if (adobe_transform_ >= 0) return adobe_transform_ == 1;
    return !(ids_[0] == 'R' && ids_[1] == 'G' && ids_[2] == 'B');
  }

  u32 position(Bytes slice) const { return slice.data() - file_.data(); }

  Bytes file_;
  JpegScan scan_{};
  int ids_[3] = {}, quantization_of_[3] = {};
  u32 quantization_at_[4] = {}, huffman_at_[2][4] = {};
  bool jfif_ = false;
  int adobe_transform_ = -1;
};

}  // namespace

JpegScan find_baseline_scan(Bytes file) {
  try {
    return file.size() <= kMaxScanBytes ? HeaderReader(file).read() : JpegScan{};
  } catch (const BadSample&) {
    return {};
  }
}

}  // namespace rocal
