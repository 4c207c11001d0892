// Cuts a window into a span for each thread, and finds where each span's first symbol starts.
//
// A decoder that starts at a wrong bit soon lands on a true boundary by chance. So each thread
// starts a little early, and a span is read again if it does not start where the one before it
// ends. The first span starts right, so each round settles at least one more.
#pragma once

#include "hip/png/codes.h"
#include "hip/png/window.h"

namespace rocal {

constexpr u32 kShortestSpan = 5, kLeadWords = 3;

struct SpanLayout {
  // For about so many bits. Spans of an odd number of words start in different banks.
  ROCAL_INLINE explicit SpanLayout(u32 bits)
      : words(clamp(divide_up<u32>(bits, 32 * kInflateThreads) | 1, kShortestSpan, kLongestSpan)),
        count(lesser<u32>(divide_up(bits, 32 * words), kInflateThreads)) {}

  u32 words, count;
};

// Where a reader has stopped, in one word.
struct Stop {
  // The last token says if that was early: at the block's end, or at bits that are no symbol.
  static ROCAL_INLINE Stop after(Token last, u32 bit) {
    return {bit << 2 | last.is(Token::kEnd) | last.is(Token::kInvalid) << 1};
  }

  ROCAL_INLINE u32 bit() const { return packed >> 2; }
  ROCAL_INLINE bool is_early() const { return packed & 3; }
  ROCAL_INLINE bool is_invalid() const { return packed & 2; }

  u32 packed;
};

// Passes the bytes and matches that start from `bit` up to `end_bit`, and counts what they make.
ROCAL_INLINE Stop skim(const Window& window, const BlockCodes& codes, u32 bit, u32 end_bit,
                       u16& bytes) {
  WindowReader reader(window, bit);
  Token token = {0};
  u32 made = 0, limit;
  do {
    const u32 next = reader.next();
    token = codes.decode(next, token.is(Token::kLength));
    reader.skip(token.bits());
    made += token.is(Token::kLength) ? token.value(next) : token.is(Token::kByte);
    // A length moves the limit on, so that its distance is read too. With several conditions in
    // place of one limit, compilers make two loops, and threads wait for each other.
    limit = token.is(Token::kEnd | Token::kInvalid) ? 0 : end_bit + (token.packed & Token::kLength);
  } while (reader.bit() < limit);
  bytes = made;
  return Stop::after(token, reader.bit());
}

struct Spans {
  static constexpr u32 kNone = ~0u;

  // The whole group calls this, with the true start of the first span. Returns the last span that
  // has some of the block, or kNone once the rounds have run out.
  ROCAL_INLINE u32 synchronize(const Window& window, const BlockCodes& codes, SpanLayout layout,
                               u32 first_bit, int& rounds_left) {
    const u32 me = threadIdx.x, span_bits = 32 * layout.words;
    if (me == 0) {
      starts[0] = first_bit;
    } else if (me < layout.count) {
      const u32 own = me * span_bits;
      starts[me] = greater(skim(window, codes, own - 32 * kLeadWords, own, bytes[me]).bit(), own);
    }
    stale[me] = me;
    if (me < 2) findings[me] = {0, kNone, layout.count - 1};

    // The spans that must be read again go to the first threads, so that the other warps can stay
    // idle.
    for (u32 round = 0, stale_count = layout.count; --rounds_left > 0; ++round) {
      if (me < stale_count) {
        const u32 span = stale[me];
        stops[span] = skim(window, codes, starts[span], (span + 1) * span_bits, bytes[span]);
      }
      __syncthreads();
      Findings& found = findings[round % 2];
      if (me < layout.count) check(me, found);
      if (me == 0) findings[1 - round % 2] = {0, kNone, layout.count - 1};
      __syncthreads();
      if (found.first_stale > found.last) return found.last;
      stale_count = found.stale_count;
    }
    return kNone;
  }

  struct Findings {
    u32 stale_count, first_stale;
    u32 last;  // The first span that stops early.
  };

  ROCAL_INLINE void check(u32 span, Findings& found) {
    if (stops[span].is_early()) atomicMin(&found.last, span);
    if (span == 0 || stops[span - 1].is_early() || stops[span - 1].bit() == starts[span]) return;
    starts[span] = stops[span - 1].bit();
    stale[atomicAdd(&found.stale_count, 1u)] = span;
    atomicMin(&found.first_stale, span);
  }

  u32 starts[kInflateThreads];
  u16 bytes[kInflateThreads];  // The longest span has room for 232 matches.
  Stop stops[kInflateThreads];
  u16 stale[kInflateThreads];
  Findings findings[2];  // Rounds take turns, so that one can be cleared while the other is read.
};

}  // namespace rocal
