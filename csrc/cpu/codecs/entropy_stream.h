// What rocal's baseline and progressive JPEG decoders share: a scan's bits, and its Huffman codes.
#pragma once

#include <algorithm>
#include <memory>

#include "cpu/codecs/jpeg_scan.h"
#include "ops/huffman.h"

namespace rocal {

// Where each coefficient, in the order that they are coded, is stored in its block. A symbol that
// ends a block, or overruns it, lands on its last coefficient.
struct BlockOrder {
  u8 places[256] = {};

  // `place` is given a coefficient's row and column.
  constexpr explicit BlockOrder(int (*place)(int, int)) {
    for (int i = 0; i < 256; ++i) {
      const int natural = Zigzag().natural[std::min(i, 63)];
      places[i] = place(natural / 8, natural % 8);
    }
  }
};

// A stream's next bits, highest first.
struct BitReader {
  const u8* next;
  u64 bits;
  u32 count;

  ROCAL_INLINE size_t head() const { return bits >> (64 - kHeadBits); }
  ROCAL_INLINE void drop(u32 used) { bits <<= used, count -= used; }

  // Tops the bits up to 56 or more, without a branch.
  ROCAL_INLINE void refill() {
    u64 word;
    std::memcpy(&word, next, sizeof word);
    bits |= __builtin_bswap64(word) >> count;
    next += (count ^ 63) / 8;
    count |= 56;
  }
};

// A scan's compressed data, one restart interval at a time, without its stuffed zeros.
class EntropyStream {
 public:
  // `start` is where the scan's data begins.
  EntropyStream(Bytes file, i64 start);

  // Goes on to a later scan.
  void seek(i64 start) { position_ = start, intervals_ = 0; }
  i64 position() const { return position_; }

  // Passes the restart marker, if one is due, and points `reader` at the data up to the next
  // marker.
  bool start_interval(BitReader& reader);

  // Whether the reader has gone past the end of the data. Call this after every MCU, because the
  // buffer has only one MCU's worth of zeros after the end.
  ROCAL_INLINE bool ran_out(const BitReader& reader) const {
    return (reader.next - end_) * 8 > reader.count;
  }

 private:
  Bytes file_;
  i64 position_;
  int intervals_ = 0;
  std::unique_ptr<u8[]> interval_;
  const u8* end_;
};

// A lookup table for one Huffman code. `make(length, byte)` gives the Symbol for a code, or an
// empty Symbol if the code is not allowed.
struct HuffmanTable {
  static constexpr u32 kEntries = 1 << kHeadBits;

  template <class Make>
  void read(const u8* definition, Make make) {
    u32* entry = symbols;
    u32 next_code = 0, count = 0;
    for (int length = 1; length <= 16; ++length, next_code *= 2) {
      code.base[length] = count - next_code;
      for (int i = 0; i < definition[length - 1]; ++i, ++count, ++next_code) {
        code.symbols[count] = definition[16 + count];
        if (length > kHeadBits) continue;
        const u32 packed = make(length, code.symbols[count]).packed;
        entry = std::fill_n(entry, 1 << (kHeadBits - length), packed);
      }
      code.limit[length] = next_code << (16 - length);
    }
    std::fill(entry, std::end(symbols), 0);
  }

  // Finds a code that is too long for the lookup table. Returns an empty Symbol if the bits are not
  // such a code.
  template <class Make>
  ROCAL_INLINE Symbol search(const BitReader& reader, Make make) const {
    const u32 prefix = reader.bits >> 48;
    if (prefix < code.limit[kHeadBits] || prefix >= code.limit[16]) return {0};
    u32 length = kHeadBits + 1;
    for (int i = kHeadBits + 1; i < 16; ++i) length += prefix >= code.limit[i];
    return make(length, code.symbols[u8((prefix >> (16 - length)) + code.base[length])]);
  }

  u32 symbols[kEntries];  // By the next kHeadBits bits.
  CanonicalCode code;
};

}  // namespace rocal
