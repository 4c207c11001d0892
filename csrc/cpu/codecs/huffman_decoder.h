// Entropy decoding of a baseline scan, in place of libjpeg's own.
//
// This is the largest cost of decoding a crop, because each table lookup must wait for the previous
// one. So where symbols are short, this decoder reads two of them with one lookup and one branch.
// It accepts only flawless data, and leaves anything else to libjpeg.
#pragma once

#include "cpu/codecs/entropy_stream.h"

namespace rocal {

// Its methods return false if anything in the data is unexpected.
class HuffmanDecoder {
 public:
  HuffmanDecoder(Bytes file, const JpegScan& scan);

  // Skips some MCUs. It works out only their DC values, which later blocks depend on.
  bool skip(i64 mcus);

  // Reads the next MCU into zeroed blocks of 64 coefficients, each in reading order.
  bool decode_mcu(i16 (*const* blocks)[64]);

  // Reads some MCUs. `next_block(i)` gives zeroed room for the block that is number i in its MCU.
  template <const BlockOrder* kOrder, class NextBlock>
  ROCAL_INLINE bool decode(i64 mcus, NextBlock next_block);

 private:
  static constexpr u32 kEntries = HuffmanTable::kEntries;
  // Two pairs of this many bits leave enough after one refill to look up a third.
  static constexpr u32 kMaxPairBits = (56 - kHeadBits) / 2;

  // An entry of the table that is indexed by the next kHeadBits bits of a block's AC data. Those
  // bits hold a whole symbol and the start of the next one. If they hold only the start of one
  // symbol, the entry puts an empty symbol before it. A symbol's "start" is its code and its sign
  // bit.
  struct alignas(8) Pair {
    u8 bits, advance;   // Of both symbols.
    u16 first_advance;  // Past any block if the symbol is too long for this table.
    i16 first_value;
    u16 offset;  // Added to the pair's bits, as a number, it gives the second value.

    // `start` is the 32 bits that begin with the symbol.
    static Pair of(Symbol symbol, u32 start);
    Pair after(Symbol first, u32 start) const;
  };

  struct Tables {
    // The pairs' `bits` again. The next lookup waits for these, and bytes are the quickest to
    // index.
    u8 pair_bits[kEntries];
    Pair pairs[kEntries];
    HuffmanTable dc, ac;

    void read(const u8* dc_definition, const u8* ac_definition);
  };

  // One of an MCU's blocks.
  struct Slot {
    const Tables* tables;
    u32* prediction;  // The last DC value of its component.
  };

  static auto symbol_maker(bool ac) {
    return [ac](u32 length, u32 byte) { return Symbol::make(length, byte, ac); };
  }

  bool start_interval();
  ROCAL_INLINE Symbol next_symbol(BitReader& reader, const HuffmanTable& table, bool ac);
  template <const BlockOrder* kOrder>
  ROCAL_INLINE void decode_block(BitReader& reader, Slot slot, i16* block);

  EntropyStream stream_;
  const JpegScan& scan_;
  Tables tables_[3];  // Components may share.
  Slot slots_[kMaxMcuBlocks];
  int slot_count_ = 0;
  i64 mcus_left_ = 0;  // In this restart interval.
  BitReader reader_;
  u32 predictions_[3];
  bool valid_ = true;  // Until some bits are no code.
};

Symbol HuffmanDecoder::next_symbol(BitReader& reader, const HuffmanTable& table, bool ac) {
  const Symbol symbol = {table.symbols[reader.head()]};
  reader.refill();
  if (__builtin_expect(symbol.packed, 1)) return symbol;
  const Symbol rare = table.search(reader, symbol_maker(ac));
  if (!rare.packed) valid_ = false;
  return rare.or_zero(ac);
}

// If kOrder is null, the block is skipped.
template <const BlockOrder* kOrder>
void HuffmanDecoder::decode_block(BitReader& reader, Slot slot, i16* block) {
  const auto place = [](size_t position) -> size_t {
    if constexpr (kOrder != nullptr) return kOrder->places[position];
    return 0;
  };
  const auto store = [block](size_t place, int value) {
    if constexpr (kOrder != nullptr) block[place] = value;
  };
  const Tables& tables = *slot.tables;
  const Symbol dc = next_symbol(reader, tables.dc, false);
  store(place(0), *slot.prediction += dc.value(reader.bits >> 32));
  reader.drop(dc.bits());

  for (size_t position = 0; position < 63;) {
    const Pair* pair;
    u64 start;
    const auto take_pair = [&](bool refill) {
      const size_t head = reader.head();
      const u32 bits = tables.pair_bits[head];
      pair = &tables.pairs[head];
      if (refill) reader.refill();
      start = reader.bits;
      reader.drop(bits);
      const size_t first = place(position + pair->first_advance);
      const size_t second = place(position += pair->advance);
      const int first_value = pair->first_value;
      const int second_value = (start >> -bits % 64) + pair->offset;
      store(first, first_value);
      store(second, second_value);
      return position < 63;
    };
    while (take_pair(true) && take_pair(false)) {
    }
    position -= pair->advance;
    if (__builtin_expect(position + pair->first_advance < 63, 1)) return;

    // The first symbol was too long. Or it filled the block, and the second is the next block's.
    reader.bits = start, reader.count += pair->bits;
    const Symbol symbol = next_symbol(reader, tables.ac, true);
    store(place(63), 0);
    store(place(position += symbol.advance()), symbol.value(reader.bits >> 32));
    reader.drop(symbol.bits());
  }
}

template <const BlockOrder* kOrder, class NextBlock>
bool HuffmanDecoder::decode(i64 mcus, NextBlock next_block) {
  while (mcus > 0) {
    if (mcus_left_ == 0 && !start_interval()) return false;
    i64 run = std::min(mcus, mcus_left_);
    mcus -= run, mcus_left_ -= run;
    BitReader reader = reader_;  // A copy that can live in registers.
    for (; run > 0; --run) {
      for (int i = 0; i < slot_count_; ++i) decode_block<kOrder>(reader, slots_[i], next_block(i));
      if (stream_.ran_out(reader)) return false;
    }
    reader_ = reader;
  }
  return valid_;
}

}  // namespace rocal
