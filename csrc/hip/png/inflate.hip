// Phase 2: decode the stream's symbols. A group takes one image, a deflate block at a time.
//
// Literal bytes are written straight to the output. A match cannot be copied yet, because another
// thread may not have written its source. So its place gets a mark, and its length and distance.
#include "hip/png/block_header.h"
#include "hip/png/spans.h"

namespace rocal {

// One round of the whole group takes about as long as the host needs to inflate 1 KiB. Photographs
// need a round for every 5 KiB. A file that needs many more has tiny blocks, or codes that seldom
// fall into sync.
constexpr int kBytesPerRound = 1024, kSpareRounds = 64, kRoundsPerHeader = 2;

// Writes one thread's bytes into zeroed memory, a word at a time. It uses atomics, because its
// first and last words are shared with neighbouring threads.
class ByteWriter {
 public:
  ROCAL_INLINE ByteWriter(u32* words, u32 at) : words_(words), at_(at) {}

  ROCAL_INLINE u32 at() const { return at_; }

  // Writes up to three bytes, and moves on by `count`.
  ROCAL_INLINE void write(u32 bytes, u32 count) {
    const u32 word = at_ / 4, shift = at_ % 4 * 8;
    const u32 spilt = __funnelshift_l(bytes, 0, shift);
    pending_ |= bytes << shift;
    at_ += count;
    if (at_ / 4 == word) return;
    atomicOr(words_ + word, pending_);
    pending_ = 0;
    if (spilt) atomicOr(words_ + word + 1, spilt);
  }

  ROCAL_INLINE void finish() {
    if (pending_) atomicOr(words_ + at_ / 4, pending_);
  }

 private:
  u32* const words_;
  u32 at_, pending_ = 0;
};

// All threads of the group make the same calls, and keep the same state.
class Inflater {
 public:
  ROCAL_INLINE Inflater(const Job& job, Window& window, BlockCodes& codes)
      : job_(job),
        window_(window),
        codes_(codes),
        end_bit_(8 * (job.image.stream_bytes - kChecksumBytes)),
        rounds_left_(job.image.inflated_bytes / kBytesPerRound + kSpareRounds) {}

  // False if the stream has a flaw, or would take too long.
  ROCAL_INLINE bool read_stream() {
    enum Type { kStored, kFixedCodes, kOwnCodes };
    for (bool is_last = false; !is_last;) {
      if (bit_ >= end_bit_ || (rounds_left_ -= kRoundsPerHeader) <= 0) return false;
      window_.load(job_, bit_, kHeaderWords);
      const u32 start = bit_ % 32 + 3, type = window_.bits_at(bit_ % 32) >> 1 & 3;
      is_last = window_.bits_at(bit_ % 32) & 1;
      bit_ -= bit_ % 32;
      if (type == kStored) {
        if (!copy_stored_block(divide_up(start, 8u) * 8)) return false;
        continue;
      }
      const u32 data_start = type == kOwnCodes ? read_own_codes(window_, start, codes_)
                             : type == kFixedCodes && use_fixed_codes(codes_) ? start
                                                                              : 0;
      bit_ += data_start;
      if (!data_start || !decode_block()) return false;
    }
    return written_ == job_.image.inflated_bytes && end_bit_ - bit_ < 8;
  }

 private:
  // zlib's header, which the host has already checked, and its checksum.
  static constexpr u32 kHeaderBytes = 2, kChecksumBytes = 4;

  // Its size, and the complement of that, start at this bit of the window.
  ROCAL_INLINE bool copy_stored_block(u32 start) {
    const u32 sizes = window_.bits_at(start), size = sizes & 0xffff;
    const u8* const source = job_.array<u8>(job_.image.stream) + (bit_ + start) / 8 + 4;
    bit_ += start + 32 + 8 * size;
    if (size != ~sizes >> 16 || bit_ > end_bit_ || !make_room(size)) return false;
    u8* const target = job_.array<u8>(job_.image.inflated) + written_;
    for (u32 i = threadIdx.x; i < size; i += kInflateThreads) target[i] = source[i];
    written_ += size;
    return true;
  }

  // A block does not say how long it is. Work past its end is lost, so windows are sized as if it
  // were a little longer than the last.
  ROCAL_INLINE bool decode_block() {
    __shared__ Spans spans;
    constexpr u32 kFewestBits = 8192;
    const u32 me = threadIdx.x, start = bit_, expected = last_block_bits_ + last_block_bits_ / 8;
    for (bool ended = false; !ended;) {
      if (bit_ >= end_bit_) return false;
      const u32 done = bit_ - start,
                guess = greater(expected > done ? expected - done : done, kFewestBits);
      const SpanLayout layout(lesser(guess, end_bit_ - bit_) + 32);
      window_.load(job_, bit_, layout.count * layout.words);
      const u32 last = spans.synchronize(window_, codes_, layout, bit_ % 32, rounds_left_);
      if (last == Spans::kNone || spans.stops[last].is_invalid()) return false;

      u32 total;
      const u32 own = me <= last ? spans.bytes[me] : 0,
                before = sum_before<kInflateThreads>(own, total);
      if (!make_room(total)) return false;
      if (own) write_span(spans.starts[me], written_ + before, own);
      written_ += total;
      bit_ = bit_ / 32 * 32 + spans.stops[last].bit();
      ended = spans.stops[last].is_early();
    }
    last_block_bits_ = bit_ - start;
    return true;
  }

  // Clears the next bytes and their marks, which also brings them into the cache.
  ROCAL_INLINE bool make_room(u32 bytes) {
    if (bytes > job_.image.inflated_bytes - written_) return false;
    const u32 first = divide_up<u32>(written_, kClearingStep) * kClearingStep;
    const u32 count = divide_up<u32>(written_ + bytes, kClearingStep) * kClearingStep - first;
    clear_vectors<kInflateThreads>(job_.array<u8>(job_.image.inflated) + first, count);
    clear_vectors<kInflateThreads>(job_.array<u8>(job_.image.marks) + first / 8, count / 8);
    __syncthreads();
    return true;
  }

  ROCAL_INLINE void write_span(u32 bit, u32 at, u32 bytes) const {
    u32* const marks = job_.array<u32>(job_.image.marks);
    WindowReader reader(window_, bit);
    ByteWriter writer(job_.array<u32>(job_.image.inflated), at);
    for (u32 length = 0; writer.at() < at + bytes;) {
      const u32 next = reader.next();
      const Token token = codes_.decode(next, length);
      const u32 value = token.value(next), place = writer.at();
      reader.skip(token.bits());
      if (length) atomicOr(marks + place / 32, 1u << place % 32);
      if (!token.is(Token::kLength))
        writer.write(length ? Match{length, value}.pack() : value, greater(length, 1u));
      length = token.is(Token::kLength) ? value : 0;
    }
    writer.finish();
  }

  const Job& job_;
  Window& window_;
  BlockCodes& codes_;
  const u32 end_bit_;
  int rounds_left_;
  u32 bit_ = 8 * kHeaderBytes, written_ = 0;
  u32 last_block_bits_ = 32 * kLongestSpan * kInflateThreads;
};

ROCAL_INLINE void inflate(const Job& job) {
  __shared__ Window window;
  __shared__ BlockCodes codes;
  const bool flawless = Inflater(job, window, codes).read_stream();
  if (flawless && threadIdx.x == 0) job.progress.unfinished = 0;
}
ROCAL_DECODE_KERNEL(png, inflate, kInflateThreads)

}  // namespace rocal
