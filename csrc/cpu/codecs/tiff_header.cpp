// Reads the size and orientation of a TIFF file's first image, and refuses camera raw files.
#include "cpu/codecs/image_header.h"
#include "cpu/codecs/orientation.h"

namespace rocal {
namespace {

// Most cameras' raw formats are TIFF files whose first image is a small preview, which must not
// pass for the photo. The sensor's data is then in a subdirectory.
bool is_camera_raw(Bytes file, const TiffDirectory& tags) {
  constexpr int kReducedSize = 1, kColorFilterArray = 32803;
  const bool preview = tags.number(TiffDirectory::kSubfileType).value_or(0) & kReducedSize;
  const bool canon = file.has(8, std::string_view("CR\2\0", 4)) && file.little_endian(4, 4) == 16;
  return canon || tags.has(TiffDirectory::kDngVersion) ||
         (preview && tags.has(TiffDirectory::kSubdirectories)) ||
         tags.number(TiffDirectory::kPhotometric) == kColorFilterArray;
}

// tifffile passes over a malformed tag and takes its default. For these that gives wrong pixels.
bool layout_is_well_formed(const TiffDirectory& tags) {
  using Tag = TiffDirectory::Tag;
  for (const Tag tag :
       {Tag::kCompression, Tag::kPhotometric, Tag::kSamples, Tag::kPlanar, Tag::kPredictor}) {
    if (!tags.is_well_formed(tag, 1)) return false;
  }
  constexpr int kMaxSamples = 65535;  // The other two have a value for each sample of a pixel.
  return tags.has(Tag::kPhotometric) && tags.is_well_formed(Tag::kBits, kMaxSamples) &&
         tags.is_well_formed(Tag::kSampleFormat, kMaxSamples);
}

}  // namespace

void read_tiff_header(Bytes file, ImageHeader& header) {
  const TiffDirectory tags(file);
  if (is_camera_raw(file, tags)) throw unsupported("camera raw");
  header.set_size(tags.number(TiffDirectory::kHeight).value_or(0),
                  tags.number(TiffDirectory::kWidth).value_or(0));
  if (!layout_is_well_formed(tags)) throw BadSample(kMalformedHeader);
  header.bits = tags.number(TiffDirectory::kBits).value_or(1);
  Orientation orientation;
  orientation.read_exif(file);
  try {
    orientation.read_xmp(tags.bytes(TiffDirectory::kXmp));
  } catch (const BadSample&) {
    // Broken metadata does not spoil the pixels.
  }
  header.orientation = orientation.value();
}

}  // namespace rocal
