// Makes a row of a cubic warp from the source points of its pixels. As in the other warps, fetching
// has a loop to itself, so that the compiler can vectorise the rest.
#pragma once

#include <cstring>
#include <vector>

#include "cpu/stage/byte_pixels.h"

namespace rocal {

template <int kChannels, class Simd>
class CubicWarp {
 public:
  explicit CubicWarp(const StageCall& call)
      : call_(call),
        count_(call.sample.count[kX]),
        height_(call.sample.source_size[kY]),
        width_(call.sample.source_size[kX]),
        row_bytes_(call.sample.source_row_bytes),
        of_bytes_(BytePixels<kChannels>::suit(call.stage.source)),
        firsts_(count_),
        words_(of_bytes_ ? kTaps * kWords * count_ : 0) {}

  // `points` has the y of every pixel's source, and then every x.
  void operator()(const float* points, Row row) {
    if (!of_bytes_) return sample_elements(points, row);
    Simd::apart([=] { locate(points); });
    Simd::apart([=] { fetch_bytes(points); });
    Simd::apart([=] { blend_bytes(points, row); });
  }

 private:
  static constexpr int kTaps = CubicTaps::kTaps;
  static constexpr int kWords = kChannels;  // Four pixels of bytes fill a word for each channel.
  static constexpr u32 kOnEdge = kOutside - 1;

  const float* fill() const { return call_.args + call_.stage.gather.first_arg; }

  // Finds the offset of each pixel's first tap, if all of its taps are inside the source.
  void locate(const float* points) {
    const i64 count = count_;
    const int height = height_, width = width_;
    const u32 row_bytes = row_bytes_;
    u32* const firsts = firsts_.data();
#pragma GCC ivdep
    for (i64 x = 0; x < count; ++x) {
      const CubicTaps taps = CubicTaps::at({points[x], points[count + x]}, height, width);
      const bool whole = (taps.top >= 0) & (taps.top + kTaps <= height) & (taps.left >= 0) &
                         (taps.left + kTaps <= width);
      const u32 offset = taps.top * row_bytes + taps.left * kChannels;
      firsts[x] = whole ? offset : taps.inside ? kOnEdge : kOutside;
    }
  }

  // Leaves word i of tap row k of column x at words_[(k * kWords + i) * count_ + x].
  void fetch_bytes(const float* points) {
    const i64 count = count_, row_bytes = row_bytes_;
    const u8* const source = call_.source;
    const u32* const firsts = firsts_.data();
    u32* __restrict const words = words_.data();
    const auto keep = [=](i64 x, int k, const u8* pixels) {
      for (int i = 0; i < kWords; ++i)
        std::memcpy(words + (k * kWords + i) * count + x, pixels + 4 * i, 4);
    };
    for (i64 x = 0; x < count; ++x) {
      if (const u32 first = firsts[x]; first < kOnEdge) {
        for (int k = 0; k < kTaps; ++k) keep(x, k, source + first + k * row_bytes);
      } else if (first == kOnEdge) {
        const CubicTaps taps = CubicTaps::at({points[x], points[count + x]}, height_, width_);
        for (int k = 0; k < kTaps; ++k) {
          u8 pixels[kTaps * kChannels];
          for (int j = 0; j < kTaps; ++j) {
            const u32 offset = taps.offset(k, j, height_, width_, row_bytes, kChannels);
            std::memcpy(pixels + j * kChannels, source + offset, kChannels);
          }
          keep(x, k, pixels);
        }
      }
    }
  }

  void blend_bytes(const float* points, Row row) const {
    const i64 count = count_;
    const int height = height_, width = width_;
    const u32* const words = words_.data();
    float outside[kChannels];
    std::copy_n(fill(), kChannels, outside);
#pragma GCC ivdep
    for (i64 x = 0; x < count; ++x) {
      const CubicTaps taps = CubicTaps::at({points[x], points[count + x]}, height, width);
      const u32 inside = -u32{taps.inside};
      ROCAL_UNROLL_FEW
      for (int c = 0; c < kChannels; ++c) {
        const float value = taps.blend([&](int k, int j) __attribute__((always_inline)) {
          const int byte = j * kChannels + c;
          return float(int(words[(k * kWords + byte / 4) * count + x] >> byte % 4 * 8 & 255));
        });
        row.values[c * row.plane + x] =
            float_from((bits_of(value) & inside) | (bits_of(outside[c]) & ~inside));
      }
    }
  }

  // For any element, layout and number of channels.
  void sample_elements(const float* points, Row row) const {
    const Stage::Format& format = call_.stage.source;
    const u32 pixel_bytes = column_bytes(format);
    with_element_apart<Simd>(format.element, [&](auto element) {
      using Stored = typename decltype(element)::Stored;
      const i64 stride = format.planar ? call_.sample.source_plane_bytes : sizeof(Stored);
      for (i64 x = 0; x < count_; ++x) {
        const CubicTaps taps = CubicTaps::at({points[x], points[count_ + x]}, height_, width_);
        for (int c = 0; c < format.channels; ++c) {
          const auto tap = [&](int k, int j) {
            const u32 offset = taps.offset(k, j, height_, width_, row_bytes_, pixel_bytes);
            return element.load(
                *reinterpret_cast<const Stored*>(call_.source + c * stride + offset));
          };
          row.values[c * row.plane + x] = taps.inside ? taps.blend(tap) : fill()[c];
        }
      }
    });
  }

  const StageCall& call_;
  const int count_, height_, width_;
  const u32 row_bytes_;
  const bool of_bytes_;
  std::vector<u32> firsts_;
  std::vector<u32> words_;
};

}  // namespace rocal
