#include "cpu/formats/records/labelled_image.h"

#include <algorithm>
#include <cmath>

namespace rocal {
namespace {

bool is_whole(double value) { return std::fabs(value) <= 0x1p53 && value == std::floor(value); }

template <class Number>
Field packed(const char* name, const std::vector<Number>& numbers, FieldMemory& memory) {
  const i64 size = numbers.size() * sizeof(Number);
  u8* const copy = memory.take(size);
  std::copy_n(reinterpret_cast<const u8*>(numbers.data()), size, copy);
  return {name, {copy, size}};
}

template <class Number>
void append_packed(Bytes field, std::vector<Number>& numbers) {
  const i64 before = numbers.size(), count = field.size() / sizeof(Number);
  numbers.resize(before + count);
  std::copy_n(field.data(), count * sizeof(Number), reinterpret_cast<u8*>(numbers.data() + before));
}

}  // namespace

void LabelledImage::add_box(double label, double left, double top, double right, double bottom) {
  if (!is_whole(label)) throw BadSample("the class of one of its boxes is no whole number");
  check_count(corners.size() + 4);
  box_labels.push_back(label);
  corners.insert(corners.end(), {float(left), float(top), float(right), float(bottom)});
}

std::vector<Field> LabelledImage::fields(FieldMemory& memory) const {
  if (!image.size()) throw BadSample("it holds no image");
  std::vector<Field> found = {{"image", image}};
  found.push_back(packed("labels", std::vector<float>(labels.begin(), labels.end()), memory));
  if (!labels.empty() && is_whole(labels[0])) {
    found.push_back(packed("label", std::vector<i64>{i64(labels[0])}, memory));
  }
  if (has_boxes) {
    found.push_back(packed("boxes", corners, memory));
    found.push_back(packed("box_labels", box_labels, memory));
  }
  return found;
}

ValueKind packed_values(Bytes field, ValueKind wanted, Values& values) {
  if (wanted == kStrings) values.strings.push_back(field);
  if (wanted == kFloats) append_packed(field, values.floats);
  if (wanted == kIntegers) append_packed(field, values.integers);
  return wanted;
}

Bytes as_image_file(Bytes pixels, i64 height, i64 width, i64 channels, bool planar,
                    FieldMemory& memory) {
  using std::to_string;
  if (channels != 1 && channels != 3) {
    throw BadSample("its pixels have " + to_string(channels) + " channels, and not 1 or 3");
  }
  const i64 count = pixels.size() / channels;
  if (height < 1 || width < 1 || count / height != width ||
      height * width * channels != pixels.size()) {
    throw BadSample("it has " + to_string(pixels.size()) + " bytes for " + to_string(width) + "x" +
                    to_string(height) + " pixels of " + to_string(channels) + " channels");
  }
  const std::string header =
      (channels == 1 ? "P5 " : "P6 ") + to_string(width) + " " + to_string(height) + " 255\n";
  u8* const file = memory.take(header.size() + pixels.size());
  u8* __restrict const target = std::copy(header.begin(), header.end(), file);
  const u8* __restrict const source = pixels.data();
  if (channels == 1) std::copy_n(source, count, target);
  const i64 pixel_step = planar ? 1 : 3, channel_step = planar ? count : 1;
  for (i64 i = 0; channels == 3 && i < count; ++i) {
    for (int c = 0; c < 3; ++c) target[3 * i + c] = source[i * pixel_step + (2 - c) * channel_step];
  }
  return {file, i64(header.size()) + pixels.size()};
}

}  // namespace rocal
