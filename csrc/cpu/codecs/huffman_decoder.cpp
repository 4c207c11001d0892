#include "cpu/codecs/huffman_decoder.h"

#include <algorithm>
#include <limits>

#include "cpu/codecs/jpeg_markers.h"

namespace rocal {
namespace {

// Running out of data is noticed after a block, which is at most 64 symbols of 31 bits.
constexpr int kSlackBytes = 256 + 32;

// A symbol that ends a block, or overruns it, lands on its last coefficient.
struct LongZigzag {
  u8 natural[256] = {};

  constexpr LongZigzag() {
    for (int i = 0; i < 256; ++i) natural[i] = Zigzag().natural[std::min(i, 63)];
  }
};
constexpr LongZigzag kZigzag;

}  // namespace

void HuffmanDecoder::Table::read(const u8* definition, bool ac) {
  u32* entry = symbols;
  u32 next_code = 0, count = 0;
  for (int length = 1; length <= 16; ++length, next_code *= 2) {
    code.base[length] = count - next_code;
    for (int i = 0; i < definition[length - 1]; ++i, ++count, ++next_code) {
      code.symbols[count] = definition[16 + count];
      if (length > kHeadBits) continue;
      const u32 packed = Symbol::make(length, code.symbols[count], ac).packed;
      entry = std::fill_n(entry, 1 << (kHeadBits - length), packed);
    }
    code.limit[length] = next_code << (16 - length);
  }
  std::fill(entry, std::end(symbols), 0);
}

ROCAL_INLINE HuffmanDecoder::Pair HuffmanDecoder::Pair::of(Symbol symbol) {
  const u16 value_mask = (1 << (symbol.bits() - symbol.code_bits())) - 1;
  return {u8(symbol.bits()), u8(symbol.advance()), value_mask, u16(symbol.packed ? 1 : kEndOfBlock),
          0};
}

void HuffmanDecoder::Tables::read(const u8* dc_definition, const u8* ac_definition) {
  dc.read(dc_definition, false);
  ac.read(ac_definition, true);
  // Symbols fill runs of the table, the shortest codes first, and so do the symbols after them.
  const auto run = [](Symbol symbol, int bits) { return 1 << (bits - symbol.code_bits()); };
  for (u32 index = 0; index < std::size(pairs);) {
    const Symbol first = {ac.symbols[index]};
    const int spare = first.packed ? greater<int>(kHeadBits - first.bits(), 0) : 0;
    const u32 end = index + (1 << spare);
    const i16 value = first.value(index << (32 - kHeadBits));
    while (spare && first.advance() != kEndOfBlock && index < end) {
      const Symbol second = {ac.symbols[(index << first.bits()) % std::size(pairs)]};
      if (!second.packed || int(second.code_bits()) > spare) break;
      const Pair both = {u8(first.bits() + second.bits()), u8(first.advance() + second.advance()),
                         Pair::of(second).value_mask, u16(first.advance()), value};
      index = std::fill_n(pairs + index, run(second, spare), both) - pairs;
    }
    index = std::fill_n(pairs + index, end - index, Pair::of(first)) - pairs;
  }
}

// Tops the bits up to 56 or more, without a branch. A pair then leaves enough for the next lookup,
// which so need not wait for the next refill.
ROCAL_INLINE void HuffmanDecoder::Reader::refill() {
  u64 word;
  std::memcpy(&word, next, sizeof word);
  bits |= __builtin_bswap64(word) >> count;
  next += (63 - count) / 8;
  count |= 56;
}

// A value whose first bit is 0 is negative.
ROCAL_INLINE int HuffmanDecoder::Reader::take_value(const Pair& pair) {
  const int mask = pair.value_mask, digits = bits >> (64 - pair.bits) & mask;
  bits <<= pair.bits;
  count -= pair.bits;
  return digits - (mask & (2 * digits - mask) >> 31);
}

HuffmanDecoder::HuffmanDecoder(Bytes file, const JpegScan& scan)
    : file_(file),
      scan_(scan),
      file_position_(scan.start),
      stream_(new u8[file.size() - scan.start + kSlackBytes]) {
  for (int c = 0; c < scan.component_count; ++c) {
    const u32* at = scan.components[c].huffman_at;
    const bool shared = c > 0 && std::equal(at, at + 2, scan.components[c - 1].huffman_at);
    tables_of_[c] = shared ? tables_of_[c - 1] : &tables_[c];
    if (!shared) tables_[c].read(file.data() + at[0], file.data() + at[1]);
  }
}

// Passes the restart marker, if one is due, and unstuffs the data up to the next marker.
bool HuffmanDecoder::start_interval() {
  if (intervals_ > 0) {
    if (file_[file_position_ + 1] != kFirstRestart + (intervals_ - 1) % 8) return false;
    file_position_ += 2;
  }
  ++intervals_;
  const u8* in = file_.data() + file_position_;
  const u8* const last = file_.data() + file_.size() - 1;
  u8* out = stream_.get();
  for (;; *out++ = 0xff, in += 2) {
    const void* const found = in < last ? std::memchr(in, 0xff, last - in) : nullptr;
    if (!found) return false;
    out = std::copy(in, static_cast<const u8*>(found), out);
    in = static_cast<const u8*>(found);
    if (in[1] != 0) break;
  }
  std::fill_n(out, kSlackBytes, 0);
  file_position_ = in - file_.data();
  stream_end_ = out;
  reader_ = {stream_.get(), 0, 0};
  reader_.refill();
  std::fill_n(predictions_, 3, 0);
  mcus_left_ = scan_.restart_interval ? scan_.restart_interval : std::numeric_limits<i64>::max();
  return true;
}

template <bool kKeep>
ROCAL_INLINE bool HuffmanDecoder::decode_block(Reader& reader, int component, i16* block) {
  bool valid = true;
  const auto one_symbol = [&](const Table& table, bool ac) {
    const Symbol symbol = {table.symbols[reader.bits >> (64 - kHeadBits)]};
    reader.refill();
    if (__builtin_expect(symbol.packed, 1)) return Pair::of(symbol);
    const Symbol rare = search<kHeadBits + 1>(table.code, reader.bits >> 32, ac);
    valid &= rare.packed != 0;
    return Pair::of(rare.or_zero(ac));
  };

  const Tables& tables = *tables_of_[component];
  predictions_[component] += reader.take_value(one_symbol(tables.dc, false));
  if (kKeep) block[0] = predictions_[component];
  size_t position = 0;
  const auto take = [&](const Pair& pair) {
    position += pair.advance;
    const int value = reader.take_value(pair);
    if (kKeep) block[kZigzag.natural[position]] = value;
  };
  while (position < 63) {
    const Pair& pair = tables.pairs[reader.bits >> (64 - kHeadBits)];
    // If the first symbol fills the block, the bits after it belong to the next block.
    if (__builtin_expect(position + pair.first_advance >= 63, 0)) {
      take(one_symbol(tables.ac, true));
      continue;
    }
    reader.refill();
    if (kKeep) block[kZigzag.natural[position + pair.first_advance]] = pair.first_value;
    take(pair);
  }
  return valid && (reader.next - stream_end_) * 8 <= reader.count;
}

ROCAL_INLINE bool HuffmanDecoder::decode_blocks(i16 (*const* blocks)[64]) {
  Reader reader = reader_;  // A copy that can live in registers.
  for (int c = 0; c < scan_.component_count; ++c) {
    const int* sampling = scan_.components[c].sampling;
    for (int i = 0; i < sampling[0] * sampling[1]; ++i) {
      if (!(blocks ? decode_block<true>(reader, c, **blocks++)
                   : decode_block<false>(reader, c, nullptr))) {
        return false;
      }
    }
  }
  reader_ = reader;
  return true;
}

#ifdef __x86_64__
// BMI2 shifts by a variable amount in one operation instead of three.
[[gnu::target("bmi2"), gnu::flatten]] bool HuffmanDecoder::decode_with_bmi2(
    i16 (*const* blocks)[64]) {
  return decode_blocks(blocks);
}
#endif

bool HuffmanDecoder::decode_mcu(i16 (*const* blocks)[64]) {
  if (mcus_left_ == 0 && !start_interval()) return false;
  --mcus_left_;
#ifdef __x86_64__
  if (__builtin_cpu_supports("bmi2")) return decode_with_bmi2(blocks);
#endif
  return decode_blocks(blocks);
}

}  // namespace rocal
