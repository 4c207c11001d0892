#include "cpu/gpu/gpu_driver.h"

#include <dlfcn.h>

#include <cmath>
#include <string>

#include "cpu/runtime/thread_pool.h"

namespace rocal {
namespace {

// The same numbers for both vendors.
constexpr u32 kBlockingEvent = 1, kUntimedEvent = 2;
constexpr int kRelaxedCapture = 2;
constexpr int kHipAnyDirection = 4;  // hipMemcpyDefault.

}  // namespace

GpuDriver::GpuDriver(void* library, bool hip, u64 device) : hip_(hip), device_(device) {
  const auto find = [&](auto& function, const char* cuda_name, const char* hip_name) {
    const char* const name = hip ? hip_name : cuda_name;
    if (!name) return;
    function = reinterpret_cast<std::decay_t<decltype(function)>>(dlsym(library, name));
    if (!function) throw GpuError(std::string("the GPU's driver has no ") + name);
  };
  find(launch_, "cuLaunchKernel", "hipModuleLaunchKernel");
  find(synchronize_, "cuStreamSynchronize", "hipStreamSynchronize");
  find(create_event_, "cuEventCreate", "hipEventCreateWithFlags");
  find(record_event_, "cuEventRecord", "hipEventRecord");
  find(wait_for_event_, "cuEventSynchronize", "hipEventSynchronize");
  find(elapsed_, "cuEventElapsedTime", "hipEventElapsedTime");
  find(destroy_event_, "cuEventDestroy_v2", "hipEventDestroy");
  find(exchange_capture_mode_, "cuThreadExchangeStreamCaptureMode",
       "hipThreadExchangeStreamCaptureMode");
  find(cuda_copy_, "cuMemcpyAsync", nullptr);
  find(cuda_push_context_, "cuCtxPushCurrent_v2", nullptr);
  find(cuda_pop_context_, "cuCtxPopCurrent_v2", nullptr);
  find(cuda_error_name_, "cuGetErrorName", nullptr);
  find(hip_copy_, nullptr, "hipMemcpyAsync");
  find(hip_get_device_, nullptr, "hipGetDevice");
  find(hip_set_device_, nullptr, "hipSetDevice");
  find(hip_clear_error_, nullptr, "hipGetLastError");
  find(hip_error_name_, nullptr, "hipGetErrorName");
}

GpuDriver::Current::Current(const GpuDriver& driver)
    : driver_(driver), capture_mode_(kRelaxedCapture) {
  if (driver.hip_) {
    driver.check(driver.hip_get_device_(&earlier_device_));
    driver.check(driver.hip_set_device_(driver.device_));
  } else {
    driver.check(driver.cuda_push_context_(driver.device_));
  }
  driver.exchange_capture_mode_(&capture_mode_);
}

GpuDriver::Current::~Current() {
  driver_.exchange_capture_mode_(&capture_mode_);
  u64 ours;
  driver_.hip_ ? driver_.hip_set_device_(earlier_device_) : driver_.cuda_pop_context_(&ours);
}

GpuDriver::Event::Event(const GpuDriver& driver, bool timed) : driver_(driver) {
  const u32 waiting = ThreadPool::on_worker_thread() ? kBlockingEvent : 0;
  driver.check(driver.create_event_(&handle_, waiting | (timed ? 0 : kUntimedEvent)));
}

i64 GpuDriver::Event::nanoseconds_until(const Event& later) const {
  float milliseconds = 0;
  driver_.check(driver_.elapsed_(&milliseconds, handle_, later.handle_));
  return std::llround(1e6 * milliseconds);
}

void GpuDriver::copy(u64 target, u64 source, i64 bytes, u64 stream) const {
  if (bytes == 0) return;
  check(hip_ ? hip_copy_(target, source, bytes, kHipAnyDirection, stream)
             : cuda_copy_(target, source, bytes, stream));
}

void GpuDriver::launch(u64 kernel, u32 blocks, u32 threads, u64 stream,
                       KernelArguments arguments) const {
  if (blocks == 0) return;
  std::array<void*, arguments.size()> pointers;
  for (size_t i = 0; i < pointers.size(); ++i) pointers[i] = &arguments[i];
  check(launch_(kernel, blocks, 1, 1, threads, 1, 1, 0, stream, pointers.data(), nullptr));
}

void GpuDriver::check(int status) const {
  if (status == 0) return;
  const char* name = nullptr;
  if (hip_) {
    hip_clear_error_();  // Or PyTorch's next check would take it for its own.
    name = hip_error_name_(status);
  } else {
    cuda_error_name_(status, &name);
  }
  throw GpuError((hip_ ? "HIP: " : "CUDA: ") + (name ? name : "error " + std::to_string(status)));
}

}  // namespace rocal
