// NumPy's .npy format, versions 1 to 3, for arrays of plain numbers.
#pragma once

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

// Throws BadSample unless the file is whole.
NpyHeader read_npy_header(const OpenFile& file);

// Writes `header.data_bytes`, in C order and this machine's byte order.
void read_npy_data(const OpenFile& file, const NpyHeader& header, u8* target);

}  // namespace rocal
