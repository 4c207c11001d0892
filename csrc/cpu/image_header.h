// What an image file says about itself before any pixel is decoded. The bytes decide the format.
#pragma once

#include "cpu/bytes.h"
#include "cpu/jpeg_scan.h"
#include "cpu/size_limits.h"

namespace rocal {

enum ImageFormat { kUnreadable, kJpeg, kPng, kBmp, kGif, kWebp, kTiff, kPnm };

struct ImageHeader {
  int format;
  int height, width;  // As stored, before any turning.
  int orientation;    // EXIF's 1 to 8.
  char problem[112];  // Why the format is kUnreadable.
  JpegScan scan;

  void set_size(i64 stored_height, i64 stored_width);
};

// Also checks that the file is whole, which decoding only a crop would not notice.
ImageHeader read_image_header(Bytes file);

// The orientation in an EXIF block, or 1 if it has none or is malformed.
int exif_orientation(Bytes exif);

// The error for a file that ends early.
BadSample truncated(const char* format, Bytes file);

}  // namespace rocal
