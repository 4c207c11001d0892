// Decodes images on the host, without the GIL. Formats that are not listed here are decoded in
// Python.
#pragma once

#include "cpu/codecs/image_header.h"
#include "cpu/codecs/pixel_type.h"

namespace rocal {

// Writes the wanted window of an image. Throws BadSample if the data is damaged. Returns false, and
// writes nothing, if Python must decode the file, because of its format or because the conversion
// needs the whole image.
bool decode_image(Bytes file, const ImageHeader& header, const DecodeSample& sample, PixelType type,
                  u8* target);

// Each of these is in the file NAME_decoder.cpp, and does the same for one format, at full size.
bool decode_png(Bytes file, const ImageHeader& header, const DecodeSample& sample, PixelType type,
                u8* target);
bool decode_pnm(Bytes file, const ImageHeader& header, const DecodeSample& sample, PixelType type,
                u8* target);
bool decode_webp(Bytes file, const ImageHeader& header, const DecodeSample& sample, PixelType type,
                 u8* target);

}  // namespace rocal
