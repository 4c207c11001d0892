// The few functions of CUDA's driver or HIP's runtime that are needed to run a launch list. They
// are looked up in the library that Python has loaded, so rocal builds without either.
#pragma once

#include <array>
#include <stdexcept>

#include "ops/portable.h"

namespace rocal {

struct GpuError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Each of a kernel's arguments is a pointer or a 64-bit integer. It never reads the spare ones.
using KernelArguments = std::array<u64, 16>;

// Handles are integers. Every call needs a `Current` on its thread, and throws GpuError.
class GpuDriver {
 public:
  // `device` is HIP's number for it, or CUDA's context.
  GpuDriver(void* library, bool hip, u64 device);

  // While it exists, the GPU is this thread's current device, and our calls do not disturb a CUDA
  // or HIP graph that another thread is capturing.
  class Current {
   public:
    explicit Current(const GpuDriver& driver);
    Current(const Current&) = delete;
    ~Current();

   private:
    const GpuDriver& driver_;
    int earlier_device_ = 0, capture_mode_;
  };

  // A point in a stream that a thread can wait for. rocal's own threads sleep while they wait. A
  // user's thread wants its result at once, so it spins instead, which saves the time of waking up.
  class Event {
   public:
    Event(const GpuDriver& driver, bool timed);
    Event(const Event&) = delete;
    ~Event() { driver_.destroy_event_(handle_); }

    void record(u64 stream) { driver_.check(driver_.record_event_(handle_, stream)); }
    void wait() { driver_.check(driver_.wait_for_event_(handle_)); }
    i64 nanoseconds_until(const Event& later) const;

   private:
    const GpuDriver& driver_;
    u64 handle_ = 0;
  };

  void copy(u64 target, u64 source, i64 bytes, u64 stream) const;
  void launch(u64 kernel, u32 blocks, u32 threads, u64 stream, KernelArguments arguments) const;
  void synchronize(u64 stream) const { check(synchronize_(stream)); }

 private:
  void check(int status) const;

  const bool hip_;
  const u64 device_;
  // Each returns a status. Those without a vendor's prefix have the same signature in CUDA and HIP.
  int (*launch_)(u64, u32, u32, u32, u32, u32, u32, u32, u64, void**, void**);
  int (*synchronize_)(u64);
  int (*create_event_)(u64*, u32);
  int (*record_event_)(u64, u64);
  int (*wait_for_event_)(u64);
  int (*elapsed_)(float*, u64, u64);
  int (*destroy_event_)(u64);
  int (*exchange_capture_mode_)(int*);
  int (*cuda_copy_)(u64, u64, u64, u64) = nullptr;
  int (*cuda_push_context_)(u64) = nullptr;
  int (*cuda_pop_context_)(u64*) = nullptr;
  int (*cuda_error_name_)(int, const char**) = nullptr;
  int (*hip_copy_)(u64, u64, u64, int, u64) = nullptr;
  int (*hip_get_device_)(int*) = nullptr;
  int (*hip_set_device_)(int) = nullptr;
  int (*hip_clear_error_)() = nullptr;
  const char* (*hip_error_name_)(int) = nullptr;
};

}  // namespace rocal
