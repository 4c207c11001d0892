// Preloaded, it stands in for a dead mount. Opening or reading the file that the link $STALL points
// to creates $STALL.hit, and then ignores all signals until the link is removed.
// With $STALL_SLOW, each such call only takes 20 ms longer.
#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string>

namespace {

std::string target_of(const std::string& link) {
  char target[4096];
  const ssize_t length = readlink(link.c_str(), target, sizeof target);
  return std::string(target, length < 0 ? 0 : length);
}

void stall(const std::string& call, const std::string& path) {
  const std::string link = getenv("STALL");
  if (call != getenv("STALL_CALL") || path.empty() || path != target_of(link)) return;
  if (getenv("STALL_SLOW")) return void(usleep(20000));
  (void)!symlink("hit", (link + ".hit").c_str());
  while (!target_of(link).empty()) usleep(2000);
}

}  // namespace

#define REAL(name) reinterpret_cast<decltype(&stalling_##name)>(dlsym(RTLD_NEXT, #name))

#define OPEN(name)                                                       \
  int stalling_##name(const char* path, int flags, int mode) asm(#name); \
  int stalling_##name(const char* path, int flags, int mode) {           \
    stall("open", path);                                                 \
    return REAL(name)(path, flags, mode);                                \
  }

#define READ(name)                                                                             \
  ssize_t stalling_##name(int file, void* into, size_t count, off_t at, int flags) asm(#name); \
  ssize_t stalling_##name(int file, void* into, size_t count, off_t at, int flags) {           \
    stall("read", target_of("/proc/self/fd/" + std::to_string(file)));                         \
    return REAL(name)(file, into, count, at, flags);                                           \
  }

void* stalling_opendir(const char* path) asm("opendir");
void* stalling_opendir(const char* path) {
  stall("open", path);
  return REAL(opendir)(path);
}

ssize_t stalling_read(int file, void* into, size_t count) asm("read");
ssize_t stalling_read(int file, void* into, size_t count) {
  stall("read", target_of("/proc/self/fd/" + std::to_string(file)));
  return REAL(read)(file, into, count);
}

OPEN(open)
OPEN(open64)
READ(pread)
READ(pread64)
READ(preadv64)
READ(preadv64v2)
