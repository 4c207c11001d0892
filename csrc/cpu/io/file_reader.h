// Reads a batch's files, from many threads, into one buffer.
#pragma once

#include <atomic>
#include <system_error>
#include <tuple>

#include "cpu/codecs/image_header.h"

namespace rocal {

// Hands out parts of a buffer whose size was chosen before the files' sizes were known.
class Arena {
 public:
  static constexpr i64 kAlignment = 64;

  Arena(u8* data, i64 capacity) : data_(data), capacity_(capacity) {}

  u8* data() const { return data_; }
  // The offset of `bytes` bytes, or -1 if they do not fit. They are counted either way.
  i64 reserve(i64 bytes);
  // The copy, or nothing if it does not fit.
  std::optional<Bytes> copy(Bytes bytes);
  // More than the capacity if the batch has to be read again into a larger buffer.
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

// Running out of descriptors is no fault of the file, and must not get it skipped.
struct Shortage : std::system_error {
  explicit Shortage(int number) : std::system_error(number, std::generic_category()) {}
};

// A regular file. Each call throws BadSample if it cannot be read.
class OpenFile {
 public:
  explicit OpenFile(const char* path);
  OpenFile(const OpenFile&) = delete;
  ~OpenFile();

  i64 size() const;
  FileVersion version() const;
  void read(i64 offset, i64 count, u8* target) const;
  // Reads a range into the arena. False if it has no room. Leaves the sample's header alone.
  bool read(i64 offset, i64 count, Arena& arena, EncodedSample& sample) const;

 private:
  const std::string path_;
  int descriptor_;
};

// Throws BadSample if the file cannot be read. Does nothing if the arena has no room for it.
void read_file(const char* path, Arena& arena, EncodedSample& sample);
// The same for a file that is in memory.
void copy_file(Bytes file, Arena& arena, EncodedSample& sample);

// A row of a table of addresses and sizes.
inline Bytes span_at(const i64* spans, i64 row) {
  return {reinterpret_cast<const u8*>(spans[2 * row]), spans[2 * row + 1]};
}

// `root` ends in a slash, and `name` in a NUL.
inline std::string path_of(const std::string& root, const u8* name) {
  const char* const text = reinterpret_cast<const char*>(name);
  return text[0] == '/' ? text : root + text;
}

}  // namespace rocal
