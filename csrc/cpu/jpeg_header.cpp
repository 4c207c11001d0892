#include "cpu/jpeg_header.h"

#include "cpu/jpeg_markers.h"

namespace rocal {
namespace {

using namespace std::string_view_literals;

bool starts_frame(int marker) {
  return marker >= kBaselineFrame && marker <= kLastFrame && marker != kHuffmanTables &&
         marker != kReservedFrame && marker != kArithmeticTables;
}

// Stuffed zeros, fill bytes and markers without a segment, all of which libjpeg passes over.
bool stands_alone(int marker) {
  return marker == 0 || marker == 0xff || marker == kTemporary ||
         (marker >= kFirstRestart && marker <= kLastRestart);
}

// Compressed data never holds the end marker. Cameras may append other data after it.
bool has_end_marker(Bytes scans) {
  constexpr std::string_view kEnd = "\xff\xd9";
  return scans.has(scans.size() - 2, kEnd) ||
         memmem(scans.data(), scans.size(), kEnd.data(), kEnd.size());
}

}  // namespace

void read_jpeg_header(Bytes file, ImageHeader& header) {
  bool seen_exif = false;
  for (i64 at = 2; at + 4 <= file.size();) {
    const int marker = file[at + 1];
    if (file[at] != 0xff || stands_alone(marker)) {
      ++at;
      continue;
    }
    const i64 end = at + 2 + file.big_endian(at + 2, 2);
    if (end > file.size()) break;
    const Bytes segment = file.slice(at + 4, greater<i64>(end - at - 4, 0));
    at = end;

    if (starts_frame(marker)) {
      if (header.height) throw BadSample("the JPEG data has two frame headers");
      if (segment[0] != 8) throw BadSample("only JPEG files of 8 bits a sample are supported");
      header.set_size(segment.big_endian(1, 2), segment.big_endian(3, 2));
    } else if (marker == kExif && !seen_exif && segment.has(0, "Exif\0\0"sv)) {
      header.orientation = exif_orientation(segment);
      seen_exif = true;
    } else if (marker == kStartOfScan) {
      if (!header.height) throw BadSample("the JPEG data has no frame header");
      if (!has_end_marker(file.from(at))) break;
      header.scan = find_baseline_scan(file);
      return;
    }
  }
  throw truncated("JPEG", file);
}

}  // namespace rocal
