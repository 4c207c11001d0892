// How an image must be turned to be upright, as one of EXIF's numbers from 1 to 8.
#pragma once

#include "cpu/codecs/tiff_directory.h"

namespace rocal {

// Collects what a file's metadata says. As in Pillow, XMP counts only if EXIF has no orientation.
// Metadata that is malformed says nothing.
class Orientation {
 public:
  void read_exif(Bytes exif) {
    try {
      const bool prefixed = exif.has(0, std::string_view("Exif\0\0", 6));
      const TiffDirectory tags(prefixed ? exif.from(6) : exif);
      exif_ = tags.number(TiffDirectory::kOrientation).value_or(kUnstated);
    } catch (const BadSample&) {
      exif_ = kUnstated;
    }
  }

  // The bytes must stay valid until value() is called.
  void read_xmp(Bytes xmp) { xmp_ = xmp; }

  bool in_exif() const { return exif_ != kUnstated; }

  int value() const {
    const i64 stated = in_exif() ? exif_ : from_xmp();
    return stated >= 1 && stated <= 8 ? stated : 1;
  }

 private:
  // XMP writes it as an attribute, tiff:Orientation="6", or as an element, <tiff:Orientation>6.
  int from_xmp() const {
    constexpr std::string_view kName = "tiff:Orientation";
    Bytes rest = xmp_;
    for (i64 at; (at = rest.find(kName)) >= 0;) {
      rest = rest.from(at + kName.size());
      const int digit = rest.has(0, "=\"") ? 2 : rest.has(0, ">") ? 1 : 0;
      if (digit && digit < rest.size() && rest[digit] >= '0' && rest[digit] <= '9') {
        return rest[digit] - '0';
      }
    }
    return 1;
  }

  static constexpr i64 kUnstated = -1;
  i64 exif_ = kUnstated;
  Bytes xmp_ = {nullptr, 0};
};

}  // namespace rocal
