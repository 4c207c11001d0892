#include "cpu/formats/records/example.h"

#include "cpu/formats/records/protobuf.h"

namespace rocal {
namespace {

using namespace protobuf;

constexpr const char* kType = "tf.train.Example";

// Appends the values of a BytesList, FloatList or Int64List. A packed field is just the payloads of
// single numbers, joined, so one loop reads both forms.
void append_list(Bytes list, ValueKind kind, i64 earlier, Values& values) {
  const auto check_adding = [&](i64 count) { check_count(values.count() - earlier + count); };
  const int single = kind == kFloats ? kFixed32 : kind == kIntegers ? kVarint : kDelimited;
  for_each_field(list, [&](u64 number, int type, Bytes run) {
    if (number != 1) return;
    if (type != kDelimited && type != single) malformed();
    if (kind == kStrings) {
      check_adding(1);
      values.strings.push_back(run);
    } else if (kind == kIntegers) {
      for (Cursor cursor(run); !cursor.done();) {
        check_adding(1);
        values.integers.push_back(cursor.varint());
      }
    } else if (run.size()) {
      if (run.size() % sizeof(float)) malformed();
      const i64 before = values.floats.size(), count = run.size() / sizeof(float);
      check_adding(count);
      values.floats.resize(before + count);
      std::memcpy(&values.floats[before], run.data(), run.size());
    }
  });
}

std::vector<Field> features_of(Bytes example) {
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

ValueKind append_values(Bytes entry, Values& values) {
  const i64 earlier = values.count();  // Those of other records, which the limit leaves out.
  ValueKind kind = kNoValues;
  for_each(entry, 2, [&](Bytes feature) {
    for_each_field(feature, [&](u64 number, int type, Bytes list) {
      if (number > kIntegers || type != kDelimited) return;  // ValueKind has the lists' numbers.
      if (kind != kNoValues && kind != ValueKind(number)) malformed();
      kind = ValueKind(number);
      append_list(list, kind, earlier, values);
    });
  });
  return kind;
}

}  // namespace

std::vector<Field> example_fields(Bytes example) {
  return read_as(kType, [&] { return features_of(example); });
}

ValueKind example_values(Bytes entry, ValueKind, Values& values) {
  return read_as(kType, [&] { return append_values(entry, values); });
}

}  // namespace rocal
