// Binary PGM and PPM files of 8 bits, which are a short header and then the pixels.
#include "cpu/codecs/decode_image.h"
#include "cpu/codecs/place_row.h"

namespace rocal {

bool decode_pnm(Bytes file, const ImageHeader& header, const DecodeSample& sample, PixelType type,
                u8* target) {
  const int stored_channels = file[1] == '6' ? 3 : 1;
  const i64 row_bytes = i64{header.width} * stored_channels;
  const i64 start = file.size() - row_bytes * header.height;
  const bool is_plain = (file[1] == '5' || file[1] == '6') && header.pixels_at == start &&
                        (file.has(start - 5, " 255\n") || file.has(start - 5, "\n255\n"));
  if (!is_plain) return false;
  const StoredWindow window = stored_window(sample, header.height, header.width, type.bytes());
  const int width = window.size[kX];
  const bool is_as_wanted = type.color == (stored_channels == 3 ? Color::rgb : Color::gray);
  const auto convert = stored_channels == 3 ? convert_pixels<3, u8, u8> : convert_pixels<1, u8, u8>;
  std::vector<u8> pixels(i64{width} * type.bytes());
  const u8* row =
      file.data() + start + window.start[kY] * row_bytes + window.start[kX] * stored_channels;
  for (int y = 0; y < window.size[kY]; ++y, row += row_bytes) {
    if (!is_as_wanted) convert(row, width, type.color, pixels.data());
    place_row(is_as_wanted ? row : pixels.data(), width, type.bytes(),
              target + window.origin + y * window.stride[kY], window.stride[kX]);
  }
  return true;
}

}  // namespace rocal
