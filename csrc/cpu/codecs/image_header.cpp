#include "cpu/codecs/image_header.h"

#include <cctype>
#include <cstdio>
#include <cstdlib>

#include "cpu/codecs/orientation.h"

namespace rocal {
namespace {

using namespace std::string_view_literals;

// Bytes that a format's files have at a fixed place.
struct Signature {
  int at;
  std::string_view bytes, format;
};

constexpr Signature kUnsupportedFormats[] = {
    {4, "ftypcrx ", "camera raw (CR3)"},
    {4, "ftyphei", "HEIC"},
    {4, "ftyphev", "HEIC"},
    {4, "ftypmif1", "HEIC"},
    {4, "ftypmsf1", "HEIC"},
    {0, "\xff\x0a", "JPEG XL"},
    {4, "JXL \r\n", "JPEG XL"},
    {0, "II\xbc", "JPEG XR"},
    {0, "BPG\xfb", "BPG"},
    {0, "8BPS", "Photoshop (PSD)"},
    {0, "gimp xcf", "GIMP (XCF)"},
    {0, "FUJIFILMCCD-RAW", "camera raw (RAF)"},
    {0, "IIRO", "camera raw (ORF)"},
    {0, "IIRS", "camera raw (ORF)"},
    {0, "MMOR", "camera raw (ORF)"},
    {0, "IIU\0"sv, "camera raw (RW2)"},
    {6, "HEAPCCDR", "camera raw (CRW)"},
    {0, "\0MRM"sv, "camera raw (MRW)"},
    {0, "FOVb", "camera raw (X3F)"},
    {0, "v/1\x01", "OpenEXR"},
    {0, "#?RADIANCE", "Radiance HDR"},
    {0, "#?RGBE", "Radiance HDR"},
    {0, "PF\n", "PFM"},
    {0, "Pf\n", "PFM"},
    {0, "P7\n", "PAM"},
    {128, "DICM", "DICOM"},
    {0, "SIMPLE  =", "FITS"},
    {0, "qoif", "QOI"},
    {0, "DDS ", "DDS"},
    {0, "\0\0\1\0"sv, "ICO"},
    {0, "icns", "ICNS"},
    {0, "\x0a\x05\x01", "PCX"},
    {0, "\x01\xda", "SGI"},
    {0, "\x59\xa6\x6a\x95", "Sun raster"},
    {0, "%PDF", "PDF"},
    {0, "%!PS", "PostScript"},
    {0, "<svg", "SVG"},
};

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
  Orientation orientation;
  for (i64 chunk = 12; chunk + 8 <= end;) {
    const i64 length = file.little_endian(chunk + 4, 4);
    if (file.has(chunk, "EXIF")) orientation.read_exif(file.slice(chunk + 8, length));
    if (file.has(chunk, "XMP ")) {
      orientation.read_xmp(file.slice(chunk + 8, lesser(length, end - chunk - 8)));
    }
    chunk += 8 + length + length % 2;
  }
  header.orientation = orientation.value();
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
  if (file[1] == '1' || file[1] == '4') return;  // Bitmaps state no white.
  for (const i64 white = next_number(); white >> header.bits;) ++header.bits;
  header.pixels_at = at + 1;
}

// TGA has no signature, so a file counts as one if each field of its header has a legal value.
bool is_tga(Bytes file) {
  constexpr int kHeaderBytes = 18, kRunLengthBit = 8, kPalette = 1, kColor = 2, kGrey = 3;
  if (file.size() < kHeaderBytes || file[1] > 1 || file[17] >> 6) return false;
  if (!file.little_endian(12, 2) || !file.little_endian(14, 2)) return false;
  const int kind = file[2] & ~kRunLengthBit, bits = file[16];
  return (kind == kPalette && file[1] && bits == 8) ||
         (kind == kColor && (bits == 16 || bits == 24 || bits == 32)) ||
         (kind == kGrey && (bits == 1 || bits == 8 || bits == 16));
}

void read_tga(Bytes file, ImageHeader& header) {
  header.set_size(file.little_endian(14, 2), file.little_endian(12, 2));
  const int palette_bytes = file[1] * file.little_endian(5, 2) * divide_up(file[7], 8);
  i64 at = 18 + file[0] + palette_bytes;
  i64 bytes_left = divide_up<i64>(i64{header.width} * file[16], 8) * header.height;
  const int pixel_bytes = divide_up(file[16], 8);
  const bool run_length_coded = file[2] & 8;
  while (run_length_coded && bytes_left > 0 && at < file.size()) {
    const int head = file[at], run_bytes = (head % 128 + 1) * pixel_bytes;
    at += 1 + (head >= 128 ? pixel_bytes : run_bytes);
    bytes_left -= run_bytes;
  }
  if (at + greater<i64>(bytes_left, 0) > file.size()) throw truncated("TGA", file);
}

// AVIF shares its container with HEIC, and may name itself only among the compatible brands.
bool is_avif(Bytes file) {
  if (!file.has(4, "ftyp")) return false;
  const Bytes brands = file.slice(0, lesser(file.big_endian(0, 4), file.size()));
  return brands.find("avif") >= 0 || brands.find("avis") >= 0;
}

ImageFormat read_any(Bytes file, ImageHeader& header) {
  if (file.has(0, "\xff\xd8\xff")) {
    read_jpeg_header(file, header);
    return kJpeg;
  }
  if (file.has(0, "\x89PNG\r\n\x1a\n")) {
    read_png_header(file, header);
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
  if (file.has(0, "II*\0"sv) || file.has(0, "MM\0*"sv) || file.has(0, "II+\0"sv) ||
      file.has(0, "MM\0+"sv)) {
    read_tiff_header(file, header);
    return kTiff;
  }
  if (file.size() > 2 && file[0] == 'P' && file[1] >= '1' && file[1] <= '6' &&
      std::isspace(file[2])) {
    read_pnm(file, header);
    return kPnm;
  }
  if (is_avif(file)) {
    read_avif_header(file, header);
    return kAvif;
  }
  if (file.has(4, "jP  \r\n\x87\n") || file.has(0, "\xff\x4f\xff\x51")) {
    read_jpeg2000_header(file, header);
    return kJpeg2000;
  }
  if (is_tga(file)) {
    read_tga(file, header);
    return kTga;
  }
  for (const Signature& signature : kUnsupportedFormats) {
    if (file.has(signature.at, signature.bytes)) throw unsupported(signature.format);
  }
  if (file.has(0, "<?xml") && file.find("<svg") >= 0) throw unsupported("SVG");
  throw BadSample(
      file.size() == 0
          ? "the file is empty"
          : "it is not a JPEG, PNG, WebP, AVIF, JPEG 2000, TIFF, BMP, GIF, TGA or PNM image");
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

void ImageHeader::limit_sides(int most, const char* format_name) const {
  if (height <= most && width <= most) return;
  throw BadSample(std::to_string(width) + "x" + std::to_string(height) + " is past the limit of " +
                  std::to_string(most) + " pixels a side for " + format_name + " files");
}

BadSample unsupported(std::string_view format) {
  return BadSample("its format is " + std::string(format) +
                   ", which rocal cannot read unless it is converted to PNG or JPEG");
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
