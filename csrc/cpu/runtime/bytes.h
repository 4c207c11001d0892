// Bounds-checked reading of file headers.
#pragma once

#include <cstring>
#include <string_view>

#include "cpu/runtime/thread_pool.h"
#include "ops/portable.h"

namespace rocal {

constexpr char kMalformedHeader[] = "its header is cut short or malformed";

// A view of bytes that it does not own. A read outside it throws BadSample, so parsers need no
// bounds checks of their own.
class Bytes {
 public:
  Bytes(const u8* data, i64 size) : data_(data), size_(size) {}

  const u8* data() const { return data_; }
  i64 size() const { return size_; }

  // Throws BadSample unless the range lies inside.
  Bytes slice(i64 offset, i64 count) const {
    if (offset < 0 || count < 0 || count > size_ - offset) throw BadSample(kMalformedHeader);
    return {data_ + offset, count};
  }
  Bytes from(i64 offset) const { return slice(offset, offset < 0 ? 0 : size_ - offset); }

  int operator[](i64 offset) const { return *slice(offset, 1).data_; }

  i64 big_endian(i64 offset, int count) const { return number(offset, count, true); }
  i64 little_endian(i64 offset, int count) const { return number(offset, count, false); }
  i64 number(i64 offset, int count, bool big) const {
    const u8* digits = slice(offset, count).data_;
    u64 value = 0;
    for (int i = 0; i < count; ++i) value = value << 8 | digits[big ? i : count - 1 - i];
    return value;
  }

  bool has(i64 offset, std::string_view text) const {
    return offset >= 0 && i64(text.size()) <= size_ - offset &&
           std::memcmp(data_ + offset, text.data(), text.size()) == 0;
  }

  // Where `text` first occurs, or -1.
  i64 find(std::string_view text) const {
    const void* const found = size_ ? memmem(data_, size_, text.data(), text.size()) : nullptr;
    return found ? static_cast<const u8*>(found) - data_ : -1;
  }

 private:
  const u8* data_;
  i64 size_;
};

inline Bytes bytes_of(std::string_view text) {
  return {reinterpret_cast<const u8*>(text.data()), i64(text.size())};
}

inline std::string_view text_of(Bytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), size_t(bytes.size())};
}

inline bool is_all_zeros(Bytes bytes) {
  return text_of(bytes).find_first_not_of('\0') == std::string_view::npos;
}

}  // namespace rocal
