#include "cpu/codecs/inflate.h"

#include <dlfcn.h>

#include <atomic>
#include <memory>

#ifdef ROCAL_HAS_LIBDEFLATE
#include <libdeflate.h>
#endif

namespace rocal {
namespace {

enum class Outcome { ended, out_of_room, damaged };

std::atomic<bool> avoids_libdeflate = false;

// zlib is loaded here, so that a build needs no headers for it. Every system that runs NumPy's and
// Pillow's wheels has it.
template <class Function>
Function* from_zlib(const char* name) {
  void* const zlib = dlopen("libz.so.1", RTLD_LAZY | RTLD_LOCAL);
  if (!zlib) throw std::runtime_error("this file needs zlib, which cannot be loaded");
  return reinterpret_cast<Function*>(dlsym(zlib, name));
}

// `size` is the room in `target`. If the stream ends, it becomes the bytes that were written.
Outcome with_zlib(Bytes stream, void* target, size_t& size) {
  constexpr int kOutOfMemory = -4, kOutOfRoom = -5;
  static const auto uncompress = from_zlib<int(void*, size_t*, const u8*, size_t)>("uncompress");
  const int status = uncompress(target, &size, stream.data(), stream.size());
  if (status == kOutOfMemory) throw std::bad_alloc();
  return !status ? Outcome::ended : status == kOutOfRoom ? Outcome::out_of_room : Outcome::damaged;
}

#ifdef ROCAL_HAS_LIBDEFLATE
auto new_inflater() {
  std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  return inflater;
}
#endif

Outcome inflate(Bytes stream, u8* target, size_t& size) {
#ifdef ROCAL_HAS_LIBDEFLATE
  if (!avoids_libdeflate) {
    const auto inflater = new_inflater();
    const libdeflate_result status = libdeflate_zlib_decompress(inflater.get(), stream.data(),
                                                                stream.size(), target, size, &size);
    if (status == LIBDEFLATE_INSUFFICIENT_SPACE) return Outcome::out_of_room;
    return status == LIBDEFLATE_SUCCESS ? Outcome::ended : Outcome::damaged;
  }
#endif
  return with_zlib(stream, target, size);
}

}  // namespace

// The only way to stop libdeflate early is to give it too little room, and it then does not say how
// much it wrote. It drops the whole of a match or stored block that does not fit. A match has at
// most 258 bytes, but a stored block has up to 65,535. So we first give it a little spare room, and
// put a marker there. If it leaves the marker alone, we try again with room for any stored block.
bool inflate_start(Bytes stream, u8* target, i64 wanted, i64 total) {
  constexpr std::string_view kMark = "\x9d\x3b\xe1\x07\x62\xc8\x54\xaf";
  // It reads a stream that is cut short as if 64 zero bits followed, which may be 32 matches.
  constexpr i64 kGap = 33 * 258;
  for (const i64 slack : {kGap + 512, kInflateSlack}) {
    kMark.copy(reinterpret_cast<char*>(target + wanted + kGap), kMark.size());
    size_t size = wanted + slack;
    const Outcome outcome = inflate(stream, target, size);
    if (outcome != Outcome::out_of_room) return outcome == Outcome::ended && i64(size) >= total;
    if (!Bytes(target, wanted + slack).has(wanted + kGap, kMark)) break;
  }
  return true;
}

void inflate_raw(Bytes stream, u8* target, i64 size) {
  size_t written = size;
#ifdef ROCAL_HAS_LIBDEFLATE
  if (!avoids_libdeflate) {
    libdeflate_deflate_decompress(new_inflater().get(), stream.data(), stream.size(), target, size,
                                  &written);
    return;
  }
#endif
  // Give zlib the header that it expects. It then fails for lack of a checksum at the end, but by
  // then it has written everything.
  with_zlib(bytes_of("\x78\x9c" + std::string(text_of(stream))), target, written);
}

std::string inflate_text(Bytes stream, i64 most) {
  std::string text(most, '\0');
  size_t size = most;
  with_zlib(stream, text.data(), size);  // Unlike libdeflate, it always says how far it came.
  text.resize(size);
  return text;
}

u32 crc32_of(Bytes bytes) {
#ifdef ROCAL_HAS_LIBDEFLATE
  if (!avoids_libdeflate) return libdeflate_crc32(0, bytes.data(), bytes.size());
#endif
  static const auto crc32 = from_zlib<size_t(size_t, const u8*, size_t)>("crc32_z");
  return crc32(0, bytes.data(), bytes.size());
}

void avoid_libdeflate(bool avoid) { avoids_libdeflate = avoid; }

}  // namespace rocal
