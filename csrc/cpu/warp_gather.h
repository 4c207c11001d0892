// Makes a sample's rows by warping. Only fetching the pixels is beyond the vectoriser, so that has
// a loop to itself.
#pragma once

#include <optional>

#include "cpu/rows.h"

namespace rocal {

template <int kChannels, class Simd>
class WarpGather {
 public:
  explicit WarpGather(const StageCall& call)
      : call_(call),
        count_(call.sample.count[kX]),
        points_(2 * count_),
        firsts_(3 * count_),
        words_(4 * count_),
        fill_word_(as_word(call.stage.source, fill())),
        corners_(fill_word_ ? 0 : 4 * kChannels * count_) {
    // The processor cannot guess a warp's way through its source, which may well fit in cache.
    const StageSample& sample = call.sample;
    if (sample.source_size[kY] * sample.source_row_bytes > kCachedBytes) return;
    for (int y = 0; y < sample.source_size[kY]; ++y) {
      prefetch_row(call.stage.source, call.source + y * sample.source_row_bytes,
                   sample.source_plane_bytes, sample.source_size[kX]);
    }
  }

  void operator()(int y, Row row) {
#define ROCAL_CASE(name) \
  case MapId::name:      \
    map<name>(y);        \
    break;
    switch (call_.stage.gather.map) { ROCAL_FOR_EACH_MAP(ROCAL_CASE) }
#undef ROCAL_CASE
    call_.stage.gather.filter == Filter::nearest ? sample<false>(row) : sample<true>(row);
  }

 private:
  static constexpr i64 kCachedBytes = 256 << 10;
  static constexpr u32 kOnEdge = kOutside - 1;  // Some corners may be inside.

  const float* fill() const { return call_.args + call_.stage.gather.first_arg; }

  // A pixel as the bytes of one word, if the source's pixels are such bytes and it is one of them.
  static std::optional<u32> as_word(const Stage::Format& format, const float* pixel) {
    if (format.element != ElementId::uint8 || (format.planar && kChannels > 1)) return {};
    u32 word = 0;
    for (int c = 0; c < kChannels; ++c) {
      if (uint8::round(pixel[c]) != pixel[c]) return {};
      word |= uint8::store(pixel[c]) << 8 * c;
    }
    return word;
  }

  template <Point (*kMap)(int, int, int, int, const float*)>
  void map(int y) {
    const StageSample sample = call_.sample;
    const float* __restrict const args = fill() + kChannels;
    float* __restrict const points = points_.data();
    for (int i = 0, count = count_; i < count; ++i) {
      const Point point = kMap(y, sample.first[kX] + i * sample.direction[kX],
                               sample.source_size[kY], sample.source_size[kX], args);
      points[i] = point.y, points[i64{count} + i] = point.x;
    }
  }

  template <bool kLinear>
  void sample(Row row) {
    const Stage::Format& format = call_.stage.source;
    const u8* const source = call_.source;
    const i64 count = count_;
    locate<kLinear>();
    if (fill_word_) {
      u32* const words = words_.data();
      if (kLinear) {
        each_corner<true>(
            [=](i64 i, u32 offset) { __builtin_memcpy(words + i, source + offset, 4); },
            [=, word = *fill_word_](i64 i) { words[i] = word; });
      } else {
        Simd::fetch_words(source, reinterpret_cast<u32*>(firsts_.data()), *fill_word_, words,
                          count);
      }
      return blend<kLinear>(row, [=](i64 i, int c) { return int(words[i] >> 8 * c & 255); });
    }
    float* const corners = corners_.data();
    with_element(format.element, [&](auto element) {
      using Stored = typename decltype(element)::Stored;
      const i64 step = format.planar ? call_.sample.source_plane_bytes : sizeof(Stored);
      each_corner<kLinear>(
          [=](i64 i, u32 offset) {
            for (int c = 0; c < kChannels; ++c) {
              const auto stored = *reinterpret_cast<const Stored*>(source + offset + c * step);
              corners[4 * count * c + i] = element.load(stored);
            }
          },
          [=, fill = fill()](i64 i) {
            for (int c = 0; c < kChannels; ++c) corners[4 * count * c + i] = fill[c];
          });
    });
    blend<kLinear>(row, [=](i64 i, int c) { return corners[4 * count * c + i]; });
  }

  // Turns the points into shares, and finds the first corner of each: its offset, top and left.
  template <bool kLinear>
  void locate() {
    const int height = call_.sample.source_size[kY], width = call_.sample.source_size[kX];
    const u32 row_bytes = call_.sample.source_row_bytes,
              pixel_bytes = column_bytes(call_.stage.source);
    const i64 count = count_;
    float* const points = points_.data();
    int* const firsts = firsts_.data();
#pragma GCC ivdep
    for (i64 x = 0; x < count; ++x) {
      const WarpTaps taps = WarpTaps::at({points[x], points[count + x]}, kLinear, height, width);
      const auto within = [&](int before, int after) {
        return (u32(taps.top + before) < u32(height + before - after)) &
               (u32(taps.left + before) < u32(width + before - after));
      };
      const u32 offset = taps.top * row_bytes + taps.left * pixel_bytes;
      firsts[x] = within(0, kLinear) ? offset : kLinear && within(1, 0) ? kOnEdge : kOutside;
      if (!kLinear) continue;
      firsts[count + x] = taps.top, firsts[2 * count + x] = taps.left;
      points[x] = taps.down, points[count + x] = taps.across;
    }
  }

  // Corner i of column x has the place i * count_ + x.
  template <bool kLinear, class Inside, class Outside>
  void each_corner(Inside inside, Outside outside) const {
    constexpr int kCorners = kLinear ? 4 : 1;
    const int height = call_.sample.source_size[kY], width = call_.sample.source_size[kX];
    const u32 row_bytes = call_.sample.source_row_bytes,
              pixel_bytes = column_bytes(call_.stage.source);
    const int* const firsts = firsts_.data();
#pragma GCC unroll 2
    for (i64 x = 0, count = count_; x < count; ++x) {
      const u32 first = firsts[x];
      if (first < kOnEdge) {
        for (int i = 0; i < kCorners; ++i)
          inside(i * count + x, first + i / 2 * row_bytes + i % 2 * pixel_bytes);
      } else if (!kLinear || first == kOutside) {
        for (int i = 0; i < kCorners; ++i) outside(i * count + x);
      } else {
        const WarpTaps taps = {firsts[count + x], firsts[2 * count + x], 0, 0};
        for (int i = 0; i < kCorners; ++i) {
          const u32 offset =
              taps.offset(i, call_.stage.gather.edges, height, width, row_bytes, pixel_bytes);
          offset == kOutside ? outside(i * count + x) : inside(i * count + x, offset);
        }
      }
    }
  }

  template <bool kLinear, class Fetched>
  void blend(Row row, Fetched fetched) const {
    const i64 count = count_;
    const float *const downs = points_.data(), *const acrosses = downs + count;
#pragma GCC ivdep
    for (i64 x = 0; x < count; ++x) {
      const WarpTaps taps = {0, 0, downs[x], acrosses[x]};
      ROCAL_UNROLL_FEW
      for (int c = 0; c < kChannels; ++c) {
        const auto corner = [&](int i) -> float { return fetched(i * count + x, c); };
        row.values[c * row.plane + x] =
            kLinear ? taps.blend(corner(0), corner(1), corner(2), corner(3)) : corner(0);
      }
    }
  }

  const StageCall& call_;
  const int count_;
  std::vector<float> points_;
  std::vector<int> firsts_;
  std::vector<u32> words_;
  const std::optional<u32> fill_word_;
  std::vector<float> corners_;
};

}  // namespace rocal
