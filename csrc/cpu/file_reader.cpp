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
[[noreturn]] void throw_errno(const char* path) {
  if (errno == EMFILE || errno == ENFILE || errno == ENOMEM) {
    throw std::system_error(errno, std::generic_category(), path);
  }
  throw BadSample(std::generic_category().message(errno));
}

class OpenFile {
 public:
  // O_NONBLOCK keeps a named pipe from blocking the call. Regular files ignore it.
  explicit OpenFile(const char* path) : descriptor(open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
    if (descriptor < 0) throw_errno(path);
  }
  OpenFile(const OpenFile&) = delete;
  ~OpenFile() { close(descriptor); }

  const int descriptor;
};

}  // namespace

i64 Arena::reserve(i64 bytes) {
  const i64 padded = divide_up(bytes, kAlignment) * kAlignment;
  const i64 offset = used_.fetch_add(padded);
  return offset + padded <= capacity_ ? offset : -1;
}

void read_file(const char* path, Arena& arena, EncodedSample& sample) {
  const OpenFile file(path);
  struct stat status;
  if (fstat(file.descriptor, &status) != 0) throw_errno(path);
  if (!S_ISREG(status.st_mode)) throw BadSample("it is not a regular file");
  if (status.st_size > kMaxFileBytes) {
    throw BadSample("at " + std::to_string(status.st_size) + " bytes it is past the limit of " +
                    std::to_string(kMaxFileBytes));
  }
  const i64 offset = arena.reserve(status.st_size);
  if (offset < 0) return;

  u8* const data = arena.data() + offset;
  for (i64 filled = 0; filled < status.st_size;) {
    const ssize_t count = read(file.descriptor, data + filled, status.st_size - filled);
    if (count == 0) throw BadSample("the file shrank while it was read");
    if (count < 0 && errno != EINTR) throw_errno(path);
    if (count > 0) filled += count;
  }
  sample = {offset, status.st_size, read_image_header(Bytes(data, status.st_size))};
}

}  // namespace rocal
