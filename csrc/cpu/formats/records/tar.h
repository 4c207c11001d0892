// Reads the headers of ustar, PAX and GNU tar files.
#pragma once

#include "cpu/formats/records/format.h"

namespace rocal {

constexpr i64 kTarBlock = 512;
constexpr i64 kTarEnd = 2 * kTarBlock;      // The zeros that end an archive.
constexpr i64 kTarRecord = 20 * kTarBlock;  // Most writers pad an archive to a multiple of this.

struct TarMember {
  enum Type { kFile, kLink, kSparse, kOther };

  std::string name;
  Type type = kOther;
  i64 offset = 0, size = 0;  // Of its data, which may run past the end of a file that is cut short.

  i64 end() const { return offset + divide_up(size, kTarBlock) * kTarBlock; }
};

// Whether the bytes start with a header that matches its checksum.
bool has_tar_header(Bytes bytes);
// Skips whole blocks of zeros, and returns the offset after them. Such blocks end an archive, but
// another archive may follow.
i64 skip_tar_padding(ByteSource& archive, i64 offset);
// Whether a tar program would end an archive of `archive_bytes` with this many zeros. If not, the
// zeros stand where data is missing. A file may hold several archives, and `last` says whether this
// is its last.
bool is_tar_padding(i64 zeros, i64 archive_bytes, i64 file_bytes, bool last);
// The member whose headers start at an offset. Throws BadSample.
TarMember read_tar_member(ByteSource& archive, i64 offset);

// Reads the headers at the start of `bytes`, which need not include the member's data. The result's
// `name` is its field's name in a WebDataset sample, or empty if it is not a regular file of a
// sample.
TarMember first_field(Bytes bytes);

}  // namespace rocal
