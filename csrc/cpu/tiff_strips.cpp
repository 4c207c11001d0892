// Measures TIFF strips without unpacking them. A strip is sound if libtiff would fill its rows.
#include "cpu/bindings.h"
#include "cpu/bytes.h"

namespace rocal {
namespace {

bool lzw_fills(Bytes strip, i64 wanted) {
  constexpr int kClear = 256, kEnd = 257, kFirstEntry = 258, kWidest = 12;
  constexpr int kEntries = 4095 + 1024;  // libtiff bears with writers that clear the table late.
  const u8 *next = strip.data(), *const end = next + strip.size();
  // Before TIFF 5.0, codes started at the low bit and widened one entry later.
  const bool old = strip.size() > 1 && next[0] == 0 && next[1] & 1;
  int lengths[kEntries];
  std::fill_n(lengths, kClear, 1);
  u32 bits = 0;
  for (int held = 0, width = 9, entry = kEntries, previous = -1; wanted > 0;) {
    for (; held < width; held += 8, ++next) {
      if (next == end) return false;
      bits = old ? bits | u32{*next} << held : bits << 8 | *next;
    }
    held -= width;
    const int code = (old ? bits : bits >> held) & ((1 << width) - 1);
    if (old) bits >>= width;
    if (code == kClear) {
      width = 9, entry = kFirstEntry, previous = 0;
      continue;
    }
    if (previous) {
      if (entry == kEntries) return false;
      lengths[entry++] = previous + 1;
      width += width < kWidest && entry + !old == 1 << width;
    }
    if (code == kEnd || code >= entry) return false;
    wanted -= previous = lengths[code];
  }
  return true;
}

bool packbits_fills(Bytes strip, i64 wanted) {
  for (i64 at = 0; wanted > 0;) {
    if (at == strip.size()) return false;
    const int head = strip[at++];
    if (head == 128) continue;
    const i64 length = lesser<i64>(head < 128 ? head + 1 : 257 - head, wanted);
    if ((at += head < 128 ? length : 1) > strip.size()) return false;
    wanted -= length;
  }
  return true;
}

// Each row of `table` is a strip's offset and size, and the bytes that it must unpack to.
template <bool (*fills)(Bytes, i64)>
bool all_fill(Table<u8> file, Table<i64> table) {
  const Bytes bytes(file.data(), file.size());
  const auto strips = table.unchecked<2>();
  WithoutGil unlocked;
  for (i64 i = 0; i < strips.shape(0); ++i) {
    if (!fills(bytes.slice(strips(i, 0), strips(i, 1)), strips(i, 2))) return false;
  }
  return true;
}

}  // namespace

void bind_tiff_strips(py::module_& module) {
  module.def("lzw_strips_are_sound", all_fill<lzw_fills>);
  module.def("packbits_strips_are_sound", all_fill<packbits_fills>);
}

}  // namespace rocal
