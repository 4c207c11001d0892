// Walks the nested boxes of which AVIF and JPEG 2000 files are made.
#pragma once

#include "cpu/codecs/image_header.h"

namespace rocal {

// A run of boxes, each of which is a size, a four-letter type and a body.
class MediaBoxes {
 public:
  explicit MediaBoxes(Bytes boxes) : rest_(boxes) {}

  // Moves to the next box. False at the end, or if that box is cut short.
  bool next() {
    if (rest_.size() < 8) return false;
    i64 size = rest_.big_endian(0, 4), head = 8;
    if (size == 1) size = rest_.big_endian(8, 8), head = 16;
    if (size == 0) size = rest_.size();
    if (size < head || size > rest_.size()) return false;
    type = text_of(rest_.slice(4, 4));
    body = rest_.slice(head, size - head);
    rest_ = rest_.from(size);
    return true;
  }

  std::string_view type;
  Bytes body = {nullptr, 0};

 private:
  Bytes rest_;
};

// The body of the first box of a type. Empty if there is no whole one.
inline Bytes find_box(Bytes boxes, std::string_view type) {
  for (MediaBoxes box(boxes); box.next();) {
    if (box.type == type) return box.body;
  }
  return boxes.slice(0, 0);
}

}  // namespace rocal
