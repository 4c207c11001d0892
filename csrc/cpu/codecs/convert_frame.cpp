#include "cpu/codecs/convert_frame.h"

#include <vector>

#include "cpu/codecs/place_row.h"

#ifdef __x86_64__
#define ROCAL_VECTORIZED [[gnu::target_clones("avx2", "default")]]
#else
#define ROCAL_VECTORIZED
#endif

namespace rocal {
namespace {

// Gives each of the pixels [begin, end) its chroma sample, at the same index of `pixels`.
ROCAL_VECTORIZED void stretch(const u8* __restrict samples, int shift, i64 begin, i64 end,
                              u8* __restrict pixels) {
  if (shift == 1) {
    for (i64 i = begin / 2; i < (end + 1) / 2; ++i) pixels[2 * i] = pixels[2 * i + 1] = samples[i];
  } else {
    for (i64 x = begin; x < end; ++x) pixels[x] = samples[x >> shift];
  }
}

ROCAL_VECTORIZED void mix_row(YuvFrame frame, YuvRow row, i64 width, int channels,
                              u8* __restrict pixels) {
  const auto mix = [&](int c, i64 x) {
    return mix_planes(frame.matrix[c], row.luma[x], row.first_chroma[x], row.second_chroma[x]);
  };
  if (channels == 1) {
    for (i64 x = 0; x < width; ++x) pixels[x] = mix(0, x);
    return;
  }
  for (i64 x = 0; x < width; ++x) {
    for (int c = 0; c < 3; ++c) pixels[3 * x + c] = mix(c, x);
  }
}

}  // namespace

void convert_frame(const YuvFrame& frame, const u8* frames, const DecodeSample& sample,
                   int channels, u8* target) {
  const StoredWindow window = stored_window(sample, frame.size[kY], frame.size[kX], channels);
  const int left = window.start[kX], width = window.size[kX], shift = frame.chroma_shift[kX];
  std::vector<u8> first(left + width + 1), second(first.size()), pixels(i64{width} * channels);
  const u8* stretched = nullptr;
  for (int y = 0; y < window.size[kY]; ++y) {
    const YuvRow row = yuv_row(frame, frames, window.start[kY] + y);
    if (stretched != row.first_chroma) {
      stretch(row.first_chroma, shift, left, left + width, first.data());
      stretch(row.second_chroma, shift, left, left + width, second.data());
      stretched = row.first_chroma;
    }
    mix_row(frame, {row.luma + left, &first[left], &second[left]}, width, channels, pixels.data());
    place_row(pixels.data(), width, channels, target + window.origin + y * window.stride[kY],
              window.stride[kX]);
  }
}

}  // namespace rocal
