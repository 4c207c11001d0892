// Loops over one row of pixels, written so that the compiler vectorises them.
//
// Throughout this folder, kChannels is how many channels a loop takes together. It is 3 for a
// source with three. For any other source it is 1, and the loop runs once for each channel.
#pragma once

#include <algorithm>

#include "cpu/stage/simd.h"
#include "cpu/stage/stage.h"

namespace rocal {

// Calls `use` with a value of the element's type.
template <class Use>
ROCAL_INLINE void with_element(ElementId id, Use use) {
#define ROCAL_CASE(name) \
  case ElementId::name:  \
    return use(name{});
  switch (id) { ROCAL_FOR_EACH_ELEMENT(ROCAL_CASE) }
#undef ROCAL_CASE
}

// The same, with a function of its own for each element.
template <class Simd, class Use>
ROCAL_INLINE void with_element_apart(ElementId id, Use use) {
  with_element(id, [&](auto element) { Simd::apart([&] { use(element); }); });
}

// How many channels are interleaved within a row. It is 1 for a planar layout.
inline int interleaved_channels(const Stage::Format& format) {
  return format.planar ? 1 : format.channels;
}

inline i64 column_bytes(const Stage::Format& format) {
  i64 bytes = 0;
  with_element(format.element,
               [&](auto element) { bytes = sizeof(typename decltype(element)::Stored); });
  return bytes * interleaved_channels(format);
}

template <int kChannels>
ROCAL_INLINE int channel_count(const Stage::Format& source) {
  return kChannels == 3 ? 3 : source.channels;
}

// The leftmost column that a sample takes from its gathered image, whether or not it is flipped.
inline i64 leftmost(const StageSample& sample) {
  return sample.first[kX] - (sample.direction[kX] < 0 ? sample.count[kX] - 1 : 0);
}

inline u8* target_row(const StageCall& call, int plane, i64 y) {
  return call.target + plane * call.sample.target_plane_bytes + y * call.sample.target_row_bytes;
}

inline bool is_rgb_bytes(const Stage::Format& format) {
  return format.element == ElementId::uint8 && format.channels == 3 && !format.planar;
}

// The passes over a row alternate between memory access and arithmetic. Prefetching lets the two
// overlap.
inline void prefetch_bytes(const u8* row, i64 bytes) {
  constexpr i64 kLineBytes = 64, kMaxBytes = 1024;  // The processor takes a longer run from there.
  for (i64 at = 0; at < std::min(bytes, kMaxBytes); at += kLineBytes) {
    __builtin_prefetch(row + at);
    asm volatile("");  // Or GCC takes the loop for one that does nothing, and drops it.
  }
}

inline void prefetch_row(const Stage::Format& format, const u8* row, i64 plane_bytes, int width) {
  for (int c = 0; c < (format.planar ? format.channels : 1); ++c) {
    prefetch_bytes(row + c * plane_bytes, width * column_bytes(format));
  }
}

// A buffer for each channel of a row. Loops may run on to the end of a block.
class RowBuffer {
 public:
  RowBuffer(int channels, int width)
      : width_(width),
        plane_(divide_up(width + kColumnGroup, kSumBlock) * kSumBlock + kSumBlock),
        values_(channels * plane_ + kLine) {}

  Row row() {
    const i64 misalignment = reinterpret_cast<u64>(values_.data()) / sizeof(float) % kLine;
    return {values_.data() + kLine - misalignment, plane_, width_};
  }

 private:
  static constexpr i64 kLine = 16;  // Floats in a cache line.

  int width_;
  i64 plane_;
  std::vector<float> values_;
};

// Few enough pixels to stay in cache while each channel is taken from them.
constexpr int kRunPixels = 64;

// Wider vectors would not make this faster, so it is compiled only once.
template <class T>
[[gnu::noinline]] void copy_strided(const T* source, i64 source_stride, T* target,
                                    i64 target_stride, int count) {
#pragma GCC unroll 4
  for (i64 i = 0; i < count; ++i) target[i * target_stride] = source[i * source_stride];
}

// Loads interleaved pixels of any number of channels. A contiguous run converts in vectors, and a
// strided one does not, so the elements of a channel are first brought together as they are stored.
template <class Element>
ROCAL_INLINE void load_interleaved(const u8* source, int channels, Row row) {
  using Stored = typename Element::Stored;
  Stored run[kRunPixels];
  for (int x = 0; x < row.width; x += kRunPixels) {
    const int count = std::min(kRunPixels, row.width - x);
    const Stored* const pixels = reinterpret_cast<const Stored*>(source) + i64{x} * channels;
    for (int c = 0; c < channels; ++c) {
      copy_strided(pixels + c, channels, run, 1, count);
      load_row<Element, 1>(reinterpret_cast<u8*>(run), {row.channel(c).values + x, 0, count});
    }
  }
}

template <class Element>
ROCAL_INLINE void store_interleaved(Row row, int channels, u8* target) {
  using Stored = typename Element::Stored;
  Stored run[kRunPixels];
  for (int x = 0; x < row.width; x += kRunPixels) {
    const int count = std::min(kRunPixels, row.width - x);
    Stored* const pixels = reinterpret_cast<Stored*>(target) + i64{x} * channels;
    for (int c = 0; c < channels; ++c) {
      store_row<Element, 1>({row.channel(c).values + x, 0, count}, reinterpret_cast<u8*>(run));
      copy_strided(run, 1, pixels + c, channels, count);
    }
  }
}

template <class Element, class Simd>
ROCAL_INLINE void load_plane(const u8* source, Row row) {
  std::is_same_v<Element, uint8> ? Simd::load_grey(source, row) : load_row<Element, 1>(source, row);
}

template <class Element, class Simd>
ROCAL_INLINE void store_plane(Row row, u8* target) {
  std::is_same_v<Element, uint8> ? Simd::store_grey(row, target)
                                 : store_row<Element, 1>(row, target);
}

template <int kChannels, class Simd>
ROCAL_INLINE void load_pixels(const Stage::Format& format, const u8* source, i64 plane_bytes,
                              Row row) {
  if (kChannels == 3 && is_rgb_bytes(format)) return Simd::load_rgb(source, row);
  with_element_apart<Simd>(format.element, [&](auto element) {
    using Element = decltype(element);
    if (kChannels == 3 && !format.planar) return load_row<Element, 3>(source, row);
    if (kChannels == 1 && interleaved_channels(format) > 1) {
      return load_interleaved<Element>(source, format.channels, row);
    }
    for (int c = 0; c < channel_count<kChannels>(format); ++c) {
      load_plane<Element, Simd>(source + c * plane_bytes, row.channel(c));
    }
  });
}

// A grey source may have an RGB target, and an RGB source a grey one.
template <int kChannels, class Simd>
ROCAL_INLINE void store_pixels(const Stage::Format& format, Row row, u8* target, i64 plane_bytes) {
  if (is_rgb_bytes(format)) return Simd::store_rgb(row, target);
  with_element_apart<Simd>(format.element, [&](auto element) {
    using Element = decltype(element);
    if (interleaved_channels(format) == 3) return store_row<Element, 3>(row, target);
    if (kChannels == 1 && interleaved_channels(format) > 1) {
      return store_interleaved<Element>(row, format.channels, target);
    }
    for (int c = 0; c < format.channels; ++c) {
      store_plane<Element, Simd>(row.channel(c), target + c * plane_bytes);
    }
  });
}

ROCAL_INLINE void reverse_row(Row row, int channels) {
  for (int c = 0; c < channels; ++c) {
    std::reverse(row.channel(c).values, row.channel(c).values + row.width);
  }
}

inline bool applies(const Stage::Step& step, const float* args) {
  return step.when_arg == kNoArg || args[step.when_arg];
}

// The arguments of the sample's only step, if that is the built-in one named, or else null.
inline const float* lone_step(const StageCall& call, const std::vector<Stage::Step>& steps,
                              StepId id) {
  const bool found = steps.size() == 1 && !steps[0].compiled && steps[0].id == id;
  return found ? call.args + steps[0].first_arg : nullptr;
}

template <int kChannels, class Simd>
ROCAL_INLINE void apply_built_in(StepId id, Row row, const float* args, const RowPlace& place) {
#define ROCAL_CASE(name) \
  case StepId::name:     \
    return Simd::apart([&] { map_row<kChannels, name<kChannels>>(row, args, place); });
  switch (id) { ROCAL_FOR_EACH_STEP(ROCAL_CASE) }
#undef ROCAL_CASE
}

// The reverse_channels step, for a row whose channels the other steps take one at a time.
[[gnu::noinline]] inline void reverse_planes(Row row, int channels) {
  for (int c = 0; c < channels / 2; ++c) {
    float* const values = row.channel(c).values;
    std::swap_ranges(values, values + row.width, row.channel(channels - 1 - c).values);
  }
}

// Applies a step to every channel of a row. `place` is that of the first channel.
template <int kChannels, class Simd>
ROCAL_INLINE void apply_step(const Stage::Step& step, Row row, const float* args,
                             const RowPlace& place) {
  args += step.first_arg;
  if (step.compiled) return reinterpret_cast<RowStep>(step.compiled)(row, args, place);
  if (kChannels == 3) return apply_built_in<kChannels, Simd>(step.id, row, args, place);
  if (step.id == StepId::reverse_channels) return reverse_planes(row, place.channels);
  for (int c = 0; c < place.channels; ++c) {
    RowPlace own = place;
    own.channel = c, own.other = place.other.channel(c);
    apply_built_in<kChannels, Simd>(step.id, row.channel(c), args, own);
  }
}

}  // namespace rocal
