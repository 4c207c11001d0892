// MXNet's RecordIO format. A record is one or more parts. Each part has a magic number, a word with
// its kind and length, and its data, padded to a multiple of 4 bytes.
//
// Wherever the data itself has the magic number at a multiple of 4 bytes, the writer drops it and
// starts a new part. So a magic number at such an offset in the file always starts a part.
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

Bytes header_at(ByteSource& file, i64 offset) { return file.view_up_to(offset, kPartHeaderBytes); }

// Where the record at `start` says that it ends, or the file's size if its headers are damaged.
// `followed` is the offset of the last middle or last part that any call has followed. Going
// through such parts only once keeps a scan linear, even if many records point at the same ones.
i64 stated_end(ByteSource& file, i64 start, i64& followed) {
  for (i64 end = start; end < file.size() && starts_part(header_at(file, end));) {
    const Part part(header_at(file, end));
    if ((part.kind > kFirst) != (end > start)) break;
    if (end > start) {
      if (end <= followed) break;
      followed = end;
    }
    end += part.padded_size();
    if (!part.goes_on()) return std::min(end, file.size());
  }
  return file.size();
}

// A record's role, which is "i" for an image. InsightFace's data sets also have records with only
// labels. Those are "h", for the header whose id is 0, or else "l".
char role_of(Bytes start) {
  if (start.size() < kPartHeaderBytes + kImageHeaderBytes || !starts_record(start)) return 'i';
  const Bytes header = start.from(kPartHeaderBytes);
  const i64 labels = header.little_endian(0, 4);
  const Part part(start);
  if (!labels || part.kind != kWhole || part.length != kImageHeaderBytes + 4 * labels) return 'i';
  return header.little_endian(8, 8) ? 'l' : 'h';
}

// The index's `layouts` has each record's role.
RecordIndex scan(ByteSource& file) {
  RecordIndex index;
  i64 followed = 0;
  for (i64 start = 0, end = 0; start < file.size(); start = end) {
    const bool has_header = starts_record(header_at(file, start));
    const i64 limit = start || has_header ? stated_end(file, start, followed)
                                          : std::min(file.size(), kMaxLeadBytes);
    // Trust the record's length if another record starts where it ends. Otherwise search for the
    // next record, four bytes at a time.
    end = has_header && limit < file.size() && starts_record(header_at(file, limit)) ? limit
                                                                                     : start + 4;
    while (end < limit && !starts_record(header_at(file, end))) end += 4;
    end = std::min(end, limit);
    if (!start && !has_header && end == limit) throw BadSample("it is not a RecordIO file");
    index.add(start, end - start);
    index.layouts += role_of(file.view_up_to(start, kPartHeaderBytes + kImageHeaderBytes));
  }
  return index;
}

// A record's data, with its parts joined and the dropped magic numbers put back.
Bytes joined(Bytes record, FieldMemory& memory) {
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
  u8* const whole = memory.take(size);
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
std::vector<Field> fields(Bytes record, FieldMemory& memory) {
  const Bytes data = joined(record, memory);
  const i64 count = data.little_endian(0, 4);
  const Bytes stored = count ? data.slice(kImageHeaderBytes, 4 * count) : data.slice(4, 4);
  check_count(count);
  LabelledImage found;
  found.image = data.from(kImageHeaderBytes + 4 * count);
  for (i64 at = 0; at < stored.size(); at += 4) {
    found.labels.push_back(float_from(stored.little_endian(at, 4)));
  }
  read_boxes(found);
  return found.fields(memory);
}

}  // namespace

const RecordFormat kRecordIo = {starts_record, scan, fields, packed_values};

}  // namespace rocal
