// Fetches scattered pixels from a source whose pixels are runs of bytes, a word at a time.
#pragma once

#include <cstring>

#include "cpu/stage/rows.h"

namespace rocal {

template <int kChannels>
class BytePixels {
 public:
  static bool suit(const Stage::Format& format) {
    return format.element == ElementId::uint8 && format.channels == kChannels &&
           (kChannels == 1 || !format.planar);
  }

  // `outside` is the pixel for the offset kOutside.
  BytePixels(const StageCall& call, u32 outside)
      : bytes_(call.source),
        size_((call.sample.source_size[kY] - 1) * call.sample.source_row_bytes +
              call.sample.source_size[kX] * kChannels),
        outside_(outside) {}

  u64 pair(u32 left, u32 right) const { return pixel(left) | u64{pixel(right)} << 8 * kChannels; }

  // Copies the pixel at `start` + offsets[x] to column x of a row.
  template <class Simd>
  void pick(u32 start, const int* offsets, i64 count, u8* row) const {
    const BytePixels self = *this;  // The row could overlap the original.
    const u32 safe = safe_below(sizeof(u32)), limit = safe - lesser(start, safe);
    const auto pick_one = [&](i64 x) {
      // A word's spare byte is written again by the next pixel.
      constexpr int kStored = kChannels == 3 ? 4 : 1;
      const u32 offset = start + offsets[x];
      const u32 pixel = offset < safe ? self.word<u32>(offset) : self.pixel(offset);
      std::memcpy(row + kChannels * x, &pixel, kStored);
    };
    i64 x = 0;
    // Two more pixels must follow each eight, to be written over what spills.
    for (; x + 10 <= count; x += 8) {
      if (kChannels == 3 && Simd::pick_rgb(self.bytes_ + start, offsets + x, limit, row + 3 * x)) {
        continue;
      }
      for (int i = 0; i < 8; ++i) pick_one(x + i);
    }
    for (; x < count - 1; ++x) pick_one(x);
    const u32 last = pixel(start + offsets[count - 1]);
    std::memcpy(row + kChannels * (count - 1), &last, kChannels);
  }

  // For each offset, the pair of pixels there, and `count` places later the pair below it. Lists in
  // `left_out` the columns that are neither safe to read so nor kOutside, and returns how many.
  // It is not inlined, because among the rest of a warp it runs out of registers.
  [[gnu::noinline]] int fetch_squares(const int* offsets, i64 count, u32 row_bytes, u32* pairs,
                                      int* left_out) const {
    const BytePixels self = *this;
    const u32 safe = safe_below(row_bytes + sizeof(u64));
    const u64 outside = pair(kOutside, kOutside);
    int others = 0;
    for (i64 x = 0; x < count; ++x) {
      const u32 offset = offsets[x];
      u64 top = outside, bottom = outside;
      if (offset < safe) {
        top = self.word<u64>(offset), bottom = self.word<u64>(offset + row_bytes);
      } else if (offset != kOutside) {
        left_out[others++] = x;
      }
      std::memcpy(pairs + 2 * x, &top, sizeof top);
      std::memcpy(pairs + 2 * (count + x), &bottom, sizeof bottom);
    }
    return others;
  }

 private:
  // Below this offset, `bytes` bytes lie within the source. Another thread may be writing those
  // that follow it.
  u32 safe_below(i64 bytes) const { return std::max<i64>(size_ - bytes + 1, 0); }

  template <class Word>
  Word word(u32 offset) const {
    Word word;
    std::memcpy(&word, bytes_ + offset, sizeof word);
    return word;
  }

  u32 pixel(u32 offset) const {
    if (offset == kOutside) return outside_;
    u32 pixel = 0;
    for (int c = 0; c < kChannels; ++c) pixel |= bytes_[offset + c] << 8 * c;
    return pixel;
  }

  const u8* bytes_;
  i64 size_;
  u32 outside_;
};

}  // namespace rocal
