#include "cpu/codecs/decode_image.h"

#include "cpu/codecs/jpeg_decoder.h"

namespace rocal {

bool decode_image(Bytes file, const ImageHeader& header, const DecodeSample& sample, PixelType type,
                  u8* target) {
  const bool full_size = sample.eighths == 8, plain = !type.raw && !type.wide;
  switch (header.format) {
    case kJpeg:
      if (plain) decode_jpeg(file, header, sample, type.color, target);
      return plain;
    case kPng:
      return full_size && decode_png(file, header, sample, type, target);
    case kWebp:
      return full_size && plain && decode_webp(file, header, sample, type, target);
    case kPnm:
      return full_size && plain && decode_pnm(file, header, sample, type, target);
    default:
      return false;
  }
}

}  // namespace rocal
