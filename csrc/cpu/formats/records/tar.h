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
// The first offset from this one on that starts no block of zeros. Those end an archive, but
// another may be joined to it.
i64 skip_tar_padding(ByteSource& archive, i64 offset);
// Whether a writer would end an archive of this size with so many zeros. If not, they replace data.
// A file may be several archives, and `last` tells whether this one ends it.
bool is_tar_padding(i64 zeros, i64 archive_bytes, i64 file_bytes, bool last);
// The member whose headers start at an offset. Throws BadSample.
TarMember read_tar_member(ByteSource& archive, i64 offset);

// The same for the member that some bytes start with, whose data they need not hold. Its name is
// that of its field in a WebDataset sample, or empty if it is no plain file of one.
TarMember first_field(Bytes bytes);

}  // namespace rocal
