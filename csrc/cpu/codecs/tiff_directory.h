// Finds tags in a TIFF or BigTIFF file. EXIF blocks are TIFF files too.
#pragma once

#include <optional>

#include "cpu/runtime/bytes.h"

namespace rocal {

// The tags of a file's first image. Each method throws BadSample if they are malformed.
class TiffDirectory {
 public:
  enum Tag {
    kSubfileType = 254,
    kWidth = 256,
    kHeight = 257,
    kBits = 258,
    kCompression = 259,
    kPhotometric = 262,
    kOrientation = 274,
    kSamples = 277,
    kPlanar = 284,
    kPredictor = 317,
    kSubdirectories = 330,
    kSampleFormat = 339,
    kXmp = 700,
    kDngVersion = 50706,
  };

  explicit TiffDirectory(Bytes file)
      : file_(file),
        big_endian_(file.has(0, "MM")),
        word_(file.number(2, 2, big_endian_) == kBigTiffVersion ? 8 : 4),
        directory_(file.from(file.number(word_, word_, big_endian_))) {}

  bool has(Tag tag) const { return entry(tag).has_value(); }

  // A tag's first value.
  std::optional<i64> number(Tag tag) const {
    const std::optional<Bytes> found = entry(tag);
    if (!found) return {};
    return values(*found).number(0, item_bytes(*found), big_endian_);
  }

  // Whether a tag is absent, or holds from 1 to `most` integers.
  bool is_well_formed(Tag tag, i64 most) const {
    const std::optional<Bytes> found = entry(tag);
    if (!found) return true;
    const i64 count = values(*found).size() / item_bytes(*found);
    const bool integers = item_bytes(*found) > 1 || found->number(2, 2, big_endian_) == 1;
    return integers && count >= 1 && count <= most;
  }

  // The bytes of all of a tag's values. Empty if the file lacks the tag.
  Bytes bytes(Tag tag) const {
    const std::optional<Bytes> found = entry(tag);
    return found ? values(*found) : file_.slice(0, 0);
  }

 private:
  static constexpr int kBigTiffVersion = 43;

  // An entry is a tag, a type, a count and then the values, or their offset if they do not fit.
  std::optional<Bytes> entry(Tag tag) const {
    const int count_bytes = word_ == 8 ? 8 : 2, entry_bytes = 4 + 2 * word_;
    for (i64 i = 0; i < directory_.number(0, count_bytes, big_endian_); ++i) {
      const Bytes each = directory_.slice(count_bytes + i * entry_bytes, entry_bytes);
      if (each.number(0, 2, big_endian_) == tag) return each;
    }
    return {};
  }

  int item_bytes(Bytes entry) const {
    switch (entry.number(2, 2, big_endian_)) {
      case 3:  // SHORT and SSHORT.
      case 8:
        return 2;
      case 4:  // LONG and SLONG.
      case 9:
        return 4;
      case 16:  // LONG8.
        return 8;
      default:
        return 1;
    }
  }

  Bytes values(Bytes entry) const {
    const i64 count = lesser<u64>(entry.number(4, word_, big_endian_), file_.size());
    const i64 size = count * item_bytes(entry);
    if (size <= word_) return entry.slice(4 + word_, size);
    return file_.slice(entry.number(4 + word_, word_, big_endian_), size);
  }

  Bytes file_;
  bool big_endian_;
  int word_;  // The bytes in an offset.
  Bytes directory_;
};

}  // namespace rocal
