// Reads a JPEG file's size and orientation, and checks that it is complete.
#include "cpu/codecs/image_header.h"
#include "cpu/codecs/jpeg_decoder.h"
#include "cpu/codecs/jpeg_markers.h"
#include "cpu/codecs/orientation.h"

namespace rocal {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kXmpPrefix = "http://ns.adobe.com/xap/1.0/\0"sv;

bool starts_frame(int marker) {
  return marker >= kBaselineFrame && marker <= kLastFrame && marker != kHuffmanTables &&
         marker != kReservedFrame && marker != kArithmeticTables;
}

// Stuffed zeros, fill bytes and markers without a segment, all of which libjpeg passes over.
bool stands_alone(int marker) {
  return marker == 0 || marker == 0xff || marker == kTemporary ||
         (marker >= kFirstRestart && marker <= kLastRestart);
}

// Walks a file's segments, and passes over the compressed data between them.
struct Segments {
  Bytes file;
  i64 end = 2;  // Of the current segment.
  int marker = 0;
  Bytes body = {nullptr, 0};

  // False if no whole segment is left.
  bool next() {
    i64 at = end;
    while (at + 4 <= file.size() && (file[at] != 0xff || stands_alone(file[at + 1]))) ++at;
    if (at + 4 > file.size()) return false;
    marker = file[at + 1];
    end = at + 2 + file.big_endian(at + 2, 2);
    if (end > file.size()) return false;
    body = file.slice(at + 4, greater<i64>(end - at - 4, 0));
    return true;
  }
};

void read_frame_header(int marker, Bytes segment, ImageHeader& header) {
  if (header.height) throw BadSample("the JPEG data has two frame headers");
  if (segment[0] != 8) throw BadSample("only JPEG files of 8 bits a sample are supported");
  // Only some versions of libjpeg-turbo read these, and a file's fate must not depend on that.
  if (marker % 4 == 3) throw unsupported("lossless JPEG");
  header.set_size(segment.big_endian(1, 2), segment.big_endian(3, 2));
  header.limit_sides(kMaxJpegSide, "JPEG");
  header.components = (segment.size() - 6) / 3;
  for (i64 at = 7; at < segment.size(); at += 3) {
    header.max_sampling = greater(header.max_sampling, greater(segment[at] >> 4, segment[at] & 15));
  }
}

// Compressed data never holds the end marker. Cameras may append other data after it.
bool has_end_marker(Bytes scans) {
  constexpr std::string_view kEnd = "\xff\xd9";
  return scans.has(scans.size() - 2, kEnd) || scans.find(kEnd) >= 0;
}

// Whether every scan that the pixels need is at least begun. libjpeg does not notice when whole
// scans are missing.
bool has_all_scans(Bytes file) {
  u64 lacking[256] = {};  // For each component's id, a bit for each unfinished coefficient.
  bool progressive = false;
  for (Segments segment = {file}; segment.next();) {
    const Bytes body = segment.body;
    if (starts_frame(segment.marker)) {
      // Arithmetic coding supplies zeros when its data ends, so a cut would not show.
      if (segment.marker > kProgressiveFrame) return false;
      progressive = segment.marker == kProgressiveFrame;
      for (int c = 0; c < body[5]; ++c) lacking[body[6 + 3 * c]] = ~u64{0};
    } else if (segment.marker == kStartOfScan) {
      const Bytes band = body.from(1 + 2 * body[0]);
      if (progressive && band[2] % 16) continue;  // A later scan must add the low bits.
      const int first = progressive ? band[0] % 64 : 0, last = progressive ? band[1] % 64 : 63;
      const u64 finished = (~u64{0} << first) & (~u64{0} >> (63 - last));
      for (int c = 0; c < body[0]; ++c) lacking[body[1 + 2 * c]] &= ~finished;
    }
  }
  for (const u64 bits : lacking) {
    if (bits) return false;
  }
  return true;
}

// Decoding the last pixel, at the smallest scale, reads all of the compressed data.
bool decodes_to_the_end(Bytes file, const ImageHeader& header) {
  const int last_row = (header.height - 1) / 8, last_column = (header.width - 1) / 8;
  u8 pixel[3];
  try {
    decode_jpeg(file, header, {0, 3, {last_row, last_column}, {1, 1}, 1, 1}, Color::rgb, pixel);
    return true;
  } catch (const BadSample&) {
    return false;
  }
}

// For a file without an end marker. A download that stopped may leave zeros in place of the rest,
// and zeros are valid compressed data. So the pixels must need none of the zeros at the end of the
// file, or else exactly all of them.
bool has_all_pixels(Bytes file, const ImageHeader& header) {
  if (!has_all_scans(file)) return false;
  const i64 last = text_of(file).find_last_not_of('\0');
  const i64 trusted = lesser(last + 1 + (file[last] == 0xff), file.size());  // A stuffed zero.
  if (decodes_to_the_end(file.slice(0, trusted), header)) return true;
  return trusted < file.size() && decodes_to_the_end(file, header) &&
         !decodes_to_the_end(file.slice(0, file.size() - 1), header);
}

}  // namespace

void read_jpeg_header(Bytes file, ImageHeader& header) {
  Orientation orientation;
  bool seen_exif = false;
  for (Segments segment = {file}; segment.next();) {
    const int marker = segment.marker;
    if (starts_frame(marker)) {
      read_frame_header(marker, segment.body, header);
    } else if (marker == kJpegLsFrame) {
      throw unsupported("JPEG-LS");
    } else if (marker == kExif && !seen_exif && segment.body.has(0, "Exif\0\0"sv)) {
      orientation.read_exif(segment.body);
      seen_exif = true;
    } else if (marker == kExif && segment.body.has(0, kXmpPrefix)) {
      orientation.read_xmp(segment.body);
    } else if (marker == kStartOfScan) {
      if (!header.height) throw BadSample("the JPEG data has no frame header");
      header.orientation = orientation.value();
      if (has_end_marker(file.from(segment.end))) {
        header.scan = find_baseline_scan(file);
        return;
      }
      // With no `scan`, it is left to libjpeg on the host.
      header.missing_end_at = file.size();
      if (has_all_pixels(file, header)) return;
      break;
    }
  }
  throw truncated("JPEG", file);
}

}  // namespace rocal
