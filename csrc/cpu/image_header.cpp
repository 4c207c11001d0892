#include "cpu/image_header.h"

#include <cctype>
#include <cstdio>
#include <cstdlib>

#include "cpu/jpeg_header.h"

namespace rocal {
namespace {

using namespace std::string_view_literals;

enum TiffTag { kTiffWidth = 256, kTiffHeight = 257, kTiffOrientation = 274 };

// A single-valued tag of the first directory, or 0. EXIF blocks are TIFF files too.
i64 tiff_tag(Bytes tiff, TiffTag tag) {
  constexpr int kEntryBytes = 12, kShortType = 3;
  const bool big = tiff.has(0, "MM");
  const Bytes directory = tiff.from(tiff.number(4, 4, big));
  for (i64 i = 0; i < directory.number(0, 2, big); ++i) {
    const Bytes entry = directory.slice(2 + i * kEntryBytes, kEntryBytes);
    if (entry.number(0, 2, big) != tag) continue;
    return entry.number(8, entry.number(2, 2, big) == kShortType ? 2 : 4, big);
  }
  return 0;
}

void read_png(Bytes file, ImageHeader& header) {
  constexpr int kFraming = 12;  // A chunk's length, name and checksum.
  header.set_size(file.big_endian(20, 4), file.big_endian(16, 4));
  for (i64 chunk = 8; chunk + kFraming <= file.size();) {
    const i64 length = file.big_endian(chunk, 4);
    if (chunk + kFraming + length > file.size()) break;
    if (file.has(chunk + 4, "IEND")) return;
    if (file.has(chunk + 4, "eXIf")) {
      header.orientation = exif_orientation(file.slice(chunk + 8, length));
    }
    chunk += kFraming + length;
  }
  throw truncated("PNG", file);
}

void read_bmp(Bytes file, ImageHeader& header) {
  if (file.little_endian(14, 4) == 12) {  // The OS/2 header has 16-bit sides.
    return header.set_size(file.little_endian(20, 2), file.little_endian(18, 2));
  }
  // A negative height means that rows are stored from the top.
  const i64 height = static_cast<int>(file.little_endian(22, 4));
  header.set_size(std::llabs(height), file.little_endian(18, 4));
}

void read_webp(Bytes file, ImageHeader& header) {
  const i64 end = 8 + file.little_endian(4, 4);
  if (end > file.size()) throw truncated("WebP", file);
  if (file.has(12, "VP8X")) {
    header.set_size(file.little_endian(27, 3) + 1, file.little_endian(24, 3) + 1);
  } else if (file.has(12, "VP8L")) {
    const i64 sides = file.little_endian(21, 4);
    header.set_size((sides >> 14 & 0x3fff) + 1, (sides & 0x3fff) + 1);
  } else {
    header.set_size(file.little_endian(28, 2) & 0x3fff, file.little_endian(26, 2) & 0x3fff);
  }
  for (i64 chunk = 12; chunk + 8 <= end;) {
    const i64 length = file.little_endian(chunk + 4, 4);
    if (file.has(chunk, "EXIF")) {
      header.orientation = exif_orientation(file.slice(chunk + 8, length));
    }
    chunk += 8 + length + length % 2;
  }
}

void read_pnm(Bytes file, ImageHeader& header) {
  i64 at = 2;
  const auto next_number = [&] {
    for (bool comment = false; comment || !std::isdigit(file[at]); ++at) {
      comment = file[at] == '#' || (comment && file[at] != '\n' && file[at] != '\r');
    }
    i64 number = 0;
    while (std::isdigit(file[at]) && number <= kMaxPixels) number = number * 10 + file[at++] - '0';
    return number;
  };
  const i64 width = next_number();
  header.set_size(next_number(), width);
}

ImageFormat read_any(Bytes file, ImageHeader& header) {
  if (file.has(0, "\xff\xd8\xff")) {
    read_jpeg_header(file, header);
    return kJpeg;
  }
  if (file.has(0, "\x89PNG\r\n\x1a\n")) {
    read_png(file, header);
    return kPng;
  }
  if (file.has(0, "BM")) {
    read_bmp(file, header);
    return kBmp;
  }
  if (file.has(0, "GIF8")) {
    header.set_size(file.little_endian(8, 2), file.little_endian(6, 2));
    return kGif;
  }
  if (file.has(0, "RIFF") && file.has(8, "WEBP")) {
    read_webp(file, header);
    return kWebp;
  }
  if (file.has(0, "II*\0"sv) || file.has(0, "MM\0*"sv)) {
    header.set_size(tiff_tag(file, kTiffHeight), tiff_tag(file, kTiffWidth));
    header.orientation = exif_orientation(file);
    return kTiff;
  }
  if (file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6' &&
      std::isspace(file[2])) {
    read_pnm(file, header);
    return kPnm;
  }
  throw BadSample(file.size() == 0 ? "the file is empty"
                                   : "it is not a JPEG, PNG, BMP, GIF, WebP, TIFF or PNM image");
}

}  // namespace

void ImageHeader::set_size(i64 stored_height, i64 stored_width) {
  if (stored_height <= 0 || stored_width <= 0) throw BadSample("its header gives it no pixels");
  const bool too_long = stored_height > side_limit.value || stored_width > side_limit.value;
  if (too_long || stored_height * stored_width > pixel_limit.value) {
    throw BadSample(std::to_string(stored_width) + "x" + std::to_string(stored_height) +
                    " is past " + (too_long ? side_limit : pixel_limit).describe());
  }
  height = stored_height;
  width = stored_width;
}

int exif_orientation(Bytes exif) {
  try {
    const i64 value = tiff_tag(exif.has(0, "Exif\0\0"sv) ? exif.from(6) : exif, kTiffOrientation);
    return value >= 1 && value <= 8 ? value : 1;
  } catch (const BadSample&) {
    return 1;
  }
}

BadSample truncated(const char* format, Bytes file) {
  return BadSample(std::string("the ") + format + " data stops at byte " +
                   std::to_string(file.size()));
}

ImageHeader read_image_header(Bytes file) {
  ImageHeader header{};
  header.orientation = 1;
  try {
    header.format = read_any(file, header);
  } catch (const BadSample& bad) {
    std::snprintf(header.problem, sizeof header.problem, "%s", bad.what());
  }
  return header;
}

}  // namespace rocal
