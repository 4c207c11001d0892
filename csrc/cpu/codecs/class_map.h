// Turns the pixels of a decoded mask into class ids.
#pragma once

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

#include "cpu/runtime/bytes.h"

namespace rocal {

class ClassMap {
 public:
  // For a colour mask, `colors` is sorted and has the form 0xRRGGBB. `ids` has an id for each of
  // them, and then one for any other colour. For a grey mask, `colors` is empty and `ids` has an id
  // for each uint16 value. A pixel whose id is NaN is an error, whose message ends with `advice`.
  ClassMap(std::vector<u32> colors, std::vector<float> ids, std::string advice)
      : colors_(std::move(colors)), ids_(std::move(ids)), advice_(std::move(advice)) {}

  // Works in place. Each row starts with its RGB or uint16 pixels, and has room for as many float32
  // ids.
  void apply(u8* rows, i64 row_bytes, int height, int width) const {
    for (int y = 0; y < height; ++y) {
      colors_.empty() ? map_row<2>(rows + y * row_bytes, width)
                      : map_row<3>(rows + y * row_bytes, width);
    }
  }

 private:
  // It goes from right to left, so that no id overwrites a pixel that is yet to be read. Masks have
  // long runs of one value, so the last id is reused.
  template <int kBytes>
  void map_row(u8* row, i64 width) const {
    u32 last = ~0u;
    float id = 0;
    for (i64 x = width - 1; x >= 0; --x) {
      const u8* const pixel = row + kBytes * x;
      const u32 value =
          kBytes == 3 ? pixel[0] << 16 | pixel[1] << 8 | pixel[2] : pixel[0] | pixel[1] << 8;
      if (value != last) id = id_of(last = value);
      std::memcpy(row + sizeof id * x, &id, sizeof id);
    }
  }

  float id_of(u32 value) const {
    const auto found = std::lower_bound(colors_.begin(), colors_.end(), value);
    const bool listed = found != colors_.end() && *found == value;
    const float id = colors_.empty() ? ids_[value]
                     : listed        ? ids_[found - colors_.begin()]
                                     : ids_.back();
    if (id != id) throw BadSample("it has the " + describe(value) + ", " + advice_);
    return id;
  }

  std::string describe(u32 value) const {
    const auto channel = [&](int shift) { return std::to_string(value >> shift & 255); };
    if (colors_.empty()) return "value " + std::to_string(value);
    return "colour (" + channel(16) + ", " + channel(8) + ", " + channel(0) + ")";
  }

  std::vector<u32> colors_;
  std::vector<float> ids_;
  std::string advice_;
};

}  // namespace rocal
