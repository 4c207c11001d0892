#include "cpu/file_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace rocal {
namespace {

constexpr i64 kAlignment = 64;

// Running out of descriptors or memory is no fault of the file, and must not get it skipped.
[[noreturn]] void throw_errno(const std::string& path) {
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
    throw std::system_error(errno, std::generic_category(), path);
  }
  throw BadSample(std::generic_category().message(errno));
}

}  // namespace

i64 Arena::reserve(i64 bytes) {
  const i64 padded = divide_up(bytes, kAlignment) * kAlignment;
  const i64 offset = used_.fetch_add(padded);
  return offset + padded <= capacity_ ? offset : -1;
}

// O_NONBLOCK keeps a named pipe from blocking the call. Regular files ignore it.
OpenFile::OpenFile(const char* path)
    : path_(path), descriptor_(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) throw_errno(path);
}

OpenFile::~OpenFile() { close(descriptor_); }

i64 OpenFile::size() const {
  struct stat status;
  if (fstat(descriptor_, &status) != 0) throw_errno(path_);
  if (!S_ISREG(status.st_mode)) throw BadSample("it is not a regular file");
  return status.st_size;
}

void OpenFile::read(i64 offset, i64 count, u8* target) const {
  for (i64 filled = 0; filled < count;) {
    const ssize_t got = pread(descriptor_, target + filled, count - filled, offset + filled);
    if (got == 0) throw BadSample("the file shrank while it was read");
    if (got < 0 && errno != EINTR) throw_errno(path_);
    if (got > 0) filled += got;
  }
}

bool OpenFile::read(i64 offset, i64 count, Arena& arena, EncodedSample& sample) const {
  if (count > kMaxFileBytes) {
    throw BadSample("at " + std::to_string(count) + " bytes it is past the limit of " +
                    std::to_string(kMaxFileBytes));
  }
  const i64 place = arena.reserve(count);
  if (place < 0) return false;
  read(offset, count, arena.data() + place);
  sample.offset = place, sample.size = count;
  return true;
}

void read_file(const char* path, Arena& arena, EncodedSample& sample) {
  const OpenFile file(path);
  if (!file.read(0, file.size(), arena, sample)) return;
  sample.header = read_image_header(Bytes(arena.data() + sample.offset, sample.size));
}

}  // namespace rocal
