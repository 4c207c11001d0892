#include "cpu/codecs/flac_frames.h"

#include <algorithm>
#include <array>

#include "cpu/stage/simd_levels.h"

namespace rocal {
namespace {

// Tables for FLAC's CRC-16, eight bytes at a time. Row n has the checksum of each byte followed by
// n zero bytes.
constexpr auto kFlacChecksums = [] {
  std::array<std::array<u16, 256>, 8> table = {};
  for (u32 byte = 0; byte < 256; ++byte) {
    u32 value = byte << 8;
    for (auto& row : table) {
      for (int bit = 0; bit < 8; ++bit) value = value << 1 ^ (value & 0x8000 ? 0x18005 : 0);
      row[byte] = value;
    }
  }
  return table;
}();

// Returns 0 for bytes that end with their own checksum.
u32 flac_checksum(const u8* bytes, i64 size) {
  u32 sum = 0;
  for (; size >= 8; bytes += 8, size -= 8) {
    sum = kFlacChecksums[7][bytes[0] ^ sum >> 8] ^ kFlacChecksums[6][bytes[1] ^ (sum & 255)];
    for (int i = 2; i < 8; ++i) sum ^= kFlacChecksums[7 - i][bytes[i]];
  }
  for (; size; ++bytes, --size) sum = (sum << 8 & 0xffff) ^ kFlacChecksums[0][*bytes ^ sum >> 8];
  return sum;
}

// Reads a frame's bits, highest first. Past the end it reads ones, so that a unary code always
// ends.
struct FlacBits {
  static constexpr int kPeeked = 57;

  Bytes bytes;
  i64 place = 0;

  // At least kPeeked bits, from the top.
  u64 peek() const {
    u64 word = ~u64{0};
    if (const i64 left = bytes.size() - (place >> 3); left >= 8) {
      std::memcpy(&word, bytes.data() + (place >> 3), 8);
    } else if (left > 0) {
      std::memcpy(&word, bytes.data() + (place >> 3), left);
    }
    return __builtin_bswap64(word) << (place & 7);
  }
  u32 take(int count) {
    const u32 value = peek() >> 1 >> (63 - count);
    place += count;
    return value;
  }
  int take_signed(int count) {
    const int value = count ? i64(peek()) >> (64 - count) : 0;
    place += count;
    return value;
  }
  u32 take_unary() {
    const i64 start = place;
    while (!(peek() >> 32)) place += 32;
    place += __builtin_clzll(peek()) + 1;
    return place - start - 1;
  }
};

// Undoes the zigzag coding of a signed number: 0, 1, 2 and 3 become 0, -1, 1 and -2.
int unfolded(u32 code) { return code >> 1 ^ -(code & 1); }

// Writes samples, each as its residual plus a prediction from those before it.
template <int kWeights>
struct Predictor {
  i64 weights[kWeights];  // Those past the order are 0.
  int shift;

  void write(int* sample, i64& previous, int residual) const {
    i64 sum = 0;
#pragma GCC unroll 32
    for (int i = kWeights - 1; i > 0; --i) sum += weights[i] * sample[-1 - i];
    asm("" : "+r"(sum));  // So that the newest sample, which each step waits for, is added last.
    previous = *sample = residual + u32((sum + weights[0] * previous) >> shift);
  }

  // Most codes are short, so three are read from one load. Each code depends on the previous code,
  // and each prediction on the previous sample. With both in one loop, the processor works on one
  // while it waits for the other.
  void read_rice_codes(FlacBits& source, int parameter, int* target, const int* end) const {
    constexpr int kAtOnce = 3;
    FlacBits bits = source;
    for (i64 previous = target[-1]; target < end;) {
      u64 word = bits.peek();
      int residuals[kAtOnce], used = 0;
      for (int& residual : residuals) {
        const int zeros = __builtin_clzll(word | 1), length = zeros + 1 + parameter;
        residual = unfolded(u32(word >> (-length & 63)) + ((zeros - 1u) << parameter));
        word <<= length & 63, used += length;
      }
      if (used <= FlacBits::kPeeked && end - target >= kAtOnce) {
#pragma GCC unroll 3
        for (const int residual : residuals) write(target++, previous, residual);
        bits.place += used;
      } else {
        const u32 high = bits.take_unary();
        write(target++, previous, unfolded(high << parameter | bits.take(parameter)));
      }
    }
    source = bits;
  }
};

}  // namespace

// Decodes one frame into a FlacFrames. Its private methods are named after the parts of a frame.
class FlacFrameParser {
 public:
  FlacFrameParser(FlacFrames& frames, Bytes bytes) : frames_(frames), bits_{bytes} {}

  [[gnu::flatten]] i64 decode() { return frame(); }
#ifdef __x86_64__
  [[gnu::flatten, gnu::target("avx2,bmi2,lzcnt")]] i64 decode_with_avx2() { return frame(); }
#endif

 private:
  enum Stereo { kLeftAndSide = 8, kSideAndRight, kMidAndSide };

  i64 frame() {
    if (!header()) return 0;
    for (int channel = 0; channel < frames_.channels_; ++channel) {
      const bool is_side = assignment_ >= kLeftAndSide && channel == (assignment_ != kSideAndRight);
      if (!subframe(plane(channel), frames_.bits_ + is_side)) return 0;
    }
    const i64 size = divide_up<i64>(bits_.place, 8) + 2;
    if (size > bits_.bytes.size() || flac_checksum(bits_.bytes.data(), size)) return 0;
    if (assignment_ >= kLeftAndSide) undo_stereo(plane(0), plane(1));
    frames_.samples_ = samples_, frames_.samples_done_ += samples_, ++frames_.frames_done_;
    return size;
  }

  int* plane(int channel) { return frames_.planes_.data() + frames_.start_of(channel); }

  bool header() {
    constexpr int kBits[] = {0, 8, 12, -1, 16, 20, 24, 32};
    if (bits_.take(15) != 0x7ffc) return false;
    const i64 expected = bits_.take(1) ? frames_.samples_done_ : frames_.frames_done_;
    const int size_code = bits_.take(4), rate_code = bits_.take(4);
    assignment_ = bits_.take(4);
    const int depth = kBits[bits_.take(3)];
    if (bits_.take(1) || coded_number() != expected || !size_code || rate_code == 15) return false;
    samples_ = size_code == 1   ? 192
               : size_code <= 5 ? 144 << size_code
               : size_code <= 7 ? bits_.take(8 * (size_code - 5)) + 1
                                : 1 << size_code;
    bits_.place += (rate_code == 12 ? 8 : rate_code > 12 ? 16 : 0) + 8;  // And a checksum.
    const int channels = assignment_ < kLeftAndSide ? assignment_ + 1 : 2;
    return assignment_ <= kMidAndSide && channels == frames_.channels_ &&
           (!depth || depth == frames_.bits_) && samples_ <= frames_.max_samples_;
  }

  // Reads the number of the frame or of its first sample, which is coded like a UTF-8 character.
  i64 coded_number() {
    const u32 first = bits_.take(8);
    const int length = __builtin_clz(~(first << 24));
    i64 number = first & 0x7f >> length;
    for (int i = 1; i < length; ++i) number = number << 6 | (bits_.take(8) & 0x3f);
    return number;
  }

  bool subframe(int* samples, int depth) {
    constexpr int kConstant = 0, kVerbatim = 1, kFirstFixed = 8, kFirstLinear = 32;
    constexpr int kFixedWeights[5][4] = {{}, {1}, {2, -1}, {3, -3, 1}, {4, -6, 4, -1}};
    const int type = bits_.take(7);
    const u32 wasted = bits_.take(1) ? bits_.take_unary() + 1 : 0;
    if (wasted >= u32(depth)) return false;
    depth -= wasted;
    if (type == kConstant) {
      std::fill_n(samples, samples_, bits_.take_signed(depth));
    } else if (type == kVerbatim) {
      for (int i = 0; i < samples_; ++i) samples[i] = bits_.take_signed(depth);
    } else {
      const bool is_fixed = type < kFirstLinear;
      const int order = is_fixed ? type - kFirstFixed : type - kFirstLinear + 1;
      if (order < 0 || order > (is_fixed ? 4 : FlacFrames::kMaxOrder) || order > samples_) {
        return false;
      }
      for (int i = 0; i < order; ++i) samples[i] = bits_.take_signed(depth);
      int weights[FlacFrames::kMaxOrder] = {}, shift = 0;
      if (is_fixed) {
        std::copy_n(kFixedWeights[order], 4, weights);
      } else {
        const int precision = bits_.take(4) + 1;
        if ((shift = bits_.take_signed(5)) < 0 || precision == 16) return false;
        for (int i = 0; i < order; ++i) weights[i] = bits_.take_signed(precision);
      }
      if (!predicted(samples, order, weights, shift)) return false;
    }
    for (int i = 0; wasted && i < samples_; ++i) samples[i] = u32(samples[i]) << wasted;
    return true;
  }

  bool predicted(int* samples, int order, const int* weights, int shift) {
    if (order <= 4) return predicted_by<4>(samples, order, weights, shift);
    if (order <= 6) return predicted_by<6>(samples, order, weights, shift);
    if (order <= 8) return predicted_by<8>(samples, order, weights, shift);
    if (order <= 12) return predicted_by<12>(samples, order, weights, shift);
    return predicted_by<FlacFrames::kMaxOrder>(samples, order, weights, shift);
  }

  template <int kWeights>
  bool predicted_by(int* samples, int order, const int* weights, int shift) {
    Predictor<kWeights> predictor = {{}, shift};
    std::copy_n(weights, kWeights, predictor.weights);
    const int method = bits_.take(2), halvings = bits_.take(4), each = samples_ >> halvings;
    if (method > 1 || each << halvings != samples_ || each < order) return false;
    for (int start = order, end = each; end <= samples_; start = end, end += each) {
      const int parameter = bits_.take(4 + method);
      if (parameter != (16 << method) - 1) {
        predictor.read_rice_codes(bits_, parameter, samples + start, samples + end);
        continue;
      }
      const int depth = bits_.take(5);
      i64 previous = samples[start - 1];
      for (int i = start; i < end; ++i) {
        predictor.write(samples + i, previous, bits_.take_signed(depth));
      }
    }
    return true;
  }

  void undo_stereo(int* __restrict left, int* __restrict right) const {
    for (int i = 0; i < samples_; ++i) {
      const u32 first = left[i], second = right[i], twice_mid = first << 1 | (second & 1);
      if (assignment_ == kLeftAndSide) right[i] = first - second;
      if (assignment_ == kSideAndRight) left[i] = first + second;
      if (assignment_ == kMidAndSide) {
        left[i] = int(twice_mid + second) >> 1, right[i] = int(twice_mid - second) >> 1;
      }
    }
  }

  FlacFrames& frames_;
  FlacBits bits_;
  int assignment_ = 0, samples_ = 0;
};

std::optional<FlacFrames> FlacFrames::of(Bytes stream_info) {
  FlacFrames frames;
  const int format = stream_info.big_endian(12, 2);
  frames.max_samples_ = stream_info.big_endian(2, 2);
  frames.channels_ = (format >> 9 & 7) + 1, frames.bits_ = (format >> 4 & 31) + 1;
  frames.rate_ = stream_info.big_endian(10, 3) >> 4;
  frames.length_ = i64{format & 15} << 32 | stream_info.big_endian(14, 4);
  if (frames.bits_ > 24 || frames.bits_ % 8 || !frames.rate_ || !frames.length_) return {};
  frames.planes_.resize(frames.start_of(frames.channels_));
  return frames;
}

i64 FlacFrames::decode(Bytes bytes) {
  FlacFrameParser parser(*this, bytes);
#ifdef __x86_64__
  if (chosen_simd_level() != SimdLevel::portable && __builtin_cpu_supports("bmi2")) {
    return parser.decode_with_avx2();
  }
#endif
  return parser.decode();
}

void FlacFrames::copy(int first, int count, float* target) const {
  const float scale = 1.f / (1 << (bits_ - 1));
  for (int channel = 0; channel < channels_; ++channel) {
    const int* const plane = planes_.data() + start_of(channel) + first;
    if (channels_ == 1) {
      std::transform(plane, plane + count, target, [=](int x) { return x * scale; });
    } else {
      for (i64 i = 0; i < count; ++i) target[i * channels_ + channel] = plane[i] * scale;
    }
  }
}

}  // namespace rocal
