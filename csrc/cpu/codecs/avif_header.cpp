// An AVIF file holds numbered items: images, and metadata. Properties describe the images.
#include <vector>

#include "cpu/codecs/image_header.h"
#include "cpu/codecs/media_boxes.h"
#include "cpu/codecs/orientation.h"

namespace rocal {
namespace {

constexpr int kVersionBytes = 4;  // Many boxes start with a version and three bytes of flags.

// Reads a box's fields, one after another.
struct Fields {
  Bytes bytes;
  i64 at = kVersionBytes;

  i64 next(int count) {
    at += count;
    return bytes.big_endian(at - count, count);
  }
};

// What the properties of the main image say.
struct MainImage {
  i64 height = 0, width = 0;
  int bits = 0;
  bool grey = false, full_range = false;
  int quarter_turns = 0;  // Anticlockwise.
  int mirror = 0;         // After turning: 1 swaps top and bottom, and 2 left and right.

  void read(std::string_view type, Bytes body) {
    if (type == "ispe") width = body.big_endian(4, 4), height = body.big_endian(8, 4);
    if (type == "irot") quarter_turns = body[0] % 4;
    if (type == "imir") mirror = 1 + body[0] % 2;
    if (type == "colr" && body.has(0, "nclx")) full_range = body[10] & 0x80;
    if (type == "av1C") read_codec(body);
  }

  void read_codec(Bytes body) {
    bits = body[2] & 0x20 ? 12 : body[2] & 0x40 ? 10 : 8;
    grey = body[2] & 0x10;
  }

  int orientation() const {
    constexpr int kExifNumbers[4][3] = {{1, 4, 2}, {8, 5, 7}, {3, 2, 4}, {6, 7, 5}};
    return kExifNumbers[quarter_turns][mirror];
  }
};

MainImage read_main_image(Bytes meta) {
  const Bytes primary = find_box(meta, "pitm"), all_properties = find_box(meta, "iprp");
  const i64 main_item = Fields{primary}.next(primary[0] ? 4 : 2);
  constexpr size_t kMaxProperties = 1 << 15;  // No item can refer to a later one.
  std::vector<MediaBoxes> properties;
  for (MediaBoxes box(find_box(all_properties, "ipco"));
       properties.size() < kMaxProperties && box.next();) {
    properties.push_back(box);
  }

  MainImage image;
  Fields links = {find_box(all_properties, "ipma")};
  const int item_bytes = links.bytes[0] ? 4 : 2, link_bytes = links.bytes[3] & 1 ? 2 : 1;
  for (i64 items = links.next(4); items > 0; --items) {
    const i64 item = links.next(item_bytes);
    for (i64 count = links.next(1); count > 0; --count) {
      const size_t number = links.next(link_bytes) % (1 << (8 * link_bytes - 1));
      if (item != main_item || number < 1 || number > properties.size()) continue;
      image.read(properties[number - 1].type, properties[number - 1].body);
    }
  }
  // An image that is a grid of tiles has no codec settings of its own. Take the first in the file,
  // which are those of its tiles.
  if (!image.bits) image.read_codec(find_box(find_box(all_properties, "ipco"), "av1C"));
  return image;
}

// The first extent of an item's data. It is empty if the item has none.
Bytes item_data(Bytes file, Bytes meta, i64 wanted) {
  Fields places = {find_box(meta, "iloc")};
  const int version = places.bytes[0], sizes = places.next(2), id_bytes = version < 2 ? 2 : 4;
  const int offset_bytes = sizes >> 12, length_bytes = sizes >> 8 & 15;
  const int base_bytes = sizes >> 4 & 15, index_bytes = version ? sizes & 15 : 0;
  for (i64 items = places.next(id_bytes); items > 0; --items) {
    const i64 item = places.next(id_bytes);
    const bool inside_meta = version && places.next(2) % 16 == 1;
    places.next(2);  // Which file has the data.
    const i64 base = places.next(base_bytes), extents = places.next(2);
    if (item == wanted && extents) {
      places.next(index_bytes);
      const Bytes data = (inside_meta ? find_box(meta, "idat") : file).from(base);
      const i64 offset = places.next(offset_bytes);
      return data.slice(offset, places.next(length_bytes));
    }
    places.at += extents * (index_bytes + offset_bytes + length_bytes);
  }
  return file.slice(0, 0);
}

// The orientation that XMP gives, or 1. AVIF ignores an orientation in EXIF, except that it hides
// the one in XMP.
int orientation_in_xmp(Bytes file, Bytes meta) {
  std::optional<i64> exif_item, xmp_item;
  const Bytes list = find_box(meta, "iinf");
  for (MediaBoxes box(list.from(kVersionBytes + (list[0] ? 4 : 2))); box.next();) {
    Fields entry = {box.body};
    const i64 item = entry.next(box.body[0] < 3 ? 2 : 4);
    const Bytes kind = box.body.from(entry.at + 2);
    if (kind.has(0, "Exif")) exif_item = item;
    if (kind.has(0, "mime") && kind.find("application/rdf+xml") >= 0) xmp_item = item;
  }
  if (!xmp_item) return 1;
  Orientation found;
  found.read_xmp(item_data(file, meta, *xmp_item));
  if (exif_item) {
    const Bytes exif = item_data(file, meta, *exif_item);
    found.read_exif(exif.from(4 + exif.big_endian(0, 4)));
  }
  return found.in_exif() ? 1 : found.value();
}

}  // namespace

void read_avif_header(Bytes file, ImageHeader& header) {
  const Bytes meta_box = find_box(file, "meta");
  if (!meta_box.size()) throw truncated("AVIF", file);
  const Bytes meta = meta_box.from(kVersionBytes);
  const MainImage image = read_main_image(meta);
  header.set_size(image.height, image.width);
  header.limit_sides(32768, "AVIF");  // libavif's AVIF_DEFAULT_IMAGE_DIMENSION_LIMIT.
  if (!find_box(file, "mdat").size() && !find_box(meta, "idat").size()) {
    throw truncated("AVIF", file);
  }
  header.bits = image.bits;
  header.needs_pillow = image.grey && !image.full_range;
  header.orientation = image.orientation();
  try {
    if (header.orientation == 1) header.orientation = orientation_in_xmp(file, meta);
  } catch (const BadSample&) {
    // Broken metadata does not spoil the pixels.
  }
}

}  // namespace rocal
