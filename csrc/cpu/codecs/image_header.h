// Reads an image file's size and other facts, without decoding it. The format is recognised from
// the file's contents, never from its name.
#pragma once

#include "cpu/codecs/jpeg_scan.h"
#include "cpu/runtime/bytes.h"
#include "cpu/runtime/size_limits.h"

namespace rocal {

enum ImageFormat {
  kUnreadable,
  kJpeg,
  kPng,
  kBmp,
  kGif,
  kWebp,
  kTiff,
  kPnm,
  kAvif,
  kJpeg2000,
  kTga
};

// Python sees this as a NumPy record: see bindings/files.cpp.
struct ImageHeader {
  int format;
  int height, width;   // As stored, before any turning.
  int orientation;     // EXIF's 1 to 8.
  int bits;            // Of a sample, in formats that can have more than 8. Otherwise 0.
  int max_sampling;    // JPEG: the largest sampling factor.
  int components;      // JPEG: 1 for grey.
  int missing_end_at;  // JPEG and PNG: where the end marker belongs, if the file lacks it.
  int bad_chunk_at;    // PNG: the first chunk that pixels depend on and whose checksum is wrong.
  int pixels_at;       // PNM: where the pixels start.
  int needs_pillow;    // AVIF and JPEG 2000: its colours are of a kind that OpenCV gets wrong.
  char problem[112];   // Why the format is kUnreadable.
  JpegScan scan;

  void set_size(i64 stored_height, i64 stored_width);
  // Throws BadSample if a side is longer than `most`. It is for formats whose library has a lower
  // limit than `side_limit`.
  void limit_sides(int most, const char* format_name) const;
};

// One file of a batch: where its bytes lie in the batch's buffer, and its header.
struct EncodedSample {
  i64 offset;
  i64 size;
  ImageHeader header;
};

// Also checks that the file is complete, because decoding only a crop would not notice. It never
// throws BadSample: a bad file gets the format kUnreadable and a `problem`.
ImageHeader read_image_header(Bytes file);

// The error for a file that ends early.
BadSample truncated(const char* format, Bytes file);

// The error for a picture in a format that rocal does not read.
BadSample unsupported(std::string_view format);

// Each of these is in the file NAME_header.cpp, and throws BadSample if the file cannot be used.
void read_jpeg_header(Bytes file, ImageHeader& header);
void read_png_header(Bytes file, ImageHeader& header);
void read_tiff_header(Bytes file, ImageHeader& header);
void read_avif_header(Bytes file, ImageHeader& header);
void read_jpeg2000_header(Bytes file, ImageHeader& header);

}  // namespace rocal
