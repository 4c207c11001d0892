// A stand-in for libamdhip64: the calls that rocal makes, on the host.
//
// Streams are as lazy as the API allows. Queued work runs only when something waits for it, so a
// missing wait gives wrong results here every time, not just sometimes.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

void run_blocks(unsigned blocks, unsigned threads, const std::function<void()>& body);

namespace {

enum Status { kSuccess = 0, kInvalidValue = 1, kOutOfMemory = 2, kNotFound = 500, kNotReady = 600 };

constexpr unsigned kDisableTiming = 2;
constexpr int kKernelArgs = 16;           // rocal always passes this many, each 8 bytes.
constexpr size_t kArchitectureAt = 1160;  // Of gcnArchName in hipDeviceProp_t.

struct Stream {
  std::deque<std::function<void()>> queued;
  uint64_t finished = 0;

  uint64_t ticket() const { return finished + queued.size(); }
  void run_until(uint64_t ticket) {
    while (finished < ticket) {
      queued.front()();
      queued.pop_front();
      ++finished;
    }
  }
  void drain() { run_until(ticket()); }
};

struct Event {
  std::shared_ptr<Stream> stream;
  uint64_t ticket = 0;
  bool asked = false;
  std::shared_ptr<std::chrono::steady_clock::time_point> time;  // Null if it is not timed.
};

struct State {
  std::mutex mutex;
  std::map<void*, std::shared_ptr<Stream>> streams = {{nullptr, std::make_shared<Stream>()}};
  std::map<void*, size_t> allocations;
  size_t allocated = 0, limit = size_t{8} << 30;
};
State& state = *new State;
thread_local int current_device = 0, last_error = kSuccess;
#define LOCKED std::lock_guard lock(state.mutex)

template <size_t... kIndex>
void call(void* kernel, const std::array<uint64_t, kKernelArgs>& args,
          std::index_sequence<kIndex...>) {
  reinterpret_cast<void (*)(decltype(uint64_t{kIndex})...)>(kernel)(args[kIndex]...);
}

// Tests may ask for several GPUs. They share one memory.
int device_count() {
  const char* count = std::getenv("EMULATED_GPUS");
  return count ? std::atoi(count) : 1;
}

}  // namespace

extern "C" {

// For tests. Returns the bytes that are allocated.
size_t emulator_limit_memory(size_t limit) {
  LOCKED;
  state.limit = limit;
  return state.allocated;
}

// Cached kernels depend on the version, and so on the emulator's own source.
int hipRuntimeGetVersion(int* version) {
  return *version = 70000000 + SOURCE_HASH % 10000000, kSuccess;
}
// As in ROCm 7, an error stays until this is called.
int hipGetLastError() { return std::exchange(last_error, kSuccess); }

const char* hipGetErrorName(int status) {
  return status == kInvalidValue ? "hipErrorInvalidValue" : "hipErrorUnknown";
}
int hipThreadExchangeStreamCaptureMode(int*) { return kSuccess; }

int hipGetDeviceCount(int* count) { return *count = device_count(), kSuccess; }
int hipGetDevice(int* device) { return *device = current_device, kSuccess; }
int hipSetDevice(int device) {
  if (device < 0 || device >= device_count()) return last_error = kInvalidValue;
  return current_device = device, kSuccess;
}
int hipGetDevicePropertiesR0600(char* properties, int) {
  std::strcpy(properties, "Emulated GPU");
  std::strcpy(properties + kArchitectureAt, "emulator");
  return kSuccess;
}

int hipMemGetInfo(size_t* free, size_t* total) {
  LOCKED;
  *total = state.limit, *free = state.limit - std::min(state.allocated, state.limit);
  return kSuccess;
}
int hipMalloc(void** address, size_t bytes) {
  LOCKED;
  if (state.allocated + bytes > state.limit || posix_memalign(address, 256, bytes)) {
    return last_error = kOutOfMemory;
  }
  std::memset(*address, 0xa5, bytes);  // Nothing may rely on new memory being zero.
  state.allocated += state.allocations[*address] = bytes;
  return kSuccess;
}
int hipFree(void* address) {
  LOCKED;
  const auto found = state.allocations.find(address);
  if (found == state.allocations.end()) return kInvalidValue;
  state.allocated -= found->second;
  state.allocations.erase(found);
  std::free(address);
  return kSuccess;
}
int hipHostMalloc(void** address, size_t bytes, unsigned) { return hipMalloc(address, bytes); }
int hipHostFree(void* address) { return hipFree(address); }

int hipMemcpyAsync(void* target, const void* source, size_t bytes, int, void* stream) {
  LOCKED;
  state.streams.at(stream)->queued.push_back([=] { std::memcpy(target, source, bytes); });
  return kSuccess;
}

int hipDeviceGetStreamPriorityRange(int* least, int* greatest) {
  return *least = 1, *greatest = -1, kSuccess;
}
int hipStreamCreateWithPriority(void** handle, unsigned, int) {
  LOCKED;
  const auto stream = std::make_shared<Stream>();
  state.streams[*handle = stream.get()] = stream;
  return kSuccess;
}
int hipStreamSynchronize(void* stream) {
  LOCKED;
  state.streams.at(stream)->drain();
  return kSuccess;
}
int hipDeviceSynchronize() {
  LOCKED;
  for (const auto& [handle, stream] : state.streams) stream->drain();
  return kSuccess;
}
int hipStreamDestroy(void* stream) {
  hipStreamSynchronize(stream);
  LOCKED;
  state.streams.erase(stream);
  return kSuccess;
}

int hipEventCreateWithFlags(Event** event, unsigned flags) {
  *event = new Event;
  if (!(flags & kDisableTiming))
    (*event)->time = std::make_shared<std::chrono::steady_clock::time_point>();
  return kSuccess;
}
int hipEventDestroy(Event* event) { return delete event, kSuccess; }
int hipEventRecord(Event* event, void* stream) {
  LOCKED;
  const auto& on = state.streams.at(stream);
  if (const auto time = event->time) {
    on->queued.push_back([time] { *time = std::chrono::steady_clock::now(); });
  }
  *event = {on, on->ticket(), false, event->time};
  return kSuccess;
}
int hipEventElapsedTime(float* milliseconds, Event* start, Event* end) {
  LOCKED;
  for (const Event* event : {start, end}) {
    if (!event->time) return kInvalidValue;
    if (event->stream->finished < event->ticket) return kNotReady;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return kSuccess;
}
// Time passes between the first query and the second.
int hipEventQuery(Event* event) {
  LOCKED;
  if (std::exchange(event->asked, true)) event->stream->run_until(event->ticket);
  return event->stream->finished >= event->ticket ? kSuccess : kNotReady;
}
int hipEventSynchronize(Event* event) {
  LOCKED;
  event->stream->run_until(event->ticket);
  return kSuccess;
}

// The code is a shared library, after its length.
int hipModuleLoadData(void** module, const uint64_t* code) {
  const int file = memfd_create("kernel", MFD_CLOEXEC);  // Left open: its number is its name.
  if (write(file, code + 1, code[0]) != ssize_t(code[0])) return kInvalidValue;
  *module = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  return *module ? kSuccess : kInvalidValue;
}
int hipModuleGetFunction(void** function, void* module, const char* name) {
  return (*function = dlsym(module, name)) ? kSuccess : kNotFound;
}
int hipModuleLaunchKernel(void* kernel, unsigned blocks, unsigned, unsigned, unsigned threads,
                          unsigned, unsigned, unsigned, void* stream, uint64_t** pointers, void**) {
  if (blocks == 0 || threads == 0 || threads > 1024) return kInvalidValue;
  std::array<uint64_t, kKernelArgs> args;
  for (int i = 0; i < kKernelArgs; ++i) args[i] = *pointers[i];
  LOCKED;
  state.streams.at(stream)->queued.push_back([=] {
    run_blocks(blocks, threads,
               [&] { call(kernel, args, std::make_index_sequence<kKernelArgs>()); });
  });
  return kSuccess;
}

}  // extern "C"
