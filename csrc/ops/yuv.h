// A decoded video frame, and the conversion of its pixels.
#pragma once

#include "ops/decode_sample.h"

namespace rocal {

// Three packed planes of bytes, one after the other, and then a byte that is 1 if the frame is
// interlaced. A chroma sample serves every pixel under it.
struct YuvFrame {
  i64 offset;
  int size[2];
  int chroma_shift[2];
  // For each output channel: the weights of the three planes, and a constant. 16 bits are fraction.
  int matrix[3][4];
};

struct YuvRow {
  const u8 *luma, *first_chroma, *second_chroma;
};

ROCAL_INLINE YuvRow yuv_row(const YuvFrame& frame, const u8* frames, int y) {
  const i64 chroma_height = ((frame.size[kY] - 1) >> frame.chroma_shift[kY]) + 1;
  const i64 chroma_width = ((frame.size[kX] - 1) >> frame.chroma_shift[kX]) + 1;
  const u8* const luma = frames + frame.offset;
  const u8* const first = luma + i64{frame.size[kY]} * frame.size[kX];
  const u8* const second = first + chroma_height * chroma_width;
  i64 chroma_y = y >> frame.chroma_shift[kY];
  if (frame.chroma_shift[kY] == 1 && chroma_height > 1 && second[chroma_height * chroma_width]) {
    // Rows of chroma alternate between the two fields as rows of luma do, so pixel rows 0 to 7
    // take 0, 1, 0, 1, 2, 3, 2, 3. The bottom field may have one row fewer.
    chroma_y = (chroma_y & ~i64{1}) | (y & 1);
    if (chroma_y == chroma_height) chroma_y -= 2;
  }
  return {luma + i64{y} * frame.size[kX], first + chroma_y * chroma_width,
          second + chroma_y * chroma_width};
}

ROCAL_INLINE u8 mix_planes(const int (&weights)[4], int luma, int first, int second) {
  return clamp((weights[0] * luma + weights[1] * first + weights[2] * second + weights[3]) >> 16, 0,
               255);
}

}  // namespace rocal
