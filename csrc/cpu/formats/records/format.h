// The interface of a format that keeps many records in one file, such as TFRecord or tar. A format
// only parses bytes. Its caller fetches them.
#pragma once

#include <string>
#include <vector>

#include "cpu/io/file_reader.h"

namespace rocal {

// The most values that one field may have.
constexpr i64 kMaxValues = i64{1} << 24;
// A file with no valid header this near its start is taken to be of another format.
constexpr i64 kMaxLeadBytes = 16 << 20;

// Throws BadSample if a field has more than kMaxValues values.
inline void check_count(i64 count) {
  if (count <= kMaxValues) return;
  throw BadSample("a list is past the limit of " + std::to_string(kMaxValues) + " values");
}

// A file that is being scanned, whether it is on a disk, in memory or behind a URL.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  virtual i64 size() const = 0;
  // The range must be inside the file. The result is valid until the next call.
  virtual Bytes view(i64 offset, i64 count) = 0;

  // The same, but with fewer than `count` bytes at the end of the file.
  Bytes view_up_to(i64 offset, i64 count) { return view(offset, lesser(count, size() - offset)); }
};

// Where a file's records are. A damaged region counts as one record, so that reading it reports the
// damage.
struct RecordIndex {
  std::vector<i64> ranges;  // Each record's offset and size.
  // For tar files: each record's key, and the names of its fields with a "/" after each. Both end
  // in a NUL for each record. RecordIO uses `layouts` too, with one letter for each record.
  std::string keys, layouts;

  void add(i64 offset, i64 size) { ranges.insert(ranges.end(), {offset, size}); }
};

struct Field {
  std::string name;
  Bytes data;
};

// Memory for fields that must be converted or joined, and so cannot point into their record. It
// comes from the batch's arena, if one is given. Once the arena is full it comes from the heap,
// which does no harm, because the batch will then be read again into a larger arena.
class FieldMemory {
 public:
  explicit FieldMemory(Arena* arena = nullptr) : arena_(arena) {}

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

// The values of a field. Only the list of the field's kind is used.
struct Values {
  std::vector<Bytes> strings;
  std::vector<float> floats;
  std::vector<i64> integers;

  i64 count() const { return strings.size() + floats.size() + integers.size(); }
  void clear() { strings.clear(), floats.clear(), integers.clear(); }
};

// The functions that make up one format. All but `recognises` throw BadSample if the data is
// damaged.
struct RecordFormat {
  bool (*recognises)(Bytes start);
  RecordIndex (*scan)(ByteSource& file);  // Null if Python finds the records.
  // Verifies a record, and lists its fields. If two fields have the same name, the last one counts.
  std::vector<Field> (*fields)(Bytes record, FieldMemory& memory);
  // Appends a field's values. `wanted` decides their kind only if the format does not store one.
  ValueKind (*values)(Bytes field, ValueKind wanted, Values& values);
};

extern const RecordFormat kTfRecord, kTar, kCaffe, kCaffe2, kRecordIo;

}  // namespace rocal
