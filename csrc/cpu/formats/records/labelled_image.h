// What a record of Caffe, Caffe2 or MXNet holds: one image, with labels and perhaps boxes.
#pragma once

#include "cpu/formats/records/format.h"

namespace rocal {

struct LabelledImage {
  Bytes image = bytes_of("");  // An image file.
  std::vector<double> labels;
  bool has_boxes = false;  // Whether it is a record for detection, though it may have no object.
  std::vector<float> corners;  // Left, top, right and bottom.
  std::vector<i64> box_labels;

  void add_box(double label, double left, double top, double right, double bottom);

  // The fields are "image", "labels" as floats, and "label" if the first is a whole number. For
  // detection there are also "boxes" and "box_labels".
  std::vector<Field> fields(FieldMemory& memory) const;
};

// The RecordFormat::values function for those fields, whose numbers are stored as plain arrays.
ValueKind packed_values(Bytes field, ValueKind wanted, Values& values);

// Wraps raw pixels in a PNM file, so that the decoders can treat them like any other image. Colour
// pixels must be in BGR order.
Bytes as_image_file(Bytes pixels, i64 height, i64 width, i64 channels, bool planar,
                    FieldMemory& memory);

}  // namespace rocal
