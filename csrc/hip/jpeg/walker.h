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
// While walking, the slot is kept apart. A symbol's step can then be added to the rest in one go:
// bit 5 shows that the word is used up, and bits 14 and 15 that the block is.
using State = u16;

class Walker {
 public:
  ROCAL_INLINE Walker(const Job& job, const SkipTable* tables, u32 word, State state)
      : tables_(tables),
        slot_pairs_(job.image.slot_pairs),
        slot_period_(job.image.slot_period),
        words_(job.stream(), word),
        cursor_(state & kCursor),
        slot_((state >> 6 & 3) | (state >> 12 & 12)),
        table_(dc_table() + (cursor_ >> 8 != 0)) {}

  ROCAL_INLINE u32 word() const { return words_.word(); }
  ROCAL_INLINE u32 bit() const { return word() * 32 + (cursor_ & kBit); }
  ROCAL_INLINE State state() const { return cursor_ | (slot_ & 3) << 6 | (slot_ & 12) << 12; }
  // Whether it has met bits that are no code. A walker that is out of step often does.
  ROCAL_INLINE bool stumbled() const { return stumbled_; }

  // Passes the symbols that start in the current word, or stops when `on_block_end` returns false.
  //
  // Threads go word by word together. If each fetched its next word when it came to it, a warp
  // would wait for someone's memory at nearly every symbol.
  template <class OnBlockEnd>
  ROCAL_INLINE void walk_word(OnBlockEnd on_block_end) {
    while (!(cursor_ & kWordUsed)) {
      if (advance() && !on_block_end()) return;
    }
    cursor_ &= ~kWordUsed;
    words_.next_word();
  }

 private:
  static constexpr u32 kWordUsed = 32, kBit = 63, kCursor = 63 << 8 | kBit, kBlockFull = 64 << 8;

  // Passes one symbol, or a run of short ones. True if that ends a block.
  //
  // A table entry has the step of the first symbol in its low half, and in its high half that of
  // as many symbols as the lookup shows. The run is of no use if the block fills up within it.
  ROCAL_INLINE bool advance() {
    const u32 next = words_.peek(cursor_);
    u32 steps = tables_[table_].entries[lookup_index(next)];
    if (!steps) steps = long_step(next) * 0x10001;
    const u32 after_run = cursor_ + (steps >> 16);
    cursor_ = after_run & kBlockFull ? cursor_ + steps : after_run;

    const bool ended = cursor_ & (kBlockFull | kEndOfBlock << 8);
    cursor_ &= ended ? kBit : kCursor;
    table_ |= 1;
    if (ended) {
      slot_ = slot_ + 1 == slot_period_ ? 0 : slot_ + 1;
      table_ = dc_table();
    }
    return ended;
  }

  ROCAL_INLINE u32 dc_table() const { return (slot_pairs_ >> 2 * slot_ & 3) * 2; }

  ROCAL_INLINE u32 long_step(u32 next) {
    const Symbol symbol = search<kLookupBits + 1>(tables_[table_].code, next, table_ & 1);
    stumbled_ |= !symbol.packed;
    return symbol.or_zero(table_ & 1).step();
  }

  const SkipTable* tables_;
  u32 slot_pairs_, slot_period_;
  WordWindow words_;
  u32 cursor_, slot_, table_;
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
  const u32 end_word = piece_end_word(job, index);
  Walker walker(job, tables, index * kPieceWords, start);
  u32 blocks = 0;
  while (walker.word() < end_word) walker.walk_word([&] { return ++blocks, true; });
  return {start, walker.state(), blocks};
}

}  // namespace rocal
