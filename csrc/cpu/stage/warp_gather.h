// Makes a sample's rows by warping. The compiler can vectorise everything but fetching the pixels,
// so that has a loop of its own.
#pragma once

#include <optional>

#include "cpu/stage/byte_pixels.h"
#include "cpu/stage/warp_cubic.h"
#include "cpu/stage/warp_memory.h"

namespace rocal {

template <int kChannels, class Simd>
class WarpGather {
 public:
  explicit WarpGather(const StageCall& call)
      : call_(call),
        count_(call.sample.count[kX]),
        points_(2 * count_),
        firsts_(4 * count_),
        pixels_(as_bytes()),
        memory_(picks() ? WarpMemory::of(call) : nullptr),
        words_(4 * count_),
        corners_(pixels_ ? 0 : 4 * kChannels * count_) {
    if (call.stage.gather.filter == Filter::cubic) cubic_.emplace(call);
    // The processor cannot guess a warp's way through its source, which may well fit in cache.
    const StageSample& sample = call.sample;
    if (sample.source_size[kY] * sample.source_row_bytes > kCachedBytes) return;
    for (int y = 0; y < sample.source_size[kY]; ++y) {
      prefetch_row(call.stage.source, call.source + y * sample.source_row_bytes,
                   sample.source_plane_bytes, sample.source_size[kX]);
    }
  }

  // Whether it only moves the source's bytes, and so can `pick`.
  bool picks() const { return pixels_ && call_.stage.gather.filter == Filter::nearest; }

  void pick(int y, u8* row) {
    const int target_y = std::abs(y - call_.sample.first[kY]);
    const int* const kept = memory_ ? memory_->find(target_y) : nullptr;
    if (!kept) locate<false>(y);
    if (!kept && memory_) memory_->keep(target_y, firsts_.data());
    pixels_->template pick<Simd>(0, kept ? kept : firsts_.data(), count_, row);
  }

  void operator()(int y, Row row) {
    if (picks()) {
      u8* const picked = reinterpret_cast<u8*>(words_.data());
      pick(y, picked);
      return kChannels == 3 ? Simd::load_rgb(picked, row) : Simd::load_grey(picked, row);
    }
    if (cubic_) {
      find_points(y);
      return (*cubic_)(points_.data(), row);
    }
    if (pixels_) return blend_bytes(y, row);
    call_.stage.gather.filter == Filter::nearest ? sample<false>(y, row) : sample<true>(y, row);
  }

 private:
  static constexpr i64 kCachedBytes = 256 << 10;
  static constexpr u32 kOnEdge = kOutside - 1;  // Some corners may be inside.

  int channels() const { return channel_count<kChannels>(call_.stage.source); }
  const float* fill() const { return call_.args + call_.stage.gather.first_arg; }

  // The source, if its pixels and the fill are bytes.
  std::optional<BytePixels<kChannels>> as_bytes() const {
    if (!BytePixels<kChannels>::suit(call_.stage.source)) return {};
    u32 word = 0;
    for (int c = 0; c < kChannels; ++c) {
      if (uint8::round(fill()[c]) != fill()[c]) return {};
      word |= uint8::store(fill()[c]) << 8 * c;
    }
    return BytePixels<kChannels>(call_, word);
  }

  template <Point (*kMap)(int, int, int, int, const float*, const u8*)>
  void map(int y) {
    const StageSample sample = call_.sample;
    const float* __restrict const args = fill() + channels();
    const u8* const table = call_.other + y * sample.other_row_bytes;
    float* __restrict const points = points_.data();
    for (int i = 0, count = count_; i < count; ++i) {
      const Point point = kMap(y, sample.first[kX] + i * sample.direction[kX],
                               sample.source_size[kY], sample.source_size[kX], args, table);
      points[i] = point.y, points[i64{count} + i] = point.x;
    }
  }

  void find_points(int y) {
#define ROCAL_CASE(name)                \
  case MapId::name:                     \
    Simd::apart([=] { map<name>(y); }); \
    break;
    switch (call_.stage.gather.map) { ROCAL_FOR_EACH_MAP(ROCAL_CASE) }
#undef ROCAL_CASE
  }

  // Turns a row's points into shares, and finds the first corner of each: its offset, top and left.
  template <bool kLinear>
  void locate(int y) {
    find_points(y);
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

  // The offset of one of column x's corners, wherever it lies.
  u32 corner_offset(i64 x, int corner, u32 pixel_bytes) const {
    const StageSample& sample = call_.sample;
    const WarpTaps taps = {firsts_[count_ + x], firsts_[2 * count_ + x], 0, 0};
    return taps.offset(corner, call_.stage.gather.edges, sample.source_size[kY],
                       sample.source_size[kX], sample.source_row_bytes, pixel_bytes);
  }

  void blend_bytes(int y, Row row) {
    locate<true>(y);
    const i64 count = count_;
    u32* const words = words_.data();
    int* const on_edge = firsts_.data() + 3 * count;
    const int edges = pixels_->fetch_squares(firsts_.data(), count, call_.sample.source_row_bytes,
                                             words, on_edge);
    for (int edge = 0; edge < edges; ++edge) {
      for (int i = 0, x = on_edge[edge]; i < 2; ++i) {
        const u64 pair = pixels_->pair(corner_offset(x, 2 * i, kChannels),
                                       corner_offset(x, 2 * i + 1, kChannels));
        std::memcpy(words + 2 * (i * count + x), &pair, sizeof pair);
      }
    }
    blend<true>(row, [=](i64 x, int corner, int c) {
      const u32* const pairs = words + corner / 2 * 2 * count;
      const u32 low = pairs[2 * x], high = pairs[2 * x + 1];
      const int byte = corner % 2 * kChannels + c;
      return int((byte < 4 ? low : high) >> byte % 4 * 8 & 255);
    });
  }

  template <bool kLinear>
  void sample(int y, Row row) {
    locate<kLinear>(y);
    for (int c = 0; c < channels(); c += kChannels) sample_channels<kLinear>(c, row.channel(c));
  }

  // Makes kChannels channels of the row that was last located, starting with `channel`.
  template <bool kLinear>
  void sample_channels(int channel, Row row) {
    const Stage::Format& format = call_.stage.source;
    const u32 row_bytes = call_.sample.source_row_bytes, pixel_bytes = column_bytes(format);
    const i64 count = count_;
    const auto fetched = [count, corners = corners_.data()](i64 x, int corner, int c) -> float& {
      return corners[(4 * c + corner) * count + x];
    };
    with_element_apart<Simd>(format.element, [&](auto element) {
      using Stored = typename decltype(element)::Stored;
      const i64 stride = format.planar ? call_.sample.source_plane_bytes : sizeof(Stored);
      const u8* const source = call_.source + channel * stride;
      for (i64 x = 0; x < count; ++x) {
        const u32 first = firsts_[x];
        for (int i = 0; i < (kLinear ? 4 : 1); ++i) {
          const u32 offset = first < kOnEdge     ? first + i / 2 * row_bytes + i % 2 * pixel_bytes
                             : first == kOutside ? kOutside
                                                 : corner_offset(x, i, pixel_bytes);
          for (int c = 0; c < kChannels; ++c) {
            fetched(x, i, c) =
                offset == kOutside
                    ? fill()[channel + c]
                    : element.load(*reinterpret_cast<const Stored*>(source + offset + c * stride));
          }
        }
      }
    });
    blend<kLinear>(row, fetched);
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
        const auto corner = [&](int i) -> float { return fetched(x, i, c); };
        row.values[c * row.plane + x] =
            kLinear ? taps.blend(corner(0), corner(1), corner(2), corner(3)) : corner(0);
      }
    }
  }

  const StageCall& call_;
  const int count_;
  std::vector<float> points_;
  std::vector<int> firsts_;
  const std::optional<BytePixels<kChannels>> pixels_;
  WarpMemory* const memory_;
  std::vector<u32> words_;
  std::vector<float> corners_;
  std::optional<CubicWarp<kChannels, Simd>> cubic_;
};

}  // namespace rocal
