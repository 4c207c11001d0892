// Reads Protocol Buffers' wire format, without a schema.
#pragma once

#include "cpu/runtime/bytes.h"

namespace rocal::protobuf {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

// Thrown for a malformed message. `read_as` turns it into a BadSample that names the expected type.
struct Malformed {};

[[noreturn]] inline void malformed() { throw Malformed(); }

template <class Read>
auto read_as(const char* type, Read read) {
  try {
    return read();
  } catch (const Malformed&) {
    throw BadSample(std::string("it is not a well-formed ") + type);
  }
}

class Cursor {
 public:
  explicit Cursor(Bytes bytes) : next_(bytes.data()), end_(next_ + bytes.size()) {}

  bool done() const { return next_ == end_; }

  Bytes take(u64 count) {
    if (count > u64(end_ - next_)) malformed();
    next_ += count;
    return {next_ - count, i64(count)};
  }

  u64 varint() {
    u64 value = 0;
    for (int shift = 0; shift < 64 && !done(); shift += 7) {
      value |= u64(*next_ & 0x7f) << shift;
      if (*next_++ < 0x80) return value;
    }
    malformed();
  }

  // A field's data: the bytes that code a number, or the contents of a length-delimited field.
  Bytes payload(int type) {
    if (type == kDelimited) return take(varint());
    if (type == kFixed32) return take(4);
    if (type == kFixed64) return take(8);
    if (type != kVarint) malformed();
    const u8* const start = next_;
    varint();
    return {start, next_ - start};
  }

 private:
  const u8 *next_, *end_;
};

// Calls `use(number, wire type, payload)` for each field.
template <class Use>
void for_each_field(Bytes message, Use use) {
  for (Cursor cursor(message); !cursor.done();) {
    const u64 tag = cursor.varint();
    if (tag < 8) malformed();
    use(tag >> 3, int(tag & 7), cursor.payload(tag & 7));
  }
}

// Calls `use(payload)` for each length-delimited field whose number is `wanted`. Protocol Buffers
// merge the repeats of a message, so all of them are visited.
template <class Use>
void for_each(Bytes message, u64 wanted, Use use) {
  for_each_field(message, [&](u64 number, int type, Bytes payload) {
    if (number == wanted && type == kDelimited) use(payload);
  });
}

}  // namespace rocal::protobuf
