// Reads the header of a JPEG 2000 file, which is either a bare codestream or one inside JP2 boxes.
#include "cpu/codecs/image_header.h"
#include "cpu/codecs/media_boxes.h"

namespace rocal {

void read_jpeg2000_header(Bytes file, ImageHeader& header) {
  const bool boxed = file.has(4, "jP  ");
  const Bytes stream = boxed ? find_box(file, "jp2c") : file;
  // The stream starts with its sizes: the grid's, the image's offset in it, and so on.
  constexpr int kSizesBytes = 45;
  if (stream.size() < kSizesBytes) throw truncated("JPEG 2000", file);
  header.set_size(stream.big_endian(12, 4) - stream.big_endian(20, 4),
                  stream.big_endian(8, 4) - stream.big_endian(16, 4));
  header.bits = stream[42] % 128 + 1;
  const std::string_view text = text_of(stream);
  const size_t last = text.find_last_not_of('\0');  // Some writers pad the stream.
  if (last == text.npos || !stream.has(last - 1, "\xff\xd9")) throw truncated("JPEG 2000", file);
  if (!boxed) return;

  constexpr int kEnumerated = 1, kYcc = 18;
  const Bytes description = find_box(file, "jp2h"), colors = find_box(description, "colr");
  const bool ycc =
      colors.size() >= 7 && colors[0] == kEnumerated && colors.big_endian(3, 4) == kYcc;
  header.needs_pillow = ycc || find_box(description, "pclr").size();
}

}  // namespace rocal
