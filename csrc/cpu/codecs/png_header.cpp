// Reads a PNG file's size and orientation, checks that it is complete, and verifies its checksums.
#include <cctype>

#include "cpu/codecs/image_header.h"
#include "cpu/codecs/inflate.h"
#include "cpu/codecs/orientation.h"
#include "cpu/codecs/png_chunks.h"

namespace rocal {
namespace {

using namespace std::string_view_literals;

constexpr std::string_view kEndChunk = "\0\0\0\0IEND\xae\x42\x60\x82"sv;
constexpr std::string_view kXmpKeyword = "XML:com.adobe.xmp\0"sv;
constexpr std::string_view kHexExifKeyword = "Raw profile type exif\0"sv;  // From ImageMagick.
constexpr size_t kMaxTextBytes = 1 << 20;                                  // As in Pillow.

// The text of a tEXt, zTXt or iTXt chunk, given from its name on. Empty if it is malformed.
std::string chunk_text(Bytes chunk) {
  const auto after_string = [](Bytes bytes) { return bytes.from(bytes.find("\0"sv) + 1); };
  try {
    Bytes text = after_string(chunk);
    if (chunk.has(0, "zTXt")) return inflate_text(text.from(1), kMaxTextBytes);
    if (chunk.has(0, "iTXt")) {
      const bool compressed = text[0];
      text = after_string(after_string(text.from(2)));  // A language and a translated keyword.
      if (compressed) return inflate_text(text, kMaxTextBytes);
    }
    return std::string(text_of(text));
  } catch (const BadSample&) {
    return {};
  }
}

// Three lines give a profile's name and length, and the rest are its bytes in hexadecimal.
std::string profile_bytes(std::string_view text) {
  std::string bytes;
  int lines = 0, digits = 0;
  for (const unsigned char letter : text) {
    lines += letter == '\n';
    if (lines < 3 || !std::isxdigit(letter)) continue;
    if (digits++ % 2 == 0) bytes.push_back(0);
    bytes.back() = bytes.back() * 16 + (letter <= '9' ? letter - '0' : letter % 16 + 9);
  }
  return bytes;
}

// The chunks that may state an orientation. Of each kind, the last one counts.
struct Metadata {
  std::optional<Bytes> exif, hex_exif, xmp;

  void note(Bytes chunk) {
    if (chunk.has(0, "eXIf")) exif = chunk.from(4);
    if (!chunk.has(0, "tEXt") && !chunk.has(0, "zTXt") && !chunk.has(0, "iTXt")) return;
    if (chunk.has(4, kXmpKeyword)) xmp = chunk;
    if (chunk.has(4, kHexExifKeyword)) hex_exif = chunk;
  }

  int orientation() const {
    Orientation found;
    if (exif) {
      found.read_exif(*exif);
    } else if (hex_exif) {
      found.read_exif(bytes_of(profile_bytes(chunk_text(*hex_exif))));
    }
    const std::string text = xmp && !found.in_exif() ? chunk_text(*xmp) : "";
    found.read_xmp(bytes_of(text));
    return found.value();
  }
};

// Whether these bytes could be the remains of the end chunk: its first few bytes, or zeros, or
// nothing.
bool is_lost_end(Bytes tail) {
  return kEndChunk.substr(0, tail.size()) == text_of(tail) || is_all_zeros(tail);
}

}  // namespace

void read_png_header(Bytes file, ImageHeader& header) {
  if (file.has(12, "CgBI")) throw unsupported("Apple's CgBI");
  header.set_size(file.big_endian(20, 4), file.big_endian(16, 4));
  header.bits = file[24];
  Metadata metadata;
  bool has_pixels = false;
  for (i64 at = kPngSignatureBytes;
       !(file.has(at + 4, "IEND") && at + kChunkFraming <= file.size());) {
    // A file that is cut between two chunks of pixels looks the same here. The decoder detects
    // that.
    const bool nameless = at + kChunkFraming > file.size() || file.big_endian(at + 4, 4) == 0;
    if (nameless && has_pixels && is_lost_end(file.from(at))) {
      header.missing_end_at = at;
      break;
    }
    if (nameless || at + kChunkFraming + file.big_endian(at, 4) > file.size()) {
      throw truncated("PNG", file);
    }
    const Bytes chunk = file.slice(at + 4, 4 + file.big_endian(at, 4));
    has_pixels |= chunk.has(0, "IDAT");
    metadata.note(chunk);
    // The file has just been read and is still in the processor's cache, so this is much quicker
    // now than it would be when decoding.
    const bool is_checked = !header.bad_chunk_at && is_critical(chunk);
    if (is_checked && crc32_of(chunk) != file.big_endian(at + 4 + chunk.size(), 4)) {
      header.bad_chunk_at = at;
    }
    at += 8 + chunk.size();
  }
  header.orientation = metadata.orientation();
}

}  // namespace rocal
