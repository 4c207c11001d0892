#include "cpu/huffman_decoder.h"

#include <algorithm>
#include <limits>

#include "cpu/jpeg_markers.h"

namespace rocal {
namespace {

// Running out of data is noticed after a block, which is at most 64 symbols of 31 bits.
constexpr int kSlackBytes = 256 + 32;
constexpr Zigzag kZigzag;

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

HuffmanDecoder::HuffmanDecoder(Bytes file, const JpegScan& scan)
    : file_(file),
      scan_(scan),
      file_position_(scan.start),
      stream_(new u8[file.size() - scan.start + kSlackBytes]) {
  for (int c = 0; c < scan.component_count; ++c) {
    const u32* at = scan.components[c].huffman_at;
    const bool shared = c > 0 && std::equal(at, at + 2, scan.components[c - 1].huffman_at);
    tables_of_[c] = shared ? tables_of_[c - 1] : tables_[c];
    for (int ac = 0; ac < 2 && !shared; ++ac) tables_[c][ac].read(file.data() + at[ac], ac);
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
  std::fill_n(predictions_, 3, 0);
  mcus_left_ = scan_.restart_interval ? scan_.restart_interval : std::numeric_limits<i64>::max();
  return true;
}

template <bool kKeep>
ROCAL_INLINE bool HuffmanDecoder::decode_block(Reader& reader, int component, i16* block) {
  // Tops the bits up to 56 or more, without a branch.
  const auto refill = [&] {
    u64 word;
    std::memcpy(&word, reader.next, sizeof word);
    reader.bits |= __builtin_bswap64(word) >> reader.count;
    reader.next += (63 - reader.count) / 8;
    reader.count |= 56;
  };
  bool valid = true;
  // A symbol leaves enough bits for the next lookup, which so need not wait for the refill.
  const auto read = [&](const Table& table, bool ac, int& value) {
    Symbol symbol = {table.symbols[reader.bits >> (64 - kHeadBits)]};
    refill();
    if (__builtin_expect(!symbol.packed, 0)) {
      symbol = search<kHeadBits + 1>(table.code, reader.bits >> 32, ac);
      valid &= symbol.packed != 0;
      symbol = symbol.or_zero(ac);
    }
    value = symbol.value(reader.bits >> 32);
    reader.bits <<= symbol.bits() % 64;
    reader.count -= symbol.bits();
    return symbol.advance();
  };

  const Table* const tables = tables_of_[component];
  int value;
  refill();
  read(tables[0], false, value);
  predictions_[component] += value;
  if (kKeep) block[0] = predictions_[component];
  for (u32 position = 0; position < 63;) {
    position += read(tables[1], true, value);
    if (kKeep) block[kZigzag.natural[lesser(position, 63u)]] = value;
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
