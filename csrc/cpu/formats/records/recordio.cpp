// MXNet's RecordIO. A record is one or more parts, each with a magic number, a word that has its
// kind and length, and its data, padded to a multiple of 4 bytes. A writer starts a new part in
// place of each magic number that the data has at such a multiple. So those always start a part.
#include <algorithm>

#include "cpu/formats/records/labelled_image.h"

namespace rocal {
namespace {

constexpr std::string_view kMagic = "\x0a\x23\xd7\xce";
constexpr i64 kPartHeaderBytes = 8, kImageHeaderBytes = 24;
enum PartKind { kWhole, kFirst, kMiddle, kLast };

struct Part {
  int kind;
  i64 length;

  explicit Part(Bytes header)
      : kind(header[7] >> 5), length(header.little_endian(4, 4) & ((1 << 29) - 1)) {}

  i64 padded_size() const { return kPartHeaderBytes + divide_up<i64>(length, 4) * 4; }
  bool goes_on() const { return kind == kFirst || kind == kMiddle; }
};

bool starts_part(Bytes bytes) { return bytes.size() >= kPartHeaderBytes && bytes.has(0, kMagic); }
bool starts_record(Bytes bytes) { return starts_part(bytes) && Part(bytes).kind <= kFirst; }

Bytes view_at(ByteSource& file, i64 offset, i64 count = kPartHeaderBytes) {
  return file.view(offset, std::min(count, file.size() - offset));
}

// Where the record at `start` says that it ends. The file's size if it does not say.
i64 stated_end(ByteSource& file, i64 start) {
  for (i64 end = start; end < file.size() && starts_part(view_at(file, end));) {
    const Part part(view_at(file, end));
    if ((part.kind > kFirst) != (end > start)) break;
    end += part.padded_size();
    if (!part.goes_on()) return std::min(end, file.size());
  }
  return file.size();
}

// "i" for an image. InsightFace's sets also have records with labels alone: "h" for the one whose
// id is 0, and "l" for the others.
char role_of(Bytes start) {
  if (start.size() < kPartHeaderBytes + kImageHeaderBytes || !starts_record(start)) return 'i';
  const Bytes header = start.from(kPartHeaderBytes);
  const i64 labels = header.little_endian(0, 4);
  const Part part(start);
  if (!labels || part.kind != kWhole || part.length != kImageHeaderBytes + 4 * labels) return 'i';
  return header.little_endian(8, 8) ? 'l' : 'h';
}

// Its `layouts` have each record's role.
RecordIndex scan(ByteSource& file) {
  RecordIndex index;
  for (i64 start = 0, end = 0; start < file.size(); start = end) {
    const bool is_sound = starts_record(view_at(file, start));
    const i64 limit =
        start || is_sound ? stated_end(file, start) : std::min(file.size(), kMaxLeadBytes);
    // Only reading on can show that a length is right, unless a record follows where it says.
    end =
        is_sound && limit < file.size() && starts_record(view_at(file, limit)) ? limit : start + 4;
    while (end < limit && !starts_record(view_at(file, end))) end += 4;
    end = std::min(end, limit);
    if (!start && !is_sound && end == limit) throw BadSample("it is not a RecordIO file");
    index.add(start, end - start);
    index.layouts += role_of(view_at(file, start, kPartHeaderBytes + kImageHeaderBytes));
  }
  return index;
}

Bytes joined(Bytes record, Room& room) {
  std::vector<Bytes> parts;
  i64 offset = 0, size = -i64(kMagic.size());
  for (bool goes_on = true; goes_on;) {
    const Bytes rest = record.from(std::min(offset, record.size()));
    if (!starts_part(rest)) throw BadSample("it is cut short, or its header is damaged");
    const Part part(rest);
    if (part.kind > kLast || (part.kind > kFirst) == parts.empty()) {
      throw BadSample("its header is damaged");
    }
    if (part.length > rest.size() - kPartHeaderBytes) {
      throw BadSample("it is cut short, or its length is damaged");
    }
    parts.push_back(rest.slice(kPartHeaderBytes, part.length));
    offset += part.padded_size(), size += kMagic.size() + part.length, goes_on = part.goes_on();
  }
  if (parts.size() == 1) return parts[0];
  u8* const whole = room.take(size);
  u8* next = std::copy_n(parts[0].data(), parts[0].size(), whole);
  for (size_t i = 1; i < parts.size(); ++i) {
    next = std::copy_n(parts[i].data(), parts[i].size(),
                       std::copy(kMagic.begin(), kMagic.end(), next));
  }
  return {whole, size};
}

// For detection, the labels start with the lengths of their header and of an object. An object
// starts with its class and its corners, as shares of the image's sides. Class -1 is padding.
void read_boxes(LabelledImage& found) {
  const std::vector<double>& labels = found.labels;
  const auto is_length = [&](double value, int least) {
    return value >= least && value <= kMaxValues && value == i64(value);
  };
  if (labels.size() < 2 || !is_length(labels[0], 2) || !is_length(labels[1], 5)) return;
  const size_t first = labels[0], each = labels[1];
  if (first > labels.size() || (labels.size() - first) % each) return;
  for (size_t i = first; i < labels.size(); i += each) {
    if (labels[i] != -1 && !is_length(labels[i], 0)) return;
  }
  found.has_boxes = true;
  for (size_t i = first; i < labels.size(); i += each) {
    const double* const object = &labels[i];
    if (object[0] >= 0) found.add_box(object[0], object[1], object[2], object[3], object[4]);
  }
}

// An image's header has a count of labels, one label for when that is 0, and two ids.
std::vector<Field> fields(Bytes record, Room& room) {
  const Bytes data = joined(record, room);
  const i64 count = data.little_endian(0, 4);
  const Bytes stored = count ? data.slice(kImageHeaderBytes, 4 * count) : data.slice(4, 4);
  check_count(count);
  LabelledImage found;
  found.image = data.from(kImageHeaderBytes + 4 * count);
  for (i64 at = 0; at < stored.size(); at += 4) {
    found.labels.push_back(float_from(stored.little_endian(at, 4)));
  }
  read_boxes(found);
  return found.fields(room);
}

}  // namespace

const RecordFormat kRecordIo = {starts_record, scan, fields, packed_values};

}  // namespace rocal
