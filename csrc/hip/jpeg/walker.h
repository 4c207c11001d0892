// Walks the stream from symbol to symbol without reading values, to find where blocks end.
#pragma once

#include "hip/jpeg/huffman.h"

namespace rocal {

// All that a decoder knows besides which word it is in. 0 is the start of an MCU.
//
//   bits 0-4   the bit within the word       bits 6-7    the slot within the MCU, low part
//   bit  5     0                             bits 8-13   the position along the zigzag
//                                            bits 14-15  the slot, high part
//
// While walking, the slot is kept apart. A symbol's skip can then be added to the rest in one go:
// bit 5 shows that the word is used up, and bits 14 and 15 that the block is.
using State = u16;

class Walker {
 public:
  ROCAL_INLINE Walker(const Job& job, const SkipTable* tables, u32 word, State state)
      : tables_(reinterpret_cast<const u8*>(tables)),
        stream_(job.stream()),
        slot_pairs_(job.image.slot_pairs),
        slot_period_(job.image.slot_period),
        word_(word),
        cursor_(state & kCursor),
        slot_((state >> 6 & 3) | (state >> 12 & 12)),
        ac_table_(dc_table(slot_) + sizeof(SkipTable)),
        table_(cursor_ >> 8 ? ac_table_ : dc_table(slot_)) {}

  ROCAL_INLINE u32 bit() const { return word_ * 32 + (cursor_ & kBit); }
  ROCAL_INLINE State state() const { return cursor_ | (slot_ & 3) << 6 | (slot_ & 12) << 12; }
  // Whether it has met bits that are not a valid code, as a walker that is out of sync often does.
  ROCAL_INLINE bool stumbled() const { return stumbled_; }

  // Passes the symbols that start before `end_word`. After each it calls `carry_on(block_ended)`.
  //
  // Threads fetch a few words at a time, together and ahead of need. If each fetched a word when it
  // came to it, a warp would wait for someone's memory at nearly every symbol.
  template <class CarryOn>
  ROCAL_INLINE void walk(u32 end_word, CarryOn carry_on) {
    u32 words[kFetchedWords + 1], fetched[kFetchedWords + 1];
    const auto fetch = [&](u32 first) {
      ROCAL_UNROLL
      for (int i = 0; i <= kFetchedWords; ++i) fetched[i] = stream_[first + i];
    };
    fetch(word_);
    for (bool more = true; more && word_ < end_word;) {
      ROCAL_UNROLL
      for (int i = 0; i <= kFetchedWords; ++i) words[i] = fetched[i];
      fetch(word_ + kFetchedWords);
      for (const u32 stop = lesser(word_ + kFetchedWords, end_word); more && word_ < stop;) {
        const u32 cursor = advance(peek(words[0], words[1], cursor_));
        if (cursor & kWordUsed) {
          ++word_;
          ROCAL_UNROLL
          for (int i = 0; i < kFetchedWords; ++i) words[i] = words[i + 1];
        }
        more = carry_on((cursor & kBlockEnded) != 0);
      }
    }
  }

 private:
  static constexpr int kFetchedWords = 4;
  static constexpr u32 kBit = 31, kWordUsed = 32, kCursor = 63 << 8 | kBit;
  static constexpr u32 kBlockFull = 64 << 8, kBlockEnded = kBlockFull | kEndOfBlock << 8;

  // Passes one symbol, or a run of short ones. Returns the cursor with its carries.
  //
  // A table entry has the skip of the first symbol in its low half, and in its high half that of
  // as many symbols as the lookup shows. The run is of no use if the block fills up within it.
  ROCAL_INLINE u32 advance(u32 next) {
    const SkipTable& table = *reinterpret_cast<const SkipTable*>(tables_ + table_);
    u32 skips = table.entries[lookup_index(next)];
    // This fills the wait for the lookup, whether or not the block is about to end.
    const u32 next_slot = slot_ + 1 == slot_period_ ? 0 : slot_ + 1,
              next_table = dc_table(next_slot);
    if (!skips) skips = rare_skip(table.code, next) * 0x10001;

    const u32 after_run = cursor_ + (skips >> 16);
    const u32 cursor = after_run & kBlockFull ? cursor_ + skips : after_run;
    const bool ended = cursor & kBlockEnded;
    cursor_ = cursor & (ended ? kBit : kCursor);
    table_ = ended ? next_table : ac_table_;
    ac_table_ = ended ? next_table + sizeof(SkipTable) : ac_table_;
    slot_ = ended ? next_slot : slot_;
    return cursor;
  }

  // Tables go by their offsets in bytes.
  ROCAL_INLINE u32 dc_table(u32 slot) const {
    return (slot_pairs_ >> 2 * slot & 3) * u32{2 * sizeof(SkipTable)};
  }

  ROCAL_INLINE u32 rare_skip(const CanonicalCode& code, u32 next) {
    const bool ac = table_ == ac_table_;
    const Symbol symbol = search<kHeadBits + 1>(code, next, ac);
    stumbled_ |= !symbol.packed;
    return symbol.or_zero(ac).skip();
  }

  const u8* tables_;
  const u32* stream_;
  u32 slot_pairs_, slot_period_;
  u32 word_, cursor_, slot_, ac_table_, table_;
  bool stumbled_ = false;
};

// The image's skip tables, in shared memory. The whole group must call this.
ROCAL_INLINE const SkipTable* load_skip_tables(const Job& job) {
  __shared__ SkipTable tables[6];
  copy_vectors<kJpegThreads>(tables, job.tables().skips, 2 * job.image.pairs * sizeof(SkipTable));
  __syncthreads();
  return tables;
}

ROCAL_INLINE u32 stream_words(const Job& job) { return divide_up(job.progress.stream_bits, 32u); }
ROCAL_INLINE u32 piece_count(const Job& job) {
  return divide_up<u32>(stream_words(job), kPieceWords);
}

ROCAL_INLINE u32 piece_end_word(const Job& job, u32 index) {
  return lesser((index + 1) * kPieceWords, stream_words(job));
}

// Walks piece number `index` from a state that may or may not be the true one.
ROCAL_INLINE Piece walk_piece(const Job& job, const SkipTable* tables, u32 index, State start) {
  Walker walker(job, tables, index * kPieceWords, start);
  u32 blocks = 0;
  walker.walk(piece_end_word(job, index), [&](bool block_ended) {
    blocks += block_ended;
    return true;
  });
  return {start, walker.state(), blocks};
}

}  // namespace rocal
