#include "cpu/codecs/convert_frame.h"

#include <vector>

#include "cpu/codecs/place_row.h"

#ifdef __x86_64__
#include "cpu/codecs/yuv_avx2.h"
#define ROCAL_VECTORIZED(feature) [[gnu::target_clones(feature, "default")]]
#else
#define ROCAL_VECTORIZED(feature)
#endif

namespace rocal {
namespace {

// Gives each pixel from `begin` up to `end` its own value from a plane, in which 2^shift
// neighbouring pixels share a sample. Pixel x is written to pixels[x].
template <class Sample, class Pixel, class Convert>
ROCAL_INLINE void expand(const u8* plane, int shift, i64 begin, i64 end, Pixel* __restrict pixels,
                         Convert convert) {
  const Sample* __restrict const samples = reinterpret_cast<const Sample*>(plane);
  if (shift == 0) {
    for (i64 x = begin; x < end; ++x) pixels[x] = convert(samples[x]);
  } else if (shift == 1) {
    for (i64 i = begin / 2; i < (end + 1) / 2; ++i) {
      pixels[2 * i] = pixels[2 * i + 1] = convert(samples[i]);
    }
  } else {
    for (i64 x = begin; x < end; ++x) pixels[x] = convert(samples[x >> shift]);
  }
}

ROCAL_VECTORIZED("avx2")
void expand_to_bytes(const u8* plane, int bits, int shift, i64 begin, i64 end, u8* pixels) {
  if (bits == 8) return expand<u8>(plane, shift, begin, end, pixels, [](u8 x) { return x; });
  expand<u16>(plane, shift, begin, end, pixels, [=](int x) { return rounded_to_byte(x, bits); });
}

ROCAL_VECTORIZED("avx2")
void expand_to_floats(const u8* plane, int bits, int shift, i64 begin, i64 end, float* pixels) {
  if (bits == 8) return expand<u8>(plane, shift, begin, end, pixels, [](int x) { return x; });
  expand<u16>(plane, shift, begin, end, pixels, [](int x) { return x; });
}

ROCAL_VECTORIZED("avx2")
void mix_bytes(const YuvFrame& given, u8* const* planes, i64 width, int channels, int,
               u8* __restrict pixels) {
  const YuvFrame frame = given;
  const u8 *const luma = planes[0], *const first = planes[1], *const second = planes[2];
  const auto mix = [&](int c, i64 x) {
    return mix_planes(frame.matrix[c], luma[x], first[x], second[x]);
  };
  if (channels == 1) {
    for (i64 x = 0; x < width; ++x) pixels[x] = mix(0, x);
    return;
  }
  for (i64 x = 0; x < width; ++x) {
    for (int c = 0; c < 3; ++c) pixels[3 * x + c] = mix(c, x);
  }
}

// The planes become red, green and blue.
template <int kTransfer>
ROCAL_INLINE void to_rgb(const YuvFrame frame, float* __restrict luma, float* __restrict first,
                         float* __restrict second, i64 width) {
  for (i64 x = 0; x < width; ++x) {
    const Rgb color = rgb_of<kTransfer>(frame, luma[x], first[x], second[x]);
    luma[x] = color.red, first[x] = color.green, second[x] = color.blue;
  }
}

template <class Element>
ROCAL_INLINE void store(const YuvFrame frame, float* const* rgb, i64 width, int channels,
                        u8* pixels) {
  auto* __restrict const target = reinterpret_cast<typename Element::Stored*>(pixels);
  const float *const red = rgb[0], *const green = rgb[1], *const blue = rgb[2];
  const auto value = [&](int c, i64 x) {
    const Rgb color = {red[x], green[x], blue[x]};
    return Element::store(channel_of(frame, c, color, white_of(sizeof(*target))));
  };
  if (channels == 1) {
    for (i64 x = 0; x < width; ++x) target[x] = value(0, x);
    return;
  }
  for (i64 x = 0; x < width; ++x) {
    target[3 * x] = value(0, x), target[3 * x + 1] = value(1, x), target[3 * x + 2] = value(2, x);
  }
}

ROCAL_VECTORIZED("fma")
void mix_floats(const YuvFrame& frame, float* const* planes, i64 width, int channels,
                int element_bytes, u8* pixels) {
  float *const luma = planes[0], *const first = planes[1], *const second = planes[2];
  if (frame.transfer == kNotToneMapped) to_rgb<kNotToneMapped>(frame, luma, first, second, width);
  if (frame.transfer == kPq) to_rgb<kPq>(frame, luma, first, second, width);
  if (frame.transfer == kHlg) to_rgb<kHlg>(frame, luma, first, second, width);
  if (element_bytes == 1) store<uint8>(frame, planes, width, channels, pixels);
  if (element_bytes == 2) store<uint16>(frame, planes, width, channels, pixels);
  if (element_bytes == 4) store<float32>(frame, planes, width, channels, pixels);
}

// Calls `convert(row, left, width, pixels)` for each row of the window, and turns the result
// upright.
template <class Convert>
void for_each_row(const YuvFrame& frame, const StoredWindow& window, int pixel_bytes, u8* target,
                  Convert convert) {
  const i64 width = window.size[kX];
  const bool in_place = window.stride[kX] == pixel_bytes;
  std::vector<u8> to_turn(in_place ? 0 : width * pixel_bytes);
  for (int y = 0; y < window.size[kY]; ++y) {
    const YuvRow row = yuv_row(frame, reinterpret_cast<u8*>(frame.address), window.start[kY] + y);
    u8* const start = target + window.origin + y * window.stride[kY];
    convert(row, window.start[kX], width, in_place ? start : to_turn.data());
    if (!in_place) place_row(to_turn.data(), width, pixel_bytes, start, window.stride[kX]);
  }
}

// The general way to convert a row. Each plane is first expanded to one T for each pixel, and then
// the planes are mixed into the channels.
template <class T, class Expand, class Mix>
auto in_two_steps(const YuvFrame& frame, int channels, int element_bytes, Expand expand_plane,
                  Mix mix) {
  const i64 room = frame.size[kX] + 1;
  return [=, &frame, expanded = std::vector<T>(3 * room)](const YuvRow& row, i64 left, i64 width,
                                                          u8* pixels) mutable {
    T* planes[3];
    for (int plane = 0; plane < 3; ++plane) {
      const int shift = plane ? frame.chroma_shift[kX] : 0;
      expand_plane(row.planes[plane], frame.bits, shift, left, left + width,
                   &expanded[plane * room]);
      planes[plane] = &expanded[plane * room + left];
    }
    mix(frame, planes, width, channels, element_bytes, pixels);
  };
}

}  // namespace

void convert_frame(const YuvFrame& frame, const DecodeSample& sample, int channels,
                   int element_bytes, u8* target) {
  const int pixel_bytes = channels * element_bytes;
  const StoredWindow window = stored_window(sample, frame.size[kY], frame.size[kX], pixel_bytes);
  const auto run = [&](auto convert) {
    for_each_row(frame, window, pixel_bytes, target, std::move(convert));
  };
  if (element_bytes > 1 || frame.transfer != kNotToneMapped) {
    return run(in_two_steps<float>(frame, channels, element_bytes, expand_to_floats, mix_floats));
  }
#ifdef __x86_64__
  if (is_usual_conversion(frame, channels, window.size[kX])) {
    return run([&](auto... arguments) { convert_usual_row(frame, arguments...); });
  }
#endif
  run(in_two_steps<u8>(frame, channels, element_bytes, expand_to_bytes, mix_bytes));
}

}  // namespace rocal
