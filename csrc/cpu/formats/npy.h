// NumPy's .npy format, versions 1 to 3, for arrays of plain numbers.
#pragma once

#include <algorithm>

#include "cpu/io/file_reader.h"

namespace rocal {

constexpr int kMaxNpyRank = 32;

struct NpyHeader {
  i64 data_offset;
  i64 data_bytes;
  i64 shape[kMaxNpyRank];
  int rank;
  char type[4];  // Such as "f4". The digit is an element's bytes.
  int swapped;   // Whether the byte order is not this machine's.
  int fortran;   // Whether the first axis varies fastest.
};

// Gives bytes in memory the same interface as an OpenFile.
struct FileInMemory {
  Bytes bytes;

  i64 size() const { return bytes.size(); }
  void read(i64 offset, i64 count, u8* target) const {
    std::copy_n(bytes.slice(offset, count).data(), count, target);
  }
};

// `File` is OpenFile or FileInMemory. Throws BadSample unless the file is a complete .npy file.
template <class File>
NpyHeader read_npy_header(const File& file);

// Writes `header.data_bytes`, in C order and this machine's byte order.
template <class File>
void read_npy_data(const File& file, const NpyHeader& header, u8* target);

}  // namespace rocal
