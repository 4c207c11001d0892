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
  std::vector<Field> fields(Room& room) const;
};

// The `values` of those fields.
ValueKind packed_values(Bytes field, ValueKind wanted, Values& values);

// Bare pixels as a PNM file, so that decoders take them like any other image. Colour is BGR.
Bytes as_image_file(Bytes pixels, i64 height, i64 width, i64 channels, bool planar, Room& room);

// Throws BadSample if a list has grown past kMaxValues.
void check_count(size_t count);

}  // namespace rocal
