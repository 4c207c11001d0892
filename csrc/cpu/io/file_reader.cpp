#include "cpu/io/file_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>

namespace rocal {
namespace {

constexpr i64 kMaxBytesAtOnce = 16 << 20;  // So that a long read is not taken for a stalled one.

[[noreturn]] void throw_errno() {
  if (errno == ENOMEM) throw std::bad_alloc();
  if (errno == EMFILE || errno == ENFILE || errno == ENOBUFS) throw Shortage(errno);
  throw BadSample(std::generic_category().message(errno));
}

FileVersion version_in(const struct stat& status) {
  // Unsigned, so that an absurd date wraps. Python's side wraps it likewise.
  const auto nanoseconds = [](timespec time) {
    return i64(time.tv_sec * u64{1'000'000'000} + time.tv_nsec);
  };
  return {status.st_size, nanoseconds(status.st_mtim), nanoseconds(status.st_ctim), status.st_ino};
}

}  // namespace

std::optional<FileVersion> version_at(const std::string& path) {
  const FileCall call(path);
  struct stat status;
  if (stat(path.c_str(), &status) != 0) return {};
  return version_in(status);
}

i64 Arena::reserve(i64 bytes) {
  const i64 padded = divide_up(bytes, kAlignment) * kAlignment;
  const i64 offset = used_.fetch_add(padded);
  return offset + padded <= capacity_ ? offset : -1;
}

std::optional<Bytes> Arena::copy(Bytes bytes) {
  const i64 place = reserve(bytes.size());
  if (place < 0) return {};
  std::copy_n(bytes.data(), bytes.size(), data_ + place);
  return Bytes(data_ + place, bytes.size());
}

OpenFile::OpenFile(const char* path) : path_(path) {
  const FileCall call(path_);
  // O_NONBLOCK keeps a named pipe from blocking the call. It also refuses a file on which someone
  // has a lease, as file servers do, and that is worth waiting for.
  descriptor_ = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  while (descriptor_ < 0 && (errno == EWOULDBLOCK || errno == EINTR)) {
    descriptor_ = open(path, O_RDONLY | O_CLOEXEC);
  }
  if (descriptor_ < 0) throw_errno();
}

OpenFile::~OpenFile() {
  const FileCall call(path_);
  close(descriptor_);
}

i64 OpenFile::size() const {
  const FileCall call(path_);
  struct stat status;
  if (fstat(descriptor_, &status) != 0) throw_errno();
  if (!S_ISREG(status.st_mode)) throw BadSample("it is not a regular file");
  return status.st_size;
}

FileVersion OpenFile::version() const {
  const FileCall call(path_);
  struct stat status;
  if (fstat(descriptor_, &status) != 0) throw_errno();
  return version_in(status);
}

void OpenFile::read(i64 offset, i64 count, u8* target) const {
  for (i64 filled = 0; filled < count;) {
    const FileCall call(path_);
    const i64 wanted = lesser(count - filled, kMaxBytesAtOnce);
    const ssize_t got = pread(descriptor_, target + filled, wanted, offset + filled);
    if (got == 0) throw BadSample("the file shrank while it was read");
    if (got < 0 && errno != EINTR) throw_errno();
    if (got > 0) filled += got;
  }
}

bool OpenFile::read(i64 offset, i64 count, Arena& arena, EncodedSample& sample) const {
  check_file_size(count);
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

void copy_file(Bytes file, Arena& arena, EncodedSample& sample) {
  if (const auto copy = arena.copy(file)) {
    sample = {copy->data() - arena.data(), copy->size(), read_image_header(*copy)};
  }
}

}  // namespace rocal
