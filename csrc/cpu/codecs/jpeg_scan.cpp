#include "cpu/codecs/jpeg_scan.h"

#include <utility>

#include "cpu/codecs/jpeg_markers.h"
#include "ops/stage_sample.h"

namespace rocal {
namespace {

using namespace std::string_view_literals;

constexpr i64 kMaxScanBytes = 128 << 20;     // Bit positions must fit 31 bits.
constexpr size_t kMaxProgressiveScans = 64;  // Encoders write about ten.

// Each method reads one kind of segment, and returns false if the file is left to libjpeg.
class HeaderReader {
 public:
  HeaderReader(Bytes file, bool progressive) : file_(file), progressive_(progressive) {}

  JpegScan read_baseline() {
    if (!read_up_to_scan() || !read_scan(segment_)) return {};
    scan_.start = at_;
    return scan_;
  }

  ProgressiveFile read_progressive() {
    while (read_up_to_scan()) {
      if (!read_progressive_scan(segment_) || scans_.size() > kMaxProgressiveScans) return {};
    }
    for (int c = 0; c < scan_.component_count; ++c) {
      if (!bits_begun_[c][0]) return {};
    }
    return marker_ == kEndOfImage ? ProgressiveFile{scan_, scans_} : ProgressiveFile{};
  }

 private:
  bool read_up_to_scan() {
    while (file_[at_] == 0xff && (marker_ = file_[at_ + 1]) != kEndOfImage) {
      segment_ = file_.slice(at_ + 4, file_.big_endian(at_ + 2, 2) - 2);
      at_ += 4 + segment_.size();
      if (marker_ == kStartOfScan) return true;
      if (!read_segment(marker_, segment_)) break;
    }
    return false;
  }

  bool read_segment(int marker, Bytes segment) {
    switch (marker) {
      case kBaselineFrame:
      case kExtendedFrame:
        return !progressive_ && read_frame(segment);
      case kProgressiveFrame:
        return progressive_ && scans_.empty() && read_frame(segment);
      case kHuffmanTables:
        return read_huffman_tables(segment);
      case kQuantizationTables:
        return scans_.empty() && read_quantization_tables(segment);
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
      if (segment[1 + 2 * c] != ids_[c] || (dc | ac) > 3) return false;
      JpegScan::Component& component = scan_.components[c];
      component.huffman_at[0] = huffman_at_[0][dc];
      component.huffman_at[1] = huffman_at_[1][ac];
      if (!component.huffman_at[0] || !component.huffman_at[1]) return false;
    }
    return settle_frame();
  }

  bool read_progressive_scan(Bytes segment) {
    constexpr int kMaxShift = 13;
    const int count = segment[0];
    if (count < 1 || count > scan_.component_count || segment.size() != 4 + 2 * count) return false;
    if (scans_.empty() && !settle_frame()) return false;
    const Bytes band = segment.from(1 + 2 * count);
    const int first = band[0], last = band[1], earlier_shift = band[2] >> 4, shift = band[2] & 15;
    if (first ? last < first || last > 63 || count > 1 : last != 0) return false;
    if (shift > kMaxShift || (earlier_shift && earlier_shift != shift + 1)) return false;
    ProgressiveScan scan = {u32(at_), 0,     scan_.restart_interval, count, {}, {}, first,
                            last,     shift, earlier_shift != 0};
    for (int i = 0, c = 0; i < count; ++i, ++c) {
      while (c < scan_.component_count && ids_[c] != segment[1 + 2 * i]) ++c;
      const int dc = segment[2 + 2 * i] >> 4, ac = segment[2 + 2 * i] & 15;
      if (c == scan_.component_count || (dc | ac) > 3 || !continues(scan, c)) return false;
      scan.components[i] = c;
      if (!first && scan.refines) continue;
      if (!(scan.huffman_at[i] = first ? huffman_at_[1][ac] : huffman_at_[0][dc])) return false;
    }
    scan.end = at_ = end_of_data(at_);
    scans_.push_back(scan);
    return true;
  }

  // Notes which bits of a component the scan brings. False unless those are the next ones.
  bool continues(const ProgressiveScan& scan, int c) {
    if (scan.first && !bits_begun_[c][0]) return false;
    for (int k = scan.first; k <= scan.last; ++k) {
      const int earlier = std::exchange(bits_begun_[c][k], scan.shift + 1);
      if (earlier != (scan.refines ? scan.shift + 2 : 0)) return false;
    }
    return true;
  }

  // The next marker that is not a restart. It throws if there is none.
  i64 end_of_data(i64 at) const {
    for (;; at += 2) {
      const i64 distance = file_.from(at).find("\xff");
      at = distance < 0 ? file_.size() : at + distance;
      const int marker = file_[at + 1];
      if (marker != 0 && (marker < kFirstRestart || marker > kLastRestart)) return at;
    }
  }

  // What libjpeg decides at the first scan.
  bool settle_frame() {
    for (int c = 0; c < scan_.component_count; ++c) {
      if (quantization_of_[c] > 3 || !quantization_at_[quantization_of_[c]]) return false;
      scan_.components[c].quantization_at = quantization_at_[quantization_of_[c]];
    }
    return scan_.component_count == 1 ||
           (ids_[0] != ids_[1] && ids_[0] != ids_[2] && ids_[1] != ids_[2] && is_ycbcr());
  }

  bool is_ycbcr() const {
    if (jfif_) return true;
    if (adobe_transform_ >= 0) return adobe_transform_ == 1;
    return !(ids_[0] == 'R' && ids_[1] == 'G' && ids_[2] == 'B');
  }

  u32 position(Bytes slice) const { return slice.data() - file_.data(); }

  Bytes file_;
  const bool progressive_;
  i64 at_ = 2;  // The end of the current segment.
  int marker_ = 0;
  Bytes segment_ = {nullptr, 0};
  JpegScan scan_{};
  std::vector<ProgressiveScan> scans_;
  u8 bits_begun_[3][64] = {};  // For each coefficient, 1 + the shift of its last scan, or else 0.
  int ids_[3] = {}, quantization_of_[3] = {};
  u32 quantization_at_[4] = {}, huffman_at_[2][4] = {};
  bool jfif_ = false;
  int adobe_transform_ = -1;
};

}  // namespace

JpegScan find_baseline_scan(Bytes file) {
  try {
    return file.size() <= kMaxScanBytes ? HeaderReader(file, false).read_baseline() : JpegScan{};
  } catch (const BadSample&) {
    return {};
  }
}

ProgressiveFile find_progressive_scans(Bytes file) {
  try {
    return HeaderReader(file, true).read_progressive();
  } catch (const BadSample&) {
    return {};
  }
}

}  // namespace rocal
