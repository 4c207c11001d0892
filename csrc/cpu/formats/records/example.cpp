#include "cpu/formats/records/example.h"

namespace rocal {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

[[noreturn]] void malformed() { throw BadSample("it is not a well-formed tf.train.Example"); }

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

  // A number's own bytes, or what a length delimits.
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

// Calls `use(payload)` for each string or message with one number. Repeats of a message add up.
template <class Use>
void for_each(Bytes message, u64 wanted, Use use) {
  for_each_field(message, [&](u64 number, int type, Bytes payload) {
    if (number == wanted && type == kDelimited) use(payload);
  });
}

// A packed run of numbers is the payloads of single ones, joined.
void append_list(Bytes list, ValueKind kind, i64 limit, Values& values) {
  const auto make_room = [&](i64 count) {
    if (values.count() + count <= limit) return;
    throw BadSample("a list is past the limit of " + std::to_string(kMaxValues) + " values");
  };
  const int single = kind == kFloats ? kFixed32 : kind == kIntegers ? kVarint : kDelimited;
  for_each_field(list, [&](u64 number, int type, Bytes run) {
    if (number != 1) return;
    if (type != kDelimited && type != single) malformed();
    if (kind == kStrings) {
      make_room(1);
      values.strings.push_back(run);
    } else if (kind == kIntegers) {
      for (Cursor cursor(run); !cursor.done();) {
        make_room(1);
        values.integers.push_back(cursor.varint());
      }
    } else if (run.size()) {
      if (run.size() % sizeof(float)) malformed();
      const i64 before = values.floats.size(), count = run.size() / sizeof(float);
      make_room(count);
      values.floats.resize(before + count);
      std::memcpy(&values.floats[before], run.data(), run.size());
    }
  });
}

}  // namespace

std::vector<Field> example_fields(Bytes example) {
  constexpr size_t kMaxFeatures = 1 << 16;
  std::vector<Field> fields;
  for_each(example, 1, [&](Bytes features) {
    for_each(features, 1, [&](Bytes entry) {
      if (fields.size() == kMaxFeatures) {
        throw BadSample("it is past the limit of " + std::to_string(kMaxFeatures) + " features");
      }
      fields.push_back({"", entry});
      for_each(entry, 1, [&](Bytes name) { fields.back().name = text_of(name); });
    });
  });
  return fields;
}

ValueKind example_values(Bytes entry, ValueKind, Values& values) {
  const i64 limit = values.count() + kMaxValues;
  ValueKind kind = kNoValues;
  for_each(entry, 2, [&](Bytes feature) {
    for_each_field(feature, [&](u64 number, int type, Bytes list) {
      if (number > kIntegers || type != kDelimited) return;  // ValueKind has the lists' numbers.
      if (kind != kNoValues && kind != ValueKind(number)) malformed();
      append_list(list, kind = ValueKind(number), limit, values);
    });
  });
  return kind;
}

}  // namespace rocal
