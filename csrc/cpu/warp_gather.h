// Makes a sample's rows by warping. Only fetching the pixels is beyond the vectoriser, so that has
// a loop to itself.
#pragma once

#include <cstring>

#include "cpu/rows.h"

namespace rocal {

template <int kChannels>
class WarpGather {
 public:
  explicit WarpGather(const StageCall& call)
      : call_(call),
        count_(call.sample.count[kX]),
        points_(2 * count_),
        offsets_(4 * count_),
        words_(4 * count_),
        corners_(4 * kChannels * count_) {}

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
  const float* fill() const { return call_.args + call_.stage.gather.first_arg; }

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
    constexpr int kCorners = kLinear ? 4 : 1;
    const Stage::Format& format = call_.stage.source;
    const StageSample sample = call_.sample;
    const i64 count = count_;
    const u32 pixel_bytes = column_bytes(format);
    const bool hard = call_.stage.gather.edges == Edges::hard;
    float *const downs = points_.data(), *const acrosses = downs + count;
    u32* const offsets = offsets_.data();
#pragma GCC ivdep
    for (i64 x = 0; x < count; ++x) {
      const WarpTaps taps =
          warp_taps<kLinear>({downs[x], acrosses[x]}, hard, sample.source_size[kY],
                             sample.source_size[kX], sample.source_row_bytes, pixel_bytes);
      for (int i = 0; i < kCorners; ++i) offsets[i * count + x] = taps.offsets[i];
      downs[x] = taps.down, acrosses[x] = taps.across;
    }

    if (format.element == ElementId::uint8 && (!format.planar || kChannels == 1)) {
      u32* const words = words_.data();  // A word holds a whole pixel.
      for (i64 i = 0; i < kCorners * count; ++i) {
        std::memcpy(words + i, call_.source + (offsets[i] == kOutside ? 0 : offsets[i]), 4);
      }
      return blend<kLinear>(row, [=](i64 i, int c) { return int(words[i] >> 8 * c & 255); });
    }
    float* const corners = corners_.data();
    with_element(format.element, [&](auto element) {
      using Element = decltype(element);
      using Stored = typename Element::Stored;
      for (int c = 0; c < kChannels; ++c) {
        const u8* const source =
            call_.source + c * (format.planar ? sample.source_plane_bytes : i64{sizeof(Stored)});
        for (i64 i = 0; i < kCorners * count; ++i) {
          const u8* const address = source + (offsets[i] == kOutside ? 0 : offsets[i]);
          corners[4 * count * c + i] = Element::load(*reinterpret_cast<const Stored*>(address));
        }
      }
    });
    blend<kLinear>(row, [=](i64 i, int c) { return corners[4 * count * c + i]; });
  }

  template <bool kLinear, class Fetched>
  void blend(Row row, Fetched fetched) const {
    const i64 count = count_;
    const u32* const offsets = offsets_.data();
    const float *const downs = points_.data(), *const acrosses = downs + count;
    for (int c = 0; c < kChannels; ++c) {
      const auto corner = [=, outside = fill()[c]](i64 i) {
        const float value = fetched(i, c);
        return offsets[i] == kOutside ? outside : value;
      };
      float* const values = row.channel(c).values;
#pragma GCC ivdep
      for (i64 x = 0; x < count; ++x) {
        values[x] = !kLinear ? corner(x)
                             : WarpTaps{{}, downs[x], acrosses[x]}.blend(
                                   corner(x), corner(count + x), corner(2 * count + x),
                                   corner(3 * count + x));
      }
    }
  }

  const StageCall& call_;
  const int count_;
  std::vector<float> points_;
  std::vector<u32> offsets_, words_;
  std::vector<float> corners_;
};

}  // namespace rocal
