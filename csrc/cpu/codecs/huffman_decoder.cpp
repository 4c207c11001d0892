#include "cpu/codecs/huffman_decoder.h"

#include <algorithm>
#include <limits>

namespace rocal {
namespace {

constexpr BlockOrder kReadingOrder([](int row, int column) { return 8 * row + column; });

#ifdef __x86_64__
// BMI2 shifts by a variable amount in one operation instead of three.
template <class Work>
[[gnu::target("bmi2"), gnu::flatten]] bool run_with_bmi2(Work work) {
  return work();
}
#endif

template <class Work>
bool run_fastest(Work work) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return run_with_bmi2(work);
#endif
  return work();
}

}  // namespace

// Once its sign is known, a value differs from its symbol's bits by a constant.
ROCAL_INLINE HuffmanDecoder::Pair HuffmanDecoder::Pair::of(Symbol symbol, u32 start) {
  const u16 offset = symbol.value(start) - (start >> (32 - symbol.bits()));
  return {u8(symbol.bits()), u8(symbol.advance()), 1, 0, offset};
}

// This symbol with a whole one in front.
ROCAL_INLINE HuffmanDecoder::Pair HuffmanDecoder::Pair::after(Symbol first, u32 start) const {
  return {u8(first.bits() + bits), u8(first.advance() + advance), u16(first.advance()),
          i16(first.value(start)), u16(offset - (start >> (32 - first.bits()) << bits))};
}

void HuffmanDecoder::Tables::read(const u8* dc_definition, const u8* ac_definition) {
  dc.read(dc_definition, symbol_maker(false));
  ac.read(ac_definition, symbol_maker(true));
  constexpr Pair kTooLong = {0, kEndOfBlock, kEndOfBlock, 0, 0};
  // How many entries start with the symbol, after `used` bits. 0 if it does not fit.
  const auto run = [](Symbol symbol, u32 used) -> u32 {
    const u32 start_bits = std::min(symbol.bits(), symbol.code_bits() + 1);
    return symbol.packed && used + symbol.bits() <= kMaxPairBits ? kEntries >> (used + start_bits)
                                                                 : 0;
  };
  // Symbols fill runs of the table, the shortest codes first, and so do the symbols after them.
  for (u32 index = 0; index < kEntries;) {
    const Symbol first = {ac.symbols[index]};
    const u32 start = index << (32 - kHeadBits);
    if (!run(first, 0)) {
      pairs[index++] = kTooLong;
      continue;
    }
    const bool has_room = first.bits() < kHeadBits && first.advance() != kEndOfBlock;
    const u32 end = index + (has_room ? kEntries >> first.bits() : run(first, 0));
    while (has_room && index < end) {
      const u32 rest = (index << first.bits()) % kEntries;
      const Symbol second = {ac.symbols[rest]};
      const u32 entries = run(second, first.bits());
      if (!entries) break;
      const Pair both = Pair::of(second, rest << (32 - kHeadBits)).after(first, start);
      index = std::fill_n(pairs + index, entries, both) - pairs;
    }
    index = std::fill_n(pairs + index, end - index, Pair::of(first, start)) - pairs;
  }
  for (u32 index = 0; index < kEntries; ++index) pair_bits[index] = pairs[index].bits;
}

HuffmanDecoder::HuffmanDecoder(Bytes file, const JpegScan& scan)
    : stream_(file, scan.start), scan_(scan) {
  for (int c = 0; c < scan.component_count; ++c) {
    const u32* at = scan.components[c].huffman_at;
    const bool shared = c > 0 && std::equal(at, at + 2, scan.components[c - 1].huffman_at);
    if (!shared) tables_[c].read(file.data() + at[0], file.data() + at[1]);
    const Slot slot = {shared ? slots_[slot_count_ - 1].tables : &tables_[c], &predictions_[c]};
    const int* sampling = scan.components[c].sampling;
    for (int i = 0; i < sampling[0] * sampling[1]; ++i) slots_[slot_count_++] = slot;
  }
}

bool HuffmanDecoder::start_interval() {
  if (!stream_.start_interval(reader_)) return false;
  std::fill_n(predictions_, 3, 0);
  mcus_left_ = scan_.restart_interval ? scan_.restart_interval : std::numeric_limits<i64>::max();
  return true;
}

bool HuffmanDecoder::skip(i64 mcus) {
  return run_fastest([=] { return decode<nullptr>(mcus, [](int) -> i16* { return nullptr; }); });
}

bool HuffmanDecoder::decode_mcu(i16 (*const* blocks)[64]) {
  return run_fastest([=] { return decode<&kReadingOrder>(1, [=](int i) { return *blocks[i]; }); });
}

}  // namespace rocal
