#include "cpu/codecs/tiff_compression.h"

namespace rocal {

bool unpack_lzw(Bytes strip, u8* target, i64 wanted) {
  constexpr int kClear = 256, kEnd = 257, kFirstEntry = 258, kWidest = 12;
  constexpr int kEntries = 4095 + 1024;  // libtiff bears with writers that clear the table late.
  const u8 *next = strip.data(), *const end = next + strip.size();
  // Before TIFF 5.0, codes started at the low bit and widened one entry later.
  const bool old = strip.size() > 1 && next[0] == 0 && next[1] & 1;
  // A table entry is one code's output plus the first byte of the next code's. Those bytes are
  // already in the target, so an entry only points there.
  const u8* starts[kEntries];
  int lengths[kEntries];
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
      starts[entry] = target - previous;
      lengths[entry++] = previous + 1;
      width += width < kWidest && entry + !old == 1 << width;
    }
    if (code == kEnd || code >= entry) return false;
    if (code < kClear) {
      *target = code, previous = 1;
    } else {
      previous = lesser<i64>(lengths[code], wanted);
      const u8* const source = starts[code];  // Its last byte may be the first that is written.
      for (int i = 0; i < previous; ++i) target[i] = source[i];
    }
    target += previous, wanted -= previous;
  }
  return true;
}

bool unpack_packbits(Bytes strip, u8* target, i64 wanted) {
  for (i64 at = 0; wanted > 0;) {
    if (at == strip.size()) return false;
    const int head = strip[at++];
    if (head == 128) continue;
    const bool literal = head < 128;
    const i64 length = lesser<i64>(literal ? head + 1 : 257 - head, wanted);
    const u8* const source = strip.data() + at;
    if ((at += literal ? length : 1) > strip.size()) return false;
    literal ? std::memcpy(target, source, length) : std::memset(target, *source, length);
    target += length, wanted -= length;
  }
  return true;
}

}  // namespace rocal
