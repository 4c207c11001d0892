// The formats that native code decodes on the host, without the GIL. Python has the others.
#pragma once

#include "cpu/codecs/image_header.h"
#include "cpu/codecs/pixel_type.h"

namespace rocal {

// Writes a sample's window. Throws BadSample if the data is damaged. False, with nothing written,
// if the file is left to Python: for its format, or for a conversion that needs the whole image.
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
