// A decoded video frame, and the conversion of its pixels.
#pragma once

#include "ops/decode_sample.h"
#include "ops/tone_map.h"

namespace rocal {

// A frame has packed planes, one after the other. A sample of over 8 bits takes two bytes, and a
// chroma sample serves every pixel under it.
//
// Software writes three planes, and then a byte that is 1 if the frame is interlaced. A GPU's
// engine writes luma and then a plane of chroma pairs, with the bits of a sample at the top of its
// bytes.
struct YuvFrame {
  i64 address;
  int from_engine;  // Then the address is on the GPU.
  int size[2];
  int chroma_shift[2];
  int bits;
  // For 8-bit output that is not tone-mapped. It has each channel's weights for the three planes,
  // which are first rounded to 8 bits, and a constant. 16 bits are fraction.
  int matrix[3][4];
  // For any other output: from the planes to red, green and blue between 0 and 1, and after any
  // tone mapping, from those to the channels.
  float to_rgb[3][4];
  int transfer;  // A Transfer.
  float to_bt709[3][3];
  float to_channels[3][3];
};

ROCAL_INLINE int sample_bytes(const YuvFrame& frame) { return frame.bits > 8 ? 2 : 1; }

struct YuvRow {
  const u8* planes[3];
};

// `start` is where the frame's first plane lies.
ROCAL_INLINE YuvRow yuv_row(const YuvFrame& frame, const u8* start, int y) {
  const i64 bytes = sample_bytes(frame), luma_bytes = frame.size[kX] * bytes;
  const i64 chroma_height = ((frame.size[kY] - 1) >> frame.chroma_shift[kY]) + 1;
  const i64 chroma_bytes = (((frame.size[kX] - 1) >> frame.chroma_shift[kX]) + 1) * bytes;
  const u8 *const luma = start + y * luma_bytes, *const first = start + frame.size[kY] * luma_bytes;
  i64 chroma_y = y >> frame.chroma_shift[kY];
  if (frame.from_engine) {
    const u8* const pairs = first + 2 * chroma_y * chroma_bytes;
    return {{luma, pairs, pairs + bytes}};
  }
  const u8* const second = first + chroma_height * chroma_bytes;
  if (frame.chroma_shift[kY] == 1 && chroma_height > 1 && second[chroma_height * chroma_bytes]) {
    // Rows of chroma alternate between the two fields as rows of luma do, so pixel rows 0 to 7
    // take 0, 1, 0, 1, 2, 3, 2, 3. The bottom field may have one row fewer.
    chroma_y = (chroma_y & ~i64{1}) | (y & 1);
    if (chroma_y == chroma_height) chroma_y -= 2;
  }
  return {{luma, first + chroma_y * chroma_bytes, second + chroma_y * chroma_bytes}};
}

ROCAL_INLINE int rounded_to_byte(int sample, int bits) {
  return lesser((sample + (1 << bits >> 9)) >> (bits - 8), 255);
}

ROCAL_INLINE u8 mix_planes(const int (&weights)[4], int luma, int first, int second) {
  return clamp((weights[0] * luma + weights[1] * first + weights[2] * second + weights[3]) >> 16, 0,
               255);
}

template <int kTransfer>
ROCAL_INLINE Rgb rgb_of(const YuvFrame& frame, float luma, float first, float second) {
  const Rgb samples = {luma, first, second};
  const Rgb signal = {weighted_sum(frame.to_rgb[0], samples) + frame.to_rgb[0][3],
                      weighted_sum(frame.to_rgb[1], samples) + frame.to_rgb[1][3],
                      weighted_sum(frame.to_rgb[2], samples) + frame.to_rgb[2][3]};
  return kTransfer == kNotToneMapped ? signal : tone_mapped<kTransfer>(signal, frame.to_bt709);
}

// From 0 to `white`.
ROCAL_INLINE float channel_of(const YuvFrame& frame, int channel, Rgb color, float white) {
  return white * saturate(weighted_sum(frame.to_channels[channel], color), 0, 1);
}

ROCAL_INLINE float white_of(int element_bytes) {
  return element_bytes == 1 ? 255 : element_bytes == 2 ? 65535 : 1;
}

}  // namespace rocal
