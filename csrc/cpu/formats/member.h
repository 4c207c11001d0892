// Unpacks and verifies a member: a file inside a zip file, or inside one of rocal's cached copies.
#pragma once

#include "cpu/codecs/inflate.h"
#include "cpu/io/open_files.h"

namespace rocal {

struct Member {
  // The compression methods. The negative ones are rocal's own: a bare member has no zip header and
  // is not compressed.
  enum Method : i64 { kEncrypted = -2, kBare = -1, kStored = 0, kDeflated = 8 };

  i64 archive;
  // The range of the archive to read. It starts with zip's header, unless the member is bare.
  i64 offset, span;
  i64 packed_size, size;
  i64 checksum;  // CRC-32.
  i64 method;
};

// Throws BadSample if rocal cannot read the member. Call this before reading it or allocating
// memory for it.
inline void check_readable(const Member& member) {
  if (member.size < 0) throw BadSample("No such file or directory");
  if (member.method == Member::kEncrypted) throw BadSample("it is encrypted");
  if (member.method > Member::kStored && member.method != Member::kDeflated) {
    throw BadSample("its zip file compresses it with method " + std::to_string(member.method) +
                    ", and rocal reads only stored and deflated files");
  }
  check_file_size(greater(member.size, member.packed_size));
}

// Writes `member.size` bytes. False if they are damaged.
inline bool unpack(Bytes stored, const Member& member, u8* target) {
  constexpr i64 kHeaderBytes = 30;
  i64 start = 0;
  if (member.method != Member::kBare) {
    if (stored.size() < kHeaderBytes || !stored.has(0, "PK\3\4")) return false;
    start = kHeaderBytes + stored.little_endian(26, 2) + stored.little_endian(28, 2);
  }
  if (member.packed_size > stored.size() - start) return false;
  const Bytes packed = stored.slice(start, member.packed_size);
  if (member.method == Member::kDeflated) {
    inflate_raw(packed, target, member.size);
  } else if (packed.size() == member.size) {
    std::copy_n(packed.data(), member.size, target);
  } else {
    return false;
  }
  return crc32_of(Bytes(target, member.size)) == member.checksum;
}

// Like read_file, for a member whose stored bytes have already been read.
inline void unpack_file(Bytes stored, const Member& member, Arena& arena, EncodedSample& sample) {
  const i64 place = arena.reserve(member.size);
  if (place < 0) return;
  if (!unpack(stored, member, arena.data() + place)) {
    throw BadSample(member.method == Member::kBare ? kCopyDamaged
                                                   : "its zip file is damaged there");
  }
  sample = {place, member.size, read_image_header(Bytes(arena.data() + place, member.size))};
}

}  // namespace rocal
