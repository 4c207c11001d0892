// A TFRecord is a 64-bit length, its checksum, that many bytes of data, and their checksum.
#include <algorithm>

#include "cpu/formats/records/crc32c.h"
#include "cpu/formats/records/example.h"

namespace rocal {
namespace {

constexpr i64 kHeaderBytes = 12, kFrameBytes = 16;

// Whether the four bytes after some data are its checksum, masked as TensorFlow masks them.
bool matches_checksum(Bytes record, i64 offset, i64 count) {
  const u32 sum = crc32c(record.slice(offset, count));
  return u32((sum >> 15 | sum << 17) + 0xa282ead8) == record.little_endian(offset + count, 4);
}

bool has_header(Bytes record) {
  // No file is as long as 2^56 bytes, and passing over such lengths keeps sums from overflowing.
  return record.size() >= kHeaderBytes && record[7] == 0 && matches_checksum(record, 0, 8);
}

i64 framed_size(Bytes header) { return header.little_endian(0, 7) + kFrameBytes; }

// The offset of the first byte from `offset` on that is not zero, or else the file's size.
i64 skip_zeros(ByteSource& file, i64 offset) {
  static constexpr u8 kZeros[512] = {};
  while (offset < file.size()) {
    const Bytes piece = file.view_up_to(offset, sizeof kZeros);
    if (std::memcmp(piece.data(), kZeros, piece.size()) != 0) {
      return offset + text_of(piece).find_first_not_of('\0');
    }
    offset += piece.size();
  }
  return file.size();
}

// The offset of the first valid header after a damaged one, or `limit` if there is none.
i64 next_header(ByteSource& file, i64 damaged, i64 limit) {
  for (i64 offset = damaged + 1; offset < limit; ++offset) {
    const Bytes header = file.view_up_to(offset, kHeaderBytes);
    if (has_header(header)) return offset;
    // A header is never all zeros, so skip to the end of a run of them.
    if (is_all_zeros(header)) offset = std::max(offset, skip_zeros(file, offset) - kHeaderBytes);
  }
  return limit;
}

RecordIndex scan(ByteSource& file) {
  RecordIndex index;
  for (i64 start = 0, end = 0; start < file.size(); start = end) {
    if (const Bytes header = file.view_up_to(start, kHeaderBytes); has_header(header)) {
      end = std::min(start + framed_size(header), file.size());
    } else {
      const i64 limit = start ? file.size() : std::min(file.size(), kMaxLeadBytes);
      end = next_header(file, start, limit);
      if (start == 0 && end == limit) {
        throw BadSample("it is not a TFRecord file, or the header of record 0 is damaged");
      }
    }
    index.add(start, end - start);
  }
  return index;
}

std::vector<Field> fields(Bytes record, FieldMemory&) {
  if (record.size() < kHeaderBytes) throw BadSample("the file is cut short, inside its header");
  if (!has_header(record)) throw BadSample("its length does not match its checksum");
  const i64 size = framed_size(record);
  if (size > record.size()) {
    throw BadSample("the file is cut short, after " + std::to_string(record.size()) +
                    " of the record's " + std::to_string(size) + " bytes");
  }
  if (size < record.size()) throw BadSample("the file has changed since it was scanned");
  if (!matches_checksum(record, kHeaderBytes, size - kFrameBytes)) {
    throw BadSample("its data does not match its checksum");
  }
  return example_fields(record.slice(kHeaderBytes, size - kFrameBytes));
}

}  // namespace

const RecordFormat kTfRecord = {has_header, scan, fields, example_values};

}  // namespace rocal
