// Inflates zlib streams with libdeflate or, in a build without it, with the slower zlib.
#pragma once

#include <string>

#include "cpu/runtime/bytes.h"

namespace rocal {

// inflate_start may write this many bytes after those that are wanted.
constexpr i64 kInflateSlack = 1 << 17;

// Writes the first `wanted` bytes of a stream that should hold `total`, and stops soon after them.
// False if it is damaged up to there, or is seen to hold too little.
bool inflate_start(Bytes stream, u8* target, i64 wanted, i64 total);

// Inflates a stream without zlib's header, as far as it can. Only a checksum tells if that went
// well.
void inflate_raw(Bytes stream, u8* target, i64 size);

// As much of a stream as can be read, up to `most` bytes.
std::string inflate_text(Bytes stream, i64 most);

u32 crc32_of(Bytes bytes);

// For tests, which compare the two libraries.
void avoid_libdeflate(bool avoid);

}  // namespace rocal
