// A way to keep many records in one file. It says which bytes to read, and never fetches them.
#pragma once

#include <string>
#include <vector>

#include "cpu/io/file_reader.h"

namespace rocal {

// A longer list is refused.
constexpr i64 kMaxValues = i64{1} << 24;
// A file with no sound header this near its start is taken to be of another format.
constexpr i64 kMaxLeadBytes = 16 << 20;

class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual i64 size() const = 0;
  // The range must lie inside. The result lasts until the next call.
  virtual Bytes view(i64 offset, i64 count) = 0;
};

// The offset of the first byte from `offset` on that is not zero, or else the file's size.
inline i64 skip_zeros(ByteSource& file, i64 offset) {
  static constexpr u8 kZeros[512] = {};
  while (offset < file.size()) {
    const Bytes piece = file.view(offset, lesser<i64>(sizeof kZeros, file.size() - offset));
    if (std::memcmp(piece.data(), kZeros, piece.size()) != 0) {
      return offset + text_of(piece).find_first_not_of('\0');
    }
    offset += piece.size();
  }
  return file.size();
}

// A file's records. A damaged stretch counts as one, so that reading it reports the damage.
struct RecordIndex {
  std::vector<i64> ranges;  // Each record's offset and size.
  // If headers tell them: each record's key, and its fields' names joined by "/". A NUL ends each.
  std::string keys, layouts;

  void add(i64 offset, i64 size) { ranges.insert(ranges.end(), {offset, size}); }
};

struct Field {
  std::string name;
  Bytes data;
};

// Memory for the fields that a record does not hold as they are: in a batch's arena, if there is
// one. When that is full the batch is read again, so until then any other memory will do.
class Room {
 public:
  explicit Room(Arena* arena = nullptr) : arena_(arena) {}

  u8* take(i64 bytes) {
    if (const i64 place = arena_ ? arena_->reserve(bytes) : -1; place >= 0) {
      return arena_->data() + place;
    }
    return spare_.emplace_back(bytes + 1).data();
  }

 private:
  Arena* arena_;
  std::vector<std::vector<u8>> spare_;
};

enum ValueKind { kNoValues, kStrings, kFloats, kIntegers };

struct Values {
  std::vector<Bytes> strings;
  std::vector<float> floats;
  std::vector<i64> integers;

  i64 count() const { return strings.size() + floats.size() + integers.size(); }
  void clear() { strings.clear(), floats.clear(), integers.clear(); }
};

// All but `recognises` throw BadSample.
struct RecordFormat {
  bool (*recognises)(Bytes start);
  RecordIndex (*scan)(ByteSource& file);  // Null if Python finds the records.
  // Checks a record. If two fields have one name, the last counts.
  std::vector<Field> (*fields)(Bytes record, Room& room);
  // Appends a field's values. `wanted` decides their kind only if the format does not store one.
  ValueKind (*values)(Bytes field, ValueKind wanted, Values& values);
};

extern const RecordFormat kTfRecord, kTar, kCaffe, kCaffe2, kRecordIo;

}  // namespace rocal
