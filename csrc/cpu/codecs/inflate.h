// Inflates zlib streams with libdeflate or, in a build without it, with the slower zlib.
#pragma once

#include <string>

#include "cpu/runtime/bytes.h"

namespace rocal {

// inflate_start may write this many bytes after those that are wanted.
constexpr i64 kInflateSlack = 1 << 17;

// Inflates the first `wanted` bytes of a stream that should hold `total` bytes, and stops soon
// after them. Returns false if the stream is damaged before that point, or ends with fewer than
// `total`.
bool inflate_start(Bytes stream, u8* target, i64 wanted, i64 total);

// Inflates a deflate stream that has no zlib header, as in a zip file. It reports no errors, so the
// caller must verify a checksum.
void inflate_raw(Bytes stream, u8* target, i64 size);

// Inflates as much of a stream as can be read, up to `most` bytes.
std::string inflate_text(Bytes stream, i64 most);

u32 crc32_of(Bytes bytes);

// For tests, which compare the two libraries.
void avoid_libdeflate(bool avoid);

}  // namespace rocal
