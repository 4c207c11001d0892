// Reads a batch's files, from many threads, into one buffer.
#pragma once

#include <atomic>
#include <system_error>
#include <tuple>

#include "cpu/codecs/image_header.h"

namespace rocal {

// A bump allocator that threads share. Its buffer was sized before the files' sizes were known, so
// it may turn out to be too small.
class Arena {
 public:
  static constexpr i64 kAlignment = 64;

  Arena(u8* data, i64 capacity) : data_(data), capacity_(capacity) {}

  u8* data() const { return data_; }
  // Returns the offset of room for `bytes` bytes, or -1 if they do not fit. They count towards
  // `used` either way.
  i64 reserve(i64 bytes);
  // Copies the bytes into the arena. Returns nothing if they do not fit.
  std::optional<Bytes> copy(Bytes bytes);
  // The bytes asked for so far. If that is more than the capacity, the batch must be read again
  // into a larger buffer.
  i64 used() const { return used_; }

 private:
  u8* data_;
  i64 capacity_;
  std::atomic<i64> used_ = 0;
};

// As FileVersion in rocal/_cache.py: size, times of modification and of change, and inode.
using FileVersion = std::tuple<i64, i64, i64, u64>;

// Nothing if there is no such file.
std::optional<FileVersion> version_at(const std::string& path);

// The process has run out of file descriptors or buffers. This is not a BadSample, because the file
// is not at fault and must not be skipped.
struct Shortage : std::system_error {
  explicit Shortage(int number) : std::system_error(number, std::generic_category()) {}
};

// A file that is open for reading. Each call throws BadSample if it cannot be read.
class OpenFile {
 public:
  explicit OpenFile(const char* path);
  OpenFile(const OpenFile&) = delete;
  ~OpenFile();

  i64 size() const;
  FileVersion version() const;
  void read(i64 offset, i64 count, u8* target) const;
  // Reads a range into the arena, and sets the sample's offset and size but not its header. Returns
  // false if the arena has no room.
  bool read(i64 offset, i64 count, Arena& arena, EncodedSample& sample) const;

 private:
  const std::string path_;
  int descriptor_;
};

// Reads a whole file into the arena, and parses its image header. Does nothing if the arena has no
// room for it. Throws BadSample if the file cannot be read.
void read_file(const char* path, Arena& arena, EncodedSample& sample);
// The same for a file that is in memory.
void copy_file(Bytes file, Arena& arena, EncodedSample& sample);

// The bytes that one row describes, in a table whose rows are an address and a size.
inline Bytes span_at(const i64* spans, i64 row) {
  return {reinterpret_cast<const u8*>(spans[2 * row]), spans[2 * row + 1]};
}

// Joins `root`, which ends in a slash, and a NUL-terminated name, unless the name is absolute.
inline std::string path_of(const std::string& root, const u8* name) {
  const char* const text = reinterpret_cast<const char*>(name);
  return text[0] == '/' ? text : root + text;
}

}  // namespace rocal
