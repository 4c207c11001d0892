// Entropy decoding of a baseline scan, in place of libjpeg's own.
//
// That takes half the time of a cropped decode, much of it in mispredicted branches. This decoder
// reads two symbols a lookup where they are short, with one branch. It accepts only flawless data:
// libjpeg is the judge of the rest.
#pragma once

#include <memory>

#include "cpu/codecs/jpeg_scan.h"
#include "ops/huffman.h"

namespace rocal {

class HuffmanDecoder {
 public:
  HuffmanDecoder(Bytes file, const JpegScan& scan);

  // Reads the next MCU into zeroed blocks of 64 coefficients, or passes over it if `blocks` is
  // null. False if the data is irregular in any way.
  bool decode_mcu(i16 (*const* blocks)[64]);

 private:
  struct Table {
    u32 symbols[1 << kHeadBits];
    CanonicalCode code;

    void read(const u8* definition, bool ac);
  };

  // What the next kHeadBits bits of a block's AC data hold: a whole symbol and the code of the one
  // after it, or else one code, led by a zero that takes no bits.
  struct Pair {
    u8 bits, advance;   // Of both symbols.
    u16 value_mask;     // The last of those bits are the second symbol's value.
    u16 first_advance;  // Past any block if the code is too long for this table.
    i16 first_value;

    static Pair of(Symbol symbol);
  };

  struct Tables {
    Pair pairs[1 << kHeadBits];
    Table dc, ac;

    void read(const u8* dc_definition, const u8* ac_definition);
  };

  // The stream's next bits, highest first.
  struct Reader {
    const u8* next;
    u64 bits;
    u32 count;

    void refill();
    int take_value(const Pair& pair);
  };

  bool start_interval();
  bool decode_with_bmi2(i16 (*const* blocks)[64]);
  bool decode_blocks(i16 (*const* blocks)[64]);
  template <bool kKeep>
  bool decode_block(Reader& reader, int component, i16* block);

  Bytes file_;
  const JpegScan& scan_;
  Tables tables_[3];
  const Tables* tables_of_[3];  // Components may share.
  i64 file_position_;
  int intervals_ = 0;
  i64 mcus_left_ = 0;             // In this restart interval.
  std::unique_ptr<u8[]> stream_;  // The interval without its stuffed zeros.
  const u8* stream_end_;
  Reader reader_;
  u32 predictions_[3];
};

}  // namespace rocal
