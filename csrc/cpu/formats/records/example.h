// Reads tf.train.Example, a protocol buffer:
//
//   Example  { 1: Features }
//   Features { 1: repeated Entry }
//   Entry    { 1: name, 2: Feature }
//   Feature  { one of 1: BytesList, 2: FloatList, 3: Int64List }, each { 1: repeated value }
#pragma once

#include "cpu/formats/records/format.h"

namespace rocal {

// Each field's data is its whole Entry.
std::vector<Field> example_fields(Bytes example);
ValueKind example_values(Bytes entry, ValueKind wanted, Values& values);

}  // namespace rocal
