// The values of Caffe's and Caffe2's LMDB databases. docs/caffe-and-mxnet.md describes them.
#include <utility>

#include "cpu/formats/records/labelled_image.h"
#include "cpu/formats/records/protobuf.h"

namespace rocal {
namespace {

using namespace protobuf;

bool is_lmdb(Bytes start) { return start.has(16, "\xde\xc0\xef\xbe"); }

// Appends a field's integers, which may be packed.
void append_integers(int type, Bytes run, std::vector<double>& numbers) {
  if (type != kVarint && type != kDelimited) malformed();
  for (Cursor cursor(run); !cursor.done(); check_count(numbers.size())) {
    numbers.push_back(i64(cursor.varint()));
  }
}

void append_floats(int type, Bytes run, std::vector<double>& numbers) {
  if (type != kFixed32 && type != kDelimited) malformed();
  for (Cursor cursor(run); !cursor.done(); check_count(numbers.size())) {
    numbers.push_back(float_from(cursor.take(4).little_endian(0, 4)));
  }
}

i64 integer_in(int type, Bytes payload) {
  if (type != kVarint) malformed();
  return Cursor(payload).varint();
}

void read_datum(Bytes datum, LabelledImage& found, FieldMemory& memory) {
  enum { kChannels = 1, kHeight, kWidth, kData, kLabel, kFloatData, kEncoded };
  i64 integers[kEncoded + 1] = {};
  for_each_field(datum, [&](u64 number, int type, Bytes payload) {
    if (number == kFloatData) throw BadSample("it holds floats, and not an image");
    if (number == kData) {
      if (type != kDelimited) malformed();
      found.image = payload;
    } else if (number <= kEncoded) {
      integers[number] = integer_in(type, payload);
    }
  });
  found.labels = {double(integers[kLabel])};
  if (!integers[kEncoded] && integers[kChannels]) {
    found.image = as_image_file(found.image, integers[kHeight], integers[kWidth],
                                integers[kChannels], true, memory);
  }
}

// Reads the objects of one class. Their corners are fractions of the image's width and height.
void read_annotation_group(Bytes group, LabelledImage& found) {
  i64 label = 0;
  for_each_field(group, [&](u64 number, int type, Bytes payload) {
    if (number == 1) label = integer_in(type, payload);
  });
  for_each(group, 2, [&](Bytes annotation) {
    for_each(annotation, 2, [&](Bytes box) {
      float sides[4] = {};
      for_each_field(box, [&](u64 number, int type, Bytes payload) {
        if (number > 4) return;
        if (type != kFixed32) malformed();
        sides[number - 1] = float_from(payload.little_endian(0, 4));
      });
      found.add_box(label, sides[0], sides[1], sides[2], sides[3]);
    });
  });
}

// A Datum, or SSD's AnnotatedDatum, whose first field is a Datum.
std::vector<Field> caffe_fields(Bytes record, FieldMemory& memory) {
  return read_as("Caffe Datum", [&] {
    LabelledImage found;
    for_each(record, 1, [&](Bytes datum) {
      if (std::exchange(found.has_boxes, true)) malformed();
      read_datum(datum, found, memory);
    });
    if (found.has_boxes) {
      for_each(record, 3, [&](Bytes group) { read_annotation_group(group, found); });
    } else {
      read_datum(record, found, memory);
    }
    return found.fields(memory);
  });
}

struct TensorProto {
  std::vector<double> dims, numbers;
  Bytes bytes = bytes_of("");
  bool is_string = false;

  explicit TensorProto(Bytes message) {
    enum { kDims = 1, kFloats = 3, kInt32s, kBytes, kStrings, kInt64s = 10 };
    for_each_field(message, [&](u64 number, int type, Bytes payload) {
      if (number == kDims) append_integers(type, payload, dims);
      if (number == kFloats) append_floats(type, payload, numbers);
      if (number == kInt32s || number == kInt64s) append_integers(type, payload, numbers);
      if ((number == kBytes || number == kStrings) && type == kDelimited && !bytes.size()) {
        bytes = payload, is_string = number == kStrings;
      }
    });
  }

  // The tensor as an image file. Bytes with `dims` are usually raw pixels, but rocAL's own
  // databases also store encoded files that way.
  Bytes image(FieldMemory& memory) const {
    if (!numbers.empty()) throw BadSample("its first tensor holds numbers, and not an image");
    if (is_string || dims.size() < 2 || dims.size() > 3) return bytes;
    const double channels = dims.size() == 3 ? dims[2] : 1;
    const bool is_bare = dims[0] * dims[1] * channels == bytes.size();
    if (!is_bare && read_image_header(bytes).format != kUnreadable) return bytes;
    const auto side = [](double value) { return i64(clamp(value, -1., 0x1p40)); };
    return as_image_file(bytes, side(dims[0]), side(dims[1]), side(channels), false, memory);
  }
};

// Caffe2 has top, left, height and width as the last tensor's numbers. rocAL has left, top, width
// and height as its `dims`. Both are in pixels.
void read_boxes(const TensorProto& tensor, LabelledImage& found) {
  const bool in_dims = tensor.numbers.empty();
  const std::vector<double>& sides = in_dims ? tensor.dims : tensor.numbers;
  // A third tensor may also be weights for the labels, with one for each.
  const bool has_none = found.labels.empty() && tensor.numbers.empty();
  found.has_boxes = has_none || sides.size() == 4 * found.labels.size();
  for (size_t i = 0; found.has_boxes && i < found.labels.size(); ++i) {
    const double* const box = &sides[4 * i];
    const int x = !in_dims, y = in_dims;
    found.add_box(found.labels[i], box[x], box[y], box[x] + box[2 + x], box[y] + box[2 + y]);
  }
}

std::vector<Field> caffe2_fields(Bytes record, FieldMemory& memory) {
  return read_as("Caffe2 TensorProtos", [&] {
    LabelledImage found;
    std::optional<Bytes> last;
    int count = 0;
    for_each(record, 1, [&](Bytes tensor) {
      if (count == 0) found.image = TensorProto(tensor).image(memory);
      if (count == 1) found.labels = TensorProto(tensor).numbers;
      if (count++ >= 2) last = tensor;
    });
    if (last) read_boxes(TensorProto(*last), found);
    return found.fields(memory);
  });
}

}  // namespace

const RecordFormat kCaffe = {is_lmdb, nullptr, caffe_fields, packed_values};
const RecordFormat kCaffe2 = {is_lmdb, nullptr, caffe2_fields, packed_values};

}  // namespace rocal
