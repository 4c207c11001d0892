#include "cpu/codecs/png_chunks.h"

#include <utility>

namespace rocal {

BadSample damaged_png(const std::string& why) {
  return BadSample("the PNG data is damaged, cut short or unsupported (" + why + ")");
}

PngFormat::PngFormat(Bytes file) {
  constexpr int kGrey = 0, kPalette = 3;
  constexpr int kSamples[7] = {1, 0, 3, 1, 2, 0, 4};  // By colour type.
  const int type = file[25];
  bits = file[24], samples = type < 7 ? kSamples[type] : 0;
  has_palette = type == kPalette, is_interlaced = file[28];
  const bool packed = (bits == 1 || bits == 2 || bits == 4) && (type == kGrey || has_palette);
  const bool known = samples && (packed || bits == 8 || (bits == 16 && !has_palette));
  if (!known || file.big_endian(8, 4) != 13 || !file.has(12, "IHDR") || file[26] || file[27] ||
      file[28] > 1) {
    throw damaged_png("its header has values that PNG does not have");
  }
}

i64 PngChunks::stream_bytes() const {
  i64 size = 0;
  for (const Bytes part : stream) size += part.size();
  return size;
}

PngChunks read_png_chunks(Bytes file, const ImageHeader& header) {
  PngChunks chunks;
  const i64 end = header.missing_end_at ? header.missing_end_at : file.size();
  for (i64 at = kPngSignatureBytes; at < end && !file.has(at + 4, "IEND");) {
    const Bytes chunk = file.slice(at + 4, 4 + file.big_endian(at, 4)), data = chunk.from(4);
    const i64 start = std::exchange(at, at + kChunkFraming + data.size());
    if (!is_critical(chunk)) continue;
    const auto refusal = [start](const char* why) {
      return damaged_png("the chunk at byte " + std::to_string(start) + why);
    };
    if (start == header.bad_chunk_at) throw refusal(" has a wrong checksum");
    if (chunk.has(0, "IDAT")) {
      if (data.size()) chunks.stream.push_back(data);
    } else if (chunk.has(0, "PLTE")) {
      chunks.palette = data;
    } else if (start != kPngSignatureBytes) {
      throw refusal(" is of an unknown kind");
    }
  }
  return chunks;
}

int colors_in(Bytes palette) {
  if (!palette.size() || palette.size() % 3 || palette.size() > 256 * 3) {
    throw damaged_png("its palette is missing or malformed");
  }
  return palette.size() / 3;
}

}  // namespace rocal
