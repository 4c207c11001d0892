// Reads the blocks of one scan of a progressive JPEG file, on processors with AVX2.
//
// Each scan adds a band of every block's coefficients, or one more bit of them. What its bits mean
// depends on which coefficients are not zero so far, and on nothing else. Each block has a mask of
// those, whose highest bit stands for the first coefficient.
#pragma once

#include "cpu/codecs/entropy_stream.h"
#include "cpu/codecs/idct_avx2.h"

#define ROCAL_WITH_BMI2 [[gnu::target("avx2,bmi2")]]

namespace rocal {

constexpr BlockOrder kIdctOrder(Idct::place);

// Where the zero bits of a mask lie.
class ZeroFinder {
 public:
  ROCAL_INLINE explicit ZeroFinder(u64 mask) {
    for (u64 byte = 0; byte < 8; ++byte) {
      const u8 zeros = ~mask >> (56 - 8 * byte);
      const u64 places = kPlaces.of[zeros] + byte * 0x0808080808080808;
      std::memcpy(places_ + count_, &places, sizeof places);
      count_ += __builtin_popcount(zeros);
    }
  }

  size_t count() const { return count_; }
  size_t place(size_t number) const { return places_[number]; }

 private:
  // For each byte, the places of its set bits, from the highest.
  struct Places {
    u64 of[256];
  };
  static constexpr Places kPlaces = [] {
    Places places = {};
    for (int byte = 0; byte < 256; ++byte) {
      for (u64 place = 0, found = 0; place < 8; ++place) {
        if (byte << place & 0x80) places.of[byte] |= place << 8 * found++;
      }
    }
    return places;
  }();

  u8 places_[64];
  size_t count_ = 0;
};

// Moves the coefficients that a mask names away from zero.
class Corrector {
 public:
  constexpr Corrector() {
    for (int k = 0; k < 64; ++k) {
      bytes_[kIdctOrder.places[k]] = 7 - k / 8, bits_[kIdctOrder.places[k]] = 0x80 >> k % 8;
    }
  }

  ROCAL_WITH_BMI2 void apply(u64 mask, int step, i16* block) const {
    for (int i = 0; i < 4; ++i) {
      const __m256i bit = reinterpret_cast<const __m256i*>(bits_)[i];
      const __m256i byte = _mm256_shuffle_epi8(_mm256_set1_epi64x(mask),
                                               reinterpret_cast<const __m256i*>(bytes_)[i]);
      const __m256i steps = _mm256_cmpeq_epi16(byte & bit, bit) & _mm256_set1_epi16(step);
      __m256i& coefficients = reinterpret_cast<__m256i*>(block)[i];
      coefficients = _mm256_add_epi16(coefficients, _mm256_sign_epi16(steps, coefficients));
    }
  }

 private:
  // For each place in a block, which byte of the mask stands for it, and which bit of that.
  alignas(32) u16 bytes_[64] = {}, bits_[64] = {};
};

// Reads the blocks of one restart interval. It has a method for each of the four kinds of scan.
class ScanReader {
 public:
  ScanReader(const ProgressiveScan& scan, const HuffmanTable* tables)
      : tables_(tables), first_(scan.first), last_(scan.last), shift_(scan.shift) {}

  ROCAL_INLINE void first_dc(const ProgressiveScan& scan, int member, i16* block) {
    const Symbol symbol = next_symbol(scan, member);
    int& prediction = predictions_[member];
    prediction += symbol.value(reader.bits >> 32);
    reader.drop(symbol.bits());
    valid &= prediction == i16(prediction);
    block[0] = u32(prediction) << shift_;
  }

  ROCAL_INLINE void refine_dc(i16* block) { block[0] |= append(0, 1) << shift_; }

  ROCAL_INLINE void first_ac(const ProgressiveScan& scan, u64& mask, i16* block) {
    if (ended_blocks_) return void(--ended_blocks_);
    u64 found = 0;
    for (size_t k = first_ - 1; k < last_;) {
      const Symbol symbol = next_symbol(scan, 0);
      if ((k += symbol.advance()) > last_) {
        ended_blocks_ = read_end(symbol) - 1;
        break;
      }
      const int value = symbol.value(reader.bits >> 32);
      reader.drop(symbol.bits());
      block[kIdctOrder.places[k]] = u32(value) << shift_;
      found |= u64{value != 0} << 63 >> k;
    }
    mask |= found;
  }

  // A symbol says how many zeros to pass before one that becomes 1 or -1. After it comes a bit of
  // correction for each other coefficient on the way.
  ROCAL_WITH_BMI2 void refine_ac(const ProgressiveScan& scan, u64& mask, i16* block, bool wanted) {
    const u64 band = ~u64{0} >> first_ & ~u64{0} << (63 - last_), known = mask & band;
    u64 corrections = 0, found = 0;
    size_t k = first_;
    if (!ended_blocks_) {
      const ZeroFinder zeros(known | ~band);
      for (size_t passed = 0; k <= last_;) {
        const Symbol symbol = next_symbol(scan, 0);
        if ((passed += symbol.advance()) > zeros.count()) {
          ended_blocks_ = read_end(symbol);
          break;
        }
        const int value = symbol.value(reader.bits >> 32);
        reader.drop(symbol.bits());
        const size_t place = zeros.place(passed - 1);
        corrections = append(corrections, place + 1 - (k + symbol.advance()));
        block[kIdctOrder.places[place]] = u32(value) << shift_;
        found |= u64{value != 0} << 63 >> place;
        k = place + 1;
      }
      mask |= found;
    }
    if (ended_blocks_) {
      --ended_blocks_;
      reader.refill();
      corrections = append(corrections, __builtin_popcountll(known << k));
    }
    static constexpr Corrector kCorrector;
    if (wanted) kCorrector.apply(_pdep_u64(corrections, known), 1 << shift_, block);
  }

  BitReader reader;
  bool valid = true;  // Until some bits make no sense.

 private:
  ROCAL_INLINE Symbol next_symbol(const ProgressiveScan& scan, int member) {
    reader.refill();
    const Symbol common = {tables_[member].symbols[reader.head()]};
    if (__builtin_expect(common.packed, 1)) return common;
    const Symbol rare = tables_[member].search(
        reader, [&](u32 length, u32 byte) { return progressive_symbol(scan, length, byte); });
    valid &= rare.packed != 0;
    return rare.or_zero(true);
  }

  // Reads an end-of-band symbol. Returns how many blocks it ends, including the current one.
  ROCAL_INLINE u32 read_end(Symbol symbol) {
    valid &= symbol.advance() == kEndOfBlock;
    reader.drop(symbol.code_bits());
    return append(1, symbol.bits() - symbol.code_bits());
  }

  // Shifts the next `count` bits into a number. The reader must hold them, or else 32.
  ROCAL_INLINE u64 append(u64 number, u32 count) {
    const auto take = [&](u32 bits) {
      number = number << bits | reader.bits >> 1 >> (63 - bits);
      reader.drop(bits);
    };
    if (__builtin_expect(count > 32, 0)) take(32), reader.refill(), count -= 32;
    take(count);
    return number;
  }

  const HuffmanTable* tables_;  // One for each of the scan's components.
  size_t first_, last_;
  int shift_;
  int predictions_[3] = {};
  u32 ended_blocks_ = 0;  // So many blocks, from the next on, gain no coefficient.
};

}  // namespace rocal
